"""Steers around a fault of MySQL 8.0, which would let a view with ROLLUP show its subtotals over several tenants.

It moves a wrapper's conditions into the view's HAVING, and there tests them on the wrong row's keys.
"""

from collections.abc import Iterable

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import Schema, TableSchema
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.sql.tree import Query
from sqlweir_policy.sql.walks import branches


def keep_out_of_rollups(query: Query, tables: Iterable[Table], catalog: Catalog, schema: Schema) -> None:
    if schema.is_8_0 and any(map(_may_roll_up, catalog.consulted(tables))):
        branches(query)[0].hints.append("SET_VAR(optimizer_switch='derived_condition_pushdown=off')")


def _may_roll_up(table: TableSchema | None) -> bool:
    return table is None or bool(table.view and " with rollup" in table.view.definition)
