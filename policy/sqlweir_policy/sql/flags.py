"""The flags that guards test, each true on the rows of one relation that the caller may see; and seals."""

from itertools import count

from sqlweir_policy.sql import types
from sqlweir_policy.sql.scope import FLAG, Scoper
from sqlweir_policy.sql.tree import (
    Block,
    ColumnRef,
    Expr,
    Field,
    Join,
    JoinKind,
    Literal,
    Output,
    Query,
    Relation,
    Subquery,
    case_when,
    every_row,
    infix,
    postfix,
)
from sqlweir_policy.sql.walks import branches, conditions, copied, mergeable, relations_read, sites, stable, walk


def keep_as_subquery(block: Block) -> None:
    """Keeps MySQL from joining a subquery's tables to those of the block above."""
    if "NO_SEMIJOIN()" not in block.hints:
        block.hints.append("NO_SEMIJOIN()")


class Flags:
    def __init__(self, scoper: Scoper) -> None:
        self.scoper = scoper
        self._stored: set[Relation] = set()
        self._exports: dict[tuple[Query, bool], Field | None] = {}
        self._names = count(1)

    def guarded(self, expr: Expr, relations: list[Relation], block: Block) -> Expr:
        """The expression, computed only where the row of each relation is visible."""
        visible = self._all_visible(relations, block)
        return case_when(visible, expr) if visible else expr

    def _all_visible(self, relations: list[Relation], block: Block) -> Expr | None:
        # A row that an outer join has filled with NULLs is the caller's to see.
        flags = [postfix("IS NOT FALSE", flag) for relation in relations if (flag := self._flag(relation, block))]
        return infix("AND", *flags) if flags else None

    def _flag(self, relation: Relation, block: Block) -> ColumnRef | None:
        if relation.table:
            return self._table_flag(relation)
        query = relation.query
        if not query or relation.recursive:
            return None
        merges = self.merges(relation)
        if not merges:
            self.store(relation, block)
        if (query, merges) not in self._exports:
            self._exports[query, merges] = self._export(query, merges=merges)
        field = self._exports[query, merges]
        return ColumnRef(relation, field) if field else None

    def _table_flag(self, relation: Relation) -> ColumnRef | None:
        assert relation.table
        if not self.scoper.restricts(relation.table.table):
            return None
        relation.flag = relation.flag or Field(FLAG, FLAG, types.BOOLEAN)
        return ColumnRef(relation, relation.flag)

    def _export(self, query: Query, *, merges: bool) -> Field | None:
        """A stored table has only visible rows, yet a guard must wait for one.

        Its flag is a subquery, as MySQL would otherwise move the guard inside and fold it away.
        """
        blocks = branches(query)
        if not any(block.relations for block in blocks):
            return None
        flag = self._all_visible(blocks[0].relations, blocks[0]) if merges else Literal("EXISTS (SELECT 1)", None)
        if flag is None:
            return None
        name = f"_f{next(self._names)}"
        for block in blocks:
            block.flags.append(Output(flag, alias=name))
        return Field(name, name, types.BOOLEAN)

    def pull_up_failing_conditions(self, relation: Relation, query: Block, block: Block) -> None:
        """Turns a merged table's failing conditions into columns, and tests those in the block that reads it."""
        for test in query.where:
            if test.fails:
                name = f"_f{next(self._names)}"
                query.flags.append(Output(test, alias=name))
                block.where.append(ColumnRef(relation, Field(name, name, types.BOOLEAN), fails=True))
        query.where = [test for test in query.where if not test.fails]
        block.hints.append(f"MERGE({relation.alias})")

    def merges(self, relation: Relation) -> bool:
        return relation.query is not None and mergeable(relation.query) and relation not in self._stored

    def store(self, relation: Relation, block: Block) -> None:
        """Keeps MySQL from merging a derived table."""
        if relation not in self._stored:
            self._stored.add(relation)
            block.hints.append(f"NO_MERGE({relation.alias})")

    def seal_all(self, block: Block) -> None:
        for relation in block.relations:
            self.seal(relation, block)

    def seal(self, relation: Relation, block: Block) -> None:
        """Makes MySQL store the relation's visible rows before the block reads them."""
        query = relation.query
        if relation.sealed or relation.recursive:
            return
        if isinstance(query, Block) and self.merges(relation):
            self.seal_all(query)  # sealing the derived table itself would round its quotients
            for expr in walk(*conditions(query)):
                if isinstance(expr, Subquery):
                    for inner in branches(expr.query):
                        keep_as_subquery(inner)
            return
        if query:
            query.limit = query.limit or every_row()
        elif relation.table:
            relation.filters = self._own_conditions(relation, block)
        relation.sealed = True

    def keep_conditions(self, subquery: Expr) -> None:
        """MySQL can drop the WHERE of an IN subquery whose only table is a stored one. A second table prevents that."""
        assert isinstance(subquery, Subquery)
        for block in branches(subquery.query):
            if isinstance(block.source, Relation) and self._is_stored(block.source):
                one_row = Block([Output(Literal("1", None), alias="_v0")])
                block.source = Join(JoinKind.INNER, block.source, Relation(one_row, "a subquery", alias="_h0"))

    def _is_stored(self, relation: Relation) -> bool:
        if relation.table:
            return relation.sealed or bool(relation.table.table.schema.view)
        query = relation.query
        if isinstance(query, Block) and self.merges(relation):
            return isinstance(query.source, Relation) and self._is_stored(query.source)
        return True

    def _own_conditions(self, relation: Relation, block: Block) -> list[Expr]:
        """The block's conditions on this table alone, which can be tested inside its seal too."""
        return [
            self.guarded(copied(test), [relation], block) if test.fails else test  # hoisting may yet change it
            for site in sites(block)
            if relation in site.intact and relation in site.filtered
            for test in site.conjuncts
            if stable(test) and relations_read(test) == {relation}
        ]
