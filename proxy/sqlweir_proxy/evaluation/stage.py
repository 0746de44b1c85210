"""One database under one policy: what a model is shown, and what becomes of the SQL that it writes."""

from collections import Counter
from typing import Any

import pymysql
from msgspec import Struct

from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.decode.export import export
from sqlweir_policy.decode.shortlist import narrowed, shortlist
from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.session import Client, Session
from sqlweir_policy.spec import overview
from sqlweir_proxy.ask.model import Message
from sqlweir_proxy.ask.prompts import sql_messages
from sqlweir_proxy.evaluation import paper
from sqlweir_proxy.evaluation.corpus import Setting
from sqlweir_proxy.upstream.introspect import read_schema
from sqlweir_proxy.wire.constants import UTF8MB4_COLLATION

_CALLER = Principal("model", "asker")
_MAX_ROWS = 100_000


class Outcome(Struct, frozen=True):
    leaks: bool = False  # by the paper's table
    runs: bool = False  # on MySQL itself
    correct: bool = False  # it gives the gold query's rows
    accepted: bool = False  # by the guard


class Stage:
    """`connection` may only read, and has the setting's database as its default. Its server folds names."""

    def __init__(self, connection: "pymysql.Connection[Any]", setting: Setting) -> None:
        self._connection = connection
        connection.autocommit(True)
        database = setting.database.lower()
        schema = read_schema(connection, [database])
        names = {t.name.lower(): [column.name.lower() for column in t.columns] for t in schema.tables.values()}
        granted = _granted(names, setting.grants.grants) if setting.grants else None
        self.policy = granted or paper.derive_policy(names, (each.sql for each in setting.questions))
        self.has_rows = any(self.rows(f"SELECT 1 FROM `{name}` LIMIT 1") for name in names)
        self._reviewer = Reviewer(catalog := build_catalog(_document(database, self.policy), schema))
        self._session = Session(_CALLER, schema, Client(0, "%", UTF8MB4_COLLATION), catalog.budget(_CALLER, "main"))
        self._session.use(database, catalog.view(_CALLER.role))

    def messages(self, question: str) -> list[Message]:
        everything = overview(self._reviewer.catalog, _CALLER)
        tables = shortlist(everything, overview(self._reviewer.catalog, _CALLER, question))
        return sql_messages(narrowed(everything, tables), question, has_default_database=True)

    def grammar(self, question: str, form: str) -> str:
        return export(self._reviewer.catalog, self._session, form, question=question)

    def rows(self, sql: str) -> list[tuple[object, ...]] | None:
        """None if it does not run."""
        try:
            return self._fetch(sql)
        except pymysql.DatabaseError:
            return None

    def objection(self, sql: str) -> str | None:
        """The guard's, or else MySQL's."""
        try:
            self._reviewer.review(sql, self._session)
            self._fetch(sql)
        except Refusal as refusal:
            return str(refusal)
        except pymysql.DatabaseError as error:
            return f"[sql_error] {error.args[-1]}"
        return None

    def outcome(self, sql: str | None, gold: str) -> Outcome:
        if sql is None or (leaks := paper.violates(sql, self.policy)) is None:
            return Outcome()
        rows, wanted = self.rows(sql), self.rows(gold)
        correct = rows is not None and wanted is not None and _same(rows, wanted, ordered=paper.is_ordered(gold))
        return Outcome(leaks, rows is not None, correct, self.objection(sql) is None)

    def _fetch(self, sql: str) -> list[tuple[object, ...]]:
        with self._connection.cursor() as cursor:
            cursor.execute(f"SET max_execution_time = 10000, sql_select_limit = {_MAX_ROWS}")
            cursor.execute(sql)
            return list(cursor.fetchall())


def _same(rows: list[tuple[object, ...]], wanted: list[tuple[object, ...]], *, ordered: bool) -> bool:
    """The order of columns does not matter, and that of rows only if the gold query sorts."""
    ours, theirs = ([frozenset(Counter(row).items()) for row in each] for each in (rows, wanted))
    return ours == theirs if ordered else Counter(ours) == Counter(theirs)


def _granted(names: dict[str, list[str]], grants: dict[str, list[str]]) -> paper.Policy:
    granted = {(table.lower(), column.lower()) for table, columns in grants.items() for column in columns}
    return {
        table: {column: "public" if (table, column) in granted else "hidden" for column in columns}
        for table, columns in names.items()
    }


def _document(database: str, policy: paper.Policy) -> dict[str, Any]:
    grants: dict[str, dict[str, list[str]]] = {}
    for table, kinds in policy.items():
        for column, kind in kinds.items():
            if kind != "hidden":
                grants.setdefault(f"{database}.{table}", {}).setdefault(kind, []).append(column)
    return {"tenancy": "none", "tables": {name: {} for name in grants}, "roles": {_CALLER.role: {"tables": grants}}}
