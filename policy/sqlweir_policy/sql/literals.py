"""Constants: their types, and the only spelling in which they are emitted."""

import math
import re
from decimal import Decimal

from msgspec.structs import replace

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import types
from sqlweir_policy.sql.tree import Call, Expr, Literal
from sqlweir_policy.sql.types import Family, SqlType
from sqlweir_policy.values import Temporal, Unsigned, Value

_TEMPORAL_TEXT = re.compile(r"[-0-9:. +T]{1,40}")


def quote_text(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace("'", "''").replace("\0", "\\0").replace("\x1a", "\\Z")
    return f"'{escaped}'"


def value_type(value: Value) -> SqlType:
    match value:
        case None:
            return types.NULL
        case str():
            return types.text_type(value)
        case int() | Decimal() if Decimal(value).is_finite() and abs(Decimal(value).adjusted()) < 65:
            magnitude = types.number_type(format(Decimal(value).copy_abs(), "f"))
            return magnitude if value >= 0 else replace(magnitude, natural=False)
        case Unsigned(whole):
            return replace(value_type(whole), unsigned=True)
        case float():
            return SqlType(Family.FLOAT, 20 if abs(value) < 1e20 else 309, nonzero=value != 0)
        case bytes():
            return SqlType(Family.BINARY, 1 << max(len(value), 31).bit_length(), ascii=value.isascii())
        case Temporal(text=text):
            return types.text_type(text).spells or types.OTHER
    return types.OTHER


def constant(value: Value) -> Literal:
    """A value that comes from the proxy. It means the same whatever the connection's character set is."""
    return Literal(_spelling(value), value, type=value_type(value))


def session_constant(value: Value) -> Literal:
    """Like a literal of the caller's own, its text takes the connection's collation."""
    return Literal(quote_text(value), value, type=value_type(value)) if isinstance(value, str) else constant(value)


def _spelling(value: Value) -> str:
    match value:
        case None:
            return "NULL"
        case str():
            return f"_utf8mb4{quote_text(value)}"
        case bytes():
            return f"_binary X'{value.hex()}'"
        case Temporal(kind, text) if _TEMPORAL_TEXT.fullmatch(text):
            return f"{'TIMESTAMP' if kind == 'DATETIME' else kind} '{text}'"
        case int() | Decimal() | float() if math.isfinite(value):
            digits = format(value, "d" if isinstance(value, int) else "f" if isinstance(value, Decimal) else ".17e")
            return f"({digits})" if digits.startswith("-") else digits
    raise Refusal(Reason.UNSUPPORTED, "A value is not one that MySQL can hold. Send a finite number or a valid date.")


def number(expr: Expr) -> Decimal | None:
    """The value of a number that is written out, or given as a parameter."""
    if isinstance(expr, Call) and expr.name == "NEGATE":
        magnitude = number(expr.args[0])
        return None if magnitude is None else -magnitude
    if not isinstance(expr, Literal) or not types.converts(expr.type, types.NUMBERS):
        return None
    value = 1 if expr.untyped else expr.reveal()
    exact = Decimal(value) if isinstance(value, int | float | Decimal | str) else None
    return exact if exact is not None and exact.is_finite() else None


def text(expr: Expr) -> str | None:
    value = expr.reveal() if isinstance(expr, Literal) else None
    return value if isinstance(value, str) else None
