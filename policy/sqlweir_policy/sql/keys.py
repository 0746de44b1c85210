"""What unique keys and equalities prove: which rows a join can repeat, and which columns are fixed."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from sqlweir_policy.catalog.model import ByColumn
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.view import View, VisibleTable
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql import types
from sqlweir_policy.sql.names import Column, same
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    ColumnRef,
    Expr,
    Literal,
    Relation,
    mergeable,
    resolved,
    single_row,
    sites,
)
from sqlweir_policy.sql.types import Family


def column_of(reference: ColumnRef) -> Column:
    return reference.relation, fold(reference.field.name)


def equated(conjunct: Expr) -> Iterator[tuple[ColumnRef, Expr]]:
    """The column and the value of `column = value`, both ways round if both are columns."""
    if isinstance(conjunct, Call) and conjunct.name in ("=", "IN") and len(conjunct.args) == 2:
        left, right = conjunct.args
        yield from ((one, other) for one, other in ((left, right), (right, left)) if isinstance(one, ColumnRef))


def _matches_one_value(column: ColumnRef, value: Expr) -> bool:
    """Under another type or collation, one value can equal several that a unique key tells apart."""
    ours, theirs = column.type, value.type
    if ours.family in types.STRINGS:
        return isinstance(value, Literal) or (ours.family, ours.collation) == (theirs.family, theirs.collation)
    if isinstance(value, Literal) and theirs.spells:
        return theirs.spells.size < 16 or ours.family is Family.DATE
    return theirs.family is not Family.FLOAT and (theirs.family in types.NUMBERS) == (ours.family in types.NUMBERS)


class Fixed(Struct):
    """The relations that have one row, and the columns that have one value, once some others do."""

    relations: set[Relation]
    columns: set[Column]

    def holds(self, column: Column) -> bool:
        return column[0] in self.relations or column in self.columns


class Keys:
    def __init__(self, view: View, principal: Principal) -> None:
        self.view = view
        self.one_tenant = len(principal.tenants) == 1 and not view.role.all_tenants

    def fixed(self, block: Block, relations: Iterable[Relation] = (), values: Iterable[Expr] = ()) -> Fixed:
        """Follows the block's equalities from the given rows and values, from constants and from outer columns."""
        known = Fixed(set(relations), {column_of(v) for v in map(resolved, values) if isinstance(v, ColumnRef)})
        equalities = [
            (column, value)
            for site in sites(block)
            for conjunct in site.conjuncts
            if not conjunct.fails
            for column, value in equated(conjunct)
            # An outer join's ON says nothing about its preserved side, except on the rows that matched.
            if column.relation in site.filtered or not known.relations.isdisjoint(site.filtered)
            if isinstance(value, Literal | ColumnRef) and _matches_one_value(column, value)
        ]
        keys = {relation: self.unique_keys(relation) for relation in block.relations}
        while True:
            size = len(known.relations) + len(known.columns)
            known.columns.update(
                column_of(column)
                for column, value in equalities
                if not isinstance(value, ColumnRef) or value.relation not in keys or known.holds(column_of(value))
            )
            known.relations.update(
                relation
                for relation in block.relations
                if any(all((relation, name) in known.columns for name in key) for key in keys[relation])
            )
            if size == len(known.relations) + len(known.columns):
                return known

    def unique_keys(self, relation: Relation) -> list[list[str]]:
        if relation.table:
            return self._table_keys(relation.table)
        query = relation.query
        if query and single_row(query):
            return [[]]
        if not isinstance(query, Block) or query.rollup:
            return []
        exported = {name: field.outputs[0].expr for name, field in relation.fields.items() if field.outputs}
        if query.group:
            names = [next((name for name, expr in exported.items() if same(expr, key)), None) for key in query.group]
            return [] if None in names else [[name for name in names if name]]
        if query.distinct:
            return [list(exported)]
        if not mergeable(query) or len(query.relations) != 1:
            return []
        renamed = {column_of(expr): name for name, expr in exported.items() if isinstance(expr, ColumnRef)}
        inner_keys = ([(query.relations[0], name) for name in key] for key in self.unique_keys(query.relations[0]))
        return [[renamed[column] for column in key] for key in inner_keys if set(key) <= renamed.keys()]

    def _table_keys(self, table: VisibleTable) -> list[list[str]]:
        owner = table.table.owner
        one_tenant = self.one_tenant and not (isinstance(owner, ByColumn) and owner.null_is_shared)
        tenant = owner.column.name if one_tenant and isinstance(owner, ByColumn) else None
        keys = [key.columns for key in table.keys if key.unique and (one_tenant or not key.within_tenant)]
        if table.table.schema.view and one_tenant:  # a view has no keys but those that its joins declare
            keys += [edge.parent_columns for edge in self.view.edges if edge.parent == table.id and edge.parent_unique]
            keys += [edge.child_columns for edge in self.view.edges if edge.child == table.id and edge.child_unique]
        return [[fold(name) for name in key if name != tenant] for key in keys]
