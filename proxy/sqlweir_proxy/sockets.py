"""The listening sockets. They are bound once, before any worker is forked, and listen when a worker is ready."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import trio
from msgspec import Struct

from sqlweir_proxy.settings import Address, Server, SettingError

_BACKLOG = 4096


class Port(Struct, frozen=True):
    key: str
    address: Address  # with the port that it really has
    sockets: list[socket.socket]

    def listen(self) -> list[trio.SocketListener]:
        with _blaming(self.key, self.address):
            for bound in self.sockets:
                bound.listen(_BACKLOG)
        return [trio.SocketListener(trio.socket.from_stdlib_socket(bound)) for bound in self.sockets]

    def close(self) -> None:
        for bound in self.sockets:
            bound.close()


@contextmanager
def bound_ports(server: Server) -> Iterator[dict[str, Port]]:
    """By their keys in `[server]`."""
    addresses = {"listen": server.listen, "http": server.http, "admin": server.admin}
    with ExitStack() as stack:
        ports = {key: _bind(key, address, stack) for key, address in addresses.items() if address}
        if server.socket:
            ports["listen"].sockets.append(_bind_path(server.socket, stack))
        yield ports


def _bind(key: str, address: Address, stack: ExitStack) -> Port:
    sockets, port = [], address.port
    with _blaming(key, address):
        found = socket.getaddrinfo(address.host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        for family, kind, _, _, (host, _, *rest) in dict.fromkeys(found):
            bound = stack.enter_context(socket.socket(family, kind))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            bound.bind((host, port, *rest))
            sockets.append(bound)
            port = bound.getsockname()[1]
    return Port(key, Address(address.host, port), sockets)


def _bind_path(path: Path, stack: ExitStack) -> socket.socket:
    bound = stack.enter_context(socket.socket(socket.AF_UNIX))
    with _blaming("socket", path):
        if path.is_socket() and _is_abandoned(path):
            path.unlink()
        bound.bind(os.fspath(path))
        stack.callback(path.unlink, missing_ok=True)
        path.chmod(0o666)  # as with MySQL's own, its folder decides who may reach it
    return bound


def _is_abandoned(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.connect(os.fspath(path))
        except ConnectionRefusedError:
            return True
    return False


@contextmanager
def _blaming(key: str, address: object) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise SettingError(key, f"Cannot listen on {address}: {getattr(error, 'strerror', None) or error}.") from None
