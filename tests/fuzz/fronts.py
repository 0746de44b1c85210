"""A running proxy, on loopback. It answers whatever comes, and logs no fault of its own."""

import json
import struct
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.agents import shop
from tests.fuzz.target import Target, splice_json, splice_words
from tests.serve.raw import OK, Raw
from tests.support.database import create_reader, load
from tests.support.proxy import serve

USER = "hasty"
_DATABASE = "fuzzed"
_JSON = {"content-type": "application/json"}
_EXECUTE = struct.pack("<BIBI", 0x17, 1, 0, 1)
_CONVERSATIONS = [
    [b"\x16SELECT ?, id FROM orders WHERE id > ?", _EXECUTE + b"\0\1\xfe\0\x01\0\x02hi\x05", b"\x1a\1\0\0\0", b"\x19\1\0\0\0"],
    [b"\x16SELECT ?", b"\x18\1\0\0\0\0\0data", _EXECUTE + b"\0\1\xfc\0", _EXECUTE + b"\0\1\x0c\0\x04\xe8\x07\2\x1d"],
    [b"\x16SELECT id FROM orders", b"\x17\1\0\0\0\1\1\0\0\0", b"\x1c\1\0\0\0\1\0\0\0", b"\x1c\1\0\0\0\5\0\0\0"],
    [b"\x16SET time_zone = ?", _EXECUTE + b"\0\1\xfe\0\x06+01:00", b"\x03SELECT @@time_zone", b"\x1f"],
    [b"\x16SHOW TABLES LIKE ?", _EXECUTE + b"\0\1\xfe\0\x02o%", b"\x03SHOW WARNINGS"],
    [b"\x03SET NAMES sjis", b"\x03SELECT '\x83\x5c', label FROM regions", b"\x03EXPLAIN SELECT 1"],
    [b"\x02information_schema", b"\x04tables\0t%", b"\x09", b"\x0e", b"\x1b\1\0", b"\x0c\0\0\0\0"],
    [b"\x03CALL sqlweir.query('" + json.dumps(shop.SPEC).encode() + b"')"],
]  # fmt: skip
_META = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
_HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "host", "version": "1"}}
_MESSAGES = [
    ("initialize", _HELLO),
    ("tools/list", {"_meta": _META}),
    ("notifications/cancelled", {"requestId": 1}),
    ("tools/call", {"name": "catalog", "arguments": {"search": "sales"}}),
    ("tools/call", {"name": "query", "arguments": {"sql": "SELECT * FROM kinds"}, "_meta": _META}),
    ("tools/call", {"name": "query_metrics", "arguments": {"spec": shop.SPEC}}),
]
_QUESTIONS = [{"sql": "SELECT * FROM kinds", "database": _DATABASE}, {"sql": "SHOW TABLES"}, {"spec": shop.SPEC}]


@contextmanager
def running_proxy(mysql):
    """The proxy, and a check that it has logged no fault since the last check."""
    load(mysql, shop.SCHEMA, _DATABASE)
    policy = json.loads(json.dumps(shop.policy()).replace(f'"{shop.DATABASE}.', f'"{_DATABASE}.'))
    with (
        TemporaryDirectory() as folder,
        serve(Path(folder), policy, create_reader(mysql, _DATABASE)) as proxy,
        (proxy.folder / "serve.log").open() as log,
    ):

        def check_log():
            news = log.read()
            assert "internal error" not in news and "Traceback" not in news, news

        yield proxy, check_log


@contextmanager
def commands(mysql):
    """One client's commands, with a line of dashes between them."""
    with running_proxy(mysql) as (proxy, check_log):

        def check(data):
            with Raw(proxy) as client, suppress(ConnectionError):
                assert client.log_in(USER, database=_DATABASE) == OK
                for command in (*data.split(b"---"), b"\x01"):
                    client.send(command)
                assert client.is_closed()
            check_log()

        yield Target(check, [b"---".join(conversation) for conversation in _CONVERSATIONS], splice_words)


@contextmanager
def bodies(mysql):
    """JSON for MCP, which the OpenAPI document does not cover, and questions that get further than generated ones."""
    with running_proxy(mysql) as (proxy, check_log), proxy.http(USER) as client:

        def check(data):
            modern = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "query"}
            calls = [("/mcp", {}), ("/mcp", modern)] if b"jsonrpc" in data else [("/v1/query", {}), ("/v1/jobs", {})]
            for path, headers in calls:
                response = client.post(path, content=data, headers=_JSON | headers)
                assert response.status_code < 500 or response.status_code == 504, response.text
                assert response.json() if response.content else response.status_code == 202
            check_log()

        messages = [{"jsonrpc": "2.0", "id": 1, "method": method, "params": given} for method, given in _MESSAGES]
        yield Target(check, [json.dumps(body).encode() for body in (*messages, *_QUESTIONS)], splice_json)
