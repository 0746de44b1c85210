"""Lets the writers of one log take turns. The system frees a dead writer's locks."""

import os
from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, LOCK_UN, flock
from pathlib import Path


class Turns:
    """`with` it, no other process writes. While `is_kept`, none does anyway."""

    def __init__(self, head: Path) -> None:
        self.is_kept = False
        self._turn = os.open(head.with_suffix(".turn"), os.O_RDWR | os.O_CREAT, 0o600)
        self._presence = os.open(head.with_suffix(".writers"), os.O_RDWR | os.O_CREAT, 0o600)
        flock(self._presence, LOCK_SH)

    def __enter__(self) -> None:
        flock(self._turn, LOCK_EX)

    def __exit__(self, *_: object) -> None:
        if not self.is_kept:
            flock(self._turn, LOCK_UN)

    def keep_while_alone(self) -> None:
        """This spares each record two system calls. Call it again and again: a newcomer waits for the next call."""
        with self:
            try:
                flock(self._presence, LOCK_EX | LOCK_NB)
                self.is_kept = True
            except BlockingIOError:
                self.is_kept = False
            flock(self._presence, LOCK_SH)

    def close(self) -> None:
        os.close(self._turn)
        os.close(self._presence)
