"""Results that the proxy makes itself, with each column described as MySQL's protocol would describe it."""

import re
from collections.abc import Sequence

from msgspec import Struct

from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.sql.sources import Cell
from sqlweir_policy.virtual.layouts import column


class Field(Struct, frozen=True):
    label: str
    type: int
    length: int  # in characters if `textual`, else in bytes
    flags: int
    decimals: int
    textual: bool  # it is sent in the results character set; anything else is binary
    database: str = ""
    table: str = ""
    default: str | None = None


class Rows(Struct, frozen=True):
    fields: tuple[Field, ...]
    rows: Sequence[Sequence[Cell]]


_NOT_NULL, _BLOB, _UNSIGNED, _ZEROFILL, _BINARY, _ENUM, _AUTO_INCREMENT, _SET = 1, 16, 32, 64, 128, 256, 512, 2048
_KEY_FLAGS = {"": 0, "PRI": 2, "UNI": 4, "MUL": 8}
_LONGEST = 2**32 - 1
_ANY_DECIMALS = 31

# A data type's code, its flags, and its usual length.
_GEOMETRY = (255, _BLOB | _BINARY, _LONGEST)
_NULL = (6, _BINARY, 0)  # information_schema lists a column that is always NULL as varbinary(0)
_TYPES = {
    "tinyint": (1, 0, 4),
    "smallint": (2, 0, 6),
    "mediumint": (9, 0, 9),
    "int": (3, 0, 11),
    "bigint": (8, 0, 20),
    "float": (4, 0, 12),
    "double": (5, 0, 22),
    "decimal": (246, 0, 0),
    "bit": (16, _UNSIGNED, 0),
    "year": (13, _UNSIGNED | _ZEROFILL, 4),
    "date": (10, _BINARY, 10),
    "time": (11, _BINARY, 10),
    "datetime": (12, _BINARY, 19),
    "timestamp": (7, _BINARY, 19),
    "char": (254, 0, 0),
    "varchar": (253, 0, 0),
    "binary": (254, _BINARY, 0),
    "varbinary": (253, _BINARY, 0),
    "enum": (254, _ENUM, 0),
    "set": (254, _SET, 0),
    "json": (245, _BLOB | _BINARY, _LONGEST),
    "vector": (242, _BLOB | _BINARY, 0),
    **{f"{size}text": (252, _BLOB, 0) for size in ("tiny", "", "medium", "long")},
    **{f"{size}blob": (252, _BLOB | _BINARY, 0) for size in ("tiny", "", "medium", "long")},
}
_WIDTH = re.compile(r"\w+\((\d+)")


def fields(**definitions: str) -> tuple[Field, ...]:
    return tuple(field(label, definition) for label, definition in definitions.items())


def field(label: str, definition: str) -> Field:
    return field_of(column(label, definition))


def field_of(column: ColumnSchema, key: str = "") -> Field:
    """`key` is the column's COLUMN_KEY."""
    code, flags, usual_length = (
        _NULL if column.column_type == "varbinary(0)" else _TYPES.get(column.data_type, _GEOMETRY)
    )
    flags |= _KEY_FLAGS[key]
    flags |= 0 if column.nullable else _NOT_NULL
    flags |= _AUTO_INCREMENT if "auto_increment" in column.extra else 0
    if column.collation:
        flags |= _BINARY if column.collation.endswith("_bin") else 0
    else:
        flags |= _UNSIGNED if " unsigned" in column.column_type else 0
        flags |= _ZEROFILL if " zerofill" in column.column_type else 0
    decimals = column.scale or column.datetime_precision or 0
    if column.data_type in ("float", "double") and column.scale is None:
        decimals = _ANY_DECIMALS
    length = _length(column, usual_length, signed=not flags & _UNSIGNED)
    return Field(column.name, code, length, flags, decimals, textual=bool(column.collation))


def _length(column: ColumnSchema, usual: int, *, signed: bool) -> int:
    if column.max_length is not None:
        return column.max_length
    if column.data_type == "decimal":
        return (column.precision or 0) + bool(column.scale) + signed
    if column.datetime_precision:
        return usual + 1 + column.datetime_precision
    if width := _WIDTH.match(column.column_type):
        return int(width[1])
    # An unsigned BIGINT has one digit more, in place of the sign.
    return usual - 1 if not signed and column.data_type.endswith("int") and column.data_type != "bigint" else usual
