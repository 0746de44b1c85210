"""Ten times the usual size, beside the usual size."""

import resource
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import count

from tests.benchmarks import shop, wide, work
from tests.benchmarks.features import asking
from tests.benchmarks.processes import cpu_seconds, memory
from tests.benchmarks.rows import FLAT, TENFOLD, Figure, add, row, within
from tests.benchmarks.shop import query
from tests.benchmarks.stage import shared
from tests.benchmarks.timing import by_turns, once, race, timed
from tests.support.database import rows


@dataclass(frozen=True)
class Start:
    seconds: float
    cpu: float
    memory: int
    first_query: float


@shared
def start(stage, tables, users):
    database = wide.create(stage, tables)
    with stage.serve(wide.config(database, tables, users), database) as proxy:
        seconds, cpu = time.time() - proxy.config.stat().st_mtime, cpu_seconds(proxy.process)
        with proxy.connect(f"user{users - 1}", database=database) as client:
            first_query = timed(rows, client, f"SELECT name FROM t{tables - 1} WHERE id = 1")
        found = Start(seconds, cpu, memory(proxy.process), first_query)
    yield found


@row("Memory of `serve`, idle", "", within(150e6, 80e6))
def idle_memory(stage):
    return Figure(start(stage, 50, 1).memory, unit="B")


@row("Start of `serve`, 50 tables", "", within())
def start_up(stage):
    return Figure(start(stage, 50, 1).seconds)


def start_time(stage, large, usual):
    large, usual = start(stage, *large), start(stage, *usual)
    note = f"its own CPU: {large.cpu:.2f} s against {usual.cpu:.2f} s; first query: {large.first_query * 1e3:.0f} ms"
    return once(large.seconds, usual.seconds, note=note)


def start_memory(stage, large, usual):
    return once(start(stage, *large).memory, start(stage, *usual).memory, unit="B")


for name, size, beside, *sizes in (
    ("tables", "5,000 tables", "500", (5000, 1), (500, 1)),
    ("users", "10,000 users", "1,000", (50, 10_000), (50, 1000)),
):
    add(f"{name}_start", f"Start of `serve`, {size}", beside, TENFOLD, start_time, *sizes)
    add(f"{name}_memory", f"Memory of `serve`, {size}", beside, TENFOLD, start_memory, *sizes)


def in_list(items, first=1):
    return f"SELECT id, kind FROM events WHERE id IN ({', '.join(map(str, range(first, first + 7 * items, 7)))})"


@row("An IN list of 10,000 items", "1,000", TENFOLD)
def long_list(stage):
    firsts = count(100_000)
    with shop.targets(stage)[0].connect() as client:
        # A list of a length not seen before, so that no review is remembered.
        def measure(items):
            first = next(firsts)
            return timed(query, client, in_list(items + first % 100, first))

        return by_turns(stage, partial(measure, 10_000), partial(measure, 1000))


@shared
def streamed(stage):
    """The proxy's CPU time and its peak memory for 100 MB, and then for 1 GB."""
    found = []
    with shop.serve(stage) as proxy, shop.through(proxy).connect() as client:
        for last in (20_000, 200_000):
            before, peak = cpu_seconds(proxy.process), 0
            client.cmd_query(f"SELECT id, REPEAT(detail, 125) FROM events WHERE id <= {last}")
            while client.get_rows(2000)[1] is None:
                peak = max(peak, memory(proxy.process))
            found.append((cpu_seconds(proxy.process) - before, peak))
    yield found


@row("The proxy's CPU time for a result of 1 GB", "100 MB", TENFOLD)
def large_result(stage):
    (usual, _), (large, _) = streamed(stage)
    return once(large, usual)


@row("Memory during a result of 1 GB", "100 MB", FLAT)
def large_result_memory(stage):
    (_, usual), (_, large) = streamed(stage)
    return once(large, usual, unit="B")


@shared
def crowded(stage, idle):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with shop.serve(stage) as proxy, ExitStack() as stack:
        for _ in range(idle):
            stack.enter_context(proxy.connect("globex", ssl_disabled=True))
        yield proxy


@row("A point query beside 5,000 idle connections", "500", FLAT)
def idle_connections(stage):
    with ExitStack() as stack:
        return race(stage, *(asking(stack, shop.through(crowded(stage, idle)), work.point) for idle in (5000, 500)))


@row("Memory with 5,000 idle connections", "500", TENFOLD)
def idle_connections_memory(stage):
    large, usual = (memory(crowded(stage, idle).process) for idle in (5000, 500))
    return once(large, usual, unit="B", note=f"{(large - usual) / 4500 / 1e3:.0f} kB each")


@row("Memory after 20,000 statements of distinct shapes", "the first 10,000", FLAT)
def distinct_statements(stage):
    """Every cache has been full by the 10,000th."""
    peaks = [0, 0]
    with shop.serve(stage) as proxy, shop.through(proxy).connect() as client:
        for number in range(20_000):
            query(client, f"SELECT id AS id_{number}, kind FROM events WHERE id BETWEEN {number + 1} AND {number + 2}")
            if number % 100 == 0:
                peaks[number // 10_000] = max(peaks[number // 10_000], memory(proxy.process))
    return once(peaks[1], peaks[0], unit="B")
