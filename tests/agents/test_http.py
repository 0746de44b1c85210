"""Questions over HTTP, and what the listener turns away."""

import base64
import json
import re
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import jsonschema
import pytest

from sqlweir_proxy.http.guard import MAX_BODY_BYTES, Guard
from sqlweir_proxy.settings import ServerSection
from tests.agents import shop
from tests.agents.shop import BY_REGION, RUNAWAY, SPEC, finished, query, refusal, submit
from tests.serve.raw import Raw
from tests.support.database import rows, wait_for
from tests.support.proxy import PASSWORD, serve

JSON = {"content-type": "application/json"}


def dial(proxy):
    address = urlsplit(proxy.url)
    return socket.create_connection((address.hostname, address.port), timeout=60)


def written_request(sql):
    body, login = json.dumps({"sql": sql}), base64.b64encode(f"ana:{PASSWORD}".encode()).decode()
    headers = f"Host: localhost\r\nAuthorization: Basic {login}\r\nContent-Type: application/json"
    return f"POST /v1/query HTTP/1.1\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def test_each_tenant_gets_its_own_rows_and_a_record(door, ana, http):
    answer = query(ana, "SELECT SUM(amount), COUNT(*) AS n FROM orders")
    assert answer["columns"] == [{"name": "SUM(amount)", "type": "DECIMAL"}, {"name": "n", "type": "BIGINT"}]
    assert (answer["rows"], answer["truncated"], answer["meta"]["cached"]) == ([["12.00", 2]], False, False)
    assert query(http("zoë"), "SELECT SUM(amount) FROM orders")["rows"] == [["1800.00"]]
    (record,) = [each for each in door.audit() if each["trace_id"] == answer["meta"]["trace_id"]]
    assert (record["subject"], record["verdict"], record["tables"]) == ("ana", "allowed", ["agents.orders"])


def test_trace_ids_do_not_count_the_statements_between_them(ana):
    first, second = (int(query(ana, "SELECT 1")["meta"]["trace_id"], 16) for _ in range(2))
    assert abs(first - second) > 2**64


def test_values_lose_nothing(ana):
    answer = query(ana, "SELECT * FROM kinds ORDER BY id")
    assert list(zip([column["type"] for column in answer["columns"]], answer["rows"][0], strict=True)) == [
        ("INT", 1),
        ("TINYINT", -128),
        ("BIGINT", "18446744073709551615"),
        ("DECIMAL", "-1.5000"),
        ("FLOAT", 1.5),
        ("DOUBLE", 1e300),
        ("DATE", "2024-02-29"),
        ("DATETIME", "2024-02-29 01:02:03.000004"),
        ("TIME", "-838:59:58.500"),
        ("YEAR", 2024),
        ("BIT", "0x0101"),
        ("ENUM", "b"),
        ("JSON", '{"k": [1]}'),
        ("VARBINARY", "0x00FF27"),
        ("TEXT", "zoë"),
    ]
    assert answer["rows"][1] == [2] + [None] * 14


def test_integers_become_strings_beyond_what_a_double_holds(ana):
    answer = query(
        ana, "SELECT 9007199254740992, 9007199254740993, -9007199254740993, '', NULL, '😀', REPEAT('x', 300)"
    )
    assert answer["rows"] == [[2**53, "9007199254740993", "-9007199254740993", "", None, "😀", "x" * 300]]


def test_empty_and_large_results(ana, root):
    empty = query(ana, "SELECT id FROM orders WHERE id < 0")
    assert (empty["columns"], empty["rows"]) == ([{"name": "id", "type": "INT"}], [])
    expected = rows(root, "SELECT id, note FROM agents.events ORDER BY id")
    assert query(ana, "SELECT id, note FROM events ORDER BY id")["rows"] == list(map(list, expected))


@pytest.mark.parametrize(("last", "truncated"), [(2, False), (3, True), (30_000, True)])
def test_a_cut_is_marked_exactly(http, database, last, truncated):
    answer = query(http("few_rows"), f"SELECT id FROM events WHERE id <= {last} ORDER BY id")
    assert (answer["rows"], answer["truncated"]) == ([[1], [2]], truncated)
    assert any("over 2 rows" in notice for notice in answer["meta"]["notices"]) == truncated
    assert not database.busy()


def test_too_many_bytes_cut_a_result_but_a_long_value_refuses_it(http):
    answer = query(http("few_bytes"), "SELECT id, note FROM events ORDER BY id")
    assert answer["truncated"] and [row[0] for row in answer["rows"]] == list(range(1, len(answer["rows"]) + 1))
    assert refusal(http("short_values").post("/v1/query", json={"sql": "SELECT note FROM events"})) == (422, "limit")


def test_a_spec_is_answered_with_its_meaning(door, http):
    answer = query(http("specs_only"), spec=SPEC)
    assert (answer["rows"], answer["truncated"]) == (BY_REGION, False)
    assert answer["meta"]["metrics"]["revenue"]["version"] == 2
    assert answer["meta"]["time_range"]["end_exclusive"] == "2026-04-01T00:00:00+00:00"
    assert door.audit()[-1]["dataset"] == "sales"
    assert http("specs_only").post("/v1/query", json={"sql": "SELECT id FROM orders"}).status_code == 422


@pytest.mark.parametrize(
    ("user", "limit", "count"), [("ana", 3, 3), ("ana", 2, 2), ("few_rows", None, 2), ("few_rows", 9, 2)]
)
def test_a_specs_limit_tells_whether_there_is_more(http, user, limit, count):
    for _ in ("live", "cached"):
        answer = query(http(user), spec=SPEC | {"limit": limit})
        assert (answer["rows"], answer["truncated"]) == (BY_REGION[:count], count < 3)


def test_schema_statements_are_answered(door, ana):
    assert [row[0] for row in query(ana, "DESCRIBE customers")["rows"]] == ["id", "name"]
    assert query(ana, "SHOW TABLES WHERE Tables_in_agents = 'orders'")["rows"] == [["orders"]]
    explained = query(ana, "EXPLAIN SELECT id FROM orders")
    assert explained["rows"]
    assert [each["action"] for each in door.audit() if each["trace_id"] == explained["meta"]["trace_id"]] == ["explain"]
    assert query(ana, "SELECT DATABASE()", database="information_schema")["rows"] == [["information_schema"]]
    assert query(ana, f"CALL sqlweir.query('{json.dumps(SPEC)}')")["rows"] == BY_REGION


@pytest.mark.parametrize(
    ("user", "body", "expected"),
    [
        ("ana", {"sql": "SELECT secret FROM customers"}, (422, "unknown_column")),
        ("ana", {"sql": "SELECT 1 FROM files"}, (422, "unknown_table")),
        ("ana", {"sql": "DELETE FROM orders"}, (422, "not_read_only")),
        ("ana", {"sql": "SELECT (SELECT id FROM orders)"}, (422, "sql_error")),
        ("ana", {"sql": "SET time_zone = '+01:00'"}, (422, "unsupported")),
        ("ana", {"sql": "KILL 1"}, (422, "unsupported")),
        ("ana", {"sql": ""}, (422, "syntax")),
        ("ana", {"spec": SPEC | {"tenant": 2}}, (422, "spec")),
        ("ana", {"spec": []}, (422, "spec")),
        ("hasty", {"sql": RUNAWAY}, (504, "timeout")),
    ],
)
def test_a_refusal_has_its_status_and_is_audited(door, http, user, body, expected):
    assert refusal(http(user).post("/v1/query", json=body)) == expected
    assert door.audit()[-1]["reason"] == expected[1]


def test_no_request_changes_the_session_of_the_next(ana):
    probe = "SELECT DATABASE(), @@time_zone, @@warning_count"
    before = query(ana, probe)["rows"]
    for sql in ("USE information_schema", "SET time_zone = '+03:00'", "SELECT nothing"):
        assert ana.post("/v1/query", json={"sql": sql}).status_code == 422
    assert query(ana, probe, database="information_schema")["rows"] != before == query(ana, probe)["rows"]


def test_an_unknown_database_and_a_flood_are_refused(ana, http):
    assert ana.post("/v1/query", json={"sql": "SELECT 1", "database": "mysql"}).status_code == 422
    slow = http("slow")
    busy = wait_for(lambda: (response := slow.post("/v1/query", json={"sql": "SELECT 1"})).is_error and response)
    assert refusal(busy) == (429, "busy") and busy.headers["retry-after"] == "1"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "cannot be read"),
        (b"SELECT 1", "cannot be read"),
        (b"[]", "Expected `object`"),
        (b"{}", "exactly one"),
        (b'{"sql": "SELECT 1", "spec": {}}', "exactly one"),
        (b'{"query": "SELECT 1"}', "unknown field `query`"),
        (b'{"sql": 1}', "$.sql"),
        (b'{"sql": "\xff"}', "cannot be read"),
        (b'{"sql": "\\ud800"}', "cannot be read"),
        (b'{"spec": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "deep"),
    ],
    ids=lambda value: str(value)[:40],
)
@pytest.mark.parametrize("path", ["/v1/query", "/v1/jobs"])
def test_a_malformed_body_is_told_what_is_wrong(ana, path, body, words):
    response = ana.post(path, content=body, headers=JSON)
    assert response.status_code == 422 and words in response.json()["error"]["message"]


def test_a_body_as_an_editor_or_a_generated_client_writes_it(ana):
    body = '\ufeff{\r\n  "sql": "SELECT 1;",\r\n  "spec": null\r\n}\r\n'.encode()
    response = ana.post("/v1/query", content=body, headers={"content-type": "Application/JSON; charset=utf-8"})
    assert response.json()["rows"] == [[1]]


@pytest.mark.parametrize("path", ["/v1/query", "/mcp"])
def test_a_body_over_the_limit_is_refused_whether_announced_or_not(ana, path):
    for content in (b" " * (MAX_BODY_BYTES + 1), (b" " * 65_536 for _ in range(200))):
        assert refusal(ana.post(path, content=content, headers=JSON)) == (413, "limit")
    assert query(ana, f"SELECT LENGTH('{'x' * 500_000}') AS n")["rows"] == [[500_000]]


@pytest.mark.parametrize("login", [None, ("ana", "wrong"), ("ana", ""), ("nobody", PASSWORD), ("former", PASSWORD)])
@pytest.mark.parametrize("path", ["/v1/catalog", "/v1/jobs/1", "/mcp", "/elsewhere"])
def test_everything_needs_a_login(http, path, login):
    response = http(auth=login).get(path)
    assert refusal(response) == (401, "access") and re.match("Basic .*, Bearer ", response.headers["www-authenticate"])


@pytest.mark.parametrize("header", ["Basic", "Basic !!!", "Basic /w==", "Digest x"])
def test_a_malformed_login_is_refused(http, header):
    assert refusal(http(auth=None).get("/v1/catalog", headers={"authorization": header})) == (401, "access")


def test_unknown_calls_are_refused_in_the_same_form(ana):
    assert refusal(ana.get("/v1/tables")) == (404, "not_found")
    assert "This path takes only POST." in ana.get("/v1/query").text
    assert ana.get("/v1/query").headers["allow"] == "POST"
    assert refusal(ana.get("/v1/catalog", params={"limit": "-1"})) == (422, "syntax")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://shop.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "shop.example"}, 403),
        ({"host": "localhost.shop.example:6080"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "application/x-www-form-urlencoded"}, 415),
    ],
)
@pytest.mark.parametrize("path", ["/v1/query", "/v1/jobs", "/mcp"])
def test_what_a_web_page_can_send_is_refused_even_with_a_login(ana, path, headers, status):
    response = ana.post(path, json={"sql": "SELECT 1"}, headers=headers)
    assert refusal(response)[0] == status and "access-control-allow-origin" not in response.headers


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:1", "[::1]:6080", "127.0.0.1", "proxy.internal:80"])
def test_the_proxys_own_names_pass(ana, host):
    assert ana.get("/v1/catalog", headers={"host": host, "sec-fetch-mode": "cors"}).is_success


def test_an_http_request_gets_nowhere_on_the_mysql_port(door):
    before = len(door.audit())
    with Raw(door) as page:
        page.socket.sendall(written_request("SELECT 1"))
        assert page.is_closed()
    assert len(door.audit()) == before


def test_the_same_port_takes_tls_with_the_generated_certificate(door, http):
    trust = ssl.create_default_context(cafile=door.folder / "state" / "tls.crt")
    secure = http(base_url=door.url.replace("http:", "https:"), verify=trust, headers={"host": "any.name"})
    assert len(query(secure, "SELECT note FROM events")["rows"]) == 30_000


@pytest.mark.parametrize(
    ("host", "tls", "status"), [("192.0.2.1", False, 403), ("192.0.2.1", True, 200), ("10.1.2.3", False, 200)]
)
async def test_a_peer_that_is_not_local_needs_tls(tmp_path, host, tls, status):
    async def route(scope, receive, send):
        await send({"status": 200})

    async def receive():
        return {"type": "http.request", "body": b""}

    async def send(message):
        sent.append(message)

    sent, link = [], SimpleNamespace(host=host, is_confidential=tls)
    guard = Guard(route, None, ServerSection(plaintext_from=("10.0.0.0/8",)).resolve(tmp_path))
    await guard({"type": "http", "path": "/v1/openapi.json", "headers": [], "state": {"link": link}}, receive, send)
    assert sent[0]["status"] == status


def test_a_client_that_leaves_stops_its_query(door, database):
    with dial(door) as client:
        client.sendall(written_request(RUNAWAY))
        database.wait_until_running()
    wait_for(lambda: not database.busy())
    wait_for(lambda: door.audit()[-1]["state"] == "CANCELLED")


def test_broken_connections_end_only_themselves(door, ana):
    request = written_request("SELECT 1")
    for noise in (
        b"",
        b"\x16\x03\x01garbage",
        b"\x00\xff" * 99,
        b"GET /\xff HTTP/1.1\r\n\r\n",
        request[:-3],
        request * 3,
    ):
        with dial(door) as client:
            client.sendall(noise)
    assert query(ana, "SELECT 1")["rows"] == [[1]]


def test_an_offer_of_http_2_or_a_websocket_is_passed_over(door, ana):
    upgrade = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": ""}
    assert ana.get("/v1/catalog", headers=upgrade).status_code == 200
    upgrade = {
        "connection": "Upgrade",
        "upgrade": "websocket",
        "sec-websocket-version": "13",
        "sec-websocket-key": "A" * 22 + "==",
    }
    assert ana.get("/v1/catalog", headers=upgrade).status_code == 200
    assert ana.post("/v1/query", json={"sql": "SELECT 1"}, headers=upgrade).json()["rows"] == [[1]]


def statuses(client, last_words):
    """Of the answers on a connection that the proxy closes."""
    client.sendall(last_words)
    with client.makefile("rb") as answers:
        return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", answers.read())]


CLOSING = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"HEAD /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n" + CLOSING, [200, 200]),
        (b"GET /healthz HTTP/1.0\r\n\r\n" + CLOSING, [200]),
        (b"GET /healthz HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n", [400]),
        (b"POST /healthz HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\nzz\r\n", [400]),
        (b"GET /healthz HTTP/1.1\r\nx: " + b"y" * 20_000, [431]),
    ],
    ids=["head", "old version", "two lengths", "broken chunk", "endless head"],
)
def test_each_request_ends_where_http_says(door, sent, expected):
    with dial(door) as client:
        assert statuses(client, sent) == expected


def test_requests_may_be_pipelined_or_wait_to_be_asked_for_their_body(door):
    request = written_request("SELECT 1")
    head, _, body = request.partition(b"\r\n\r\n")
    with dial(door) as client:
        client.sendall(head + b"\r\nexpect: 100-continue\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 100")
        assert statuses(client, body + request * 2 + CLOSING) == [200] * 4


def test_the_catalog_is_the_callers_own_and_can_be_searched(ana, http):
    whole = ana.get("/v1/catalog")
    assert len(whole.json()["tables"]) > shop.WIDE and "secret" not in whole.text and "files" not in whole.text
    found = ana.get("/v1/catalog", params={"search": "customers", "limit": 1}).json()
    assert [table["name"] for table in found["tables"]] == ["agents.customers"]
    limited = http("specs_only").get("/v1/catalog").json()
    assert (limited["tables"], [dataset["id"] for dataset in limited["datasets"]]) == ([], ["sales"])


def test_the_description_fits_what_is_sent_and_answered(ana, http):
    document = http(auth=None).get("/v1/openapi.json").json()

    def check(content, body):
        jsonschema.validate(
            body, content["content"]["application/json"]["schema"] | {"components": document["components"]}
        )

    job = submit(ana, spec=SPEC)
    finished(ana, job)
    calls = {
        ("/v1/query", "post"): ("/v1/query", {"spec": SPEC}),
        ("/v1/catalog", "get"): ("/v1/catalog", None),
        ("/v1/jobs", "post"): ("/v1/jobs", {"sql": "SELECT 1"}),
        ("/v1/jobs/{id}/result", "get"): (f"{job}/result", None),
        ("/v1/jobs/{id}", "get"): (job, None),
        ("/v1/jobs/{id}", "delete"): (job, None),
    }
    for (template, method), (path, body) in calls.items():
        operation, response = document["paths"][template][method], ana.request(method, path, json=body)
        check(operation["responses"][str(response.status_code)], response.json())
        check(operation["responses"]["default"], http(auth=None).request(method, path, json=body).json())
        if body:
            check(operation["requestBody"], body)


def test_no_way_of_ending_keeps_a_connections_place(agents_reader, tmp_path):
    unread_body = (
        b"POST /v1/query HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\nx\r\n" * 5000
    )
    request = written_request("SELECT note FROM events")

    def is_served():
        with dial(proxy) as client, suppress(ConnectionError):
            client.sendall(written_request("SELECT 1"))
            return client.recv(12).endswith(b"200")

    with serve(tmp_path, shop.policy({"max_connections": 1}), agents_reader) as proxy:
        for sent in (b"", b"\x16", unread_body, unread_body + b"0\r\n\r\n", request[:-3], request, request * 3):
            with dial(proxy) as client, suppress(ConnectionError):
                client.sendall(sent)
            wait_for(is_served, seconds=30)


def test_shutdown_answers_a_running_request_and_outlasts_a_client_that_never_reads(agents_reader, database, tmp_path):
    policy = shop.policy({"drain_ms": 100, "max_connections": 2})
    with (
        serve(tmp_path, policy, agents_reader) as proxy,
        proxy.http("ana") as ana,
        ThreadPoolExecutor() as threads,
        dial(proxy) as deaf,
    ):
        deaf.sendall(written_request("SELECT REPEAT(note, 4) FROM kept_events") * 4)
        wait_for(proxy.audit)
        pending = threads.submit(ana.post, "/v1/query", json={"sql": RUNAWAY})
        database.wait_until_running()
        with dial(proxy) as third:
            assert third.recv(99).startswith(b"HTTP/1.1 503")
        proxy.process.send_signal(signal.SIGTERM)
        assert refusal(pending.result(60)) == (409, "cancelled")
        assert proxy.process.wait(30) == 0
    assert "Traceback" not in proxy.log() and not database.busy()


@pytest.mark.parametrize("sender", ["stranger", "user"])
def test_a_request_that_is_still_arriving_makes_room(agents_reader, tmp_path, sender):
    head = written_request("SELECT 1").partition(b"\r\n\r\n")[0] + b"\r\nexpect: 100-continue\r\n\r\n"
    if sender == "stranger":
        head = re.sub(rb"(?i)authorization: .*\n", b"", head).replace(b"/v1/query", b"/healthz")
    with serve(tmp_path, shop.policy({"max_connections": 1}), agents_reader) as proxy, dial(proxy) as slow:
        slow.sendall(head)
        assert slow.recv(99).startswith(b"HTTP/1.1 100")
        with proxy.http("gil") as gil:
            assert query(gil, "SELECT 1")["rows"] == [[1]]
        assert slow.recv(99) == b""
    assert "internal error" not in proxy.log()
