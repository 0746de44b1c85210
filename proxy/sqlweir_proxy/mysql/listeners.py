"""The listening sockets."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import trio

from sqlweir_proxy.settings import Address, Server, SettingError

_BACKLOG = 4096


@asynccontextmanager
async def listening(server: Server) -> AsyncIterator[tuple[list[trio.SocketListener], Address]]:
    """The listeners, and the TCP address with the port that it really has."""
    async with AsyncExitStack() as stack:
        listeners = []
        if server.socket:
            listeners.append(await stack.enter_async_context(_listen_on_path(server.socket)))
            stack.callback(server.socket.unlink, missing_ok=True)
        try:
            on_tcp = await trio.open_tcp_listeners(server.listen.port, host=server.listen.host, backlog=_BACKLOG)
        except OSError as error:
            raise SettingError("listen", f"Cannot listen on {server.listen}: {error.strerror}.") from None
        listeners += [await stack.enter_async_context(listener) for listener in on_tcp]
        yield listeners, Address(server.listen.host, on_tcp[0].socket.getsockname()[1])


def _listen_on_path(path: Path) -> trio.SocketListener:
    listener = socket.socket(socket.AF_UNIX)
    try:
        if path.is_socket() and _is_abandoned(path):
            path.unlink()
        listener.bind(os.fspath(path))
        listener.listen(_BACKLOG)
    except OSError as error:
        listener.close()
        raise SettingError("socket", f"Cannot listen on {path}: {error.strerror or error}.") from None
    return trio.SocketListener(trio.socket.from_stdlib_socket(listener))


def _is_abandoned(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(os.fspath(path))
        except ConnectionRefusedError:
            return True
    return False
