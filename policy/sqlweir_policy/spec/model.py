"""A spec as its caller wrote it: well formed, and not yet held against any dataset."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct

Grain = Literal["day", "week", "month", "quarter", "year"]
Operator = Literal[
    "eq", "ne", "in", "not_in", "lt", "lte", "gt", "gte", "contains", "starts_with", "is_null", "is_not_null"
]
Scalar = str | int | bool | Decimal

TAKES_LIST = ("in", "not_in")
TAKES_NOTHING = ("is_null", "is_not_null")

MAX_SPEC_CHARACTERS = 262_144
MAX_ITEMS = 50  # dimensions, metrics, filters or orderings
MAX_VALUES = 1000  # of one filter
MAX_VALUE_CHARACTERS = 1000


class _Part(Struct, frozen=True, rename="camel", omit_defaults=True):
    pass


class Bounds(_Part, frozen=True):
    start: str
    end_exclusive: str


class Filter(_Part, frozen=True):
    field: str
    op: Operator
    value: Scalar | tuple[Scalar, ...] | None = None


class Ordering(_Part, frozen=True):
    """It has one of `metric` and `dimension`."""

    metric: str | None = None
    dimension: str | None = None
    direction: Literal["ASC", "DESC"] = "ASC"


class Spec(_Part, frozen=True):
    dataset: str
    metrics: tuple[str, ...]
    dimensions: tuple[str, ...] = ()
    time_range: Bounds | str | None = None
    grain: Grain | None = None
    filters: tuple[Filter, ...] = ()
    order_by: tuple[Ordering, ...] = ()
    limit: int | None = None
