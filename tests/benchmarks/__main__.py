"""Time the same work directly on MySQL and through the proxy, and print the ratios as a Markdown table."""

import argparse
import os
import platform
import statistics
import sys
import time
from contextlib import ExitStack

from tests.benchmarks.cases import CASES
from tests.benchmarks.stage import stage


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.5, help="of a round, for each side; default: %(default)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"no case is named {', '.join(sorted(unknown))}; there are {', '.join(CASES)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    print("Starting MySQL and the proxy, and loading the data", file=sys.stderr)
    with stage() as (version, *targets):
        machine = f"{os.cpu_count()} cores ({platform.machine()}), load average {os.getloadavg()[0]:.1f}"
        print(f"MySQL {version}, Python {platform.python_version()}, {machine}\n")
        print("| Work | Direct | Through sqlweir | Ratio | Range of ratios |\n| --- | --- | --- | --- | --- |")
        for name in arguments.names or CASES:
            title, case = CASES[name]
            direct, proxied = compare(case, targets, arguments.rounds, arguments.seconds)
            ratios = [ours / theirs for ours, theirs in zip(proxied, direct, strict=True)]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(
                f"| {title} | {duration(direct)} | {duration(proxied)} | {statistics.median(ratios):.2f} | {spread} |",
                flush=True,
            )


def compare(case, targets, rounds, seconds):
    """For each target, the seconds per step in each round. Targets take turns, so that both feel a change of load."""
    with ExitStack() as stack:
        steps = [stack.enter_context(case(target)) for target in targets]
        first, *others = [step() for step in steps]
        assert first, "the work gave nothing"
        assert all(other == first for other in others), "the two sides gave different answers"
        del first, others
        _warm_up, *timed = [[time_per_step(step, seconds) for step in steps] for _ in range(rounds + 1)]
    return zip(*timed, strict=True)


def time_per_step(step, seconds):
    start, count = time.perf_counter(), 0
    while True:
        step()
        count += 1
        if (elapsed := time.perf_counter() - start) >= seconds:
            return elapsed / count


def duration(samples):
    seconds = statistics.median(samples)
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


main()
