"""Rows in the text and the binary protocol, as lists of undecoded cells."""

from collections.abc import Sequence

from sqlweir_proxy.wire.constants import NULL_MARK, FieldType
from sqlweir_proxy.wire.primitives import ProtocolError, Reader, counted
from sqlweir_proxy.wire.responses import Column
from sqlweir_proxy.wire.values import FLOATS, INTEGER_WIDTHS

Cells = list[bytes | None]

_NULL = bytes((NULL_MARK,))
_FIXED_WIDTHS = INTEGER_WIDTHS | {field_type: layout.size for field_type, layout in FLOATS.items()}
_FIRST_NULL_BIT = 2  # of a binary row's bitmap


def read_text_row(payload: bytes) -> Cells:
    cells: Cells = []
    position, size = 0, len(payload)
    while position < size:
        length, start = payload[position], position + 1
        if length > NULL_MARK:  # few values are this long, and a reader for each would triple the time
            reader = Reader(payload, position)
            length, start = reader.length(), reader.position
        elif length == NULL_MARK:
            cells.append(None)
            position = start
            continue
        position = start + length
        cells.append(payload[start:position])
    if position > size:
        raise ProtocolError("a packet ends too early")
    return cells


def write_text_row(cells: Sequence[bytes | None]) -> bytes:
    return b"".join([_NULL if cell is None else counted(cell) for cell in cells])


def read_binary_row(payload: bytes, columns: Sequence[Column]) -> Cells:
    reader = Reader(payload, 1)
    nulls = reader.integer(_bitmap_bytes(columns)) >> _FIRST_NULL_BIT
    cells: Cells = []
    for index, column in enumerate(columns):
        if nulls >> index & 1 or column.type == FieldType.NULL:
            cells.append(None)
        else:
            cells.append(reader.take(_FIXED_WIDTHS.get(column.type) or reader.length()))
    return cells


def write_binary_row(cells: Sequence[bytes | None], columns: Sequence[Column]) -> bytes:
    nulls = sum(1 << index for index, cell in enumerate(cells, _FIRST_NULL_BIT) if cell is None)
    values = [
        cell if column.type in _FIXED_WIDTHS else counted(cell)
        for cell, column in zip(cells, columns, strict=True)
        if cell is not None
    ]
    return b"".join((b"\0", nulls.to_bytes(_bitmap_bytes(columns), "little"), *values))


def _bitmap_bytes(columns: Sequence[Column]) -> int:
    return (len(columns) + _FIRST_NULL_BIT + 7) // 8
