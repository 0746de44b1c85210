"""Serves an ASGI app with hypercorn. One port takes both TLS and plain text, as the MySQL listener's does."""

import math
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Self, cast

import trio
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from starlette.types import ASGIApp, Receive, Scope, Send

from sqlweir_proxy.logs import log, log_fault
from sqlweir_proxy.settings import Address, SettingError
from sqlweir_proxy.transport import Disconnected, Transport

OPENING_SECONDS = 10
IDLE_SECONDS = 75  # longer than clients and load balancers keep theirs, so that they are the ones to close
WRITE_SECONDS = 60  # for a client that has stopped reading
_BACKLOG = 4096
_TLS_HANDSHAKE = b"\x16"
_FULL = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\nretry-after: 1\r\n\r\n"


class Link:
    """One client's connection. To hypercorn it is a stream and its socket; an app gets it from `link_of`."""

    def __init__(self, connected: socket.socket) -> None:
        self.context = WorkerContext(None)
        self.family = connected.family
        self._addresses = connected.getpeername(), connected.getsockname()
        self._socket = connected
        self._transport = Transport(connected, 0)
        self._ended = False
        self._unblocked: trio.Event | None = None

    @property
    def host(self) -> str:
        return str(self._addresses[0][0])

    @property
    def is_confidential(self) -> bool:
        return self._transport.is_confidential

    def has_left(self) -> bool:
        return self._ended or self._transport.peer_has_left()

    async def open(self, tls: ssl.SSLContext) -> None:
        await trio.lowlevel.wait_readable(self._socket)
        if self._socket.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
            await self._transport.start_tls(tls)

    def close(self, farewell: bytes = b"") -> None:
        self._ended = True
        self._transport.close(farewell)

    # What hypercorn calls.

    @property
    def socket(self) -> Self:
        return self

    def getpeername(self) -> object:
        return self._addresses[0]

    def getsockname(self) -> object:
        return self._addresses[1]

    async def receive_some(self, _: int) -> bytes:
        if self._unblocked:  # a client that does not read is not read from
            await self._unblocked.wait()
        if not self._ended:
            with suppress(Disconnected, trio.ClosedResourceError):
                return await self._transport.receive()
        await self.aclose()
        return b""

    async def send_all(self, data: bytes) -> None:
        with suppress(Disconnected, trio.ClosedResourceError, trio.TooSlowError):
            if not self._ended:
                return None if not data or self._transport.send_now(data) else await self._finish_sending()
        self.close()
        raise trio.BrokenResourceError

    async def aclose(self) -> None:
        self.close()
        await self.context.terminated.set()  # or hypercorn would wait for the idle time to end

    async def _finish_sending(self) -> None:
        self._unblocked = unblocked = trio.Event()
        try:
            with trio.fail_after(WRITE_SECONDS):
                await self._transport.flush()
        finally:
            self._unblocked = None
            unblocked.set()


def link_of(scope: Scope) -> Link:
    link: Link = scope["state"]["link"]
    return link


class Listener:
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext, max_connections: int) -> None:
        self._app = app
        self._tls = tls
        self._max_connections = max_connections
        self._links: set[Link] = set()
        self._answering = 0
        self._config = config = Config()
        config.errorlog = log
        config.include_server_header = False
        config.keep_alive_timeout = IDLE_SECONDS
        config.keep_alive_max_requests = 1 << 62
        # With a bound, hypercorn waits for ever on an app that answers without reading the whole body.
        config.max_app_queue_size = cast(int, math.inf)

    @property
    def is_idle(self) -> bool:
        return not self._answering

    async def serve(self, stream: trio.SocketStream) -> None:
        """Whatever goes wrong in a connection ends that connection only."""
        connected = socket.socket(fileno=stream.socket.detach())
        try:
            link = Link(connected)
        except OSError:
            return connected.close()
        if len(self._links) >= self._max_connections:
            return link.close(_FULL)
        self._links.add(link)
        try:
            with trio.fail_after(OPENING_SECONDS):
                await link.open(self._tls)
            parts: tuple[Any, ...] = self._answer, self._config, link.context, {"link": link}, link
            await TCPServer(*parts).run()
        except (Disconnected, OSError, trio.TooSlowError, trio.ClosedResourceError):
            pass
        except Exception as error:
            log.debug("closed an HTTP connection: %s", type(error).__name__)
        finally:
            self._links.remove(link)
            link.close()

    def close(self) -> None:
        """hypercorn shields its writes from cancellation, so only this frees those to a client that does not read."""
        for link in self._links:
            link.close()

    async def _answer(self, scope: Scope, receive: Receive, send: Send, *_: object) -> None:
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        self._answering += 1
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            log_fault("answering an HTTP request", error)
        finally:
            self._answering -= 1


@asynccontextmanager
async def listening_on(key: str, address: Address) -> AsyncIterator[tuple[list[trio.SocketListener], Address]]:
    """The listeners, and the address with the port that it really has."""
    try:
        listeners = await trio.open_tcp_listeners(address.port, host=address.host, backlog=_BACKLOG)
    except OSError as error:
        raise SettingError(key, f"Cannot listen on {address}: {error.strerror}.") from None
    async with AsyncExitStack() as stack:
        for listener in listeners:
            await stack.enter_async_context(listener)
        yield listeners, Address(address.host, listeners[0].socket.getsockname()[1])
