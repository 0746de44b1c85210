"""Copies one of Spider's SQLite databases into MySQL."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import groupby, product
from pathlib import Path

import pymysql

from sqlweir_policy.catalog.schema import quote_name
from sqlweir_proxy.demo.launcher import MySQL

_LONGEST_KEY = 190  # characters


def copy_sqlite(path: Path, mysql: MySQL, database: str) -> None:
    """SQLite enforces neither types nor all keys. So values decide the types, and a key is kept if MySQL takes it."""
    with (
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as source,
        mysql.connect() as target,
        target.cursor() as cursor,
    ):
        source.text_factory = lambda data: data.decode(errors="replace")
        cursor.execute(f"CREATE DATABASE {quote_name(database)}")
        target.select_db(database)
        listed = source.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite_%'")
        tables = [name for (name,) in listed]
        for table in tables:
            declared = source.execute("SELECT name, type FROM pragma_table_info(?)", [table]).fetchall()
            rows = source.execute(f"SELECT * FROM {quote_name(table)}").fetchall()
            columns = (
                f"{quote_name(name)} {_type(kind, [r[at] for r in rows])}" for at, (name, kind) in enumerate(declared)
            )
            cursor.execute(f"CREATE TABLE {quote_name(table)} ({', '.join(columns)})")
            slots = ", ".join(["%s"] * len(declared))
            cursor.executemany(f"INSERT INTO {quote_name(table).replace('%', '%%')} VALUES ({slots})", rows)
        cursor.execute("SET foreign_key_checks = 0")
        for keys, table in product((_primary_keys, _foreign_keys), tables):
            for key in keys(source, table):
                with suppress(pymysql.DatabaseError):
                    cursor.execute(f"ALTER TABLE {quote_name(table)} ADD {key}")


def _type(declared: str, values: Sequence[object]) -> str:
    kinds = {type(value) for value in values if value is not None} or {int if "int" in declared.lower() else str}
    if kinds <= {int, float}:
        return "BIGINT" if kinds == {int} else "DOUBLE"
    if bytes in kinds:
        return "LONGBLOB"
    longest = max((len(str(value)) for value in values), default=1)
    return f"VARCHAR({max(longest, 1)})" if longest <= _LONGEST_KEY else "LONGTEXT"


def _primary_key(source: sqlite3.Connection, table: str) -> str:
    names = source.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])
    return ", ".join(quote_name(name) for (name,) in names)


def _primary_keys(source: sqlite3.Connection, table: str) -> Iterator[str]:
    if columns := _primary_key(source, table):
        yield f"PRIMARY KEY ({columns})"


def _foreign_keys(source: sqlite3.Connection, table: str) -> Iterator[str]:
    parts = source.execute('SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq', [table])
    for (_, parent), key in groupby(parts.fetchall(), lambda part: part[:2]):
        ours, theirs = zip(*(part[2:] for part in key), strict=True)
        target = _primary_key(source, parent) if None in theirs else ", ".join(map(quote_name, theirs))
        yield f"FOREIGN KEY ({', '.join(map(quote_name, ours))}) REFERENCES {quote_name(parent)} ({target})"
