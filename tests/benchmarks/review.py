"""Review alone, in this process and by its CPU time."""

import gzip
import logging
import statistics
import subprocess
import time
from collections import defaultdict
from functools import partial

import sqlglot
from sql_data_guard import verify_sql

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.sql.parse import remembered_structure
from sqlweir_proxy.demo.shop import DATABASE
from tests.benchmarks import corpus, shop, work
from tests.benchmarks.rows import Figure, Unavailable, add, cost, row, speed
from tests.benchmarks.timing import by_turns, timed
from tests.clients.installs import mysql_cli
from tests.proof import worlds
from tests.proof.guarded import reviewer_for, session_for
from tests.proof.queries import Generator
from tests.support.database import rows

SAMPLE = 1500
cpu_time = partial(timed, clock=time.thread_time)
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def known_shape(stage, statements):
    shop.create(stage)
    config = shop.config()
    del config["users"]
    with stage.mysql.connect() as root:
        reviewer = reviewer_for(root, config, DATABASE)
    caller = session_for(reviewer, Principal("acme", "analyst", ("acme",)), DATABASE)
    tenant = [{"column": "tenant_id", "value": "acme"}]
    tables = [
        {"table_name": table.partition(".")[2], "columns": grant["public"]}
        | ({"restrictions": tenant} if "tenant" in config["tables"][table] else {})
        for table, grant in config["roles"]["analyst"]["tables"].items()
        if table.endswith(("events", "orders", "order_items", "products"))
    ]

    def guard(sql):
        assert "tenant_id" in verify_sql(sql, {"tables": tables}, "mysql")["fixed"]

    def mean_time(review, stream):
        texts = [next(stream) for _ in range(300)]
        return cpu_time(lambda: [review(text) for text in texts]) / len(texts)

    sides = [
        partial(mean_time, review, statements(shop.Target({}, proxy=True)))
        for review in (partial(reviewer.review, caller=caller), guard)
    ]
    for warm_up in sides:
        warm_up()
    return by_turns(stage, *sides)


add(
    "known_point",
    "Review of a known point query with new literals",
    "sql-data-guard",
    speed(5, 10),
    known_shape,
    work.point,
)
add("known_join", "Review of a known join with new literals", "sql-data-guard", speed(5, 10), known_shape, work.join)


def first_reviews(stage, catalog, statements):
    """`statements` are pairs of a caller and a text. Each review has a new Reviewer, which remembers nothing."""

    def first_review(sql, caller):
        remembered_structure.cache_clear()
        return cpu_time(Reviewer(catalog).review, sql, caller)

    reviews, parses = [], []
    for caller, sql in statements:
        try:
            turns = [
                (first_review(sql, caller), cpu_time(sqlglot.parse_one, sql, "mysql"))
                for _ in range(stage.options.rounds)
            ]
        except (Refusal, sqlglot.ParseError):
            continue
        review, parse = map(statistics.median, zip(*turns, strict=True))
        reviews.append(review)
        parses.append(parse)
    ours, peer = statistics.median(reviews), statistics.median(parses)
    ratios = tuple(review / parse for review, parse in zip(reviews, parses, strict=True))
    return Figure(ours, peer, ratios, ours / peer, note=f"median of {len(reviews):,}")


@row("Review of a real statement never seen", "sqlglot's parse", cost(10, 5))
def first_real(stage):
    if not stage.options.corpus:
        raise Unavailable("needs --corpus")
    dumps = corpus.dumps(stage.options.corpus)
    queries = [query for query in corpus.queries(stage.options.corpus) if query["db"] in dumps]
    # An odd seed draws from the other half, which can so be kept out of tuning.
    half = queries[stage.options.seed % 2 :: 2]
    queries = stage.random("corpus").sample(half, min(SAMPLE, len(half)))
    databases = sorted({query["db"] for query in queries})
    for database in databases:
        stage.load(f"corpus/{database}", partial(load_with_tenants, stage.mysql, database, dumps[database]))
    with stage.mysql.connect() as root:
        reviewer = reviewer_for(root, everything_public(root, databases), *databases)
    callers = {database: session_for(reviewer, Principal("ana", "reader", (1,)), database) for database in databases}
    return first_reviews(stage, reviewer.catalog, [(callers[query["db"]], query["sql"]) for query in queries])


def load_with_tenants(mysql, database, dump):
    client = [mysql_cli(), "--no-defaults", f"--socket={mysql.socket}", "--user=root"]
    subprocess.run(client, input=gzip.decompress(dump.read_bytes()), env={"MYSQL_PWD": mysql.password}, check=True)
    with mysql.connect(database=database, sql_mode="") as root:
        for table, _ in rows(root, "SHOW FULL TABLES WHERE table_type = 'BASE TABLE'"):
            rows(root, f"ALTER TABLE `{table}` ADD bench_tenant INT NOT NULL DEFAULT 1")


def everything_public(root, databases):
    listing = "SELECT CONCAT(table_schema, '.', table_name), column_name FROM information_schema.columns WHERE table_schema IN %s"
    columns = defaultdict(list)
    for table, column in rows(root, listing, [databases]):
        columns[table].append(column)
    grants = {
        table: {"public": [name for name in names if name != "bench_tenant"]}
        for table, names in columns.items()
        if "bench_tenant" in names
    }
    return {
        "tables": {table: {"tenant": "bench_tenant"} for table in grants},
        "roles": {"reader": {"joins": "any", "tables": grants, "budget": {"max_joins": 30}}},
    }


@row("Review of a generated statement never seen", "sqlglot's parse", cost(10, 5))
def first_generated(stage):
    with stage.mysql.connect() as root:
        guarded = worlds.guarded(stage.mysql, root, worlds.LAYOUTS[1], "a")
    generator = Generator(f"bench/{stage.options.seed}")
    statements = [(guarded.session, generator.statement()) for _ in range(300)]
    return first_reviews(stage, guarded.reviewer.catalog, statements)
