"""The longest that a client waits for a point query, while another sends or reads something large."""

import multiprocessing
import signal
from itertools import count

import mysql.connector

from tests.benchmarks import shop, wide
from tests.benchmarks.fronts import caller
from tests.benchmarks.growth import in_list
from tests.benchmarks.processes import main_thread_seconds
from tests.benchmarks.rows import Figure, add, within
from tests.benchmarks.shop import query
from tests.benchmarks.stage import shared
from tests.benchmarks.timing import timed
from tests.support.database import Failure, ask, wait_for

TABLES = 5000
EVENTS = "SELECT id, kind, detail, happened_at FROM events"


@shared
def crowd(stage):
    """One proxy for the shop and for thousands of tables."""
    shop.create(stage)
    database = wide.create(stage, TABLES)
    config, many = shop.config(), wide.config(database, TABLES)
    config["tables"] |= many["tables"]
    config["roles"]["surveyor"] = many["roles"]["analyst"]
    config["users"]["sam"] = {"role": "surveyor", "tenant": "acme"}
    with stage.serve(config, shop.DATABASE, database) as proxy:
        yield proxy


def watch(proxy, pipe):
    """Sends point queries until told to stop. Reports the longest wait, and the most CPU that the proxy used in one."""
    longest = busiest = 0
    with shop.through(proxy, "globex").connect() as client:
        statements = map(f"{EVENTS} WHERE id = {{}}".format, count(200_001))
        query(client, next(statements))
        pipe.send("ready")
        while not pipe.poll(0.001):
            before = main_thread_seconds(proxy.process.pid)
            longest = max(longest, timed(query, client, next(statements)))
            busiest = max(busiest, main_thread_seconds(proxy.process.pid) - before)
    pipe.send((longest, busiest))


def stall(stage, disturb):
    proxy, found = crowd(stage), []
    for turn in range(stage.options.rounds):
        ours, theirs = multiprocessing.Pipe()
        watcher = multiprocessing.get_context("fork").Process(target=watch, args=(proxy, theirs))
        watcher.start()
        theirs.close()
        try:
            ours.recv()
            disturb(proxy, turn)
            ours.send("stop")
            found.append(ours.recv())
        finally:
            watcher.kill()
            watcher.join()
    longest, busiest = map(max, zip(*found, strict=True))
    return Figure(longest, note=f"the proxy's CPU in it: {busiest * 1e3:.0f} ms")


def as_text(statement, *, refused=False):
    def send(proxy, turn):
        with proxy.connect("acme", database=shop.DATABASE, ssl_disabled=True, max_allowed_packet=2**26) as client:
            answer = ask(client, statement(turn))
        assert isinstance(answer, Failure) == refused, str(answer)[:300]

    return send


def as_prepared(statement, values):
    def send(proxy, turn):
        with mysql.connector.connect(**shop.through(proxy).login, database=shop.DATABASE, ssl_disabled=True) as client:
            cursor = client.cursor(prepared=True)
            cursor.execute(statement, values(turn))
            cursor.fetchall()

    return send


def reading(statement, user="acme", database=shop.DATABASE):
    def send(proxy, _):
        with shop.through(proxy, user).connect(database) as client:
            assert query(client, statement)

    return send


def over_http(proxy, _):
    with caller(shop.through(proxy)) as client:
        client.http(EVENTS)


def catalog(proxy, _):
    with proxy.http("sam") as client:
        client.get("/v1/catalog").raise_for_status()


def reload(proxy, turn):
    before = proxy.log().count("reloaded:")
    with proxy.config.open("a") as file:
        file.write(f"# {turn}\n")
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: proxy.log().count("reloaded:") > before)


def items(item, number):
    return ", ".join([item] * number)


def sums(count):
    return as_text(lambda turn: f"SELECT {items('id + 1', count)} AS n{turn} FROM events WHERE id = 1")


def subqueries(number):
    return as_text(lambda turn: f"SELECT {items('(SELECT 1 FROM order_items WHERE order_id = 0)', number)} AS n{turn}")


for name, title, disturb in (
    ("list", "an IN list of 40,000 items", as_text(lambda turn: in_list(40_000, 100_000 + turn))),
    ("few_sums", "130 sums, which are reviewed in place", sums(130)),
    ("sums", "390 sums, which are reviewed in a thread", sums(390)),
    ("more_sums", "600 sums", sums(600)),
    ("subqueries", "30 subqueries, which are reviewed in a thread", subqueries(30)),
    ("more_subqueries", "200 subqueries", subqueries(200)),
    (
        "explain",
        "EXPLAIN of an IN list of 40,000 items",
        as_text(lambda turn: f"EXPLAIN {in_list(40_000, 100_000 + turn)}"),
    ),
    (
        "show",
        "SHOW with an IN list of 40,000 items",
        as_text(lambda _: f"SHOW TABLES WHERE 1 IN ({items('1', 40_000)})"),
    ),
    (
        "set",
        "a SET of 20,000 variables, which is refused",
        as_text(lambda _: f"SET {items('autocommit = 1', 20_000)}", refused=True),
    ),
    (
        "refused",
        "a statement of 30 MB, which is refused",
        as_text(lambda _: f"SELECT '{'x' * 30_000_000}'", refused=True),
    ),
    (
        "parameter",
        "a parameter of 16 MB",
        as_prepared(f"{EVENTS} WHERE id = 1 AND detail = ?", lambda turn: [f"{turn}é" + "x" * 16_000_000]),
    ),
    (
        "parameters",
        "30,000 parameters",
        as_prepared(
            f"SELECT id FROM events WHERE id IN ({items('?', 30_000)})", lambda turn: list(range(turn, turn + 30_000))
        ),
    ),
    ("rows", "a result of 200,000 rows", reading(EVENTS)),
    ("http", "a result of 200,000 rows over HTTP", over_http),
    ("tables", f"SHOW TABLE STATUS of {TABLES:,} tables", reading("SHOW TABLE STATUS", "sam", f"wide_{TABLES}")),
    (
        "columns",
        f"all columns of {TABLES:,} tables",
        reading("SELECT * FROM information_schema.columns", "sam", f"wide_{TABLES}"),
    ),
    ("catalog", f"the catalog of {TABLES:,} tables over HTTP", catalog),
    ("reload", f"a reload of {TABLES:,} tables", reload),
):
    add(f"stall_{name}", f"Longest point query beside {title}", "", within(0.050), stall, disturb)
