"""The final SQL beside the same statement with tenant conditions written in.

Both run directly on MySQL, and cost the CPU time of its thread, which other work on the machine changes little.
"""

import statistics
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.gateway.verdicts import IDENTICAL_NS
from tests.benchmarks import corpus, tpch
from tests.benchmarks.rows import Figure, Unavailable, add, cost, row
from tests.benchmarks.stage import shared
from tests.benchmarks.timing import timed
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import Failure, ask, rows

WRITTEN_IN = "conditions written in"
SESSION = "SET time_zone = '+00:00', timestamp = UNIX_TIMESTAMP('1998-07-15 12:00:00'), max_execution_time = 2000"
LAST_STATEMENT = """
    SELECT cpu_time / 1e12 FROM performance_schema.events_statements_history
    WHERE thread_id = PS_CURRENT_THREAD_ID() ORDER BY event_id DESC LIMIT 1
"""
TIMED_OUT = 3024


@dataclass(frozen=True)
class Outcome:
    label: str
    ours: float
    peer: float

    @property
    def ratio(self):
        return self.ours / self.peer


def tenant_number(stage):
    return stage.random("tenant").randint(1, tpch.TENANTS)


@shared
def analyst(stage, layout):
    tpch.create(stage, layout)
    policy = tpch.config(layout, tenant_number(stage))
    principal = Principal("ana", "analyst", (policy.pop("users")["ana"]["tenant"],))
    with stage.mysql.connect(database=layout.database, collation="utf8mb4_0900_ai_ci") as connection:
        rows(connection, SESSION)
        yield Guarded(connection, reviewer_for(connection, policy, layout.database), principal, layout.database)


def run(connection, sql):
    """The rows in any order, or None past the time limit, and the thread's CPU time."""
    answer = ask(connection, sql)
    [(seconds,)] = rows(connection, LAST_STATEMENT)
    if isinstance(answer, Failure):
        assert answer.code == TIMED_OUT, f"{sql}: {answer}"
        return None, seconds
    return Counter(answer.rows), seconds


def compare(stage, layout, label, sql, bar):
    caller = analyst(stage, layout)
    connection = caller.connection
    try:
        sides = caller.review(sql).sql, tpch.written_in(sql, layout, tenant_number(stage))
    except Refusal as refusal:
        raise AssertionError(f"{sql}: {refusal}") from None
    (ours, our_time), (theirs, their_time) = (run(connection, side) for side in sides)
    assert ours is None or theirs is None or ours == theirs, f"the two sides gave different answers: {sql}"
    turns = [(our_time, their_time)]
    while len(turns) < 5 * stage.options.rounds and sum(map(sum, turns)) < 0.04 * stage.options.rounds:
        turns.append(tuple(run(connection, side)[1] for side in sides))
    outcome = Outcome(f"{label}, {layout.name}", *map(min, zip(*turns, strict=True)))

    stage.detail(f"{outcome.ratio:8.2f}x {outcome.ours * 1e3:8.2f} ms {outcome.peer * 1e3:8.2f} ms  {outcome.label}")
    if stage.options.details and bar.must and outcome.ratio > bar.must:
        stage.detail(f"  asked: {' '.join(sql.split())}")
        for name, side in zip(("final", "written in"), sides, strict=True):
            [(plan,)] = rows(connection, f"EXPLAIN FORMAT=TREE {side}")
            stage.detail(f"  {name}: {side}\n{plan}")
    return outcome


def summary(outcomes, ratio):
    ratios = tuple(outcome.ratio for outcome in outcomes)
    ours = statistics.geometric_mean(outcome.ours for outcome in outcomes)
    peer = statistics.geometric_mean(outcome.peer for outcome in outcomes)
    worst = max(outcomes, key=lambda outcome: outcome.ratio)
    note = f"{len(ratios)} pairs, with times as geometric means; worst: {worst.label}"
    return Figure(ours, peer, ratios, ratio(ratios), note=note)


def tpch_queries(stage):
    found = (
        [query for query in corpus.queries(stage.options.corpus) if query["db"] == "tpch"]
        if stage.options.corpus
        else []
    )
    if not found:
        raise Unavailable('needs --corpus, with queries whose "db" is "tpch"')
    return found


def tpch_plans(stage, layout):
    outcomes = [compare(stage, layout, query["id"], query["sql"], cost(1.5)) for query in tpch_queries(stage)]
    return summary(outcomes, statistics.geometric_mean)


for each in tpch.LAYOUTS:
    add(f"tpch_{each.name}", f"TPC-H, {each.title}: geometric mean", WRITTEN_IN, cost(1.25, 1.05), tpch_plans, each)


@row("TPC-H through the proxy, by the clock: geometric mean", WRITTEN_IN, cost(1.25, 1.05))
def tpch_served(stage):
    queries, layout, number = tpch_queries(stage), tpch.LAYOUTS[0], tenant_number(stage)
    direct = analyst(stage, layout).connection
    with (
        stage.serve(tpch.config(layout, number), layout.database) as proxy,
        proxy.connect("ana", database=layout.database, ssl_disabled=True) as served,
    ):
        asked = [query["sql"] for query in queries]
        written = [tpch.written_in(sql, layout, number) for sql in asked]

        def one_pass(connection, texts):
            """The sides run apart, or the second would find each statement's pages in the processor's cache."""
            time.sleep(IDENTICAL_NS / 1e9)  # no admission is remembered for longer, so each pays for its EXPLAIN
            return [timed(rows, connection, sql) for sql in texts]

        _, *rounds = [(one_pass(served, asked), one_pass(direct, written)) for _ in range(2 * stage.options.rounds + 2)]
    ours, peer = (map(statistics.median, zip(*side, strict=True)) for side in zip(*rounds, strict=True))
    outcomes = [Outcome(query["id"], *times) for query, *times in zip(queries, ours, peer, strict=True)]
    return summary(outcomes, statistics.geometric_mean)


def statements(kind):
    section = Path(__file__).with_suffix(".sql").read_text().partition(f"-- {kind}\n")[2].partition("\n\n")[0]
    return [statement.strip() for statement in section.split(";")[:-1]]


def guarded_plans(stage, kind, bar):
    chance = stage.random("ids")
    # Every third customer has no orders, and order ids come eight to each 32.
    ids = {
        "customer": 3 * chance.randrange(490) + 1,
        "order": 32 * chance.randrange(1800) + 1,
        "part": chance.randint(1, 2000),
    }
    outcomes = []
    for layout in tpch.LAYOUTS:
        values = {name: id + layout.first_id(tenant_number(stage)) for name, id in ids.items()}
        for number, statement in enumerate(statements(kind), 1):
            sql = statement.format(**values, name=f"Customer#{ids['customer']:09}")
            outcomes.append(compare(stage, layout, f"{kind} {number}", sql, bar))
    return summary(outcomes, max)


for kind, title, bar in (
    ("selective_joins", "Selective joins with functions that can fail", cost(2.5, 1.3)),
    ("expression_joins", "Joins on an expression", cost(2.5, 1.3)),
    ("subqueries", "`col = (subquery)`", cost(2.5, 1.3)),
    ("date_filters", "Dashboard date filters", cost(2.5, 1.3)),
    ("mixed", "Further statements of those four kinds", cost(2.5, 1.3)),
    ("later", "Twelve more of them", cost(2.5, 1.3)),
    ("analysts", "The same kinds over more tables, derived tables and outer joins", cost(2.5, 1.3)),
    ("reports", "Twenty more of those", cost(2.5, 1.3)),
    ("dashboards", "Twenty further ones, five of each kind", cost(2.5, 1.3)),
    ("variations", "Twenty in less common spellings", cost(2.5, 1.3)),
    ("held_out", "Twenty that were kept out of the tuning, five of each kind", cost(2.5, 1.3)),
    ("only_guarded", "The only selective filter can fail", cost()),
):
    add(kind, f"{title}: worst", WRITTEN_IN, bar, guarded_plans, kind, bar)
