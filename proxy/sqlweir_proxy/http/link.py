"""One client's connection: h11's HTTP/1.1 between the proxy's own transport and an ASGI app.

The app runs in the connection's own task. The ASGI servers for trio start a task for each request, which costs more
than a query, and cannot take TLS and plain text on one port. No upgrade is taken, so a client that gives up a request
always closes its connection.
"""

import math
import socket
import ssl
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from time import time
from urllib.parse import unquote

import h11
import trio
from starlette.types import ASGIApp, Message, Scope

from sqlweir_proxy.transport import READ_BYTES, Disconnected, Transport

OPENING_SECONDS = 10
IDLE_SECONDS = 75  # longer than clients and load balancers keep theirs, so that they are the ones to close
WRITE_SECONDS = 60  # for a client that has stopped reading
_TLS_HANDSHAKE = b"\x16"
_MOST_COPIED_BYTES = 1 << 18
_GONE = (Disconnected, OSError, trio.ClosedResourceError, trio.BusyResourceError, trio.TooSlowError)


class Link:
    def __init__(self, connected: socket.socket) -> None:
        self._client, self._server = connected.getpeername()[:2], connected.getsockname()[:2]
        self._socket = connected
        self._transport = Transport(connected, 0)
        self._http = h11.Connection(h11.SERVER)
        self._ended = False
        self._wants_body = True  # of the answer; a HEAD request does not
        self._head = b""  # of the answer. It waits for the body, since one write wakes the client once.
        self._watching: trio.CancelScope | None = None

    @property
    def host(self) -> str:
        return str(self._client[0])

    @property
    def is_confidential(self) -> bool:
        return self._transport.is_confidential

    def has_left(self) -> bool:
        return self._ended or self._transport.peer_has_left()

    async def converse(self, app: ASGIApp, tls: ssl.SSLContext) -> None:
        """Returns when the connection is of no more use, and its last request has ended."""
        try:
            with trio.move_on_after(OPENING_SECONDS) as waiting:  # for a request
                await trio.lowlevel.wait_readable(self._socket)
                if self._socket.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                    await self._transport.start_tls(tls)
                while isinstance(request := await self._next_event(), h11.Request) and not waiting.cancel_called:
                    waiting.deadline, self._wants_body = math.inf, request.method != b"HEAD"
                    await app(self._scope_of(request), self._receive, self._send)
                    if not await self._start_next_cycle():
                        # The client gets this status only if the app has sent none.
                        return await self._fail(HTTPStatus.INTERNAL_SERVER_ERROR)
                    waiting.relative_deadline = IDLE_SECONDS
        except h11.RemoteProtocolError as error:
            await self._fail(error.error_status_hint)
        except _GONE:
            pass

    def close(self, farewell: bytes = b"") -> None:
        self._ended = True
        self._transport.close(farewell)

    def _scope_of(self, request: h11.Request) -> Scope:
        path, _, query = request.target.partition(b"?")
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.1"},
            "http_version": request.http_version.decode(),
            "method": request.method.decode(),
            "scheme": "https" if self.is_confidential else "http",
            "path": unquote(path.decode()),
            "raw_path": path,
            "query_string": query,
            "root_path": "",
            "headers": [(name.lower(), value) for name, value in request.headers.raw_items()],
            "client": self._client,
            "server": self._server,
            "state": {"link": self},
        }

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if self._http.they_are_waiting_for_100_continue:
                await self._write(self._http.send(h11.InformationalResponse(status_code=100, headers=[])))
            if self._ended:
                raise Disconnected("the proxy has closed the connection")
            self._http.receive_data(await self._transport.receive())
        return event

    async def _start_next_cycle(self) -> bool:
        """Whether the connection can take another request."""
        http = self._http
        if http.their_state is h11.SEND_BODY:  # the app has not asked for a body, and there may be none
            http.next_event()
        if self._ended or http.our_state is not h11.DONE or http.their_state is not h11.DONE:
            return False
        http.start_next_cycle()
        if http.trailing_data[0]:
            await trio.lowlevel.checkpoint()  # a client that pipelines must not starve the others
        return True

    async def _receive(self) -> Message:
        try:
            if self._http.their_state is h11.SEND_BODY:
                event = await self._next_event()
                if isinstance(event, h11.Data):
                    return {"type": "http.request", "body": bytes(event.data), "more_body": True}
                return {"type": "http.request", "body": b"", "more_body": False}
            await self._watch()
        except h11.RemoteProtocolError as error:
            await self._fail(error.error_status_hint)
        except _GONE:
            self.close()
        return {"type": "http.disconnect"}

    async def _watch(self) -> None:
        """Until the answer is whole. It raises if the client leaves."""
        with trio.CancelScope() as self._watching:
            while not self._ended and self._http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
                if len(self._http.trailing_data[0]) > READ_BYTES:
                    raise Disconnected("too much was sent ahead")
                self._http.receive_data(await self._transport.receive())

    async def _send(self, message: Message) -> None:
        if self._ended:
            return
        if message["type"] == "http.response.start":
            headers = [*message.get("headers", ()), (b"date", _date(int(time())))]
            self._head = self._http.send(h11.Response(status_code=message["status"], headers=headers))
            return
        pieces, self._head = [self._head], b""
        body = message.get("body", b"") if self._wants_body else b""
        if body:
            pieces += self._http.send_with_data_passthrough(h11.Data(data=body)) or ()
        if not message.get("more_body"):
            pieces.append(self._http.send(h11.EndOfMessage()))
        for data in pieces if len(body) > _MOST_COPIED_BYTES else [b"".join(pieces)]:
            await self._write(data)
        if self._watching and not message.get("more_body"):
            self._watching.cancel()
            self._watching = None

    async def _fail(self, status: int) -> None:
        """Closes the connection, with this status if no answer has begun."""
        if not self._ended and self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            headers = [(b"content-length", b"0"), (b"connection", b"close")]
            await self._write(self._http.send(h11.Response(status_code=status, headers=headers)))
        self.close()

    async def _write(self, data: bytes) -> None:
        try:
            if data and not self._ended and not self._transport.send_now(data):
                with trio.fail_after(WRITE_SECONDS):
                    await self._transport.flush()
        except _GONE:
            self.close()


def link_of(scope: Scope) -> Link:
    link: Link = scope["state"]["link"]
    return link


@lru_cache(1)
def _date(second: int) -> bytes:
    return formatdate(second, usegmt=True).encode()
