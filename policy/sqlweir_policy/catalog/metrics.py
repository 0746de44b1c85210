"""A dataset's `metrics` -> metrics, each made of one or two measures."""

from contextlib import suppress
from datetime import date
from typing import Literal

from msgspec import structs

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.document import ConvertEntry, DatasetEntry, MetricEntry
from sqlweir_policy.catalog.findings import Key, Unusable, quoted, spell, suggestion
from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.paths import compare_alike, unique_only_within_tenant
from sqlweir_policy.catalog.semantics import PERIOD, Conversion, Hop, Measure, Metric, Term, highest_sensitivity
from sqlweir_policy.catalog.terms import Lookup

RATIO_DECIMALS = 6


def resolve_metrics(
    entry: DatasetEntry, dataset: Term, home: Table, taken: set[str], lookup: Lookup
) -> dict[str, Metric]:
    """`taken` holds the ids of the dataset's dimensions."""
    resolver = _Resolver(entry, home, lookup)
    metrics: dict[str, Metric] = {}
    for id_, each in sorted(entry.metrics.items(), key=lambda item: item[1].aggregate == "ratio"):
        key = ("datasets", dataset.id, "metrics", id_)
        with suppress(Unusable):
            if not each.description.strip() and not lookup.findings.has_fault((*key, "description")):
                lookup.findings.fault((*key, "description"), "Say what the metric counts, and what it leaves out.")
            if id_ in taken or id_ == PERIOD:
                lookup.fail(key, "A dimension, or the column of a grain, has this id. Choose another.")
            term = lookup.term(id_, each, key, dataset.roles, dataset.sensitivity)
            if metric := resolver.metric(term, each, key, metrics):
                metrics[id_] = metric
    return {id_: metrics[id_] for id_ in entry.metrics if id_ in metrics}


def _as_closed_as(ratio: Term, entry: MetricEntry, numerator: Term, denominator: Term) -> Term:
    """A ratio and one of its parts give the other away, so only its own keys can open it further."""
    roles = numerator.roles & denominator.roles if entry.roles is None else ratio.roles
    sensitivity = entry.sensitivity or highest_sensitivity((ratio, numerator, denominator))
    return structs.replace(ratio, roles=roles, sensitivity=sensitivity)


class _Resolver:
    def __init__(self, dataset: DatasetEntry, home: Table, lookup: Lookup) -> None:
        self._dataset = dataset
        self._home = home
        self._lookup = lookup

    def metric(self, term: Term, entry: MetricEntry, key: Key, resolved: dict[str, Metric]) -> Metric | None:
        """None for a ratio of a metric that was left out."""
        self._check_keys(entry, key)
        conditions = () if entry.where is None else (entry.where,)
        if entry.aggregate == "ratio":
            parts = [self._part(entry, name, key) for name in ("numerator", "denominator")]
            if not all(part in resolved for part in parts):
                return None
            measures = tuple(
                structs.replace(measure, conditions=measure.conditions + conditions)
                for part in parts
                for measure in resolved[part].measures
            )
            decimals = RATIO_DECIMALS if entry.decimals is None else entry.decimals
            term = _as_closed_as(term, entry, *(resolved[part].term for part in parts))
            return Metric(term, measures, entry.unit, decimals, entry.caveats)
        column = None
        if entry.column is not None:
            table, column = self._lookup.reference(self._home, entry.column, (*key, "column"))
            if table is not self._home:
                fix = f"Define it in a dataset on {table.schema.id}."
                self._lookup.fail((*key, "column"), f"A join could repeat the rows of another table. {fix}")
        elif entry.aggregate != "count":
            self._lookup.fail((*key, "column"), "Name the column to aggregate.")
        if column and entry.aggregate in ("sum", "avg") and column.data_type not in keys.NUMBERS:
            self._lookup.fail((*key, "column"), f"{column.name} is {column.data_type}. Name a number, or count it.")
        conversion = None
        if column and entry.convert:
            conversion = self._conversion(entry.convert, column.name, (*key, "convert"))
        measure = Measure(entry.aggregate, column, conditions, conversion)
        return Metric(term, (measure,), conversion.to if conversion else entry.unit, entry.decimals, entry.caveats)

    def _check_keys(self, entry: MetricEntry, key: Key) -> None:
        fitting = {
            "ratio": ("numerator", "denominator", "decimals", "unit"),
            "sum": ("column", "convert") if entry.convert else ("column", "decimals", "unit"),
            "avg": ("column", "convert") if entry.convert else ("column", "decimals", "unit"),
        }.get(entry.aggregate, ("column", "unit"))
        for name in ("column", "numerator", "denominator", "convert", "decimals", "unit"):
            if name not in fitting and getattr(entry, name) is not None:
                beside = "convert" if "convert" in fitting else f"aggregate = {quoted(entry.aggregate)}"
                self._lookup.fail((*key, name), f"This has no meaning beside {beside}. Remove it.")

    def _part(self, entry: MetricEntry, name: str, key: Key) -> str:
        part: str | None = getattr(entry, name)
        plain = [id_ for id_, each in self._dataset.metrics.items() if each.aggregate != "ratio"]
        if part is None or (part not in plain and not self._lookup.findings.has_fault((*key[:-1], part))):
            hint = suggestion(part or "", plain) or f" Choose from: {', '.join(plain) or 'none'}."
            self._lookup.fail((*key, name), f"Name a metric of this dataset that is no ratio itself.{hint}")
        return part

    def _conversion(self, entry: ConvertEntry, amount: str, key: Key) -> Conversion:
        home, lookup = self._home, self._lookup
        if amount not in home.units:
            fix = f'Add units = {{ {amount} = "CURRENCY_COLUMN" }} to [{spell(("tables", home.schema.id))}].'
            lookup.fail(key, f"The currency of {amount} is not declared. {fix}")
        rates = lookup.table(entry.rates, (*key, "rates"))
        currency = lookup.column(rates, entry.from_column, (*key, "from_column"))
        rate = lookup.column(rates, entry.rate_column, (*key, "rate_column"))
        day = lookup.column(rates, entry.date_column, (*key, "date_column"))
        to = lookup.column(rates, entry.to_column, (*key, "to_column")).name if entry.to_column else None
        if rates.source != home.source:
            lookup.fail((*key, "rates"), "The rates must be in the same source as the dataset's table.")
        if rate.data_type not in keys.NUMBERS:
            lookup.fail((*key, "rate_column"), f"{rate.name} is {rate.data_type}. Name the number to multiply by.")
        if day.data_type != "date":
            lookup.fail((*key, "date_column"), f"{day.name} is {day.data_type}. Name a DATE column.")
        ours = lookup.column(home, home.units[amount], key)
        if not compare_alike(ours, currency) and (ours.data_type != "enum" or currency.collation != ours.collation):
            lookup.fail((*key, "from_column"), f"Give {currency.name} the type and collation of {ours.name}.")
        found_by = list(filter(None, (currency.name, day.name, to)))
        if not rates.schema.view and not keys.is_unique(rates.schema, [*found_by, rates.tenant_column or ""]):
            fix = f"Add a unique key on ({', '.join(found_by)}), or name the target currency's column as to_column."
            lookup.fail((*key, "rates"), f"{rates.schema.id} could hold two rates for one day. {fix}")
        hop = Hop(home, rates, ((ours.name, currency.name),), False, unique_only_within_tenant(rates, found_by))
        return Conversion(entry.to, hop, rate.name, day.name, to, self._day(entry, key), entry.round, entry.decimals)

    def _day(self, entry: ConvertEntry, key: Key) -> Literal["row_date", "range_end"] | date:
        if entry.on in ("row_date", "range_end"):
            if self._dataset.time is None and self._home.time is None:
                self._lookup.fail((*key, "on"), "This needs the dataset's time. Add that key, or give a date here.")
            return "row_date" if entry.on == "row_date" else "range_end"
        try:
            return date.fromisoformat(entry.on)
        except ValueError:
            self._lookup.fail((*key, "on"), 'Write "row_date", "range_end" or a date such as "2026-12-31".')
