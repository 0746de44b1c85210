"""sysbench through the proxy, beside HAProxy as a bare TCP relay on one thread."""

import re
import socket
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import pymysql
from pymysql.constants import COMMAND

from sqlweir_proxy.demo.launcher import HOST, free_port
from tests.benchmarks.processes import cpu_seconds, output, serving
from tests.benchmarks.rows import Figure, add, row, speed, within
from tests.benchmarks.stage import program, shared
from tests.benchmarks.timing import by_turns, timed
from tests.clients.installs import mysql_cli
from tests.support.database import Failure, ask, load, rows
from tests.support.proxy import PASSWORD
from tests.support.shop import UNHURRIED
from tests.support.valkey import run_valkey, shared_state

DATABASE = "sbtest"
USER = "relayed"
TABLE_ROWS = 200_000
HAPROXY = """\
global
  nbthread 1
listen mysql
  mode tcp
  bind {host}:{port}
  server mysql {host}:{upstream}
  timeout connect 10s
  timeout client 1m
  timeout server 1m
"""
POINT = ("oltp_point_select", "--db-ps-mode=disable")
PREPARED = ("oltp_point_select", "--db-ps-mode=auto")
RANGES = ("oltp_read_only", "--db-ps-mode=disable", "--skip-trx=on", "--point-selects=0")
RUNAWAY = "SELECT COUNT(*) FROM sbtest1 x JOIN sbtest1 y ON x.pad > y.c WHERE x.k <> {}"


@dataclass(frozen=True)
class Door:
    port: int
    process: subprocess.Popen | None = None

    def connect(self):
        return pymysql.connect(
            host=HOST, port=self.port, user=USER, password=PASSWORD, database=DATABASE, ssl_disabled=True
        )

    def sysbench(self, *words):
        login = [
            f"--mysql-host={HOST}",
            f"--mysql-port={self.port}",
            f"--mysql-user={USER}",
            f"--mysql-password={PASSWORD}",
        ]
        return output(program("sysbench"), *login, f"--table-size={TABLE_ROWS}", "--rand-type=uniform", *words)

    def run(self, stage, *words):
        seconds = max(1, round(stage.options.seconds))
        return self.sysbench(
            f"--time={seconds}", f"--rand-seed={stage.options.seed + 1}", "--percentile=99", *words, "run"
        )


def create(stage):
    def fill():
        account = f"CREATE USER IF NOT EXISTS {USER} IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON {DATABASE}.* TO {USER}"
        load(stage.mysql, account, DATABASE)
        Door(stage.mysql.port).sysbench("oltp_point_select", "prepare")
        load(
            stage.mysql,
            f"USE {DATABASE}; ALTER TABLE sbtest1 ADD tenant_id INT NOT NULL DEFAULT 1; ANALYZE TABLE sbtest1",
        )

    program("sysbench")
    stage.load(DATABASE, fill)


@contextmanager
def served(stage, server, env=None, **budget):
    create(stage)
    table, budget = f"{DATABASE}.sbtest1", UNHURRIED | {"max_rows": TABLE_ROWS, "max_bytes": 2**30} | budget
    config = {
        "server": server,
        "tables": {table: {"tenant": "tenant_id"}},
        "roles": {"app": {"joins": "any", "budget": budget, "tables": {table: {"public": ["id", "k", "c", "pad"]}}}},
        "users": {USER: {"role": "app", "tenant": 1}},
    }
    with stage.serve(config, DATABASE, env=env) as proxy:
        yield Door(proxy.port, proxy.process)


@shared
def sqlweir(stage):
    with served(stage, {}) as door:
        yield door


@shared
def haproxy(stage):
    create(stage)
    port, file = free_port(), stage.folder() / "haproxy.cfg"
    file.write_text(HAPROXY.format(host=HOST, port=port, upstream=stage.mysql.port))
    with serving(stage, [program("haproxy"), "-db", "-f", file], port) as process:
        yield Door(port, process)


@shared
def on_valkey(stage, workers):
    with run_valkey() as valkey:
        server, env = shared_state(valkey)
        with served(stage, server | {"workers": workers}, env) as door:
            yield door


def rates(stage, ours, peer, words, clients):
    doors = ours(stage), peer(stage)
    spent = {door: [] for door in doors}

    def seconds_per_query(door):
        before = cpu_seconds(door.process)
        count, rate = re.findall(r"queries: +(\d+) +\(([\d.]+)", door.run(stage, *words, f"--threads={clients}"))[0]
        spent[door].append((cpu_seconds(door.process) - before) / int(count))
        return 1 / float(rate)

    figure = by_turns(stage, *(partial(seconds_per_query, door) for door in doors))
    cpu = " against ".join(f"{statistics.median(spent[door]) * 1e6:.0f} µs" for door in doors)
    return replace(figure, note=f"CPU for each: {cpu}")


for name, title, words, clients, bar in (
    ("point_1", "Point queries, 1 client", POINT, 1, speed(0.7, 0.9)),
    ("point_16", "Point queries, 16 clients", POINT, 16, speed(0.5, 0.75)),
    ("prepared_16", "Prepared point queries, 16 clients", PREPARED, 16, speed(0.5, 0.75)),
    ("ranges_8", "Range queries, 8 clients", RANGES, 8, speed(0.5, 0.75)),
):
    add(name, title, "HAProxy", bar, rates, sqlweir, haproxy, words, clients)


@row(f"{TABLE_ROWS:,} rows", "HAProxy", speed(0.9, 1.0))
def bulk(stage):
    def read_all(door):
        login = ["--no-defaults", f"-h{HOST}", f"-P{door.port}", f"-u{USER}", f"-p{PASSWORD}", "--ssl-mode=DISABLED"]
        command = [mysql_cli(), *login, "--quick", "-e", "SELECT id, k, c, pad FROM sbtest1", DATABASE]
        quiet = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return min(timed(quiet) for _ in range(3))

    return by_turns(stage, partial(read_all, sqlweir(stage)), partial(read_all, haproxy(stage)))


@row("p99 of 8 clients, beside 4 that send runaway joins", "HAProxy", speed(2, 5))
def runaways(stage):
    def p99(door):
        with sending_runaways(door):
            return float(re.findall(r"99th percentile: +([\d.]+)", door.run(stage, *POINT, "--threads=8"))[0]) / 1e3

    doors = sqlweir(stage), haproxy(stage)
    stage.mysql.run("SET GLOBAL max_execution_time = 1500")
    try:
        return by_turns(stage, *(partial(p99, door) for door in doors))
    finally:
        stage.mysql.run("SET GLOBAL max_execution_time = DEFAULT")


@contextmanager
def sending_runaways(door):
    """Each client tries again 100 ms after a refusal, or after MySQL's time limit has ended its join."""
    finished = threading.Event()

    def pester():
        with door.connect() as connection:
            while not finished.is_set():
                assert isinstance(ask(connection, RUNAWAY.format(time.monotonic_ns())), Failure)
                finished.wait(0.1)

    with ThreadPoolExecutor(4) as threads:
        clients = [threads.submit(pester) for _ in range(4)]
        try:
            time.sleep(0.2)
            yield
        finally:
            finished.set()
    for client in clients:
        client.result()


@row("From a client's disconnect to its query's end in MySQL", "", within(0.020, 0.005))
def disconnect(stage):
    running = "SELECT 1 FROM performance_schema.threads WHERE processlist_info LIKE 'SELECT COUNT(*)%sbtest1%'"
    chance, delays = stage.random("disconnect"), []

    def wait_until(is_running):
        deadline = time.monotonic() + 30
        while bool(rows(root, running)) != is_running:
            assert time.monotonic() < deadline, "the runaway did not start, or did not end"
            time.sleep(0.0002)

    with served(stage, {}, max_examined_rows=10**15, execute_ms=60_000) as door, stage.mysql.connect() as root:
        for turn in range(7 * stage.options.rounds):
            with door.connect() as client:
                client._execute_command(COMMAND.COM_QUERY, RUNAWAY.format(turn))  # PyMySQL's only way not to wait
                wait_until(True)
                time.sleep(chance.uniform(0.02, 0.04))
                client._sock.shutdown(socket.SHUT_RDWR)
                delays.append(timed(wait_until, False))
    return Figure(statistics.median(delays), note=f"longest of {len(delays)}: {max(delays) * 1e3:.1f} ms")


for name, title, workers, clients in (
    ("valkey_1", "Point queries on Valkey, 1 client", 1, 1),
    ("valkey_16", "Point queries on Valkey, 16 clients", 1, 16),
    ("workers_16", "The same, with 2 workers", 2, 16),
):
    add(
        name,
        title,
        "the embedded store",
        speed(),
        rates,
        lambda stage, n=workers: on_valkey(stage, n),
        sqlweir,
        POINT,
        clients,
    )
