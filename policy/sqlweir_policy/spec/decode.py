"""JSON -> Spec. msgspec could do this, but its errors would not say what is allowed."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, TypeVar, get_args

from msgspec import Struct

from sqlweir_policy.spec.model import (
    MAX_ITEMS,
    MAX_SPEC_CHARACTERS,
    MAX_VALUE_CHARACTERS,
    MAX_VALUES,
    TAKES_LIST,
    TAKES_NOTHING,
    Bounds,
    Filter,
    Grain,
    Operator,
    Ordering,
    Scalar,
    Spec,
)
from sqlweir_policy.spec.refusals import listed, not_allowed, refusal, shown

T = TypeVar("T")

_BEYOND_ANY_BUDGET = Decimal(2**64)


def decode_spec(source: str | bytes | Mapping[str, Any]) -> Spec:
    """A key whose value is null counts as left out, since some models must fill in every key."""
    parts = _object(_parsed(source) if isinstance(source, str | bytes) else source, "spec", Spec)
    limit = _limit(parts["limit"]) if "limit" in parts else None
    return Spec(
        _text(parts.get("dataset"), "dataset"),
        _list(parts.get("metrics", ()), "metrics", _text),
        _list(parts.get("dimensions", ()), "dimensions", _text),
        _time_range(parts.get("timeRange")),
        _word(parts["grain"], "grain", get_args(Grain)) if "grain" in parts else None,
        _list(parts.get("filters", ()), "filters", _filter),
        _list(parts.get("orderBy", ()), "orderBy", _ordering),
        limit,
    )


def _parsed(text: str | bytes) -> object:
    if len(text) > MAX_SPEC_CHARACTERS:
        raise refusal("spec", f"It is over {MAX_SPEC_CHARACTERS:,} characters. Send fewer values.")
    try:
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise refusal("spec", f"It is not JSON: {error}. Put keys and text in double quotes.") from None
    except (ValueError, ArithmeticError, RecursionError):
        raise refusal("spec", "It must be JSON in UTF-8, without deep nesting or enormous numbers.") from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(parts := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise refusal("spec", f"The key {shown(key)} is given twice. Keep one.")
    return parts


def _object(value: object, field: str, kind: type[Struct]) -> dict[str, Any]:
    keys = kind.__struct_encode_fields__
    if not isinstance(value, Mapping):
        raise refusal(field, f"It must be an object with keys among {', '.join(keys)}; not {shown(value)}.")
    for key in value:
        if key not in keys:
            raise not_allowed(field, key, "one of its keys", keys)
    return {key: part for key, part in value.items() if part is not None}


def _list(value: object, field: str, read: Callable[[object, str], T], most: int = MAX_ITEMS) -> tuple[T, ...]:
    if not isinstance(value, list | tuple):
        raise refusal(field, f"It must be a list in [ ], not {shown(value)}.")
    if len(value) > most:
        raise refusal(field, f"It has {len(value):,} items, and may have {most:,}.")
    return tuple(read(item, f"{field}[{n}]") for n, item in enumerate(value))


def _text(value: object, field: str) -> str:
    if not isinstance(value, str):
        raise refusal(field, "It is missing." if value is None else f"It must be a string, not {shown(value)}.")
    if len(value) > MAX_VALUE_CHARACTERS:
        raise refusal(field, f"It is over {MAX_VALUE_CHARACTERS:,} characters.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise refusal(field, "It is not valid Unicode. Check the connection's character set.") from None
    return value


def _word(value: object, field: str, words: tuple[Any, ...]) -> Any:
    if value is None:
        raise refusal(field, f"It is missing. {listed(words)}")
    for word in words:
        if isinstance(value, str) and value.lower() == word.lower():
            return word
    raise not_allowed(field, value, "known", words)


def _limit(value: object) -> int:
    """To JSON Schema, 1000.0 and 1e3 are integers too."""
    number = Decimal(value) if isinstance(value, int | float | Decimal) and not isinstance(value, bool) else Decimal(0)
    if not number.is_finite() or number < 1 or number != number.to_integral_value():
        raise refusal("limit", f"It must be a whole number from 1, not {shown(value)}.")
    return int(min(number, _BEYOND_ANY_BUDGET))


def _time_range(value: object) -> Bounds | str | None:
    if value is None or isinstance(value, str):
        return value and _text(value, "timeRange")
    parts = _object(value, "timeRange", Bounds)
    return Bounds(*(_text(parts.get(key), f"timeRange.{key}") for key in Bounds.__struct_encode_fields__))


def _filter(value: object, field: str) -> Filter:
    parts = _object(value, field, Filter)
    name = _text(parts.get("field"), f"{field}.field")
    operator = _word(parts.get("op"), f"{field}.op", get_args(Operator))
    given, field = parts.get("value"), f"{field}.value"
    if operator in TAKES_NOTHING:
        if given is not None:
            raise refusal(field, f"{operator} takes no value. Leave it out.")
        return Filter(name, operator)
    if operator not in TAKES_LIST:
        return Filter(name, operator, _scalar(given, field))
    if not (values := _list(given, field, _scalar, MAX_VALUES)):
        raise refusal(field, f"{operator} takes at least one value.")
    return Filter(name, operator, values)


def _scalar(value: object, field: str) -> Scalar:
    if value is None:
        raise refusal(field, "It is missing. To test for no value, use the op is_null or is_not_null.")
    if isinstance(value, str):
        return _text(value, field)
    if isinstance(value, int):
        return value
    if isinstance(value, float | Decimal) and (number := Decimal(str(value))).is_finite():
        return number
    raise refusal(field, f"It must be one string, number or boolean, not {shown(value)}. For several, use the op in.")


def _ordering(value: object, field: str) -> Ordering:
    parts = _object(value, field, Ordering)
    named = {key: _text(parts[key], f"{field}.{key}") for key in ("metric", "dimension") if key in parts}
    if len(named) != 1:
        raise refusal(field, "Give exactly one of metric and dimension.")
    direction = _word(parts.get("direction", "ASC"), f"{field}.direction", ("ASC", "DESC"))
    return Ordering(named.get("metric"), named.get("dimension"), direction)
