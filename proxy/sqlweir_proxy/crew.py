"""What the workers of one supervisor share.

Workers reload by themselves. Each leaves a note of the configuration in force, so that the supervisor can start a
replacement under it even while the file has a fault. Each also has a pulse, so that one that hangs is found.
"""

import fcntl
import os
import pickle
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import IO

import trio
from msgspec import structs

from sqlweir_proxy.config import Config
from sqlweir_proxy.logs import log

_HEAD = struct.Struct("<Q32s")  # the length and the digest of what follows
_BEAT = struct.Struct("<I")  # a process id
_BEAT_SECONDS = 0.5


class Crew:
    def __init__(self, folder: Path, lifeline: int, note: IO[bytes]) -> None:
        self.folder = folder  # where they add up their metrics
        self.lifeline = lifeline  # a pipe that ends with the supervisor
        self._note = note  # an unbuffered file without a name, since it holds what checks passwords
        self._turn = trio.Lock()
        self._heard, self._pulse = os.pipe()
        for end in (self._heard, self._pulse):
            os.set_blocking(end, False)

    async def keep_beating(self) -> None:
        while True:
            with suppress(BlockingIOError):
                os.write(self._pulse, _BEAT.pack(os.getpid()))
            await trio.sleep(_BEAT_SECONDS)

    def beating(self) -> set[int]:
        """The workers whose event loops have run since the last call."""
        with suppress(BlockingIOError):
            return {worker for (worker,) in _BEAT.iter_unpack(os.read(self._heard, 1 << 16))}
        return set()

    def note(self, config: Config, nursery: trio.Nursery) -> None:
        """A worker has put it in force."""
        self._latest = config
        nursery.start_soon(self._write_latest)

    def last_noted(self, first: Config) -> Config | None:
        """It has the catalog of `first`, so it only serves to build another from. None if the note is not whole."""
        try:
            with self._locked(fcntl.LOCK_SH | fcntl.LOCK_NB):
                content = self._note.read()
        except OSError:
            return None
        if not content:
            return first
        length, digest = _HEAD.unpack_from(content.ljust(_HEAD.size))
        fields = content[_HEAD.size : _HEAD.size + length]
        return structs.replace(first, **pickle.loads(fields)) if sha256(fields).digest() == digest else None

    async def _write_latest(self) -> None:
        async with self._turn:
            try:
                await trio.to_thread.run_sync(self._write, self._latest, abandon_on_cancel=True)
            except OSError as error:
                log.error("cannot tell the supervisor of the new policy: %s", error.strerror)

    def _write(self, config: Config) -> None:
        fields = structs.asdict(config)
        del fields["catalog"]  # it changes as it is used
        pickled = pickle.dumps(fields)
        with self._locked(fcntl.LOCK_EX):
            try:
                # In one call over the former note, so that a worker which is killed meanwhile leaves a whole one.
                self._note.write(_HEAD.pack(len(pickled), sha256(pickled).digest()) + pickled)
            except OSError:
                self._note.truncate(1)  # it must be neither empty nor the former one
                raise

    @contextmanager
    def _locked(self, kind: int) -> Iterator[None]:
        fcntl.lockf(self._note, kind)
        try:
            self._note.seek(0)
            yield
        finally:
            fcntl.lockf(self._note, fcntl.LOCK_UN)
