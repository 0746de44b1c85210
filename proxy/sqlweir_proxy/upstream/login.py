"""Reaches a source and logs in."""

import socket
import ssl
from pathlib import Path

import trio

from sqlweir_proxy.settings import Address, Source
from sqlweir_proxy.transport import Disconnected, Transport
from sqlweir_proxy.wire import auth
from sqlweir_proxy.wire.constants import EOF_MARK, ERROR_MARK, OK_MARK, UTF8MB4_COLLATION, Capability
from sqlweir_proxy.wire.handshake import AuthSwitch, Greeting, Login, tls_request
from sqlweir_proxy.wire.primitives import ProtocolError
from sqlweir_proxy.wire.responses import ServerError

_MAX_MESSAGE_BYTES = 1 << 24  # of anything but a result's rows
_CAPABILITIES = (
    Capability.LONG_PASSWORD
    | Capability.LONG_FLAG
    | Capability.PROTOCOL_41
    | Capability.TRANSACTIONS
    | Capability.SECURE_CONNECTION
    | Capability.PLUGIN_AUTH
    | Capability.PLUGIN_AUTH_LENENC_DATA
    | Capability.DEPRECATE_EOF
)


async def log_in(source: Source, tls: ssl.SSLContext | None) -> Transport:
    password = source.password.read()
    transport = Transport(await _reach(source.address), _MAX_MESSAGE_BYTES, brings_results=True)
    try:
        greeting = Greeting.decode(await read_reply(transport))
        capabilities = _CAPABILITIES | Capability.SSL if tls else _CAPABILITIES
        if capabilities not in greeting.capabilities:
            raise ProtocolError("the server lacks TLS, or is no MySQL 8")
        if tls and isinstance(source.address, Address):
            await transport.send_messages(tls_request(capabilities, UTF8MB4_COLLATION))
            await transport.start_tls(tls, source.address.host)
        plugin = greeting.plugin if greeting.plugin in auth.PROOF_BYTES else auth.SHA2_PLUGIN
        proof = auth.prove(plugin, password, greeting.nonce)
        await transport.send_messages(
            Login(capabilities, UTF8MB4_COLLATION, source.user.encode(), proof, plugin).encode()
        )
        await _finish_login(transport, password, greeting.nonce)
    except BaseException as error:
        transport.close()
        if isinstance(error, ServerError):  # a login's error quotes no data, so the log may have its text
            raise Disconnected(f"{error}: {error.text.decode(errors='replace')}") from None
        raise
    return transport


async def read_reply(transport: Transport) -> bytes:
    reply = await transport.read_message()
    if not reply:
        raise ProtocolError("a reply is empty")
    if reply[0] == ERROR_MARK:
        raise ServerError.decode(reply)
    return reply


async def _reach(address: Address | Path) -> socket.socket:
    try:
        if isinstance(address, Path):
            stream = await trio.open_unix_socket(address)
        else:
            stream = await trio.open_tcp_stream(address.host, address.port)
    except OSError as error:
        raise Disconnected(error) from None
    return socket.socket(fileno=stream.socket.detach())


async def _finish_login(transport: Transport, password: bytes, nonce: bytes) -> None:
    while (reply := await read_reply(transport))[0] != OK_MARK:
        if reply[0] == EOF_MARK:
            switch = AuthSwitch.decode(reply)
            nonce = switch.nonce
            await transport.send_messages(_answer_switch(switch, password, transport.is_confidential))
        elif reply == auth.FULL_AUTH_NEEDED and transport.is_confidential:
            await transport.send_messages(password + b"\0")
        elif reply == auth.FULL_AUTH_NEEDED:
            await transport.send_messages(auth.PUBLIC_KEY_REQUEST)
            public_key = (await read_reply(transport))[1:]
            await transport.send_messages(auth.encrypt_password(password, nonce, public_key))
        elif reply != auth.FAST_AUTH_SUCCEEDED:
            raise ProtocolError("the login took an unknown turn")


def _answer_switch(switch: AuthSwitch, password: bytes, confidential: bool) -> bytes:
    if switch.plugin in auth.PROOF_BYTES:
        return auth.prove(switch.plugin, password, switch.nonce)
    if switch.plugin in auth.CLEAR_PLUGINS and confidential:
        return password + b"\0"
    raise ProtocolError("the account's way of logging in is unknown, or needs TLS")
