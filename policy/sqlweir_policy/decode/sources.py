"""The FROM clauses that a caller may write. Review itself is asked about each, so no rule of joining is here."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from msgspec import Struct

from sqlweir_policy.catalog.model import Edge
from sqlweir_policy.catalog.schema import quote_name
from sqlweir_policy.catalog.view import VisibleTable
from sqlweir_policy.errors import Refusal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.sql.sources import Caller

MAX_JOINED_SOURCES = 24


class Link(Struct, frozen=True):
    """A declared join between two tables of a source, by their positions."""

    child: int
    parent: int
    edge: Edge

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(zip(self.edge.child_columns, self.edge.parent_columns, strict=True))


class Source(Struct, frozen=True):
    """One to three tables. `links[n]` ties `tables[n + 1]` to the first."""

    tables: tuple[VisibleTable, ...]
    links: tuple[Link, ...] = ()


class Judge:
    """Asks review about the least statement that has a feature."""

    def __init__(self, reviewer: Reviewer, caller: Caller) -> None:
        self._reviewer = reviewer
        self._caller = caller
        self.refusal: Refusal | None = None  # the latest one

    def reads(self, source: Source) -> bool:
        return self._accepts(_select("1", source))

    def aggregates(self, source: Source, position: int, column: str) -> bool:
        return self._accepts(_select(f"COUNT(t{position}.{quote_name(column)})", source))

    def looks_up(self, table: VisibleTable, column: str, other: VisibleTable, other_column: str) -> bool:
        inner = _select(f"t0.{quote_name(other_column)}", Source((other,)))
        return self._accepts(_select("1", Source((table,)), f"t0.{quote_name(column)} IN ({inner})"))

    def _accepts(self, sql: str) -> bool:
        try:
            self._reviewer.vet(sql, self._caller)
        except Refusal as refusal:
            self.refusal = refusal
            return False
        return True


def _select(item: str, source: Source, *tests: str) -> str:
    names = (each.table.schema.quoted_id for each in source.tables)
    first, *rest = (f"{name} t{position}" for position, name in enumerate(names))
    joins = "".join(f" JOIN {table} ON {_on(link)}" for table, link in zip(rest, source.links, strict=True))
    ranges = [
        f"t{position}.{quote_name(each.table.time or '')} >= NOW() - INTERVAL 1 DAY"
        for position, each in enumerate(source.tables)
        if each.table.max_days
    ]
    where = " AND ".join([*ranges, *tests])
    return f"SELECT {item} FROM {first}{joins}{' WHERE ' if where else ''}{where}"


def _on(link: Link) -> str:
    return " AND ".join(
        f"t{link.child}.{quote_name(ours)} = t{link.parent}.{quote_name(theirs)}" for ours, theirs in link.pairs
    )


def permitted_sources(tables: Sequence[VisibleTable], edges: Sequence[Edge], judge: Judge) -> list[Source]:
    """Each table, then joins of two and of three, as long as there is room. Earlier tables have their joins first."""
    singles = [source for table in tables if judge.reads(source := Source((table,)))]
    by_id = {source.tables[0].id: source.tables[0] for source in singles}
    rank = {table_id: index for index, table_id in enumerate(by_id)}
    inside = [edge for edge in edges if edge.child in by_id and edge.parent in by_id]
    inside.sort(key=lambda edge: rank[edge.child] + rank[edge.parent])
    candidates = (Source((by_id[edge.child], by_id[edge.parent]), (Link(0, 1, edge),)) for edge in inside)
    pairs = list(islice(filter(judge.reads, candidates), MAX_JOINED_SOURCES))
    triples = sorted(_triples(pairs), key=lambda source: sum(rank[table.id] for table in source.tables))
    return singles + pairs + list(islice(filter(judge.reads, triples), MAX_JOINED_SOURCES - len(pairs)))


def _triples(pairs: list[Source]) -> Iterator[Source]:
    for one, other in combinations(pairs, 2):
        if len({*one.tables, *other.tables}) == 3 and len(shared := {*one.tables} & {*other.tables}) == 1:
            tables = tuple(dict.fromkeys((*shared, *one.tables, *other.tables)))
            links = (Link(tables.index(p.tables[0]), tables.index(p.tables[1]), p.links[0].edge) for p in (one, other))
            yield Source(tables, tuple(links))
