import os
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.serve.raw import OK, SSL
from tests.serve.shop import RUNAWAY
from tests.support.database import load, rows, wait_for


def start_runaway(client, watch):
    client.send(b"\x03" + RUNAWAY.encode())
    return watch.wait_until_running()


def last_record(proxy, client):
    return wait_for(lambda: proxy.audit(client.id))[-1]


@pytest.mark.parametrize(("user", "limit"), [("hasty", "200 ms"), ("hasty_in_all", "1,000 ms")])
def test_a_timeout_stops_the_statement_and_frees_the_pool(connect, narrow, watch, user, limit):
    client = connect(user, server=narrow)
    for answer in (client.query(RUNAWAY), client.execute(client.prepare(RUNAWAY))):
        assert (answer.code, answer.reason) == (3024, "timeout")
        assert limit in answer.message
    assert not watch.busy()
    assert last_record(narrow, client)["state"] in ("CANCELLED", "FAILED")  # the server's own timer may be first
    assert client.ping() == OK
    assert connect(server=narrow).query("SELECT 1").rows


@pytest.mark.parametrize(("flags", "farewell"), [(0, False), (0, True), (SSL, True)])
def test_a_client_that_leaves_stops_its_statement(connect, narrow, watch, flags, farewell):
    with connect(server=narrow, flags=flags) as client:
        (thread,) = start_runaway(client, watch)
        if farewell:
            client.send(b"\x01")
    record = last_record(narrow, client)
    assert (record["reason"], record["state"], record["stop"]["thread"]) == ("cancelled", "CANCELLED", thread)
    assert not watch.busy()
    assert connect(server=narrow).query("SELECT 1").rows


def test_a_client_that_leaves_amid_rows_stops_its_statement(proxy, connect, watch):
    with connect() as client:
        client.send(b"\x03SELECT a.note FROM events a JOIN events b")
        client.read()
    assert last_record(proxy, client)["reason"] == "cancelled"
    assert not watch.busy()


def test_only_its_owner_sees_and_kills_a_statement(connect, watch):
    victim, owner, stranger = connect(), connect(), connect("gil")
    start_runaway(victim, watch)
    listed = {int(row[0]): row[-1] for row in owner.query("SHOW FULL PROCESSLIST").cells}
    assert (listed[victim.id], listed[owner.id]) == (RUNAWAY.encode(), b"SHOW FULL PROCESSLIST")
    assert stranger.id not in listed
    assert {row[1] for row in stranger.query("SHOW FULL PROCESSLIST").cells} == {b"gil"}

    assert stranger.query(f"KILL QUERY {victim.id}") == stranger.query("KILL QUERY 999999999")
    assert stranger.command(struct.pack("<BI", 0x0C, victim.id)).code == 1094
    assert watch.busy()
    assert owner.query(f"KILL QUERY {victim.id}") == OK
    assert victim.reply().code == 1317
    assert not watch.busy()
    assert owner.query(f"KILL QUERY {victim.id}") == OK
    assert victim.query("SELECT 1").cells == [[b"1"]]


@pytest.mark.parametrize("busy", [True, False])
def test_killing_a_connection_closes_it(connect, watch, busy):
    victim = connect()
    if busy:
        start_runaway(victim, watch)
    assert connect().query(f"KILL {victim.id}") == OK
    assert victim.is_closed()
    assert not watch.busy()


def test_a_statement_that_waits_for_a_lock_is_stopped(connect, root, watch):
    client = connect("hasty_planner")
    rows(root, "LOCK TABLES served.events WRITE")
    assert client.query("SELECT note FROM events WHERE id < 5").code == 1064
    assert not watch.threads("state LIKE 'Waiting%'")


def test_late_kills_never_reach_another_user(connect, narrow):
    victim, killer, bystander = connect(server=narrow), connect(server=narrow), connect("gil", server=narrow)
    sql = "SELECT COUNT(*) FROM events WHERE id <= {} AND note LIKE '%'"

    def repeat(client):
        return {size: client.query(sql.format(size)) for size in range(1, 3000, 10)}

    with ThreadPoolExecutor() as threads:
        hunted, spared = threads.submit(repeat, victim), threads.submit(repeat, bystander)
        while not hunted.done():
            assert killer.query(f"KILL QUERY {victim.id}") == OK
            hunted.done() or killer.ping()
    killed = [size for size, answer in hunted.result().items() if getattr(answer, "code", 0) == 1317]
    assert killed
    assert all(answer.cells == [[b"%d" % size]] for size, answer in hunted.result().items() if size not in killed)
    assert all(answer.cells == [[b"%d" % size]] for size, answer in spared.result().items())


def test_a_kill_by_the_databases_operator_is_no_short_result(mysql, connect, watch):
    client = connect()
    for what, reason in (("QUERY", "cancelled"), ("CONNECTION", "unavailable")):
        (thread,) = start_runaway(client, watch)
        load(mysql, f"KILL {what} {thread}")
        assert client.reply().reason in (reason, "cancelled")
        assert client.query("SELECT 1").cells == [[b"1"]]


def test_connections_that_the_database_dropped_are_replaced_unnoticed(mysql, connect, watch):
    client = connect()
    assert client.query("SELECT 1").rows
    dropped = set(watch.threads())
    load(mysql, "".join(f"KILL {thread};" for thread in dropped))
    wait_for(lambda: dropped.isdisjoint(watch.threads()))  # the proxy may have opened another by itself already
    assert client.query("SELECT 1").rows
    start_runaway(client, watch)
    assert connect().query(f"KILL QUERY {client.id}") == OK
    assert client.reply().code == 1317
    assert not watch.busy()


def test_a_statement_that_is_stopped_before_its_review_is_not_sent(connect, narrow):
    """Both commands are read in one round. Then trio runs the review and the KILL in either order."""
    victim, killer = connect(server=narrow), connect(server=narrow)
    assert victim.query("SELECT id FROM regions WHERE id = 1").rows
    for attempt in range(60):
        narrow.process.send_signal(signal.SIGSTOP)
        try:
            os.waitid(os.P_PID, narrow.process.pid, os.WSTOPPED)
            victim.send(f"\x03SELECT id AS new{attempt} FROM regions WHERE id = 1".encode())
            killer.send(f"\x03KILL QUERY {victim.id}".encode())
        finally:
            narrow.process.send_signal(signal.SIGCONT)
        victim.reply()
        assert killer.reply() == OK
    assert any(record["state"] == "CANCELLED" and not record["stop"] for record in narrow.audit(victim.id))
