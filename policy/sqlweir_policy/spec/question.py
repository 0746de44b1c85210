"""Normalizes and authorizes a spec: every name is looked up in the caller's own projection of the dataset."""

import re
from collections.abc import Collection, Mapping
from datetime import date
from typing import TypeVar

from msgspec import Struct

from sqlweir_policy.catalog.model import Role, Use
from sqlweir_policy.catalog.semantics import PERIOD, Dataset, Dimension, Metric
from sqlweir_policy.principal import Principal
from sqlweir_policy.spec.filters import Test, typed_test
from sqlweir_policy.spec.model import Grain, Spec
from sqlweir_policy.spec.ranges import Span, resolve_range, today
from sqlweir_policy.spec.refusals import listed, not_allowed, refusal, shown

T = TypeVar("T")

MAX_YEARS_BY_DAY = 100  # each change of a zone's offset lengthens the statement
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_TO_GROUP = Use.DISPLAY | Use.GROUP | Use.SORT


class Question(Struct, frozen=True):
    """The result's columns are the period, if there is a grain, then the dimensions, then the metrics."""

    dataset: Dataset
    dimensions: tuple[Dimension, ...]
    metrics: tuple[Metric, ...]
    span: Span | None
    last_day: date | None  # of the span, or today if that is earlier
    grain: Grain | None
    filters: tuple[tuple[Dimension, Test], ...]
    thresholds: tuple[tuple[Metric, Test], ...]
    order: tuple[tuple[int, str], ...]  # a column's position from 1, and its direction


def understand(spec: Spec, dataset: Dataset, principal: Principal, role: Role, now: float) -> Question:
    """`dataset` holds only what the role may use."""
    of = f"of {dataset.term.id}"
    if not spec.metrics:
        raise refusal("metrics", f"Name at least one metric {of}. {listed(dataset.metrics)}")
    metrics = _chosen(spec.metrics, "metrics", f"a metric {of}", dataset.metrics)
    grouping = {id_: each for id_, each in dataset.dimensions.items() if each.groups}
    dimensions = _chosen(spec.dimensions, "dimensions", f"a dimension {of} to group by", grouping)
    filters, thresholds = _filters(spec, dataset, metrics, () if role.all_tenants else principal.tenants)
    span = _span(spec, dataset, metrics.values(), now)
    last_day = None
    if span and dataset.clock:
        last_day = today(dataset.clock, min(span.end.timestamp() - 0.001, now))
    if spec.grain and not has_grains(dataset, role):
        raise refusal("grain", f"Your role cannot group {dataset.term.id} by time. Leave grain out.")
    order = _order(spec, [PERIOD] * bool(spec.grain) + list(dimensions), list(metrics))
    return Question(
        dataset,
        tuple(dimensions.values()),
        tuple(metrics.values()),
        span,
        last_day,
        spec.grain,
        filters,
        thresholds,
        order,
    )


def has_grains(dataset: Dataset, role: Role) -> bool:
    grant, clock = role.grants.get(dataset.table.schema.id), dataset.clock
    return bool(grant and clock and _TO_GROUP in grant.uses.get(clock.column.name, Use(0)))


def _chosen(names: tuple[str, ...], field: str, what: str, offered: Mapping[str, T]) -> dict[str, T]:
    chosen: dict[str, T] = {}
    for n, name in enumerate(names):
        if name not in offered:
            raise not_allowed(f"{field}[{n}]", name, what, offered)
        if name in chosen:
            raise refusal(f"{field}[{n}]", f"{shown(name)} is named twice. Keep one.")
        chosen[name] = offered[name]
    return chosen


def _filters(
    spec: Spec, dataset: Dataset, metrics: Mapping[str, Metric], tenants: Collection[str | int]
) -> tuple[tuple[tuple[Dimension, Test], ...], tuple[tuple[Metric, Test], ...]]:
    offered = {id_: each for id_, each in dataset.dimensions.items() if each.filters}
    filters, thresholds = [], []
    for n, written in enumerate(spec.filters):
        field = f"filters[{n}]"
        if dimension := offered.get(written.field):
            allowed = _own_tenants(dimension, tenants) if dimension.is_tenant and tenants else dimension.values
            test = typed_test(written, field, dimension.type, allowed)
            if dimension.column.data_type == "year" and any(0 < int(value) < 100 for value in test.values):
                raise refusal(f"{field}.value", "Write the year with four digits.")  # MySQL expands it for some ops
            filters.append((dimension, test))
        elif metric := metrics.get(written.field):
            thresholds.append((metric, typed_test(written, field, "decimal")))
        else:
            what = "a field to filter by" + " (times go in timeRange)" * bool(dataset.clock)
            raise not_allowed(f"{field}.field", written.field, what, [*offered, *metrics])
    return tuple(filters), tuple(thresholds)


def _own_tenants(dimension: Dimension, tenants: Collection[str | int]) -> tuple[str | int, ...]:
    numeric = dimension.type in ("integer", "decimal")
    return tuple(int(name) if numeric and _INTEGER.fullmatch(name) else name for name in map(str, tenants))


def _span(spec: Spec, dataset: Dataset, metrics: Collection[Metric], now: float) -> Span | None:
    clock = dataset.clock
    if clock is None:
        if spec.time_range is not None or spec.grain:
            field = "grain" if spec.time_range is None else "timeRange"
            raise refusal(field, f"{dataset.term.id} has no time. Leave {field} out.")
        return None
    rated_on = {each.conversion.on for metric in metrics for each in metric.measures if each.conversion}
    by_day = spec.grain is not None or "row_date" in rated_on
    written = clock.default_range if spec.time_range is None else spec.time_range
    if written is None:
        if clock.max_days or by_day or "range_end" in rated_on:
            most = f" of at most {clock.max_days:,} days" if clock.max_days else ""
            forms = '"last_month", or {"start": "2026-09-01", "endExclusive": "2026-10-01"}'
            raise refusal("timeRange", f"This needs a range{most}, such as {forms}.")
        return None
    span = resolve_range(written, clock, now)
    if by_day and span.end.year - span.start.year > MAX_YEARS_BY_DAY:
        raise refusal("timeRange", f"With a grain or daily rates, it may span at most {MAX_YEARS_BY_DAY} years.")
    return span


def _order(spec: Spec, groups: list[str], metrics: list[str]) -> tuple[tuple[int, str], ...]:
    """No two rows have the same groups, so ending with those leaves no tie."""
    columns = groups + metrics
    order: dict[int, str] = {}
    for n, ordering in enumerate(spec.order_by):
        key, name, allowed = (
            ("dimension", ordering.dimension, groups)
            if ordering.metric is None
            else ("metric", ordering.metric, metrics)
        )
        if name is None or name not in allowed:
            raise not_allowed(f"orderBy[{n}].{key}", name, f"among this spec's {key}s", allowed)
        if (position := columns.index(name) + 1) in order:
            raise refusal(f"orderBy[{n}].{key}", f"{shown(name)} is named twice. Keep one.")
        order[position] = ordering.direction
    for position in range(1, len(groups) + 1):
        order.setdefault(position, "ASC")
    return tuple(order.items())
