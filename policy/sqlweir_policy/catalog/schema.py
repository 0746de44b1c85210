"""The physical schema, as the database describes it."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

# Only some versions reserve these, and their own lists of keywords do not say so reliably.
SOMETIMES_RESERVED = frozenset(
    "CUBE EXTERNAL LIBRARY MANUAL MASTER_BIND MASTER_SSL_VERIFY_SERVER_CERT PARALLEL QUALIFY SETS TABLESAMPLE".split()
)
SYSTEM_DATABASES = ("information_schema", "mysql", "performance_schema", "sys")
MULTI_VALUED = "MULTI-VALUED"  # the kind of an index on the items of a JSON array


class ColumnSchema(Struct, frozen=True, cache_hash=True):
    name: str
    data_type: str  # "int", "varchar"
    column_type: str  # "int unsigned", "varchar(20)"
    nullable: bool = True
    charset: str | None = None
    collation: str | None = None
    max_length: int | None = None  # in characters
    precision: int | None = None
    scale: int | None = None
    datetime_precision: int | None = None
    default: str | None = None
    extra: str = ""
    comment: str = ""
    computed: bool = False  # reading it runs an expression: a virtual column, or a view's column not known to be plain
    octet_length: int | None = None
    generation: str = ""  # a generated column's expression
    srs_id: int | None = None

    def quoted_members(self) -> tuple[str, ...]:
        """The values of an ENUM or SET, as SQL."""
        return tuple(re.findall(r"'(?:[^']|'')*'", self.column_type))


class IndexSchema(Struct, frozen=True):
    name: str
    columns: tuple[str | None, ...]  # None stands for an expression
    unique: bool
    kind: str = "BTREE"
    prefix_lengths: tuple[int | None, ...] = ()
    descending: tuple[bool, ...] = ()
    comment: str = ""
    visible: bool = True  # to the optimizer


class ForeignKeySchema(Struct, frozen=True):
    name: str
    columns: tuple[str, ...]
    target: str  # "shop.customers"
    target_columns: tuple[str, ...]
    on_update: str = "NO ACTION"
    on_delete: str = "NO ACTION"


class CheckSchema(Struct, frozen=True):
    name: str
    clause: str
    enforced: bool = True


class ViewSchema(Struct, frozen=True, omit_defaults=True):  # or a new field would change the catalog's version
    reads: tuple[str, ...] | None  # the tables and views beneath it; None where the account cannot tell
    definer_rights: bool
    definition: str = ""  # as MySQL stores it; never shown to a caller
    collation: str = ""  # that of the connection that made it, and so of its constants


class TableSchema(Struct, frozen=True):
    database: str
    name: str
    columns: tuple[ColumnSchema, ...]
    indexes: tuple[IndexSchema, ...] = ()
    foreign_keys: tuple[ForeignKeySchema, ...] = ()
    view: ViewSchema | None = None
    engine: str | None = "InnoDB"
    collation: str | None = None
    comment: str = ""
    checks: tuple[CheckSchema, ...] = ()
    database_collation: str | None = None
    row_format: str | None = None

    @property
    def id(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def quoted_id(self) -> str:
        return f"{quote_name(self.database)}.{quote_name(self.name)}"

    def column(self, name: str) -> ColumnSchema | None:
        folded = fold(name)
        return next((column for column in self.columns if fold(column.name) == folded), None)


class Schema(Struct, frozen=True):
    """One source. `variables` holds the server's global variables by name, as SHOW VARIABLES spells their values."""

    tables: Mapping[str, TableSchema]  # by id
    variables: Mapping[str, str]
    # The rows of information_schema's CHARACTER_SETS, COLLATIONS, ENGINES and KEYWORDS, by those names.
    listings: Mapping[str, tuple[tuple[str | int | None, ...], ...]] = {}
    reserved: frozenset[str] = frozenset()  # those of `SOMETIMES_RESERVED` that this server takes for no name

    @property
    def folds_table_names(self) -> bool:
        return self.variables.get("lower_case_table_names", "0") != "0"

    @property
    def is_8_0(self) -> bool:
        return self.variables.get("version", "").startswith("8.0.")


def fold(name: str) -> str:
    """MySQL matches column names without regard to case, one character at a time, and with regard to accents."""
    return name.lower() if name.isascii() else "".join(letter.lower()[0] for letter in name)


def beneath(view_id: str, schema: Schema) -> Iterator[str | None]:
    """Every table and view that a view reads, at any depth. None stands for reads that cannot be told."""
    seen, waiting = {view_id}, [view_id]
    while waiting:
        table = schema.tables.get(waiting.pop())
        if table is None or (table.view and table.view.reads is None):
            yield None
        elif table.view and table.view.reads:
            fresh = [read for read in table.view.reads if read not in seen]
            seen.update(fresh)
            waiting += fresh
            yield from fresh


def quote_name(name: str, quote: str = "`") -> str:
    return quote + name.replace(quote, quote * 2) + quote


def split_id(table_id: str, likely_database: str) -> tuple[str, str]:
    """The database and name in a table's id. Either may hold a dot."""
    if table_id.startswith(f"{likely_database}."):
        return likely_database, table_id[len(likely_database) + 1 :]
    database, _, name = table_id.partition(".")
    return database, name
