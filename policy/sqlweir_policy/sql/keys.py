"""What unique keys and equalities prove: which rows a join can repeat, and which columns are fixed."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from sqlweir_policy.catalog.model import ByColumn
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.view import View, VisibleTable
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql import types
from sqlweir_policy.sql.names import Column, same
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Literal, Relation
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import outer_references, resolved, single_row, sites


def column_of(reference: ColumnRef) -> Column:
    return reference.relation, fold(reference.field.name)


def equated(conjunct: Expr) -> Iterator[tuple[ColumnRef, Expr]]:
    """The column and the value of `column = value`, both ways round if both are columns."""
    if isinstance(conjunct, Call) and conjunct.name in ("=", "IN") and len(conjunct.args) == 2:
        left, right = conjunct.args
        if isinstance(left, ColumnRef):
            yield left, right
        if isinstance(right, ColumnRef):
            yield right, left


def _matches_one_value(column: ColumnRef, value: Expr) -> bool:
    """Under another type or collation, one value can equal several that a unique key tells apart."""
    ours, theirs = column.type, value.type
    if ours.family in types.STRINGS:
        alike = ours.family is theirs.family and ours.collation == theirs.collation
        return (isinstance(value, Literal) and theirs.family in (Family.NULL, *types.STRINGS)) or (
            alike and (ours.family is Family.BINARY or ours.collation is not None)
        )
    if isinstance(value, Literal) and theirs.spells:  # a number in quotes is compared as a DOUBLE
        return ours.family is Family.DATE or (ours.family is Family.INTEGER and theirs.spells.size < 16)
    exact = (Family.INTEGER, Family.DECIMAL)
    return theirs.family in (ours.family, Family.NULL) or (ours.family in exact and theirs.family in exact)


class Fixed(Struct):
    """The relations that have one row, and the columns that have one value, once some others do."""

    relations: set[Relation]
    columns: set[Column]

    def holds(self, column: Column) -> bool:
        return column[0] in self.relations or column in self.columns


class Keys:
    """The unique keys of a statement's relations, for one caller. A key is a list of folded column names."""

    def __init__(self, view: View, principal: Principal) -> None:
        self.view = view
        self.one_tenant = view.role.sees_one_tenant(principal)
        self._keys: dict[Relation, list[list[str]]] = {}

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
        # A lateral table has its keys anew for each row of the tables that it reads.
        inputs = {
            relation: [column_of(read) for read in outer_references(relation.query) if read.relation in keys]
            for relation in block.relations
            if relation.query
        }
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
                and all(map(known.holds, inputs.get(relation, ())))
            )
            if size == len(known.relations) + len(known.columns):
                return known

    def unique_keys(self, relation: Relation) -> list[list[str]]:
        """An empty key says that the relation has at most one row."""
        if relation not in self._keys:
            self._keys[relation] = self._table_keys(relation.table) if relation.table else self._derived_keys(relation)
        return self._keys[relation]

    def _derived_keys(self, relation: Relation) -> list[list[str]]:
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
        if self.fixed(query).relations >= set(query.relations):
            return [[]]
        # The key of a table whose rows the block's joins do not repeat is a key of the block.
        renamed = {column_of(expr): name for name, expr in exported.items() if isinstance(expr, ColumnRef)}
        return [
            [renamed[inner, name] for name in key]
            for inner in query.relations
            if not (inner.nullable or inner.lateral) and self.fixed(query, [inner]).relations >= set(query.relations)
            for key in self.unique_keys(inner)
            if all((inner, name) in renamed for name in key)
        ]

    def _table_keys(self, table: VisibleTable) -> list[list[str]]:
        owner = table.table.owner
        one_tenant = self.one_tenant and not (isinstance(owner, ByColumn) and owner.null_is_shared)
        tenant = table.table.tenant_column if one_tenant else None
        keys = [key.columns for key in table.keys if key.unique and (one_tenant or not key.within_tenant)]
        if table.table.schema.view and one_tenant:  # a view has no keys but those that its joins declare
            keys += [edge.parent_columns for edge in self.view.edges if edge.parent == table.id and edge.parent_unique]
            keys += [edge.child_columns for edge in self.view.edges if edge.child == table.id and edge.child_unique]
        return [[fold(name) for name in key if name != tenant] for key in keys]
