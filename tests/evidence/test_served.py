"""The evidence that a running proxy gives."""

import json
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.responses import Response

from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_proxy.http.guard import Guard
from sqlweir_proxy.identity import Access, Roster
from sqlweir_proxy.settings import ServerSection
from tests.evidence.staff import RUNAWAY, SALARY, policy, with_admin
from tests.serve.forwarder import Forwarder
from tests.support.database import ask, rows, wait_for
from tests.support.proxy import SQLWEIR, serve
from tests.support.valkey import run_valkey


def get(url):
    return httpx2.get(url, timeout=60, trust_env=False)


def scrape(url):
    samples = (sample for family in text_string_to_metric_families(get(f"{url}/metrics").text) for sample in family.samples)  # fmt: skip
    return {(sample.name.removeprefix("sqlweir_"), *sample.labels.values()): sample.value for sample in samples}


def audit(proxy, *words, env=None):
    return subprocess.run(
        [sys.executable, SQLWEIR, "audit", *words, "-c", proxy.config], capture_output=True, text=True, env=env
    )


def test_statements_are_counted_and_no_caller_makes_a_series(watched):
    proxy, admin = watched
    before = scrape(admin)
    with proxy.connect("ana", database="evidence") as ana:
        for number in range(300):
            ask(ana, f"SELECT needle{number} FROM staff")
        for sql in ["SELECT id FROM staff WHERE id = 1"] + ["SELECT label FROM depts"] * 3:
            assert ask(ana, sql).rows
    after = scrape(admin)
    assert after.keys() == before.keys()
    grown = {series: after[series] - before[series] for series in after}
    assert grown["statements_total", "query", "allowed"] == 4
    assert grown["statements_total", "query", "refused"] == grown["refusals_total", "unknown_column"] == 300
    assert (grown["cache_lookups_total", "hit"], grown["cache_lookups_total", "miss"]) == (2, 1)
    assert grown["phase_seconds_count", "execute"] == 4
    times = [record["microseconds"]["total"] for record in proxy.audit()]
    assert after["phase_seconds_sum", "total"] == pytest.approx(sum(times) / 1e6)
    assert after["phase_seconds_bucket", "0.001", "total"] == sum(time <= 1000 for time in times)
    assert after["audit_last_record",] == proxy.audit()[-1]["seq"]


def test_the_pool_the_queue_and_a_kill_show(watched):
    proxy, admin = watched
    before = scrape(admin)
    first, second, killer = (proxy.connect("ana", database="evidence") for _ in range(3))
    with first, second, killer, ThreadPoolExecutor() as threads:
        try:
            running = threads.submit(ask, first, RUNAWAY)
            wait_for(lambda: scrape(admin)["statements_in_progress", "execute"])
            waiting = threads.submit(ask, second, "SELECT COUNT(*) FROM staff")
            wait_for(lambda: scrape(admin)["statements_in_progress", "queue"])
            assert (scrape(admin)["pool_lent", "main"], before["pool_size", "main"]) == (1, 16)
        finally:
            ask(killer, f"KILL QUERY {first.thread_id()}")
        assert running.result().code == 1317 and waiting.result().rows
    after = scrape(admin)
    assert after["stops_total",] == before["stops_total",] + 1
    assert after["kills_total",] > before["kills_total",]
    assert after["pool_lent", "main"] == after["statements_in_progress", "queue"] == 0


def test_both_listeners_answer_without_a_login_and_admin_serves_nothing_else(watched):
    proxy, admin = watched
    for url in (proxy.url, admin):
        assert [get(url + path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    with proxy.http("ana", base_url=admin) as client:
        assert [client.get(path).status_code for path in ("/v1/catalog", "/v1/openapi.json", "/mcp")] == [404] * 3
        assert client.post("/metrics").status_code == 405
        assert client.get("/readyz", headers={"host": "pod.cluster.example"}).json()["ready"]


@pytest.mark.parametrize(("host", "path", "status"), [("192.0.2.1", "/metrics", 401), ("192.0.2.1", "/readyz", 200), ("::1", "/metrics", 200)])  # fmt: skip
async def test_only_metrics_from_another_host_need_a_login(tmp_path, host, path, status):
    async def receive():
        return {"type": "http.request", "body": b""}

    async def send(message):
        sent.append(message)

    sent, link = [], SimpleNamespace(host=host, is_confidential=True)
    guard = Guard(Response(), Access(Roster(), Catalog({}, (), {}, {}, {}, "", "")), ServerSection().resolve(tmp_path))
    await guard({"type": "http", "path": path, "headers": [], "state": {"link": link}}, receive, send)
    assert sent[0]["status"] == status


def test_a_differencing_attempt_is_reported_from_a_real_log(watched):
    proxy, _ = watched
    with proxy.connect("bo", database="evidence") as bo:
        for condition in ("id <> 4711", "id <> 4711", "id <> 2", "id > 0"):
            assert ask(bo, f"SELECT SUM(salary), MAX(id) FROM staff WHERE {condition}").rows
    report = json.loads(audit(proxy, "report", "--json").stdout)
    (run,) = report["differencing"]
    assert (run["user"], run["column"], run["distinct"], run["statements"]) == ("bo", SALARY, 3, 4)
    assert report["shapes"] and report["scan_rows"]
    assert "<> 4711" not in json.dumps(proxy.audit())
    assert audit(proxy, "verify").returncode == 0
    replayed = subprocess.run([sys.executable, SQLWEIR, "check", "-c", proxy.config, "--audit", proxy.folder / "audit.jsonl"], capture_output=True, text=True)  # fmt: skip
    assert "would now be refused" in replayed.stdout and "Skipped" not in replayed.stdout


def test_readiness_follows_the_audit_log_the_database_and_the_drain(staff_reader, root, tmp_path):
    def lacking():
        answer = get(f"{admin}/readyz")
        assert get(f"{admin}/healthz").status_code == 200
        assert answer.status_code == (200 if answer.json()["ready"] else 503)
        return [name for name, is_there in answer.json().items() if not is_there and name != "ready"]

    running = f"SELECT id FROM performance_schema.processlist WHERE user = '{staff_reader.user}' AND info LIKE 'SELECT%COUNT%'"
    with Forwarder(staff_reader) as path:
        config, admin = with_admin(policy(url=f"mysql://{staff_reader.user}@{path.host}:{path.port}"), drain_ms=120_000)
        with serve(tmp_path, config, staff_reader) as proxy, proxy.connect("ana", database="evidence") as ana:
            wait_for(lambda: not lacking())
            for _ in range(30):  # the audit log outgrows the operator's, which the limit must not reach
                ask(ana, "SELECT 1")
            full = (tmp_path / "audit.jsonl").stat().st_size, resource.RLIM_INFINITY
            resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, full)
            assert ask(ana, "SELECT 1").reason == "unavailable"
            assert "audit" in lacking() and scrape(admin)["audit_failing",] == 1
            resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            wait_for(lambda: not lacking())  # with no statement: a proxy that is not ready gets none
            assert scrape(admin)["audit_unrecorded_total",] == 1

            path.freeze()
            wait_for(lambda: lacking() == ["database"])
            path.thaw()
            wait_for(lambda: not lacking())

            with proxy.connect("ana", database="evidence") as victim, ThreadPoolExecutor() as threads:
                stopped = threads.submit(ask, victim, RUNAWAY)
                (thread,) = wait_for(lambda: rows(root, running))
                path.freeze()
                ana.query(f"KILL QUERY {victim.thread_id()}")
                assert stopped.result().code == 1317
                assert scrape(admin)["uncertain_stops_total",] == scrape(admin)["evictions_total",] == 1
                path.thaw()
                ask(root, f"KILL {thread[0]}")

            with ThreadPoolExecutor() as threads:
                threads.submit(ask, ana, RUNAWAY)
                wait_for(lambda: scrape(admin)["statements_in_progress", "execute"])
                proxy.process.terminate()
                try:
                    wait_for(lambda: "accepting" in lacking())
                finally:
                    ana._sock.shutdown(2)
            assert proxy.process.wait(60) == 0
    assert audit(proxy, "verify").returncode == 0


def test_kill_9_loses_no_record_and_breaks_no_chain(staff_reader, tmp_path):
    with serve(tmp_path, policy(), staff_reader) as proxy, proxy.connect("ana", database="evidence") as ana:
        for _ in range(20):
            ask(ana, "SELECT id FROM staff")
        proxy.process.send_signal(signal.SIGKILL)
    assert sum(record["action"] == "query" for record in proxy.audit()) == 20
    with serve(tmp_path, policy(), staff_reader) as proxy:
        (tmp_path / "audit.jsonl").rename(tmp_path / "audit.jsonl.1")
        wait_for((tmp_path / "audit.jsonl").exists)  # without a signal
    assert audit(proxy, "verify", "--includes", "1").returncode == 0


def test_workers_share_one_chain_and_one_set_of_metrics(staff_reader, tmp_path):
    def allowed():
        return scrape(admin)["statements_total", "query", "allowed"]

    def send(count):
        for _ in range(count):
            with proxy.connect("ana", database="evidence") as ana:
                assert ask(ana, "SELECT id FROM staff WHERE id = 1").rows

    with run_valkey() as valkey:
        env = {"SQLWEIR_KEY": "k" * 32, "STORE_PASSWORD": valkey.password}
        shared = {"state": valkey.url, "signing_key_env": "SQLWEIR_KEY", "state_password_env": "STORE_PASSWORD"}
        config, admin = with_admin(policy(), workers=2, **shared)
        with serve(tmp_path, config, staff_reader, env) as proxy:
            wait_for(lambda: scrape(admin)["workers",] == 2)
            workers = [event["pid"] for event in proxy.events() if event["event"] == "started"]
            send(30)
            wait_for(lambda: all(allowed() == 30 for _ in range(20)))
            os.kill(workers[0], signal.SIGKILL)
            wait_for(lambda: sum(event["event"] == "started" for event in proxy.events()) == 3)
            (tmp_path / "audit.jsonl").rename(tmp_path / "audit.jsonl.1")
            send(10)
            wait_for(lambda: allowed() == 40 and scrape(admin)["workers",] == 2)
    verified = audit(proxy, "verify", "--includes", "1", env=os.environ | env)
    assert verified.returncode == 0 and verified.stdout.count("records 1 to") == 1
