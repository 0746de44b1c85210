"""What keeps the pauses of Python's memory management short."""

import gc
import sys
from weakref import ref

import pytest
import trio

from sqlweir_proxy import heap


class Node:
    def __init__(self, *parts):
        self.parts = parts


@pytest.fixture
async def collector(nursery):
    thresholds = gc.get_threshold()
    nursery.start_soon(heap.Collector(longest_seconds=-1).run)
    await trio.sleep(1)
    yield
    gc.set_threshold(*thresholds)
    gc.unfreeze()


async def test_a_frozen_cycle_goes_once_the_process_has_stayed_doubled(collector, autojump_clock):
    node = Node()
    node.parts, alive = node, ref(node)
    gc.collect()
    del node
    gc.collect()
    await trio.sleep(600)
    assert alive()
    ballast = list(map(float, range(sys.getallocatedblocks() * 3 // 2)))
    await trio.sleep(60)
    assert alive()
    await trio.sleep(60)
    assert ballast and not alive()


def test_a_structure_is_freed_from_the_top_and_what_is_shared_stays_whole():
    shared, freed = Node([1, 2]), []
    remains = [Node({"inner": Node(shared)})]
    inner = ref(remains[0].parts[0]["inner"], lambda _: freed.append("inner"))
    # Freed in one step, the inner node would be gone before anything else could run.
    outer = ref(remains[0], lambda _: freed.append("outer"))
    sys.setprofile(lambda _, event, __: event == "c_call" and freed.append("turn"))
    try:
        heap.take_apart(remains)
    finally:
        sys.setprofile(None)
    assert "turn" in freed[freed.index("outer") : freed.index("inner")]
    assert (remains, inner(), outer(), shared.parts) == ([], None, None, ([1, 2],))
