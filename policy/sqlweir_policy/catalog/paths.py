"""Finds the declared joins that lead from a dataset's table to a dimension's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.model import Edge, Table
from sqlweir_policy.catalog.schema import ColumnSchema, fold
from sqlweir_policy.catalog.semantics import Hop

Path = tuple[Hop, ...]


class _Step(Struct, frozen=True):
    hop: Hop
    references: tuple[str, ...]  # the join's referencing columns, each as "db.table.column"
    upward: bool


class Paths:
    def __init__(self, edges: Iterable[Edge], tables: Mapping[str, Table]) -> None:
        self._edges = edges
        self._tables = tables
        self._steps: defaultdict[str, dict[object, _Step]] = defaultdict(dict)

    def shortest(self, start: Table, goal: Table) -> list[tuple[Path, list[str]]]:
        """Up to two shortest paths, each with the `via` that names it. Paths that repeat no row come first."""
        return self._search(start, goal, to_one=True) or self._search(start, goal, to_one=False)

    def follow(self, start: Table, references: Sequence[str]) -> Path | None:
        """A table that references itself is followed to the referenced row."""
        path: Path = ()
        for reference in references:
            steps = (step for step in self._from(path[-1].target if path else start) if reference in step.references)
            if (step := max(steps, key=lambda step: step.upward, default=None)) is None:
                return None
            path += (step.hop,)
        return path

    def _search(self, start: Table, goal: Table, *, to_one: bool) -> list[tuple[Path, list[str]]]:
        frontier: dict[Table, list[tuple[_Step, ...]]] = {start: [()]}
        seen = {start}
        while frontier and goal not in frontier:
            reached: defaultdict[Table, list[tuple[_Step, ...]]] = defaultdict(list)
            for table, ways in frontier.items():
                for step in self._from(table):
                    if step.hop.target not in seen and (step.hop.to_one if to_one else not _is_whole_tenant(step)):
                        reached[step.hop.target] += [(*way, step) for way in ways[:2]]
            frontier = reached
            seen.update(reached)
        return [
            (tuple(step.hop for step in way), [step.references[0] for step in way])
            for way in frontier.get(goal, [])[:2]
        ]

    def _from(self, table: Table) -> Iterable[_Step]:
        if not self._steps:
            for edge in self._edges:
                for step in _both_ways(edge, self._tables[edge.child], self._tables[edge.parent]):
                    hop = step.hop
                    self._steps[hop.source.schema.id].setdefault((hop.target, frozenset(hop.pairs)), step)
        return self._steps[table.schema.id].values()


def compare_alike(left: ColumnSchema, right: ColumnSchema) -> bool:
    """Across types or collations, one value can equal several that a unique key tells apart."""
    return (keys.family(left) or left.column_type) == (keys.family(right) or right.column_type)


def unique_only_within_tenant(table: Table, columns: Iterable[str]) -> bool:
    """For columns that are known to be unique for one tenant."""
    return table.tenant_column is not None and not keys.is_unique(table.schema, columns)


def _both_ways(edge: Edge, child: Table, parent: Table) -> Iterator[_Step]:
    every = list(zip(edge.child_columns, edge.parent_columns, strict=True))
    pairs = [pair for pair in every if pair != (child.tenant_column, parent.tenant_column)] or every
    ours, theirs = zip(*pairs, strict=True)
    alike = all(compare_alike(_column(child, left), _column(parent, right)) for left, right in pairs)
    by_parent = len(pairs) < len(every) or (edge.parent_unique and unique_only_within_tenant(parent, theirs))
    by_parent = by_parent and parent.tenant_column not in theirs
    by_child = by_parent or (edge.child_unique and unique_only_within_tenant(child, ours))
    references = tuple(f"{edge.child}.{name}" for name in ours)
    yield _Step(Hop(child, parent, tuple(pairs), edge.parent_unique and alike, by_parent), references, True)
    backward = tuple(zip(theirs, ours, strict=True))
    yield _Step(Hop(parent, child, backward, edge.child_unique and alike, by_child), references, False)


def _is_whole_tenant(step: _Step) -> bool:
    """From the table of tenants, a join leads to all of a tenant's rows, which say nothing about any one row."""
    return not step.hop.to_one and all(theirs == step.hop.target.tenant_column for _, theirs in step.hop.pairs)


def _column(table: Table, name: str) -> ColumnSchema:
    return next(column for column in table.schema.columns if fold(column.name) == fold(name))
