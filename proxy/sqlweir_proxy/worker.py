"""One serving process: it builds the proxy's parts from a configuration, and owns their tasks and its signals."""

import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial

import trio

from sqlweir_proxy import keys
from sqlweir_proxy.audit import AuditLog
from sqlweir_proxy.config import Config
from sqlweir_proxy.crew import Crew
from sqlweir_proxy.descriptors import capacity_for
from sqlweir_proxy.gateway.cache_store import CacheStore, MemoryCache
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.gateway.quotas import Quotas
from sqlweir_proxy.gateway.shared_cache import SharedCache
from sqlweir_proxy.heap import Collector
from sqlweir_proxy.http.front import HttpFront
from sqlweir_proxy.http.health import serve_admin
from sqlweir_proxy.identity import Access
from sqlweir_proxy.jobs.embedded import SqliteJobs
from sqlweir_proxy.jobs.shared import SharedJobs
from sqlweir_proxy.jobs.store import JobStore
from sqlweir_proxy.logs import log
from sqlweir_proxy.monitor import Monitor
from sqlweir_proxy.mysql.front import Front
from sqlweir_proxy.mysql.login import Door
from sqlweir_proxy.reload import Reloader
from sqlweir_proxy.settings import SettingError
from sqlweir_proxy.sockets import Port
from sqlweir_proxy.state.fleet import Fleet
from sqlweir_proxy.state.folder import RevocationFile
from sqlweir_proxy.state.revocations import Revocation, revocations_against
from sqlweir_proxy.upstream.lease import GRACE_SECONDS
from sqlweir_proxy.upstream.pool import Pool, Pools

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

# While a thread reloads or describes the schema, the event loop waits this long after each system call.
_SWITCH_SECONDS = 0.0005


class Worker:
    @classmethod
    def serve(
        cls,
        config: Config,
        ports: Mapping[str, Port],
        ready: Callable[[], None],
        *,
        crew: Crew | None = None,
        hangup_stops: bool = False,
    ) -> None:
        with ExitStack() as stack:
            worker = cls(config, crew, stack)
            sys.setswitchinterval(_SWITCH_SECONDS)
            if fault := trio.run(worker._run, ports, ready, hangup_stops):
                raise fault

    def __init__(self, config: Config, crew: Crew | None, stack: ExitStack) -> None:
        server = self._server = config.server
        key = keys.signing_key(server)
        self._crew = crew
        capacity = self._capacity = capacity_for(config)
        self._tls = keys.tls_context(server)
        self._audit = stack.enter_context(closing(AuditLog(server.audit, server.state, key)))
        self._pools = stack.enter_context(closing(Pools(config.sources)))
        self._access = Access(config.roster, config.catalog)
        self._has_revocations = False

        fleet = self._fleet = Fleet(server.valkey, key, RevocationFile(server.state)) if server.valkey else None
        jobs: JobStore = SharedJobs(fleet) if fleet else stack.enter_context(closing(SqliteJobs(server.state)))
        cache: CacheStore = SharedCache(fleet, server.cache_bytes) if fleet else MemoryCache(server.cache_bytes)
        quotas = Quotas(server.concurrency, server.max_queue, fleet)

        gateway = self._gateway = Gateway(
            config.catalog, self._pools, self._audit, key, self._access, quotas, cache, server.schema_check_ms
        )
        stack.callback(gateway.strays.abandon)
        self._monitor = Monitor(gateway, self._audit, self._access, self._pools, crew.folder if crew else None)
        door = Door(self._access, self._tls, server.plaintext_from)
        self._front = Front(gateway, door, capacity.mysql, server.buffer_bytes, fleet)
        self._http = HttpFront(gateway, self._access, jobs, server, self._tls, self._monitor, capacity.http)
        self._access.keys_changed = self._end_stale_logins
        self._reloader = Reloader(config, self._adopt, self._pools, self._tls, self._audit, gateway.doubts)

    async def _run(self, ports: Mapping[str, Port], ready: Callable[[], None], hangup_stops: bool) -> Exception | None:
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
        for number in SIGNALS:  # trio hands those that come while stopping to the former handlers, which would kill
            signal.signal(number, lambda *_: None)
        with trio.open_signal_receiver(*SIGNALS) as signals:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            async with trio.open_nursery() as self._tasks:
                try:
                    revocations = self._fleet or RevocationFile(self._server.state)
                    await self._tasks.start(revocations.follow, self._adopt_revocations)
                    listeners = {key: port.listen() for key, port in ports.items()}
                    self._start_tasks(listeners.get("admin"))
                    received = await self._accept(listeners, ready, signals, hangup_stops)
                    await self._drain(self._server.drain_ms / 1000 if received == signal.SIGTERM else 0)
                except SettingError as error:
                    return error  # a nursery would wrap it in a group
                finally:
                    self._tasks.cancel_scope.cancel()
        return None

    def _start_tasks(self, admin: list[trio.SocketListener] | None) -> None:
        self._tasks.start_soon(Collector().run)
        self._tasks.start_soon(self._audit.keep_tending)
        self._tasks.start_soon(self._gateway.strays.run)
        for task in (self._gateway.running.watch, self._http.run, self._monitor.run, self._reloader.run):
            self._tasks.start_soon(task)
        self._start_tasks_of(self._pools.values())
        if admin:  # it answers while the others drain
            self._tasks.start_soon(serve_admin, self._monitor, self._tls, admin, self._capacity.admin)
        if self._crew:
            self._tasks.start_soon(_stop_with_supervisor, self._crew.lifeline)
            self._tasks.start_soon(self._crew.keep_beating)

    def _start_tasks_of(self, pools: Iterable[Pool]) -> None:
        for pool in pools:
            self._tasks.start_soon(pool.control.keep_standing_by)
            self._tasks.start_soon(pool.lag.follow)

    async def _accept(
        self,
        listeners: Mapping[str, list[trio.SocketListener]],
        ready: Callable[[], None],
        signals: AsyncIterator[int],
        hangup_stops: bool,
    ) -> int:
        """Until the signal to stop, which it returns."""
        async with trio.open_nursery() as accepting:
            for key, serve in (("listen", self._front.serve), ("http", self._http.serve)):
                await accepting.start(partial(trio.serve_listeners, serve, listeners[key], handler_nursery=self._tasks))
            ready()
            while (received := await anext(signals)) == signal.SIGHUP and not hangup_stops:
                self._audit.reopen()
                self._reloader.ask()
            accepting.cancel_scope.cancel()
        return received

    async def _drain(self, seconds: float) -> None:
        log.info("stopping")
        self._gateway.closing = True
        await self._wait_until_idle(seconds)
        self._gateway.running.stop_all("The statement was stopped, because the proxy is shutting down. Connect again.")
        await self._wait_until_idle(3 * GRACE_SECONDS)  # the two steps of a stop, and the reply after them
        if self._fleet:
            await self._fleet.leave()

    async def _wait_until_idle(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            await self._front.wait_until_idle()
            await self._http.wait_until_idle()

    # Changes while running: a reload, and a revocation by command. Neither awaits, so no statement sees half of one.

    def _adopt(self, config: Config) -> None:
        self._start_tasks_of(self._pools.adopt(config.sources))  # only this can fail, and it does so before any change
        before = self._access.roster.revoked
        self._access.adopt(config.roster, config.catalog)
        self._gateway.adopt(config.catalog)
        self._enforce(before, config.roster.revoked, "file")
        self._end_stale_logins()
        if self._crew:
            self._crew.note(config, self._tasks)

    def _end_stale_logins(self) -> None:
        self._front.follow(self._access)
        self._http.cut_off()

    def _adopt_revocations(self, revoked: frozenset[Revocation] | None) -> None:
        """None means that the list cannot be read. The first list is no change, so it is not audited."""
        access = self._access
        before = access.revoked
        access.is_current = revoked is not None
        if revoked is not None:
            access.revoked = revoked
        self._enforce(before if self._has_revocations else access.revoked, access.revoked, "command")
        self._has_revocations = True

    def _enforce(self, before: frozenset[Revocation], after: frozenset[Revocation], by: str) -> None:
        stopped = self._gateway.stop_barred()
        cut = self._http.cut_off()
        for revocation in sorted(after - before):
            runs = [run.summary() for run in stopped if revocation in revocations_against(run.request.caller.principal)]
            answers = [trace_id for principal, trace_id in cut if revocation in revocations_against(principal)]
            self._record_revocation(revocation, by, runs, answers)
        for revocation in sorted(before - after):
            log.info("restored the %s %s", revocation.kind, revocation.name)
            self._audit.event("restored", kind=revocation.kind, name=revocation.name, by=by)

    def _record_revocation(
        self, revocation: Revocation, by: str, stopped: Sequence[object], cut_off: list[str]
    ) -> None:
        kind, name, connections = revocation.kind, revocation.name, self._front.connections(revocation)
        log.info("revoked the %s %s; statements stopped: %d", kind, name, len(stopped))
        self._audit.event(
            "revoked", kind=kind, name=name, by=by, stopped=stopped, cut_off=cut_off, connections=connections
        )


async def _stop_with_supervisor(lifeline: int) -> None:
    await trio.lowlevel.wait_readable(lifeline)
    signal.raise_signal(signal.SIGINT)
