"""Starting, listening, a failing database, and stopping."""

import os
import resource
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from urllib.parse import urlsplit

import pymysql
import pytest

from sqlweir_proxy.demo.launcher import HOST, free_port
from tests.operations.world import frozen
from tests.serve import shop
from tests.serve.forwarder import Forwarder
from tests.serve.raw import OK, Raw
from tests.support.database import create_reader, load, rows, wait_for
from tests.support.proxy import PASSWORD, SQLWEIR, serve, write_config


def refusal_to_start(folder, policy, reader):
    command = [sys.executable, SQLWEIR, "serve", "-c", write_config(folder, policy, reader)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def test_an_account_that_can_write_is_refused_with_the_grants_to_use(mysql, served_reader, tmp_path):
    writer = create_reader(mysql, shop.DATABASE)
    load(mysql, f"GRANT INSERT ON {shop.DATABASE}.orders TO {writer.user}")
    complaint = refusal_to_start(tmp_path, shop.policy(), writer)
    assert "it holds INSERT" in complaint
    assert f"GRANT SELECT, SHOW VIEW ON `{shop.DATABASE}`.* TO" in complaint


@pytest.mark.parametrize("key", ["listen", "audit", "state", "socket", "tls_cert"])
def test_a_setting_that_cannot_be_used_is_named(proxy, served_reader, tmp_path, key):
    (tmp_path / "file").write_text("not a folder, a socket or a certificate")
    server = {
        "listen": {"listen": f"{proxy.host}:{proxy.port}"},
        "audit": {"audit": "file/audit.jsonl"},
        "state": {"state": "file"},
        "socket": {"socket": "file"},
        "tls_cert": {"tls_cert": "file", "tls_key": "file"},
    }
    assert f"server.{key}: " in refusal_to_start(tmp_path, shop.policy(server[key]), served_reader)
    assert (tmp_path / "file").is_file()


def test_a_unix_socket_tls_to_the_database_and_a_cap_on_connections(mysql, served_reader, tmp_path_factory):
    folder = tmp_path_factory.mktemp("u")
    with socket.socket(socket.AF_UNIX) as abandoned:
        abandoned.bind(os.fspath(folder / "s"))
    server = {"socket": "s", "max_connections": 2, "audit": "stdout"}
    with serve(folder, shop.policy(server, tls="verify-ca", tls_ca=str(mysql.data / "ca.pem")), served_reader) as proxy:
        assert (folder / "s").stat().st_mode & 0o002, "another account could not connect"
        login = {"unix_socket": str(folder / "s"), "user": "ana", "password": PASSWORD}
        with pymysql.connect(**login) as first, pymysql.connect(**login):
            assert len(rows(first, "SELECT note FROM served.events")) == 30_000
            with pytest.raises(pymysql.MySQLError, match="1040"):
                proxy.connect("ana")
        assert '"rows":30000' in proxy.log()
    assert not (folder / "s").exists()


def test_a_reload_during_the_start_waits_for_it(mysql, served_reader, tmp_path):
    command = [sys.executable, SQLWEIR, "serve", "-c", write_config(tmp_path, shop.policy(), served_reader)]
    log = tmp_path / "serve.log"
    with ExitStack() as stack:
        with frozen(mysql.pid):
            process = stack.enter_context(subprocess.Popen(command, stderr=stack.enter_context(log.open("w"))))
            stack.callback(process.terminate)
            wait_for(lambda: "checking" in log.read_text())
            process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded: " in log.read_text() or process.poll() is not None)
        assert process.poll() is None


def test_silent_sockets_cannot_use_up_a_low_limit_on_open_files(served_reader, tmp_path):
    admin = free_port()
    policy = shop.policy({"admin": f"{HOST}:{admin}"})
    with serve(tmp_path, policy, served_reader, under=["prlimit", "--nofile=256"]) as proxy, ExitStack() as flood:
        assert "the limit on open files allows 112 MySQL and 16 HTTP connections" in proxy.log()
        for port in (proxy.port, urlsplit(proxy.url).port, admin):
            for _ in range(260):
                flood.enter_context(socket.create_connection((HOST, port)))
        with proxy.connect("ana") as connection, proxy.http("ana") as http:
            assert rows(connection, "SELECT COUNT(*) FROM served.events") == [(30_000,)]
            wait_for(lambda: http.get("/readyz").json()["ready"])
    assert "Too many open files" not in proxy.log()


def test_running_out_of_descriptors_is_told_and_survived(served_reader, tmp_path):
    with serve(tmp_path, shop.policy(), served_reader) as proxy:
        usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (8, usual[1]))
        with socket.create_connection((proxy.host, proxy.port)):
            wait_for(lambda: "Too many open files" in proxy.log())
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, usual)
        with proxy.connect("ana") as connection:
            assert rows(connection, "SELECT 1") == [(1,)]
    assert "Traceback" not in proxy.log()


def test_ipv6_and_a_certificate_of_ones_own(mysql, served_reader, tmp_path):
    certificate = {"tls_cert": str(mysql.data / "server-cert.pem"), "tls_key": str(mysql.data / "server-key.pem")}
    with (
        serve(tmp_path, shop.policy({"listen": f"[::1]:{free_port()}", **certificate}), served_reader) as proxy,
        proxy.connect("ana", ssl_ca=str(mysql.data / "ca.pem"), ssl_verify_cert=True) as connection,
    ):
        assert rows(connection, "SELECT USER()") == [("ana@::1",)]


def test_a_database_that_fails_is_recovered_from(mysql, served_reader, connect, watch, tmp_path):
    with Forwarder(mysql) as path, serve(tmp_path, shop.policy(), replace(served_reader, port=path.port)) as proxy:
        client = connect(server=proxy)
        client.send(b"\x03SELECT a.note FROM events a JOIN events b")
        client.read(), client.read(), client.read()
        path.cut()
        assert client.rest_of_list().reason == "unavailable"
        assert not watch.busy()

        path.target = None
        path.cut()
        assert client.query("SELECT 1").reason == "unavailable"
        assert client.query("SHOW TABLES").rows
        path.target = mysql

        client.send(b"\x03" + shop.RUNAWAY.encode())
        (thread,) = watch.wait_until_running()
        path.freeze()
        assert connect(server=proxy).query(f"KILL QUERY {client.id}") == OK
        assert client.reply().code == 1317
        record = proxy.audit()[-1]
        assert (record["state"], record["stop"]["thread"], record["stop"]["evicted"]) == (
            "FAILED_UNCERTAIN",
            thread,
            True,
        )
        assert f"{record['trace_id']} may still run in thread {thread}" in proxy.log()

        path.thaw()
        wait_for(lambda: getattr(client.query("SELECT COUNT(*) FROM orders"), "cells", None) == [[b"2"]])
        wait_for(lambda: not watch.busy())


@pytest.mark.parametrize("outcome", ["stop_confirmed", "stop_abandoned"])
def test_a_stop_that_was_not_confirmed_is_pursued_and_audited(mysql, served_reader, connect, watch, tmp_path, outcome):
    with Forwarder(mysql) as path, serve(tmp_path, shop.policy(), replace(served_reader, port=path.port)) as proxy:
        client = connect(server=proxy)
        client.send(b"\x03" + shop.RUNAWAY.encode())
        (thread,) = watch.wait_until_running()
        path.target = None
        path.cut()
        assert client.reply().reason == "unavailable"
        (record,) = proxy.audit(client.id)
        assert (record["state"], watch.busy()) == ("FAILED_UNCERTAIN", [thread])
        if outcome == "stop_confirmed":
            path.target = mysql
        else:
            proxy.process.terminate()
        (event,) = wait_for(lambda: [each for each in proxy.events() if each["event"].startswith("stop_")])
        assert (event["event"], event["trace_id"], event["thread"]) == (outcome, record["trace_id"], thread)
        if outcome == "stop_abandoned":
            load(mysql, f"KILL {thread}")
            wait_for(lambda: not watch.busy())
        assert not watch.busy()


def test_a_stop_that_turns_uncertain_in_a_shutdown_is_audited(mysql, served_reader, connect, watch, tmp_path):
    with Forwarder(mysql) as path, serve(tmp_path, shop.policy(), replace(served_reader, port=path.port)) as proxy:
        client = connect(server=proxy)
        client.send(b"\x03" + shop.RUNAWAY.encode())
        (thread,) = watch.wait_until_running()
        path.freeze()
        proxy.process.send_signal(signal.SIGINT)
        assert client.reply().code == 1317
        assert proxy.process.wait(60) == 0
    with suppress(pymysql.OperationalError):  # the thaw may have let the proxy's kill through
        load(mysql, f"KILL {thread}")
    wait_for(lambda: not watch.busy())
    (record,) = proxy.audit(client.id)
    abandoned, stopped = proxy.events()[-2:]
    assert (record["state"], abandoned["event"], stopped["event"]) == ("FAILED_UNCERTAIN", "stop_abandoned", "stopped")
    assert (abandoned["trace_id"], abandoned["thread"]) == (record["trace_id"], thread)


def test_a_statement_that_is_stopped_while_it_connects_is_answered(mysql, served_reader, connect, tmp_path):
    with Forwarder(mysql) as path, serve(tmp_path, shop.policy(), replace(served_reader, port=path.port)) as proxy:
        victim, killer = connect(server=proxy), connect(server=proxy)
        path.target = None
        for _ in range(30):
            with frozen(proxy.process.pid):  # so that both commands are read at once
                victim.send(b"\x03SELECT 1")
                killer.send(b"\x03KILL QUERY %d" % victim.id)
            assert killer.reply() == OK
            assert victim.reply().reason in ("cancelled", "unavailable")
        assert any(record["reason"] == "cancelled" for record in proxy.audit())


def test_a_connection_that_the_database_ends_with_an_error_is_not_lent_again(served_reader, connect, root, tmp_path):
    limit = "SET GLOBAL connection_memory_limit = {}, GLOBAL global_connection_memory_tracking = {}"
    with serve(tmp_path, shop.policy(pool_size=1), served_reader) as proxy:
        client = connect(server=proxy)
        rows(root, limit.format(2**21, "ON"))
        try:
            assert client.query("SELECT COUNT(DISTINCT REPEAT(note, 3)) FROM events").code == 4082
            assert client.query("SELECT id FROM events WHERE id = 1").rows
        finally:
            rows(root, limit.format("DEFAULT", "DEFAULT"))


def test_sigterm_lets_statements_finish(served_reader, connect, root, watch, tmp_path):
    with serve(tmp_path, shop.policy({"drain_ms": 100_000}), served_reader) as proxy:
        waiting, idle = connect(server=proxy), connect(server=proxy)
        assert waiting.query("SELECT id FROM events WHERE id = 1").rows
        rows(root, "LOCK TABLES served.events WRITE")
        waiting.send(b"\x03SELECT id FROM events WHERE id = 2")
        wait_for(watch.busy)
        proxy.process.terminate()
        wait_for(lambda: "stopping" in proxy.log())
        for further in (signal.SIGHUP, signal.SIGTERM):
            proxy.process.send_signal(further)
        assert idle.query("SELECT 1").reason == "unavailable"
        with pytest.raises(ConnectionError):
            Raw(proxy)
        rows(root, "UNLOCK TABLES")
        assert waiting.reply().cells == [[b"2"]]
        assert proxy.process.wait(60) == 0
        assert proxy.events()[-1]["event"] == "stopped"


@pytest.mark.parametrize(("sent", "drain_ms"), [(signal.SIGTERM, 50), (signal.SIGINT, 100_000)])
def test_a_shutdown_stops_what_is_left(served_reader, connect, watch, tmp_path, sent, drain_ms):
    with serve(tmp_path, shop.policy({"drain_ms": drain_ms}), served_reader) as proxy:
        client = connect(server=proxy)
        client.send(b"\x03" + shop.RUNAWAY.encode())
        watch.wait_until_running()
        proxy.process.send_signal(sent)
        assert client.reply().code == 1317
        assert proxy.process.wait(60) == 0
        assert not watch.busy()
        assert proxy.audit()[-1]["state"] == "CANCELLED"


def test_the_database_stops_a_statement_whose_proxy_has_died(served_reader, connect, watch, tmp_path):
    with serve(tmp_path, shop.policy(), served_reader) as proxy:
        connect("hasty_in_all", server=proxy).send(b"\x03" + shop.RUNAWAY.encode())
        watch.wait_until_running()
        proxy.process.kill()
        wait_for(lambda: not watch.busy())
