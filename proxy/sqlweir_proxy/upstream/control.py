"""Sends kills, on connections that run nothing else."""

import ssl
from contextlib import suppress
from typing import Literal

import trio

from sqlweir_proxy.settings import SettingError, Source
from sqlweir_proxy.transport import Disconnected
from sqlweir_proxy.upstream.connection import Connection, Identity
from sqlweir_proxy.wire.primitives import ProtocolError
from sqlweir_proxy.wire.responses import ServerError

# An OSError is this process's own want, as of descriptors. That passes too, so it must end no task.
UPSTREAM_FAILURES = (Disconnected, ProtocolError, ServerError, SettingError, OSError)

_UNKNOWN_THREAD = 1094
_RETRY_SECONDS = 0.01
_STAND_BY_SECONDS = 1
_RENEW_SECONDS = 30
_MAX_SERVERS = 16


class Control:
    def __init__(self, source: Source, tls: ssl.SSLContext | None) -> None:
        self._source = source
        self._tls = tls
        self._connections: dict[str, Connection] = {}  # by server: one address can lead to several
        self._turn = trio.Lock()
        self._is_closed = False
        self.unanswered = 0  # kills that were sent, and may yet arrive

    async def keep_standing_by(self) -> None:
        """The server ends an idle connection after its `wait_timeout`, and at a restart."""
        while not self._is_closed:
            await self.stand_by()
            await trio.sleep(_RENEW_SECONDS)
        self.close()  # it may have been connecting when it was closed

    async def stand_by(self) -> None:
        """Connects ahead of need, so that a kill finds a connection even when the server takes no more."""
        with trio.move_on_after(_STAND_BY_SECONDS), suppress(*UPSTREAM_FAILURES):
            async with self._turn:
                self._drop_ended()
                if not self._connections:
                    await self._connect()

    async def _connect(self) -> None:
        connection = await Connection.open(self._source, self._tls)
        server = connection.identity.server
        if server in self._connections or len(self._connections) == _MAX_SERVERS:
            self._drop(server if server in self._connections else next(iter(self._connections)))
        self._connections[server] = connection

    async def kill(self, victim: Identity, what: Literal["QUERY", "CONNECTION"]) -> bool:
        """True once the kill is acknowledged; False once the victim's server says that its thread is gone.

        It tries until it is cancelled.
        """
        while (is_there := await self.try_kill(victim, what)) is None:  # noqa: ASYNC110
            await trio.sleep(_RETRY_SECONDS)
        return is_there

    async def try_kill(self, victim: Identity, what: Literal["QUERY", "CONNECTION"]) -> bool | None:
        """None if the victim's server was not reached."""
        with suppress(*UPSTREAM_FAILURES):
            async with self._turn:
                self._drop_ended()
                if victim.server not in self._connections:
                    await self._connect()
                if victim.server in self._connections:
                    return await self._send(victim, what)
        return None

    def another(self) -> "Control":
        return Control(self._source, self._tls)

    def close(self) -> None:
        self._is_closed = True
        for server in list(self._connections):
            self._drop(server)

    async def _send(self, victim: Identity, what: str) -> bool:
        try:
            # The server looks the thread up by its lock, so no other server, and no later thread, can be hit.
            await self._connections[victim.server].ask(f"KILL {what} IS_USED_LOCK('{victim.lock}')".encode())
        except BaseException as error:
            if isinstance(error, ServerError) and error.code == _UNKNOWN_THREAD:
                return False
            self.unanswered += 1
            self._drop(victim.server)
            raise
        return True

    def _drop_ended(self) -> None:
        for server, connection in list(self._connections.items()):
            if connection.transport.peer_has_left():
                self._drop(server)

    def _drop(self, server: str) -> None:
        self._connections.pop(server).close()
