"""Keeps Python's memory management from stopping the process for a time that grows with what the process holds.

A full collection walks every object, and a large structure is freed in one step. No other thread runs during either.
"""

import gc
import sys
from time import thread_time

import trio

_CHECK_SECONDS = 60
_LONGEST_COLLECTION_SECONDS = 0.004
_FULL = 2
_THRESHOLDS = (700, 10, 2)  # so that few objects come between two full collections


class Collector:
    """What outlives a slow collection is frozen, so that none walks it again. It is still freed when it is dropped.

    Only cycles among frozen objects stay, until the process has doubled and all is collected once.
    """

    def __init__(self, longest_seconds: float = _LONGEST_COLLECTION_SECONDS) -> None:
        self._longest_seconds = longest_seconds
        self._started = 0.0

    async def run(self) -> None:
        _freeze_all()
        gc.set_threshold(*_THRESHOLDS)
        gc.callbacks.append(self._follow)
        try:
            in_use = before = sys.getallocatedblocks()
            while True:
                await trio.sleep(_CHECK_SECONDS)
                now = sys.getallocatedblocks()
                if min(before, now) > 2 * in_use:  # a reload doubles it for a moment only
                    gc.unfreeze()
                    gc.collect()
                    _freeze_all()
                    in_use = now = sys.getallocatedblocks()
                before = now
        finally:
            gc.callbacks.remove(self._follow)

    def _follow(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] != _FULL:
            return
        if phase == "start":
            self._started = thread_time()
        elif thread_time() - self._started > self._longest_seconds:
            gc.freeze()


def _freeze_all() -> None:
    gc.freeze()
    gc.collect()  # of nothing. Python puts off the next full collection in proportion to what the last one left.


def take_apart(remains: list[object]) -> None:
    """Empties the list, and frees what only it held one object at a time. Other threads can run in between."""
    part = object()
    unshared = sys.getrefcount(part)
    while remains:
        part = remains.pop()
        if sys.getrefcount(part) == unshared:
            remains += gc.get_referents(part)
