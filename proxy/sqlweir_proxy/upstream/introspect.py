"""Reads the physical schema in a few bulk queries. It needs no more than the column grants that the proxy reads by."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

from msgspec import structs
from pymysql import ProgrammingError

from sqlweir_policy.catalog.schema import (
    MULTI_VALUED,
    SOMETIMES_RESERVED,
    SYSTEM_DATABASES,
    CheckSchema,
    ColumnSchema,
    ForeignKeySchema,
    IndexSchema,
    Schema,
    TableSchema,
    ViewSchema,
    fold,
)

if TYPE_CHECKING:
    from pymysql import Connection

LISTINGS = ("CHARACTER_SETS", "COLLATIONS", "ENGINES", "KEYWORDS")

Row = tuple[Any, ...]
Name = tuple[str, str]  # a database and a table

# Each selects the database and the table first. None asks for statistics, which would open every table.
_TABLES = """SELECT table_schema, table_name, engine, table_collation, table_comment, row_format
    FROM information_schema.tables"""
_COLUMNS = """SELECT table_schema, table_name, ordinal_position, column_name, data_type, column_type, is_nullable,
    character_set_name, collation_name, character_maximum_length, numeric_precision, numeric_scale, datetime_precision,
    column_default, extra, column_comment, character_octet_length, generation_expression, srs_id
    FROM information_schema.columns"""
_INDEXES = """SELECT table_schema, table_name, index_name, seq_in_index, column_name, non_unique, index_type, sub_part,
    collation, is_visible, index_comment, expression FROM information_schema.statistics"""
_KEY_COLUMNS = """SELECT table_schema, table_name, constraint_name, ordinal_position, column_name,
    referenced_table_schema, referenced_table_name, referenced_column_name FROM information_schema.key_column_usage"""
_KEY_RULES = """SELECT constraint_schema, table_name, constraint_name, update_rule, delete_rule, unique_constraint_name
    FROM information_schema.referential_constraints"""
_CHECKS = """SELECT table_schema, table_name, constraint_name, check_clause, enforced
    FROM information_schema.table_constraints JOIN information_schema.check_constraints
    USING (constraint_schema, constraint_name)"""
_VIEWS = """SELECT table_schema, table_name, view_definition, security_type, collation_connection
    FROM information_schema.views"""

# MySQL stores a view in a normal form: keywords in lower case, every name quoted, every table with its database.
_NAME = r"`(?:[^`]|``)++`"
_TOKEN = re.compile(rf"{_NAME}(?:\.{_NAME})*+\(?|'(?:[^'\\]|\\.)*+'|\w+|\S", re.DOTALL)
_PLAIN_ITEM = rf"(?:{_NAME}\.){{1,2}}({_NAME}) AS {_NAME}"
_PLAIN_VIEW = re.compile(rf"select (?P<items>(?:{_PLAIN_ITEM},?)++) from {_NAME}\.{_NAME}(?: {_NAME})?")


def read_schema(connection: "Connection[Any]", databases: Iterable[str]) -> Schema:
    variables: dict[str, str] = dict(_rows(connection, "SHOW GLOBAL VARIABLES"))
    listings = {name: tuple(_rows(connection, f"SELECT * FROM information_schema.{name}")) for name in LISTINGS}
    reserved = frozenset(word for word in SOMETIMES_RESERVED if _is_reserved(connection, word))
    return Schema(read_tables(connection, databases), variables, listings, reserved)


def _is_reserved(connection: "Connection[Any]", word: str) -> bool:
    try:
        _rows(connection, f"SELECT 1 AS {word}")
    except ProgrammingError:
        return True
    return False


def read_tables(connection: "Connection[Any]", databases: Iterable[str]) -> dict[str, TableSchema]:
    """The tables of these databases that the account may read, and those of the databases that their views read."""
    tables: dict[Name, TableSchema] = {}
    definitions: dict[Name, str] = {}
    done: set[str] = set()
    wanted = set(databases)
    while wanted:
        reading = _Reading(connection, wanted)
        tables |= reading.tables()
        definitions |= reading.definitions
        done |= wanted
        wanted = {database for text in reading.definitions.values() for database, _ in _reads(text) or ()} - done
    for name, definition in definitions.items():
        tables[name] = _with_plain_columns(tables[name], definition, tables)
    # "a.b"."c" and "a"."b.c" have one id. A policy could not say which it means, so neither exists.
    ids = Counter(table.id for table in tables.values())
    return {table.id: table for _, table in sorted(tables.items()) if ids[table.id] == 1}


def user_databases(connection: "Connection[Any]") -> list[str]:
    return [name for (name,) in _rows(connection, "SHOW DATABASES") if name not in SYSTEM_DATABASES]


def _rows(connection: "Connection[Any]", sql: str, *parameters: object) -> list[Row]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        rows = cursor.fetchall()
    # Some versions describe columns in binary strings.
    return [tuple(v.decode(errors="replace") if isinstance(v, bytes) else v for v in row) for row in rows]


class _Reading:
    def __init__(self, connection: "Connection[Any]", databases: Collection[str]) -> None:
        self._connection = connection
        self._databases = sorted(databases)
        self._tables = self._by_table(_TABLES)
        self._columns = self._by_table(_COLUMNS)
        self._indexes = self._by_table(_INDEXES)
        self._key_columns = self._by_table(_KEY_COLUMNS)
        self._key_rules = self._by_table(_KEY_RULES, "constraint_schema")
        self._checks = self._by_table(_CHECKS, "constraint_type = 'CHECK' AND table_schema")
        self._collations: dict[str, str] = dict(
            _rows(connection, "SELECT schema_name, default_collation_name FROM information_schema.schemata")
        )
        self._views = self._by_table(_VIEWS)
        self._names = [name for name in self._tables if name in self._columns]
        self.definitions: dict[Name, str] = {n: self._views[n][0][0] or "" for n in self._names if n in self._views}

    def _by_table(self, select: str, condition: str = "table_schema") -> dict[Name, list[Row]]:
        grouped = defaultdict(list)
        for row in _rows(self._connection, f"{select} WHERE {condition} IN %s", self._databases):
            grouped[row[:2]].append(row[2:])
        return {name: sorted(rows, key=lambda row: row[:2]) for name, rows in grouped.items()}

    def tables(self) -> dict[Name, TableSchema]:
        return {name: self._table(name) for name in self._names}

    def _table(self, name: Name) -> TableSchema:
        engine, collation, comment, row_format = self._tables[name][0]
        view = None
        if name in self._views:
            reads = _reads(self.definitions[name])
            ids = None if reads is None else tuple(sorted(f"{database}.{table}" for database, table in reads))
            _, security, made_in = self._views[name][0]
            view = ViewSchema(ids, security == "DEFINER", self.definitions[name], made_in)
        return TableSchema(
            *name,
            columns=tuple(_column(row, in_view=view is not None) for row in self._columns[name]),
            indexes=tuple(_indexes(self._indexes.get(name, []))),
            foreign_keys=tuple(self._foreign_keys(name)),
            view=view,
            engine=engine,
            collation=collation,
            comment="" if view else comment or "",
            checks=tuple(CheckSchema(key, clause, on == "YES") for key, clause, on in self._checks.get(name, [])),
            database_collation=self._collations.get(name[0]),
            row_format=row_format,
        )

    def _foreign_keys(self, name: Name) -> Iterator[ForeignKeySchema]:
        rules = {row[0]: row[1:] for row in self._key_rules.get(name, [])}
        for key, group in groupby(self._key_columns.get(name, []), lambda row: row[0]):
            parts = [row for row in group if row[4] is not None]
            if not parts or key not in rules:
                continue
            _, positions, columns, databases, tables, targets = zip(*parts, strict=True)
            on_update, on_delete, target_index = rules[key]
            # A column that the account may not read is missing from its key, and half a key is a wrong join.
            whole = sum(row[0] == target_index for row in self._indexes.get((databases[0], tables[0]), []))
            if positions[-1] == len(parts) and (len(parts) >= whole or not self._goes_on_unseen(name, columns)):
                yield ForeignKeySchema(key, columns, f"{databases[0]}.{tables[0]}", targets, on_update, on_delete)

    def _goes_on_unseen(self, name: Name, columns: tuple[str, ...]) -> bool:
        """Whether an index that starts with these columns continues with one that the account may not read."""
        readable = {row[1] for row in self._columns[name]}
        return any(
            index.columns[: len(columns)] == columns and not readable.issuperset(index.columns[: len(columns) + 1])
            for index in _indexes(self._indexes.get(name, []))
        )


def _column(row: Row, *, in_view: bool) -> ColumnSchema:
    _, name, data_type, column_type, nullable, charset, collation, length, precision, scale, digits, *rest = row
    default, extra, comment, octet_length, generation, srs_id = rest
    return ColumnSchema(
        name,
        data_type,
        column_type,
        nullable=nullable == "YES",
        charset=charset,
        collation=collation,
        max_length=length,
        precision=precision,
        scale=scale,
        datetime_precision=digits,
        default=default,
        extra=extra or "",
        comment=comment or "",
        computed=in_view or "VIRTUAL GENERATED" in (extra or ""),
        octet_length=octet_length,
        generation=generation or "",
        srs_id=srs_id,
    )


def _indexes(rows: list[Row]) -> Iterator[IndexSchema]:
    primary_first = sorted(rows, key=lambda row: row[0] != "PRIMARY")
    for name, parts in groupby(primary_first, lambda row: row[0]):
        _, _, columns, non_unique, kinds, prefixes, orders, visible, comments, expressions = zip(*parts, strict=True)
        unique, descending = not int(non_unique[0]), tuple(order == "D" for order in orders)
        kind = MULTI_VALUED if any((each or "").endswith(" array)") for each in expressions) else kinds[0]
        yield IndexSchema(name, columns, unique, kind, prefixes, descending, comments[0], visible[0] == "YES")


def _unquote(name: str) -> str:
    return name[1:-1].replace("``", "`")


def _reads(definition: str) -> set[Name] | None:
    """What a view reads. VIEW_TABLE_USAGE is no help: it silently leaves out what the account may not read."""
    if not definition:
        return None  # the account lacks SHOW VIEW
    reads = set()
    selects = [False]  # for each open parenthesis, whether it holds a query: EXTRACT and TRIM have a FROM too
    expects_table = False
    for token in _TOKEN.findall(definition):
        if token[0] == "`" and token[-1] == "(":
            return None  # a stored function may read anything
        if token == "(":
            selects.append(False)
            continue
        if token == ")" and len(selects) > 1:
            selects.pop()
        selects[-1] |= token == "select"
        if expects_table and token[0] == "`" and len(parts := re.findall(_NAME, token)) == 2:
            reads.add((_unquote(parts[0]), _unquote(parts[1])))
        expects_table = token in ("join", "straight_join") or (token == "from" and selects[-1])
    return reads


def _with_plain_columns(view: TableSchema, definition: str, tables: Mapping[Name, TableSchema]) -> TableSchema:
    """Only a bare projection of one base table is known to run no expression, in its conditions either."""
    plain = _PLAIN_VIEW.fullmatch(definition)
    base = tables.get(next(iter(_reads(definition) or ()), ("", ""))) if plain else None
    if not plain or not base or base.view:
        return view
    origins = [fold(_unquote(name)) for name in re.findall(_PLAIN_ITEM, plain["items"])]
    if len(origins) != len(view.columns):
        return view  # the account sees only some columns, so they cannot be paired with the items
    stored = {fold(column.name) for column in base.columns if not column.computed}
    pairs = zip(view.columns, origins, strict=True)
    return structs.replace(
        view, columns=tuple(structs.replace(c, computed=origin not in stored) for c, origin in pairs)
    )
