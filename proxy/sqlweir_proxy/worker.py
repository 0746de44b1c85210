"""Builds the running proxy from a configuration, and owns its tasks and signals."""

import gc
import resource
import secrets
import signal
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial

import trio

from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Refusal
from sqlweir_policy.plan.admit import Admission
from sqlweir_policy.sql.sources import Caller
from sqlweir_proxy import keys
from sqlweir_proxy.audit import AuditLog, discarding_log
from sqlweir_proxy.config import Config
from sqlweir_proxy.gateway.cache_store import MemoryCache
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.gateway.runs import Request
from sqlweir_proxy.http.front import HttpFront
from sqlweir_proxy.http.health import serve_admin
from sqlweir_proxy.http.listener import listening_on
from sqlweir_proxy.identity import Accounts
from sqlweir_proxy.jobs.embedded import SqliteJobs
from sqlweir_proxy.logs import log
from sqlweir_proxy.monitor import Monitor
from sqlweir_proxy.mysql.front import Front
from sqlweir_proxy.mysql.listeners import listening
from sqlweir_proxy.mysql.login import Door
from sqlweir_proxy.settings import Address
from sqlweir_proxy.upstream.lease import GRACE_SECONDS
from sqlweir_proxy.upstream.pool import Pool


def serve(config: Config, ready: Callable[[Address], None], *, hangup_stops: bool = False) -> None:
    """Returns after SIGTERM or SIGINT. A `SettingError` names a key of `[server]`."""
    _allow_many_connections()
    server = config.server
    accounts, tls = Accounts(config.accounts), keys.tls_context(server)
    door = Door(accounts, tls, server.plaintext_from)
    key = keys.signing_key(server)
    with (
        closing(AuditLog(server.audit, server.state, key)) as audit,
        _pools(config) as pools,
        closing(SqliteJobs(server.state)) as jobs,
    ):
        cache = MemoryCache(server.cache_bytes)
        gateway = Gateway(config.catalog, pools, audit, key, accounts, cache)
        front = Front(gateway, door, server.max_connections)
        monitor = Monitor(gateway, audit, pools)
        http = HttpFront(gateway, accounts, jobs, server, tls, monitor)
        gc.freeze()  # the catalog is large and lasts, so no collection need ever walk it
        trio.run(
            _serve, config, gateway, front, http, monitor, tls, pools, ready, None if hangup_stops else audit.reopen
        )


def explain(config: Config, caller: Caller, text: str, spec: str | None = None) -> tuple[CheckedQuery, Admission]:
    """Reviews and admits a statement, or a spec, as a running proxy would, without running or auditing it."""

    async def judge(gateway: Gateway) -> tuple[CheckedQuery, Admission] | Refusal:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(gateway.running.watch)
            try:
                return await gateway.explain(Request(0, caller, text, None, lambda: False, nursery.cancel_scope, spec))
            except Refusal as refusal:
                return refusal  # a nursery would wrap it in a group
            finally:
                nursery.cancel_scope.cancel()

    with discarding_log() as audit, _pools(config) as pools:
        gateway = Gateway(config.catalog, pools, audit, secrets.token_bytes(), Accounts({}), MemoryCache(0))
        outcome = trio.run(judge, gateway)
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


async def _serve(
    config: Config,
    gateway: Gateway,
    front: Front,
    http: HttpFront,
    monitor: Monitor,
    tls: ssl.SSLContext,
    pools: Mapping[str, Pool],
    ready: Callable[[Address], None],
    on_hangup: Callable[[], None] | None,
) -> None:
    admin = config.server.admin
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with (
            listening_on("http", config.server.http) as (http_listeners, http_address),
            listening_on("admin", admin) if admin else nullcontext() as admin_bound,
            listening(config.server) as (listeners, address),
            trio.open_nursery() as tasks,
        ):
            tasks.start_soon(gateway.running.watch)
            tasks.start_soon(http.run)
            tasks.start_soon(monitor.run)
            if admin_bound:  # it answers while the others drain
                tasks.start_soon(serve_admin, monitor, tls, admin_bound[0])
                log.info("serving health and metrics at http://%s", admin_bound[1])
            for pool in pools.values():
                tasks.start_soon(pool.control.stand_by)
            async with trio.open_nursery() as accepting:
                await accepting.start(partial(trio.serve_listeners, front.serve, listeners, handler_nursery=tasks))
                await accepting.start(partial(trio.serve_listeners, http.serve, http_listeners, handler_nursery=tasks))
                log.info("serving HTTP and MCP at http://%s", http_address)
                ready(address)
                received = await _stop_signal(signals, on_hangup)
                accepting.cancel_scope.cancel()
            log.info("stopping")
            await _drain(gateway, front, http, config.server.drain_ms / 1000 if received == signal.SIGTERM else 0)
            tasks.cancel_scope.cancel()


async def _stop_signal(signals: AsyncIterator[int], on_hangup: Callable[[], None] | None) -> int:
    while (received := await anext(signals)) == signal.SIGHUP and on_hangup:
        on_hangup()
    return received


async def _drain(gateway: Gateway, front: Front, http: HttpFront, seconds: float) -> None:
    gateway.closing = True
    with trio.move_on_after(seconds):
        await front.wait_until_idle()
        await http.wait_until_idle()
    gateway.running.stop_all("The statement was stopped, because the proxy is shutting down. Connect again.")
    with trio.move_on_after(2 * GRACE_SECONDS):
        await front.wait_until_idle()
        await http.wait_until_idle()


@contextmanager
def _pools(config: Config) -> Iterator[dict[str, Pool]]:
    with ExitStack() as stack:
        yield {name: stack.enter_context(closing(Pool(source))) for name, source in config.sources.items()}


def _allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS reports a limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
