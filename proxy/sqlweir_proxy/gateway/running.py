"""The statements under way, and the one task that watches all their deadlines and clients.

A timer and a watching task for each statement would cost more than a point query's whole review.
"""

from collections.abc import Iterator
from time import monotonic_ns

import trio

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.gateway.faults import client_has_left, login_has_ended
from sqlweir_proxy.gateway.runs import Run

TICK_SECONDS = 0.004


class Running:
    def __init__(self) -> None:
        self._runs: dict[int, Run] = {}  # by the client's connection
        self._active = False
        self._activity = trio.Event()

    def __iter__(self) -> Iterator[Run]:
        return iter(self._runs.values())

    def add(self, run: Run) -> None:
        self._runs[run.request.connection] = run
        if not self._active:
            self._active = True
            self._activity.set()

    def remove(self, run: Run) -> None:
        del self._runs[run.request.connection]

    def of(self, connection: int) -> Run | None:
        return self._runs.get(connection)

    def stop_all(self, advice: str) -> None:
        for run in self._runs.values():
            run.stop(Refusal(Reason.CANCELLED, advice))

    async def watch(self) -> None:
        while True:
            if not self._active:  # even an event that is set would cost a turn of the loop
                await self._activity.wait()
            last_tick = monotonic_ns()
            await trio.sleep(TICK_SECONDS)
            now = monotonic_ns()
            for run in self._runs.values():
                if run.refusal is not None:
                    continue
                if now > run.deadline:
                    run.stop(run.overdue())
                elif now > run.request.valid_until:
                    run.stop(login_has_ended())
                elif run.started <= last_tick and not run.followers and run.request.has_left():
                    run.stop(client_has_left())
            if not self._runs:
                self._active, self._activity = False, trio.Event()
