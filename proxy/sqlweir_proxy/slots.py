"""A counted resource whose waiters are served in order."""

from collections import deque

import trio


class Slots:
    """Each taker brings its own limit, since two roles of one tenant may have different ones."""

    __slots__ = ("_waiters", "taken")

    def __init__(self) -> None:
        self.taken = 0
        self._waiters: deque[tuple[int, trio.Event]] = deque()

    def take_now(self, limit: int) -> bool:
        # Nobody is overtaken: a waiter is only left waiting while `taken` has reached its limit.
        if self.taken >= limit:
            return False
        self.taken += 1
        return True

    async def take(self, limit: int) -> None:
        if self.take_now(limit):
            return
        granted = trio.Event()
        self._waiters.append((limit, granted))
        try:
            await granted.wait()
        except BaseException:
            if granted.is_set():  # it was handed over as the wait was cancelled
                self.give_back()
            else:
                self._waiters.remove((limit, granted))
            raise

    def give_back(self) -> None:
        self.taken -= 1
        for waiter in self._waiters:
            limit, granted = waiter
            if self.take_now(limit):
                self._waiters.remove(waiter)
                granted.set()
                return
