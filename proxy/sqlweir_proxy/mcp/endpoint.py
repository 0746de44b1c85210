"""MCP over streamable HTTP. It keeps no sessions, so any replica can take any request."""

import secrets
from contextlib import suppress
from importlib import import_module

import msgspec
import trio
from msgspec import Struct, field
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sqlweir_proxy.answers.desk import Asker, Desk

_SESSION_HEADER = "mcp-session-id"


class _Parameters(Struct):
    request_id: int | str | None = field(default=None, name="requestId")


class _Envelope(Struct):
    method: str = ""
    id: int | str | None = None
    params: _Parameters | None = None


class McpEndpoint:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._wanted = trio.Event()
        self._loaded = trio.Event()
        self._cancellations: dict[tuple[str, str, int | str | None], trio.Event] = {}

    async def run(self) -> None:
        """Loads the SDK for the first request."""
        await self._wanted.wait()
        await trio.to_thread.run_sync(import_module, f"{__package__}.tools", abandon_on_cancel=True)
        from sqlweir_proxy.mcp.tools import session_manager

        manager = session_manager(self._desk)
        async with manager.run():
            self._sdk: ASGIApp = manager.handle_request
            self._loaded.set()
            await trio.sleep_forever()

    async def answer(self, asker: Asker, scope: Scope, receive: Receive, send: Send) -> None:
        """Up to protocol 2025-11-25 a client cancels a call by its id, which is unique only within its session.

        So a client is given a session id to send back, although nothing is kept under it between calls.
        """
        if not self._loaded.is_set():
            self._wanted.set()
            await self._loaded.wait()
        request = Request(scope, receive)
        body = await request.body()
        envelope, cancelled = _envelope(body), trio.Event()
        client = asker.principal.subject, request.headers.get(_SESSION_HEADER, "")
        if envelope.method == "initialize":
            send = _with_session_id(send)
        elif envelope.method == "notifications/cancelled" and envelope.params:
            self._cancellations.get((*client, envelope.params.request_id), cancelled).set()
        elif envelope.method == "tools/call" and client[1]:
            self._cancellations[*client, envelope.id] = cancelled
        scope["state"]["asker"] = Asker(asker.principal, lambda: cancelled.is_set() or asker.has_left())
        try:
            await self._sdk(scope, _again(body, receive), send)
        finally:
            if self._cancellations.get((*client, envelope.id)) is cancelled:
                del self._cancellations[*client, envelope.id]


def _envelope(body: bytes) -> _Envelope:
    with suppress(ValueError, RecursionError):  # the SDK says what is wrong
        return msgspec.json.decode(body, type=_Envelope)
    return _Envelope()


def _again(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _with_session_id(send: Send) -> Send:
    async def marked(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (_SESSION_HEADER.encode(), secrets.token_hex(16).encode())]
        await send(message)

    return marked
