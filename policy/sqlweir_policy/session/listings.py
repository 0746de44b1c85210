"""SHOW statements that list things. As in MySQL, most are a table of information_schema under other labels."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.schema import ColumnSchema, quote_name
from sqlweir_policy.catalog.view import View
from sqlweir_policy.principal import Principal
from sqlweir_policy.session.commands import Command, Listing, ShowGrants
from sqlweir_policy.session.outcomes import Query
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.sources import Caller, Cell, VirtualTable, Wanted
from sqlweir_policy.values import Value
from sqlweir_policy.virtual.dictionary import INFORMATION_SCHEMA, is_information_schema
from sqlweir_policy.virtual.fields import Rows, field_of
from sqlweir_policy.virtual.information_schema import SystemTable
from sqlweir_policy.virtual.layouts import column
from sqlweir_policy.virtual.like import like

# A topic's table, and its labels. A label stands for the column of its own name unless `=` names another.
TOPICS = {
    "DATABASES": ("SCHEMATA", "Database=SCHEMA_NAME"),
    "TABLES": ("TABLES", "Tables_in_=TABLE_NAME"),
    "FULL TABLES": ("TABLES", "Tables_in_=TABLE_NAME,Table_type"),
    "TABLE STATUS": (
        "TABLES",
        "Name=TABLE_NAME,Engine,Version,Row_format,Rows=TABLE_ROWS,Avg_row_length,Data_length,Max_data_length,"
        "Index_length,Data_free,Auto_increment,Create_time,Update_time,Check_time,Collation=TABLE_COLLATION,Checksum,"
        "Create_options,Comment=TABLE_COMMENT",
    ),
    "COLUMNS": (
        "COLUMNS",
        "Field=COLUMN_NAME,Type=COLUMN_TYPE,Null=IS_NULLABLE,Key=COLUMN_KEY,Default=COLUMN_DEFAULT,Extra",
    ),
    "FULL COLUMNS": (
        "COLUMNS",
        "Field=COLUMN_NAME,Type=COLUMN_TYPE,Collation=COLLATION_NAME,Null=IS_NULLABLE,Key=COLUMN_KEY,"
        "Default=COLUMN_DEFAULT,Extra,Privileges,Comment=COLUMN_COMMENT",
    ),
    "INDEX": (
        "STATISTICS",
        "Table=TABLE_NAME,Non_unique,Key_name=INDEX_NAME,Seq_in_index,Column_name,Collation,Cardinality,Sub_part,"
        "Packed,Null=NULLABLE,Index_type,Comment,Index_comment,Visible=IS_VISIBLE,Expression",
    ),
    "CHARACTER SET": (
        "CHARACTER_SETS",
        "Charset=CHARACTER_SET_NAME,Description,Default collation=DEFAULT_COLLATE_NAME,Maxlen",
    ),
    "COLLATION": (
        "COLLATIONS",
        "Collation=COLLATION_NAME,Charset=CHARACTER_SET_NAME,Id,Default=IS_DEFAULT,Compiled=IS_COMPILED,Sortlen,"
        "Pad_attribute",
    ),
    "ENGINES": ("ENGINES", "Engine,Support,Comment,Transactions,XA,Savepoints"),
    "PLUGINS": (
        "PLUGINS",
        "Name=PLUGIN_NAME,Status=PLUGIN_STATUS,Type=PLUGIN_TYPE,Library=PLUGIN_LIBRARY,License=PLUGIN_LICENSE",
    ),
    "ROUTINES": (
        "ROUTINES",
        "Db=ROUTINE_SCHEMA,Name=ROUTINE_NAME,Type=ROUTINE_TYPE,Language=EXTERNAL_LANGUAGE,Definer,"
        "Modified=LAST_ALTERED,Created,Security_type,Comment=ROUTINE_COMMENT,character_set_client,"
        "collation_connection,Database Collation=DATABASE_COLLATION",
    ),
    "TRIGGERS": (
        "TRIGGERS",
        "Trigger=TRIGGER_NAME,Event=EVENT_MANIPULATION,Table=EVENT_OBJECT_TABLE,Statement=ACTION_STATEMENT,"
        "Timing=ACTION_TIMING,Created,sql_mode,Definer,character_set_client,collation_connection,"
        "Database Collation=DATABASE_COLLATION",
    ),
    "EVENTS": (
        "EVENTS",
        "Db=EVENT_SCHEMA,Name=EVENT_NAME,Definer,Time zone=TIME_ZONE,Type=EVENT_TYPE,Execute at=EXECUTE_AT,"
        "Interval value=INTERVAL_VALUE,Interval field=INTERVAL_FIELD,Starts,Ends,Status,Originator,"
        "character_set_client,collation_connection,Database Collation=DATABASE_COLLATION",
    ),
}
OF_A_DATABASE = frozenset({"TABLES", "FULL TABLES", "TABLE STATUS", "TRIGGERS", "EVENTS"})
_NAME_AND_VALUE = (column("Variable_name", "varchar(64) mb4"), column("Value", "varchar(1024) mb4?"))


class Listed(Struct, frozen=True):
    """A listing before its filter. It can stand as a virtual table."""

    columns: Sequence[ColumnSchema]
    cells: Sequence[Sequence[Cell]]
    name: str = "SHOWN"
    follows_view: bool = False

    def rows(self, wanted: Wanted) -> Sequence[Sequence[Cell]]:
        return self.cells

    def few_rows(self, wanted: Wanted) -> None:
        return None


def lists_every_table(command: Command) -> bool:
    statement = command.statement
    return isinstance(statement, ShowGrants) or (isinstance(statement, Listing) and statement.topic in OF_A_DATABASE)


def named_values(values: Iterable[tuple[str, str]]) -> Listed:
    return Listed(_NAME_AND_VALUE, sorted(values))


def relabelled(table: SystemTable, show: Listing) -> Listed:
    """`show` spells its database and table as the dictionary does."""
    source = table.columns
    position = {column.name: at for at, column in enumerate(source)}
    pairs = (label.partition("=") for label in TOPICS[show.topic][1].split(","))
    labels = {label: position[name or label.upper()] for label, _, name in pairs}
    columns = [replace(source[at], name=label) for label, at in labels.items()]
    if show.topic in ("DATABASES", "TABLES", "FULL TABLES"):
        pattern = "" if show.like is None else f" ({show.like})"
        columns[0] = replace(columns[0], name=f"{columns[0].name}{show.database or ''}{pattern}"[:255])
    place = {"TABLE_SCHEMA": show.database, "TABLE_NAME": show.table}
    wanted = {name: value for name, value in place.items() if value and name in position}
    rows = table.rows({name: frozenset([value]) for name, value in wanted.items()})
    for name, value in wanted.items():
        rows = [row for row in rows if row[position[name]] == value]
    cells = [tuple(map(row.__getitem__, labels.values())) for row in rows]
    if show.topic in ("CHARACTER SET", "COLLATION"):
        cells.sort(key=lambda row: str(row[0]).upper())
    return Listed(columns, cells)


def filtered(listed: Listed, show: Listing, caller: Caller) -> Rows | Query:
    if show.where is None:
        return local_rows(listed, show.like, caller.settings.select_limit)
    text = f"SELECT * FROM {INFORMATION_SCHEMA}.{quote_name(listed.name)} WHERE ({show.where})"
    return Query(text, _Showing(caller, listed))


def local_rows(listed: Listed, pattern: str | None, limit: int | None) -> Rows:
    cells = listed.cells
    if pattern is not None:
        matches = like(pattern, ignore_case=listed.columns[0].collation != "utf8mb3_bin")
        cells = [row for row in cells if matches(str(row[0]))]
    return Rows(tuple(map(field_of, listed.columns)), cells[:limit])


class _Showing(Struct, frozen=True):
    """A caller for whom one more virtual table exists, so that MySQL itself can evaluate a SHOW's WHERE."""

    caller: Caller
    listed: Listed

    @property
    def principal(self) -> Principal:
        return self.caller.principal

    @property
    def settings(self) -> Settings:
        return self.caller.settings

    def variable(self, name: str) -> Value:
        return self.caller.variable(name)

    def fact(self, function: str) -> Value:
        return self.caller.fact(function)

    def virtual_table(self, view: View, database: str, name: str) -> VirtualTable | None:
        if is_information_schema(database) and name == self.listed.name:
            return self.listed
        return self.caller.virtual_table(view, database, name)
