"""After each fault: no partial result that passes for whole, no orphan, no leaked slot, and recovery by itself.

`hasty` has a single slot, so each of its answers shows that the one before was given back.
"""

import fcntl
import os
import re
import resource
import signal
import socket
from contextlib import ExitStack, suppress

import pymysql
import pytest
import tomlkit

from sqlweir_proxy import keys
from sqlweir_proxy.demo.launcher import free_port, run_mysql
from sqlweir_proxy.settings import ServerSection
from tests.operations import world
from tests.operations.world import COUNT, DATABASE, ENDLESS_ROWS, HELD, RUNAWAY, command, frozen, held, policy, send
from tests.serve.raw import OK, Raw
from tests.serve.shop import Watch
from tests.support.database import create_reader, load, rows, wait_for
from tests.support.proxy import serve, write_config
from tests.support.valkey import run_valkey, shared_state

NO_FORK = """
import errno, os

def fork(real=os.fork):
    if os.path.exists({flag!r}):
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
    return real()

os.fork = fork
"""


def answers(client):
    return getattr(client.query(COUNT), "cells", None)


def is_refused(client):
    return getattr(client.query(COUNT), "reason", None) == "unavailable"


def is_ready(proxy):
    with proxy.http("ana") as http:
        return http.get("/readyz").is_success


@pytest.fixture(scope="module")
def frail():
    with run_mysql() as server:
        load(server, world.SCHEMA, DATABASE)
        reader = create_reader(server, DATABASE)
        with server.connect() as root:
            rows(root, "FLUSH ENGINE LOGS")  # or a crash within a second would lose the account
        yield server, reader


@pytest.fixture(scope="module")
def proxy(frail, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("faults"), policy(), frail[1]) as started:
        yield started
    assert "internal error" not in started.log()


@pytest.fixture
def recovers(proxy, frail, connect):
    hasty = connect(proxy, "hasty")
    wait_for(lambda: answers(hasty))
    yield hasty
    assert wait_for(lambda: answers(hasty)) == [[b"1"]]
    with frail[0].connect() as root:
        wait_for(lambda: not Watch(root, frail[1]).busy())
    wait_for(lambda: world.gauge(proxy, "statements_in_progress") == 0 and is_ready(proxy))


def test_the_database_restarts_in_the_middle_of_a_result(proxy, frail, connect, recovers):
    client = send(connect(proxy, "in_line"), ENDLESS_ROWS)
    client.read(), client.read(), client.read()
    frail[0].crash()
    assert client.rest_of_list().reason == "unavailable"
    assert wait_for(lambda: answers(client)) == [[b"1"]]


def test_the_database_drops_a_connection_in_the_middle_of_a_result(proxy, frail, recovers):
    with frail[0].connect() as root, proxy.http("in_line") as http:
        job = world.submit(http, RUNAWAY)
        (thread,) = Watch(root, frail[1]).wait_until_running()
        root.query(f"KILL {thread}")
        wait_for(lambda: world.job_state(http, job) not in ("QUEUED", "RUNNING"))
        assert not http.get(f"/v1/jobs/{job}/result").is_success


def test_the_database_freezes(proxy, frail, connect, recovers):
    with frail[0].connect() as root:
        send(recovers, RUNAWAY)
        Watch(root, frail[1]).wait_until_running()
    with frozen(frail[0].pid):
        assert recovers.reply().reason == "timeout"
        assert recovers.query(COUNT).reason in ("unavailable", "plan")
        assert connect(proxy, "ana").query("SHOW TABLES").rows
        assert world.reload(proxy, proxy.config.read_text()) == "reloaded"
        wait_for(lambda: not is_ready(proxy))


def test_a_client_never_reads(proxy, connect, recovers):
    records = len(proxy.audit())
    deaf = send(connect(proxy, "hasty"), ENDLESS_ROWS)
    (record,) = wait_for(lambda: proxy.audit()[records:])
    assert record["reason"] == "timeout"
    assert wait_for(lambda: answers(recovers))
    assert deaf.reply().reason == "timeout"


def test_the_audit_disk_is_full(proxy, recovers):
    with world.full_disk(proxy):
        assert [recovers.query(sql).reason for sql in (COUNT, COUNT, "SHOW TABLES")] == ["unavailable"] * 3
    wait_for(lambda: answers(recovers))
    assert command(proxy.folder, "audit", "verify").returncode == 0


def test_two_thousand_idle_connections(proxy, recovers):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    before = world.descriptors(proxy.process.pid)
    with ExitStack() as stack:
        idle = [stack.enter_context(world.log_in(proxy, "ana")) for _ in range(2000)]
        assert wait_for(lambda: answers(recovers))
        assert answers(idle[0]) == answers(idle[-1]) == [[b"2"]]
    wait_for(lambda: world.descriptors(proxy.process.pid) <= before + 2)


def test_valkey_freezes_and_then_dies_with_all_that_it_held(running_reader, connect, tmp_path):
    with run_valkey() as valkey:
        server, env = shared_state(valkey)
        with serve(tmp_path, policy(server), running_reader, env) as proxy:
            client = connect(proxy, "in_line")
            assert command(tmp_path, "user", "revoke", "bo", env=env).returncode == 0
            with frozen(valkey.pid):
                assert is_refused(client)
                wait_for(lambda: not is_ready(proxy))
                assert client.query("SHOW TABLES").reason == "unavailable"
            assert wait_for(lambda: answers(client)) == [[b"1"]]

            recoveries = proxy.log().count("can be reached again")
            valkey.crash()
            wait_for(lambda: proxy.log().count("can be reached again") > recoveries)
            assert wait_for(lambda: answers(client)) == [[b"1"]]
            (tmp_path / "new").mkdir()
            with (
                serve(tmp_path / "new", policy(server), running_reader, env) as newcomer,
                pytest.raises(pymysql.OperationalError, match="1045"),
            ):
                newcomer.connect("bo")
    assert "internal error" not in proxy.log()


def test_a_revocation_outlives_every_process_and_a_change_of_store(running_reader, valkey, tmp_path):
    def with_access(server, env, *commands):
        """Once the proxy has started, and before the commands."""
        with serve(tmp_path, policy(server), running_reader, env) as proxy, ExitStack() as stack:
            users = [name for name in ("ana", "bo", "gil") if stack.enter_context(Raw(proxy)).log_in(name) == OK]
            assert [command(tmp_path, "user", *words, env=env).returncode for words in commands] == [0] * len(commands)
        return users

    assert with_access({}, {}, ("revoke", "ana")) == ["ana", "bo", "gil"]
    assert with_access(*shared_state(valkey), ("revoke", "bo"), ("restore", "ana")) == ["bo", "gil"]
    server, env = shared_state(valkey)  # it is empty again
    assert with_access(server, env, ("revoke", "gil")) == ["ana", "gil"]
    assert command(tmp_path, "user", "restore", "bo", env=env).returncode == 0  # while the proxy is down
    assert with_access(server, env) == with_access({}, {}) == ["ana", "bo"]


def test_the_store_is_reached_over_verified_tls(running_reader, connect, tmp_path):
    keys.tls_context(ServerSection(state="made").resolve(tmp_path))
    port, pair = str(free_port()), str(tmp_path / "made/tls.pem")
    with run_valkey(
        "--tls-port", port, "--tls-cert-file", pair, "--tls-key-file", pair, "--tls-auth-clients", "no"
    ) as valkey:
        server, env = shared_state(valkey)
        server["state"] = f"rediss://default@127.0.0.1:{port}"
        write_config(tmp_path, policy(server), running_reader)
        assert "Cannot use the store" in command(tmp_path, "user", "revoke", "bo", env=env).stderr
        with serve(tmp_path, policy(server | {"state_tls_ca": "made/tls.crt"}), running_reader, env) as proxy:
            assert answers(connect(proxy, "ana")) == [[b"2"]]


@pytest.mark.parametrize("workers", [1, 2])
def test_without_its_store_the_proxy_does_not_start(running_reader, valkey, tmp_path, workers):
    server, env = shared_state(valkey)
    write_config(
        tmp_path, policy(server | {"state": f"redis://127.0.0.1:{free_port()}", "workers": workers}), running_reader
    )
    done = command(tmp_path, "serve", env=env)
    assert done.returncode == 1
    assert "server.state: Cannot use the store at 127.0.0.1" in done.stderr


def test_a_killed_replicas_slots_expire_and_its_job_is_taken_over(
    running_reader, valkey, connect, mysql, watch, tmp_path_factory
):
    server, env = shared_state(valkey)
    with ExitStack() as stack:
        doomed = stack.enter_context(serve(tmp_path_factory.mktemp("a"), policy(server), running_reader, env))
        with held(mysql):
            with doomed.http("in_line") as http:
                job = world.submit(http, HELD)
            wait_for(watch.busy)
            other = stack.enter_context(serve(tmp_path_factory.mktemp("b"), policy(server), running_reader, env))
            alone = connect(other, "alone")
            assert alone.query(COUNT).reason == "busy"
            doomed.process.kill()
        with other.http("in_line") as http:
            wait_for(lambda: world.job_state(http, job) == "SUCCEEDED")
            assert http.get(f"/v1/jobs/{job}/result").json()["rows"] == [[20000]]
        assert wait_for(lambda: answers(alone)) == [[b"1"]]


def workers_of(proxy):
    return [int(pid) for pid in re.findall(r"started worker (\d+)", proxy.log())]


def is_closed(proxy):
    with suppress(ConnectionRefusedError), socket.create_connection((proxy.host, proxy.port)):
        return False
    return True


def test_workers_are_reloaded_replaced_and_drained(running_reader, valkey, connect, mysql, watch, tmp_path):
    server, env = shared_state(valkey)
    with serve(tmp_path, policy(server | {"workers": 2, "drain_ms": 60_000}), running_reader, env) as proxy:
        first, second = workers_of(proxy)
        with world.frozen_between_turns(proxy, first):
            on_second = connect(proxy, "ana")
        with world.frozen_between_turns(proxy, second):
            on_first = connect(proxy, "ana")
        with world.editing(proxy) as config:
            config["users"]["ana"]["tenant"] = 2
        wait_for(lambda: answers(on_first) == answers(on_second) == [[b"1"]])

        os.kill(first, signal.SIGKILL)
        wait_for(lambda: len(workers_of(proxy)) == 3)
        with world.frozen_between_turns(proxy, second):
            on_third = connect(proxy, "ana")
        assert wait_for(lambda: answers(on_third)) == [[b"1"]]

        with held(mysql):
            send(on_third, HELD)
            wait_for(watch.busy)
            proxy.process.terminate()
            wait_for(lambda: is_closed(proxy))
        assert on_third.reply().cells == [[b"20000"]]
        assert proxy.process.wait(60) == 0
    assert "internal error" not in proxy.log()


@pytest.fixture
def short_handed(running_reader, valkey, tmp_path):
    """A proxy that has lost one of two workers, and can fork no other while the file exists."""
    full = tmp_path / "no more processes"
    (tmp_path / "sitecustomize.py").write_text(NO_FORK.format(flag=str(full)))  # a limit would not bind root
    server, env = shared_state(valkey)
    env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    with serve(tmp_path, policy(server | {"workers": 2}), running_reader, env) as proxy:
        full.touch()
        os.kill(workers_of(proxy)[0], signal.SIGKILL)
        wait_for(lambda: "cannot start a worker yet" in proxy.log() or proxy.process.poll() is not None)
        yield proxy, full
        proxy.process.terminate()
        assert proxy.process.wait(60) == 0
    assert command(tmp_path, "audit", "verify", env=env).returncode == 0


def test_a_worker_that_cannot_be_forked_yet_leaves_the_others_serving(short_handed, connect):
    proxy, full = short_handed
    assert proxy.process.poll() is None and answers(connect(proxy, "ana"))
    full.unlink()
    wait_for(lambda: len(workers_of(proxy)) == 3)


def test_a_worker_that_stops_with_the_audit_logs_lock_is_replaced(short_handed, connect):
    proxy, full = short_handed
    alone = workers_of(proxy)[1]

    def stops_with_the_lock():
        world.stop(alone)
        try:
            with world.audit_turn(proxy, fcntl.LOCK_NB):
                os.kill(alone, signal.SIGCONT)
        except BlockingIOError:
            return True

    wait_for(stops_with_the_lock)
    full.unlink()
    wait_for(lambda: len(workers_of(proxy)) == 4)
    assert f"killed worker {alone}" in proxy.log()
    assert answers(connect(proxy, "ana")) == [[b"2"]]


def test_workers_refuse_while_another_process_keeps_the_audit_logs_lock(running_reader, valkey, connect, tmp_path):
    server, env = shared_state(valkey)
    with serve(tmp_path, policy(server | {"workers": 2}), running_reader, env) as proxy:
        client = connect(proxy, "ana")
        with world.audit_turn(proxy):
            assert all("audit log cannot be written" in client.query(COUNT).message for _ in range(100))
            assert "another process keeps its lock" in proxy.log()
        later = []  # the other worker may hold the lock at the next try too
        assert wait_for(lambda: later.append(answers(client)) or later[-1]) == [[b"2"]]
        unrecorded = sum(event["unrecorded"] for event in world.events(proxy, "resumed"))
        recorded = sum(record["verdict"] == "refused" for record in proxy.audit())
        assert 100 <= unrecorded == 100 + later.count(None) - recorded
    assert command(tmp_path, "audit", "verify", env=env).returncode == 0


def test_a_worker_is_replaced_under_the_policy_in_force_while_the_file_is_at_fault(mysql, valkey, tmp_path):
    tables = "kept", "drifting"
    script = "CREATE TABLE {0} (tenant_id INT, n INT); INSERT INTO {0} VALUES (1, 1), (2, 2);"
    load(mysql, "".join(map(script.format, tables)), "replacing")
    server, env = shared_state(valkey)
    config = {
        "server": server | {"workers": 2, "schema_check_ms": 50},
        "tables": {f"replacing.{name}": {"tenant": "tenant_id"} for name in tables},
        "roles": {"clerk": {"budget": policy()["roles"]["clerk"]["budget"]}},
        "users": {name: {"role": "clerk", "tenant": 1} for name in ("ana", "bo")},
    }

    def seen_after_all_have_died():
        before = workers_of(proxy)
        for worker in before[-2:]:
            os.kill(worker, signal.SIGKILL)
        wait_for(lambda: len(workers_of(proxy)) == len(before) + 2)
        with proxy.connect("ana", database="replacing") as ana:
            return {name: rows(ana, f"SELECT n FROM {name}") for (name,) in rows(ana, "SHOW TABLES")}

    with serve(tmp_path, config, create_reader(mysql, "replacing"), env) as proxy:
        with world.editing(proxy) as config:
            config["roles"]["clerk"]["tables"] = {f"replacing.{name}": {"public": ["n"]} for name in tables}
            config["users"]["ana"]["tenant"] = 2
        wait_for(lambda: len(world.events(proxy, "reloaded")) == 2)
        load(mysql, "ALTER TABLE replacing.kept ADD harmless INT")
        wait_for(lambda: len(world.events(proxy, "drift")) == 2)
        load(mysql, "ALTER TABLE replacing.drifting MODIFY tenant_id VARCHAR(9)")
        wait_for(lambda: len(world.events(proxy, "drift")) == 4)
        with world.editing(proxy):  # by its end, the drift has long been noted
            pass
        assert seen_after_all_have_died() == {"kept": [(2,)]}

        config["users"]["ana"] |= {"tenant": 1, "role": "none"}
        config["users"]["bo"]["revoked"] = True
        proxy.config.write_text(tomlkit.dumps(config))
        assert seen_after_all_have_died() == {"kept": [(2,)]}
        with pytest.raises(pymysql.OperationalError, match="Access denied"):
            proxy.connect("bo")
    assert "internal error" not in proxy.log()


def test_workers_stop_their_statements_and_end_with_a_killed_supervisor(
    running_reader, valkey, connect, watch, tmp_path
):
    server, env = shared_state(valkey)
    with serve(tmp_path, policy(server | {"workers": 2}), running_reader, env | {"TMPDIR": str(tmp_path)}) as proxy:
        client = send(connect(proxy, "ana"), RUNAWAY)
        watch.wait_until_running()
        proxy.process.kill()
        assert client.reply().reason == "cancelled"
        assert not watch.busy()
        wait_for(lambda: is_closed(proxy))
