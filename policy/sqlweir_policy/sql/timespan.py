"""Requires a time range of a table that declares `time` and `max_days`, and tells how long a range is."""

import re
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import literals
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.functions import CLOCK, SIGNATURES
from sqlweir_policy.sql.keywords import DAYS_IN_UNIT
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Literal, Relation
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import filters_of, is_duration, walk
from sqlweir_policy.values import Temporal

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_MONTHS_IN_UNIT = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_DIRECTIONS = {"DATE_ADD": 1, "ADDDATE": 1, "DATE_SUB": -1, "SUBDATE": -1}
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9:.]+(?:Z|[-+][0-9]{2}:[0-9]{2})?)?")
_FORMAT_CODES = {"%i": "%M", "%s": "%S"}
_NEW_YEAR = datetime(2024, 1, 1, tzinfo=UTC).timestamp()  # a Monday, so every period starts here
_DAY = timedelta(1)

_Bound = tuple[str, datetime]  # "<" or ">"


def check_time_ranges(statement: Statement, now: float) -> bool:
    """Returns whether the verdict depended on the time."""
    checker = _Checker(now)
    for block in statement.blocks:
        for relation in block.relations:
            if relation.table and relation.table.table.max_days and not (block.limit and block.limit.count.sql == "0"):
                checker.check(relation, block)
    return checker.read_clock


def always_spans_a_day(start: Expr, end: Expr, now: float) -> bool:
    """Whether `end` is known to lie a day or more after `start`, from now on."""
    try:
        first, last = _Checker(now), _Checker(now - _DAY.total_seconds())  # the session's clock may be behind UTC
        length = last.moment(end) - first.moment(start)
        if not first.read_clock:
            return length >= _DAY
        # A period to date is shortest as it starts, and the rest of one as it ends.
        turns = _Checker(_NEW_YEAR), _Checker(_NEW_YEAR - 1)
        return last.read_clock and all(each.moment(end) - each.moment(start) >= _DAY for each in turns)
    except (ValueError, OverflowError, OSError):
        return False


class _Checker:
    def __init__(self, now: float) -> None:
        self._now = now
        self.read_clock = False

    def now(self) -> datetime:
        self.read_clock = True
        return datetime.fromtimestamp(self._now, UTC).replace(tzinfo=None)

    def check(self, relation: Relation, block: Block) -> None:
        assert relation.table
        table = relation.table.table
        column, days = fold(table.time or ""), table.max_days or 0
        tests = filters_of(relation, block)
        bounds = [bound for test in tests for bound in self._bounds(test, relation, column)]
        if any(isinstance(each, Literal) and each.untyped for each in walk(*tests)):
            return  # it is being prepared, and is checked at each execution
        bounds += _months(tests, relation, column)
        if starts := [moment for side, moment in bounds if side == ">"]:
            ends = [moment for side, moment in bounds if side == "<"] or [self.now()]
            # The present day is free, so that "the last 30 days" passes a limit of 30 however it is written.
            end = datetime.combine(min(ends), time()) if self.read_clock and min(ends) == self.now() else min(ends)
            if end - max(starts) <= timedelta(days):
                return
        name = table.time if column in relation.table.columns else "<its time column>"
        advice = f"Add WHERE {name} >= NOW() - INTERVAL {min(days, 7)} DAY, or {name} BETWEEN two dates."
        raise Refusal(Reason.LIMIT, f"{table.schema.name} must be read over at most {days} days of {name}. {advice}")

    def _bounds(self, test: Expr, relation: Relation, column: str) -> Iterator[_Bound]:
        if not isinstance(test, Call):
            return
        comparisons = []
        if test.name == "BETWEEN":
            comparisons = [(test.args[0], ">=", test.args[1]), (test.args[0], "<=", test.args[2])]
        elif test.name == "IN" and all(isinstance(arg, Literal) for arg in test.args[1:]):
            days = sorted(test.args[1:], key=lambda day: literals.text(day) or "")
            alike = len({(day.type, len(literals.text(day) or "")) for day in days}) == 1 and literals.text(days[0])
            comparisons = [(test.args[0], ">=", days[0]), (test.args[0], "<=", days[-1])] if alike else []
        elif test.name in _MIRRORED:
            comparisons = [(test.args[0], test.name, test.args[1]), (test.args[1], _MIRRORED[test.name], test.args[0])]
        for subject, operator, value in comparisons:
            grain = _grain(subject, relation, column)
            if grain not in ("", "DATE", "YEAR"):
                continue
            with suppress(ValueError, OverflowError, OSError):
                start, end = self._period(value, grain)
                if operator not in ("<", "<="):
                    yield ">", end if operator == ">" else start
                if operator not in (">", ">="):
                    yield "<", start if operator == "<" else end

    def _period(self, value: Expr, grain: str) -> tuple[datetime, datetime]:
        if grain == "YEAR":
            year = _number(value)
            return datetime(year, 1, 1), datetime(year + 1, 1, 1)
        moment = self.moment(value)
        return moment, moment + timedelta(1 if grain else 0)

    def moment(self, expr: Expr) -> datetime:
        """Raises ValueError for anything but the usual ways to write a point in time."""
        if isinstance(expr, Literal):
            value = expr.reveal()
            written = value.text if isinstance(value, Temporal) else str(value)
            if not _ISO_DATE.fullmatch(written):
                raise ValueError
            return datetime.fromisoformat(written).replace(tzinfo=None)
        if not isinstance(expr, Call) or expr.type.family not in (Family.DATE, Family.TEXT):
            raise ValueError
        if expr.name in SIGNATURES and SIGNATURES[expr.name].group == CLOCK:
            return datetime.combine(self.now(), time()) if expr.name.endswith("DATE") else self.now()
        if expr.name == "FROM_UNIXTIME" and len(expr.args) == 1:
            return datetime.fromtimestamp(_number(expr.args[0]), UTC).replace(tzinfo=None)
        if expr.name == "DATE" or (expr.name == "CAST" and expr.detail in ("DATE", "DATETIME")):
            moment = self.moment(expr.args[0])
            return moment if expr.detail == "DATETIME" else datetime.combine(moment, time())
        if expr.name == "DATE_FORMAT" and expr.type.spells and expr.type.spells.family is Family.DATE:
            layout = literals.text(expr.args[1]) or ""
            for ours, pythons in _FORMAT_CODES.items():
                layout = layout.replace(ours, pythons)
            return datetime.fromisoformat(self.moment(expr.args[0]).strftime(layout))
        if expr.name in _DIRECTIONS:
            interval = expr.args[1]
            amount, unit = (interval.args[0], interval.detail) if is_duration(interval) else (interval, "DAY")
            return _shifted(self.moment(expr.args[0]), _DIRECTIONS[expr.name] * self._steps(amount), unit)
        raise ValueError

    def _steps(self, amount: Expr) -> int:
        match amount:
            case Call(name="WEEKDAY", args=[date]):
                return self.moment(date).weekday()
            case Call(name="DAY" | "DAYOFMONTH", args=[date]):
                return self.moment(date).day
            case Call(name="+" | "-", args=[left, right]):
                return self._steps(left) + self._steps(right) * (1 if amount.name == "+" else -1)
        return _number(amount)


def _grain(subject: Expr, relation: Relation, column: str) -> str | None:
    """The name of the function around the time column, "" for the bare column, and None for anything else."""
    grain = ""
    if isinstance(subject, Call) and len(subject.args) == 1:
        grain, subject = subject.detail if subject.name in ("CAST", "EXTRACT") else subject.name, subject.args[0]
    return grain if isinstance(subject, ColumnRef) and subject.field is relation.fields.get(column) else None


def _months(tests: list[Expr], relation: Relation, column: str) -> list[_Bound]:
    """The bounds of `YEAR(time) = 2025 AND MONTH(time) = 6`."""
    equalities = [test.args for test in tests if isinstance(test, Call) and test.name == "="]
    given = {_grain(subject, relation, column): value for subject, value in equalities}
    with suppress(KeyError, ValueError, OverflowError):
        start = datetime(_number(given["YEAR"]), _number(given["MONTH"]), 1)
        return [(">", start), ("<", _shifted(start, 1, "MONTH"))]
    return []


def _number(expr: Expr) -> int:
    """MySQL rounds a fraction, or cuts it off, depending on how it is written. So only whole numbers are taken."""
    if (value := literals.number(expr)) is None or value != int(value):
        raise ValueError
    return int(value)


def _shifted(start: datetime, steps: int, unit: str) -> datetime:
    if unit in _MONTHS_IN_UNIT:
        year, month = divmod(start.year * 12 + start.month - 1 + steps * _MONTHS_IN_UNIT[unit], 12)
        return start.replace(year, month + 1, min(start.day, monthrange(year, month + 1)[1]))
    if unit not in DAYS_IN_UNIT:
        raise ValueError
    return start + timedelta(steps * DAYS_IN_UNIT[unit])
