"""MySQL reads an indexed generated column in place of its expression, though it may round that or collate it anew."""

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.schema import ColumnSchema, Schema, TableSchema, beneath
from sqlweir_policy.sql.tree import Call
from sqlweir_policy.sql.types import Family, column_type


def indexed_generated(table: TableSchema, schema: Schema) -> list[ColumnSchema | None]:
    """Those of a table, or beneath a view. None stands for a column that the account may not read: it may be one."""
    found: list[ColumnSchema | None] = []
    for stored in [schema.tables.get(each or "") for each in beneath(table.id, schema)] if table.view else [table]:
        if not stored:
            return [None]
        columns = (stored.column(name) for index in stored.indexes for name in index.columns if name)
        found += (column for column in columns if not column or column.generation)
    return found


def may_differ(column: ColumnSchema | None, call: Call, names: set[str] | None) -> bool:
    """Whether the column could stand for the call, and hold or compare another value.

    `names` are those of the columns that the call reads, or None beneath a view, which may have renamed them.
    """
    if column is None:
        return True
    if names not in (None, keys.generated_from(column)):
        return False
    if column.data_type == "varchar":
        return column.collation != ("utf8mb4_bin" if call.name == "JSON_UNQUOTE" else call.type.collation)
    if column.data_type == "date":
        return call.name != "DATE"
    return not (column_type(column).family is call.type.family is Family.INTEGER and not call.type.scale)
