"""MCP over streamable HTTP. It keeps no sessions, so any replica can take any request.

Up to protocol 2025-11-25 a client cancels a call by its id, which is unique only within its session. So a client is
given a session id to send back, although nothing is kept under it between calls.
"""

import secrets
from contextlib import suppress
from importlib import import_module
from typing import Literal

import msgspec
import trio
from msgspec import Raw, Struct, field, structs
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sqlweir_proxy.answers.desk import Asker, Desk
from sqlweir_proxy.identity import user_key
from sqlweir_proxy.mcp.tools import TOOLS, Arguments, Json, call_tool

_SESSION_HEADER = "mcp-session-id"

Id = int | str | None
_CallKey = tuple[str, str | None, Id]  # the subject, the session and the request


class _Parameters(Struct, frozen=True, rename="camel"):
    name: str | None = None
    arguments: dict[str, Raw] | None = None
    request_id: Id = None
    meta: Json | None = field(default=None, name="_meta")


class _Envelope(Struct):
    jsonrpc: Literal["2.0"]
    method: str
    id: Id = None
    params: _Parameters = _Parameters()


class McpEndpoint:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._loading = trio.Lock()
        self._is_loaded = False
        self._cancellations: dict[_CallKey, trio.Event] = {}

    async def run(self) -> None:
        """Runs the SDK, once the first request has loaded it."""
        async with trio.open_nursery() as self._tasks:
            await trio.sleep_forever()

    async def _load(self) -> None:
        """The SDK imports more as it starts. If that fails, so does this request, and the next tries again."""
        async with self._loading:
            if not self._is_loaded:
                await trio.to_thread.run_sync(import_module, f"{__package__}.sdk", abandon_on_cancel=True)
                await self._tasks.start(self._run_sdk)

    async def _run_sdk(self, task_status: trio.TaskStatus[None]) -> None:
        from sqlweir_proxy.mcp import sdk

        manager = sdk.session_manager(self._desk)
        async with manager.run():
            self._sdk: ASGIApp = manager.handle_request
            self._result_fields = sdk.result_fields
            self._is_loaded = True
            task_status.started()
            await trio.sleep_forever()

    async def answer(self, asker: Asker, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._is_loaded:
            await self._load()
        request = Request(scope, receive)
        body = await request.body()
        message = _envelope(body) if request.method == "POST" else None
        client = user_key(asker.principal), request.headers.get(_SESSION_HEADER)
        match message:
            case _Envelope(method="tools/call", id=int() | str(), params=_Parameters(name=str(name))) if name in TOOLS:
                # The SDK's dispatch costs more than a query, so it gets only the calls that it would reject.
                if (fields := self._result_fields(request, name, message.params.meta)) is not None:
                    result = await self._call(asker, (*client, message.id), name, message.params.arguments or {})
                    reply = msgspec.json.encode({"jsonrpc": "2.0", "id": message.id, "result": result | fields})
                    return await Response(reply, media_type="application/json")(scope, receive, send)
            case _Envelope(method="notifications/cancelled") if client[1]:
                self._cancellations.get((*client, message.params.request_id), trio.Event()).set()
            case _Envelope(method="initialize"):
                send = _with_session_id(send)
        scope["state"]["asker"] = asker
        await self._sdk(scope, _replaying(body, receive), send)

    async def _call(self, asker: Asker, key: _CallKey, name: str, arguments: Arguments) -> Json:
        cancelled = self._cancellations[key] = trio.Event()
        try:
            cancellable = structs.replace(asker, has_left=lambda: cancelled.is_set() or asker.has_left())
            return await call_tool(self._desk, cancellable, name, arguments)
        finally:
            if self._cancellations.get(key) is cancelled:
                del self._cancellations[key]


def _envelope(body: bytes) -> _Envelope | None:
    with suppress(ValueError, RecursionError):  # the SDK says what is wrong
        return msgspec.json.decode(body, type=_Envelope)
    return None


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


def _with_session_id(send: Send) -> Send:
    async def marked(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], (_SESSION_HEADER.encode(), secrets.token_hex(16).encode())]
        await send(message)

    return marked
