"""What review hands on: a final statement, and the facts about it that later steps need without a parser."""

from collections.abc import Mapping

from msgspec import Struct

from sqlweir_policy.budget import Budget
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from sqlweir_policy.values import Value


class ResultColumn(Struct, frozen=True):
    """The names that MySQL would give a result column for the caller's own text."""

    label: str
    database: str = ""
    table_alias: str = ""
    table: str = ""
    column: str = ""
    not_null: bool = False  # MySQL cannot know that of a virtual table's column


class Read(Struct, frozen=True):
    """What one table alias of the final SQL stands for, so that its step in a plan can be judged and named."""

    name: str  # the caller's name for it; a read that only proves ownership bears the name of the table it serves
    narrow_by: tuple[str, ...] = ()  # indexed columns that the caller may filter
    tenant_column: str | None = None
    unrestricted: bool = False  # the caller sees every row
    rows: int | None = None  # known exactly, where MySQL can only guess
    recursive: bool = False
    limited: bool = False  # a LIMIT or EXISTS above it may stop it early
    serves: str | None = None  # for a read that only proves ownership, the alias of the read that it serves


class FirstLook(Struct, frozen=True):
    """A statement that reads one table, with a LIMIT and no aggregate, and so may stop early."""

    alias: str
    filtered: bool  # by anything but the tenant column


class Shape(Struct, frozen=True, eq=False):
    """What holds for a statement whatever its literals are. Remembered reviews share one, compared by identity."""

    fingerprint: str  # of the statement without its literals
    source: str
    columns: tuple[ResultColumn, ...]
    reads: Mapping[str, Read]
    tables: tuple[str, ...] = ()
    uses: Mapping[str, tuple[str, ...]] = {}  # "shop.orders.amount" -> ("aggregate", "filter")
    joins: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    first_look: FirstLook | None = None
    lookup: bool = False  # unique keys prove that it reads at most one row of each table
    volatile: bool = False  # the same data may give another answer: NOW(), RAND(), CONNECTION_ID()
    concatenates: bool = False  # it holds a GROUP_CONCAT, which MySQL cuts short with only a warning
    protected: bool = False  # it aggregates a column that the caller may not display
    parameter_count: int = 0  # of the caller's own placeholders
    copies: tuple[tuple[str, str], ...] = ()  # the id of each table that is read in a tenant's copy, and its database
    views: bytes = b""  # a digest of the definitions of the views that it reads, which no version covers


class CheckedQuery(Struct, frozen=True, gc=False):
    shape: Shape
    sql: str  # encode it as UTF-8 with "surrogateescape"
    parameters: tuple[Value, ...]  # for the placeholders of `sql`, which need not match the caller's in number or order
    principal: Principal
    settings: Settings
    budget: Budget
    policy_version: str
    catalog_version: str
    bounded: bool = False  # it is a lookup, or reads a narrow range of a unique key, or only a few virtual rows
