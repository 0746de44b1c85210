"""The HTTP front as one thing for the worker to run."""

import ssl

import trio

from sqlweir_proxy.answers.desk import Desk
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.http.app import build_app
from sqlweir_proxy.http.guard import Guard
from sqlweir_proxy.http.listener import Listener
from sqlweir_proxy.http.shares import Shares
from sqlweir_proxy.identity import Access
from sqlweir_proxy.jobs.service import Jobs
from sqlweir_proxy.jobs.store import JobStore
from sqlweir_proxy.mcp.endpoint import McpEndpoint
from sqlweir_proxy.monitor import Monitor
from sqlweir_proxy.settings import Server

_POLL_SECONDS = 0.01


class HttpFront:
    def __init__(
        self,
        gateway: Gateway,
        access: Access,
        store: JobStore,
        server: Server,
        tls: ssl.SSLContext,
        monitor: Monitor,
        capacity: int,
    ) -> None:
        desk = Desk(gateway)
        self._jobs = Jobs(desk, store, server.job_retention_seconds)
        self._mcp = McpEndpoint(desk)
        routes = build_app(desk, self._jobs, self._mcp, monitor)
        if capacity < server.max_queue + server.concurrency:  # otherwise the queue refuses a flood in time
            routes = Shares(routes, capacity)
        app = Guard(routes, access, server)
        self._listener = Listener(app, tls, capacity)
        self.cut_off = app.cut_off
        self.serve = self._listener.serve

    async def run(self) -> None:
        """The work that belongs to no connection."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._jobs.runner.run)
            nursery.start_soon(self._mcp.run)

    async def wait_until_idle(self) -> None:
        while not (self._listener.is_idle and self._jobs.runner.is_idle):  # noqa: ASYNC110
            await trio.sleep(_POLL_SECONDS)
