"""SQL over a dataset's time column: the range, a row's day in the business zone, and its period.

The column stands bare in the range, so its index serves. Offsets between zones are worked out here and written into the
statement, so MySQL needs no time zone tables.
"""

from bisect import bisect_left
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from sqlweir_policy.catalog.semantics import Clock
from sqlweir_policy.spec.model import Grain
from sqlweir_policy.spec.ranges import Span

_SECOND, _DAY = timedelta(seconds=1), timedelta(1)


def range_tests(column: str, span: Span, clock: Clock) -> list[str]:
    return [f"{column} >= {_bound(span.start, clock)}", f"{column} < {_bound(span.end, clock)}"]


def business_day(column: str, span: Span, clock: Clock) -> str:
    """Right for the rows within the span."""
    if clock.column.data_type == "date":
        return column
    if clock.stored == clock.business:
        return f"DATE({column})"
    years = range(span.start.year, span.end.year + 1)
    changes = {change for zone in (clock.stored, clock.business) for year in years for change in _changes(zone, year)}
    shift, branches = _shift(span.start, clock), []
    for change in sorted(change for change in changes if span.start < change < span.end):
        if (after := _shift(change, clock)) != shift:
            branches.append(f"WHEN {column} < {_bound(change, clock)} THEN {shift}")
            shift = after
    seconds = f"CASE {' '.join(branches)} ELSE {shift} END" if branches else shift
    return f"DATE(DATE_ADD({column}, INTERVAL {seconds} SECOND))" if seconds else f"DATE({column})"


def period_start(day: str, grain: Grain, clock: Clock) -> str:
    weekday = f"DAYOFWEEK({day}) - 1" if clock.first_weekday else f"WEEKDAY({day})"
    return {
        "day": day,
        "week": f"DATE_SUB({day}, INTERVAL {weekday} DAY)",
        "month": f"DATE_SUB({day}, INTERVAL DAYOFMONTH({day}) - 1 DAY)",
        "quarter": f"DATE_ADD(MAKEDATE(YEAR({day}), 1), INTERVAL QUARTER({day}) - 1 QUARTER)",
        "year": f"MAKEDATE(YEAR({day}), 1)",
    }[grain]


def date_literal(day: date) -> str:
    return f"'{day.isoformat()}'"


def _bound(instant: datetime, clock: Clock) -> str:
    """The least stored value that is not before the instant. A time that the clock shows twice means the first."""
    local = instant.astimezone(clock.stored)
    if clock.column.data_type == "date":
        return date_literal(local.date())
    wall = local.replace(tzinfo=None)
    if local.fold:
        change = _change_within(clock.stored, instant.replace(microsecond=0) - _DAY)
        wall = change.replace(tzinfo=None) + _offset(clock.stored, change - _SECOND)
    return f"'{wall.isoformat(' ')}'"


def _shift(instant: datetime, clock: Clock) -> int:
    """How many seconds the business clock is ahead of the stored one."""
    return (_offset(clock.business, instant) - _offset(clock.stored, instant)) // _SECOND


def _offset(zone: tzinfo, instant: datetime) -> timedelta:
    return instant.astimezone(zone).utcoffset() or timedelta()


@lru_cache(maxsize=4096)
def _changes(zone: tzinfo, year: int) -> list[datetime]:
    """The instants at which the zone's offset changes. zoneinfo does not list them; no two lie within one day."""
    days = (datetime(year, 1, 1, tzinfo=UTC) + n * _DAY for n in range(366))
    return [_change_within(zone, day) for day in days if _offset(zone, day) != _offset(zone, day + _DAY)]


def _change_within(zone: tzinfo, start: datetime) -> datetime:
    """Within a day from `start`."""
    before = _offset(zone, start)
    seconds = bisect_left(range(_DAY // _SECOND), True, key=lambda n: _offset(zone, start + n * _SECOND) != before)
    return start + seconds * _SECOND
