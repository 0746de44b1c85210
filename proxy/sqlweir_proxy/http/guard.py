"""What every request passes before it reaches a route: where it comes from, who sent it, and how large it is."""

import base64
import ipaddress
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from urllib.parse import urlsplit

import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.answers.bodies import Declined
from sqlweir_proxy.buffers import Buffers, Holding, no_room
from sqlweir_proxy.gateway.faults import refusal_for
from sqlweir_proxy.gateway.results import login_has_ended
from sqlweir_proxy.http.health import METRICS_PATH, PROBE_PATHS
from sqlweir_proxy.http.link import Link, link_of
from sqlweir_proxy.http.replies import refusal_reply
from sqlweir_proxy.identity import Access, Credential, by_password, lane_of
from sqlweir_proxy.settings import Server, may_use_plaintext

OPEN_PATHS = frozenset({"/v1/openapi.json", *PROBE_PATHS})  # they need no login
MAX_BODY_BYTES = 4 << 20  # room for the longest statement, with JSON's escapes
BODY_SECONDS = 30
LINGER_SECONDS = 2

Headers = dict[bytes, bytes]


class Guard:
    def __init__(self, app: ASGIApp, access: Access, server: Server) -> None:
        self._app = app
        self._access = access
        self._sending: dict[Link, Credential] = {}
        self._buffers = Buffers(server.buffer_bytes)
        self._plaintext_from = server.plaintext_from
        self._hosts = {host.lower() for host in ("localhost", server.http.host, *server.http_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, link, body = dict(scope["headers"]), link_of(scope), _Body(receive)
        deliver, lane = send, ""
        try:
            self._check_sender(headers, link)
            is_local_scrape = scope["path"] == METRICS_PATH and may_use_plaintext(link.host, ())
            if scope["path"] not in OPEN_PATHS and not is_local_scrape:
                credential = await self.authenticate(headers.get(b"authorization", b""), link)
                scope["user"], scope["valid_until"] = credential.principal, credential.valid_until
                lane = lane_of(credential.principal)
            with closing(Holding(self._buffers, lane)) as asked, closing(Holding(self._buffers, lane)) as answered:
                if lane:
                    deliver = partial(self._deliver, credential, link, answered, send)
                await body.read(headers, asked)
                await self._app(scope, body.receive, deliver)
        except Exception as error:
            response = refusal_reply(error if isinstance(error, Declined) else refusal_for(error))
            await body.discard()
            await response(scope, receive, send)

    def cut_off(self) -> None:
        """Follows every change of who has access: an answer that is still being read goes no further."""
        for link, credential in self._sending.items():
            if self._objection(credential):
                link.close()

    async def _deliver(
        self, credential: Credential, link: Link, holding: Holding, send: Send, message: Message
    ) -> None:
        if message["type"] == "http.response.start":
            if refusal := self._objection(credential):
                raise refusal
            if not holding.resize(int(dict(message["headers"]).get(b"content-length", 0))):
                raise no_room()
        self._sending[link] = credential
        try:
            await send(message)
        finally:
            self._sending.pop(link, None)

    def _objection(self, credential: Credential) -> Refusal | None:
        if problem := self._access.bars(credential.principal):
            return Refusal(Reason.ACCESS, problem)
        return None if self._access.honours(credential) else login_has_ended()

    async def authenticate(self, header: bytes, link: Link) -> Credential:
        access, (scheme, _, credentials) = self._access, header.partition(b" ")
        if scheme.lower() == b"bearer":
            return await access.check_token(credentials.strip())
        if scheme.lower() != b"basic":
            raise Refusal(Reason.ACCESS, "Log in with HTTP Basic authentication, or with a bearer token.")
        try:
            name, _, password = base64.b64decode(credentials.strip(), validate=True).partition(b":")
        except ValueError:
            raise Refusal(Reason.ACCESS, "After Basic, the header needs USER:PASSWORD in base64.") from None
        user = name.decode(errors="surrogateescape")
        credential = await access.try_password(link.host, user, by_password(password))
        credential = credential or await access.try_token_instead(link.host, user, password)
        if credential is None:
            raise access.denial(link.host, user)
        return credential

    def _check_sender(self, headers: Headers, link: Link) -> None:
        # A browser sets these itself, and a page can neither drop nor change them.
        if b"origin" in headers or headers.get(b"sec-fetch-site", b"none") != b"none":
            raise _forbidden("A web page may not call the proxy. Call it from your server.")
        if link.is_confidential:
            return
        if not may_use_plaintext(link.host, self._plaintext_from):
            raise _forbidden("A client on another host must use https. Or ask the operator to set plaintext_from.")
        # Without a certificate to stop it, a page can have its own site's name point here.
        if not self._is_ours(headers.get(b"host", b"localhost")):
            raise _forbidden("The Host header names another site. Ask the operator to add the name to http_hosts.")

    def _is_ours(self, authority: bytes) -> bool:
        with suppress(ValueError):
            host = urlsplit("//" + authority.decode("ascii")).hostname or ""
            return host in self._hosts or bool(ipaddress.ip_address(host))
        return False


class _Body:
    """It is read whole before a route runs, and then given again."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._content: bytearray | None = None
        self._more = True

    async def read(self, headers: Headers, holding: Holding) -> None:
        length = headers.get(b"content-length", b"0")
        if (announced := int(length) if length.isdigit() else 0) > MAX_BODY_BYTES:
            raise _too_large()
        content = self._content = bytearray()
        with trio.move_on_after(BODY_SECONDS):
            while self._more and len(content) <= MAX_BODY_BYTES:
                content += await self._next()
                if not holding.resize(max(announced, len(content))):
                    raise no_room()
        if len(content) > MAX_BODY_BYTES:
            raise _too_large()
        if self._more:
            advice = f"The request did not arrive within {BODY_SECONDS} seconds. Send it again."
            raise Declined(HTTPStatus.REQUEST_TIMEOUT, Reason.TIMEOUT, advice)
        # A page's form can post every other kind without the browser asking first.
        if content and headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
            advice = "Send the body as JSON, with the header Content-Type: application/json."
            raise Declined(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, Reason.SYNTAX, advice)

    async def receive(self) -> Message:
        if self._content is None:
            return await self._receive()
        content, self._content = self._content, None
        return {"type": "http.request", "body": bytes(content), "more_body": False}

    async def discard(self) -> None:
        """A client that is cut off while it still writes would never read the reason."""
        self._content = None
        with trio.move_on_after(LINGER_SECONDS), suppress(Refusal):
            while self._more:
                await self._next()

    async def _next(self) -> bytes:
        message = await self._receive()
        self._more = message.get("more_body", False)
        if message["type"] != "http.request":
            raise Refusal(Reason.CANCELLED, "The client left before its request was whole.")
        body: bytes = message["body"]
        return body


def _forbidden(advice: str) -> Declined:
    return Declined(HTTPStatus.FORBIDDEN, Reason.ACCESS, advice)


def _too_large() -> Declined:
    advice = f"The request is over {MAX_BODY_BYTES:,} bytes. Send a shorter statement."
    return Declined(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, Reason.LIMIT, advice)
