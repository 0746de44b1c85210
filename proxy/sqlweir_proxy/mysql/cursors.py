"""A result that its client fetches in parts.

It is read whole at the execution, as in MySQL, so an open cursor holds no connection and no slot. Many drivers that ask
for one cannot do without: they would take the first row, or the end of an empty result, for the cursor's status.
"""

from collections.abc import Hashable, Iterator
from itertools import islice

from sqlweir_proxy.buffers import Holding, no_room
from sqlweir_proxy.wire.framing import unframe
from sqlweir_proxy.wire.primitives import Reader


class Cursor:
    def __init__(self, holding: Holding, basis: Hashable) -> None:
        self.basis = basis  # what decided which rows its client may see
        self._holding = holding
        self._packets: bytes | bytearray = bytearray()
        self._rows: Iterator[bytes] | None = None

    @property
    def is_open(self) -> bool:
        return self._rows is not None

    def keep(self, packets: bytes) -> None:
        """Takes the next part of the result, as it would have been sent."""
        if not self._holding.add(len(packets)):
            raise no_room()
        self._packets += packets

    def open(self, deprecate_eof: bool) -> list[bytes]:
        """Gives the count and the definitions of the columns, and keeps the rows."""
        self._packets = bytes(self._packets)  # or `unframe` would keep a second, uncounted copy
        messages = self._rows = unframe(self._packets)
        count = next(messages)
        header = [count, *islice(messages, Reader(count).length())]
        if not deprecate_eof:
            next(messages)
        return header

    def take(self, count: int) -> list[bytes]:
        """It closes once more is asked for than it has."""
        rows = list(islice(self._rows or (), count))
        if len(rows) < count:
            self.close()
        return rows

    def close(self) -> None:
        self._holding.add(-len(self._packets))
        self._packets, self._rows = bytearray(), None
