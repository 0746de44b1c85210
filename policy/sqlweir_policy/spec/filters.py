"""Filters: each value held to its field's type, and written as a constant."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date
from decimal import Decimal

from msgspec import Struct

from sqlweir_policy.catalog.semantics import ValueType
from sqlweir_policy.spec.model import TAKES_LIST, TAKES_NOTHING, Filter, Operator, Scalar
from sqlweir_policy.spec.ranges import DAY
from sqlweir_policy.spec.refusals import not_allowed, refusal, shown
from sqlweir_policy.sql.literals import quote_text

_EQUALITY = ("eq", "ne", *TAKES_LIST)
_ORDERED = (*_EQUALITY, "lt", "lte", "gt", "gte", *TAKES_NOTHING)
OPERATORS: dict[ValueType, tuple[str, ...]] = {
    "text": (*_EQUALITY, "contains", "starts_with", *TAKES_NOTHING),
    "enum": (*_EQUALITY, *TAKES_NOTHING),
    "boolean": ("eq", "ne", *TAKES_NOTHING),
    "integer": _ORDERED,
    "decimal": _ORDERED,
    "date": _ORDERED,
}
DECIMAL = r"-?[0-9]{1,35}(\.[0-9]{1,30})?"

_LARGEST_EXACT = 1 << 53  # results give an integer beyond it as a string, so filters take it as one
_EXPECTED = {
    "text": "a string",
    "enum": "a string",
    "boolean": "true or false, or a whole number",
    "integer": "a whole number, without quotes",
    "decimal": "a number of at most 35 digits before the point and 30 after",
    "date": 'a date such as "2026-09-01"',
}
_SIGNS = {"eq": "=", "ne": "<>", "in": "IN", "not_in": "NOT IN", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}


class Test(Struct, frozen=True):
    operator: Operator
    values: tuple[str | int | Decimal, ...]

    @property
    def accepts_null(self) -> bool:
        """A row without a value is not equal to any, so that `eq` and `ne` together give the total."""
        return self.operator in ("ne", "not_in", "is_null")

    @property
    def only_value(self) -> str | None:
        return str(self.values[0]) if self.operator in ("eq", "in") and len(self.values) == 1 else None

    def sql(self, subject: str) -> str:
        operator = self.operator
        if operator in TAKES_NOTHING:
            return f"{subject} {operator.upper().replace('_', ' ')}"
        if operator in ("contains", "starts_with"):
            escaped = re.sub(r"[!%_]", r"!\g<0>", str(self.values[0]))
            pattern = f"%{escaped}%" if operator == "contains" else f"{escaped}%"
            return f"{subject} LIKE {quote_text(pattern)} ESCAPE '!'"
        if isinstance(self.values[0], bool):  # as in MySQL, any number but 0 is true
            test = f"{subject} {'<>' if self.values[0] == (operator == 'eq') else '='} 0"
        else:
            constants = ", ".join(map(_constant, self.values))
            test = f"{subject} {_SIGNS[operator]} {f'({constants})' if operator in TAKES_LIST else constants}"
        return f"({test} OR {subject} IS NULL)" if self.accepts_null else test


def typed_test(written: Filter, field: str, kind: ValueType, allowed: Collection[str | int] | None = None) -> Test:
    if written.op not in OPERATORS[kind]:
        raise not_allowed(f"{field}.op", written.op, f"an op for {written.field}, of type {kind}", OPERATORS[kind])
    given = () if written.value is None else written.value if isinstance(written.value, tuple) else (written.value,)
    values: dict[str | int | Decimal, None] = {}
    for each in given:
        value = _typed(each, kind)
        if allowed is not None and written.op in _EQUALITY and value not in allowed:
            raise not_allowed(f"{field}.value", each, f"a value of {written.field}", allowed)
        if value is None:
            raise refusal(f"{field}.value", f"{written.field} takes {_EXPECTED[kind]}; not {shown(each)}.")
        values[value] = None
    return Test(written.op, tuple(values))


def _typed(value: Scalar, kind: ValueType) -> str | int | Decimal | None:
    """None if only a conversion could make it fit."""
    match kind, value:
        case _, bool():
            return value if kind == "boolean" else None
        case "text" | "enum", str():
            return value
        case "integer" | "boolean", int():
            return value if abs(value) < 1 << 64 else None
        case "integer", str() if re.fullmatch(r"-?[0-9]{16,20}", value) and abs(int(value)) >= _LARGEST_EXACT:
            return int(value)
        case "decimal", str() if re.fullmatch(DECIMAL, value):
            return Decimal(value)
        case "decimal", int() | Decimal() if abs(Decimal(value).adjusted()) < 65:
            return _typed(format(Decimal(value), "f"), kind)
        case "date", str() if re.fullmatch(DAY, value):
            with suppress(ValueError):
                return date.fromisoformat(value).isoformat()
    return None


def _constant(value: str | int | Decimal) -> str:
    return quote_text(value) if isinstance(value, str) else format(Decimal(value), "f")
