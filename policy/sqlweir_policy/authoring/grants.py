"""The least that the proxy's database account needs, as SQL."""

from collections import defaultdict
from collections.abc import Iterator

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Table
from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema, beneath, fold, quote_name
from sqlweir_policy.catalog.snapshot import Catalog


def grant_statements(catalog: Catalog, source: str, account: str) -> Iterator[str]:
    """`account` is quoted SQL, such as `sqlweir`@`localhost`."""
    schema = catalog.schemas[source]
    needed = _needed_columns(catalog)
    for table_id, table in catalog.tables.items():
        if table.source == source and table.schema.view:
            # EXPLAIN of a view needs SHOW VIEW, and some column of everything beneath it.
            for read in beneath(table_id, schema):
                needed.setdefault(read or table_id, set())
    for table_id, names in sorted(needed.items()):
        described = schema.tables.get(table_id)
        if described and (table_id not in catalog.tables or catalog.tables[table_id].source == source):
            names = names or {*keys.primary_key(described)[:1]} or {described.columns[0].name}
            columns = ", ".join(quote_name(column.name) for column in described.columns if column.name in names)
            more = ", SHOW VIEW" if described.view else ""
            yield f"GRANT SELECT ({columns}){more} ON {described.quoted_id} TO {account};"


def _needed_columns(catalog: Catalog) -> dict[str, set[str]]:
    needed: dict[str, set[str]] = defaultdict(set)
    rules = defaultdict(set)
    for role in catalog.roles.values():
        for table_id, grant in role.grants.items():
            needed[table_id].update(grant.uses)
            rules[table_id].add(grant.rows)
    for table_id, table in catalog.tables.items():
        texts = {*rules[table_id], table.rows, table.owner.when if isinstance(table.owner, ByParent) else None} - {None}
        for read in (c for c in table.schema.columns for text in texts if keys.mentions(text, c.name)):
            needed[table_id].update(_with_sources(read, table.schema))
        needed[table_id].update(keys.primary_key(table.schema), *table.units.items(), filter(None, [table.time]))
        for owner_id, column in _owner_columns(table_id, table):
            needed[owner_id].add(column)
    for edge in catalog.edges:
        needed[edge.child].update(edge.child_columns)
        needed[edge.parent].update(edge.parent_columns)
    for table_id, table in catalog.tables.items():
        needed[table_id].update(_stand_ins(table.schema, needed[table_id]))
    return needed


def _with_sources(column: ColumnSchema, schema: TableSchema) -> Iterator[str]:
    """The types of those that a virtual column reads tell which of a session's settings would change it."""
    yield column.name
    for name in keys.generated_from(column) if column.computed else ():
        if source := schema.column(name):
            yield from _with_sources(source, schema)


def _stand_ins(schema: TableSchema, readable: set[str]) -> list[str]:
    """Indexed generated columns that follow from readable ones. The proxy must see them to keep MySQL from them."""
    indexed, known = {name for index in schema.indexes for name in index.columns}, set(map(fold, readable))
    generated = (column for column in schema.columns if column.generation and column.name in indexed)
    return [column.name for column in generated if keys.generated_from(column) <= known]


def _owner_columns(table_id: str, table: Table) -> Iterator[tuple[str, str]]:
    match table.owner:
        case ByColumn(column=column):
            yield table_id, column.name
        case ByParent(column=column, parent=parent, parent_column=target):
            yield from ((table_id, column.name), (parent, target.name))
        case ByReferrers(referrers=referrers):
            yield from ((referrer, column.name) for referrer, column in referrers)
