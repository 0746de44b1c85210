"""A FROM clause in a form whose tables can be regrouped: its inner joins as one list, and its outer joins after them.

`(a LEFT JOIN b ON p) JOIN c ON q` has the rows of `a JOIN c LEFT JOIN b ON p WHERE q`.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from sqlweir_policy.sql.tree import Expr, Join, JoinKind, Relation, Source


class Nest(Struct, eq=False):
    """A whole FROM with its WHERE, or the optional side of an outer join with that join's ON."""

    relations: list[Relation] = []
    optional: list[Nest] = []  # each is left-joined to the relations, and to those before it
    conjuncts: list[Expr] = []

    @classmethod
    def of(cls, source: Source, conjuncts: list[Expr]) -> Nest:
        nest = cls()
        nest._add(source)
        nest.conjuncts += conjuncts
        return nest

    def _add(self, source: Source) -> None:
        if isinstance(source, Relation):
            self.relations.append(source)
        elif source.kind is JoinKind.INNER:
            self._add(source.left)
            self._add(source.right)
            self.conjuncts += source.on
        else:
            sides = source.left, source.right
            preserved, optional = sides if source.kind is JoinKind.LEFT else sides[::-1]
            self._add(preserved)
            self.optional.append(Nest.of(optional, source.on))

    def source(self) -> Source:
        """Its tables, to be filtered by `conjuncts`."""
        joined: Source = self.relations[0]
        for relation in self.relations[1:]:
            joined = Join(JoinKind.INNER, joined, relation)
        for nest in self.optional:
            joined = Join(JoinKind.LEFT, joined, nest.source(), nest.conjuncts)
        return joined

    def paths(self) -> Iterator[list[Nest]]:
        """This nest and each one within it, followed by those around it."""
        yield [self]
        for nest in self.optional:
            yield from ([*path, self] for path in nest.paths())

    def all_relations(self) -> set[Relation]:
        return set(self.relations).union(*(nest.all_relations() for nest in self.optional))

    def all_conjuncts(self) -> list[Expr]:
        return [test for path in self.paths() for test in path[0].conjuncts]
