"""One client's connection: hypercorn's HTTP/1.1 on the proxy's own transport.

hypercorn's own server cannot take TLS and plain text on one port, and never gives up on a client that does not read.
"""

import math
import socket
import ssl
from contextlib import suppress

import h11
import trio
from hypercorn import events
from hypercorn.config import Config
from hypercorn.protocol.events import Event, Response
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.task_group import TaskGroup
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import AppWrapper, ConnectionState
from starlette.types import Scope

from sqlweir_proxy.transport import Disconnected, Transport

OPENING_SECONDS = 10
IDLE_SECONDS = 75  # longer than clients and load balancers keep theirs, so that they are the ones to close
WRITE_SECONDS = 60  # for a client that has stopped reading
_TLS_HANDSHAKE = b"\x16"
_UNREAD_BODY_SECONDS = 0.1
_MOST_COPIED_BYTES = 1 << 18


class Link:
    def __init__(self, connected: socket.socket) -> None:
        self._addresses = connected.getpeername()[:2], connected.getsockname()[:2]
        self._socket = connected
        self._transport = Transport(connected, 0)
        self._reading = trio.CancelScope(relative_deadline=OPENING_SECONDS)
        self._ended = False
        self._head = b""

    @property
    def host(self) -> str:
        return str(self._addresses[0][0])

    @property
    def is_confidential(self) -> bool:
        return self._transport.is_confidential

    def has_left(self) -> bool:
        return self._ended or self._transport.peer_has_left()

    async def converse(self, app: AppWrapper, config: Config, tls: ssl.SSLContext) -> None:
        """Returns once the connection is closed and its last request has ended."""
        async with TaskGroup() as requests:
            state = ConnectionState({"link": self})
            self._protocol = _Http1(
                app, config, WorkerContext(None), requests, state, False, *self._addresses, self._do
            )
            with self._reading, suppress(Disconnected, OSError, trio.ClosedResourceError):
                await trio.lowlevel.wait_readable(self._socket)
                if self._socket.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                    await self._transport.start_tls(tls)
                    self._protocol.ssl = True
                while not self._ended:
                    await self._protocol.handle(events.RawData(await self._transport.receive()))
            self.close()
            await self._protocol.handle(events.Closed())

    def close(self, farewell: bytes = b"") -> None:
        self._ended = True
        self._reading.cancel()
        self._transport.close(farewell)

    async def _do(self, event: events.Event) -> None:
        if isinstance(event, events.Updated):
            self._reading.deadline = trio.current_time() + IDLE_SECONDS if event.idle else math.inf
        elif not isinstance(event, events.RawData):
            self.close()
        elif self._protocol.body_follows:  # one write wakes the client once
            self._head = event.data
        else:
            head, self._head = self._head, b""
            for data in (head, event.data) if len(event.data) > _MOST_COPIED_BYTES else (head + event.data,):
                if data and not self._ended:
                    await self._write(data)

    async def _write(self, data: bytes) -> None:
        try:
            if not self._transport.send_now(data):
                with trio.fail_after(WRITE_SECONDS):
                    await self._transport.flush()
        except (Disconnected, trio.TooSlowError, trio.ClosedResourceError, trio.BusyResourceError):
            self.close()


def link_of(scope: Scope) -> Link:
    link: Link = scope["state"]["link"]
    return link


class _Http1(H11Protocol):
    body_follows = False

    async def stream_send(self, event: Event) -> None:
        self.body_follows = isinstance(event, Response)
        try:
            await super().stream_send(event)
        finally:
            self.body_follows = False

    async def _check_protocol(self, event: h11.Request) -> None:
        """No upgrade to HTTP/2 is taken, so a client that gives up a request always closes its connection."""

    async def _close_stream(self) -> None:
        # It queues a message behind the request's body, and would wait for ever on an app that has not read that.
        with trio.move_on_after(_UNREAD_BODY_SECONDS):
            await super()._close_stream()
        self.stream = None
