"""The connection phase: greeting, TLS, and the proof of the password."""

import ssl
from collections.abc import Sequence

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.identity import Accounts
from sqlweir_proxy.settings import Network, may_use_plaintext
from sqlweir_proxy.transport import Transport
from sqlweir_proxy.wire import auth
from sqlweir_proxy.wire.constants import UTF8MB4_COLLATION, Capability
from sqlweir_proxy.wire.handshake import AuthSwitch, Greeting, Login, asks_for_tls

OFFERED = Capability(sum(Capability))  # only what works has a name


class Door:
    def __init__(self, accounts: Accounts, tls: ssl.SSLContext, plaintext_from: Sequence[Network]) -> None:
        self._accounts = accounts
        self._tls = tls
        self._plaintext_from = plaintext_from

    async def greet(self, transport: Transport, host: str, connection_id: int, version: str) -> tuple[Login, bytes]:
        """The client's login, and the nonce that it answers."""
        nonce = auth.new_nonce()
        greeting = Greeting(version.encode(), connection_id, nonce, OFFERED, UTF8MB4_COLLATION, auth.SHA2_PLUGIN)
        await transport.send_messages(greeting.encode())
        answer = await transport.read_message_exactly()
        if asks_for_tls(answer):
            await transport.start_tls(self._tls)
            answer = await transport.read_message()
        elif not may_use_plaintext(host, self._plaintext_from):
            advice = "A client on another host must use TLS. Turn it on, or ask the operator to set plaintext_from."
            raise Refusal(Reason.ACCESS, advice, 3159, "HY000")
        return Login.decode(answer, OFFERED), nonce

    async def authenticate(self, transport: Transport, login: Login, nonce: bytes, *, afresh: bool) -> Principal:
        """Both of MySQL's logins end on their fast path, since many clients cannot do a full one without TLS."""
        can_switch = Capability.PLUGIN_AUTH in login.capabilities
        plugin, proof = login.plugin or auth.NATIVE_PLUGIN, login.proof
        if can_switch and (afresh or len(proof) != auth.PROOF_BYTES.get(plugin)):
            plugin, nonce = plugin if plugin in auth.PROOF_BYTES else auth.SHA2_PLUGIN, auth.new_nonce()
            await transport.send_messages(AuthSwitch(plugin, nonce).encode())
            proof = await transport.read_message()
        proof = proof[: auth.PROOF_BYTES.get(plugin, 0)]
        principal = self._accounts.authenticate(login.user.decode(errors="surrogateescape"), plugin, proof, nonce)
        if plugin == auth.SHA2_PLUGIN:
            await transport.send_messages(auth.FAST_AUTH_SUCCEEDED)
        return principal
