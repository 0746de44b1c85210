"""The policy as its file states it, before it meets a schema. `None` stands for a key that is not given.

The descriptions become the help that editors show, through the file's JSON schema.
"""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct, defstruct, field, structs

from sqlweir_policy.budget import Budget, Positive
from sqlweir_policy.catalog.semantics import Aggregate, Sensitivity
from sqlweir_policy.principal import Attribute, Tenant

UseName = Literal["display", "filter", "join", "group", "sort", "aggregate"]
Cardinality = Literal["many-to-one", "one-to-one", "one-to-many", "many-to-many"]
Names = tuple[str, ...]
Decimals = Annotated[int, Meta(ge=0, le=9)]


def about(description: str) -> Meta:
    return Meta(description=description)


class Entry(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


if TYPE_CHECKING:

    class Limits(Entry, frozen=True): ...

else:
    Limits = defstruct("Limits", [(f.name, f.type | None, None) for f in structs.fields(Budget)], bases=(Entry,))
    Limits.__doc__ = "What one statement may cost."


def given(limits: Limits) -> dict[str, int]:
    return {name: value for name, value in structs.asdict(limits).items() if value is not None}


class Via(Entry, frozen=True):
    """A row is seen when the row that it references is."""

    column: Annotated[str, about("The referencing column of this table.")]
    references: Annotated[str, about('A column that is unique by itself, as "db.table.column".')]
    when: Annotated[str | None, about("For a polymorphic column, the condition that picks this kind of owner.")] = None


class TableEntry(Entry, frozen=True):
    """Facts about a table. It gives exactly one of tenant, tenant_via, tenant_referenced_by, isolated and shared."""

    tenant: Annotated[str | None, about("The column that holds a row's tenant.")] = None
    tenant_via: Via | None = None
    tenant_referenced_by: Annotated[
        Names | None, about('A row is seen when a visible row references it by one of these, each "db.table.column".')
    ] = None
    isolated: Annotated[bool, about("Each tenant has a copy of its own, and sees every row of that.")] = False
    shared: Annotated[bool, about("Every caller sees every row.")] = False
    null_tenant: Annotated[Literal["shared"] | None, about("Everyone sees the rows whose tenant is NULL.")] = None
    tenant_format: Annotated[
        Literal["uuid", "uuid-swapped"] | None, about("The tenant is a UUID, stored as text or as BINARY(16).")
    ] = None
    rows: Annotated[str | None, about("An SQL condition that a row must meet to be seen, by any role.")] = None
    units: Annotated[dict[str, str], about("For each amount column, the column that names its unit.")] = {}
    time: Annotated[str | None, about("The date or time column that max_days limits.")] = None
    max_days: Annotated[Positive | None, about("A query must bound the time column to this many days.")] = None
    source: Annotated[str | None, about("The source that holds the table, when there are several.")] = None
    freshness_seconds: Annotated[Positive | None, about("A result this old may be given from the cache.")] = None


class JoinEntry(Entry, frozen=True):
    """A join beyond the database's own foreign keys."""

    child: Annotated[str, about('The referencing side, as "db.table(column, ...)".')] = field(name="from")
    parent: Annotated[str, about('The referenced side, as "db.table(column, ...)".')] = field(name="to")
    cardinality: Annotated[Cardinality | None, about("For a view, which has no keys to tell it.")] = None


class GrantEntry(Entry, frozen=True):
    """What a role may do with a table. A column that is not listed is hidden."""

    public: Annotated[Names | None, about("Columns open to every use.")] = None
    condition_only: Annotated[Names | None, about("Columns that may only be filtered and joined by.")] = None
    aggregate_only: Annotated[Names | None, about("Columns for COUNT, SUM and AVG of large enough groups.")] = None
    uses: Annotated[dict[str, tuple[UseName, ...]], about("For each column, its own list of uses.")] = {}
    hide: Annotated[Names, about("Inherited columns to take away.")] = ()
    rows: Annotated[str | None, about("An SQL condition that a row must meet to be seen by this role.")] = None
    aggregate_by: Annotated[
        Names | None, about("The only columns that may group or filter an aggregate of an aggregate_only column.")
    ] = None


class RoleEntry(Entry, frozen=True):
    """What a kind of caller may see and do."""

    extends: Annotated[str | None, about("The role that this one is merged over.")] = None
    hide: Annotated[Names, about('Inherited tables or columns to take away: "db.table" or "db.table.column".')] = ()
    sql: Annotated[Literal["none", "basic", "full"] | None, about('How much SQL is open; "full" by default.')] = None
    joins: Annotated[Literal["declared", "any"] | None, about('Which joins are open; "declared" by default.')] = None
    min_group_size: Annotated[Positive | None, about("For aggregate_only columns; 5 by default.")] = None
    all_tenants: Annotated[bool | None, about("The role sees the rows of every tenant.")] = None
    purposes: Annotated[Names | None, about("A caller must have one of these purposes.")] = None
    protected_per_hour: Annotated[
        Positive | None, about("How many aggregates over protected columns each user may ask for in an hour.")
    ] = None
    tables: dict[str, GrantEntry] = {}
    budget: Limits = Limits()


class TenantEntry(Entry, frozen=True):
    """One tenant. Its budget overrides those of its users' roles."""

    budget: Limits = Limits()
    source: Annotated[str | None, about("The source that holds its copies of the [databases].")] = None
    databases: Annotated[dict[str, str], about("For each of the [databases], the name of its copy.")] = {}
    revoked: Annotated[bool, about("Nobody who has this tenant has access.")] = False


class DatabaseEntry(Entry, frozen=True):
    """A database of which tenants have copies, on other sources or under other names."""

    others: Annotated[
        str | None, about('The copy of a tenant that names none, such as "shop_{tenant}". Without it, they have none.')
    ] = None


class UserEntry(Entry, frozen=True):
    """A login. It gives exactly one of password_env, password_file and password_hash."""

    role: str
    tenant: Annotated[Tenant | tuple[Tenant, ...] | None, about("The user's tenant, or a list of them.")] = None
    attributes: Annotated[dict[str, Attribute], about("Values that row rules name as :name.")] = {}
    purpose: Annotated[str | None, about("The value of :purpose in row rules.")] = None
    revoked: Annotated[bool, about("The user cannot log in.")] = False
    password_env: Annotated[str | None, about("The environment variable that holds the password.")] = None
    password_file: Annotated[str | None, about("The file that holds the password.")] = None
    password_hash: Annotated[str | None, about("A hash that sqlweir made of a generated password.")] = None


class TermEntry(Entry, frozen=True, kw_only=True):
    name: Annotated[str | None, about("The name to display; by default it is made from the id.")] = None
    description: Annotated[str, about("What it means. A metric must have one.")] = ""
    roles: Annotated[Names | None, about("Who may use it. A dimension or metric has its dataset's by default.")] = None
    sensitivity: Annotated[Sensitivity | None, about("A label that results carry; by default the dataset's.")] = None
    version: Annotated[Positive, about("Raise it when the definition changes.")] = 1


class DimensionEntry(TermEntry, frozen=True):
    """Something to group or filter by."""

    column: Annotated[
        str | None, about('A column of the dataset\'s table, or "db.table.column"; by default the id.')
    ] = None
    via: Annotated[Names, about("Where several joins lead to the column: each one's referencing column.")] = ()
    values: Annotated[tuple[str | int, ...] | None, about("The only values that a filter may name.")] = None
    uses: Annotated[tuple[Literal["group", "filter"], ...], about("What a spec may do with it.")] = ("group", "filter")


class ConvertEntry(Entry, frozen=True):
    """Converts each amount into one currency."""

    to: Annotated[str, about("The currency of the result. Amounts in it need no rate.")]
    rates: Annotated[str, about('The table of rates, as "db.table", with one row for each currency and day.')]
    from_column: Annotated[str, about("Its column with the currency that is converted.")]
    date_column: Annotated[str, about("Its column with the day on which the rate holds.")]
    rate_column: Annotated[str, about("Its column with the number that an amount is multiplied by.")]
    on: Annotated[str, about('Whose rate counts: "row_date", "range_end", or a date such as "2026-12-31".')]
    round: Annotated[Literal["row", "total"], about("Round each converted amount, or only the result.")]
    decimals: Decimals
    to_column: Annotated[str | None, about("Its column with the target currency, if it has several.")] = None


class MetricEntry(TermEntry, frozen=True):
    """A number that is worked out from a dataset's rows."""

    aggregate: Literal[Aggregate, "ratio"]
    column: Annotated[str | None, about("The column to aggregate. A count without one counts rows.")] = None
    where: Annotated[str | None, about("An SQL condition that a row must meet to count.")] = None
    numerator: Annotated[str | None, about("For a ratio, a metric's id.")] = None
    denominator: Annotated[str | None, about("For a ratio, a metric's id.")] = None
    unit: Annotated[str | None, about('What the number is in, such as "orders" or "kg".')] = None
    decimals: Annotated[Decimals | None, about("Round the result to this many places.")] = None
    convert: ConvertEntry | None = None
    caveats: Annotated[Names, about("Warnings that go with every result.")] = ()


class DatasetEntry(TermEntry, frozen=True):
    """The rows of one table, with the dimensions and metrics that specs may name."""

    table: Annotated[str, about('As "db.table".')]
    where: Annotated[str | None, about("An SQL condition that holds for every spec.")] = None
    time: Annotated[str | None, about("The column that time ranges and grains go by.")] = None
    stored_timezone: Annotated[str | None, about("The zone in which a DATETIME column's values are written.")] = None
    business_timezone: Annotated[str | None, about("The zone in which days begin; by default the stored one.")] = None
    week_start: Literal["monday", "sunday"] = "monday"
    default_range: Annotated[str | None, about('For a spec without a range, such as "last_30_days".')] = None
    max_days: Annotated[Positive | None, about("The longest range.")] = None
    freshness_seconds: Annotated[Positive | None, about("A result this old may be given from the cache.")] = None
    caveats: Annotated[Names, about("Warnings that go with every result.")] = ()
    dimensions: Annotated[Names | dict[str, DimensionEntry], about("A list of columns, or a table by id.")] = ()
    metrics: dict[str, MetricEntry] = {}


class Policy(Entry, frozen=True):
    tenancy: Annotated[Literal["none"] | None, about("The database has no tenants.")] = None
    tables: Annotated[dict[str, TableEntry], about('By "db.table". A table that is not listed does not exist.')] = {}
    joins: tuple[JoinEntry, ...] = ()
    roles: dict[str, RoleEntry] = {}
    tenants: dict[str, TenantEntry] = {}
    databases: dict[str, DatabaseEntry] = {}
    users: dict[str, UserEntry] = {}
    datasets: dict[str, DatasetEntry] = {}
