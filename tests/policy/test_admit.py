"""Verdicts on plans that real servers gave."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery, FirstLook, Read, Shape
from sqlweir_policy.plan.admit import Verdict, admit
from sqlweir_policy.plan.advice import too_costly
from sqlweir_policy.plan.conditions import Role, is_equijoin, role_of
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from tests.policy.plans import Case, cases, explain_cases, recordings

BUDGET = Budget(max_scan_rows=20_000, max_examined_rows=10_000)
CASES = {case.sql: case for case in cases()}
RECORDINGS = recordings()
PLANS = RECORDINGS[max(RECORDINGS)]
READS = {
    "regions": Read("regions", ("id",), unrestricted=True),
    "numbers": Read("numbers", ("n",), unrestricted=True),
    "customers": Read("customers", ("id", "referrer"), "tenant"),
    "orders": Read("orders", ("id", "day", "customer"), "tenant"),
    "visits": Read("visits", (), "tenant"),
    "events": Read("events", ("id", "at"), "tenant"),
}
RUNAWAY = "SELECT COUNT(*) FROM customers c JOIN orders o ON c.name < o.note"


def checked(case, budget=BUDGET):
    """What review would say of a case, whose tables go by their name, their initial or `inside`."""
    tables = re.findall(rf"\b({'|'.join(READS)})\b(?: (\w|inside)\b)?", case.sql)
    reads = {alias or table: READS[table] for table, alias in tables}
    if "RECURSIVE" in case.sql:
        reads["rec"] = Read("rec", recursive=True)
    if "JSON_TABLE" in case.sql:
        reads["j"] = Read("j", rows=100)
    if "limited" in case.facts:
        reads = {alias: replace(read, limited=alias != "inside") for alias, read in reads.items()}
    if "owned through customers" in case.facts:
        reads["c"] = replace(reads["c"], serves="v")
    look = FirstLook(tables[0][0], "filtered" in case.facts) if "first look" in case.facts else None
    shape = Shape("", "main", (), reads, first_look=look)
    return CheckedQuery(shape, case.sql, (), Principal("ana", "analyst"), Settings(), budget, "1", "1")


def judge(sql, budget=BUDGET, plan=None):
    return admit((plan or PLANS[sql]).encode(), checked(CASES[sql], budget))


def outcome(admission):
    excess = admission.summary.partition("over budget: ")[2].replace(",", "").split()
    return "probe" if admission.probe else admission.verdict.lower(), frozenset(excess)


def test_every_supported_series_is_recorded():
    assert [re.match(r"mysql-(8\.\d|9)", name)[1] for name in RECORDINGS] == ["8.0", "8.4", "9"]
    assert all(list(plans) == list(CASES) for plans in RECORDINGS.values()), "run tests.policy.plans.record"


@pytest.mark.parametrize("sql", CASES)
def test_recorded_plans(sql):
    for version, plans in RECORDINGS.items():
        admission = judge(sql, plan=plans[sql])
        assert outcome(admission) == (CASES[sql].outcome, CASES[sql].excess), f"{version}: {admission.summary}"
        assert (admission.refusal is None) == (CASES[sql].outcome == "allow")


def test_every_plan_of_the_running_server_is_readable(mysql):
    roomy = Budget(max_scan_rows=10**15, max_examined_rows=10**15)
    _, plans = explain_cases(mysql)
    outcomes = {sql: outcome(judge(sql, roomy, plan))[0] for sql, plan in plans.items()}
    assert outcomes == dict.fromkeys(CASES, "allow")


def test_every_table_of_a_plan_is_walked():
    for sql, plan in PLANS.items():
        walked = judge(sql).summary.partition(";")[0]
        steps = len(re.findall(r'"table": \{"table_name"', plan))
        assert steps == (0 if walked == "no table is read" else len(walked.split(", "))), sql


def test_a_limit_is_inclusive():
    sql = "SELECT c.name, r.label FROM customers c, regions r"
    assert outcome(judge(sql, Budget(max_examined_rows=1600)))[0] == "allow"
    assert outcome(judge(sql, Budget(max_examined_rows=1599)))[0] == "reject"


def test_recursion_is_costed_at_the_budgets_depth():
    sql = "WITH RECURSIVE rec (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rec WHERE n < 999) SELECT COUNT(*) FROM rec a, rec b, rec d"
    assert outcome(judge(sql, replace(BUDGET, max_recursion=20)))[0] == "allow"
    assert outcome(judge(sql, replace(BUDGET, max_recursion=30)))[0] == "probe"


def test_a_shared_table_may_be_described_after_its_use():
    sql = next(sql for sql in CASES if sql.endswith("FROM rec a, rec b, rec d"))
    plan = json.loads(PLANS[sql])
    first, _, last = (step["table"] for step in plan["query_block"]["nested_loop"])
    key = "materialized_from_subquery"
    first[key], last[key] = last[key], first[key]
    assert judge(sql, plan=json.dumps(plan)).summary.count("join 1.001e+09") == 1


def test_a_shared_table_that_is_never_described_gets_only_a_probe():
    shared = TABLE | {"materialized_from_subquery": {"sharing_temporary_table_with": {"select_id": 9}}}
    assert outcome(judge(RUNAWAY, plan=json.dumps({"query_block": {"table": shared}}))) == ("probe", {"temporary"})


@pytest.mark.parametrize(
    ("sql", "advice"),
    [
        ("SELECT COUNT(*) FROM events WHERE tenant = 1", "Narrow events with a condition on a bare indexed column: id, at."),
        (
            "SELECT id FROM events WHERE tenant = 1 ORDER BY kind LIMIT 5",
            "Narrow events with a condition on a bare indexed column: id, at. "
            "A LIMIT helps only without ORDER BY, or with ORDER BY on such a column.",
        ),
        ("SELECT id FROM visits ORDER BY page", "Read fewer rows of visits."),
        (
            "SELECT e.id FROM events e LEFT JOIN customers c ON c.id = e.at ORDER BY e.kind, c.name LIMIT 5",
            "Narrow events with a condition on a bare indexed column: id, at. "
            "Join tables, and correlate subqueries, by equality on indexed columns.",
        ),
        (
            RUNAWAY,
            "Narrow customers with a condition on a bare indexed column: id, referrer. "
            "Narrow orders with a condition on a bare indexed column: id, day, customer. "
            "Join tables, and correlate subqueries, by equality on indexed columns.",
        ),
    ],
)  # fmt: skip
def test_a_refusal_says_what_to_narrow(sql, advice):
    assert str(judge(sql).refusal) == f"[plan] This query would do more work than its budget allows. {advice}"


def test_a_refusal_gives_no_estimate_and_no_hidden_name():
    refusals = [str(admission.refusal) for admission in map(judge, CASES) if admission.refusal]
    assert len(refusals) > 30
    assert not [text for text in refusals if re.search(r"\d|tenant|PRIMARY|<", text)]


def test_a_refusal_reads_the_same_whatever_the_join_order_and_without_a_plan():
    plan = json.loads(PLANS[RUNAWAY])
    first, second = (step["table"] for step in plan["query_block"]["nested_loop"])
    first["table_name"], second["table_name"] = second["table_name"], first["table_name"]
    swapped = judge(RUNAWAY, plan=json.dumps(plan)).refusal
    assert str(swapped) == str(judge(RUNAWAY).refusal) == str(too_costly(checked(CASES[RUNAWAY]).shape))


def test_a_summary_holds_no_literal():
    sql = "SELECT v.page FROM customers c STRAIGHT_JOIN visits v ON v.customer = c.id WHERE LOWER(c.name) = 'c7'"
    summary = "customers ALL, visits ref on customer; estimated rows: scan 400, join 11600; over budget: join"
    assert judge(sql).summary == summary


TABLE = {"table_name": "o", "access_type": "ALL", "rows_examined_per_scan": 1}
UNREADABLE = [
    {},
    [],
    {"query": "SECRET", "inputs": [], "operation": "Table scan", "estimated_rows": 1},
    {"query_block": {}},
    {"query_block": {"message": "SECRET"}},
    {"query_block": {"message": "Plan isn't ready yet"}},
    {"query_block": {"message": "No tables used", "SECRET - at x": {"table": TABLE}}},
    {"query_block": {"message": "No tables used", "select_list_subqueries": [{}]}},
    {"query_block": {"table": TABLE, "nested_loop": [{"table": TABLE}]}},
    {"query_block": {"nested_loop": [{"table": TABLE}, {}]}},
    {"query_block": {"nested_loop": [{"table": TABLE, "query_block": {"table": TABLE}}]}},
    {"query_block": {"nested_loop": [{"table": TABLE, "query_specifications": [{"table": TABLE}]}]}},
    {"query_block": {"nested_loop": [{"table": TABLE, "nested_loop": [{"table": TABLE}]}]}},
    {"query_block": {"nested_loop": [{"table": TABLE, "duplicates_removal": {"table": TABLE}}]}},
    {"query_block": {"table": TABLE | {"access_type": "SECRET"}}},
    {"query_block": {"table": TABLE | {"rows_examined_per_scan": None}}},
    {"query_block": {"table": TABLE | {"rows_examined_per_scan": -1}}},
    {"query_block": {"table": TABLE | {"filtered": "nan"}}},
    {"query_block": {"table": TABLE | {"using_secondary_engine": "RAPID"}}},
    {"query_block": {"table": TABLE | {"table_function": "json_table"}}},
    {"query_block": {"table": TABLE | {"nested_loop": [TABLE]}}},
]  # fmt: skip


@pytest.mark.parametrize("plan", [*map(json.dumps, UNREADABLE), "", "-> Table scan", '{"query_block": ' * 5000], ids=lambda plan: plan[:120])  # fmt: skip
def test_anything_strange_is_unknown_and_refused(plan):
    admission = admit(plan.encode(), checked(Case("", "", frozenset(), frozenset())))
    assert (admission.verdict, admission.probe, admission.refusal.reason) == (Verdict.UNKNOWN, False, "plan")
    assert "SECRET" not in admission.summary + str(admission.refusal)


def test_a_condition_may_hold_any_bytes():
    plan = json.dumps({"query_block": {"table": TABLE | {"attached_condition": "(`o`.`note` = '?')"}}})
    assert admit(plan.encode().replace(b"?", b"\xff\xe9"), checked(CASES[RUNAWAY])).verdict is Verdict.ALLOW


@settings(max_examples=300)
@given(st.sampled_from(list(CASES)), st.randoms(use_true_random=False))
def test_a_damaged_plan_still_gets_a_verdict(sql, random):
    parts = []
    plan = json.loads(PLANS[sql], object_hook=lambda part: parts.append(part) or part)
    part = random.choice(parts)
    key = random.choice(list(part))
    part[key] = random.choice([None, 0, 2**64, True, "", [], {}, TABLE, [{"table": TABLE}], {"table": TABLE}])
    admission = judge(sql, plan=json.dumps(plan))
    assert admission.verdict is Verdict.ALLOW or admission.refusal.reason == "plan"


@pytest.mark.parametrize(
    ("condition", "role", "hashable"),
    [
        ("", Role.SCOPE, False),
        ("((`d`.`b`.`tenant` = '`a`.`x`') and (`d`.`b`.`k` is not null))", Role.SCOPE, False),
        ("((`d`.`b`.`tenant` = 1) and (`d`.`b`.`x` = 'it\\'s'))", Role.FILTER, False),
        ("(`d`.`b`.`x` = `d`.`a`.`x`)", Role.JOIN, True),
        ("(`a`.`x` <=> (`d`.`b`.`x``)` + 1))", Role.JOIN, True),
        ("((`d`.`b`.`y` <> ' or (') and (lower(`d`.`b`.`x`) = concat(`a`.`x`,`c`.`x`)))", Role.JOIN, True),
        ("((`d`.`b`.`x` = `a`.`x`) and (case when `a`.`y` then 1 end))", Role.JOIN, True),
        ("<if>(is_not_null_compl(b), ((`d`.`b`.`x` = `a`.`x`) and (`a`.`y` > 1)), true)", Role.JOIN, True),
        ("((`d`.`b`.`tenant` = 1) and (`a`.`x` < `d`.`b`.`x`))", Role.JOIN, False),
        ("((`d`.`b`.`x` = `a`.`x`) or (`d`.`b`.`y` = `a`.`y`))", Role.JOIN, False),
        ("((`d`.`b`.`x` + `a`.`x`) = 5)", Role.JOIN, False),
        ("((`d`.`b`.`x` + `a`.`x`) = `a`.`y`)", Role.JOIN, False),
        ("(case when true then (`d`.`b`.`x` = `a`.`x`) end)", Role.JOIN, False),
        ("coalesce((`d`.`b`.`x` = `a`.`x`),1)", Role.JOIN, False),
    ],
)
def test_conditions(condition, role, hashable):
    assert (role_of(condition, "b", ["tenant"]), is_equijoin(condition, "b")) == (role, hashable)
