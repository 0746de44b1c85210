"""The policy as its file states it, before it meets a schema. `None` stands for a key that is not given.

The descriptions become the help that editors show, through the file's JSON schema.
"""

from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, Struct, defstruct, field, structs

from sqlweir_policy.budget import Budget, Positive
from sqlweir_policy.principal import Attribute, Tenant

UseName = Literal["display", "filter", "join", "group", "sort", "aggregate"]
Cardinality = Literal["many-to-one", "one-to-one", "one-to-many", "many-to-many"]
Names = tuple[str, ...]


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
    """Facts about a table. It gives exactly one of tenant, tenant_via, tenant_referenced_by and shared."""

    tenant: Annotated[str | None, about("The column that holds a row's tenant.")] = None
    tenant_via: Via | None = None
    tenant_referenced_by: Annotated[
        Names | None, about('A row is seen when a visible row references it by one of these, each "db.table.column".')
    ] = None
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
    tables: dict[str, GrantEntry] = {}
    budget: Limits = Limits()


class TenantEntry(Entry, frozen=True):
    """Limits for one tenant, which override those of its users' roles."""

    budget: Limits = Limits()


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


class Policy(Entry, frozen=True):
    tenancy: Annotated[Literal["none"] | None, about("The database has no tenants.")] = None
    tables: Annotated[dict[str, TableEntry], about('By "db.table". A table that is not listed does not exist.')] = {}
    joins: tuple[JoinEntry, ...] = ()
    roles: dict[str, RoleEntry] = {}
    tenants: dict[str, TenantEntry] = {}
    users: dict[str, UserEntry] = {}
