"""Serves an ASGI app. One port takes both TLS and plain text, as the MySQL listener's does."""

import socket
import ssl
from functools import partial

import trio
from starlette.types import ASGIApp, Receive, Scope, Send

from sqlweir_proxy.http.link import Link, link_of
from sqlweir_proxy.logs import log_fault

_FULL = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\nretry-after: 1\r\n\r\n"


class Listener:
    def __init__(self, app: ASGIApp, tls: ssl.SSLContext, max_connections: int) -> None:
        self._app = app
        self._tls = tls
        self._max_connections = max_connections
        self._links: set[Link] = set()
        self._idle: dict[Link, None] = {}  # the longest idle first. See `engage`.
        self._answering = 0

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
            if not self._idle:
                return link.close(_FULL)
            self._drop(next(iter(self._idle)))  # or one tenant's idle connections could keep the others out
        self._links.add(link)
        self._idle[link] = None
        try:
            await link.converse(self._answer, self._tls)
        except Exception as error:
            log_fault("serving an HTTP connection", error)
        finally:
            self._drop(link)

    def _drop(self, link: Link) -> None:
        self._links.discard(link)
        self._idle.pop(link, None)
        link.close()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        link = link_of(scope)
        self._put_last(link)
        scope["state"]["engage"] = partial(self._idle.pop, link, None)
        self._answering += 1
        try:
            await self._app(scope, receive, send)
        except Exception as error:
            log_fault("answering an HTTP request", error)
        finally:
            self._answering -= 1
            self._put_last(link)

    def _put_last(self, link: Link) -> None:
        self._idle.pop(link, None)
        if link in self._links:
            self._idle[link] = None


def engage(scope: Scope) -> None:
    """A connection counts as idle until a user's request is whole, or slow strangers could keep users out."""
    scope["state"]["engage"]()
