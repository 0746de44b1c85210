"""Which calls give another value when sql_mode admits other dates, or when they read text in another time zone."""

import re
from collections.abc import Iterator

from sqlweir_policy.sql.functions import CLOCK, DATES, SIGNATURES
from sqlweir_policy.sql.tree import Call, Expr, Literal
from sqlweir_policy.sql.types import NUMBERS, Family, SqlType, converts
from sqlweir_policy.sql.walks import is_duration, references, walk

_MODES = frozenset({"ALLOW_INVALID_DATES", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TIME_TRUNCATE_FRACTIONAL"})
_CASTS = ("CAST", "CONVERT", "JSON_VALUE")
_MAKES_DATES = (*_CASTS, "TIMESTAMP", "CONVERT_TZ", "ADDTIME", "SUBTIME", "TIMEDIFF")
_TIME_TYPE = re.compile(r"(?:DATE)?TIME(?:\(([0-9])\))?")
_WRITTEN_DATE = re.compile(r"'[0-9]|^[0-9]{6}|(?<!12)-(?:00|29|3[01])")  # or a day that not every month has
_OFFSET = re.compile(r"[0-9][-+][0-9]{2}:[0-9]{2} *'")


def differing_date_modes(one: str, other: str) -> list[str]:
    return sorted(_MODES & (set(one.split(",")) ^ set(other.split(","))))


def checks_a_date(*exprs: Expr) -> bool:
    return any(_checked(*exprs))


def follows_date_modes(rule: Expr) -> bool:
    """A date that is made from the clock alone does not count."""
    checked = list(_checked(rule))
    return bool(references(*checked)) or any(_spells(each, _WRITTEN_DATE) for each in walk(*checked))


def reads_local_date(rule: Expr) -> bool:
    """MySQL moves text that ends in an offset to the session's time zone, and gives a TIME that zone's date."""
    return any(map(_is_stored_text_or_time, _checked(rule))) or any(_spells(each, _OFFSET) for each in walk(rule))


def rounds_a_written_time(call: Call) -> bool:
    """Whether it casts a constant to fewer places of a second, which TIME_TRUNCATE_FRACTIONAL would cut off."""
    kind = _TIME_TYPE.fullmatch(call.detail) if call.name in _CASTS else None
    return bool(kind and _spells(call.args[0], re.compile(rf"\.[0-9]{{{int(kind[1] or 0) + 1}}}")))


def _is_stored_text_or_time(expr: Expr) -> bool:
    if isinstance(expr, Call) and expr.name in ("COALESCE", "IFNULL"):  # a stored date stays one, though it is text
        return any(map(_is_stored_text_or_time, expr.args))
    return expr.type.family is Family.TIME or (
        expr.type.family not in (Family.DATE, *NUMBERS) and bool(references(expr))
    )


def _spells(expr: Expr, pattern: re.Pattern[str]) -> bool:
    return isinstance(expr, Literal) and bool(pattern.search(expr.sql))


def _checked(*exprs: Expr) -> Iterator[Expr]:
    """The operands that the mode may reject as dates. A call warns of that, so a total one rejects none."""
    for call in walk(*exprs):
        if not isinstance(call, Call) or call.total or call.name == "CASE":
            continue
        has_date = any(_holds_date(each.type) for each in (call, *call.args))
        if call.name in _MAKES_DATES:
            yield from call.args if has_date or call.type.family is Family.TIME or call.name not in _CASTS else ()
        elif has_date or (call.name in SIGNATURES and SIGNATURES[call.name].group in (CLOCK, DATES)):
            yield from (arg for arg in call.args if not (is_duration(arg) or converts(arg.type, (Family.DATE,))))


def _holds_date(kind: SqlType) -> bool:
    return kind.family is Family.DATE or any(map(_holds_date, kind.parts))
