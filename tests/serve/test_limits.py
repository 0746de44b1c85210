"""Caps, admission, quotas, and the database's own errors."""

import os
import select
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.operations.world import descriptors
from tests.serve.raw import DEPRECATE_EOF, OK, SSL, integer
from tests.serve.shop import RUNAWAY
from tests.support.database import wait_for


def both_ways(client, sql):
    return [client.query(sql), client.execute(client.prepare(sql))]


@pytest.mark.parametrize(
    ("user", "within", "over", "cap"),
    [
        (
            "few_rows",
            "SELECT id FROM orders",
            "/* t */ WITH r AS (SELECT id FROM regions LIMIT 3) SELECT id FROM r",
            "2 rows",
        ),
        (
            "few_bytes",
            "SELECT note FROM events LIMIT 1000",
            "SELECT a.note FROM events a JOIN events b",
            "100,000 bytes",
        ),
        (
            "short_values",
            "SELECT note, note FROM events LIMIT 9",
            "SELECT CONCAT(note, IF(id = 5000, 'x', '')) FROM events",
            "64 bytes",
        ),
    ],
)
@pytest.mark.parametrize("flags", [0, DEPRECATE_EOF])
def test_a_cap_ends_in_an_error_and_stops_the_statement(connect, watch, user, within, over, cap, flags):
    client = connect(user, flags=flags)
    for answer in both_ways(client, over):
        assert answer.reason == "limit"
        assert cap in answer.message
    assert not watch.busy()
    assert all(answer.rows for answer in both_ways(client, within))


def test_a_concatenation_is_whole_or_an_error(connect):
    sql = "SELECT LENGTH(GROUP_CONCAT(note)) FROM events WHERE id <= 100"
    client = connect()
    assert client.query(sql).cells == [[b"6499"]]
    assert client.query(f"{sql} AND note + 0 >= 0").cells == [[b"6499"]]
    assert [answer.reason for answer in both_ways(connect("short_values"), sql)] == ["limit"] * 2
    assert client.query("SET group_concat_max_len = 100") == OK
    assert "raise group_concat_max_len" in client.query(sql).message


def test_a_cut_concatenation_cannot_hide_behind_other_warnings(connect):
    sql = "SELECT LENGTH(GROUP_CONCAT(note)) FROM events WHERE CONCAT('x', note) + 0 = 0 AND id < 5000 AND id % 5000 > 4990"
    assert connect("short_values").query(sql).reason == "limit"


@pytest.mark.parametrize(
    ("sql", "code", "advice"),
    [
        ("SELECT EXP(id * 1000), 'private' FROM orders", 1690, "range"),
        ("SELECT JSON_EXTRACT(CONCAT('private', name), '$.a') FROM customers", 3141, "JSON_VALID"),
        ("SELECT (SELECT id FROM orders)", 1242, "several rows"),
        ("SELECT name, COUNT(*) FROM customers", 1140, "GROUP BY"),
        ("SELECT note, EXP(IF(id = 9000, 1000, 1)) FROM events", 1690, "range"),
    ],
)
def test_the_databases_errors_are_reworded(connect, sql, code, advice):
    client = connect()
    answer = client.query(sql)
    assert (answer.code, answer.reason) == (code, "sql_error")
    assert advice in answer.message
    assert "private" not in answer.message
    assert "`" not in answer.message
    assert client.ping() == OK


def test_the_databases_warnings_are_not_passed_on(connect, direct):
    sql = "SELECT name + 0 FROM customers"
    assert direct().query(sql).warnings
    client = connect()
    assert client.query(sql).warnings == 0
    assert client.query("SHOW WARNINGS").rows == []


def test_a_costly_plan_is_refused_for_the_literals_that_make_it_so(connect):
    client = connect("frugal")
    sql = "SELECT COUNT(*) FROM events a JOIN events b ON a.note < b.note WHERE a.id < {0} AND b.id < {0}"
    statement = client.prepare(sql.format("?"))
    for _ in range(2):
        assert client.query(sql.format("10.0")).rows
        assert client.query(sql.format("9000.0")).reason == "plan"
        assert client.execute(statement, integer(10), integer(10)).rows
        assert client.execute(statement, integer(9000), integer(9000)).reason == "plan"


def test_only_a_lookups_verdict_serves_other_literals(proxy, connect):
    client = connect()
    for sql in ("SELECT note FROM events WHERE id = {}", "SELECT note FROM events WHERE id < {}"):
        assert all(client.query(sql.format(number)).rows for number in (11, 12))
    assert [record["microseconds"]["plan"] > 0 for record in proxy.audit(client.id)] == [True, False, True, True]


def test_a_probe_that_overruns_is_refused_as_a_plan(connect):
    sql = "SELECT id FROM events WHERE SHA2(SHA2(SHA2(note, 512), 512), 512) = 'none' LIMIT 1"
    assert connect("frugal").query(sql).rows == []
    assert connect("prober").query(sql).reason == "plan"


def test_an_explain_that_runs_the_statement_is_stopped_too(connect, watch):
    client = connect("hasty_planner")
    assert client.query(f"SELECT * FROM ({RUNAWAY}) x").reason == "plan"
    assert not watch.busy()


def test_a_users_rate_is_shared_by_its_connections(connect):
    clients = [connect("slow"), connect("slow")]
    started = time.monotonic()
    answers = [client.query("SELECT 1") for client in clients * 100]
    refused = [answer for answer in answers if getattr(answer, "code", 0) == 1226]
    assert 2 <= len(answers) - len(refused) <= 3 + 2 * (time.monotonic() - started)
    assert connect().query("SELECT 1").rows
    assert clients[0].query("SHOW TABLES").rows
    wait_for(lambda: hasattr(clients[0].query("SELECT 1"), "rows"))


def test_a_tenants_slots_make_its_statements_wait_or_be_refused(connect, watch):
    holder, waiter = connect("in_line"), connect("in_line")
    holder.send(b"\x03" + RUNAWAY.encode())
    watch.wait_until_running()
    waiter.send(b"\x03SELECT 1")
    assert connect("alone").query("SELECT 1").reason == "busy"
    assert connect("gil").query("SELECT 1").rows
    assert connect("in_line").query(f"KILL QUERY {holder.id}") == OK
    assert holder.reply().code == 1317
    assert waiter.reply().cells == [[b"1"]]


def test_a_full_pool_refuses_in_time(connect, narrow, watch):
    holder = connect(server=narrow)
    holder.send(b"\x03" + RUNAWAY.encode())
    watch.wait_until_running()
    assert connect("impatient", server=narrow).query("SELECT 1").reason == "busy"
    assert connect(server=narrow).query(f"KILL QUERY {holder.id}") == OK
    assert holder.reply().code == 1317


@pytest.mark.parametrize("flags", [0, SSL])
def test_a_client_that_does_not_read_holds_the_database_back_and_then_times_out(proxy, connect, watch, flags):
    client = connect("hasty", flags=flags)
    client.send(b"\x03SELECT a.note, b.note FROM events a JOIN events b")
    (record,) = wait_for(lambda: proxy.audit(client.id))
    assert (record["reason"], record["state"]) == ("timeout", "CANCELLED")
    assert record["bytes"] < 1 << 25
    assert not watch.busy()
    assert client.reply().code == 3024
    assert client.ping() == OK


def children(proxy):
    return Path(f"/proc/{proxy.process.pid}/task/{proxy.process.pid}/children").read_text().split()


def stopped_reviewer(proxy, author, sql):
    """Sends a long statement until the process that reads it is caught at work."""

    def caught():
        author.send(b"\x03" + sql.encode())
        while not select.select([author.socket], [], [], 0.002)[0]:
            with suppress(ValueError, OSError):
                (child,) = map(int, children(proxy))
                os.kill(child, signal.SIGSTOP)
                if "\nState:\tT" in Path(f"/proc/{child}/status").read_text() and descriptors(child) > 3:
                    return child  # it still has the pipe for its answer
        author.reply()

    return wait_for(caught)


def test_a_long_statement_is_reviewed_and_audited_like_a_short_one(proxy, connect):
    client, wanted = connect(), ", ".join(map(str, range(11, 10_011)))
    assert [len(answer.rows) for answer in both_ways(client, f"SELECT id FROM orders WHERE id IN ({wanted})")] == [1, 1]
    padding = " " * 20_000
    assert client.query(f"SELECT secret {padding} FROM customers") == client.query("SELECT secret FROM customers")
    long, short = proxy.audit(client.id)[-2:]
    assert long["fingerprint"] == short["fingerprint"]
    assert not children(proxy)


def test_a_long_command_is_read_apart_and_answered_like_a_short_one(proxy, connect):
    author, other, items = connect(), connect(), "1, " * 45_000
    child = stopped_reviewer(proxy, author, f"SET autocommit = CONCAT({items} 1)")
    assert other.query("SELECT COUNT(*) FROM orders").cells == [[b"2"]]
    os.kill(child, signal.SIGCONT)
    assert author.reply().reason == "limit"

    explain = author.prepare(f"EXPLAIN SELECT id FROM orders WHERE id IN ({items[:6000]} ?)")
    assert b"allowed" in author.execute(explain, integer(10)).rows[0]
    assert author.query(f"SET {' ' * 20_000} autocommit = 1") == OK
    assert author.query(f"SHOW TABLES WHERE 1 IN ({items[:6000]} 2)").cells == author.query("SHOW TABLES").cells


def test_a_long_review_holds_up_nobody_and_can_be_stopped(proxy, connect):
    author, other = connect(), connect()
    stopped_reviewer(proxy, author, f"SELECT id FROM orders WHERE id IN ({'1, ' * 45_000} 1)")
    assert other.query("SELECT COUNT(*) FROM orders").cells == [[b"2"]]
    assert other.query(f"KILL QUERY {author.id}") == OK
    assert author.reply().code == 1317
    assert not children(proxy)
