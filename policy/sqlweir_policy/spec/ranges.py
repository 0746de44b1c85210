"""Time ranges, written out or named, as two instants. Days begin in the dataset's business zone."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import get_args

from msgspec import Struct

from sqlweir_policy.catalog.semantics import Clock
from sqlweir_policy.spec.model import Bounds, Grain
from sqlweir_policy.spec.refusals import not_allowed, refusal, shown

FIRST_YEAR, LAST_YEAR = 1900, 2999
DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
MOMENT = rf"{DAY}(T[0-9]{{2}}:[0-9]{{2}}(:[0-9]{{2}}(\.[0-9]{{1,6}})?)?(Z|[+-][0-9]{{2}}:[0-5][0-9]))?"
COUNTED = f"last_([1-9][0-9]{{0,3}})_({'|'.join(get_args(Grain))})s?"

# A grain, and the first and the last of its periods, counted from the present one.
_WHOLE: dict[str, tuple[Grain, int, int]] = {
    "today": ("day", 0, 0),
    "yesterday": ("day", -1, -1),
    **{f"{word}_{grain}": (grain, n, n) for grain in get_args(Grain)[1:] for word, n in (("this", 0), ("last", -1))},
}
_TO_DATE: dict[str, Grain] = {f"{grain}_to_date": grain for grain in get_args(Grain)[1:]}
NAMES = (*_WHOLE, *_TO_DATE)

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_EXAMPLES = 'Write a date such as "2026-09-01", or a time with its offset such as "2026-09-01T00:00:00+08:00".'


class Span(Struct, frozen=True):
    """Both are in UTC, and `end` is not part of it."""

    start: datetime
    end: datetime

    def days(self, zone: tzinfo) -> float:
        """As the zone's clocks count them, so a day of 25 hours is one."""
        return (self.end.astimezone(zone) - self.start.astimezone(zone)) / timedelta(1)


def resolve_range(written: Bounds | str, clock: Clock, now: float) -> Span:
    if isinstance(written, str):
        first, after = _named(written, clock, today(clock, now))
        span = Span(midnight(first, clock), midnight(after, clock))
    else:
        start = _instant(written.start, "timeRange.start", clock)
        span = Span(start, _instant(written.end_exclusive, "timeRange.endExclusive", clock))
    if span.end <= span.start:
        raise refusal("timeRange", "endExclusive must be later than start. For one day, end at the next day.")
    if clock.max_days and min(span.days(UTC), span.days(clock.business)) > clock.max_days:
        raise refusal("timeRange", f"It may span at most {clock.max_days:,} days. Ask for a shorter range.")
    if clock.max_stored_days and span.days(clock.stored) > clock.max_stored_days:
        problem = f"It may span at most {clock.max_stored_days:,} days, and a change of the clocks makes it longer."
        raise refusal("timeRange", f"{problem} Ask for a day less.")
    return span


def today(clock: Clock, now: float) -> date:
    return datetime.fromtimestamp(now, clock.business).date()


def midnight(day: date, clock: Clock) -> datetime:
    """The day's first instant, also where the clock skips midnight or shows it twice."""
    return datetime.combine(day, time(), clock.business).astimezone(UTC)


def starts_period(instant: datetime, grain: Grain, clock: Clock) -> bool:
    return instant == midnight(_period(instant.astimezone(clock.business).date(), grain, 0, clock), clock)


def _period(day: date, grain: Grain, offset: int, clock: Clock) -> date:
    """The first day of the period that lies `offset` periods after that of `day`."""
    if grain == "day":
        return day + timedelta(offset)
    if grain == "week":
        return day - timedelta((day.weekday() - clock.first_weekday) % 7) + timedelta(weeks=offset)
    months = _MONTHS[grain]
    year, month = divmod(((day.year * 12 + day.month - 1) // months + offset) * months, 12)
    return date(year, month + 1, 1)


def _named(written: str, clock: Clock, present: date) -> tuple[date, date]:
    name = written.lower().replace(" ", "_")
    if name in _TO_DATE:
        return _period(present, _TO_DATE[name], 0, clock), present + timedelta(1)
    if counted := re.fullmatch(COUNTED, name):
        grain, first, last = next(each for each in get_args(Grain) if each == counted[2]), -int(counted[1]), -1
    elif name in _WHOLE:
        grain, first, last = _WHOLE[name]
    else:
        allowed = (*NAMES, "last_N_days (or weeks, months, quarters, years)", "an object with start and endExclusive")
        raise not_allowed("timeRange", written, "a range", allowed)
    with suppress(ValueError):
        if (start := _period(present, grain, first, clock)).year >= FIRST_YEAR:
            return start, _period(present, grain, last + 1, clock)
    raise refusal("timeRange", f"It must start in {FIRST_YEAR} or later.")


def _instant(written: str, field: str, clock: Clock) -> datetime:
    # strftime leaves the colon out of an offset, and .NET writes seven decimals.
    text = re.sub(r"([+-][0-9]{2})([0-9]{2})$", r"\1:\2", written.upper().replace(" ", "T", 1))
    if not re.fullmatch(MOMENT, text := re.sub(r"(\.[0-9]{6})0+", r"\1", text)):
        raise refusal(field, f"{shown(written)} could mean more than one time, or none. {_EXAMPLES}")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise refusal(field, f"The calendar has no {shown(written)}. {_EXAMPLES}") from None
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        raise refusal(field, f"Its year must be from {FIRST_YEAR} to {LAST_YEAR}.")
    instant = moment.astimezone(UTC) if moment.tzinfo else midnight(moment.date(), clock)
    if clock.column.data_type == "date" and not starts_period(instant, "day", clock):
        raise refusal(field, f'This dataset has whole days in {clock.business}. Write a date such as "2026-09-01".')
    return instant
