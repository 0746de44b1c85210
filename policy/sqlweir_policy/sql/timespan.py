"""Requires a time range of a table that declares `time` and `max_days`."""

from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import literals, types
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.functions import CLOCK, SIGNATURES
from sqlweir_policy.sql.keywords import DAYS_IN_UNIT
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Literal, Relation, is_duration, sites
from sqlweir_policy.sql.types import Family
from sqlweir_policy.values import Temporal

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_MONTHS_IN_UNIT = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
_DIRECTIONS = {"DATE_ADD": 1, "ADDDATE": 1, "DATE_SUB": -1, "SUBDATE": -1}
_FORMAT_CODES = {"%i": "%M", "%s": "%S"}

_Bound = tuple[str, datetime]  # "<" or ">"


def check_time_ranges(statement: Statement, now: float) -> bool:
    """Returns whether the verdict depended on the time."""
    checker = _Checker(now)
    for block in statement.blocks:
        for relation in block.relations:
            if relation.table and relation.table.table.max_days and not (block.limit and block.limit.count.sql == "0"):
                checker.check(relation, block)
    return checker.read_clock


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
        tests = [test for site in sites(block) if relation in site.filtered for test in site.conjuncts]
        bounds = [bound for test in tests for bound in self._bounds(test, relation, column)]
        if starts := [moment for side, moment in bounds if side == ">"]:
            ends = [moment for side, moment in bounds if side == "<"] or [datetime.combine(self.now(), time())]
            if min(ends) - max(starts) <= timedelta(days):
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
        elif test.name in _MIRRORED:
            comparisons = [(test.args[0], test.name, test.args[1]), (test.args[1], _MIRRORED[test.name], test.args[0])]
        for subject, operator, value in comparisons:
            grain = subject.name if isinstance(subject, Call) and subject.name in ("DATE", "YEAR") else ""
            subject = subject.args[0] if isinstance(subject, Call) and grain else subject
            if not (isinstance(subject, ColumnRef) and subject.field is relation.fields.get(column)):
                continue
            if isinstance(value, Literal) and value.untyped:  # it is checked again when the statement is executed
                yield from ((">", datetime.max), ("<", datetime.max))
                continue
            with suppress(ValueError, OverflowError, OSError):
                start, end = self._period(value, grain)
                if operator != "<=" and operator != "<":
                    yield ">", end if operator == ">" else start
                if operator != ">=" and operator != ">":
                    yield "<", start if operator == "<" else end

    def _period(self, value: Expr, grain: str) -> tuple[datetime, datetime]:
        if grain == "YEAR":
            year = int(_number(value))
            return datetime(year, 1, 1), datetime(year + 1, 1, 1)
        moment = self._moment(value)
        return moment, moment + timedelta(1 if grain else 0)

    def _moment(self, expr: Expr) -> datetime:
        """Raises ValueError for anything but the usual ways to write a point in time."""
        if isinstance(expr, Literal) and types.converts(expr.type, (Family.DATE,)):
            value = expr.reveal()
            return datetime.fromisoformat(value.text if isinstance(value, Temporal) else str(value))
        if not isinstance(expr, Call) or expr.type.family not in (Family.DATE, Family.TEXT):
            raise ValueError
        if expr.name in SIGNATURES and SIGNATURES[expr.name].group == CLOCK:
            return datetime.combine(self.now(), time()) if expr.name.endswith("DATE") else self.now()
        if expr.name == "FROM_UNIXTIME" and len(expr.args) == 1:
            return datetime.fromtimestamp(_number(expr.args[0]), UTC).replace(tzinfo=None)
        if expr.name == "DATE" or (expr.name == "CAST" and expr.detail in ("DATE", "DATETIME")):
            moment = self._moment(expr.args[0])
            return moment if expr.detail == "DATETIME" else datetime.combine(moment, time())
        if expr.name == "DATE_FORMAT" and expr.type.spells and expr.type.spells.family is Family.DATE:
            layout = literals.text(expr.args[1]) or ""
            for ours, pythons in _FORMAT_CODES.items():
                layout = layout.replace(ours, pythons)
            return datetime.fromisoformat(self._moment(expr.args[0]).strftime(layout))
        if expr.name in _DIRECTIONS:
            return _shifted(self._moment(expr.args[0]), expr.args[1], _DIRECTIONS[expr.name])
        raise ValueError


def _number(expr: Expr) -> float:
    if (value := literals.number(expr)) is None:
        raise ValueError
    return float(value)


def _shifted(start: datetime, interval: Expr, direction: int) -> datetime:
    amount, unit = (interval.args[0], interval.detail) if is_duration(interval) else (interval, "DAY")
    steps = direction * round(_number(amount))
    if unit in _MONTHS_IN_UNIT:
        year, month = divmod(start.year * 12 + start.month - 1 + steps * _MONTHS_IN_UNIT[unit], 12)
        return start.replace(year, month + 1, min(start.day, monthrange(year, month + 1)[1]))
    if unit not in DAYS_IN_UNIT:
        raise ValueError
    return start + timedelta(steps * DAYS_IN_UNIT[unit])
