"""Two sides take turns, so that both feel a change of load."""

import statistics
import time

from tests.benchmarks.rows import Figure

WARM_UP_STEPS = 20


def by_turns(stage, ours, peer, *, unit="s", note=""):
    """Each side is a function that measures one round, and returns its cost."""
    pairs = [(ours(), peer()) if turn % 2 else (peer(), ours())[::-1] for turn in range(stage.options.rounds)]
    ratios = tuple(mine / theirs for mine, theirs in pairs)
    medians = (statistics.median(side) for side in zip(*pairs, strict=True))
    return Figure(*medians, ratios, statistics.median(ratios), unit, note)


def race(stage, ours, peer):
    """Each side is a function that does one step of the work. Their first answers must agree."""
    warm_until = time.perf_counter() + 1
    first = ours()
    assert first, "the work gave nothing"
    assert first == peer(), "the two sides gave different answers"
    del first
    for _ in range(WARM_UP_STEPS):
        if time.perf_counter() < warm_until:
            ours(), peer()
    return by_turns(stage, repeated(stage, ours), repeated(stage, peer))


def alone(stage, measure):
    return Figure(statistics.median(measure() for _ in range(stage.options.rounds)))


def once(ours, peer, *, unit="s", note=""):
    return Figure(ours, peer, (), ours / peer, unit, note)


def repeated(stage, step):
    def seconds_per_step():
        start, count = time.perf_counter(), 0
        while True:
            step()
            count += 1
            if (elapsed := time.perf_counter() - start) >= stage.options.seconds:
                return elapsed / count

    return seconds_per_step


def timed(step, *arguments, clock=time.perf_counter):
    start = clock()
    step(*arguments)
    return clock() - start
