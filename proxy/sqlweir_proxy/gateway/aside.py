"""Where work runs that would hold up the other clients. Tenants take turns."""

from collections.abc import Callable
from typing import TypeVar

import trio

from sqlweir_policy.errors import Refusal
from sqlweir_policy.review import fingerprint
from sqlweir_policy.virtual.dictionary import INFORMATION_SCHEMA
from sqlweir_proxy.gateway.forked import run_forked
from sqlweir_proxy.gateway.runs import Request, Run
from sqlweir_proxy.slots import Slots

T = TypeVar("T")

_AT_ONCE = 2
_LONG_VALUE = 1000


def may_read_schema(request: Request) -> bool:
    """Such a review grows with the schema, however short the text is."""
    return INFORMATION_SCHEMA in request.text.lower() or request.caller.settings.database == INFORMATION_SCHEMA


class Aside:
    def __init__(self) -> None:
        self._processes = Slots(_AT_ONCE)
        self._threads = Slots(_AT_ONCE)

    async def in_process(self, run: Run, work: Callable[[], T]) -> T:
        """For work on a caller's long text: it can be stopped."""

        def attempt() -> tuple[T | Refusal, str | None]:
            try:
                return work(), None
            except Refusal as refusal:
                return refusal, fingerprint(run.request.text)

        parameters = run.request.parameters or ()
        long_values = [value for value in parameters if isinstance(value, (str, bytes)) and len(value) > _LONG_VALUE]
        await self._processes.take(run.standing.lane, _AT_ONCE)
        try:
            outcome, run.fingerprint = await run_forked(attempt, long_values)
        finally:
            self._processes.give_back(run.standing.lane)
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    async def in_thread(self, run: Run, work: Callable[[], T]) -> T:
        """For bounded work: the tables that it describes and its review are remembered, which a fork would lose."""
        await self._threads.take(run.standing.lane, _AT_ONCE)
        try:
            outcome = await trio.to_thread.run_sync(work)
        finally:
            self._threads.give_back(run.standing.lane)
        await trio.lowlevel.checkpoint_if_cancelled()
        return outcome
