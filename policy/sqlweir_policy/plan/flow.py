"""The quantities that a walk over a plan multiplies and adds."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Self

from msgspec import Struct


class Kind(StrEnum):
    SCAN = "scan"
    JOIN = "join"
    TEMPORARY = "temporary"
    SORT = "sort"
    SUBQUERY = "subquery"
    RECURSION = "recursion"


class Flow(Struct, frozen=True, gc=False):
    """Rows on their way through a plan, and the aliases of the tables that make them so many."""

    rows: float
    sources: frozenset[str] = frozenset()

    def times(self, other: "Flow") -> "Flow":
        return Flow(self.rows * other.rows, self.sources | other.sources)

    def resized(self, rows: float) -> "Flow":
        return Flow(rows, self.sources)

    @classmethod
    def total(cls, flows: Sequence[Self]) -> Self:
        return cls(sum(flow.rows for flow in flows), frozenset().union(*(flow.sources for flow in flows)))


class Runs(Struct, frozen=True, gc=False):
    """How often a block runs. All that a repeated block does counts as the kind of work that repeats it."""

    count: Flow
    kind: Kind | None = None

    def for_each(self, outer: Flow) -> "Runs":
        return Runs(self.count.times(outer), self.kind or Kind.SUBQUERY) if outer.rows > 1 else self


ONE = Flow(1)
ONCE = Runs(ONE)
