"""The rows that one table adds to each table of information_schema.

Sizes, row counts, cardinalities, counters and times of change describe every tenant's data, so they are NULL.
"""

from collections.abc import Callable, Iterator

from sqlweir_policy.catalog.schema import IndexSchema, TableSchema, fold, split_id
from sqlweir_policy.sql.sources import Cell
from sqlweir_policy.virtual.dictionary import INFORMATION_SCHEMA, Dictionary

Row = dict[str, Cell]  # by column; a column that is left out is NULL
CATALOG = "def"


def column_keys(table: TableSchema) -> dict[str | None, str]:
    """The COLUMN_KEY of each column that has one."""
    keys = {index.columns[0]: "MUL" for index in table.indexes}
    keys |= {index.columns[0]: "UNI" for index in table.indexes if index.unique and len(index.columns) == 1}
    if table.indexes and _serves_as_primary(table.indexes[0], table):
        keys |= dict.fromkeys(table.indexes[0].columns, "PRI")
    return keys


def _serves_as_primary(index: IndexSchema, table: TableSchema) -> bool:
    nullable = any(column.nullable for column in table.columns if column.name in index.columns)
    return index.name == "PRIMARY" or (index.unique and not nullable and not any(index.prefix_lengths))


def _yes(condition: bool) -> str:
    return "YES" if condition else "NO"


def _place(table: TableSchema) -> Row:
    return {"TABLE_CATALOG": CATALOG, "TABLE_SCHEMA": table.database, "TABLE_NAME": table.name}


def _constraint(table: TableSchema, name: str) -> Row:
    return _place(table) | {"CONSTRAINT_CATALOG": CATALOG, "CONSTRAINT_SCHEMA": table.database, "CONSTRAINT_NAME": name}


def _tables(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    if table.database == INFORMATION_SCHEMA:
        yield _place(table) | {"TABLE_TYPE": "SYSTEM VIEW", "VERSION": 10, "CREATE_OPTIONS": "", "TABLE_COMMENT": ""}
    elif table.view:
        yield _place(table) | {"TABLE_TYPE": "VIEW", "TABLE_COMMENT": "VIEW"}
    else:
        yield _place(table) | {
            "TABLE_TYPE": "BASE TABLE",
            "ENGINE": table.engine,
            "VERSION": 10,
            "ROW_FORMAT": table.row_format,
            "TABLE_COLLATION": table.collation,
            "CREATE_OPTIONS": "",
            "TABLE_COMMENT": table.comment,
        }


def _columns(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    place, keys = _place(table), column_keys(table)
    for position, column in enumerate(table.columns, 1):
        yield place | {
            "COLUMN_NAME": column.name,
            "ORDINAL_POSITION": position,
            "COLUMN_DEFAULT": column.default,
            "IS_NULLABLE": _yes(column.nullable),
            "DATA_TYPE": column.data_type,
            "CHARACTER_MAXIMUM_LENGTH": column.max_length,
            "CHARACTER_OCTET_LENGTH": column.octet_length or column.max_length,
            "NUMERIC_PRECISION": column.precision,
            "NUMERIC_SCALE": column.scale,
            "DATETIME_PRECISION": column.datetime_precision,
            "CHARACTER_SET_NAME": column.charset,
            "COLLATION_NAME": column.collation,
            "COLUMN_TYPE": column.column_type,
            "COLUMN_KEY": keys.get(column.name, ""),
            "EXTRA": column.extra,
            "PRIVILEGES": "select",
            "COLUMN_COMMENT": column.comment,
            "GENERATION_EXPRESSION": column.generation,
            "SRS_ID": column.srs_id,
        }


def _statistics(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    nullable = {column.name for column in table.columns if column.nullable}
    for index in table.indexes:
        parts = zip(index.columns, index.prefix_lengths, index.descending, strict=True)
        for position, (column, prefix_length, descending) in enumerate(parts, 1):
            yield _place(table) | {
                "NON_UNIQUE": int(not index.unique),
                "INDEX_SCHEMA": table.database,
                "INDEX_NAME": index.name,
                "SEQ_IN_INDEX": position,
                "COLUMN_NAME": column,
                "COLLATION": None if index.kind in ("FULLTEXT", "HASH") else "D" if descending else "A",
                "SUB_PART": prefix_length,
                "NULLABLE": "YES" if column in nullable else "",
                "INDEX_TYPE": index.kind,
                "COMMENT": "",
                "INDEX_COMMENT": index.comment,
                "IS_VISIBLE": _yes(index.visible),
            }


def _unique_keys(table: TableSchema) -> list[IndexSchema]:
    return sorted((index for index in table.indexes if index.unique), key=lambda index: fold(index.name))


def _table_constraints(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    constraints = [
        *((key.name, "PRIMARY KEY" if key.name == "PRIMARY" else "UNIQUE", True) for key in _unique_keys(table)),
        *((key.name, "FOREIGN KEY", True) for key in table.foreign_keys),
        *((check.name, "CHECK", check.enforced) for check in table.checks),
    ]
    for name, kind, enforced in constraints:
        yield _constraint(table, name) | {"CONSTRAINT_TYPE": kind, "ENFORCED": _yes(enforced)}


def _key_column_usage(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    for index in _unique_keys(table):
        for position, column in enumerate(index.columns, 1):
            yield _constraint(table, index.name) | {"COLUMN_NAME": column, "ORDINAL_POSITION": position}
    for key in table.foreign_keys:
        database, name = split_id(key.target, table.database)
        for position, (ours, theirs) in enumerate(zip(key.columns, key.target_columns, strict=True), 1):
            yield _constraint(table, key.name) | {
                "COLUMN_NAME": ours,
                "ORDINAL_POSITION": position,
                "POSITION_IN_UNIQUE_CONSTRAINT": position,
                "REFERENCED_TABLE_SCHEMA": database,
                "REFERENCED_TABLE_NAME": name,
                "REFERENCED_COLUMN_NAME": theirs,
            }


def _referential_constraints(table: TableSchema, dictionary: Dictionary) -> Iterator[Row]:
    for key in table.foreign_keys:
        target = dictionary.table(*split_id(key.target, table.database))
        serving = (index for index in target.indexes if index.columns[: len(key.columns)] == key.target_columns)
        yield _constraint(table, key.name) | {
            "UNIQUE_CONSTRAINT_CATALOG": CATALOG,
            "UNIQUE_CONSTRAINT_SCHEMA": target.database,
            "UNIQUE_CONSTRAINT_NAME": next((index.name for index in serving), None),
            "MATCH_OPTION": "NONE",
            "UPDATE_RULE": key.on_update,
            "DELETE_RULE": key.on_delete,
            "REFERENCED_TABLE_NAME": target.name,
        }


def _check_constraints(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    for check in table.checks:
        yield _constraint(table, check.name) | {"CHECK_CLAUSE": check.clause}


def _views(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    if table.view and table.database != INFORMATION_SCHEMA:
        yield _place(table) | {
            "VIEW_DEFINITION": "",  # as for an account without SHOW VIEW
            "CHECK_OPTION": "NONE",
            "IS_UPDATABLE": "NO",
            "SECURITY_TYPE": "DEFINER",
            "CHARACTER_SET_CLIENT": "utf8mb4",
            "COLLATION_CONNECTION": "utf8mb4_0900_ai_ci",
        }


def _partitions(table: TableSchema, _: Dictionary) -> Iterator[Row]:
    """The row of a table without partitions: their names and bounds may tell of other tenants."""
    yield _place(table) | {"PARTITION_COMMENT": "", "NODEGROUP": ""}


ROWS_OF_TABLE: dict[str, Callable[[TableSchema, Dictionary], Iterator[Row]]] = {
    "CHECK_CONSTRAINTS": _check_constraints,
    "COLUMNS": _columns,
    "KEY_COLUMN_USAGE": _key_column_usage,
    "PARTITIONS": _partitions,
    "REFERENTIAL_CONSTRAINTS": _referential_constraints,
    "STATISTICS": _statistics,
    "TABLES": _tables,
    "TABLE_CONSTRAINTS": _table_constraints,
    "VIEWS": _views,
}
