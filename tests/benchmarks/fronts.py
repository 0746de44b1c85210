"""HTTP, MCP and jobs. MySQL has none of them, so the peer is its driver, or DBHub for MCP."""

import base64
import http.client
import time
from contextlib import ExitStack, closing
from functools import partial

import msgspec

from sqlweir_proxy.demo.launcher import HOST, free_port
from sqlweir_proxy.demo.shop import DATABASE
from tests.benchmarks import shop, work
from tests.benchmarks.features import MYSQL, SPEC, asking
from tests.benchmarks.processes import serving
from tests.benchmarks.rows import add, cost, row, speed, within
from tests.benchmarks.stage import shared
from tests.benchmarks.timing import alone, race, repeated
from tests.clients import installs
from tests.operations.world import token, with_tokens

LARGE = 10_000
MCP_ROWS = 100
OLDER_MCP, NEWER_MCP = "2025-11-25", "2026-07-28"


class Caller:
    """A plain client on one connection, whose own cost hides little of the server's."""

    def __init__(self, url, login=None):
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"))
        self.headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
        if login:
            self.headers["authorization"] = (
                f"Basic {base64.b64encode('{user}:{password}'.format(**login).encode()).decode()}"
            )

    def close(self):
        self.connection.close()

    def send(self, method, path, body=None, headers=None):
        self.connection.request(method, path, body and msgspec.json.encode(body), self.headers | (headers or {}))
        response = self.connection.getresponse()
        content = response.read()
        assert response.status < 300, content
        if response.getheader("content-type", "").startswith("text/event-stream"):
            content = content.partition(b"data:")[2]
        return msgspec.json.decode(content)

    def http(self, sql):
        return self.send("POST", "/v1/query", {"sql": sql})["rows"]

    def job(self, sql):
        job = "/v1/jobs/" + self.send("POST", "/v1/jobs", {"sql": sql})["id"]
        while (status := self.send("GET", job))["state"] in ("QUEUED", "RUNNING"):
            time.sleep(0.001)
        assert status["state"] == "SUCCEEDED", status
        pages = [self.send("GET", f"{job}/result?page={number + 1}") for number in range(status["page_count"])]
        self.send("DELETE", job)
        return [row for page in pages for row in page["rows"]]

    def tool(self, name, sql, version):
        call, headers = {"name": name, "arguments": {"sql": sql}}, {"mcp-protocol-version": version}
        if version == NEWER_MCP:
            headers |= {"mcp-method": "tools/call", "mcp-name": name}
            call["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
        reply = self.send("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, headers)
        return msgspec.json.decode(reply["result"]["content"][0]["text"])


def caller(target):
    return closing(Caller(target.proxy.url, target.login))


def outline(rows):
    """Enough to tell that both sides agree, in a form that they share."""
    return len(rows), [
        cell.decode() if isinstance(cell, bytes | bytearray) else str(cell) for cell in list(rows[-1])[:3]
    ]


def beside_driver(stage, front, statements):
    proxied, direct = shop.targets(stage)
    with ExitStack() as stack:
        ours, stream = stack.enter_context(caller(proxied)), statements(proxied)
        theirs = asking(stack, direct, statements)
        return race(stage, lambda: outline(front(ours, next(stream))), lambda: outline(theirs()))


@shared
def dbhub(stage):
    port, login = free_port(), shop.targets(stage)[1].login
    command = [installs.node(), installs.node_modules() / "@bytebase/dbhub/dist/index.js", "--transport=http"]
    source = "mysql://{user}:{password}@{host}:{port}/".format(**login) + DATABASE
    with serving(stage, [*command, f"--host={HOST}", f"--port={port}", f"--dsn={source}"], port):
        yield f"http://{HOST}:{port}"


def beside_dbhub(stage, statements, version):
    targets = shop.targets(stage)
    our_stream, their_stream = map(statements, targets)
    with caller(targets[0]) as ours, closing(Caller(dbhub(stage))) as theirs:

        def our_step():
            return outline(ours.tool("query", next(our_stream), version)["rows"])

        def their_step():
            [statement] = theirs.tool("execute_sql", next(their_stream), version)["data"]["statements"]
            return outline([row.values() for row in statement["rows"]])

        for _ in range(600):  # Node compiles what it has run often
            our_step(), their_step()
        return race(stage, our_step, their_step)


add(
    "mcp_point", f"An MCP `query` call, protocol {OLDER_MCP}", "DBHub", speed(1, 2), beside_dbhub, work.point, OLDER_MCP
)
add(
    "mcp_newer", f"An MCP `query` call, protocol {NEWER_MCP}", "DBHub", speed(1, 2), beside_dbhub, work.point, NEWER_MCP
)
add(
    "mcp_rows",
    f"An MCP `query` call for {MCP_ROWS} rows",
    "DBHub",
    speed(1, 2),
    beside_dbhub,
    work.rows(MCP_ROWS),
    OLDER_MCP,
)
for name, way, front in (("http", "over HTTP", Caller.http), ("job", "as a job", Caller.job)):
    add(f"{name}_point", f"Point query {way}", MYSQL, cost(), beside_driver, front, work.point)
    add(f"{name}_rows", f"{LARGE:,} rows {way}", MYSQL, cost(), beside_driver, front, work.rows(LARGE))
add(
    "http_dashboard",
    "A dashboard's repeated aggregates over HTTP",
    MYSQL,
    speed(),
    beside_driver,
    Caller.http,
    work.dashboard,
)


@row("A spec over HTTP", "", within())
def http_spec(stage):
    with caller(shop.targets(stage)[0]) as client:
        return alone(stage, repeated(stage, partial(client.send, "POST", "/v1/query", {"spec": SPEC})))


@row("`GET /metrics`", "", within())
def metrics(stage):
    with shop.targets(stage)[0].proxy.http("acme") as client:
        return alone(stage, repeated(stage, lambda: client.get("/metrics").raise_for_status()))


@row("Point query over HTTP, with a token", "a password", cost())
def http_token(stage):
    shop.create(stage)
    keys = stage.folder()
    config = with_tokens(shop.config(), keys)
    config["tokens"] |= {"roles": ["analyst"], "key_file": str(keys / config["tokens"]["key_file"])}
    with (
        stage.serve(config, DATABASE) as proxy,
        caller(target := shop.through(proxy)) as known,
        caller(target) as bearer,
    ):
        bearer.headers["authorization"] = f"Bearer {token(role='analyst', tenant='acme')}"
        streams = work.point(target), work.point(target)
        return race(stage, lambda: bearer.http(next(streams[0])), lambda: known.http(next(streams[1])))
