"""Waits until a socket can be read, as `trio.lowlevel.wait_readable` does, at a fraction of the cost.

trio registers a socket with the kernel for each wait. Here it stays registered, in an epoll of our own that is read
between two turns of trio's loop. The reader is a task, which is then woken, or a coroutine that `direct.py` drives,
which is resumed on the spot. Where there is no epoll, trio waits.

The sockets that are found ready together make a round. Results are read first, since that wakes no other thread. Then
each command is sent on, and the round ends in a burst of replies: see `end_of_round`. So other cores are woken once.
"""

import select
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import Any, Protocol, cast

import outcome
import trio
from trio.lowlevel import Abort, Task, current_task, reschedule, wait_readable, wait_task_rescheduled

# Waking a core that has gone to sleep takes about as long as a point query. So once this many waits in a row have
# been brief and ended by a single socket, as with one busy client, the next is first spent polling.
_BRIEF_SECONDS = 0.00015
_BRIEF_WAITS = 16
# After this many rounds without a wait, a lull is spent polling too: Linux would move other threads to an idle core.
_UNBROKEN_ROUNDS = 4
_LULL_SECONDS = 0.0003
_MOST_EVENTS = 64  # at once
# A turn of trio's loop costs more than a point query, so rounds follow each other without one until a task or a timer
# needs it. What trio itself watches, such as a listening socket, waits for at most so long.
_LONGEST_TURN_SECONDS = 0.011
_BREATH_SECONDS = 0.001

Events = list[tuple[int, int]]  # descriptors, each with what it is ready for


async def let_others_pass() -> None:
    """For between two copies of megabytes. A checkpoint is one turn of the loop, and a statement takes several."""
    await trio.sleep(_BREATH_SECONDS)


def end_of_round() -> Awaitable[None]:
    """Waits until the other coroutines of this round have come as far, if there are any. It is no checkpoint.

    Their audit lines can then share a write, and their replies come in a burst. Each of those wakes a thread, and
    waking one costs far more when the other cores have had time to fall asleep.
    """
    poller = _this_thread.poller
    if poller is None or poller.gathered is None:
        return _NO_PAUSE
    poller.gathered.append(poller.driver)
    return _PAUSE


class Driver(Protocol):
    waiter: "ReadWaiter | None"  # at which its coroutine paused last
    sleeper: Task | None  # its task, unless that has been woken
    send: Callable[[Any], object]

    def step(self, advance: Callable[[Any], object], value: object) -> None: ...

    def wake(self, error: outcome.Error) -> None: ...


class _Pause:
    """Awaiting it yields None once, without the cost of a frame."""

    __await__ = staticmethod((None,).__iter__)


class _NoPause:
    __await__ = staticmethod(().__iter__)


class _ThisThread(threading.local):
    poller: "Poller | None" = None


_PAUSE, _NO_PAUSE = cast(Awaitable[None], _Pause()), cast(Awaitable[None], _NoPause())
_this_thread = _ThisThread()


class ReadWaiter:
    """Waits on one socket, for one reader at a time. It must be closed before the socket is."""

    __slots__ = ("_descriptor", "brings_results", "poller", "reader")

    def __init__(self, descriptor: int, brings_results: bool) -> None:
        self._descriptor = descriptor
        self.brings_results = brings_results
        self.poller: Poller | None = None  # while it is registered
        self.reader: Task | Driver | None = None

    def wait(self) -> Awaitable[None]:
        if self.reader is not None:
            raise trio.BusyResourceError("another task is reading this socket")
        if self.poller is None:
            if (poller := Poller.current()) is None:
                return wait_readable(self._descriptor)
            self.poller = poller.add(self._descriptor, self)
        if (driver := self.poller.driver) is not None:
            self.reader, driver.waiter = driver, self
            return _PAUSE
        self.reader = current_task()
        return wait_task_rescheduled(self._abort)

    def close(self) -> None:
        if self.poller:
            self.poller.remove(self._descriptor)
        if reader := self.reader:
            closed = outcome.Error(trio.ClosedResourceError("another task closed this socket"))
            if isinstance(reader, Task):
                reschedule(reader, closed)
            else:
                reader.wake(closed)
        self.poller = self.reader = None

    def _abort(self, _: object) -> Abort:
        self.reader = None
        return Abort.SUCCEEDED


class Poller(trio.abc.Instrument):
    def __init__(self) -> None:
        self.driver: Driver | None = None  # whose coroutine is running at this moment
        self.gathered: list[Any] | None = None  # the drivers that wait for the end of this round
        self._epoll = select.epoll()
        self._waiters: dict[int, ReadWaiter] = {}
        self._idle_since = self._next_timer = 0.0
        self._brief_waits = self._unbroken_rounds = 0
        self._is_needed = False  # a turn of trio's loop, by a task that is ready to run
        self._listener = trio.lowlevel.spawn_system_task(self._keep_trio_listening)

    @classmethod
    def current(cls) -> "Poller | None":
        if (poller := _this_thread.poller) is None and hasattr(select, "epoll"):
            poller = _this_thread.poller = cls()
            trio.lowlevel.add_instrument(poller)
        return poller

    def add(self, descriptor: int, waiter: ReadWaiter) -> "Poller":
        self._epoll.register(descriptor, select.EPOLLIN)
        self._waiters[descriptor] = waiter
        return self

    def remove(self, descriptor: int) -> None:
        del self._waiters[descriptor]
        with suppress(ValueError, OSError):  # trio has ended, and the epoll with it; or the socket is gone
            self._epoll.unregister(descriptor)

    def before_io_wait(self, timeout: float) -> None:
        self._is_needed, self._idle_since = not timeout, monotonic()
        self._next_timer = self._idle_since + timeout
        if timeout > _BRIEF_SECONDS:
            self._poll_if_busy()

    def after_io_wait(self, timeout: float) -> None:
        events, now = self._epoll.poll(0, _MOST_EVENTS), monotonic()
        if timeout > _BRIEF_SECONDS:
            was_brief = events and now < self._idle_since + _BRIEF_SECONDS
            self._brief_waits = self._brief_waits + 1 if was_brief else 0
        try:
            self._run_rounds(events, min(self._next_timer, now + _LONGEST_TURN_SECONDS))
        except Exception as error:  # trio would only drop this instrument, and leave a process that reads nothing
            trio.lowlevel.spawn_system_task(_end_process, error)

    def task_scheduled(self, task: Task) -> None:
        if task is not self._listener:
            self._is_needed = True

    def after_run(self) -> None:
        _this_thread.poller = None
        self._epoll.close()

    def _poll_if_busy(self) -> Events:
        if self._unbroken_rounds >= _UNBROKEN_ROUNDS:
            return self._poll_until(monotonic() + _LULL_SECONDS)
        return self._poll_until(monotonic() + _BRIEF_SECONDS) if self._brief_waits >= _BRIEF_WAITS else []

    def _poll_until(self, end: float) -> Events:
        while not (events := self._epoll.poll(0, _MOST_EVENTS)):
            if monotonic() > end:
                self._brief_waits = self._unbroken_rounds = 0
                break
        return events

    def _run_rounds(self, events: Events, end: float) -> None:
        while events:
            self._run_round(events)
            if self._is_needed or monotonic() > end:
                return
            if events := self._epoll.poll(0, _MOST_EVENTS):
                self._unbroken_rounds += 1
            else:
                events, self._unbroken_rounds = self._poll_if_busy(), 0

    def _run_round(self, events: Events) -> None:
        if len(events) > 1:
            self._brief_waits, self.gathered = 0, []
        results: list[ReadWaiter] = []
        others: list[ReadWaiter] = []
        for descriptor, _ in events:
            if waiter := self._waiters.get(descriptor):  # or it was closed unannounced, and lives on in a fork
                (results if waiter.brings_results else others).append(waiter)
        for waiter in results + others:
            reader, waiter.reader = waiter.reader, None
            if reader is None:
                waiter.close()  # or it would be reported at every turn. Its next wait registers it again.
            elif type(reader) is Task:
                reschedule(reader)
            elif reader.sleeper is not None:  # or it has been cancelled, and must not go on before it hears so
                reader.step(reader.send, None)
        gathered, self.gathered = self.gathered, None
        for driver in gathered or ():
            driver.step(driver.send, None)

    async def _keep_trio_listening(self) -> None:
        while True:
            await wait_readable(self._epoll)


async def _end_process(error: Exception) -> None:
    raise error
