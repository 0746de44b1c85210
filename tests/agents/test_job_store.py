"""What the runner and the service rely on in a store."""

import time
from contextlib import closing

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.jobs.embedded import SqliteJobs
from sqlweir_proxy.jobs.model import CANCELLED, Job, JobState
from sqlweir_proxy.jobs.shared import SharedJobs
from sqlweir_proxy.jobs.store import Load
from sqlweir_proxy.jobs.waiting import Waiting
from tests.support.valkey import empty_database, join

ANA = Principal("ana", "analyst", ("7", 7), (("teams", ("a", 1)), ("rate", 1.0), ("senior", True)), "billing")


def job(name, due_at=10.0, principal=ANA):
    return Job(name, principal, b"digest", submitted_at=1.0, due_at=due_at, size=5)


@pytest.fixture(params=["embedded", "valkey"])
async def store(request, tmp_path, valkey, nursery, monkeypatch):
    if request.param == "valkey":
        yield SharedJobs(await join(valkey, nursery, monkeypatch))
    else:
        with closing(SqliteJobs(tmp_path / "state")) as opened:
            yield opened


async def test_an_id_is_taken_once_and_a_principal_keeps_its_types(store):
    assert (await store.get("a"), await store.load("ana"), await store.due(99)) == (None, Load(), [])
    await store.add(job("a"), b"first")
    assert repr(await store.add(job("a", due_at=20.0), b"second")) == repr(job("a"))
    assert await store.page("a", 0) == b"first"


async def test_only_the_present_revision_is_swapped_or_removed(store):
    old = await store.add(job("a"), b"question")
    new = old.changed(state=JobState.RUNNING)
    assert await store.swap(old, new, [b"question", b"rows"])
    assert not await store.swap(old, old.ended(JobState.CANCELLED, CANCELLED, 2, 3), ())
    await store.remove(old)
    assert (await store.get("a"), await store.page("a", 1), await store.page("a", 2)) == (new, b"rows", None)
    await store.remove(new)
    assert (await store.get("a"), await store.page("a", 1)) == (None, None)


async def test_jobs_fall_due_in_order_and_count_for_their_subject(store):
    for each in (job("late", 30.0), job("second", 20.0), job("first", 10.0, Principal("gil", "analyst"))):
        await store.add(each, b"")
    await store.swap(job("late"), job("late", 30.0).changed(state=JobState.CANCELLED))
    assert await store.due(20.0) == ["first", "second"]
    assert await store.load("ana") == Load(unfinished=1, size=10)


async def test_jobs_under_a_former_signing_key_are_deleted_and_stop_counting(valkey, nursery, monkeypatch):
    database = empty_database(valkey)
    former, store = [SharedJobs(await join(valkey, nursery, monkeypatch, database, key)) for key in ("old", "new")]
    await former.add(job("forsaken"), b"question")
    await former.add(job("waiting", time.time()), b"question")  # a replica may still have that key
    assert [await store.get(name) for name in await store.due(time.time())] == [None, None]
    assert (await store.due(time.time()), await store.load("ana")) == (["waiting"], Load(unfinished=1, size=5))
    assert (await former.page("forsaken", 0), await former.page("waiting", 0)) == (None, b"question")


async def test_a_job_that_valkey_has_evicted_is_no_longer_due(valkey, nursery, monkeypatch):
    database = empty_database(valkey)
    store = SharedJobs(await join(valkey, nursery, monkeypatch, database))
    await store.add(job("a", time.time()), b"question")
    assert valkey.run("-n", str(database), "DEL", "sqlweir:job:a") == "1"
    assert (await store.get("a"), await store.due(time.time())) == (None, [])


def test_waiting_jobs_are_taken_earliest_first_and_a_full_line_is_looked_at_once():
    waiting, gil, bo, asked = Waiting(), Principal("gil", "analyst"), Principal("bo", "analyst"), []
    for each in (job("a2", 2.0), job("gone", 3.0), job("a5", 5.0), job("g4", 4.0, gil), job("a1", 1.0)):
        waiting.add(each)
    flood = {f"b{number}" for number in range(1000)}
    for job_id in flood:
        waiting.add(job(job_id, 0.5, bo))
    assert waiting.keep({"a1", "a2", "g4", "a5", "new"} | flood) == {"a1", "a2", "g4", "a5"} | flood
    taken = waiting.take(lambda principal: asked.append(principal) or principal != bo)
    assert [each.id for each in taken] == ["a1", "a2", "g4", "a5"]
    assert asked.count(bo) == 1


async def test_a_folder_that_cannot_be_written_refuses_jobs_until_it_can(tmp_path):
    (tmp_path / "state").write_text("a file")
    with closing(SqliteJobs(tmp_path / "state")) as store:
        with pytest.raises(Refusal, match="unavailable"):
            await store.add(job("a"), b"")
        (tmp_path / "state").unlink()
        assert await store.add(job("a"), b"") == job("a")


def test_a_job_cannot_skip_a_state():
    with pytest.raises(RuntimeError, match="QUEUED to SUCCEEDED"):
        job("a").changed(state=JobState.SUCCEEDED)
