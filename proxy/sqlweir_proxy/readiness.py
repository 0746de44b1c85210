"""Waits until a socket can be read, as `trio.lowlevel.wait_readable` does, at half the cost.

trio registers a socket with the kernel for each wait. Here it stays registered, in an epoll of our own that is read
between two turns of trio's loop. Where there is no epoll, trio waits.
"""

import select
from collections.abc import Awaitable
from contextlib import suppress
from time import monotonic

import outcome
import trio
from trio.lowlevel import Abort, RunVar, Task, current_task, reschedule, wait_readable, wait_task_rescheduled

# Waking a core that has gone to sleep takes about as long as a point query. So once this many waits in a row have
# been brief and ended by a single socket, as with one busy client, the next is first spent polling.
_BRIEF_SECONDS = 0.00015
_BRIEF_WAITS = 16
_MOST_EVENTS = 64  # for one turn
_BREATH_SECONDS = 0.001


async def let_others_pass() -> None:
    """For between two copies of megabytes. A checkpoint is one turn of the loop, and a statement takes several."""
    await trio.sleep(_BREATH_SECONDS)


class ReadWaiter:
    """Waits on one socket, for one task at a time. It must be closed before the socket is."""

    __slots__ = ("_descriptor", "_poller", "task")

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._poller: _Poller | None = None  # while it is registered
        self.task: Task | None = None

    def wait(self) -> Awaitable[None]:
        if self.task is not None:
            raise trio.BusyResourceError("another task is reading this socket")
        if self._poller is None:
            if not hasattr(select, "epoll"):
                return wait_readable(self._descriptor)  # noqa: ASYNC105
            self._poller = _Poller.current().add(self._descriptor, self)
        self.task = current_task()
        return wait_task_rescheduled(self._abort)  # noqa: ASYNC105

    def close(self) -> None:
        if self._poller:
            self._poller.remove(self._descriptor)
        if self.task:
            reschedule(self.task, outcome.Error(trio.ClosedResourceError("another task closed this socket")))
        self._poller = self.task = None

    def _abort(self, _: object) -> Abort:
        self.task = None
        return Abort.SUCCEEDED


class _Poller(trio.abc.Instrument):
    _of_this_run: RunVar["_Poller | None"] = RunVar("poller", None)

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._waiters: dict[int, ReadWaiter] = {}
        self._idle_since = 0.0
        self._brief_waits = 0

    @classmethod
    def current(cls) -> "_Poller":
        if (poller := cls._of_this_run.get()) is None:
            cls._of_this_run.set(poller := cls())
            trio.lowlevel.add_instrument(poller)
            trio.lowlevel.spawn_system_task(poller._keep_trio_listening)
        return poller

    def add(self, descriptor: int, waiter: ReadWaiter) -> "_Poller":
        self._epoll.register(descriptor, select.EPOLLIN)
        self._waiters[descriptor] = waiter
        return self

    def remove(self, descriptor: int) -> None:
        del self._waiters[descriptor]
        with suppress(ValueError, OSError):  # trio has ended, and the epoll with it; or the socket is gone
            self._epoll.unregister(descriptor)

    def before_io_wait(self, timeout: float) -> None:
        self._idle_since = now = monotonic()
        if timeout > _BRIEF_SECONDS and self._brief_waits >= _BRIEF_WAITS:
            while not self._epoll.poll(0, 1) and monotonic() < now + _BRIEF_SECONDS:
                pass

    def after_io_wait(self, timeout: float) -> None:
        events = self._epoll.poll(0, _MOST_EVENTS)
        if len(events) > 1:
            self._brief_waits = 0
        elif timeout > _BRIEF_SECONDS:
            was_brief = events and monotonic() < self._idle_since + _BRIEF_SECONDS
            self._brief_waits = self._brief_waits + 1 if was_brief else 0
        for descriptor, _ in events:
            try:
                waiter = self._waiters[descriptor]
            except KeyError:  # it was closed unannounced, and lives on in a fork. An error here would end every wait.
                continue
            if (task := waiter.task) is None:
                waiter.close()  # or it would be reported at every turn. Its next wait registers it again.
            else:
                waiter.task = None
                reschedule(task)

    def after_run(self) -> None:
        self._epoll.close()

    async def _keep_trio_listening(self) -> None:
        while True:
            await wait_readable(self._epoll)
