"""Follows a result as it streams past, without decoding its rows. The server must have EOF packets deprecated.

Only whole rows within the caps are given out. A result is whole only if `finished` holds, and it has neither `failed`
nor `exceeded` a cap.
"""

import struct
from enum import Enum, auto
from typing import Protocol

from msgspec import Struct

from sqlweir_proxy.mutable import often_set
from sqlweir_proxy.wire.constants import EOF_MARK, ERROR_MARK, NULL_MARK, OK_MARK
from sqlweir_proxy.wire.framing import FULL_PACKET, HEADER_BYTES, unframe
from sqlweir_proxy.wire.primitives import ProtocolError
from sqlweir_proxy.wire.responses import ServerError, header_columns, warning_count
from sqlweir_proxy.wire.rows import Cells, read_binary_row, read_text_row

_TWO_BYTE_COUNT = 0xFC
_PEEK = HEADER_BYTES + 1  # what tells a packet's kind; no message of a result is empty
_peek = struct.Struct("<HBxB").unpack_from  # the length's two low bytes, its high one, and the kind
_MANY_BYTES = 1024
_SEQUENCE_IDS = bytes(range(256))


class Caps(Protocol):
    @property
    def max_rows(self) -> int: ...

    @property
    def max_bytes(self) -> int: ...

    @property
    def max_value_bytes(self) -> int: ...


class Cap(Enum):
    ROWS = auto()
    BYTES = auto()
    VALUE = auto()


@often_set
class ResultReader(Struct, eq=False, gc=False):
    caps: Caps
    binary: bool
    sequence: int = 0  # the id that the next row is given, as a client may count packets differently. It does not wrap.
    likely_header: bytes = b""  # if the result begins with it, that spares a walk through the columns
    header: bytes = b""  # the packets with the count and the definitions of the columns
    rows: int = 0
    size: int = 0  # of the rows' packets
    finished: bool = False
    failed: bool = False
    exceeded: Cap | None = None
    _last_packet: bytes | bytearray = b""
    _held: bytearray | None = None  # the start of a message that is not whole yet
    _needed: int = 0  # how long `_held` must grow to be worth another look
    _discarding: bool = False
    _skip: int = 0
    _in_long_row: bool = False

    def error(self) -> ServerError:
        """If it has `failed`."""
        return ServerError.decode(bytes(self._last_packet))

    @property
    def warnings(self) -> int:
        return warning_count(bytes(self._last_packet))

    def feed(self, received: bytes | bytearray) -> bytearray:
        """Takes the next bytes, and gives the packets of the rows that they complete."""
        if (data := self._held) is None:
            data = bytearray(received)
        else:
            data += received
            if len(data) < self._needed:
                return bytearray()
            self._held = None
        if self._discarding:
            self._discard(data, 0)
            return bytearray()
        if self.header:
            start = 0
        elif (likely := self.likely_header) and data.startswith(likely):
            self.header, start = likely, len(likely)
        elif not (start := self._read_header(data)):
            return bytearray()
        position = self._pass_short_rows(data, start, try_equal=len(data) > _MANY_BYTES)
        while not self.finished and (end := self._read_message(data, position)):
            position = self._pass_short_rows(data, end, try_equal=False)  # each try reads all the rest
        return data[start:position]

    def abandon(self) -> None:
        """From here on, only look for the result's end."""
        self._discarding, self._needed = True, 0
        if self._held is not None:
            self.feed(b"")

    def cells(self, row: bytes) -> Cells:
        return read_binary_row(row, header_columns(self.header)) if self.binary else read_text_row(row)

    def _read_header(self, data: bytearray) -> int:
        try:
            count, position = data[4], 5
            if not OK_MARK < count < NULL_MARK:
                if count == ERROR_MARK:
                    return self._read_message(data, 0)
                if count != _TWO_BYTE_COUNT:
                    raise ProtocolError("a query was not answered with a result")
                count, position = data[5] + data[6] * 256, 7
            if _peek(data)[:2] != (position - HEADER_BYTES, 0):
                raise ProtocolError("a result's count of columns is malformed")
            while count:
                length, high, kind = _peek(data, position)
                if high:
                    raise ProtocolError("a column's definition is too long")
                if kind == ERROR_MARK:
                    self._discarding = True
                    return self._discard(data, position)
                position += length + HEADER_BYTES
                count -= 1
        except (IndexError, struct.error):
            return self._hold(data, 0, 0)
        if position > len(data):
            return self._hold(data, 0, position)
        self.header = bytes(data[:position])
        return position

    def _pass_short_rows(self, data: bytearray, start: int, *, try_equal: bool) -> int:
        """The inner loop. It passes rows under 64 KiB that are too short to hold a value over the cap."""
        caps = self.caps
        longest = caps.max_value_bytes if self.size + len(data) <= caps.max_bytes else -1
        position = start
        first = sequence = self.sequence
        ids = range(first, first + caps.max_rows - self.rows)
        if try_equal:
            position, ids = _pass_equal_rows(data, start, ids, longest)
        try:
            for sequence in ids:
                length, high, kind = _peek(data, position)
                if kind >= EOF_MARK or length > longest or high:
                    if kind >= EOF_MARK and not high:
                        self._finish(data, position, length)
                    break
                data[position + 3] = sequence & 0xFF
                position += length + 4
            else:
                sequence = ids.stop
        except struct.error:
            pass  # the data ends before the packet's kind
        if position > len(data):  # the last row is not whole
            position, sequence = position - length - 4, sequence - 1
        self.sequence = sequence
        self.rows += sequence - first
        self.size += position - start
        return position

    def _read_message(self, data: bytearray, start: int) -> int:
        """Where the row at `start` ends; or 0, if there is no whole row within the caps."""
        if start + _PEEK > len(data):
            return self._hold(data, start, _PEEK)
        length = data[start] + data[start + 1] * 256 + data[start + 2] * 65536
        if data[start + HEADER_BYTES] >= EOF_MARK and length < FULL_PACKET:
            return self._finish(data, start, length)
        if self.rows == self.caps.max_rows:
            return self._exceed(Cap.ROWS, data, start)
        end = start + HEADER_BYTES + length
        while length == FULL_PACKET and end + HEADER_BYTES <= len(data):
            length = int.from_bytes(data[end : end + 3], "little")
            end += HEADER_BYTES + length
        if self.size + end - start > self.caps.max_bytes:
            return self._exceed(Cap.BYTES, data, start)
        if end > len(data) or length == FULL_PACKET:
            return self._hold(data, start, end - start + (HEADER_BYTES if length == FULL_PACKET else 0))
        if end - start > self.caps.max_value_bytes and self._holds_long_value(data[start:end]):
            return self._exceed(Cap.VALUE, data, start)
        for packet in range(start, end, HEADER_BYTES + FULL_PACKET):
            data[packet + 3] = self.sequence & 0xFF
            self.sequence += 1
        self.rows += 1
        self.size += end - start
        return end

    def _holds_long_value(self, packets: bytearray) -> bool:
        (row,) = unframe(packets)
        return any(len(cell) > self.caps.max_value_bytes for cell in self.cells(row) if cell)

    def _finish(self, data: bytearray, start: int, length: int) -> int:
        if not length:  # what was taken for its kind belongs to the next packet
            raise ProtocolError("a packet of a result is empty")
        packet = data[start + HEADER_BYTES :]
        if len(packet) < length:
            return self._hold(data, start, HEADER_BYTES + length)
        if packet[0] == ERROR_MARK:
            self.failed, packet = True, packet[:length]
        elif len(packet) > length:
            raise ProtocolError("a result goes on after its end")
        self.finished, self._last_packet = True, packet
        return 0

    def _exceed(self, cap: Cap, data: bytearray, start: int) -> int:
        self.exceeded, self._discarding = cap, True
        return self._discard(data, start)

    def _discard(self, data: bytearray, position: int) -> int:
        position += self._skip
        while position + HEADER_BYTES <= len(data):
            length = int.from_bytes(data[position : position + 3], "little")
            if not self._in_long_row and length < FULL_PACKET:
                if position + _PEEK > len(data):
                    break
                if data[position + HEADER_BYTES] >= EOF_MARK:
                    self._skip = 0
                    return self._finish(data, position, length)
            self._in_long_row = length == FULL_PACKET
            position += HEADER_BYTES + length
        self._skip = max(0, position - len(data))
        return self._hold(data, position, 0)

    def _hold(self, data: bytearray, start: int, needed: int) -> int:
        if start < len(data):
            self._held, self._needed = data[start:], needed
        return 0


def _pass_equal_rows(data: bytearray, start: int, ids: range, longest: int) -> tuple[int, range]:
    """Numbers the leading rows of one length, as of numbers or codes, at once. Gives their end, and the ids left."""
    if start + _PEEK > len(data):
        return start, ids
    length, high, _ = _peek(data, start)
    step = HEADER_BYTES + length
    count = 0 if high or not 0 < length <= longest else min((len(data) - start) // step, ids.stop - ids.start)
    for byte_of_length in range(start, start + 3):
        column = data[byte_of_length : start + count * step : step]
        if column.count(data[byte_of_length]) < count:
            count -= len(column.lstrip(column[:1]))
    end = start + count * step
    kinds = data[start + HEADER_BYTES : end : step]
    if not count or EOF_MARK in kinds or ERROR_MARK in kinds:
        return start, ids
    offset = ids.start & 0xFF
    data[start + 3 : end : step] = (_SEQUENCE_IDS * (2 + count // 256))[offset : offset + count]
    return end, ids[count:]
