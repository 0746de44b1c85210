"""Decoded TOML -> structs, with every fault named by its key.

msgspec stops at the first fault and does not say which entry of a table holds it. So where it objects, the parts are
tried one by one, and those at fault are left out: the later checks can then still speak about the rest.
"""

from collections.abc import Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, structs

from sqlweir_policy.catalog.findings import Findings, Key, quoted, spell, suggestion

S = TypeVar("S", bound=Struct)

_SCALARS: dict[Any, str] = {str: "a string in quotes", int: "a whole number", float: "a number", bool: "true or false"}


def decode(document: Mapping[str, Any], kind: type[S], findings: Findings) -> S:
    """Every field of `kind` must have a default."""
    return cast(S, _decode(dict(document), kind, (), findings))


def _decode(value: Any, kind: Any, key: Key, findings: Findings) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        pass
    for option in _options(kind):
        if isinstance(value, dict) and _is_struct(option):
            return _decode_struct(value, option, key, findings)
        if isinstance(value, dict) and get_origin(option) is dict:
            entries = {name: _decode(part, get_args(option)[1], (*key, name), findings) for name, part in value.items()}
            return {name: entry for name, entry in entries.items() if entry is not None}
        if isinstance(value, list) and get_origin(option) is tuple:
            items = [_decode(part, get_args(option)[0], (*key, n), findings) for n, part in enumerate(value)]
            # Only a leading run is kept, so that later findings still count positions as the file does.
            return tuple(items[: items.index(None)] if None in items else items)
    # Only a value that should be one of a few words is repeated: any other might be a misplaced secret.
    is_word = isinstance(value, str) and any(get_origin(option) is Literal for option in _options(kind))
    is_quoted = isinstance(value, str) and any(option in (int, float, bool) for option in _options(kind))
    instead = f", not {quoted(value[:40])}" if is_word else ", without quotes" * is_quoted
    findings.fault(key, f"This must be {_describe(kind)}{instead}.")
    return None


def _decode_struct(value: dict[str, Any], kind: type[Struct], key: Key, findings: Findings) -> Struct | None:
    fields = {field.encode_name: field for field in structs.fields(kind)}
    parts = {}
    for name, part in value.items():
        if name not in fields:
            findings.fault((*key, name), f"There is no such key.{_advice(name, part, key, list(fields))}")
        elif (decoded := _decode(part, fields[name].type, (*key, name), findings)) is not None:
            parts[fields[name].name] = decoded
    missing = [field for field in fields.values() if field.required and field.name not in parts]
    for field in missing:
        if field.encode_name not in value:
            findings.fault((*key, field.encode_name), f"This key is missing. It must be {_describe(field.type)}.")
    return None if missing else kind(**parts)


def _advice(name: str, value: Any, key: Key, known: list[str]) -> str:
    if key[-2:-1] == ("tables",) and isinstance(value, dict) and "." not in str(key[-1]):
        return f" Put a table's whole name in quotes: [{spell((*key[:-1], f'{key[-1]}.{name}'))}]."
    if key and name in ("tenancy", "include"):
        return " It belongs at the top of the file, above the first [section]."
    return suggestion(name, known) or f" The keys here are {', '.join(known)}."


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


def _options(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in _options(member)]
    return [kind]


def _describe(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _describe(arguments[0]) + "".join(map(_bounds, arguments[1:]))
    if origin in (Union, UnionType):
        return ", or ".join(_describe(member) for member in arguments if member is not NoneType)
    if origin is Literal:
        return " or ".join(map(quoted, arguments))
    if origin is tuple:
        return (
            "a list of tables, each under a [[double-bracket]] heading" if _is_struct(arguments[0]) else "a list in [ ]"
        )
    if _is_struct(kind):
        return f"a table with keys such as {', '.join(field.encode_name for field in structs.fields(kind)[:3])}"
    return _SCALARS.get(kind, "a table of keys and values")


def _bounds(meta: Meta) -> str:
    bounds = {"above": meta.gt, "from": meta.ge, "up to": meta.le}
    return "".join(f" {word} {bound}" for word, bound in bounds.items() if bound is not None)
