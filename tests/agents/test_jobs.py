"""Jobs, from submission to deletion, and across restarts."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest
import trio

from sqlweir_policy.principal import Principal
from sqlweir_proxy.jobs.embedded import SqliteJobs
from sqlweir_proxy.jobs.model import Job, JobState
from sqlweir_proxy.settings import SettingError
from tests.agents import shop
from tests.agents.shop import BY_REGION, RUNAWAY, SPEC, finished, locked, query, refusal, state, submit
from tests.serve.forwarder import Forwarder
from tests.support.database import rows, wait_for
from tests.support.proxy import serve

TOTAL = "SELECT SUM(amount) FROM orders"


def cancel(client, *jobs):
    for job in jobs:
        client.delete(job).raise_for_status()
    return [finished(client, job)["state"] for job in jobs]


def test_a_job_gives_the_answer_of_a_query_to_its_owner_only(ana, http):
    job = submit(ana, TOTAL)
    status = finished(ana, job)
    assert (status["state"], status["row_count"], status["page_count"]) == ("SUCCEEDED", 1, 1)
    result, direct = ana.get(f"{job}/result").json(), query(ana, TOTAL)
    assert [result[key] for key in ("columns", "rows", "truncated", "next_page")] == [
        direct["columns"],
        [["12.00"]],
        False,
        None,
    ]
    for other in (http("gil"), http("al")):
        for response in (other.get(job), other.get(f"{job}/result"), other.delete(job)):
            assert response.status_code == 404 and response.json() == ana.get("/v1/jobs/none").json()


def test_a_spec_and_an_empty_result(ana):
    for body, expected in (({"spec": SPEC}, BY_REGION), ({"sql": "SELECT id FROM orders WHERE id < 0"}, [])):
        finished(ana, job := submit(ana, **body))
        assert ana.get(f"{job}/result").json()["rows"] == expected


def test_pages_hold_every_row_once_and_none_passes_for_the_whole(ana):
    job = submit(ana, "SELECT id FROM events WHERE id <= 3000 ORDER BY id")
    assert finished(ana, job)["page_count"] == 3
    pages = [ana.get(f"{job}/result", params={"page": number}).json() for number in (1, 2, 3)]
    assert [row for page in pages for (row,) in page["rows"]] == list(range(1, 3001))
    assert [(page["next_page"], page["truncated"]) for page in pages] == [(2, True), (3, True), (None, False)]
    assert refusal(ana.get(f"{job}/result", params={"page": 4})) == (404, "not_found")
    assert refusal(ana.get(f"{job}/result", params={"page": 0})) == (422, "syntax")


def test_a_job_has_its_roles_caps(http):
    client = http("few_rows")
    finished(client, job := submit(client, "SELECT id FROM events ORDER BY id"))
    result = client.get(f"{job}/result").json()
    assert (result["rows"], result["truncated"], result["next_page"]) == ([[1], [2]], True, None)


def test_a_key_gives_one_job_for_one_question(ana, http):
    def post(client, body, key="k"):
        return client.post("/v1/jobs", json=body, headers={"Idempotency-Key": key})

    with ThreadPoolExecutor() as threads:
        ids = set(threads.map(lambda client: post(client, {"spec": SPEC}).json()["id"], [http() for _ in range(6)]))
    assert ids == {post(ana, {"spec": dict(reversed(SPEC.items()))}).json()["id"]}
    assert refusal(post(ana, {"spec": SPEC | {"limit": 1}})) == (409, "conflict")
    assert post(http("al"), {"sql": TOTAL}).json()["id"] not in ids
    assert refusal(post(ana, {"sql": TOTAL}, "k" * 256)) == (422, "limit")


def test_what_review_refuses_is_never_accepted(ana):
    assert refusal(ana.post("/v1/jobs", json={"sql": "SELECT secret FROM customers"})) == (422, "unknown_column")
    assert refusal(ana.post("/v1/jobs", json={"spec": SPEC | {"metrics": ["profit"]}})) == (422, "spec")
    assert "Send SHOW and the like to /v1/query" in ana.post("/v1/jobs", json={"sql": "SHOW TABLES"}).text


@pytest.mark.parametrize(
    ("user", "sql", "expected"),
    [("ana", "SELECT (SELECT id FROM orders)", (422, "sql_error")), ("hasty", RUNAWAY, (504, "timeout"))],
)
def test_a_failed_job_says_why(http, database, user, sql, expected):
    client = http(user)
    status = finished(client, job := submit(client, sql))
    assert (status["state"], status["error"]) == ("FAILED", client.get(f"{job}/result").json()["error"])
    assert refusal(client.get(f"{job}/result")) == expected and not database.busy()


def test_a_job_outlasts_a_querys_deadline_and_its_hold_until_it_is_cancelled(http, database):
    client = http("patient_in_jobs")
    job = submit(client, RUNAWAY)
    threads = database.wait_until_running()
    assert wait_for(lambda: database.threads("command <> 'Sleep' AND time >= 4")) == threads
    assert state(client, job) == "RUNNING" and refusal(client.get(f"{job}/result")) == (409, "not_ready")
    assert cancel(client, job) == ["CANCELLED"] and not database.busy()
    assert refusal(client.get(f"{job}/result")) == (409, "cancelled")


def test_one_tenants_jobs_hold_up_neither_its_queries_nor_anothers_jobs(ana, http, database):
    jobs = [submit(ana, RUNAWAY) for _ in range(5)]
    gil = http("gil")
    assert finished(gil, submit(gil, TOTAL))["state"] == "SUCCEEDED"
    assert query(ana, TOTAL)["rows"] == [["12.00"]]
    assert [state(ana, job) for job in jobs] == ["RUNNING"] * 2 + ["QUEUED"] * 3
    assert cancel(ana, *reversed(jobs)) == ["CANCELLED"] * 5 and not database.busy()


def test_a_tenant_has_one_share_of_the_jobs_however_it_is_written(mysql, agents_reader, http, tmp_path):
    policy = shop.policy({"drain_ms": 0})
    policy["users"]["al"]["tenant"] = "1"  # as `sqlweir user add` writes it, where ana has the number
    with locked(mysql, "regions"), serve(tmp_path, policy, agents_reader) as proxy:
        ana, al, gil = (http(user, proxy) for user in ("ana", "al", "gil"))
        jobs = [(client, submit(client, "SELECT id FROM regions")) for client in (ana, ana, al)]
        assert finished(gil, submit(gil, TOTAL))["state"] == "SUCCEEDED"
        assert [state(client, job) for client, job in jobs] == ["RUNNING", "RUNNING", "QUEUED"]


def test_a_user_holds_only_so_many_jobs_and_bytes(mysql, http):
    client = http("two_jobs")
    with locked(mysql, "orders"):
        jobs = [submit(client, TOTAL) for _ in range(2)]
        assert refusal(client.post("/v1/jobs", json={"sql": TOTAL})) == (429, "busy")
    assert [finished(client, job)["state"] for job in jobs] == ["SUCCEEDED"] * 2
    client = http("small_disk")
    finished(client, job := submit(client, "SELECT note FROM events WHERE id <= 200"))
    assert refusal(client.post("/v1/jobs", json={"sql": TOTAL})) == (429, "busy")
    assert client.delete(job).json()["state"] == "EXPIRED"
    assert finished(client, submit(client, TOTAL))["state"] == "SUCCEEDED"


def test_jobs_that_were_accepted_together_do_not_all_store_their_results(http, mysql):
    client = http("small_disk")
    with locked(mysql, "events"):
        jobs = [submit(client, "SELECT note FROM events WHERE id <= 200") for _ in range(6)]
    ends = [finished(client, job) for job in jobs]
    assert "SUCCEEDED" in [end["state"] for end in ends]
    assert "limit" in [end["error"]["reason"] for end in ends if end["state"] == "FAILED"]
    cancel(client, *jobs)


def test_a_rate_limit_only_delays_an_accepted_job(http):
    client = http("slow")
    accepted = wait_for(lambda: (response := client.post("/v1/jobs", json={"sql": TOTAL})).is_success and response)
    assert finished(client, accepted.headers["location"])["state"] == "SUCCEEDED"


def test_a_result_outlives_a_release_that_writes_other_sql(agents_reader, http, tmp_path):
    with serve(tmp_path, shop.policy(), agents_reader) as proxy:
        job = submit(http(proxy=proxy), "SELECT id FROM orders")
        assert finished(http(proxy=proxy), job)["state"] == "SUCCEEDED"
    with closing(sqlite3.connect(tmp_path / "state" / "jobs.sqlite3")) as stored, stored:
        record = msgspec.msgpack.decode(stored.execute("SELECT record FROM jobs").fetchone()[0])
        record["result"]["basis"] = b"of other SQL"
        stored.execute("UPDATE jobs SET record = ?", [msgspec.msgpack.encode(record)])
    with serve(tmp_path, shop.policy(), agents_reader) as proxy:
        assert http(proxy=proxy).get(f"{job}/result").json()["rows"] == [[10], [11]]


def test_a_result_is_deleted_after_its_time_and_then_the_job(agents_reader, http, tmp_path):
    with serve(tmp_path, shop.policy({"job_retention_seconds": 1}), agents_reader) as proxy:
        ana = http(proxy=proxy)
        job = submit(ana, "SELECT REVERSE('a telltale value') AS v")
        wait_for(lambda: ana.get(f"{job}/result").status_code in (410, 404))
        wait_for(lambda: ana.get(job).status_code == 404)
        stored = b"".join(path.read_bytes() for path in (tmp_path / "state").glob("jobs.*"))
        assert stored and b"telltale" not in stored and b"elatllet" not in stored
        assert (tmp_path / "state" / "jobs.sqlite3").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_accepted_jobs_outlive_their_process(mysql, agents_reader, http, tmp_path, ending):
    policy = shop.policy({"drain_ms": 0})
    with locked(mysql, "regions"), serve(tmp_path, policy, agents_reader) as proxy:
        ana = http(proxy=proxy)
        finished(ana, done := submit(ana, TOTAL))
        jobs = [submit(ana, f"SELECT id FROM regions WHERE id = {n}") for n in (1, 2, 3)]
        wait_for(lambda: [state(ana, job) for job in jobs] == ["RUNNING", "RUNNING", "QUEUED"])
        getattr(proxy.process, ending)()
        proxy.process.wait(60)
    with serve(tmp_path, policy, agents_reader) as proxy:
        ana = http(proxy=proxy)
        assert [finished(ana, job)["state"] for job in jobs] == ["SUCCEEDED"] * 3
        assert [ana.get(f"{job}/result").json()["rows"] for job in (done, *jobs)] == [[["12.00"]], [[1]], [[2]], [[3]]]


@pytest.mark.parametrize("history", [{"crashes": 2}, {"cancelling": True}], ids=str)
def test_a_dead_proxys_job_is_not_run_again_if_it_was_cancelled_or_keeps_crashing(
    agents_reader, http, tmp_path, history
):
    left = Job("left", Principal("ana", "analyst", (1,)), b"", 0, 0, 0, JobState.RUNNING, **history)
    with closing(SqliteJobs(tmp_path / "state")) as store:
        trio.run(store.add, left, b'{"sql": "SELECT 1"}')
    with serve(tmp_path, shop.policy(), agents_reader) as proxy:
        assert finished(http(proxy=proxy), "/v1/jobs/left")["state"] == "FAILED_UNCERTAIN"


def test_permission_is_checked_again_at_the_start_and_at_each_read(mysql, agents_reader, http, tmp_path):
    policy = shop.policy({"drain_ms": 0})
    with locked(mysql, "regions"), serve(tmp_path, policy, agents_reader) as proxy:
        ana, gil = http(proxy=proxy), http("gil", proxy)
        hidden, narrowed, kept = (
            submit(ana, sql) for sql in (TOTAL, "SELECT name FROM customers", "SELECT id FROM orders")
        )
        moved = submit(gil, "SELECT id FROM orders")
        assert (
            {finished(ana, job)["state"] for job in (hidden, narrowed, kept)}
            == {finished(gil, moved)["state"]}
            == {"SUCCEEDED"}
        )
        waiting, revoked = submit(ana, "SELECT label FROM regions"), submit(http("al", proxy), "SELECT id FROM regions")

    grants = policy["roles"]["analyst"]["tables"]
    grants["agents.orders"]["public"].remove("amount")
    grants["agents.regions"]["public"].remove("label")
    grants["agents.customers"]["rows"] = "id = 1"
    policy["users"]["gil"]["tenant"] = 1
    policy["users"]["al"]["revoked"] = True
    with serve(tmp_path, policy, agents_reader) as proxy:
        ana = http(proxy=proxy)
        assert refusal(ana.get(f"{hidden}/result")) == (422, "unknown_column")
        assert refusal(ana.get(f"{narrowed}/result")) == (410, "expired")
        assert ana.get(f"{kept}/result").json()["rows"] == [[10], [11]]
        assert http("gil", proxy).get(f"{moved}/result").status_code == 404
        assert finished(ana, waiting)["error"]["reason"] == "unknown_column"
        assert finished(ana, submit(ana, "SELECT 1"))["state"] == "SUCCEEDED"

    policy["users"]["al"]["revoked"] = False
    with serve(tmp_path, policy, agents_reader) as proxy:
        al = http("al", proxy)
        status = finished(al, revoked)
        assert (status["state"], status["error"]["reason"]) == ("CANCELLED", "access")
        assert refusal(al.get(f"{revoked}/result")) == (409, "cancelled")


def test_a_stop_that_the_database_does_not_confirm_is_uncertain(mysql, agents_reader, root, database, http, tmp_path):
    with Forwarder(mysql) as path:
        policy = shop.policy(url=f"mysql://{agents_reader.user}@{path.host}:{path.port}")
        with serve(tmp_path, policy, agents_reader) as proxy:
            ana = http(proxy=proxy)
            job = submit(ana, RUNAWAY)
            database.wait_until_running()
            path.freeze()
            try:
                assert cancel(ana, job) == ["FAILED_UNCERTAIN"]
            finally:
                for thread in database.busy():
                    rows(root, f"KILL {thread}")
                path.thaw()
    wait_for(lambda: not database.busy())


def test_a_file_of_another_format_or_none_is_named(tmp_path):
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite3")) as file:
        file.execute("PRAGMA user_version = 99")
    with pytest.raises(SettingError, match=r"jobs.sqlite3: it has format 99, and this sqlweir reads 1"):
        SqliteJobs(tmp_path)
    (tmp_path / "jobs.sqlite3").write_text("Not a database, though long enough for one to start. " * 9)
    with pytest.raises(SettingError, match="not a database"):
        SqliteJobs(tmp_path)
