"""Ownership across tables: whose rows decide a table's, and the checks that need every table to be known."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.findings import Findings
from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Shared, Table
from sqlweir_policy.catalog.names import Names
from sqlweir_policy.catalog.schema import Schema, beneath, fold

MAX_CHAIN = 16  # each link is one more join in every read
OWNER_KEYS = ("tenant", "tenant_via", "tenant_referenced_by", "isolated", "shared")
LEFT_OUT = "Until then the table does not exist for callers."


def owners_of(table: Table) -> list[str]:
    """The tables whose visible rows decide which of this one's are visible."""
    match table.owner:
        case ByParent(parent=parent):
            return [parent]
        case ByReferrers(referrers=referrers):
            return [referrer for referrer, _ in referrers]
        case _:
            return []


def with_owners(table_ids: Iterable[str], tables: Mapping[str, Table]) -> list[str]:
    """These tables, and all that a read of them consults."""
    found = dict.fromkeys(table_id for table_id in table_ids if table_id in tables)
    waiting = list(found)
    while waiting:
        fresh = [owner for owner in owners_of(tables[waiting.pop()]) if owner not in found]
        found.update(dict.fromkeys(fresh))
        waiting += fresh
    return list(found)


def tenant_column_names(tables: Mapping[str, Table]) -> set[str]:
    """Folded, and without the key of the table of tenants itself: not every `id` is a tenant."""
    return {
        fold(table.owner.column.name)
        for table in tables.values()
        if isinstance(table.owner, ByColumn) and keys.primary_key(table.schema) != (table.owner.column.name,)
    }


def soundly_owned(
    tables: dict[str, Table], names: Names, schemas: Mapping[str, Schema], findings: Findings
) -> dict[str, Table]:
    """Leaves out each table whose chain of owners is broken, and each view that would leak, with all that they own."""
    tables = _grounded(tables, names, findings)
    leaking = _leaking_views(tables, names, schemas, findings)
    kept = {table_id: table for table_id, table in tables.items() if table_id not in leaking}
    return _grounded(kept, names, findings)


def _grounded(tables: dict[str, Table], names: Names, findings: Findings) -> dict[str, Table]:
    """The tables whose chains of owners all end in a tenant column or a shared table."""
    depths: dict[str, int] = {}
    for table_id in _owners_first(tables, names, findings):
        owners, key = owners_of(tables[table_id]), names.listed[table_id].key
        if lost := next((owner for owner in owners if owner not in depths), None):
            findings.drift(key, f"Its owner {lost} cannot be used. Correct that first. {LEFT_OUT}")
        elif (depth := max((depths[owner] + 1 for owner in owners), default=0)) > MAX_CHAIN:
            findings.fault(
                key, f"Its chain of owners is over {MAX_CHAIN} tables long. Name an owner nearer the tenant."
            )
        else:
            depths[table_id] = depth
    return {table_id: table for table_id, table in tables.items() if table_id in depths}


def _owners_first(tables: Mapping[str, Table], names: Names, findings: Findings) -> list[str]:
    graph = {table_id: owners_of(table) for table_id, table in tables.items()}
    while True:
        try:
            return [table_id for table_id in TopologicalSorter(graph).static_order() if table_id in graph]
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"The owners form a cycle: {' -> '.join(cycle)}. Give one of these tables another owner."
            findings.fault(names.listed[cycle[0]].key, problem)
            for table_id in cycle[1:]:
                del graph[table_id]


def _leaking_views(
    tables: Mapping[str, Table], names: Names, schemas: Mapping[str, Schema], findings: Findings
) -> set[str]:
    """The views that are listed as shared, but read the rows of tenants."""
    tenant_columns = tenant_column_names(tables)

    def is_owned(table_id: str, schema: Schema) -> bool:
        if listed := names.listed.get(table_id):
            return any(getattr(listed.entry, name) for name in OWNER_KEYS if name != "shared")
        table = schema.tables.get(table_id)
        return bool(table and any(fold(column.name) in tenant_columns for column in table.columns))

    leaking = set()
    for table_id, table in tables.items():
        if table.schema.view and isinstance(table.owner, Shared):
            schema = schemas[table.source]
            reads = [read for read in beneath(table_id, schema) if read]
            if table.owner.isolated:  # a copy of the view reads its own copy of the database
                reads = [read for read in reads if not read.startswith(f"{table.schema.database}.")]
            if owned := sorted(read for read in reads if is_owned(read, schema)):
                leaking.add(table_id)
                findings.fault(
                    (*names.listed[table_id].key, "shared"),
                    f"This view reads {', '.join(owned)}, so it would show the rows of every tenant. "
                    "Name the view's tenant column, or remove the entry.",
                )
    return leaking
