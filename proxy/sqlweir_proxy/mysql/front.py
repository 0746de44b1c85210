"""One client's connection from accept to close. Whatever goes wrong in it ends that connection only."""

import socket
from contextlib import suppress

import trio

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session import Client, Session
from sqlweir_policy.sql.charsets import CODECS
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.identity import Access
from sqlweir_proxy.logs import log, log_fault
from sqlweir_proxy.mysql.conversation import Conversation
from sqlweir_proxy.mysql.login import Door
from sqlweir_proxy.mysql.peers import Peer, Peers, too_many_connections
from sqlweir_proxy.mysql.replies import Replies, encodings_of, error_message
from sqlweir_proxy.settings import LOCAL_HOST
from sqlweir_proxy.state.fleet import Fleet
from sqlweir_proxy.state.revocations import Revocation, revocations_against
from sqlweir_proxy.transport import Disconnected, Transport
from sqlweir_proxy.wire import responses
from sqlweir_proxy.wire.constants import Capability, Command
from sqlweir_proxy.wire.handshake import Login
from sqlweir_proxy.wire.primitives import ProtocolError

LOGIN_SECONDS = 10
MAX_LOGIN_BYTES = 1 << 17  # connection attributes alone may take 64 KiB
_POLL_SECONDS = 0.01


class Front:
    def __init__(self, gateway: Gateway, door: Door, capacity: int, buffer_bytes: int, fleet: Fleet | None) -> None:
        self._gateway = gateway
        self._door = door
        self._peers = Peers(gateway.running, capacity, buffer_bytes, fleet)
        self._encodings = encodings_of(gateway.schema)

    async def serve(self, stream: trio.SocketStream) -> None:
        connected = socket.socket(fileno=stream.socket.detach())
        transport = Transport(connected, MAX_LOGIN_BYTES)
        if (peer := self._peers.add(_host_of(connected))) is None:
            full = too_many_connections()
            return transport.close(transport.framer.frame(responses.error(full.code, None, str(full).encode())))
        refusal = None
        try:
            with peer.scope:
                await self._converse(transport, peer)
        except Refusal as error:
            refusal = error.copy()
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

    def follow(self, access: Access) -> None:
        self._peers.follow(access)
        self._encodings = encodings_of(self._gateway.schema)

    def connections(self, revocation: Revocation) -> list[int]:
        logged_in = ((peer.id, peer.session.principal) for peer in self._peers if peer.session)
        return [id_ for id_, principal in logged_in if revocation in revocations_against(principal)]

    async def wait_until_idle(self) -> None:
        while self._peers.answering:  # noqa: ASYNC110  (an event would cost every statement something)
            await trio.sleep(_POLL_SECONDS)

    async def _converse(self, transport: Transport, peer: Peer) -> None:
        with trio.fail_after(LOGIN_SECONDS):
            version = self._gateway.schema.variables["version"]
            login, nonce = await self._door.greet(transport, peer.host, peer.id, version)
            conversation = await self._log_in(transport, peer, login, nonce, changes_user=False)
        while (last := await conversation.run())[0] == Command.CHANGE_USER:
            # Should this login fail, the connection closes: nothing of the former user's is left to use.
            self._peers.log_out(peer)
            transport.framer.max_message = MAX_LOGIN_BYTES
            if len(last) > MAX_LOGIN_BYTES:
                raise ProtocolError("a login is too large")
            login = Login.decode_change_user(last, login)
            with trio.fail_after(LOGIN_SECONDS):
                conversation = await self._log_in(transport, peer, login, nonce, changes_user=True)

    async def _log_in(
        self, transport: Transport, peer: Peer, login: Login, nonce: bytes, *, changes_user: bool
    ) -> Conversation:
        credential = await self._door.authenticate(transport, peer.host, login, nonce, changes_user=changes_user)
        gateway, principal = self._gateway, credential.principal
        ignore_space = Capability.IGNORE_SPACE in login.capabilities
        client = Client(peer.id, peer.host, login.collation, ignore_space, *transport.tls_in_use)
        session = Session(principal, gateway.schema, client, gateway.budget(principal))
        if login.database:
            database = login.database.decode(CODECS[session.settings.client_charset], "surrogateescape")
            session.use(database, gateway.catalog.view(principal.role))
        self._peers.log_in(peer, credential, session)
        deprecate_eof = Capability.DEPRECATE_EOF in login.capabilities
        replies = Replies(transport, session, self._encodings, deprecate_eof, self._peers.holding(peer))
        replies.ok()
        return Conversation(transport, session, replies, gateway, self._peers, peer)


def _host_of(connected: socket.socket) -> str:
    if connected.family == socket.AF_UNIX:
        return LOCAL_HOST
    with suppress(OSError):
        return str(connected.getpeername()[0])
    return "0.0.0.0"  # it has left already, and is not local
