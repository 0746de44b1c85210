"""Cases for HTTP, MCP, jobs and the result cache. MySQL has none of these, so the direct side is always its driver."""

import base64
import http.client
import time
from contextlib import closing
from functools import partial

import msgspec

from tests.benchmarks.cases import case, own_ids, query

LARGE = 10_000
DASHBOARD = """
    SELECT DATE_FORMAT(placed_at, '%Y-%m') AS month, status, currency, COUNT(*), SUM(total)
    FROM sales WHERE id > 0{} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
"""


class Caller:
    """A plain client on one connection, whose own cost hides little of the proxy's."""

    def __init__(self, target):
        self.connection = http.client.HTTPConnection(target.url.removeprefix("http://"))
        login = base64.b64encode("{user}:{password}".format(**target.login).encode()).decode()
        self.headers = {"authorization": f"Basic {login}", "content-type": "application/json"}

    def send(self, method, path, body=None, **headers):
        self.connection.request(method, path, body and msgspec.json.encode(body), self.headers | headers)
        return msgspec.json.decode(self.connection.getresponse().read())

    def http(self, sql):
        return self.send("POST", "/v1/query", {"sql": sql, "database": "shop"})["rows"]

    def mcp(self, sql):
        call = {"name": "query", "arguments": {"sql": sql.replace("FROM ", "FROM shop.")}}
        headers = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}
        reply = self.send(
            "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, **headers
        )
        return msgspec.json.decode(reply["result"]["content"][0]["text"])["rows"]

    def job(self, sql):
        job = "/v1/jobs/" + self.send("POST", "/v1/jobs", {"sql": sql, "database": "shop"})["id"]
        while (status := self.send("GET", job))["state"] in ("QUEUED", "RUNNING"):
            time.sleep(0.001)
        assert status["state"] == "SUCCEEDED", status
        pages = [self.send("GET", f"{job}/result?page={number + 1}") for number in range(status["page_count"])]
        self.send("DELETE", job)
        return [row for page in pages for row in page["rows"]]


def through(front, statements, target):
    with target.connect() as connection:
        next_sql = statements(connection, target)
        if target.is_direct or front is None:
            yield lambda: outline(query(connection, next_sql()))
        else:
            caller = Caller(target)
            with closing(caller.connection):
                yield lambda: outline(front(caller, next_sql()))


def outline(rows):
    """Enough to tell that both sides agree, in a form that they share."""
    return len(rows), [cell.decode() if isinstance(cell, bytes | bytearray) else str(cell) for cell in rows[-1]]


def point(connection, target):
    ids = own_ids(connection, target, "orders")
    sql = "SELECT id, status, total, placed_at FROM orders WHERE id = {}" + target.scope("orders")
    return lambda: sql.format(next(ids))


def large(_, target):
    return lambda: (
        f"SELECT id, kind, detail, happened_at FROM events WHERE id <= {LARGE}{target.scope('events')} ORDER BY id"
    )


def dashboard(_, target):
    return lambda: DASHBOARD.format(target.scope("sales"))


def add(name, title, front, statements):
    steps = partial(through, front, statements)
    steps.__name__ = name
    case(title)(steps)


for name, way, front in (
    ("http", "over HTTP", Caller.http),
    ("mcp", "by MCP", Caller.mcp),
    ("job", "as a job", Caller.job),
):
    add(f"{name}_point", f"Point query {way}", front, point)
    add(f"{name}_rows", f"Result of {LARGE:,} rows {way}", front, large)
add("cached", "A dashboard's aggregate, from the cache", None, dashboard)
add("http_cached", "The same, over HTTP", Caller.http, dashboard)
