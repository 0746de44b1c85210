"""What every request passes before it reaches a route: where it comes from, who sent it, and how large it is."""

import base64
import ipaddress
from contextlib import closing, suppress
from functools import lru_cache, partial
from http import HTTPStatus
from urllib.parse import urlsplit

import trio
from msgspec import Struct, field
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.answers.bodies import Declined
from sqlweir_proxy.buffers import Buffers, Holding, no_room
from sqlweir_proxy.gateway.faults import login_has_ended, refusal_for
from sqlweir_proxy.http.discovery import WELL_KNOWN, Discovery, discovery_of
from sqlweir_proxy.http.health import METRICS_PATH, PROBE_PATHS
from sqlweir_proxy.http.link import Link, link_of
from sqlweir_proxy.http.listener import engage
from sqlweir_proxy.http.replies import BASIC, refusal_reply, reply
from sqlweir_proxy.identity import Access, Credential, by_password, lane_of
from sqlweir_proxy.settings import Server, may_use_plaintext

OPEN_PATHS = frozenset({"/v1/openapi.json", *PROBE_PATHS})  # they need no login
MAX_BODY_BYTES = 4 << 20  # room for the longest statement, with JSON's escapes
BODY_SECONDS = 30
LINGER_SECONDS = 2
_REMEMBERED_AUTHORITIES = 16

Headers = dict[bytes, bytes]


class _Exchange(Struct, eq=False):
    """A caller's request, until its answer has been sent."""

    credential: Credential
    link: Link
    answer: Holding
    given: list[str] = field(default_factory=list)  # see `Asker`
    is_answering: bool = False


class Guard:
    def __init__(self, app: ASGIApp, access: Access, server: Server) -> None:
        self._app = app
        self._access = access
        self._exchanges: set[_Exchange] = set()
        self._buffers = Buffers(server.buffer_bytes)
        self._plaintext_from = server.plaintext_from
        self._hosts = frozenset(host.lower() for host in ("localhost", server.http.host, *server.http_hosts))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, link, body = dict(scope["headers"]), link_of(scope), _Body(receive)
        try:
            self._check_sender(headers, link)
            is_local_scrape = scope["path"] == METRICS_PATH and may_use_plaintext(link.host, ())
            if scope["path"] in OPEN_PATHS or is_local_scrape:
                await self._pass_on(scope, headers, body, "", send)
            elif scope["path"].startswith(WELL_KNOWN) and (found := self._discovery) and scope["path"] in found.paths:
                await reply(found.metadata)(scope, receive, send)
            else:
                credential = await self._authenticate(headers.get(b"authorization", b""), link)
                await self._pass_on_for(credential, scope, headers, body, send)
        except Exception as error:
            response = refusal_reply(error if isinstance(error, Declined) else refusal_for(error))
            if response.status_code == HTTPStatus.UNAUTHORIZED and (found := self._discovery):
                response.headers["www-authenticate"] = f"{found.challenge}, {BASIC}"
            await body.discard()
            await response(scope, receive, send)

    @property
    def _discovery(self) -> Discovery | None:
        return discovery_of(self._access.roster.issuer)

    def cut_off(self) -> list[tuple[Principal, str]]:
        """Follows every change of who has access. Returns the answers that go no further, by their trace ids."""
        cut: list[tuple[Principal, str]] = []
        for exchange in self._exchanges:
            if self._objection(exchange.credential):
                cut += ((exchange.credential.principal, trace_id) for trace_id in exchange.given)
                exchange.given.clear()
                if exchange.is_answering:  # otherwise it is refused as it starts to
                    exchange.link.close()
        return cut

    async def _pass_on_for(
        self, credential: Credential, scope: Scope, headers: Headers, body: "_Body", send: Send
    ) -> None:
        lane = lane_of(credential.principal)
        exchange = _Exchange(credential, link_of(scope), Holding(self._buffers, lane))
        scope.update(user=credential.principal, valid_until=credential.valid_until, given=exchange.given)
        self._exchanges.add(exchange)
        try:
            await self._pass_on(scope, headers, body, lane, partial(self._deliver, exchange, send))
        finally:
            self._exchanges.remove(exchange)
            exchange.answer.close()

    async def _pass_on(self, scope: Scope, headers: Headers, body: "_Body", lane: str, send: Send) -> None:
        with closing(Holding(self._buffers, lane)) as holding:
            await body.read(headers, holding)
            if "user" in scope:
                engage(scope)
            await self._app(scope, body.receive, send)

    async def _deliver(self, exchange: _Exchange, send: Send, message: Message) -> None:
        if message["type"] == "http.response.start":
            if refusal := self._objection(exchange.credential):
                raise refusal
            if not exchange.answer.resize(int(dict(message["headers"]).get(b"content-length", 0))):
                raise no_room()
            exchange.is_answering = True
        await send(message)

    def _objection(self, credential: Credential) -> Refusal | None:
        if problem := self._access.bars(credential.principal):
            return Refusal(Reason.ACCESS, problem)
        return None if self._access.honours(credential) else login_has_ended()

    async def _authenticate(self, header: bytes, link: Link) -> Credential:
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
        if not _is_ours(headers.get(b"host", b"localhost"), self._hosts):
            raise _forbidden("The Host header names another site. Ask the operator to add the name to http_hosts.")


@lru_cache(_REMEMBERED_AUTHORITIES)
def _is_ours(authority: bytes, hosts: frozenset[str]) -> bool:
    with suppress(ValueError):
        host = urlsplit("//" + authority.decode("ascii")).hostname or ""
        return host in hosts or bool(ipaddress.ip_address(host))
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
