"""One borrowing of a connection, and how the statement on it is stopped.

A kill names a connection, not a statement. So kills are sent only by the holder of the lease, while it holds it, and
the connection is lent again only if every kill was acknowledged and the statement's result was read to its end.
"""

from contextlib import suppress

import trio
from msgspec import Struct

from sqlweir_proxy.upstream.connection import Connection
from sqlweir_proxy.upstream.control import UPSTREAM_FAILURES, Control
from sqlweir_proxy.wire.responses import ServerError
from sqlweir_proxy.wire.results import ResultReader

GRACE_SECONDS = 1.0  # for each of the two steps: KILL QUERY, then KILL CONNECTION
_REPEAT_SECONDS = 0.01


class Lease(Struct, gc=False):
    holder: str  # the trace id of a statement, which is also its approval's
    lane: str
    source: str
    connection: Connection
    epoch: int  # the connection's, for as long as this lease lasts
    kills: int = 0
    evict: bool = False

    def held_connection(self, holder: str) -> Connection:
        if holder != self.holder or self.epoch != self.connection.epoch:
            raise RuntimeError("a lease was used after its end, or by another statement")
        return self.connection

    async def stop(self, control: Control) -> bool:
        """Whether it is proven that nothing runs on the connection any more. This is shielded, and bounded."""
        connection = self.held_connection(self.holder)
        self.evict, unanswered = True, control.unanswered
        if connection.result:
            with trio.move_on_after(GRACE_SECONDS, shield=True), suppress(*UPSTREAM_FAILURES):
                if await self._interrupt(connection.result, control):
                    self.evict = control.unanswered != unanswered
                    return True
        with trio.move_on_after(GRACE_SECONDS, shield=True):
            # A killed thread lives on until its present function call returns.
            while await control.kill(connection.identity, "CONNECTION"):
                self.kills += 1
                await trio.sleep(_REPEAT_SECONDS)
            return True
        return False

    async def _interrupt(self, result: ResultReader, control: Control) -> bool:
        connection = self.connection
        result.abandon()
        await connection.transport.flush()
        # A kill that arrives before its statement is lost, so it is repeated.
        while not result.finished:
            if not await control.kill(connection.identity, "QUERY"):
                return False
            self.kills += 1
            with trio.move_on_after(_REPEAT_SECONDS):
                while not result.finished:
                    connection.advance(result, await connection.transport.receive())
        # One that arrives just as its statement ends stays pending in the server. This takes it, if it is there.
        with suppress(ServerError):
            await connection.ask(b"DO 0")
        return True
