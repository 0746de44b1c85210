"""Reads a source's live schema. It blocks, so a running proxy does it in a thread."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pymysql
from msgspec import Struct

from sqlweir_policy.catalog.findings import Findings, PolicyError
from sqlweir_policy.catalog.schema import Schema
from sqlweir_proxy.settings import SettingError, Source
from sqlweir_proxy.upstream.fitness import unfitness
from sqlweir_proxy.upstream.introspect import read_schema
from sqlweir_proxy.upstream.marks import Mark, mark_of, mark_statement

SCHEMA_TIMEOUT_SECONDS = 60
_GLANCE_SECONDS = 0.5


class SchemaReading(Struct, frozen=True):
    """A source's schema, and the checksum that these databases had just before it was read."""

    schema: Schema
    databases: tuple[str, ...]
    mark: Mark


def read_source(source: Source, databases: list[str], findings: Findings) -> SchemaReading:
    """An unfit server or account is noted in `findings`."""
    with connected(source, findings) as connection:
        for problem in unfitness(connection, databases):
            findings.fault(("sources", source.name, "url"), problem)
        watched = set(databases)
        while True:
            mark, schema = _mark(connection, watched), read_schema(connection, databases)
            found = {table.database for table in schema.tables.values()}  # views lead to further ones
            if found <= watched:
                return SchemaReading(schema, tuple(sorted(watched)), mark)
            watched |= found


def reading_if_unchanged(source: Source, databases: list[str], reading: SchemaReading) -> SchemaReading | None:
    """A database that is away must not hold up a reload, which may be revoking someone. Drift is noticed later."""
    if not set(databases) <= set(reading.databases):
        return None
    with suppress(SettingError, pymysql.MySQLError), source.connect(_GLANCE_SECONDS) as connection:
        return reading if _mark(connection, reading.databases) == reading.mark else None
    return reading


def databases_of(tables: Iterable[str]) -> list[str]:
    """The databases that these "database.table" names may mean: one with several dots could be split at any."""
    return sorted({name[:at] for name in tables for at, letter in enumerate(name) if letter == "."})


@contextmanager
def connected(source: Source, findings: Findings) -> Iterator["pymysql.Connection[pymysql.cursors.Cursor]"]:
    """Any failure of the connection ends in a `PolicyError` that names the source."""
    key = ("sources", source.name)
    try:
        with source.connect(SCHEMA_TIMEOUT_SECONDS) as connection:
            yield connection
        return
    except SettingError as error:
        findings.fault((*key, error.key), error.problem)
    except pymysql.MySQLError as error:
        findings.fault(key, f"Reading the schema from {source.address} failed: {error.args[-1]}")
    raise PolicyError(findings)


def _mark(connection: "pymysql.Connection[pymysql.cursors.Cursor]", databases: Iterable[str]) -> Mark:
    with connection.cursor() as cursor:
        cursor.execute(mark_statement(databases))
        return mark_of(cursor.fetchall()[0])
