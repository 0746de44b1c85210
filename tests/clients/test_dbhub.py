"""The DBHub MCP server, pointed at the proxy and driven over standard input as an agent's host would."""

import json
import subprocess
from urllib.parse import quote

import pytest
import tomlkit

from tests.clients import installs
from tests.clients.shop import (
    COUNT,
    CUSTOMER_COLUMNS,
    DATABASE,
    HIDDEN,
    ORDERS,
    PARAMETERS,
    QUERY,
    REFUSAL,
    REFUSED,
    TABLES,
)
from tests.support.proxy import PASSWORD

pytestmark = pytest.mark.system_client


class Host:
    def __init__(self, server):
        self.server = server

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.server.stdin, flush=True)

    def request(self, method, **params):
        self.send(id=1, method=method, params=params)
        return json.loads(self.server.stdout.readline())["result"]

    def call(self, tool, **arguments):
        """What the model would read."""
        return json.loads(self.request("tools/call", name=tool, arguments=arguments)["content"][0]["text"])


@pytest.fixture
def host(shop, tmp_path, readonly):
    types = {"text": "string", "first": "integer", "second": "integer"}
    parameters = [{"name": name, "type": kind, "description": name} for name, kind in types.items()]
    tools = [
        {"name": "execute_sql", "readonly": readonly},
        {"name": "search_objects"},
        {"name": "find_orders", "description": "Two orders", "statement": QUERY, "parameters": parameters},
    ]
    source = {"id": "shop", "dsn": f"mysql://acme:{quote(PASSWORD)}@{shop.proxy.host}:{shop.proxy.port}/{DATABASE}"}
    config = tmp_path / "dbhub.toml"
    config.write_text(tomlkit.dumps({"sources": [source], "tools": [tool | {"source": "shop"} for tool in tools]}))

    command = [
        installs.node(),
        installs.node_modules() / "@bytebase/dbhub/dist/index.js",
        "--transport=stdio",
        f"--config={config}",
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as server:
        try:
            host = Host(server)
            host.request(
                "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "test", "version": "1"}
            )
            host.send(method="notifications/initialized")
            yield host
        finally:
            server.kill()


@pytest.mark.parametrize("readonly", [False])
def test_an_agent_explores_queries_and_reads_a_refusal(host, shop):
    found = host.call("search_objects", object_type="table", schema=DATABASE, detail_level="full")
    tables = {table["name"]: table for table in found["data"]["results"]}
    assert list(tables) == TABLES
    assert [column["name"] for column in tables["customers"]["columns"]] == CUSTOMER_COLUMNS
    assert tables["orders"].get("row_count") in (None, ORDERS)
    assert not HIDDEN.search(str(found))

    text, first, second = PARAMETERS
    [order] = rows_of(host.call("find_orders", text=text, first=first, second=second))
    id, total, _, note = shop.expected_row()
    assert (order["id"], order["total"], order["note"]) == (id, str(total), note)

    assert REFUSAL in host.call("execute_sql", sql=REFUSED)["error"]
    assert rows_of(host.call("execute_sql", sql=COUNT)) == [{"COUNT(*)": ORDERS}]


@pytest.mark.parametrize("readonly", [True])
def test_its_readonly_option_sends_two_statements_at_once_which_is_refused(host):
    assert host.call("execute_sql", sql=COUNT)["error"].startswith("[unsupported] Only one statement")


def rows_of(answer):
    assert answer["success"], answer
    [statement] = answer["data"]["statements"]
    return statement["rows"]
