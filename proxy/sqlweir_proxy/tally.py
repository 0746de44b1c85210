"""Counts and times statements, from their audit records.

A statement only adds its record to a list. The list is folded a column at a time, which Python does in C.
"""

from bisect import bisect_right
from collections import Counter
from itertools import chain, compress
from operator import attrgetter, countOf

from msgspec.structs import astuple

from sqlweir_proxy.audit import Record, Timings

PHASES: tuple[str, ...] = Timings.__struct_fields__
BOUNDS = (50, 250, 1000, 2500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 2_500_000, 10_000_000, 60_000_000)  # µs

_BATCH = 256
_outcome = attrgetter("action", "reason")
_freshness = attrgetter("freshness")
_timings = attrgetter("microseconds")
_stop = attrgetter("stop")


class Tally:
    """Call `fold` before reading it."""

    def __init__(self) -> None:
        self.outcomes: Counter[tuple[str, str | None]] = Counter()  # by action and reason
        self.cache_hits = self.cache_misses = 0
        self.within = {phase: [0] * (len(BOUNDS) + 1) for phase in PHASES}  # each bound, and then all
        self.microseconds = dict.fromkeys(PHASES, 0)
        self.stops = self.kills = self.evictions = self.uncertain_stops = 0
        self._records: list[Record] = []

    def add(self, record: Record) -> None:
        self._records.append(record)
        if len(self._records) == _BATCH:
            self.fold()

    def fold(self) -> None:
        records, self._records = self._records, []
        if not records:
            return
        self.outcomes.update(map(_outcome, records))
        times = list(chain.from_iterable(map(astuple, map(_timings, records))))
        columns = {phase: times[place :: len(PHASES)] for place, phase in enumerate(PHASES)}
        nothing = [0] * len(records)
        if columns["cache"] != nothing:
            self.cache_hits += countOf(map(_freshness, records), "cached")
            self.cache_misses += countOf(map(_freshness, compress(records, columns["cache"])), "live")
        for phase, column in columns.items():
            if column == nothing:
                continue
            times = sorted(filter(None, column))  # a statement that skipped the phase has 0
            self.microseconds[phase] += sum(times)
            within = self.within[phase]
            for index, bound in enumerate(BOUNDS):
                within[index] += bisect_right(times, bound)
            within[-1] += len(times)
        if any(map(_stop, records)):
            self._count_stops(records)

    def _count_stops(self, records: list[Record]) -> None:
        for record in records:
            if stop := record.stop:
                self.stops += 1
                self.kills += stop.kills
                self.evictions += stop.evicted
                self.uncertain_stops += record.state == "FAILED_UNCERTAIN"
