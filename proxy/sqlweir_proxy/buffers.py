"""Bounds what all the clients of one listener can make the proxy hold for them. A lane is a tenant.

Each client has a little for nothing. Beyond that, a lane may add to what it holds while that is under half of what the
others leave. So one lane never shuts out another, and the total passes the limit by at most the last addition.
"""

from collections import Counter

from sqlweir_policy.errors import Reason, Refusal

FREE_BYTES = 1 << 16


class Buffers:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0
        self.held: Counter[str] = Counter()


class Holding:
    """One client's part."""

    __slots__ = ("_buffers", "_lane", "_size")

    def __init__(self, buffers: Buffers, lane: str) -> None:
        self._buffers = buffers
        self._lane = lane
        self._size = 0

    def take(self, size: int) -> bool:
        buffers = self._buffers
        if self._size + size > FREE_BYTES and buffers.held[self._lane] + buffers.total >= buffers.limit:
            return False
        self._resize(self._size + size)
        return True

    def give_back(self, size: int) -> None:
        self._resize(self._size - size)

    def close(self) -> None:
        self._resize(0)

    def _resize(self, size: int) -> None:
        if change := max(size, FREE_BYTES) - max(self._size, FREE_BYTES):
            held = self._buffers.held
            self._buffers.total += change
            if left := held.pop(self._lane, 0) + change:
                held[self._lane] = left
        self._size = size


def no_room() -> Refusal:
    advice = "Try again shortly. Unread answers, prepared statements and unfinished commands take up that room."
    return Refusal(Reason.BUSY, f"The proxy has no room for this much more of your tenant's data. {advice}")
