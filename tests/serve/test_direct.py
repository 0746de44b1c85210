"""A coroutine that is run directly behaves as it would in its task, with epoll and without."""

import gc
import select
import socket
import weakref
from contextlib import ExitStack, closing, suppress

import pytest
import trio
import trio.lowlevel
from trio.testing import wait_all_tasks_blocked

from sqlweir_proxy.direct import in_task, run_directly
from sqlweir_proxy.readiness import Poller, end_of_round
from sqlweir_proxy.transport import Transport

needs_epoll = pytest.mark.parametrize("ends", ["with epoll"] * hasattr(select, "epoll"), indirect=True)


async def fail(error):
    await trio.lowlevel.checkpoint()
    raise error


async def test_reads_and_errands_give_their_results_and_errors(ends):
    transport, theirs = ends

    async def errand():
        with trio.fail_after(60):
            theirs.send(b"b")
            return await in_task(transport.receive())

    async def steps():
        theirs.send(b"a")
        heard = await transport.receive() + await in_task(errand())
        with pytest.raises(KeyError):
            await in_task(fail(KeyError()))
        theirs.send(b"c")
        return heard + await transport.receive()

    assert await run_directly(steps()) == b"abc"
    with pytest.raises(ValueError, match="its own"):
        await run_directly(fail_after_reading(transport, theirs, ValueError("its own")))


async def fail_after_reading(transport, theirs, error):
    theirs.send(b"x")
    await transport.receive()
    raise error


@needs_epoll
async def test_reads_do_not_wake_the_task_and_a_flood_of_them_starves_no_other(ends, nursery):
    transport, theirs = ends
    task, others_ran = trio.lowlevel.current_task(), trio.Event()

    class Steps(trio.abc.Instrument):
        count = 0

        def before_task_step(self, stepped):
            self.count += stepped is task

    async def other():
        await trio.sleep(0.02)
        others_ran.set()

    async def steps():
        while not others_ran.is_set():
            theirs.send(b"x")
            await transport.receive()

    nursery.start_soon(other)
    trio.lowlevel.add_instrument(counted := Steps())
    await run_directly(steps())
    assert counted.count == 1


@pytest.mark.parametrize("wait", ["read", "errand"])
async def test_a_cancellation_comes_before_data_and_leaves_room_to_clean_up(ends, nursery, wait):
    transport, theirs = ends
    scope, seen = trio.CancelScope(), []

    async def cancel():
        await wait_all_tasks_blocked()
        theirs.send(b"x")
        scope.cancel()

    async def clean_up():
        with trio.CancelScope(shield=True):
            seen.append(await transport.receive())

    async def steps():
        try:
            await (transport.receive() if wait == "read" else in_task(trio.sleep_forever()))
            seen.append("went on")
        finally:
            await in_task(clean_up())

    nursery.start_soon(cancel)
    with scope:
        await run_directly(steps())
    assert scope.cancelled_caught and seen == [b"x"]


@pytest.mark.parametrize("then", ["read", "errand", "return"])
async def test_one_that_cancels_itself_hears_so_at_its_next_wait(ends, then):
    transport, theirs = ends
    seen = []

    async def steps():
        theirs.send(b"ab")
        await transport.receive(1)
        scope.cancel()
        if then != "return":
            await (transport.receive(1) if then == "read" else in_task(trio.lowlevel.checkpoint()))
        seen.append("went on")

    with trio.CancelScope() as scope:
        await run_directly(steps())
    assert (scope.cancelled_caught, seen) == ((False, ["went on"]) if then == "return" else (True, []))
    assert await transport.receive() == b"b"


async def test_a_second_reader_is_refused_and_closing_wakes_the_first(ends):
    transport, _ = ends

    async def interfere():
        await wait_all_tasks_blocked()
        with pytest.raises(trio.BusyResourceError):
            await run_directly(transport.receive())
        transport.close()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(interfere)
        with pytest.raises(trio.ClosedResourceError):
            await run_directly(transport.receive())


@needs_epoll
@pytest.mark.parametrize("after_a_read", [False, True])
async def test_a_wait_without_in_task_is_an_error_that_stops_no_other_reader(ends, after_a_read):
    transport, theirs = ends

    async def steps():
        if after_a_read:
            theirs.send(b"x")
            await transport.receive()
        await trio.lowlevel.cancel_shielded_checkpoint()

    with pytest.raises(TypeError, match="in_task"):
        await run_directly(steps())
    theirs.send(b"y")
    assert await transport.receive() == b"y"


@pytest.mark.parametrize("cause", ["error", "errand"])
async def test_what_a_failed_coroutine_held_is_freed_without_a_collection(ends, cause):
    transport, theirs = ends
    held = []

    async def steps():
        large = set()
        held.append(weakref.ref(large))
        await (in_task(fail(KeyError)) if cause == "errand" else fail_after_reading(transport, theirs, KeyError))

    gc.disable()
    try:
        with suppress(KeyError):
            await run_directly(steps())
        assert held[0]() is None
    finally:
        gc.enable()


@pytest.fixture
async def pairs():
    """Two readers, which make a round if both have something to read."""
    if not hasattr(select, "epoll"):
        pytest.skip("there are no rounds without epoll")
    with ExitStack() as stack:
        yield two_pairs(stack)


def two_pairs(stack, **options):
    found = [socket.socketpair() for _ in range(2)]
    return [(stack.enter_context(closing(Transport(a, 100, **options))), stack.enter_context(b)) for a, b in found]


async def in_one_round(nursery, pairs, steps):
    for transport, _ in pairs:
        nursery.start_soon(run_directly, steps(transport))
    await wait_all_tasks_blocked()
    for _, theirs in pairs:
        theirs.send(b"?")
    await wait_all_tasks_blocked()


async def test_results_make_a_round_of_their_own_before_the_commands(pairs):
    seen = []

    async def steps(transport):
        kind = "command" if transport in dict(pairs) else "result"
        await end_of_round()  # of none
        await transport.receive()
        seen.append(kind)
        await end_of_round()
        seen.append(f"{kind} gathered")
        await end_of_round()  # which has come already

    with ExitStack() as stack:
        async with trio.open_nursery() as nursery:
            await in_one_round(nursery, pairs + two_pairs(stack, brings_results=True), steps)
    assert seen == [step for step in ("result", "command", "result gathered", "command gathered") for _ in range(2)]


async def test_one_that_is_cancelled_within_a_round_still_sees_its_end(pairs):
    seen = []

    async def steps(transport):
        await transport.receive()
        if seen:
            nursery.cancel_scope.cancel()
        seen.append("read")
        await end_of_round()
        seen.append("gathered")
        await transport.receive()
        seen.append("went on")

    async with trio.open_nursery() as nursery:
        await in_one_round(nursery, pairs, steps)
    assert seen == ["read", "read", "gathered", "gathered"]


@pytest.mark.skipif(not hasattr(select, "epoll"), reason="there is no poller without epoll")
def test_a_fault_in_the_poller_ends_the_loop_rather_than_every_read():
    async def steps(transport):
        await transport.receive()
        Poller.current().gathered.append("no driver")
        await transport.receive()

    async def main():
        with ExitStack() as stack, trio.fail_after(60):
            async with trio.open_nursery() as nursery:
                await in_one_round(nursery, two_pairs(stack), steps)

    with pytest.raises(trio.TrioInternalError):
        trio.run(main)
