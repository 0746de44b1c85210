"""Sums up a log in one pass. Its memory grows with the users and shapes, not with the records."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from sqlweir_policy.plan.admit import Estimate
from sqlweir_policy.principal import Tenant, tenant_name
from sqlweir_proxy.audit.chain import EVENT
from sqlweir_proxy.audit.differencing import Runs, User
from sqlweir_proxy.audit.records import Protected

_Microseconds = Annotated[int, Meta(ge=0, le=10**15)]
_LIMITS = {"examined_rows": "max_examined_rows", "scan_rows": "max_scan_rows"}


class Section(Struct):
    name: str
    title: str
    rows: list[dict[str, object]]
    left_out: int = 0


class _Times(Struct, gc=False):
    plan: _Microseconds = 0
    execute: _Microseconds = 0


class _Entry(Struct, gc=False):
    """What of a record matters here. Other keys, and reasons that are new, are no fault."""

    time: Annotated[datetime, Meta(tz=True)]
    trace_id: str
    action: str
    subject: str
    fingerprint: str
    reason: str | None
    tables: tuple[str, ...]
    uses: Mapping[str, tuple[str, ...]]
    microseconds: _Times
    rows: int
    freshness: str
    tenants: tuple[Tenant, ...] = ()
    protected: Protected | None = None
    estimate: Estimate | None = None


class _Shape(Struct, gc=False):
    tables: tuple[str, ...]
    runs: int = 0
    refused: int = 0
    microseconds: int = 0
    slowest: int = -1
    slowest_trace: str = ""
    estimated_rows: int = 0


class _Band(Struct):
    """The statements whose estimates have one order of magnitude."""

    times: Counter[int] = field(default_factory=Counter)  # of those that ran, rounded to two digits
    overran: int = 0
    rejected: int = 0

    def milliseconds(self, share: float) -> float | None:
        left = math.ceil(share * self.times.total())
        for time in sorted(self.times):
            left -= self.times[time]
            if left <= 0:
                return time / 1000
        return None


class Report:
    def __init__(self, since: datetime | None, top: int) -> None:
        self.statements = self.unreadable = 0
        self.period: tuple[datetime, datetime] | None = None
        self._since, self._top = since, top
        self._decode = msgspec.json.Decoder(_Entry).decode
        self._sent: defaultdict[str, Counter[frozenset[str]]] = defaultdict(Counter)  # by subject, then tenants
        self._refusals: Counter[tuple[User, str]] = Counter()  # by user and reason
        self._shapes: dict[tuple[str, tuple[str, ...]], _Shape] = {}
        self._bands: dict[str, defaultdict[int, _Band]] = {name: defaultdict(_Band) for name in _LIMITS}
        self._runs = Runs(top)

    def add(self, line: bytes) -> None:
        try:
            entry = self._decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self.unreadable += not (line.isspace() or line.startswith(EVENT))
            return
        if self._since and entry.time < self._since:
            return
        self.statements += 1
        first, last = self.period or (entry.time, entry.time)
        self.period = min(first, entry.time), max(last, entry.time)
        user = subject, tenants = entry.subject, frozenset(map(tenant_name, entry.tenants))
        self._sent[subject][tenants] += 1
        if entry.reason:
            self._refusals[user, entry.reason] += 1
        if entry.tables and entry.freshness == "live" and (entry.microseconds.plan or entry.microseconds.execute):
            self._add_cost(entry)
        if entry.action == "query" and entry.estimate:
            self._add_estimate(entry, entry.estimate)
        if entry.action == "query" and entry.protected and (entry.rows or not entry.reason):
            for column in entry.protected.columns:
                self._runs.add(user, column, entry.protected.variant, entry.uses, entry.time, entry.trace_id)

    def sections(self) -> list[Section]:
        return [*self._on_refusals(), self._on_shapes(), *self._on_estimates(), self._on_runs()]

    def _add_cost(self, entry: _Entry) -> None:
        key = entry.fingerprint, entry.tables  # one text can name the tables of several databases
        shape = self._shapes.get(key) or self._shapes.setdefault(key, _Shape(entry.tables))
        cost = entry.microseconds.plan + entry.microseconds.execute
        shape.runs += 1
        shape.refused += entry.reason is not None
        shape.microseconds += cost
        if cost > shape.slowest:
            shape.slowest, shape.slowest_trace = cost, entry.trace_id
        if estimate := entry.estimate:
            shape.estimated_rows = max(shape.estimated_rows, estimate.scan_rows, estimate.examined_rows)

    def _add_estimate(self, entry: _Entry, estimate: Estimate) -> None:
        # A statement's time is put down to the larger of its two figures.
        name = "scan_rows" if estimate.scan_rows >= estimate.examined_rows else "examined_rows"
        band = self._bands[name][10 ** len(str(max(getattr(estimate, name) - 1, 1)))]
        if time := entry.microseconds.execute:
            band.times[round(time, 2 - len(str(time)))] += 1
            band.overran += entry.reason in ("timeout", "plan")
        else:
            band.rejected += entry.reason == "plan"

    def _name(self, subject: str, tenants: frozenset[str]) -> str:
        return f"{subject} ({', '.join(sorted(tenants))})" if tenants and len(self._sent[subject]) > 1 else subject

    def _on_refusals(self) -> Iterator[Section]:
        sent: dict[str, int] = {}
        by_reason: defaultdict[str, Counter[str]] = defaultdict(Counter)
        by_user: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for ((subject, tenants), reason), count in self._refusals.items():
            name = self._name(subject, tenants)
            by_reason[reason][name] = by_user[name][reason] = count
            sent[name] = self._sent[subject][tenants]
        rows: list[dict[str, object]] = [
            {"reason": reason, "refused": users.total(), "users": len(users), "most_of_all": dict(users.most_common(3))}
            for reason, users in sorted(by_reason.items(), key=lambda item: -item[1].total())
        ]
        yield Section("refusals_by_reason", "Refusals by reason", rows)
        rows = [
            {"user": user, "refused": reasons.total(), "sent": sent[user], "reasons": dict(reasons.most_common())}
            for user, reasons in heapq.nlargest(self._top, by_user.items(), key=lambda item: item[1].total())
        ]
        yield Section("refusals_by_user", "Refusals by user", rows, len(by_user) - len(rows))

    def _on_shapes(self) -> Section:
        costliest = heapq.nlargest(self._top, self._shapes.items(), key=lambda item: item[1].microseconds)
        rows: list[dict[str, object]] = [
            {
                "fingerprint": fingerprint,
                "total_ms": shape.microseconds / 1000,
                "runs": shape.runs,
                "refused": shape.refused,
                "slowest_ms": shape.slowest / 1000,
                "estimated_rows": shape.estimated_rows,
                "slowest_trace": shape.slowest_trace,
                "tables": shape.tables,
            }
            for (fingerprint, _), shape in costliest
        ]
        return Section("shapes", "Costliest shapes, by time in the database", rows, len(self._shapes) - len(rows))

    def _on_estimates(self) -> Iterator[Section]:
        for name, limit in _LIMITS.items():
            rows: list[dict[str, object]] = [
                {
                    "estimate_up_to": bound,
                    "ran": band.times.total(),
                    "median_ms": band.milliseconds(0.5),
                    "p95_ms": band.milliseconds(0.95),
                    "slowest_ms": band.milliseconds(1),
                    "ran_out_of_time": band.overran,
                    "rejected": band.rejected,
                }
                for bound, band in sorted(self._bands[name].items())
            ]
            yield Section(name, f"Estimated rows against actual time, to set {limit}", rows)

    def _on_runs(self) -> Section:
        longest, found = self._runs.finish()
        rows: list[dict[str, object]] = [
            {
                "user": self._name(*run.user),
                "column": run.column,
                "distinct": len(run.variants),
                "statements": run.statements,
                "began": run.began,
                "seconds": round((run.ended - run.began).total_seconds()),
                "first_trace": run.first_trace,
                "conditions_on": tuple(sorted(run.conditions)),
            }
            for run in longest
        ]
        title = "Runs of near-identical aggregates over a protected column"
        return Section("differencing", title, rows, found - len(rows))
