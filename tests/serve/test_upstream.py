"""Connections, the pool and kills, beneath the gateway."""

import errno
import itertools
import os
import runpy
import secrets
import select
import socket
from contextlib import ExitStack, closing
from importlib.util import find_spec

import pytest
import trio
from msgspec.structs import replace

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.findings import Findings
from sqlweir_policy.errors import Refusal
from sqlweir_policy.settings import Settings
from sqlweir_proxy.demo.launcher import run_mysql
from sqlweir_proxy.schemas import read_source
from sqlweir_proxy.settings import Address, Secret, SettingError, Source
from sqlweir_proxy.transport import Transport
from sqlweir_proxy.upstream import connection as connections
from sqlweir_proxy.upstream import lease as leases
from sqlweir_proxy.upstream.fitness import excess_privileges, unfitness, unsupported_server
from sqlweir_proxy.upstream.marks import read_mark
from sqlweir_proxy.upstream.pinned import session_state
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.wire.commands import write_parameters
from sqlweir_proxy.wire.responses import ServerError
from sqlweir_proxy.wire.results import ResultReader
from tests.serve.forwarder import Forwarder
from tests.support.database import create_reader, load, rows

NUMBERS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)"
RUNAWAY = f"{NUMBERS} SELECT COUNT(*) FROM n a, n b, n c, n d WHERE a.i + b.i < c.i + d.i".encode()
FLOOD = f"{NUMBERS} SELECT REPEAT('x', 999) FROM n a, n b, n c".encode()


@pytest.fixture
def account(mysql):
    return create_reader(mysql)


@pytest.fixture
def source(account, tmp_path):
    (tmp_path / "secret").write_text(account.password + "\r\n")
    return Source("main", Address(account.host, account.port), account.user, Secret(file=tmp_path / "secret"), 2)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr("sqlweir_proxy.upstream.control._STAND_BY_SECONDS", 60)
    monkeypatch.setattr(leases, "GRACE_SECONDS", 60)


@pytest.fixture(scope="module")
def other_mysql():
    with run_mysql() as server:
        yield server


def is_running(server, thread):
    with server.connect() as root:
        sql = "SELECT 1 FROM performance_schema.processlist WHERE id = %s AND command = 'Query'"
        return bool(rows(root, sql, [thread]))


async def start(pool, server, sql=RUNAWAY):
    lease = await pool.lend("holder", "lane", b"")
    await lease.connection.start(sql, (), ResultReader(Budget(), False))
    with trio.fail_after(60):
        while not is_running(server, lease.connection.identity.thread):  # noqa: ASYNC110
            await trio.sleep(0.01)
    return lease


@pytest.mark.parametrize("way", ["plain", "tls", "socket"])
async def test_the_first_login_and_the_next_both_work(mysql, source, way):
    changes = {"tls": {"tls": "verify-ca", "tls_ca": mysql.data / "ca.pem"}, "socket": {"address": mysql.socket}}
    with closing(Pool(replace(source, **changes.get(way, {})))) as pool:
        for lease in [await pool.lend("full", "lane", b""), await pool.lend("fast", "another", b"")]:
            ((_, cipher),) = await lease.connection.ask(b"SHOW STATUS LIKE 'Ssl_cipher'")
            assert bool(cipher) == (way == "tls")
            pool.take_back(lease)


@pytest.mark.parametrize(("trusts_authority", "key"), [(True, "tls"), (False, "tls_ca")])
async def test_a_generated_certificate_proves_no_identity(mysql, source, trusts_authority, key):
    source = replace(source, tls="verify-identity", tls_ca=mysql.data / "ca.pem" if trusts_authority else None)
    with pytest.raises(SettingError) as fault:
        source.connect()
    assert fault.value.key == key
    with closing(Pool(source)) as pool, pytest.raises(Refusal, match="unavailable"):
        await pool.lend("holder", "lane", b"")


async def test_a_rotated_password_is_read_for_the_next_connection(mysql, account, source, caplog):
    with closing(Pool(source)) as pool:
        load(mysql, f"ALTER USER {account.user} IDENTIFIED BY 'rotated'")
        with pytest.raises(Refusal, match="unavailable"):
            await pool.lend("holder", "lane", b"")
        assert "Access denied for user" in caplog.text
        source.password.file.write_text("rotated")
        pool.take_back(await pool.lend("holder", "lane", b""))


async def test_a_want_of_descriptors_amid_a_login_ends_no_task(source, monkeypatch, caplog):
    def none_left():
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    with closing(Pool(source)) as pool:
        with monkeypatch.context() as patch:
            patch.setattr(select, "epoll", none_left)  # the first wait opens it, just after the socket
            await pool.control.stand_by()
            with pytest.raises(Refusal, match="cannot be reached"):
                await pool.lend("holder", "lane", b"")
        assert "Too many open files" in caplog.text
        pool.take_back(await pool.lend("holder", "lane", b""))
        assert not pool.usage.failing


async def test_a_connection_is_read_only_and_takes_on_settings(source):
    settings = Settings(time_zone="+05:00", results_charset=None, collation="latin1_bin", sql_mode="")
    with closing(Pool(source)) as pool:
        lease = await pool.lend("holder", "lane", b"")
        await lease.connection.adopt(session_state(settings, Budget(execute_ms=2000, max_recursion=7)))
        names = "transaction_read_only time_zone character_set_results collation_connection sql_mode"
        names += " max_execution_time cte_max_recursion_depth"
        (found,) = await lease.connection.ask(f"SELECT @@{', @@'.join(names.split())}".encode())
        assert found == [b"1", b"+05:00", None, b"latin1_bin", b"", b"2250", b"7"]
        pool.take_back(lease)


async def test_an_idle_connection_in_the_wanted_state_is_lent_at_once_wherever_it_lies(source):
    states = [session_state(Settings(time_zone=zone), Budget()) for zone in ("+01:00", "+02:00", "+03:00")]
    with closing(Pool(source)) as pool:
        held = {state: await pool.lend("holder", f"lane {state}", state) for state in states[:2]}
        for state, lease in held.items():
            await lease.connection.adopt(state)
            pool.take_back(lease)
        assert pool.lend_now("holder", "lane", states[2], 0) is None
        for state in 2 * states[:2]:
            lease = pool.lend_now("holder", "lane", state, 0)
            assert lease.connection is held[state].connection
            pool.take_back(lease)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
async def test_a_thread_on_the_proxys_core_gets_a_statement_last(mysql, source):
    cores = os.sched_getaffinity(0)
    ours, other, *_ = cores

    async def lent_in_order():
        leases = [await pool.lend("holder", f"lane {number}", b"") for number in range(3)]
        for lease in leases:
            await lease.connection.ask(b"SELECT 1")
            pool.take_back(lease)
        return [lease.connection.identity.thread for lease in leases]

    def pin(task, core):
        os.sched_setaffinity(task, {core})
        stack.callback(os.sched_setaffinity, task, cores)

    with closing(Pool(replace(source, pool_size=3))) as pool, ExitStack() as stack, mysql.connect() as root:
        threads = await lent_in_order()
        tasks = dict(rows(root, "SELECT processlist_id, thread_os_id FROM performance_schema.threads"))
        pin(0, ours)
        for beside_us in threads:
            for thread in threads:
                pin(tasks[thread], ours if thread == beside_us else other)
            orders = [await lent_in_order() for _ in range(12)]  # a move takes some leases to notice
            assert [order[-1] for order in orders[-3:]] == [beside_us] * 3


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux tells the core")
def test_a_python_built_for_old_kernels_tells_a_peers_core_too(monkeypatch):
    """As conda-forge's is."""
    monkeypatch.delattr(socket, "SO_INCOMING_CPU", raising=False)
    shares_core = runpy.run_path(find_spec("sqlweir_proxy.cores").origin)["shares_core"]
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores := os.sched_getaffinity(0))
        os.sched_setaffinity(0, {max(cores)})
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        ours = stack.enter_context(socket.create_connection(server.getsockname()))
        stack.enter_context(server.accept()[0]).sendall(b"x")
        assert ours.recv(1)
        assert shares_core(ours)


def test_a_setting_cannot_leave_its_quotes():
    with pytest.raises(Refusal):
        session_state(Settings(time_zone="', transaction_read_only = 0, time_zone = 'UTC"), Budget())


async def test_prepared_statements_are_kept_in_bounded_number(source):
    with closing(Pool(source)) as pool:
        lease = await pool.lend("holder", "lane", b"")
        first = await lease.connection.prepare(b"SELECT 0", b"")
        for number in range(1, 200):
            await lease.connection.prepare(b"SELECT %d" % number, b"")
            assert await lease.connection.prepare(b"SELECT 0", b"") is first
        counts = dict(await lease.connection.ask(b"SHOW STATUS LIKE 'Com_stmt%'"))
        assert int(counts[b"Com_stmt_prepare"]) - int(counts[b"Com_stmt_close"]) == connections.MAX_PREPARED
        with pytest.raises(ServerError):
            await lease.connection.prepare(b"SELECT nothing", b"")
        assert not lease.connection.busy
        pool.take_back(lease)


@pytest.mark.parametrize("sql", [RUNAWAY, FLOOD], ids=["computing", "sending"])
async def test_a_proven_stop_keeps_the_connection_under_a_new_epoch(mysql, source, patient, sql):
    with closing(Pool(source)) as pool:
        lease = await start(pool, mysql, sql)
        assert await lease.stop(pool.control)
        assert not is_running(mysql, lease.connection.identity.thread)
        pool.take_back(lease)
        following = await pool.lend("next", "lane", b"")
        assert following.connection is lease.connection
        with pytest.raises(RuntimeError, match="after its end"):
            await lease.stop(pool.control)
        assert await following.connection.ask(b"SELECT 1") == [[b"1"]]
        pool.take_back(following)


async def test_a_kill_that_races_its_statement_never_reaches_the_next(source, patient):
    with closing(Pool(source)) as pool:
        for size in range(300):
            lease = await pool.lend("victim", "lane", b"")
            sql = f"{NUMBERS.replace('999', str(size))} SELECT SUM(i) FROM n".encode()
            await lease.connection.start(sql, (), ResultReader(Budget(), False))
            assert await lease.stop(pool.control)
            assert await lease.connection.ask(f"{NUMBERS} SELECT SUM(i) FROM n".encode()) == [[b"499500"]]
            pool.take_back(lease)


async def test_a_statement_whose_connection_broke_is_still_stopped(mysql, source, patient):
    with Forwarder(mysql) as path, closing(Pool(replace(source, address=Address(path.host, path.port)))) as pool:
        lease = await start(pool, mysql)
        path.cut()
        assert await lease.stop(pool.control)
        assert lease.evict
        assert not is_running(mysql, lease.connection.identity.thread)
        pool.take_back(lease)


async def test_a_kill_that_was_never_answered_costs_the_connection(mysql, source, patient, monkeypatch):
    with Forwarder(mysql) as path, closing(Pool(replace(source, address=Address(path.host, path.port)))) as pool:
        await pool.control.stand_by()
        lease = await start(pool, mysql)
        path.cut(slice(1))
        monkeypatch.setattr(Transport, "peer_has_left", lambda _: False)  # as where a firewall has forgotten it
        assert (await lease.stop(pool.control), lease.evict) == (True, True)
        pool.take_back(lease)


async def test_the_connection_for_kills_is_renewed_ahead_of_need(mysql, root, account, source, patient, monkeypatch):
    async def standing_by(ended=None):
        sql = "SELECT id FROM performance_schema.processlist WHERE user = %s AND NOT id <=> %s"
        with trio.fail_after(60):
            while not (found := rows(root, sql, [account.user, ended])):  # noqa: ASYNC110
                await trio.sleep(0.01)
        await pool.control.stand_by()  # until its login is complete
        return found[0][0]

    monkeypatch.setattr("sqlweir_proxy.upstream.control._RENEW_SECONDS", 0.01)
    async with trio.open_nursery() as nursery:
        with closing(Pool(source)) as pool:
            nursery.start_soon(pool.control.keep_standing_by)
            rows(root, f"KILL {(first := await standing_by())}")
            await standing_by(first)
            lease = await start(pool, mysql)
            load(mysql, f"ALTER USER {account.user} ACCOUNT LOCK")
            assert (await lease.stop(pool.control), lease.evict) == (True, False)
            pool.take_back(lease)


async def test_the_servers_own_limits_cut_no_schema_short(mysql, root, account, source):
    load(mysql, "CREATE TABLE t (a INT, b INT, c INT, PRIMARY KEY (a, b, c))", "limited")
    load(mysql, f"GRANT SELECT, DELETE ON limited.* TO {account.user}")
    whole, findings = read_source(source, ["limited"], Findings()), Findings()
    limits = "SET GLOBAL sql_select_limit = {0}, max_join_size = {0}, max_execution_time = {0}"
    rows(root, limits.format(1))
    try:
        reading = read_source(source, ["limited"], findings)
    finally:
        rows(root, limits.format("DEFAULT"))
    with closing(await connections.Connection.open(source, None)) as checker:
        await checker.ask(b"SET max_join_size = 1, max_execution_time = 1")
        mark = await read_mark(checker, ["limited"])
    assert (reading.schema.tables, mark) == (whole.schema.tables, whole.mark)
    assert "it holds DELETE" in str(*findings)


@pytest.mark.parametrize("victim_is_reachable", [True, False])
async def test_a_kill_spares_the_same_thread_id_on_another_server(
    mysql, other_mysql, account, source, monkeypatch, victim_is_reachable
):
    monkeypatch.setattr(leases, "GRACE_SECONDS", 60 if victim_is_reachable else 0.2)
    load(other_mysql, f"CREATE USER {account.user} IDENTIFIED BY '{account.password}'")
    elsewhere = replace(source, address=Address(other_mysql.host, other_mysql.port))
    with (
        Forwarder(mysql) as balancer,
        closing(Pool(replace(source, address=Address(balancer.host, balancer.port)))) as pool,
        closing(Pool(elsewhere)) as other_pool,
    ):
        victim, bystander = await start(pool, mysql), await start(other_pool, other_mysql)
        thread = victim.connection.identity.thread
        victim.connection.identity = replace(victim.connection.identity, thread=bystander.connection.identity.thread)
        targets = itertools.chain([other_mysql] * 3, itertools.repeat(mysql if victim_is_reachable else other_mysql))
        balancer.target = lambda: next(targets)

        assert await victim.stop(pool.control) == victim_is_reachable
        assert victim.evict == is_running(mysql, thread) == (not victim_is_reachable)
        assert is_running(other_mysql, bystander.connection.identity.thread)

        monkeypatch.setattr(leases, "GRACE_SECONDS", 60)
        assert await bystander.stop(other_pool.control)
        load(mysql, f"KILL {thread}")
        pool.take_back(victim)
        other_pool.take_back(bystander)


@pytest.mark.parametrize(
    ("grants", "excess"),
    [
        ("GRANT SELECT, SHOW VIEW ON `a ON b`.* TO {user}", None),
        ("GRANT SELECT, UPDATE ON `shop`.* TO {user}", "UPDATE"),
        ("GRANT FILE, PROCESS ON *.* TO {user}", "PROCESS, FILE"),
        ("GRANT CONNECTION_ADMIN ON *.* TO {user}", "CONNECTION_ADMIN"),
        ("GRANT SELECT ON shop.* TO {user} WITH GRANT OPTION", "GRANT OPTION"),
        ("CREATE ROLE {role}; GRANT SELECT ON shop.* TO {role}; GRANT {role} TO {user}", None),
        ("CREATE ROLE {role}; GRANT DROP ON shop.* TO {role}; GRANT {role} TO {user}", "DROP"),
    ],
)
def test_an_account_that_can_do_more_than_read_is_unfit(mysql, account, source, grants, excess):
    load(mysql, grants.format(user=account.user, role=f"`a TO b, {secrets.token_hex(4)}`"))
    with source.connect() as connection:
        problems = unfitness(connection, ["shop"])
    assert len(problems) == bool(excess)
    for problem in problems:
        assert f"it holds {excess}." in problem
        assert "GRANT SELECT, SHOW VIEW ON `shop`.* TO" in problem


def test_grants_on_columns_are_read_past_their_names():
    assert excess_privileges(["GRANT SELECT (`a`, `) ON `), INSERT (`b`) ON `d`.`t` TO `u`@`%`"]) == ["INSERT"]


@pytest.mark.parametrize(
    ("version", "comment", "name"),
    [
        ("8.0.36-28", "Percona Server (GPL)", None),
        ("8.4.2", "MySQL Community Server - GPL", None),
        ("9.1.0-cloud", "", None),
        ("5.7.44-log", "", "MySQL (5.7.44-log)"),
        ("8.3.0", "", "MySQL (8.3.0)"),
        ("5.5.5-10.11.6-MariaDB", "", "MariaDB"),
        ("8.0.11-TiDB-v7.5.0", "", "TiDB"),
        ("8.0.33", "Dolt", "Dolt"),
    ],
)
def test_other_servers_are_refused_by_name(version, comment, name):
    problem = unsupported_server(version, comment)
    assert problem is None if name is None else problem.startswith(f"The server is {name}")


@pytest.mark.parametrize("has_begun_to_send", [False, True])
async def test_a_stop_amid_a_long_parameter_leaves_the_connection_fit(source, patient, has_begun_to_send):
    with closing(Pool(source)) as pool:
        lease = await pool.lend("holder", "lane", b"")
        connection, sql, value = lease.connection, b"SELECT SLEEP(600) + LENGTH(?)", bytes(20_000_000)
        await connection.prepare(sql, write_parameters([value])[0])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(connection.start, sql, (value,), ResultReader(Budget(), True))
            await trio.lowlevel.checkpoint()
            while has_begun_to_send and not connection.busy:
                await trio.lowlevel.checkpoint()
            nursery.cancel_scope.cancel()
        assert connection.busy == has_begun_to_send
        if connection.busy:
            assert await lease.stop(pool.control) and not lease.evict
        assert await connection.ask(b"SELECT 7") == [[b"7"]]
        pool.take_back(lease)
