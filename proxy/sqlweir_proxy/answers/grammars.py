"""Builds grammars beside the event loop: one takes as long as a hundred reviews."""

from collections import defaultdict
from collections.abc import Sequence

import trio

from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.decode.export import export
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.sources import Caller
from sqlweir_proxy.identity import user_key

MAX_WAITING = 8  # for each user


class Grammars:
    """One is built at a time, and users take turns."""

    def __init__(self) -> None:
        self._builder = trio.CapacityLimiter(1)
        self._turns: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)

    async def build(self, catalog: Catalog, caller: Caller, form: str, names: Sequence[str], question: str) -> str:
        user = user_key(caller.principal)
        turn = self._turns[user]
        if turn.statistics().tasks_waiting >= MAX_WAITING:
            raise Refusal(Reason.BUSY, "Too many of your grammars are being built. Keep those that you have fetched.")
        try:
            async with turn:
                return await trio.to_thread.run_sync(
                    export, catalog, caller, form, names, question, limiter=self._builder
                )
        finally:
            if not turn.locked():
                self._turns.pop(user, None)
