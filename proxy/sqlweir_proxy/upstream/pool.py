"""The connections to one source. Each is either idle and in a known state, or lent under one lease."""

from collections.abc import Mapping
from time import monotonic_ns

from msgspec import Struct

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import Source
from sqlweir_proxy.slots import Slots
from sqlweir_proxy.upstream.connection import Connection
from sqlweir_proxy.upstream.control import UPSTREAM_FAILURES, Control
from sqlweir_proxy.upstream.lag import Lag
from sqlweir_proxy.upstream.lease import Lease

_TRUSTED_IDLE_NS = 2_000_000  # after longer than this, the server may well have closed a connection
_LEASES_BETWEEN_LOOKS = 8  # for the core of a thread that was elsewhere


class Usage(Struct, frozen=True):
    size: int
    lent: int
    idle: int
    failing: bool


class Pool:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.size = source.pool_size
        self._tls = source.tls_context()
        self.control = Control(source, self._tls)
        self.lag = Lag(source, self._tls)
        self._slots = Slots(source.pool_size)
        self._closed = False
        self.is_suspended = False
        self._keeps_idle = True
        self._idle: list[Connection] = []  # the last is lent first
        self._last_failure = ""

    def has_room(self, lane: str) -> bool:
        return self._slots.has_room(lane)

    @property
    def usage(self) -> Usage:
        return Usage(
            self.size, len(self._slots.holders), len(self._idle), bool(self._last_failure) or self.is_suspended
        )

    def lend_now(self, holder: str, lane: str, state: bytes, now: int) -> Lease | None:
        """The usual case, which needs no waiting: an idle connection is in `state` already."""
        if not (idle := self._idle):
            return None
        place = -1 if idle[-1].state == state else self._best_place(state)
        connection = idle[place]
        is_open = now < connection.trusted_until or not connection.transport.peer_has_left()
        if is_open and connection.state == state and self._slots.take_now(lane, self.size):
            return Lease(holder, lane, self.source.name, idle.pop(place), connection.epoch)
        return None

    async def lend(self, holder: str, lane: str, state: bytes) -> Lease:
        """A connection that is in `state` already, if there is one."""
        await self._slots.take(lane, self.size)
        try:
            if self.is_suspended:
                raise Refusal(
                    Reason.UNAVAILABLE, "The database cannot be reached for a check of its tables. Try again shortly."
                )
            connection = self._take_idle(state) or await self._connect()
        except BaseException:
            self._slots.give_back(lane)
            raise
        return Lease(holder, lane, self.source.name, connection, connection.epoch)

    def take_back(self, lease: Lease) -> None:
        connection = lease.held_connection(lease.holder)
        connection.epoch += 1
        if lease.evict or connection.busy:
            connection.close()
        else:
            connection.trusted_until = monotonic_ns() + _TRUSTED_IDLE_NS
            if connection.shares_core or not connection.epoch % _LEASES_BETWEEN_LOOKS:
                connection.shares_core = connection.transport.peer_shares_core()
            # Such a thread takes the core from the proxy, so it gets a statement only while all the others are busy.
            if connection.shares_core:
                self._idle.insert(0, connection)
            else:
                self._idle.append(connection)
        self._slots.give_back(lease.lane)
        if not self._keeps_idle:
            self._shed()

    def suspend(self) -> None:
        """Lends nothing until `resume`. Its connections go, which may be just what a full server needs."""
        self.is_suspended = True
        self._shed()

    def resume(self) -> None:
        self.is_suspended, self._keeps_idle = False, not self._closed

    def close(self) -> None:
        """A connection that is lent is closed when it comes back, and the one for kills after the last of those."""
        self._closed = True
        self.lag.stop()
        self._shed()

    def _shed(self) -> None:
        self._keeps_idle = False
        if self._closed and not self._slots.holders:
            self.control.close()
        while self._idle:
            self._idle.pop().close()

    def _best_place(self, state: bytes) -> int:
        """Failing a match, the one that would be lent last is the least likely to be missed in its own state."""
        place = len(self._idle) - 1
        while place and self._idle[place].state != state:
            place -= 1
        return place

    def _take_idle(self, state: bytes) -> Connection | None:
        while self._idle:
            connection = self._idle.pop(self._best_place(state))
            if not connection.transport.peer_has_left():
                return connection
            connection.close()
        return None

    async def _connect(self) -> Connection:
        try:
            connection = await Connection.open(self.source, self._tls)
        except UPSTREAM_FAILURES as error:
            if str(error) != self._last_failure:
                log.error("cannot connect to source %s: %s", self.source.name, error)
            self._last_failure = str(error)
            raise unreachable() from None
        if self._last_failure:
            log.info("connected to source %s again", self.source.name)
            self._last_failure = ""
        return connection


class Pools(dict[str, Pool]):
    """By source."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.adopt(sources)

    def adopt(self, sources: Mapping[str, Source]) -> list[Pool]:
        """Keeps the pool of each source that is as it was. Returns the new ones."""
        new = {
            name: Pool(source) for name, source in sources.items() if name not in self or self[name].source != source
        }
        for name in [name for name in self if name in new or name not in sources]:
            self.pop(name).close()
        self.update(new)
        return list(new.values())

    def close(self) -> None:
        self.adopt({})


def unreachable() -> Refusal:
    return Refusal(Reason.UNAVAILABLE, "The database cannot be reached. Try again shortly.")
