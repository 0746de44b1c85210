"""Confirms again and again that a source has the schema in force, and suspends its pool while that is overdue."""

from collections.abc import Awaitable, Callable, Iterable

import trio

from sqlweir_proxy.logs import log
from sqlweir_proxy.upstream.connection import Connection
from sqlweir_proxy.upstream.control import UPSTREAM_FAILURES
from sqlweir_proxy.upstream.marks import Mark, read_mark
from sqlweir_proxy.upstream.pool import Pool

# Between two checks, this many times as long as one takes, so that thousands of tables cost little.
_REST_FACTOR = 50
_EARLY_REST_FACTOR = 10  # after a failed check, or an error that suggests drift
_LEAST_REST_SECONDS = 0.25
_LEAST_GRACE_SECONDS = 3
_CONNECT_SECONDS = 5
_LEAST_PATIENCE_SECONDS, _MOST_PATIENCE_SECONDS = 2, 60


class SchemaCheck:
    """`follow` puts the schema of a mark in force, unless it is so already, and returns whether it could."""

    def __init__(
        self,
        pool: Pool,
        interval: float,
        databases: Callable[[], Iterable[str]],
        follow: Callable[[Mark], Awaitable[bool]],
        next_doubt: Callable[[], trio.Event],
    ) -> None:
        self._pool, self._source = pool, pool.source
        self._interval = interval
        self._databases, self._follow, self._next_doubt = databases, follow, next_doubt
        self._connection: Connection | None = None
        self._took = 0.0
        self._patience = 0.0  # for a checksum: a lost connection is soon given up, and a huge schema gets its time
        self._problem = ""
        self._scope = trio.CancelScope()

    async def run(self) -> None:
        try:
            with self._scope:
                while True:
                    rest = max(self._interval, _REST_FACTOR * self._took)
                    doubt = self._next_doubt()
                    with trio.move_on_after(rest):
                        await self._rest_briefly()
                        await doubt.wait()
                    await self._confirm(max(rest, _LEAST_GRACE_SECONDS))
        finally:
            self._disconnect()

    def stop(self) -> None:
        self._scope.cancel()

    async def _confirm(self, grace: float) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._suspend_after, grace)
            while not await self._check():
                await self._rest_briefly()
            nursery.cancel_scope.cancel()
        if self._problem or self._pool.is_suspended:
            log.info("the schema of %s has been checked again", self._source.name)
        self._problem = ""
        self._pool.resume()

    async def _suspend_after(self, grace: float) -> None:
        await trio.sleep(grace)
        log.error("refusing statements on %s: the check of its schema is %.0f s overdue", self._source.name, grace)
        self._pool.suspend()

    async def _rest_briefly(self) -> None:
        await trio.sleep(max(_LEAST_REST_SECONDS, _EARLY_REST_FACTOR * self._took))

    async def _check(self) -> bool:
        try:
            mark = await self._read_mark()
        except (*UPSTREAM_FAILURES, trio.TooSlowError) as error:
            self._disconnect()
            problem = "it does not answer" if isinstance(error, trio.TooSlowError) else str(error)
            if problem != self._problem:
                log.warning("cannot check the schema of %s: %s", self._source.name, problem)
            self._problem = problem
            return False
        return await self._follow(mark)

    async def _read_mark(self) -> Mark:
        if self._connection is None or self._connection.transport.peer_has_left():
            self._disconnect()
            with trio.fail_after(_CONNECT_SECONDS):
                self._connection = await Connection.open(self._source, self._source.tls_context())
        started = trio.current_time()
        self._patience = min(max(2 * self._patience, _LEAST_PATIENCE_SECONDS), _MOST_PATIENCE_SECONDS)
        with trio.fail_after(self._patience):
            mark = await read_mark(self._connection, self._databases())
        self._patience = took = trio.current_time() - started
        # The estimate grows gradually, so that one stall does not put off the next checks.
        self._took = min(took, 2 * self._took + self._interval / _REST_FACTOR)
        return mark

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
