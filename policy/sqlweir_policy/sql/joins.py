"""Holds a role with `joins = "declared"` to them: every table of a block is tied to the rest along declared joins."""

from collections import defaultdict
from itertools import product

from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.edges import Edges, Origin, edges_of, origins
from sqlweir_policy.sql.keys import Keys, equated
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    ColumnRef,
    Expr,
    Relation,
    Subquery,
    branches,
    conditions,
    conjuncts,
    expressions,
    references,
    single_row,
    walk,
)

_Link = frozenset[Relation]


def equalities(statement: Statement) -> list[tuple[Origin, Origin]]:
    """The stored columns that the statement sets equal across tables."""
    found = []
    for block in statement.blocks:
        for conjunct in conditions(block):
            for column, other in list(equated(conjunct))[:1]:
                if isinstance(other, ColumnRef) and other.relation is not column.relation:
                    found += list(product(origins(column), origins(other)))
    return list(dict.fromkeys(found))


def check_joins(statement: Statement, view: View, keys: Keys) -> None:
    if view.role.joins == "declared" and sum(len(block.relations) for block in statement.blocks) > 1:
        checker = _Checker(view, keys)
        for block in statement.blocks:
            checker.check_block(block)
            for expr in walk(*expressions(block)):
                if (
                    isinstance(expr, Call)
                    and expr.name == "QUANTIFIED"
                    and expr.detail in ("IN", "NOT IN", "= ANY", "<> ALL")
                ):
                    checker.check_membership(*expr.args)


class _Checker:
    def __init__(self, view: View, keys: Keys) -> None:
        self.view = view
        self.keys = keys
        self.edges: Edges = edges_of(view)
        self._tables: dict[Relation, list[str]] = {}

    def check_block(self, block: Block) -> None:
        # A one-row or constant table is a value, and a lateral one is tied to its neighbours from within.
        own = [each for each in block.relations if self.tables(each) and not (each.query and single_row(each.query))]
        outer = {ref.relation for ref in references(*conditions(block)) if ref.relation not in block.relations}
        outer = {
            relation
            for relation in outer
            if self.tables(relation) and not (relation.query and single_row(relation.query))
        }
        if len(own) + bool(outer) < 2:
            return
        links = self._links(conditions(block), block)
        for relation in block.relations:
            if relation.lateral and relation.query:
                read = (ref.relation for branch in branches(relation.query) for ref in branch.outer_references)
                links |= {frozenset((relation, other)) for other in read}
        reached = outer or {own[0]}
        while added := {relation for link in links if link & reached for relation in link} - reached:
            reached = reached | added
        for relation in own:
            if relation not in reached:
                names = ", ".join(sorted(each.name for each in reached))
                problem = f"{relation.name} is not tied to {names}{' of the outer query' if outer else ''}"
                others = [table for each in reached for table in self.tables(each)]
                raise self._refusal(problem, self.tables(relation), others)

    def check_membership(self, left: Expr, subquery: Expr) -> None:
        assert isinstance(subquery, Subquery)
        values = left.args if isinstance(left, Call) and left.name == "ROW" else [left]
        for block in branches(subquery.query):
            pairs = [
                pair
                for value, output in zip(values, block.outputs, strict=False)
                for pair in product(origins(value), origins(output.expr))
            ]
            if pairs and not any(ours == theirs or self.edges.relates(ours, theirs) for ours, theirs in pairs):
                ours, theirs = pairs[0]
                problem = f"{_short('.'.join(ours))} is not tied to {_short('.'.join(theirs))}"
                raise self._refusal(problem, [ours[0]], [theirs[0]])

    def _links(self, tests: list[Expr], block: Block) -> set[_Link]:
        links: set[_Link] = set()
        pairs: defaultdict[tuple[Relation, Relation], list[tuple[ColumnRef, ColumnRef]]] = defaultdict(list)
        for test in tests:
            if isinstance(test, Call) and test.name == "OR":
                links |= set.intersection(*(self._links(conjuncts(branch), block) for branch in test.args))
            elif self._compares_with_itself(test, block):
                links.add(frozenset(ref.relation for ref in references(test)))
            for column, other in equated(test):
                if isinstance(other, ColumnRef):
                    pairs[column.relation, other.relation].append((column, other))
        return links | {frozenset(relations) for relations, columns in pairs.items() if self._declared(columns)}

    def _compares_with_itself(self, test: Expr, block: Block) -> bool:
        """A subquery may compare a column with the same column of the outer row, as in "above its group's average"."""
        if (
            not isinstance(test, Call)
            or len(test.args) != 2
            or not all(isinstance(arg, ColumnRef) for arg in test.args)
        ):
            return False
        correlated = any(ref.relation not in block.relations for ref in references(test))
        return correlated and bool(origins(test.args[0])) and origins(test.args[0]) == origins(test.args[1])

    def _declared(self, columns: list[tuple[ColumnRef, ColumnRef]]) -> bool:
        pairs = {
            pair
            for left, right in columns
            if (every := list(product(origins(left), origins(right))))
            if len(every) == 1 or all(self.edges.relates(*each) for each in every)
            for pair in every
        }
        for left_table, right_table in {(left[0], right[0]) for left, right in pairs}:
            names = {(left[1], right[1]) for left, right in pairs if (left[0], right[0]) == (left_table, right_table)}
            if any(matching <= names for matching in self.edges.matchings(left_table, right_table)):
                return True
        # A summary joins back to its table on the columns that it is grouped by: they are its key.
        summary = columns[0][1].relation
        alike = {
            right.field.name.lower() for left, right in columns if origins(left) and origins(left) == origins(right)
        }
        return bool(summary.query) and any(set(key) <= alike for key in self.keys.unique_keys(summary))

    def tables(self, relation: Relation) -> list[str]:
        if relation not in self._tables:
            self._tables[relation] = [relation.table.id] if relation.table else []
            if relation.query:
                inner = (each for block in branches(relation.query) for each in block.relations)
                self._tables[relation] = list(dict.fromkeys(table for each in inner for table in self.tables(each)))
        return self._tables[relation]

    def _refusal(self, problem: str, tables: list[str], others: list[str]) -> Refusal:
        edges = [edge for edge in self.view.edges if edge.child in tables + others or edge.parent in tables + others]
        edges.sort(key=lambda edge: -sum(bool({edge.child, edge.parent} & set(side)) for side in (tables, others)))
        written = [
            " AND ".join(
                f"{_short(edge.child)}.{ours} = {_short(edge.parent)}.{theirs}"
                for ours, theirs in zip(edge.child_columns, edge.parent_columns, strict=True)
            )
            for edge in edges[:8]
        ]
        advice = f"Join along: {'; '.join(written)}." if written else "These tables have none; query each by itself."
        return Refusal(Reason.JOIN, f"{problem} by a declared join. {advice}")


def _short(table_id: str) -> str:
    return table_id.partition(".")[2]
