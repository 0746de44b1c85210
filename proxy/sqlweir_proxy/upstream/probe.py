"""Asks whether the database answers, on a connection of its own, so that a busy pool does not pass for a dead one."""

import random
from collections.abc import Sequence
from contextlib import suppress

import trio

from sqlweir_proxy.settings import Source
from sqlweir_proxy.upstream.connection import Connection
from sqlweir_proxy.upstream.control import UPSTREAM_FAILURES

_PING_SECONDS = 1
_AT_ONCE = 8


class Probe:
    def __init__(self) -> None:
        self._kept: tuple[Source, Connection] | None = None

    async def reaches_any(self, sources: Sequence[Source]) -> bool:
        """One tenant's source that is down is no reason to turn the others away. The caller bounds the time."""
        if self._kept and self._kept[0] in sources:
            with trio.move_on_after(_PING_SECONDS), suppress(*UPSTREAM_FAILURES):
                if not self._kept[1].busy:
                    await self._kept[1].ask(b"DO 0")
                    return True
        self.close()
        untried = random.sample(sources, len(sources))
        async with trio.open_nursery() as nursery:
            for _ in untried[:_AT_ONCE]:
                nursery.start_soon(self._connect, untried, nursery.cancel_scope)
        return self._kept is not None

    def close(self) -> None:
        if self._kept:
            self._kept[1].close()
        self._kept = None

    async def _connect(self, untried: list[Source], search: trio.CancelScope) -> None:
        while untried and not self._kept:
            source = untried.pop()
            with suppress(*UPSTREAM_FAILURES):
                connection = await Connection.open(source, source.tls_context())
                self.close()
                self._kept = source, connection
                search.cancel()
