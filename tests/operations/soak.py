"""A light mixed load under every fault, round after round. It fails on a wrong answer, a leak or a missed recovery.

Two proxies take the load: one on the embedded store, and one on Valkey, which is reloaded in each round. A third is
there to be killed. First 10,000 tenants each ask once, which fills the caches, so that any later growth is a leak.

    python -m tests.operations.soak [--minutes 10]
"""

import argparse
import json
import random
import re
import resource
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import pymysql

from sqlweir_proxy.demo.launcher import run_mysql
from tests.operations import world
from tests.operations.world import CACHED, COUNT, DATABASE, ENDLESS_ROWS, RUNAWAY, frozen, log_in, send, token
from tests.serve.raw import integer
from tests.serve.shop import Watch
from tests.support.database import ask, create_reader, load, wait_for
from tests.support.proxy import serve
from tests.support.valkey import run_valkey, shared_state

TENANTS = 10_000
ORDERS_OF = {1: 2, 2: 1, 3: 1}
REST_SECONDS = 2  # of plain load after each fault
MOST_GROWTH = 1.05  # of memory, from the run's middle to its end
POOL_SIZE = 4  # a pool opens its connections as they are needed, so descriptors may differ by this many
EXCUSES = {"unavailable", "timeout", "busy", "cancelled", "plan"}  # what a fault may turn an answer into


def cells(reply):
    return getattr(reply, "cells", None) or reply.reason


def points(proxy, chance):
    with log_in(proxy, "ana") as client:
        prepared = client.prepare("SELECT id FROM events WHERE id = ?")
        for _ in range(50):
            number = chance.randrange(1, 20_001)
            yield cells(client.query(f"SELECT id AS n{number} FROM events WHERE id = {number}")), [[b"%d" % number]]
            yield cells(client.query(COUNT)), [[b"2"]]
            if hasattr(prepared, "id"):
                reply = client.execute(prepared, integer(number))
                yield len(reply.rows) if hasattr(reply, "rows") else reply.reason, 1


def tenants(proxy, chance):
    tenant = chance.choice([chance.randrange(1, 4), chance.randrange(TENANTS)])
    with proxy.connect("token", password=token(tenant=tenant), database=DATABASE) as connection:
        answer = ask(connection, COUNT)
        yield getattr(answer, "rows", None) or answer.reason, [(ORDERS_OF.get(tenant, 0),)]
        answer = ask(connection, f"SELECT id FROM events WHERE id <= {tenant + 1}")
        yield len(answer.rows) if hasattr(answer, "rows") else answer.reason, tenant + 1


def agents(proxy, chance):
    def rows_of(response):
        return response.json()["rows"] if response.is_success else response.json()["error"]["reason"]

    with proxy.http("gil", verify=False) as http:
        for _ in range(20):
            yield rows_of(http.post("/v1/query", json={"sql": CACHED})), [[500]]
            tenant = chance.randrange(TENANTS)
            bearer = {"authorization": f"Bearer {token(tenant=tenant)}"}
            yield (
                rows_of(http.post("/v1/query", json={"sql": COUNT}, headers=bearer, auth=None)),
                [[ORDERS_OF.get(tenant, 0)]],
            )
        if job := http.post("/v1/jobs", json={"sql": COUNT}).json().get("id"):
            time.sleep(0.3)
            if (result := http.get(f"/v1/jobs/{job}/result")).is_success:
                yield rows_of(result), [[1]]


def meet_every_tenant(proxy):
    with closing(HTTPConnection(proxy.url.removeprefix("http://"))) as http:
        for tenant in range(TENANTS):
            headers = {"authorization": f"Bearer {token(tenant=tenant)}", "content-type": "application/json"}
            http.request("POST", "/v1/query", json.dumps({"sql": COUNT}).encode(), headers)
            assert json.load(http.getresponse())["rows"] == [[ORDERS_OF.get(tenant, 0)]]


CLIENTS = {points: 0.02, tenants: 0.25, agents: 0.06}  # and the seconds between two statements of each


class Load:
    def __init__(self):
        self.outcomes, self.wrong = Counter(), []
        self.ending = threading.Event()

    def run(self, client, proxy):
        chance = random.Random(proxy.port)
        while not self.ending.is_set():
            try:
                for got, expected in client(proxy, chance):
                    if got != expected and not (isinstance(got, str) and got in EXCUSES):
                        self.wrong.append(f"{client.__name__} got {got!r}, not {expected!r}")
                    self.outcomes["right" if got == expected else str(got)] += 1
                    self.ending.wait(CLIENTS[client])
            except (AssertionError, OSError, pymysql.MySQLError, httpx2.HTTPError) as error:
                if "[unavailable]" in str(error):  # of the SET that a driver sends as it connects
                    self.outcomes["unavailable"] += 1
                else:
                    self.wrong.append(f"{client.__name__} lost its connection: {error!r}")
                self.ending.wait(1)


class Stage:
    def __init__(self, stack):
        self.mysql, self.valkey = stack.enter_context(run_mysql()), stack.enter_context(run_valkey())
        load(self.mysql, world.SCHEMA, DATABASE)
        self.reader = create_reader(self.mysql, DATABASE)
        self.shared, self.env = shared_state(self.valkey)
        self.proxies = {"embedded": self.start(stack, {}), "valkey": self.start(stack, self.shared)}

    def start(self, stack, server):
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="sqlweir-soak-")))
        config = world.policy(server | {"job_retention_seconds": 20}, pool_size=POOL_SIZE)
        return stack.enter_context(serve(folder, world.with_tokens(config, folder), self.reader, self.env))

    def database_restarts(self):
        self.mysql.crash()
        time.sleep(0.5)
        wait_for(self.mysql.is_up)

    def database_freezes(self):
        with frozen(self.mysql.pid), log_in(self.proxies["embedded"], "hasty") as client:
            assert client.query(COUNT).reason in EXCUSES

    def database_drops_results(self):
        for proxy in self.proxies.values():
            with log_in(proxy, "in_line") as client, self.mysql.connect() as root:
                send(client, ENDLESS_ROWS).read(), client.read(), client.read()
                for thread in Watch(root, self.reader).threads():
                    ask(root, f"KILL {thread}")
                assert client.rest_of_list().reason in EXCUSES

    def valkey_dies(self):
        self.valkey.crash()
        time.sleep(0.5)
        wait_for(self.valkey.is_up)

    def audit_disk_fills(self):
        for proxy in self.proxies.values():
            with log_in(proxy, "bo") as client, world.full_disk(proxy):
                assert client.query(COUNT).reason == "unavailable"

    def clients_never_read(self):
        with ExitStack() as stack:
            for proxy in self.proxies.values():
                send(stack.enter_context(log_in(proxy, "hasty")), ENDLESS_ROWS)
            time.sleep(1.5)

    def connections_idle(self):
        for proxy in self.proxies.values():
            with ExitStack() as stack:
                for _ in range(2000):
                    stack.enter_context(log_in(proxy, "bo"))

    def replica_is_killed(self):
        with ExitStack() as stack, self.mysql.connect() as root:
            doomed = self.start(stack, self.shared)
            send(stack.enter_context(log_in(doomed, "hasty")), RUNAWAY)
            with suppress(AssertionError):  # it may have been refused, or have ended already
                wait_for(lambda: Watch(root, self.reader).threads("info LIKE 'SELECT%JOIN%'"), seconds=2)
            doomed.process.kill()

    def operator_intervenes(self):
        proxy = self.proxies["valkey"]
        assert world.reload(proxy, proxy.config.read_text()) == "reloaded"
        for action in ("revoke", "restore"):
            assert world.command(proxy.folder, "user", action, "alone", env=self.env).returncode == 0

    def wait_for_recovery(self):
        """These two users' tenants have one slot each."""
        for proxy in self.proxies.values():
            for user in ("hasty", "in_line"):
                with log_in(proxy, user) as client:
                    wait_for(lambda client=client: cells(client.query(COUNT)) == [[b"1"]])
        with self.mysql.connect() as root:
            wait_for(lambda: not Watch(root, self.reader).threads("info LIKE '%`events`%JOIN%'"))

    def measure(self):
        """Megabytes in memory, and open descriptors: the least of a second's, since clients come and go."""
        figures = {}
        for name, proxy in self.proxies.items():
            pid = proxy.process.pid
            kilobytes = re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
            figures[name] = int(kilobytes) / 1024, min(time.sleep(0.05) or world.descriptors(pid) for _ in range(20))
        return figures


FAULTS = [
    Stage.database_restarts,
    Stage.database_freezes,
    Stage.database_drops_results,
    Stage.valkey_dies,
    Stage.audit_disk_fills,
    Stage.clients_never_read,
    Stage.connections_idle,
    Stage.replica_is_killed,
    Stage.operator_intervenes,
]


def report(moment, figures):
    shown = (f"{name} {memory:6.1f} MB, {count} descriptors" for name, (memory, count) in figures.items())
    print(f"{moment:28}", *shown, sep="   ", flush=True)


def rounds(stage, traffic, minutes):
    started = time.monotonic()
    while time.monotonic() - started < minutes * 60:
        for fault in FAULTS:
            fault(stage)
            stage.wait_for_recovery()
            time.sleep(REST_SECONDS)
        figures = stage.measure()
        report(f"{time.monotonic() - started:.0f} s, {traffic.outcomes.total():,} statements", figures)
        yield figures


def problems(stage, history):
    for name, proxy in stage.proxies.items():
        memory, descriptors = zip(*(figures[name] for figures in history), strict=True)
        half = len(history) // 2 + 1
        if memory[-1] > MOST_GROWTH * max(memory[:half]):
            yield f"{name}: memory grows"
        if descriptors[-1] > max(descriptors[:half]) + POOL_SIZE:
            yield f"{name}: descriptors grow"
        if "internal error" in proxy.log():
            yield f"{name}: {proxy.log().partition('internal error')[2][:2000]}"
        if (verified := world.command(proxy.folder, "audit", "verify", env=stage.env)).returncode:
            yield f"{name}: {verified.stdout}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=int, default=10, choices=range(1, 121), metavar="1..120")
    minutes = parser.parse_args().minutes
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    sys.setswitchinterval(0.0005)  # or the clients' threads would hold each other up
    with ExitStack() as stack:
        stage, traffic = Stage(stack), Load()
        report("at the start", stage.measure())
        with ThreadPoolExecutor() as threads:
            list(threads.map(meet_every_tenant, stage.proxies.values()))
        report(f"{TENANTS:,} tenants", stage.measure())
        for client in CLIENTS:
            for proxy in stage.proxies.values():
                thread = threading.Thread(target=traffic.run, args=(client, proxy), daemon=True)
                thread.start()
                stack.callback(thread.join, 60)
        stack.callback(traffic.ending.set)
        history = list(rounds(stage, traffic, minutes))
        found = [*traffic.wrong[:20], *problems(stage, history)]
    print(", ".join(f"{count:,} {outcome}" for outcome, count in traffic.outcomes.most_common()))
    print(*found or ["No wrong answer, no leak, and every fault was recovered from."], sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
