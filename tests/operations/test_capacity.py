"""Slots, the queue and rates by themselves, and what is kept for many tenants."""

import gc
import itertools
import sys

import pymysql
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from sqlweir_policy.budget import Budget
from sqlweir_policy.errors import Refusal
from sqlweir_proxy.gateway import quotas as quotas_module
from sqlweir_proxy.gateway.cache_store import Batch, Entry
from sqlweir_proxy.gateway.quotas import Quotas
from sqlweir_proxy.gateway.shared_cache import SharedCache
from sqlweir_proxy.slots import Slots
from tests.operations.world import COUNT, HELD, held, policy, send, waiting
from tests.support.database import wait_for
from tests.support.proxy import serve
from tests.support.valkey import join

SECOND = 10**9


@pytest.mark.parametrize("cancel_at_handover", [False, True])
async def test_slots_are_handed_on_in_order_and_never_lost(nursery, cancel_at_handover):
    slots, served, scopes = Slots(9), [], [trio.CancelScope() for _ in range(3)]

    async def wait(number):
        with scopes[number]:
            await slots.take("a", 1)
            served.append(number)

    assert slots.take_now("a", 1)
    for number in range(3):
        nursery.start_soon(wait, number)
        await wait_all_tasks_blocked()
    scopes[0].cancel()
    if not cancel_at_handover:
        await wait_all_tasks_blocked()
    for expected in ([1], [1, 2]):
        slots.give_back("a")
        assert not slots.take_now("a", 1)
        await wait_all_tasks_blocked()
        assert (served, slots.taken) == (expected, 1)


@pytest.mark.parametrize("size", [1, 2, 6])
async def test_tenants_take_turns_however_much_each_sends(autojump_clock, size):
    slots, served = Slots(size), []

    async def use(lane):
        await slots.take(lane, 99)
        served.append(lane)
        await trio.sleep(1)
        slots.give_back(lane)

    async with trio.open_nursery() as nursery:
        for lane in "a" * 60 + "bbb" + "ccc":
            nursery.start_soon(use, lane)
            await wait_all_tasks_blocked()
    assert set(served[size + 3 * max(size, 3) :]) == {"a"}
    assert (slots.taken, slots.waiting, slots.held) == (0, 0, {})


async def test_the_queue_is_bounded_and_no_tenant_fills_it(autojump_clock):
    quotas, outcomes = Quotas(1, max_queue=8), []

    async def wait(lane):
        with pytest.raises(Refusal) as refusal:
            await quotas.take(lane, Budget(), "ticket")
        outcomes.append((lane, "waiting already" not in refusal.value.advice))

    assert quotas.take_now("z", Budget())
    async with trio.open_nursery() as nursery:
        for lane in "a" * 20 + "b" * 20 + "cdefg":
            nursery.start_soon(wait, lane)
            await wait_all_tasks_blocked()
    assert "".join(sorted(lane for lane, has_waited in outcomes if has_waited)) == "aaaabbcd"


def test_a_rate_allows_a_burst_then_paces_one_client_and_refuses_a_flood():
    quotas, budget = Quotas(1, 0), Budget(queries_per_second=100)
    assert [quotas.charge("ana", budget, SECOND) for _ in range(101)] == [0] * 100 + [SECOND // 100]
    with pytest.raises(Refusal, match="busy"):
        quotas.charge("ana", budget, SECOND)
    assert quotas.charge("gil", budget, SECOND) == 0
    assert quotas.charge("ana", budget, SECOND + SECOND // 100) == SECOND // 100
    assert quotas.charge("ana", budget, 3 * SECOND) == 0


async def test_nothing_is_kept_for_users_and_tenants_that_have_gone(monkeypatch):
    quotas, budget, clock = Quotas(8, 8), Budget(), itertools.count()
    monkeypatch.setattr(quotas_module, "monotonic", lambda: next(clock) * 100)
    gc.collect()
    before = sys.getallocatedblocks()
    for number in range(10_000):
        quotas.charge(f"user {number}", budget, number * SECOND)
        await quotas.count_protected(f"user {number}", 5, "ticket")
        await quotas.take(f"tenant {number}", budget, "ticket")
        quotas.give_back(f"tenant {number}", "ticket")
    assert sys.getallocatedblocks() - before < 2000


async def test_the_shared_cache_is_bounded_and_sealed(valkey, nursery, monkeypatch):
    fleet = await join(valkey, nursery, monkeypatch)
    database = fleet.valkey.settings.database
    cache, entry = SharedCache(fleet, 5000), Entry(1.0, b"header", (Batch(b"a secret row" * 100, 1, 1),), None)
    for number in range(9):
        await cache.put(bytes([number]), entry, 100 + number)
    assert [await cache.get(bytes([number])) for number in range(9)] == [None] * 6 + [entry] * 3

    def run(*command):
        return trio.to_thread.run_sync(valkey.run, "-n", str(database), *command)

    assert "secret" not in await run("GET", "sqlweir:cache:08")
    assert await run("COPY", "sqlweir:cache:08", "sqlweir:cache:00") == "1"
    assert await cache.get(b"\0") is None
    stranger = await join(valkey, nursery, monkeypatch, database, key="another key")
    assert await SharedCache(stranger, 5000).get(b"\x08") is None


def test_one_tenant_takes_neither_the_whole_pool_nor_every_connection(running_reader, connect, mysql, watch, tmp_path):
    with serve(tmp_path, policy({"max_connections": 20}, pool_size=3), running_reader) as proxy:
        with held(mysql):
            flood = [send(connect(proxy, "ana"), HELD) for _ in range(18)]
            wait_for(lambda: len(watch.busy()) == 2 and waiting(proxy, "pool") == 6)
            with pytest.raises(pymysql.OperationalError, match="1040"):
                proxy.connect("bo")
            assert connect(proxy, "gil").query(COUNT).cells == [[b"1"]]
        assert all(client.reply().rows for client in flood)
