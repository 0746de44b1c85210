"""Runs a pure function in a process of its own, so that it can be stopped and holds up nobody else.

The process is a fork, which has the catalog and the session already; only the answer is pickled.
"""

import gc
import os
import pickle
import re
import signal
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

import trio

from sqlweir_policy.values import Value
from sqlweir_proxy.logs import log_fault

T = TypeVar("T")

_FIRST_FREE_DESCRIPTOR = 3
_REAP_SECONDS = 0.002
# Receiving a long statement, forking, and sending it on each copy megabytes. Others' statements pass in between.
_BREATH_SECONDS = 0.001
_MOST_CHARACTERS = 16_384
_MOST_TOKENS = 1200  # commas cost next to nothing, and are not counted
_MOST_READS = 30  # a table costs as much to review as 40 tokens
_ALWAYS_SHORT = 800
_MOST_PARAMETER_LENGTH = 1 << 20
_READ = re.compile(r"\b(?:FROM|JOIN|TABLE)\b", re.IGNORECASE | re.ASCII)
_TOKEN = re.compile(r"\w+|[^\s,]")


def is_long(text: str) -> bool:
    """Whether its review must be one that can be stopped."""
    return len(text) > _MOST_CHARACTERS or _exceeds(text, _MOST_TOKENS, _MOST_READS)


def is_sizeable(text: str) -> bool:
    """Whether reviewing a text that is not long would still hold up the event loop."""
    return _exceeds(text, _MOST_TOKENS // 3, _MOST_READS // 3)


def _exceeds(text: str, tokens: int, reads: int) -> bool:
    if len(text) <= _ALWAYS_SHORT:
        return False
    return len(_READ.findall(text)) > reads or (len(text) > tokens and len(_TOKEN.findall(text)) > tokens)


def are_long(parameters: Sequence[Value]) -> bool:
    length = 0
    for value in parameters:
        if type(value) is str:
            length += len(value)
    return length > _MOST_PARAMETER_LENGTH


async def run_forked(function: Callable[[], T]) -> T:
    await trio.sleep(_BREATH_SECONDS)
    reading, writing = os.pipe()
    async with trio.lowlevel.FdStream(reading) as pipe:
        try:
            child = os.fork()
            if child == 0:
                _answer(function, writing)
        finally:
            os.close(writing)
        try:
            pieces = [piece async for piece in pipe]
        finally:
            await _end(child)
    answer: T = pickle.loads(b"".join(pieces))  # it fails if the child did
    await trio.sleep(_BREATH_SECONDS)
    return answer


def _answer(function: Callable[[], object], writing: int) -> NoReturn:
    try:
        gc.disable()  # no finalizer of the parent's objects may run here
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)  # the parent decides when it ends
        # While a copy of a socket is open, its peer would not see the parent close it.
        os.closerange(_FIRST_FREE_DESCRIPTOR, writing)
        os.closerange(writing + 1, os.sysconf("SC_OPEN_MAX"))
        with open(writing, "wb") as pipe:
            pipe.write(pickle.dumps(function()))
    except Exception as error:
        log_fault("reviewing a long statement", error)
    finally:
        os._exit(0)


async def _end(child: int) -> None:
    os.kill(child, signal.SIGKILL)
    with trio.CancelScope(shield=True):
        while os.waitpid(child, os.WNOHANG)[0] == 0:  # noqa: ASYNC110, ASYNC222
            await trio.sleep(_REAP_SECONDS)
