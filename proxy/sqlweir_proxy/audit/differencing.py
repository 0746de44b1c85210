"""Finds runs of near-identical aggregates over a protected column.

Two sums whose conditions differ by one person give that person's value away, though each alone is allowed.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from operator import attrgetter

from msgspec import Struct, field

PAUSE = timedelta(minutes=10)  # a longer one ends a run

_CONDITIONS = {"filter", "join"}
_MOST_OPEN_RUNS = 32  # for one user and column
_MOST_VARIANTS = 10_000

User = tuple[str, frozenset[str]]  # a subject with its tenants: two tenants of an issuer may each have a user 1


class Run(Struct):
    user: User
    column: str
    began: datetime
    first_trace: str
    ended: datetime
    outline: frozenset[str]  # of its latest statement: the columns that are more than conditions
    statements: int = 0
    variants: set[str] = field(default_factory=set)
    conditions: set[str] = field(default_factory=set)

    @property
    def rank(self) -> tuple[int, datetime]:
        return len(self.variants), self.ended


class Runs:
    """Statements are near-identical if, their conditions apart, they differ by one column at most."""

    def __init__(self, kept: int) -> None:
        self._kept = kept
        self._open: defaultdict[tuple[User, str], list[Run]] = defaultdict(list)
        self._longest: list[Run] = []
        self._found = 0

    def add(
        self, user: User, column: str, variant: str, uses: Mapping[str, tuple[str, ...]], time: datetime, trace: str
    ) -> None:
        outline = frozenset(name for name, its_uses in uses.items() if not _CONDITIONS.issuperset(its_uses))
        runs = self._open[user, column]  # the one that has waited longest comes first
        while runs and (time - runs[0].ended > PAUSE or len(runs) > _MOST_OPEN_RUNS):
            self._close(runs.pop(0))
        near = [index for index, run in enumerate(runs) if len(run.outline ^ outline) <= 1]
        run = runs.pop(near[-1]) if near else Run(user, column, time, trace, time, outline)
        runs.append(run)
        run.ended, run.outline = time, outline
        run.statements += 1
        run.conditions.update(name for name, its_uses in uses.items() if "filter" in its_uses)
        if len(run.variants) < _MOST_VARIANTS:
            run.variants.add(variant)

    def finish(self) -> tuple[list[Run], int]:
        """Those with the most distinct statements, and how many there are in all."""
        while self._open:
            for run in self._open.popitem()[1]:
                self._close(run)
        return self._longest, self._found

    def _close(self, run: Run) -> None:
        if len(run.variants) > 1:  # a dashboard that repeats one statement learns nothing by it
            self._found += 1
            self._longest = heapq.nlargest(self._kept, [*self._longest, run], key=attrgetter("rank"))
