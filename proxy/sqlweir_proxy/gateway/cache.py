"""Answers a reviewed statement from an earlier or a simultaneous run of the same one.

The cache comes after review, so a hit has passed the present policy, and its key holds the final SQL with the tenant's
conditions in it. Rows are kept as the database sent them, and reach a front's sink just as live ones do.
"""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from time import time

import trio

from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from sqlweir_policy.spec import Compiled
from sqlweir_policy.values import are_long
from sqlweir_proxy.direct import in_task
from sqlweir_proxy.gateway.cache_store import CacheStore, Entry
from sqlweir_proxy.gateway.courses import Course
from sqlweir_proxy.gateway.results import is_own_limit
from sqlweir_proxy.gateway.runs import Run
from sqlweir_proxy.upstream.executor import Sink
from sqlweir_proxy.upstream.pinned import session_state
from sqlweir_proxy.wire.results import ResultReader

Fetch = Callable[[Sink], Awaitable[ResultReader]]

_REMEMBERED_CONTEXTS = 4096
_LEADERS_OWN_REFUSALS = (Reason.CANCELLED, Reason.ACCESS, Reason.BUSY)  # a follower need not meet them


def freshness_of(shape: Shape, course: Course, compiled: Compiled) -> int | None:
    """For how many seconds a spec's result may be given again: as its dataset declares, or else as its tables do."""
    return None if shape.volatile else compiled.freshness_seconds or course.freshness


class ResultCache:
    def __init__(self, store: CacheStore, check_hit: Callable[[CheckedQuery], None]) -> None:
        self._store = store
        self._check_hit = check_hit
        self._flights: dict[bytes, _Flight] = {}

    async def answer(self, run: Run, query: CheckedQuery, seconds: int, sink: Sink, fetch: Fetch) -> ResultReader:
        """Does what `fetch(sink)` would."""
        if query.parameters and are_long(query.parameters):  # making their key would hold up the other clients
            return await fetch(sink)
        key = _key(run, query, seconds)
        run.enter("cache", query.budget.total_ms)
        entry = await self._store.get(key)
        while entry is None or not _is_fresh(entry, seconds):
            flight = self._flights.get(key)
            if flight is None or not _is_fresh(flight, seconds):
                flight = _Flight(run, query, sink, self._store.largest_entry)
                return await self._lead(key, flight, seconds, fetch)
            await in_task(flight.follow())
            if entry := flight.entry:
                break
            if not flight.is_worth_repeating():
                return await fetch(sink)
        self._check_hit(query)
        run.cached = True
        run.enter("execute", query.budget.execute_ms)
        return await _replay(entry, run, query, sink)

    async def _lead(self, key: bytes, flight: "_Flight", seconds: int, fetch: Fetch) -> ResultReader:
        self._flights[key], query = flight, flight.query
        try:
            result = await fetch(flight)
            entry = flight.finish(result)
            if entry is None:
                return result
            is_whole = entry.exceeded is None or is_own_limit(entry.exceeded, flight.leader.compiled, query.budget)
            if is_whole and entry.size <= self._store.largest_entry and _is_fresh(entry, seconds):
                await self._store.put(key, entry, seconds)
        finally:
            flight.ended.set()
            if self._flights.get(key) is flight:
                del self._flights[key]
        return await _replay(entry, flight.leader, query, flight.sink)


class _Flight:
    """One run in the database, by its leader, for which identical statements wait as followers.

    It is the leader's sink, and gathers the rows, so that no client's pace holds up the others.
    """

    as_of = None  # it may be joined whatever the lag, since a run of one's own would see little more

    def __init__(self, leader: Run, query: CheckedQuery, sink: Sink, room: int) -> None:
        self.leader = leader
        self.query = query
        self.sink = sink
        self.read_at = time()
        self.entry: Entry | None = None
        self.ended = trio.Event()
        self._room = room
        self._batches: list[bytes] = []
        self._relay: ResultReader | None = None  # once the result has proved too large to keep

    async def follow(self) -> None:
        self.leader.followers += 1
        try:
            await self.ended.wait()
        finally:
            self.leader.followers -= 1

    def is_worth_repeating(self) -> bool:
        """After an end without an entry: whether one follower should take the lead, rather than each go alone."""
        refusal = self.leader.refusal
        if refusal and refusal.reason is Reason.TIMEOUT:
            raise Refusal(refusal.reason, refusal.advice)
        return refusal is not None and refusal.reason in _LEADERS_OWN_REFUSALS

    def finish(self, result: ResultReader) -> Entry | None:
        if self._relay is None:
            as_of = self.leader.live_as_of()
            self.entry = Entry(self.read_at, result.header, tuple(self._batches), result.exceeded, as_of)
        self.ended.set()
        return self.entry

    def expect(self, shape: Shape) -> int:
        return 0

    def add(self, result: ResultReader, packets: bytearray) -> None:
        if self._relay:
            return self.sink.add(self._relay, self._relay.feed(packets))
        self._batches.append(bytes(packets))
        self._result = result

    async def flush(self) -> None:
        if self._batches and self._result.size > self._room:
            batches, self._batches = self._batches, []
            self._relay = _reader_for(self.sink, self.leader, self.query, self._result.header)
            self.ended.set()
            await _feed_batches(batches, self._relay, self.sink)
        if self._relay:
            await self.sink.flush()


async def _replay(entry: Entry, run: Run, query: CheckedQuery, sink: Sink) -> ResultReader:
    result = run.result = _reader_for(sink, run, query, entry.header)
    run.read_at, run.as_of = entry.read_at, entry.as_of
    await _feed_batches(entry.batches, result, sink)
    result.exceeded = entry.exceeded
    return result


def _reader_for(sink: Sink, run: Run, query: CheckedQuery, header: bytes) -> ResultReader:
    return ResultReader(query.budget, run.request.parameters is not None, sink.expect(query.shape), header=header)


async def _feed_batches(batches: Sequence[bytes], result: ResultReader, sink: Sink) -> None:
    for index, batch in enumerate(batches):
        if index:
            await sink.flush()
            await in_task(trio.lowlevel.checkpoint())
        sink.add(result, result.feed(batch))


def _is_fresh(result: Entry | _Flight, seconds: int) -> bool:
    return 0 <= time() - (result.read_at if result.as_of is None else result.as_of) < seconds


def _key(run: Run, query: CheckedQuery, seconds: int) -> bytes:
    versions = query.policy_version, query.catalog_version
    key = _context(query.shape.source, query.principal, query.settings, query.budget, versions).copy()
    # `%a` spells values with their types, and never with a NUL, so the fields cannot run into each other.
    details = seconds, run.request.parameters is not None, run.compiled and run.compiled.limit, query.parameters
    key.update(b"%a%a\0%b" % (query.shape.views, details, query.sql.encode("utf-8", "surrogateescape")))
    return key.digest()


@lru_cache(_REMEMBERED_CONTEXTS)
def _context(
    source: str, principal: Principal, settings: Settings, budget: Budget, versions: tuple[str, str]
) -> hashlib.blake2b:
    # Colleagues share entries. Where a row rule names the subject, the final SQL holds it.
    scope = principal.tenants, principal.role, principal.attributes, principal.purpose
    parts = source, scope, session_state(settings, budget), budget, versions
    return hashlib.blake2b(b"%a\0" % (parts,), digest_size=32)
