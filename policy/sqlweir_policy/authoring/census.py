"""Queries that count where the data disagrees with the policy: orphans, crossing references, failing columns."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.edges import spell_side
from sqlweir_policy.catalog.findings import Key
from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Edge, Table
from sqlweir_policy.catalog.schema import beneath, quote_name
from sqlweir_policy.catalog.snapshot import Catalog


class Count(Struct, frozen=True):
    source: str
    key: Key
    sql: str  # it gives one number
    what: str  # the rows that it counts
    effect: str
    if_failed: str = ""  # what to do if MySQL cannot count them


def counts(catalog: Catalog) -> Iterator[Count]:
    for table in catalog.tables.values():
        yield from _orphans(table, catalog.tables)
        yield from _uncomputable(table)
        yield from _look_alikes(table, catalog)
    for edge in catalog.edges:
        yield from _crossings(edge, catalog.tables)


def _rows(table: Table) -> str:
    """A polymorphic table is narrowed to one kind of owner. The line break ends any comment in the condition."""
    if isinstance(table.owner, ByParent) and table.owner.when:
        columns = ", ".join(quote_name(column.name) for column in table.schema.columns)  # `*` needs every grant
        return f"(SELECT {columns} FROM {table.schema.quoted_id} WHERE ({table.owner.when}\n))"
    return table.schema.quoted_id


def _orphans(table: Table, tables: Mapping[str, Table]) -> Iterator[Count]:
    match table.owner:
        case ByColumn(column=column, null_is_shared=False) if column.nullable:
            key, condition = "tenant", f"t.{quote_name(column.name)} IS NULL"
            what = f"orphans, whose {column.name} is NULL"
        case ByParent(column=column, parent=parent, parent_column=target):
            same = f"p.{quote_name(target.name)} = t.{quote_name(column.name)}"
            key, condition = (
                "tenant_via",
                f"NOT EXISTS (SELECT 1 FROM {tables[parent].schema.quoted_id} p WHERE {same})",
            )
            what = f"orphans, whose {column.name} is NULL or matches no row of {parent}"
        case ByReferrers(key=target, referrers=referrers):
            absent = (
                f"NOT EXISTS (SELECT 1 FROM {tables[referrer].schema.quoted_id} r "
                f"WHERE r.{quote_name(column.name)} = t.{quote_name(target.name)})"
                for referrer, column in referrers
            )
            key, condition, what = "tenant_referenced_by", " AND ".join(absent), "orphans, which nothing references"
        case _:
            return
    sql = f"SELECT COUNT(*) FROM {_rows(table)} t WHERE {condition}"
    yield Count(table.source, ("tables", table.schema.id, key), sql, what, "No tenant sees them.")


def _uncomputable(table: Table) -> Iterator[Count]:
    """MySQL adds a virtual column without trying it on the rows that are there, unless it builds an index on it."""
    indexed = {name for index in table.schema.indexes for name in index.columns}
    for column in table.schema.columns:
        if column.computed and column.generation and column.name not in indexed:
            sql = f"SELECT MAX(LENGTH({quote_name(column.name)})) < 0 FROM {table.schema.quoted_id}"  # 0, or an error
            what = f"rows on which the virtual column {column.name} fails"
            advice = "Correct any such row: its error also reaches callers who may not see it."
            yield Count(table.source, ("tables", table.schema.id), sql, what, "", advice)


def _look_alikes(view: Table, catalog: Catalog) -> Iterator[Count]:
    """Inside a view, a text tenant is compared by its collation, and no rewrite reaches there."""
    if not isinstance(view.owner, ByColumn) or view.owner.format:
        return
    schema = catalog.schemas[view.source]
    for table in filter(None, (schema.tables.get(read or "") for read in beneath(view.schema.id, schema))):
        owner = catalog.tables[table.id].owner if table.id in catalog.tables else view.owner
        column = table.column(owner.column.name) if isinstance(owner, ByColumn) else None
        if column and column.collation and not table.view:
            name = quote_name(column.name)
            sql = f"SELECT COUNT(DISTINCT CAST({name} AS BINARY)) - COUNT(DISTINCT {name}) FROM {table.quoted_id}"
            what = f"tenants of {table.id} that {column.collation} takes for another"
            effect = "The view's own groups and joins can mix their rows. Give the column utf8mb4_0900_bin."
            yield Count(view.source, ("tables", view.schema.id, "tenant"), sql, what, effect)


def _tenant_of(table: Table, alias: str, tables: Mapping[str, Table]) -> tuple[str, str] | None:
    """A FROM clause and the tenant of its rows, for a table whose rows have just one."""
    clause, link = f"{_rows(table)} {alias}", alias
    while isinstance(owner := table.owner, ByParent):
        table, child, link = tables[owner.parent], link, f"{link}_"
        on = f"{link}.{quote_name(owner.parent_column.name)} = {child}.{quote_name(owner.column.name)}"
        clause += f" JOIN {_rows(table)} {link} ON {on}"
    return (clause, _exact(f"{link}.{quote_name(owner.column.name)}", owner)) if isinstance(owner, ByColumn) else None


def _exact(column: str, owner: ByColumn) -> str:
    """A tenant in one spelling, whatever the column's type and collation."""
    if owner.column.data_type in keys.BINARIES:
        if owner.format is None:
            return column
        column = f"BIN_TO_UUID({column}, {int(owner.format == 'uuid-swapped')})"
    text = f"CONVERT({column} USING utf8mb4)"
    if owner.format:
        text = f"LOWER(REPLACE({text}, '-', ''))"
    return f"CAST({text} AS BINARY)"


def _crossings(edge: Edge, tables: Mapping[str, Table]) -> Iterator[Count]:
    child, parent = tables[edge.child], tables[edge.parent]
    ours, theirs = _tenant_of(child, "c", tables), _tenant_of(parent, "p", tables)
    if not ours or not theirs or _cannot_cross(edge, child, parent):
        return
    pairs = zip(edge.child_columns, edge.parent_columns, strict=True)
    joined = " AND ".join(f"p.{quote_name(target)} = c.{quote_name(column)}" for column, target in pairs)
    # Where each tenant numbers its own rows, a key also matches other tenants' rows. That is no crossing.
    matches = f"SELECT 1 FROM {theirs[0]} WHERE {joined} AND {theirs[1]}"
    sql = f"SELECT COUNT(*) FROM {ours[0]} WHERE EXISTS ({matches} <> {ours[1]}) AND NOT EXISTS ({matches} = {ours[1]})"
    what = f"references that cross tenants, from {spell_side(edge.child, edge.child_columns)} to {edge.parent}"
    yield Count(child.source, ("tables", edge.child), sql, what, "An inner join along them leaves those rows out.")


def _cannot_cross(edge: Edge, child: Table, parent: Table) -> bool:
    owner = child.owner
    if isinstance(owner, ByParent):
        return (owner.parent, (owner.column.name,)) == (edge.parent, edge.child_columns)
    if not isinstance(owner, ByColumn) or not isinstance(parent.owner, ByColumn):
        return False
    # A key that holds the tenant cannot cross, unless a collation lets two tenants' names match.
    pairs = zip(edge.child_columns, edge.parent_columns, strict=True)
    return owner.column.collation is None and (owner.column.name, parent.owner.column.name) in pairs
