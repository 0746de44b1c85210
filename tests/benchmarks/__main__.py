"""Measure sqlweir beside its peers, and print each result beside the bars that it must and should meet."""

import argparse
import os
import platform
import re
import signal
import sys
import time
import traceback
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from pathlib import Path

from tests.benchmarks import corpus, report
from tests.benchmarks.rows import ROWS, Unavailable
from tests.benchmarks.stage import HELD, Stage, server
from tests.support.database import rows

GROUPS = ("relay", "review", "plans", "features", "fronts", "schema", "commands", "growth", "stalls")
PAGE = Path(__file__).parents[2] / "docs/performance.md"
FAILED = "failed"


def main():
    for group in GROUPS:
        import_module(f"tests.benchmarks.{group}")
    options = parse_options()
    chosen = [row for group in GROUPS for row in rows_of(group) if {row.name, group} & set(options.names or GROUPS)]
    load = os.getloadavg()[0]
    with server(options) as mysql:
        setting = describe(mysql, load, options)
        print(f"{setting}\n\n{report.HEADER}", flush=True)
        results = measure_all(Stage(mysql, options), chosen)
        if options.write:
            report.write(PAGE, setting, results)
        if options.hold:
            print("Holding MySQL for runs with --held. Ctrl-C stops it.", file=sys.stderr, flush=True)
            with suppress(KeyboardInterrupt):
                signal.pause()
    return any(figure == FAILED for _, figure in results)


def rows_of(group):
    return [row for row in ROWS.values() if row.group == group]


def parse_options():
    listing = "\n".join(f"  {group}: {' '.join(row.name for row in rows_of(group))}" for group in GROUPS)
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        description=__doc__,
        epilog=f"groups and their rows:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a group or a row; default: all")
    parser.add_argument("--corpus", type=Path, metavar="FOLDER", help="real queries and TPC-H's")
    parser.add_argument("--seed", type=int, default=0, help="chooses the tenant, the ids and the sampled statements")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=0.4, help="of a round, for each side; default: %(default)s")
    parser.add_argument("--details", action="store_true", help="print each statement's ratio, and a miss's plans")
    parser.add_argument("--write", action="store_true", help="put the figures and the chart into docs/")
    holding = parser.add_mutually_exclusive_group()
    holding.add_argument("--hold", action="store_true", help="keep MySQL and its data after the run, until Ctrl-C")
    holding.add_argument("--held", action="store_true", help="use the MySQL that another run holds")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - {*ROWS, *GROUPS}:
        parser.error(f"no group or row is named {', '.join(sorted(unknown))}. There are:\n{listing}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.write and options.names:
        parser.error("--write replaces all the figures, so it takes no names")
    if options.corpus and not corpus.queries(options.corpus):
        parser.error(f"found no queries.jsonl with queries in {options.corpus}, or in a folder in it")
    if options.held and not HELD.exists():
        parser.error("no run holds a MySQL: start one with --hold")
    return options


def describe(mysql, load, options):
    with mysql.connect() as root:
        [(version,)] = rows(root, "SELECT VERSION()")
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    machine = f"{os.cpu_count()} cores of {processor}, load average {load:.1f} at the start"
    return f"MySQL {version}, Python {platform.python_version()}, {machine}. Seed {options.seed}."


def measure_all(stage, chosen):
    results = []
    for group, members in groupby(chosen, lambda row: row.group):
        start = time.monotonic()
        try:
            for row in members:
                results.append((row, measure(stage, row)))
                print(report.line(*results[-1]), flush=True)
        finally:
            stage.clear()
        print(f"{group} took {time.monotonic() - start:.0f} s", file=sys.stderr, flush=True)
    return results


def measure(stage, row):
    try:
        return row.measure(stage)
    except Unavailable as lack:
        return str(lack)
    except Exception:  # The other rows are still worth having.
        traceback.print_exc(limit=-3, chain=False)
        return FAILED


signal.signal(signal.SIGTERM, signal.default_int_handler)
sys.exit(main())
