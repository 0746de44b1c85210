"""The tools, as a server of the official SDK."""

import logging
from typing import Any

import msgspec
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import InboundModernRoute, classify_inbound_request, find_duplicated_routing_header
from mcp.types import INVALID_PARAMS, SERVER_INFO_META_KEY, CallToolRequestParams, CallToolResult, ListToolsResult
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request

from sqlweir_proxy.answers.desk import Asker, Desk
from sqlweir_proxy.answers.version import VERSION
from sqlweir_proxy.mcp.tools import TOOLS, Json, call_tool, list_tools

Context = ServerRequestContext[Any, Request]

_SERVER = {"name": "sqlweir", "version": VERSION}


def session_manager(desk: Desk) -> StreamableHTTPSessionManager:
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs every request, and quotes those that are malformed

    async def on_list_tools(context: Context, _: object) -> ListToolsResult:
        return ListToolsResult.model_validate(list_tools(desk, _asker(context).principal))

    async def on_call_tool(context: Context, call: CallToolRequestParams) -> CallToolResult:
        if call.name not in TOOLS:
            raise MCPError(INVALID_PARAMS, f"There is no such tool. Use one of {', '.join(TOOLS)}.")
        arguments = {name: msgspec.Raw(msgspec.json.encode(value)) for name, value in (call.arguments or {}).items()}
        return CallToolResult.model_validate(await call_tool(desk, _asker(context), call.name, arguments))

    server = Server(
        _SERVER["name"],
        version=_SERVER["version"],
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
        get_tool_input_schema=lambda _: None,  # no argument is mirrored in a header
    )
    server.middleware.clear()  # its tracing would hand on callers' texts
    return StreamableHTTPSessionManager(server, json_response=True, stateless=True)


def result_fields(request: Request, tool: str, meta: Json | None) -> Json | None:
    """What the call's version of the protocol adds to a tool's result; or None, if the SDK would reject the call."""
    headers = dict(pairs := request.headers.items())
    version = headers.get("mcp-protocol-version")
    if version is None or version in HANDSHAKE_PROTOCOL_VERSIONS:
        return {}
    route = classify_inbound_request({"method": "tools/call", "params": {"name": tool, "_meta": meta}}, headers=headers)
    if not isinstance(route, InboundModernRoute) or find_duplicated_routing_header(pairs):
        return None
    return {"resultType": "complete", "_meta": {SERVER_INFO_META_KEY: _SERVER}}


def _asker(context: Context) -> Asker:
    assert context.request is not None
    asker: Asker = context.request.state.asker
    return asker
