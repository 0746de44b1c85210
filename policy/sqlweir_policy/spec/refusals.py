"""A spec's refusals name the field at fault and what it may hold."""

import json
from collections.abc import Collection
from decimal import Decimal
from itertools import islice

from sqlweir_policy.errors import Reason, Refusal, nearest

_MAX_LISTED = 40
_MAX_SHOWN_CHARACTERS = 64


def refusal(field: str, problem: str) -> Refusal:
    return Refusal(Reason.SPEC, f"{field}: {problem}")


def not_allowed(field: str, given: object, what: str, allowed: Collection[object]) -> Refusal:
    """`what` completes "... is not". The words are the same whether the given name is hidden or does not exist."""
    hint = ""
    if isinstance(given, str) and (similar := nearest(given, (each for each in allowed if isinstance(each, str)))):
        hint = f" Did you mean {shown(similar)}?"
    elif isinstance(given, str) and "tenant" in given.lower():
        hint = " Your tenant comes from your login, and a spec cannot choose one."
    return refusal(field, f"{shown(given)} is not {what}.{hint} {listed(allowed)}")


def listed(allowed: Collection[object]) -> str:
    more = f", and {len(allowed) - _MAX_LISTED:,} more in the catalog" if len(allowed) > _MAX_LISTED else ""
    return f"Allowed: {', '.join(map(str, islice(allowed, _MAX_LISTED))) or 'none'}{more}."


def shown(value: object) -> str:
    if isinstance(value, str):
        cut = value[:_MAX_SHOWN_CHARACTERS] + "..." * (len(value) > _MAX_SHOWN_CHARACTERS)
        return json.dumps(cut, ensure_ascii=not cut.isprintable())
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | float | Decimal):
        return f"{Decimal(str(value) if isinstance(value, float) else value):.20g}"
    return "a list" if isinstance(value, list | tuple) else "an object"
