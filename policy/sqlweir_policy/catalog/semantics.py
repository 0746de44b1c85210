"""Datasets, dimensions and metrics: the business terms that a spec is written in, resolved against the tables."""

from collections.abc import Iterable, Mapping
from datetime import date, tzinfo
from typing import Literal, get_args

from msgspec import Struct

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import ColumnSchema

Sensitivity = Literal["public", "internal", "confidential", "restricted"]  # in rising order
ValueType = Literal["text", "enum", "integer", "decimal", "boolean", "date"]
Aggregate = Literal["sum", "count", "count_distinct", "avg"]

PERIOD = "period"  # the id of the column that a grain adds


class Term(Struct, frozen=True):
    """What datasets, dimensions and metrics have in common."""

    id: str
    name: str
    description: str
    roles: frozenset[str]
    sensitivity: Sensitivity
    version: int


def highest_sensitivity(terms: Iterable[Term]) -> Sensitivity:
    return max((term.sensitivity for term in terms), key=get_args(Sensitivity).index)


class Hop(Struct, frozen=True):
    """A declared join, taken from `source` to `target`."""

    source: Table
    target: Table
    pairs: tuple[tuple[str, str], ...]  # the source's and the target's columns, without their tenant columns
    to_one: bool
    within_tenant: bool  # the pairs find the right rows only among those of one tenant


class Dimension(Struct, frozen=True, eq=False):
    term: Term
    path: tuple[Hop, ...]  # from the dataset's table to the column's
    column: ColumnSchema
    type: ValueType
    values: tuple[str | int, ...] | None
    groups: bool
    filters: bool
    is_tenant: bool


class Conversion(Struct, frozen=True):
    to: str
    rates: Hop  # from an amount's currency to that currency's rates
    rate_column: str
    date_column: str
    to_column: str | None
    on: Literal["row_date", "range_end"] | date
    rounds: Literal["row", "total"]
    decimals: int


class Measure(Struct, frozen=True):
    """One aggregate over the dataset's own table."""

    aggregate: Aggregate
    column: ColumnSchema | None
    conditions: tuple[str, ...]
    conversion: Conversion | None = None


class Metric(Struct, frozen=True, eq=False):
    term: Term
    measures: tuple[Measure, ...]  # one, or a ratio's numerator and denominator
    unit: str | None = None
    decimals: int | None = None
    caveats: tuple[str, ...] = ()


class Clock(Struct, frozen=True):
    """How a dataset keeps time."""

    column: ColumnSchema
    stored: tzinfo  # what the column's values mean, as a spec's statement reads them
    business: tzinfo  # where days begin
    first_weekday: int  # 0 is Monday
    default_range: str | None
    max_days: int | None  # on the business zone's calendar
    max_stored_days: int | None  # the table's own limit, which review takes between the stored values


class Dataset(Struct, frozen=True, eq=False):
    term: Term
    table: Table
    clock: Clock | None
    conditions: tuple[str, ...]
    dimensions: Mapping[str, Dimension]
    metrics: Mapping[str, Metric]
    freshness_seconds: int | None
    caveats: tuple[str, ...]
