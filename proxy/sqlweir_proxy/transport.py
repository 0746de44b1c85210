"""A non-blocking socket on trio, with MySQL's packets and its upgrade to TLS.

It waits for readiness and then calls the socket itself: trio's streams would cost a third more for each query.
"""

import select
import socket
import ssl
from contextlib import suppress

import trio
from trio.lowlevel import wait_writable

from sqlweir_proxy.cores import shares_core
from sqlweir_proxy.direct import in_task
from sqlweir_proxy.readiness import ReadWaiter
from sqlweir_proxy.wire.framing import Framer

READ_BYTES = 120 * 1024  # more than a TLS record, so that OpenSSL keeps nothing back; less than malloc's mmap threshold
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_HANG_UP = select.POLLHUP | getattr(select, "POLLRDHUP", 0)
_KEEPALIVE_IDLE_SECONDS = 60


class Disconnected(Exception):
    """The peer has gone, or the connection has failed."""


class Transport:
    __slots__ = ("_descriptor", "_socket", "_unsent", "_waiter", "framer", "readable")

    def __init__(self, connected: socket.socket, max_message: int, *, brings_results: bool = False) -> None:
        connected.setblocking(False)
        if connected.family != socket.AF_UNIX:
            _tune(connected)
        self.framer = Framer(max_message)
        self._socket = connected
        self._descriptor = connected.fileno()
        self._waiter = ReadWaiter(self._descriptor, brings_results)
        self.readable = self._waiter.wait
        self._unsent: bytes | memoryview = b""

    @property
    def is_confidential(self) -> bool:
        return isinstance(self._socket, ssl.SSLSocket) or self._socket.family == socket.AF_UNIX

    @property
    def tls_in_use(self) -> tuple[str, str]:
        """The version and the cipher, or two empty texts."""
        if isinstance(self._socket, ssl.SSLSocket) and (cipher := self._socket.cipher()):
            return self._socket.version() or "", cipher[0]
        return "", ""

    @property
    def kept_bytes(self) -> int:
        """What stays in memory until `flush` has ended."""
        return memoryview(memoryview(self._unsent).obj).nbytes

    def receive_now(self, limit: int = READ_BYTES) -> bytes:
        """What has come, which may be nothing even after `readable`."""
        try:
            data = self._socket.recv(limit)
        except _WOULD_BLOCK:
            return b""
        except OSError as error:
            raise Disconnected(error) from None
        if not data:
            raise Disconnected("the connection was closed")
        return data

    async def receive(self, limit: int = READ_BYTES) -> bytes:
        while True:
            await self.readable()
            if data := self.receive_now(limit):
                return data

    async def read_message(self) -> bytes:
        framer = self.framer
        if framer.buffer and (message := framer.receive()) is not None:
            await in_task(trio.lowlevel.checkpoint())  # a peer that pipelines must not starve the others
            return message
        while True:
            await self.readable()
            if (message := framer.receive(self.receive_now())) is not None:
                return message

    async def read_message_exactly(self) -> bytes:
        """Leaves what follows in the socket, since it may be the start of TLS."""
        while (message := self.framer.receive(await self.receive(min(self.framer.missing, READ_BYTES)))) is None:
            pass
        return message

    def send_now(self, data: bytes | bytearray | memoryview) -> bool:
        """Sends what the socket takes, and tells whether that was all. The rest waits for `flush`."""
        if self._unsent:
            data, self._unsent = b"".join((self._unsent, data)), b""
        try:
            sent = self._socket.send(data)
        except _WOULD_BLOCK:
            sent = 0
        except OSError as error:
            raise Disconnected(error) from None
        if sent == len(data):
            return True
        self._unsent = memoryview(data)[sent:]
        return False

    async def flush(self) -> None:
        """If this is cancelled, the rest still goes before any later data, so no packet is torn."""
        while self._unsent:
            await in_task(wait_writable(self._descriptor))
            rest, self._unsent = self._unsent, b""
            self.send_now(rest)

    async def send_messages(self, *messages: bytes) -> None:
        if not self.send_now(self.framer.frame(*messages)):
            await self.flush()

    async def start_tls(self, context: ssl.SSLContext, server_hostname: str | None = None) -> None:
        """As the client of `server_hostname` or, without one, as the server."""
        self._waiter.close()  # `wrap_socket` closes the socket if it fails
        try:
            self._socket = secured = context.wrap_socket(
                self._socket, server_hostname is None, do_handshake_on_connect=False, server_hostname=server_hostname
            )
            while True:
                try:
                    return secured.do_handshake()
                except ssl.SSLWantReadError:
                    await self.readable()
                except ssl.SSLWantWriteError:
                    await wait_writable(self._descriptor)
        except OSError as error:
            raise Disconnected(error) from None

    def peer_has_left(self) -> bool:
        """Whether the peer has closed its end, even if what it sent before is still unread."""
        poll = select.poll()
        poll.register(self._descriptor, _HANG_UP)
        return bool(poll.poll(0))

    def peer_shares_core(self) -> bool:
        return shares_core(self._socket)

    def close(self, farewell: bytes = b"") -> None:
        if self._socket.fileno() != -1:
            if farewell:
                with suppress(Disconnected):
                    self.send_now(farewell)
            self._waiter.close()
            with suppress(RuntimeError):  # trio has ended, and so has every wait
                trio.lowlevel.notify_closing(self._descriptor)
            self._socket.close()


def _tune(connected: socket.socket) -> None:
    with suppress(OSError):  # the peer may have gone already
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_IDLE_SECONDS)
