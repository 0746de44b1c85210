"""Lets the writers of one log take turns. The system frees a dead writer's locks, but not a stopped one's."""

import errno
import os
import time
from contextlib import suppress
from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, flock
from pathlib import Path

PATIENCE_SECONDS = 3  # well over the time between two calls of `keep_while_alone`
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.00001, 0.001


class Turns:
    """`with` it, no other process writes, or it raises `TimeoutError`. While `is_kept`, none does anyway."""

    def __init__(self, head: Path) -> None:
        self.is_kept = False
        self._has_given_up = False
        self._turn = os.open(head.with_suffix(".turn"), os.O_RDWR | os.O_CREAT, 0o600)
        self._presence = os.open(head.with_suffix(".writers"), os.O_RDWR | os.O_CREAT, 0o600)
        self._lock(self._presence, LOCK_SH)

    def __enter__(self) -> None:
        self._lock(self._turn, LOCK_EX)

    def __exit__(self, *_: object) -> None:
        if not self.is_kept:
            flock(self._turn, LOCK_UN)

    def keep_while_alone(self) -> None:
        """This spares each record two system calls. Call it again and again: a newcomer waits for the next call."""
        with suppress(TimeoutError), self:
            try:
                flock(self._presence, LOCK_EX | LOCK_NB)
                self.is_kept = True
            except BlockingIOError:
                self.is_kept = False
            flock(self._presence, LOCK_SH)

    def _lock(self, descriptor: int, kind: int) -> None:
        """The whole process waits. So once it has waited in vain, it only tries, until a try succeeds."""
        waited, pause = 0.0, _SHORTEST_PAUSE
        while True:
            try:
                flock(descriptor, kind | LOCK_NB)
                self._has_given_up = False
                return
            except BlockingIOError:
                if self._has_given_up or waited > PATIENCE_SECONDS:
                    self._has_given_up = True
                    raise TimeoutError(errno.ETIMEDOUT, "another process keeps its lock") from None
            time.sleep(pause)
            waited, pause = waited + pause, min(2 * pause, _LONGEST_PAUSE)

    def close(self) -> None:
        os.close(self._turn)
        os.close(self._presence)
