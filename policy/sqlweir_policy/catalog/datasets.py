"""`[datasets]` entries -> datasets. Whether a role can really run them is tried later, by compiling specs."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.dimensions import dimension_entries, resolve_dimensions
from sqlweir_policy.catalog.document import DatasetEntry
from sqlweir_policy.catalog.findings import Key, Unusable, quoted, suggestion
from sqlweir_policy.catalog.metrics import resolve_metrics
from sqlweir_policy.catalog.model import Edge, Table
from sqlweir_policy.catalog.paths import Paths
from sqlweir_policy.catalog.semantics import Clock, Dataset
from sqlweir_policy.catalog.terms import Lookup

_OFFSET = re.compile(r"([+-])(0[0-9]|1[0-4]):([0-5][0-9])")


def resolve_datasets(
    entries: Mapping[str, DatasetEntry], roles: Collection[str], edges: Iterable[Edge], lookup: Lookup
) -> dict[str, Dataset]:
    paths = Paths(edges, lookup.tables)
    datasets = {}
    for id_, entry in entries.items():
        with suppress(Unusable):
            if dataset := _dataset(id_, entry, roles, paths, lookup):
                datasets[id_] = dataset
    return datasets


def rate_edges(datasets: Mapping[str, Dataset]) -> Iterator[Edge]:
    """To convert through a table of rates is to declare the join to it."""
    measures = (m for dataset in datasets.values() for metric in dataset.metrics.values() for m in metric.measures)
    for hop in (measure.conversion.rates for measure in measures if measure.conversion):
        ours, theirs = zip(*hop.pairs, strict=True)
        yield Edge(hop.source.schema.id, ours, hop.target.schema.id, theirs, parent_unique=False)


def _dataset(id_: str, entry: DatasetEntry, roles: Collection[str], paths: Paths, lookup: Lookup) -> Dataset | None:
    key, findings = ("datasets", id_), lookup.findings
    for name, fix in (("roles", "List the roles that may use the dataset."), ("metrics", "Define at least one.")):
        if not getattr(entry, name) and not findings.has_fault((*key, name)):
            findings.fault((*key, name), fix)
    term = lookup.term(id_, entry, key, roles if entry.roles else (), "internal")
    table = lookup.table(entry.table, (*key, "table"))
    dimensions = resolve_dimensions(entry, term, table, paths, lookup)
    metrics = resolve_metrics(entry, term, table, {name for name, _, _ in dimension_entries(id_, entry)}, lookup)
    clock = _clock(entry, table, key, lookup)
    conditions = () if entry.where is None else (entry.where,)
    dataset = Dataset(term, table, clock, conditions, dimensions, metrics, entry.freshness_seconds, entry.caveats)
    return dataset if metrics else None


def _clock(entry: DatasetEntry, table: Table, key: Key, lookup: Lookup) -> Clock | None:
    if (name := entry.time or table.time) is None:
        for other in ("stored_timezone", "business_timezone", "default_range", "max_days"):
            if getattr(entry, other) is not None:
                lookup.fail((*key, "time"), f"Name the date or time column that {other} is about.")
        return None
    column = lookup.column(table, name, (*key, "time"))
    if column.data_type not in keys.TIMES:
        lookup.fail((*key, "time"), f"{column.name} is {column.data_type}. Name a DATE, DATETIME or TIMESTAMP column.")
    stored = _zone(entry.stored_timezone, (*key, "stored_timezone"), lookup)
    business = _zone(entry.business_timezone, (*key, "business_timezone"), lookup) or stored or UTC
    if column.data_type == "datetime" and stored is None:
        problem = f'A DATETIME has no zone. Say which one {column.name} is written in, such as "+00:00".'
        lookup.fail((*key, "stored_timezone"), problem)
    if column.data_type == "date" and stored not in (None, business):
        lookup.fail((*key, "stored_timezone"), "A DATE cannot be moved to another zone. Remove this key.")
    # MySQL keeps a TIMESTAMP as an instant, whatever zone it was written in.
    stored = {"timestamp": UTC, "date": business}.get(column.data_type) or stored or UTC
    max_stored_days = table.max_days if table.time == column.name else None
    max_days = min(filter(None, (entry.max_days, max_stored_days)), default=None)
    first_weekday = 6 if entry.week_start == "sunday" else 0
    return Clock(column, stored, business, first_weekday, entry.default_range, max_days, max_stored_days)


def _zone(name: str | None, key: Key, lookup: Lookup) -> tzinfo | None:
    if name is None:
        return None
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups()
        return timezone(int(f"{sign}1") * timedelta(hours=int(hours), minutes=int(minutes)), name)
    if name not in _zone_names():
        hint = suggestion(name, _zone_names()) or ' Write a name such as "Europe/Paris", or an offset such as "+08:00".'
        lookup.fail(key, f"There is no time zone {quoted(name)}.{hint}")
    return ZoneInfo(name)


@cache
def _zone_names() -> list[str]:
    """Without "localtime", which differs from host to host."""
    return sorted(available_timezones() - {"localtime"})
