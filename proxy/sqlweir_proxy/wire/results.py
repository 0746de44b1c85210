"""Follows a result as it streams past, without decoding its rows. The server must have EOF packets deprecated.

Only whole rows within the caps are given out. A result is whole only if `finished` holds, with neither an `error`
nor an `exceeded` cap.
"""

from enum import Enum, auto
from typing import Protocol

from sqlweir_proxy.wire.constants import EOF_MARK, ERROR_MARK, NULL_MARK, OK_MARK
from sqlweir_proxy.wire.framing import FULL_PACKET, HEADER_BYTES, unframe
from sqlweir_proxy.wire.primitives import ProtocolError
from sqlweir_proxy.wire.responses import ServerError, header_columns, warning_count
from sqlweir_proxy.wire.rows import Cells, read_binary_row, read_text_row

_TWO_BYTE_COUNT = 0xFC
_PEEK = HEADER_BYTES + 1  # what tells a packet's kind; no message of a result is empty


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


class ResultReader:
    # A reader is made for each query, and most never change most of these.
    header = b""  # the packets with the count and the definitions of the columns
    rows = 0
    size = 0  # of the rows' packets
    packets = 0  # more than `rows`, where a row spans several
    finished = False
    error: ServerError | None = None
    exceeded: Cap | None = None
    _last_packet = b""
    _held: bytearray | None = None  # the start of a message that is not whole yet
    _needed = 0  # how long `_held` must grow to be worth another look
    _discarding = False
    _skip = 0
    _in_long_row = False

    def __init__(self, caps: Caps, binary: bool) -> None:
        self._caps = caps
        self.binary = binary

    @property
    def warnings(self) -> int:
        return warning_count(self._last_packet)

    def feed(self, data: bytes) -> bytes:
        """Takes the next bytes, and gives the packets of the rows that they complete."""
        if self._held is not None:
            self._held += data
            if len(self._held) < self._needed:
                return b""
            data, self._held = bytes(self._held), None
        if self._discarding:
            self._discard(data, 0)
            return b""
        start = 0 if self.header else self._read_header(data)
        if not self.header:
            return b""
        position = self._pass_short_rows(data, start)
        while end := self._read_message(data, position):
            position = self._pass_short_rows(data, end)
        return data[start:position]

    def abandon(self) -> None:
        """From here on, only look for the result's end."""
        self._discarding, self._needed = True, 0
        if self._held is not None:
            self.feed(b"")

    def cells(self, row: bytes) -> Cells:
        return read_binary_row(row, header_columns(self.header)) if self.binary else read_text_row(row)

    def _read_header(self, data: bytes) -> int:
        try:
            count, position = data[4], 5
            if not OK_MARK < count < NULL_MARK:
                if count == ERROR_MARK:
                    return self._read_message(data, 0)
                if count != _TWO_BYTE_COUNT:
                    raise ProtocolError("a query was not answered with a result")
                count, position = data[5] + data[6] * 256, 7
            for _ in range(count):
                if data[position + 4] == ERROR_MARK:
                    self._discarding = True
                    return self._discard(data, position)
                position += 4 + data[position] + data[position + 1] * 256  # a definition is far below 64 KiB
        except IndexError:
            return self._hold(data, 0, 0)
        if position > len(data):
            return self._hold(data, 0, position)
        self.header = data[:position]
        return position

    def _pass_short_rows(self, data: bytes, start: int) -> int:
        """The inner loop. It passes rows under 64 KiB that are too short to hold a value over the cap."""
        caps = self._caps
        longest = caps.max_value_bytes
        stop = min(len(data), start + caps.max_bytes - self.size)
        position, passed = start, 0
        try:
            for passed in range(caps.max_rows - self.rows):  # noqa: B007
                length = data[position] + data[position + 1] * 256
                end = position + length + 4
                if end > stop or length > longest or data[position + 2] or data[position + 4] >= 0xFE:
                    break
                position = end
            else:
                passed = caps.max_rows - self.rows
        except IndexError:
            pass  # the data ends within a packet's header
        self.rows += passed
        self.packets += passed
        self.size += position - start
        return position

    def _read_message(self, data: bytes, start: int) -> int:
        """Where the row at `start` ends; or 0, if there is no whole row within the caps."""
        if start + _PEEK > len(data):
            return self._hold(data, start, _PEEK)
        length = data[start] + data[start + 1] * 256 + data[start + 2] * 65536
        if data[start + HEADER_BYTES] >= EOF_MARK and length < FULL_PACKET:
            return self._finish(data, start, length)
        if self.rows == self._caps.max_rows:
            return self._exceed(Cap.ROWS, data, start)
        end, packets = start + HEADER_BYTES + length, 1
        while length == FULL_PACKET and end + HEADER_BYTES <= len(data):
            length = int.from_bytes(data[end : end + 3], "little")
            end, packets = end + HEADER_BYTES + length, packets + 1
        if self.size + end - start > self._caps.max_bytes:
            return self._exceed(Cap.BYTES, data, start)
        if end > len(data) or length == FULL_PACKET:
            return self._hold(data, start, end - start + (HEADER_BYTES if length == FULL_PACKET else 0))
        if end - start > self._caps.max_value_bytes and self._holds_long_value(data[start:end]):
            return self._exceed(Cap.VALUE, data, start)
        self.rows += 1
        self.packets += packets
        self.size += end - start
        return end

    def _holds_long_value(self, packets: bytes) -> bool:
        (row,) = unframe(packets)
        return any(len(cell) > self._caps.max_value_bytes for cell in self.cells(row) if cell)

    def _finish(self, data: bytes, start: int, length: int) -> int:
        end = start + HEADER_BYTES + length
        if end > len(data):
            return self._hold(data, start, end - start)
        self._last_packet = data[start + HEADER_BYTES : end]
        if self._last_packet[0] == ERROR_MARK:
            self.error = ServerError.decode(self._last_packet)
        elif end < len(data):
            raise ProtocolError("a result goes on after its end")
        self.finished = True
        return 0

    def _exceed(self, cap: Cap, data: bytes, start: int) -> int:
        self.exceeded, self._discarding = cap, True
        return self._discard(data, start)

    def _discard(self, data: bytes, position: int) -> int:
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

    def _hold(self, data: bytes, start: int, needed: int) -> int:
        if start < len(data):
            self._held, self._needed = bytearray(data[start:]), needed
        return 0
