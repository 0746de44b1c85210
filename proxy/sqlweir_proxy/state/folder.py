"""Revocations in the state folder: a file that commands replace and the proxy follows.

A running proxy holds a lock on a file of its own in `running/`, and writes there which list it has applied.
"""

import fcntl
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
import trio
from msgspec import Struct

from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import SettingError
from sqlweir_proxy.state.revocations import CONFIRM_SECONDS, Listener, Reach, Revocation

POLL_SECONDS = 0.1
_VERSION_DIGITS = 20


class _List(Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    revoked: frozenset[Revocation]


class RevocationFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "revoked.json"
        self._running = folder / "running"

    def change(self, revocation: Revocation, *, revoked: bool) -> Reach:
        """Blocks until it is on the disk, and the running proxies have applied it or had their time."""

        def changed(old: _List) -> _List:
            version = max(time.time_ns(), old.version + 1)
            return _List(version, old.revoked | {revocation} if revoked else old.revoked - {revocation})

        try:
            version = self._write(changed).version
            deadline = time.monotonic() + CONFIRM_SECONDS
            while (reach := self._reach(version)).silent and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS / 4)
        except OSError as error:
            raise SettingError("state", f"Cannot write {self.path}: {error.strerror}.") from None
        return reach

    def revoked(self) -> frozenset[Revocation]:
        return self._read().revoked

    def dated(self) -> dict[Revocation, int]:
        """Each with a time, in microseconds, at which it held."""
        known = self._read()
        return dict.fromkeys(known.revoked, known.version // 1000)

    def mirror(self, revoked: frozenset[Revocation], microseconds: int) -> None:
        """Blocks while it takes over a shared store's list."""
        try:
            if self._read().revoked != revoked:
                self._write(lambda _: _List(1000 * microseconds, revoked))
        except (OSError, SettingError) as error:
            log.error("cannot keep a copy of the revocations: %s", error)

    async def follow(self, listener: Listener, task_status: trio.TaskStatus[None]) -> None:
        """It has started once the listener has the list. A list that cannot be read then is a `SettingError`."""
        with self._presence() as presence:
            seen, known = stamp_of(self.path), self._read()
            listener(known.revoked)
            _confirm(presence, known.version)
            task_status.started()
            failing = False
            while True:
                await trio.sleep(POLL_SECONDS)
                if (stamp := stamp_of(self.path)) == seen and not failing:
                    continue
                try:
                    seen, known = stamp, self._read()
                except SettingError as error:
                    if not failing:
                        log.error("refusing every statement: %s", error.problem)
                        listener(None)
                    failing = True
                else:
                    failing = False
                    listener(known.revoked)
                    _confirm(presence, known.version)

    def _read(self) -> _List:
        try:
            return msgspec.json.decode(self.path.read_bytes(), type=_List)
        except FileNotFoundError:
            return _List(0, frozenset())
        except OSError as error:
            raise SettingError("state", f"Cannot read {self.path}: {error.strerror}.") from None
        except ValueError:
            advice = "Restore it, or delete it and revoke again."
            raise SettingError("state", f"{self.path} is damaged, so nobody knows who is revoked. {advice}") from None

    def _write(self, changed: Callable[[_List], _List]) -> _List:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            new = changed(self._read())
            with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as draft:
                draft.write(msgspec.json.format(msgspec.json.encode(new, order="deterministic")) + b"\n")
                draft.flush()
                os.fchmod(draft.fileno(), 0o644)  # root may write it for a proxy that runs as another user
                os.fsync(draft.fileno())
            os.replace(draft.name, self.path)
            os.fsync(folder)
        finally:
            os.close(folder)
        return new

    def _reach(self, version: int) -> Reach:
        applied = [int(content or 0) >= version for content in self._confirmations()]
        return Reach(sum(applied), len(applied) - sum(applied))

    def _confirmations(self) -> Iterator[bytes]:
        """Of the processes that live. It removes the files of those that were killed."""
        for path in self._running.glob("*.applied"):
            with suppress(FileNotFoundError), path.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield file.read()
                else:
                    path.unlink()

    @contextmanager
    def _presence(self) -> Iterator[int | None]:
        """None in a folder that cannot be written, where no command could leave a list either."""
        path, descriptor = self._running / f"{secrets.token_hex(8)}.applied", None
        with ExitStack() as stack:
            with suppress(OSError):
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._running.mkdir(exist_ok=True)
                list(self._confirmations())
                file = stack.enter_context(path.with_suffix(".new").open("wb"))
                fcntl.flock(file, fcntl.LOCK_EX)
                os.rename(file.name, path)
                stack.callback(path.unlink, missing_ok=True)
                descriptor = file.fileno()
            yield descriptor


def stamp_of(path: Path) -> object:
    """It differs once the file has been written or replaced, also through a symbolic link."""
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    except ValueError:  # no file can have that name
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _confirm(presence: int | None, version: int) -> None:
    if presence is not None:
        with suppress(OSError):  # on a full disk the command hears nothing, and says so
            os.pwrite(presence, b"%*d" % (_VERSION_DIGITS, version), 0)
