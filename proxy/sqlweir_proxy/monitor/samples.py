"""One worker's metrics. A label's values come from a closed list or the file's sources, never from a caller."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from sqlweir_policy.errors import Reason
from sqlweir_proxy.audit import Action, AuditLog
from sqlweir_proxy.audit.records import EventName
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.tally import BOUNDS, PHASES, Tally
from sqlweir_proxy.upstream.pool import Pool

Values = float | Mapping[str, float]


def measure(gateway: Gateway, audit: AuditLog, pools: Mapping[str, Pool]) -> list[Metric]:
    """Every series is there from the start, since Prometheus sees no increase in one that appears."""
    gateway.tally.fold()
    return [
        *_verdicts(gateway.tally),
        _phase_times(gateway.tally),
        *_stops(gateway.tally),
        *_load(gateway),
        *_pools(pools),
        *_audit(audit),
    ]


def _verdicts(tally: Tally) -> Iterator[Metric]:
    verdicts = {(action, verdict): 0 for action in get_args(Action) for verdict in ("allowed", "refused")}
    reasons = {reason.value: 0 for reason in Reason}
    for (action, reason), count in tally.outcomes.items():
        verdicts[action, "refused" if reason else "allowed"] += count
        if reason:
            reasons[reason] += count
    statements = CounterMetricFamily("sqlweir_statements", "Statements that ended.", labels=["action", "verdict"])
    for labels, count in verdicts.items():
        statements.add_metric(labels, count)
    yield statements
    yield _counter("refusals", "Statements that were refused or stopped.", reasons, "reason")


def _phase_times(tally: Tally) -> Metric:
    times = HistogramMetricFamily("sqlweir_phase_seconds", "Time of the statements that had a phase.", labels=["phase"])
    bounds = [*(str(bound / 1e6) for bound in BOUNDS), "+Inf"]
    for phase in PHASES:
        times.add_metric([phase], list(zip(bounds, tally.within[phase], strict=True)), tally.microseconds[phase] / 1e6)
    return times


def _stops(tally: Tally) -> Iterator[Metric]:
    yield _counter("stops", "Statements that had to be stopped in the database.", tally.stops)
    yield _counter("kills", "KILL statements that the database acknowledged.", tally.kills)
    yield _counter("evictions", "Connections that were closed to stop a statement.", tally.evictions)
    yield _counter("uncertain_stops", "Stops that the database did not confirm.", tally.uncertain_stops)


def _load(gateway: Gateway) -> Iterator[Metric]:
    phases = Counter(run.phase for run in gateway.running)
    under_way = {phase: phases[phase] for phase in PHASES if phase != "total"}
    yield _gauge("statements_in_progress", "Statements under way. In queue and pool they wait.", under_way, "phase")
    lookups = {"hit": gateway.tally.cache_hits, "miss": gateway.tally.cache_misses}
    yield _counter("cache_lookups", "Statements whose result may be cached.", lookups, "result")
    yield _gauge("workers", "Processes that serve.", 1)


def _pools(pools: Mapping[str, Pool]) -> Iterator[Metric]:
    usages = {name: pool.usage for name, pool in pools.items()}
    for field, meaning in (
        ("size", "The most connections that may be lent."),
        ("lent", "Connections that statements hold."),
        ("idle", "Open connections that no statement holds."),
        ("failing", "Workers whose last try to connect failed, or whose check of the schema is overdue."),
    ):
        by_source = {name: getattr(usage, field) for name, usage in usages.items()}
        yield _gauge(f"pool_{field}", meaning, by_source, "source")


def _audit(audit: AuditLog) -> Iterator[Metric]:
    events = {name: audit.events[name] for name in get_args(EventName)}
    yield _counter("events", "Revocations, reloads and the like.", events, "event")
    yield _gauge("audit_failing", "Workers that cannot write the audit log.", audit.failing)
    yield _counter("audit_unrecorded", "Statements refused because their record was not written.", audit.unrecorded)
    yield _gauge("audit_last_record", "The number of the audit chain's last record.", audit.position.seq)


def _counter(name: str, meaning: str, values: Values, label: str = "") -> Metric:
    return _family(CounterMetricFamily, name, meaning, values, label)


def _gauge(name: str, meaning: str, values: Values, label: str = "") -> Metric:
    return _family(GaugeMetricFamily, name, meaning, values, label)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily], name: str, meaning: str, values: Values, label: str
) -> Metric:
    if not isinstance(values, Mapping):
        return kind(f"sqlweir_{name}", meaning, float(values))
    family = kind(f"sqlweir_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family
