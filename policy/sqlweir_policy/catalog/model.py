"""A validated policy, joined with the live schema. Every column name here is spelled as the database spells it."""

from collections.abc import Mapping
from enum import IntFlag
from typing import Literal

from msgspec import Struct

from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema
from sqlweir_policy.principal import Principal


class Use(IntFlag):
    DISPLAY = 1
    FILTER = 2
    JOIN = 4
    GROUP = 8
    SORT = 16
    AGGREGATE = 32

    def names(self) -> tuple[str, ...]:
        """As the policy file spells them."""
        return tuple(str(use.name).lower() for use in self)


PUBLIC = Use.DISPLAY | Use.FILTER | Use.JOIN | Use.GROUP | Use.SORT | Use.AGGREGATE
CONDITION_ONLY = Use.FILTER | Use.JOIN
AGGREGATE_ONLY = Use.AGGREGATE


class Shared(Struct, frozen=True):
    """Every caller sees every row."""

    isolated: bool = False  # of their own tenant's copy


class ByColumn(Struct, frozen=True):
    column: ColumnSchema
    format: Literal["uuid", "uuid-swapped"] | None = None
    null_is_shared: bool = False


class ByParent(Struct, frozen=True):
    """A row is seen when the row that it references is. `parent_column` is unique by itself."""

    column: ColumnSchema
    parent: str  # a table's id
    parent_column: ColumnSchema
    when: str | None = None


class ByReferrers(Struct, frozen=True):
    """A row is seen when a row that references `key`, its primary key, is."""

    key: ColumnSchema
    referrers: tuple[tuple[str, ColumnSchema], ...]  # a table's id and its column


Owner = Shared | ByColumn | ByParent | ByReferrers


class Table(Struct, frozen=True, eq=False):
    """Facts about a table that hold for every role."""

    schema: TableSchema
    source: str
    owner: Owner
    rows: str | None = None
    units: Mapping[str, str] = {}  # amount column -> the column that names its unit
    time: str | None = None
    max_days: int | None = None
    freshness_seconds: int | None = None

    @property
    def tenant_column(self) -> str | None:
        return self.owner.column.name if isinstance(self.owner, ByColumn) else None


class Edge(Struct, frozen=True):
    """A declared join: the child's columns reference the parent's."""

    child: str  # a table's id
    child_columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    parent_unique: bool = True
    child_unique: bool = False


class Grant(Struct, frozen=True):
    """What one role may do with one table. A grant without columns only narrows the rows that children inherit."""

    uses: Mapping[str, Use]  # by column name
    rows: str | None = None
    aggregate_by: tuple[str, ...] | None = None  # "db.table.column": all that may group or filter a protected aggregate


class Role(Struct, frozen=True, eq=False):
    name: str
    grants: Mapping[str, Grant]  # by table id
    sql: Literal["none", "basic", "full"] = "full"
    joins: Literal["declared", "any"] = "declared"
    min_group_size: int = 5
    all_tenants: bool = False
    purposes: tuple[str, ...] | None = None
    protected_per_hour: int | None = None

    def sees_one_tenant(self, principal: Principal) -> bool:
        return len(principal.tenants) == 1 and not self.all_tenants

    def serves(self, purpose: str | None) -> bool:
        return self.purposes is None or purpose in self.purposes
