"""Steers around a fault of MySQL 8.0, which would let a view with ROLLUP show its subtotals over several tenants.

It moves a wrapper's conditions into the view's HAVING, and there tests them on the wrong row's keys.
"""

from collections.abc import Iterable

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.owners import with_owners
from sqlweir_policy.catalog.schema import Schema, beneath
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.sql.tree import Query
from sqlweir_policy.sql.walks import branches


def keep_out_of_rollups(query: Query, tables: Iterable[Table], catalog: Catalog, schema: Schema) -> None:
    if not schema.is_8_0:
        return
    read = with_owners((table.schema.id for table in tables), catalog.tables)
    # A tenant's copy may have another name than its model, on a server that lacks the model.
    if any(_may_roll_up(table_id, catalog.schemas[catalog.tables[table_id].source]) for table_id in read):
        branches(query)[0].hints.append("SET_VAR(optimizer_switch='derived_condition_pushdown=off')")


def _may_roll_up(table_id: str, schema: Schema) -> bool:
    tables = (schema.tables.get(each or "") for each in (table_id, *beneath(table_id, schema)))
    return any(table is None or (table.view and " with rollup" in table.view.definition) for table in tables)
