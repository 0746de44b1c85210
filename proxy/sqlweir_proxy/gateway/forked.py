"""Runs a pure function in a process of its own, so that it can be stopped and holds up nobody else.

The process is a fork, which has the catalog and the session already; only the answer is pickled.
"""

import gc
import os
import pickle
import signal
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import BinaryIO, NoReturn, TypeVar

import trio

from sqlweir_proxy.logs import log_fault
from sqlweir_proxy.readiness import let_others_pass

T = TypeVar("T")

_FIRST_FREE_DESCRIPTOR = 3
_REAP_SECONDS = 0.002


async def run_forked(function: Callable[[], T], long_values: Sequence[object]) -> T:
    """Where the answer holds one of the `long_values`, only its number comes back through the pipe."""
    await let_others_pass()  # receiving a long statement, forking, and sending it on each copy megabytes
    reading, writing = os.pipe()
    async with trio.lowlevel.FdStream(reading) as pipe:
        try:
            child = os.fork()
            if child == 0:
                _answer(function, long_values, writing)
        finally:
            os.close(writing)
        try:
            pieces = [piece async for piece in pipe]
        finally:
            await _end(child)
    answer: T = _Unpickler(b"".join(pieces), long_values).load()  # it fails if the child did
    await let_others_pass()
    return answer


class _Pickler(pickle.Pickler):
    def __init__(self, file: BinaryIO, long_values: Sequence[object]) -> None:
        super().__init__(file)
        self._numbers = {id(value): number for number, value in enumerate(long_values)}

    def persistent_id(self, value: object) -> int | None:
        return self._numbers.get(id(value))


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, long_values: Sequence[object]) -> None:
        super().__init__(BytesIO(pickled))
        self._long_values = long_values

    def persistent_load(self, number: int) -> object:
        return self._long_values[number]


def _answer(function: Callable[[], object], long_values: Sequence[object], writing: int) -> NoReturn:
    try:
        gc.disable()  # no finalizer of the parent's objects may run here
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)  # the parent decides when it ends
        # While a copy of a socket is open, its peer would not see the parent close it.
        os.closerange(_FIRST_FREE_DESCRIPTOR, writing)
        os.closerange(writing + 1, os.sysconf("SC_OPEN_MAX"))
        with open(writing, "wb") as pipe:
            _Pickler(pipe, long_values).dump(function())
    except Exception as error:
        log_fault("reviewing a long statement", error)
    finally:
        os._exit(0)


async def _end(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    with trio.CancelScope(shield=True):
        while os.waitpid(child, os.WNOHANG)[0] == 0:  # noqa: ASYNC110, ASYNC222
            await trio.sleep(_REAP_SECONDS)
