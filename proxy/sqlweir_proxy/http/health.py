"""`/healthz`, `/readyz` and `/metrics`: beside the other routes, and alone on the admin listener."""

import ssl
from http import HTTPStatus

import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from sqlweir_proxy.http.listener import Listener
from sqlweir_proxy.http.replies import reply
from sqlweir_proxy.monitor import Monitor

PROBE_PATHS = ("/healthz", "/readyz")
METRICS_PATH = "/metrics"


def health_routes(monitor: Monitor) -> list[Route]:
    async def alive(_: Request) -> Response:
        return reply({"alive": True})

    async def ready(_: Request) -> Response:
        checks = await monitor.readiness()
        is_ready = all(checks.values())
        return reply({"ready": is_ready, **checks}, HTTPStatus.OK if is_ready else HTTPStatus.SERVICE_UNAVAILABLE)

    async def metrics(_: Request) -> Response:
        return Response(monitor.exposition(), media_type="text/plain; version=0.0.4")

    return [Route("/healthz", alive), Route("/readyz", ready), Route(METRICS_PATH, metrics)]


async def serve_admin(
    monitor: Monitor, tls: ssl.SSLContext, listeners: list[trio.SocketListener], capacity: int
) -> None:
    """It asks for neither TLS nor a login, which probes cannot give, and so it serves nothing else."""
    admin = Listener(Router(health_routes(monitor), redirect_slashes=False), tls, capacity)
    await trio.serve_listeners(admin.serve, listeners)
