"""From MySQL's text rows to JSON values that lose nothing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sqlweir_policy.by_shape import ByShape
from sqlweir_policy.checked import Shape
from sqlweir_policy.session import Rows
from sqlweir_proxy.wire.constants import BINARY_COLLATION, FieldFlag, FieldType
from sqlweir_proxy.wire.framing import unframe
from sqlweir_proxy.wire.responses import header_columns
from sqlweir_proxy.wire.results import ResultReader
from sqlweir_proxy.wire.rows import read_text_row

Cell = str | int | float | None
Convert = Callable[[bytes], Cell]

PAGE_ROWS = 1000
PAGE_BYTES = 1 << 20
_EXACT_IN_A_DOUBLE = 1 << 53
_REMEMBERED_HEADERS = 1024


class Column(Struct, frozen=True):
    name: str
    type: Annotated[str, Meta(description="MySQL's name for the type, such as BIGINT, DECIMAL or VARCHAR.")]


class Table:
    """The gateway's sink. Rows are encoded as they come, in pages: each a JSON array without its brackets."""

    def __init__(self) -> None:
        self.columns: tuple[Column, ...] = ()
        self.row_count = 0
        self._pages: list[bytes] = []
        self._page: list[Sequence[Cell]] = []
        self._page_bytes = 0

    def expect(self, shape: Shape) -> int:
        self._shape = shape
        return 0

    def add(self, result: ResultReader, packets: bytearray) -> None:
        key = self._shape, result.header
        self.columns, converters = _layouts.get(key) or _layouts.keep(key, _layout(*key))
        payloads = list(unframe(packets))
        for payload, row in zip(payloads, _convert(converters, payloads), strict=True):
            if len(self._page) == PAGE_ROWS or self._page_bytes > PAGE_BYTES:
                self._turn_page()
            self._page.append(row)
            self._page_bytes += len(payload)
        self.row_count = result.rows

    async def flush(self) -> None:
        """There is nobody to wait for: the budget's `max_bytes` bounds what is held."""

    def take(self, local: Rows) -> None:
        """Rows that the proxy made itself."""
        self.columns = tuple(
            Column(field.label, _kind(field.type, field.flags, field.textual)[0]) for field in local.fields
        )
        self._page, self.row_count = list(local.rows), len(local.rows)

    def pages(self) -> list[bytes]:
        """At least one."""
        if self._page or not self._pages:
            self._turn_page()
        return self._pages

    def _turn_page(self) -> None:
        self._pages.append(msgspec.json.encode(self._page)[1:-1])
        self._page, self._page_bytes = [], 0


def _convert(converters: Sequence[Convert], payloads: Sequence[bytes]) -> Iterable[Sequence[Cell]]:
    """A column at a time, since most columns have no NULL and `map` then does all the work."""
    if not payloads:
        return ()
    columns: list[Iterable[Cell]] = []
    for convert, cells in zip(converters, zip(*map(read_text_row, payloads), strict=True), strict=True):
        if None in cells:
            columns.append([None if cell is None else convert(cell) for cell in cells])
        else:
            columns.append(map(convert, cells))
    return zip(*columns, strict=True)


def _big_integer(digits: bytes) -> Cell:
    number = int(digits)
    return number if -_EXACT_IN_A_DOUBLE <= number <= _EXACT_IN_A_DOUBLE else str(number)


def _text(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def _hexadecimal(data: bytes) -> str:
    return "0x" + data.hex().upper()


_KINDS: dict[int, tuple[str, Convert]] = {
    FieldType.TINY: ("TINYINT", int),
    FieldType.SHORT: ("SMALLINT", int),
    FieldType.INT24: ("MEDIUMINT", int),
    FieldType.LONG: ("INT", int),
    FieldType.LONGLONG: ("BIGINT", _big_integer),
    FieldType.YEAR: ("YEAR", int),
    FieldType.FLOAT: ("FLOAT", float),
    FieldType.DOUBLE: ("DOUBLE", float),
    FieldType.DECIMAL: ("DECIMAL", bytes.decode),
    FieldType.NEWDECIMAL: ("DECIMAL", bytes.decode),
    FieldType.DATE: ("DATE", bytes.decode),
    FieldType.TIME: ("TIME", bytes.decode),
    FieldType.DATETIME: ("DATETIME", bytes.decode),
    FieldType.TIMESTAMP: ("TIMESTAMP", bytes.decode),
    FieldType.JSON: ("JSON", _text),
    FieldType.NULL: ("NULL", _text),
    FieldType.BIT: ("BIT", _hexadecimal),
    FieldType.GEOMETRY: ("GEOMETRY", _hexadecimal),
    FieldType.VECTOR: ("VECTOR", _hexadecimal),
}
_BLOBS = (FieldType.TINY_BLOB, FieldType.BLOB, FieldType.MEDIUM_BLOB, FieldType.LONG_BLOB)


def _kind(field_type: int, flags: int, textual: bool) -> tuple[str, Convert]:
    if field_type in _KINDS:
        return _KINDS[field_type]
    if field_type in _BLOBS:
        names = "TEXT", "BLOB"
    elif field_type == FieldType.STRING:
        names = "ENUM" if flags & FieldFlag.ENUM else "SET" if flags & FieldFlag.SET else "CHAR", "BINARY"
    else:
        names = "VARCHAR", "VARBINARY"
    return (names[0], _text) if textual else (names[1], _hexadecimal)


Layout = tuple[tuple[Column, ...], tuple[Convert, ...]]
_layouts = ByShape[Layout](_REMEMBERED_HEADERS)


def _layout(shape: Shape, header: bytes) -> Layout:
    kinds = [_kind(each.type, each.flags, each.collation != BINARY_COLLATION) for each in header_columns(header)]
    columns = (Column(names.label, kind) for names, (kind, _) in zip(shape.columns, kinds, strict=True))
    return tuple(columns), tuple(convert for _, convert in kinds)
