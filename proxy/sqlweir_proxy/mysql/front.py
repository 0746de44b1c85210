"""One client's connection from accept to close. Whatever goes wrong in it ends that connection only."""

import socket
from contextlib import suppress

import trio

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session import Client, Session
from sqlweir_policy.sql.charsets import CODECS
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.logs import log, log_fault
from sqlweir_proxy.mysql.conversation import Conversation
from sqlweir_proxy.mysql.login import Door
from sqlweir_proxy.mysql.peers import Peer, Peers
from sqlweir_proxy.mysql.replies import Replies, encodings_of, error_message
from sqlweir_proxy.settings import LOCAL_HOST
from sqlweir_proxy.transport import Disconnected, Transport
from sqlweir_proxy.wire import responses
from sqlweir_proxy.wire.constants import Capability, Command
from sqlweir_proxy.wire.handshake import Login
from sqlweir_proxy.wire.primitives import ProtocolError

LOGIN_SECONDS = 10
MAX_LOGIN_BYTES = 1 << 17  # connection attributes alone may take 64 KiB
_POLL_SECONDS = 0.01


class Front:
    def __init__(self, gateway: Gateway, door: Door, max_connections: int) -> None:
        self._gateway = gateway
        self._door = door
        self._max_connections = max_connections
        self._peers = Peers(gateway.running)
        self._encodings = encodings_of(gateway.schema)

    async def serve(self, stream: trio.SocketStream) -> None:
        connected = socket.socket(fileno=stream.socket.detach())
        transport = Transport(connected, MAX_LOGIN_BYTES)
        if len(self._peers) >= self._max_connections:
            full = Refusal(Reason.BUSY, "The proxy has too many connections. Close some, or try again shortly.")
            return transport.close(transport.framer.frame(responses.error(1040, None, str(full).encode())))
        peer = self._peers.add(_host_of(connected))
        refusal = None
        try:
            with peer.scope:
                await self._converse(transport, peer)
        except Refusal as error:
            refusal = error
        except ProtocolError as error:
            log.debug("closed connection %d: %s", peer.id, error)
            refusal = Refusal(Reason.SYNTAX, f"The protocol was broken: {error}. Connect again.", 1835, "HY000")
        except (Disconnected, trio.TooSlowError):
            pass
        except Exception as error:
            log_fault("serving a connection", error)
        finally:
            self._peers.remove(peer)
            transport.close(transport.framer.frame(error_message(refusal)) if refusal else b"")

    async def wait_until_idle(self) -> None:
        while self._peers.answering:  # noqa: ASYNC110  (an event would cost every statement something)
            await trio.sleep(_POLL_SECONDS)

    async def _converse(self, transport: Transport, peer: Peer) -> None:
        with trio.fail_after(LOGIN_SECONDS):
            version = self._gateway.schema.variables["version"]
            login, nonce = await self._door.greet(transport, peer.host, peer.id, version)
            conversation = await self._log_in(transport, peer, login, nonce, afresh=False)
        while (last := await conversation.run())[0] == Command.CHANGE_USER:
            # Should this login fail, the connection closes: nothing of the former user's is left to use.
            peer.session, transport.framer.max_message = None, MAX_LOGIN_BYTES
            login = Login.decode_change_user(last, login)
            with trio.fail_after(LOGIN_SECONDS):
                conversation = await self._log_in(transport, peer, login, nonce, afresh=True)

    async def _log_in(
        self, transport: Transport, peer: Peer, login: Login, nonce: bytes, *, afresh: bool
    ) -> Conversation:
        principal = await self._door.authenticate(transport, login, nonce, afresh=afresh)
        gateway = self._gateway
        ignore_space = Capability.IGNORE_SPACE in login.capabilities
        client = Client(peer.id, peer.host, login.collation, ignore_space, *transport.tls_in_use)
        session = Session(principal, gateway.schema, client, gateway.budget(principal))
        if login.database:
            database = login.database.decode(CODECS[session.settings.client_charset], "surrogateescape")
            session.use(database, gateway.catalog.view(principal.role))
        peer.session = session
        replies = Replies(transport, session, self._encodings, Capability.DEPRECATE_EOF in login.capabilities)
        replies.ok()
        return Conversation(transport, session, replies, gateway, self._peers, peer)


def _host_of(connected: socket.socket) -> str:
    if connected.family == socket.AF_UNIX:
        return LOCAL_HOST
    with suppress(OSError):
        return str(connected.getpeername()[0])
    return "0.0.0.0"  # it has left already, and is not local
