"""A plan and a budget give a verdict.

Work that is expected to fit the budget is allowed, and work that cannot fit is rejected. Where only a guess
separates the two, the statement runs as a probe: for `probe_ms`, which is all that a cheap one needs.
"""

from enum import StrEnum

from msgspec import Struct

from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Refusal
from sqlweir_policy.plan.advice import not_understood, too_costly
from sqlweir_policy.plan.flow import Flow, Kind
from sqlweir_policy.plan.read import Block, Table, UnreadablePlan, read_plan
from sqlweir_policy.plan.work import Work

_MOST_ROWS = 10**15  # a product of guesses can be infinite


class Verdict(StrEnum):
    ALLOW = "ALLOW"
    REJECT = "REJECT"
    UNKNOWN = "UNKNOWN"


class Estimate(Struct, frozen=True):
    """The figures that were held against `max_scan_rows` and `max_examined_rows`."""

    scan_rows: int
    examined_rows: int


class Admission(Struct, frozen=True):
    verdict: Verdict
    summary: str  # for operators only: it holds no literal, but its estimates describe every tenant
    probe: bool = False  # allowed for `probe_ms` only
    refusal: Refusal | None = None  # to give now or, for a probe, if it runs out of time
    estimate: Estimate | None = None


def admit(plan_json: bytes, query: CheckedQuery) -> Admission:
    """Judges the output of `EXPLAIN FORMAT=JSON` for `query.sql`."""
    try:
        return _judge(read_plan(plan_json), query.shape, query.budget)
    except UnreadablePlan as problem:
        return Admission(Verdict.UNKNOWN, str(problem), refusal=not_understood())


def _judge(plan: Block, shape: Shape, budget: Budget) -> Admission:
    expected = Work(plan, shape.reads, budget.max_recursion, hopeful=False)
    totals = _totals(expected.charges)
    summary, estimate = _summary(expected.steps, totals, shape), _estimate(totals)
    excess = _excess(totals, budget.max_scan_rows, budget.max_examined_rows)
    if not excess or _stops_early(expected, shape):
        return Admission(Verdict.ALLOW, summary, estimate=estimate)

    summary += f"; over budget: {', '.join(excess)}"
    refusal = too_costly(shape, _blamed(expected.charges, excess))
    least = _totals(Work(plan, shape.reads, budget.max_recursion, hopeful=True).charges)
    # A probe has no time for a long pass, so its scans get no more room than its other work.
    probe_rows = min(budget.max_scan_rows, budget.max_examined_rows)
    if shape.first_look or not _excess(least, probe_rows, budget.max_examined_rows):
        return Admission(Verdict.ALLOW, summary, probe=True, refusal=refusal, estimate=estimate)
    return Admission(Verdict.REJECT, summary, refusal=refusal, estimate=estimate)


def _totals(charges: list[tuple[Kind, Flow]]) -> dict[Kind, float]:
    """Scans are judged by the longest. Each other kind of work adds up over the whole plan."""
    totals: dict[Kind, float] = {}
    for kind, flow in charges:
        so_far = totals.get(kind, 0)
        totals[kind] = max(so_far, flow.rows) if kind is Kind.SCAN else so_far + flow.rows
    return totals


def _estimate(totals: dict[Kind, float]) -> Estimate:
    whole = {kind: round(min(_MOST_ROWS, rows)) for kind, rows in totals.items()}
    return Estimate(whole.pop(Kind.SCAN, 0), max(whole.values(), default=0))


def _excess(totals: dict[Kind, float], scan_rows: int, other_rows: int) -> list[Kind]:
    # `not <=` also catches NaN, which is what an infinite guess times zero gives.
    return [kind for kind, rows in totals.items() if not rows <= (scan_rows if kind is Kind.SCAN else other_rows)]


def _blamed(charges: list[tuple[Kind, Flow]], excess: list[Kind]) -> set[str]:
    """The tables behind the largest charge of each kind that is over its limit."""
    largest = dict(sorted(charges, key=lambda charge: charge[1].rows))
    return {alias for kind in excess for alias in largest[kind].sources}


def _stops_early(work: Work, shape: Shape) -> bool:
    """Whether every row that a first look reads is a row of its result, so that the LIMIT bounds the reading."""
    look = shape.first_look
    if look is None or look.filtered or len(work.steps) != 1 or len(work.charges) != 1:
        return False
    table, read = work.steps[0], shape.reads[look.alias]
    by_tenant = table.access_type in ("ref", "range") and table.used_key_parts[:1] == (read.tenant_column,)
    return table.table_name == look.alias and (read.unrestricted or by_tenant)


def _summary(steps: list[Table], totals: dict[Kind, float], shape: Shape) -> str:
    def describe(table: Table) -> str:
        read = shape.reads.get(table.table_name)
        name = table.table_name if read is None else f"owner of {read.name}" if read.serves else read.name
        key = f" on {table.key}" if table.key else ""
        return f"{name} {table.access_type}{key}"

    accesses = ", ".join([describe(table) for table in steps if table.access_type])
    rows = ", ".join([f"{kind} {rows:.7g}" for kind, rows in totals.items()])
    return f"{accesses}; estimated rows: {rows}" if accesses else "no table is read"
