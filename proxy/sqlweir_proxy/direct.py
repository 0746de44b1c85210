"""Runs a coroutine that mostly waits for sockets without waking its task each time, which would cost a tenth more.

The poller resumes it on the spot, between two turns of trio's loop, where there is no current task. So it may await
only a `ReadWaiter` or `end_of_round`, and must pass anything else to `in_task`: a sleep, a lock, a cancel scope. Its
task sleeps meanwhile, and a cancellation of that task is raised at the coroutine's next wait, as usual.
"""

from collections.abc import Awaitable, Callable, Coroutine, Generator
from types import coroutine
from typing import Any, TypeVar

from outcome import Error, Outcome, Value, acapture
from trio.lowlevel import Abort, Task, current_task, reschedule, wait_task_rescheduled

from sqlweir_proxy.readiness import Poller, ReadWaiter

T = TypeVar("T")


async def run_directly(steps: Coroutine[Any, Any, T]) -> T:
    poller = Poller.current()
    result: T = await (_Driver(poller, steps).run() if poller else steps)
    return result


def in_task(wait: Awaitable[T]) -> Awaitable[T]:
    """Awaits `wait` in the task. Outside `run_directly`, and within another `in_task`, it makes no difference."""
    poller = Poller.current()
    return _hand_over(wait) if poller and poller.driver else wait


class _Errand:
    __slots__ = ("wait",)

    def __init__(self, wait: Awaitable[object]) -> None:
        self.wait = wait


@coroutine
def _hand_over(wait: Awaitable[T]) -> Generator[_Errand, Outcome[T], T]:
    return (yield _Errand(wait)).unwrap()


class _Driver:
    __slots__ = ("_need", "_poller", "_throw", "send", "sleeper", "waiter")

    def __init__(self, poller: Poller, steps: Coroutine[Any, Any, Any]) -> None:
        self.waiter: ReadWaiter | None = None
        self._poller = poller
        self.send, self._throw = steps.send, steps.throw
        self.sleeper: Task | None = None
        self._need: object = None  # why the coroutine has stopped, unless for a socket: an errand, or its outcome

    async def run(self) -> Any:
        self.step(self.send, None)
        while True:
            if self._need is None:
                await self._sleep()
            elif isinstance(self._need, _Errand):
                self.step(self.send, await acapture(lambda: self._take_need().wait))
            elif isinstance(self._need, Outcome):
                return self._take_need().unwrap()
            else:
                self.step(self._throw, TypeError(f"{self._take_need()!r} was awaited without `in_task`"))

    def step(self, advance: Callable[[Any], object], value: object) -> None:
        poller = self._poller
        poller.driver = self
        try:
            self._need = advance(value)
        except StopIteration as end:
            self._need = Value(end.value)
        except BaseException as error:
            self._need, value = Error(error), None  # this frame is in the traceback, and `value` may be the error
        poller.driver = None
        if self._need is not None:
            self.wake(Value(None))

    def wake(self, outcome: Outcome[None]) -> None:
        if self.sleeper is not None:
            reschedule(self.sleeper, outcome)
            self.sleeper = None

    async def _sleep(self) -> None:
        self.sleeper = current_task()
        try:
            await wait_task_rescheduled(self._abort)
        except BaseException as error:
            if self._need is None:  # or it has cancelled itself, and its next wait will tell it so
                if self.waiter and self.waiter.reader is self:
                    self.waiter.reader = None
                self.step(self._throw, error)

    def _abort(self, _: object) -> Abort:
        self.sleeper = None
        return Abort.SUCCEEDED

    def _take_need(self) -> Any:
        need, self._need = self._need, None
        return need
