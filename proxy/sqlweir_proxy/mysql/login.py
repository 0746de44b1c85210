"""The connection phase: greeting, TLS, and the proof of the password."""

import ssl
from collections.abc import Sequence

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.identity import TOKEN_USER, Access, Credential, by_proof
from sqlweir_proxy.settings import Network, may_use_plaintext
from sqlweir_proxy.transport import Transport
from sqlweir_proxy.wire import auth
from sqlweir_proxy.wire.constants import UTF8MB4_COLLATION, Capability
from sqlweir_proxy.wire.handshake import AuthSwitch, Greeting, Login, asks_for_tls

OFFERED = Capability(sum(Capability))  # only what works has a name


class Door:
    def __init__(self, access: Access, tls: ssl.SSLContext, plaintext_from: Sequence[Network]) -> None:
        self._access = access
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

    async def authenticate(
        self, transport: Transport, host: str, login: Login, nonce: bytes, *, changes_user: bool
    ) -> Credential:
        """Both of MySQL's logins end on their fast path, since many clients cannot do a full one without TLS."""
        user, can_switch = login.user.decode(errors="surrogateescape"), Capability.PLUGIN_AUTH in login.capabilities
        plugin, proof = login.plugin or auth.NATIVE_PLUGIN, login.proof
        may_bring_token = can_switch and transport.is_confidential and self._access.roster.issuer is not None
        has_switched = can_switch and (changes_user or len(proof) != auth.PROOF_BYTES.get(plugin))
        if has_switched:
            if plugin not in auth.PROOF_BYTES or (may_bring_token and user == TOKEN_USER):
                plugin = auth.SHA2_PLUGIN  # a client switches once at most, and only this can go on to give a token
            nonce = auth.new_nonce()
            proof = await _exchange(transport, AuthSwitch(plugin, nonce).encode())
        check = by_proof(plugin, proof[: auth.PROOF_BYTES.get(plugin, 0)], nonce)
        if credential := await self._access.try_password(host, user, check):
            if plugin == auth.SHA2_PLUGIN:
                await transport.send_messages(auth.FAST_AUTH_SUCCEEDED)
            return credential
        if may_bring_token and proof and (plugin == auth.SHA2_PLUGIN or not has_switched):
            # Every failed proof leads here, so this tells nothing of which users exist.
            if plugin != auth.SHA2_PLUGIN:
                await _exchange(transport, AuthSwitch(auth.SHA2_PLUGIN, auth.new_nonce()).encode())
            password = await _exchange(transport, auth.FULL_AUTH_NEEDED)
            if credential := await self._access.try_token_instead(host, user, password.removesuffix(b"\0").strip()):
                return credential
        raise self._access.denial(host, user)


async def _exchange(transport: Transport, message: bytes) -> bytes:
    await transport.send_messages(message)
    return await transport.read_message()
