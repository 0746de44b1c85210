"""An MCP server on standard input and output that hands each request to a running proxy."""

from importlib.metadata import version
from typing import Any

import httpx2
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp.types import INTERNAL_ERROR, CallToolRequestParams, CallToolResult, ListToolsResult, TextContent

from sqlweir_proxy.client import ProxyError, json_of, reaching

# The proxy keeps no sessions, so a request needs no handshake, and outlives a restart of the proxy in between.
_HEADERS = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}


async def bridge(options: dict[str, Any]) -> None:
    """Returns when the host closes standard input. A call that the host cancels closes its connection."""

    async def forward(method: str, parameters: dict[str, Any]) -> Any:
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        with reaching(proxy.base_url):
            reply = json_of(await proxy.post("/mcp", json=message, headers=_HEADERS))
        if "result" not in reply:
            raise ProxyError(f"{proxy.base_url} gave no MCP result. Check that it is sqlweir's http address.")
        return reply["result"]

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

    server = Server("sqlweir", version=version("sqlweir"), on_list_tools=list_tools, on_call_tool=call_tool)
    async with httpx2.AsyncClient(**options) as proxy, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
