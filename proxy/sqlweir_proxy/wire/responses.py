"""A server's answers, other than rows: OK, EOF, errors, column definitions and the answer to a prepare."""

import struct
from typing import Self

from msgspec import Struct

from sqlweir_proxy.wire.constants import BINARY_COLLATION, EOF_MARK, ERROR_MARK, OK_MARK, FieldFlag, FieldType
from sqlweir_proxy.wire.framing import unframe
from sqlweir_proxy.wire.primitives import Reader, counted, length

_OK = struct.Struct("<BxxHH")  # no rows are affected, and no id is made
_EOF = struct.Struct("<BHH")
_COLUMN_TYPE = struct.Struct("<HIBHBxx")
_PREPARED = struct.Struct("<xIHHxH")


def ok(status: int, warnings: int = 0) -> bytes:
    return _OK.pack(OK_MARK, status, warnings)


def eof(status: int, warnings: int = 0, *, deprecated: bool = False) -> bytes:
    """The end of a list. Where EOF packets are deprecated it is an OK packet under EOF's mark."""
    return _OK.pack(EOF_MARK, status, warnings) if deprecated else _EOF.pack(EOF_MARK, warnings, status)


def warning_count(ok_packet: bytes) -> int:
    reader = Reader(ok_packet, 1)
    reader.length(), reader.length(), reader.take(2)  # affected rows, insert id, status
    return reader.integer(2)


class ServerError(Exception):
    """An error packet. Its text can quote data, so it is kept out of `str()` and of tracebacks."""

    def __init__(self, code: int, sqlstate: str, text: bytes) -> None:
        super().__init__(f"MySQL error {code}")
        self.code = code
        self.sqlstate = sqlstate
        self.text = text

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        code = Reader(payload, 1).integer(2)
        if payload[3:4] == b"#":
            return cls(code, payload[4:9].decode("ascii", "replace"), payload[9:])
        return cls(code, "HY000", payload[3:])  # one that comes in place of the greeting has no state


def error(code: int, sqlstate: str | None, text: bytes) -> bytes:
    state = b"#" + sqlstate.encode("ascii", "replace") if sqlstate else b""
    return struct.pack("<BH", ERROR_MARK, code) + state + text


class Column(Struct, frozen=True):
    label: bytes
    type: int
    collation: int = BINARY_COLLATION
    width: int = 0
    flags: int = 0
    decimals: int = 0
    database: bytes = b""
    table_alias: bytes = b""
    table: bytes = b""
    name: bytes = b""

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        reader = Reader(payload)
        _, database, table_alias, table, label, name = (reader.counted() for _ in range(6))
        reader.length()
        collation, width, field_type, flags, decimals = _COLUMN_TYPE.unpack(reader.take(_COLUMN_TYPE.size))
        return cls(label, field_type, collation, width, flags, decimals, database, table_alias, table, name)

    def encode(self) -> bytes:
        names = (b"def", self.database, self.table_alias, self.table, self.label, self.name)
        fixed = _COLUMN_TYPE.pack(self.collation, self.width, self.type, self.flags, self.decimals)
        return b"".join(map(counted, (*names, fixed)))


PARAMETER = Column(b"?", FieldType.VAR_STRING, flags=FieldFlag.BINARY)


def header_columns(header: bytes) -> tuple[Column, ...]:
    """The columns in the packets that open a result: their count, then one definition each."""
    _, *definitions = unframe(header)
    return tuple(map(Column.decode, definitions))


def column_list(columns: tuple[Column, ...], status: int, deprecate_eof: bool) -> list[bytes]:
    definitions = [column.encode() for column in columns]
    return definitions if deprecate_eof or not columns else [*definitions, eof(status)]


def result_header(columns: tuple[Column, ...], status: int, deprecate_eof: bool) -> list[bytes]:
    return [length(len(columns)), *column_list(columns, status, deprecate_eof)]


class Prepared(Struct, frozen=True):
    statement_id: int
    column_count: int
    parameter_count: int
    warnings: int = 0

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        return cls(*_PREPARED.unpack(Reader(payload).take(_PREPARED.size)))

    def encode(self) -> bytes:
        return _PREPARED.pack(self.statement_id, self.column_count, self.parameter_count, self.warnings)
