"""An MCP server on standard input and output that hands each request to a running proxy."""

import io
import sys
from contextlib import suppress
from typing import Any

import httpx2
import msgspec
import trio
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.types import INTERNAL_ERROR, CallToolRequestParams, CallToolResult, ListToolsResult, TextContent

from sqlweir_proxy.answers.version import VERSION
from sqlweir_proxy.client import ProxyError, json_of, reaching

# The proxy keeps no sessions, so a request needs no handshake, and outlives a restart of the proxy in between.
_HEADERS = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


async def bridge(options: dict[str, Any]) -> None:
    """Returns when the host closes standard input. A call that the host cancels closes its connection."""

    async def forward(method: str, parameters: dict[str, Any]) -> Any:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        with reaching(proxy.base_url):
            reply = json_of(await proxy.post("/mcp", json=message, headers=_HEADERS))
        match reply:
            case {"result": result}:
                return result
            case {"error": {"code": int(code), "message": str(problem)}}:
                raise MCPError(code, problem)
        raise ProxyError(f"{proxy.base_url} gave no MCP result. Check that it is sqlweir's http address.")

    async def list_tools(*_: object) -> ListToolsResult:
        try:
            return ListToolsResult.model_validate(await forward("tools/list", {}))
        except ProxyError as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None

    async def call_tool(_: object, call: CallToolRequestParams) -> CallToolResult:
        try:
            result = await forward("tools/call", {"name": call.name, "arguments": call.arguments or {}})
        except ProxyError as error:
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        return CallToolResult.model_validate(result)

    server = Server("sqlweir", version=VERSION, on_list_tools=list_tools, on_call_tool=call_tool)
    lines: Any = trio.wrap_file(_ExactInput(sys.stdin.buffer, encoding="utf-8", errors="replace"))
    async with httpx2.AsyncClient(**options) as proxy, stdio_server(lines) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _ExactInput(io.TextIOWrapper):
    """Turns a call's spec into its JSON text, since the SDK would round the numbers in an object."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(size)
        with suppress(KeyError, ValueError, RecursionError):
            message = _members(line)
            call = _members(message["params"])
            arguments = _members(call["arguments"])
            if (spec := bytes(arguments["spec"])).startswith(b"{"):
                exact = message | {"params": call | {"arguments": arguments | {"spec": spec.decode()}}}
                return msgspec.json.encode(exact).decode()
        return line
