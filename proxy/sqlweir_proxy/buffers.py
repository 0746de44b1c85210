"""Bounds what all the clients of one listener can make the proxy hold for them. A lane is a tenant.

The first `FREE_BYTES` of each holding are not counted. Beyond them, a lane may grow while it has under half of what
the other lanes leave. So one lane never shuts out another, and the total passes the limit by at most one addition.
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
    """The bytes that one client has here for one purpose, such as its prepared statements."""

    __slots__ = ("_buffers", "_lane", "size")

    def __init__(self, buffers: Buffers, lane: str) -> None:
        self._buffers = buffers
        self._lane = lane
        self.size = 0

    @property
    def can_grow(self) -> bool:
        buffers = self._buffers
        return buffers.held[self._lane] + buffers.total < buffers.limit

    def resize(self, size: int) -> bool:
        """Returns False, and changes nothing, if there is no room to grow. Shrinking always succeeds."""
        buffers, lane = self._buffers, self._lane
        if growth := max(size, FREE_BYTES) - max(self.size, FREE_BYTES):
            if growth > 0 and not self.can_grow:
                return False
            buffers.total += growth
            if held := buffers.held.pop(lane, 0) + growth:
                buffers.held[lane] = held
        self.size = size
        return True

    def add(self, size: int) -> bool:
        return self.resize(self.size + size)

    def close(self) -> None:
        self.resize(0)


def no_room() -> Refusal:
    advice = "Try again shortly. Unread answers, prepared statements and unfinished commands take up that room."
    return Refusal(Reason.BUSY, f"The proxy has no room for this much more of your tenant's data. {advice}")
