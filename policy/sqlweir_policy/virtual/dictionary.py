"""The databases and tables that exist for one role, each described once."""

import re
from collections.abc import Iterable, Iterator, Sequence

from sqlweir_policy.catalog.schema import TableSchema, ViewSchema, fold
from sqlweir_policy.catalog.view import View, kept_with_view
from sqlweir_policy.errors import Reason, Refusal, nearest
from sqlweir_policy.sql.sources import Cell, Like
from sqlweir_policy.virtual.layouts import LAYOUTS, layout
from sqlweir_policy.virtual.like import like
from sqlweir_policy.virtual.redact import redact

INFORMATION_SCHEMA = "information_schema"
_PLAIN_PATTERN = re.compile(r"(?:[^%_\\]|\\[%_]){1,64}")  # without a wildcard


def is_information_schema(database: str) -> bool:
    return database.isascii() and database.lower() == INFORMATION_SCHEMA


class Names:
    """Names of databases or tables, in MySQL's order."""

    def __init__(self, names: Iterable[str], view: View) -> None:
        self._names = sorted(names, key=view.table_key)
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(self._names):
            self._positions.setdefault(_loose(name), []).append(position)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def among(self, wanted: Iterable[str] | Like | None) -> list[str]:
        """At least those that MySQL finds equal to a wanted one, or like it. None wants them all."""
        if wanted is None:
            return self._names
        if isinstance(wanted, Like) and _PLAIN_PATTERN.fullmatch(wanted.pattern):
            wanted = [wanted.pattern.replace("\\", "")]
        if isinstance(wanted, Like):
            matches = like(wanted.pattern, ignore_case=True)
            return [name for name in self._names if not name.isascii() or matches(name)]
        positions = {position for name in wanted for position in self._positions.get(_loose(name), ())}
        return [self._names[position] for position in sorted(positions)]


def _loose(name: str) -> str:
    return fold(name).rstrip(" ")


class Dictionary:
    def __init__(self, view: View) -> None:
        self.view = view
        self.collations = {INFORMATION_SCHEMA: "utf8mb3_general_ci"}  # by database
        names = {INFORMATION_SCHEMA: list(LAYOUTS)}
        for visible in view.tables.values():
            schema = visible.table.schema
            self.collations[schema.database] = schema.database_collation or "utf8mb4_0900_ai_ci"
            names.setdefault(schema.database, []).append(schema.name)
        self.databases = Names(names, view)
        self._names = {database: Names(tables, view) for database, tables in names.items()}
        self._described: dict[tuple[str, str], TableSchema] = {}
        # The rows that describe a table, by the name of information_schema's table and then its own database and name.
        self.rows: dict[tuple[str, str, str], Sequence[Sequence[Cell]]] = {}

    def database(self, name: str) -> str:
        """The database's own spelling of `name`. A hidden one is refused in the same words as an absent one."""
        if is_information_schema(name):
            return INFORMATION_SCHEMA
        for database in self.databases.among([name]):
            if self.view.table_key(database) == self.view.table_key(name):
                return database
        advice = _suggestion(name, self.databases) or "SHOW DATABASES lists yours."
        raise Refusal(Reason.UNKNOWN_TABLE, f"Unknown database '{name[:64]}'. {advice}", 1049, "42000")

    def names(self, database: str) -> Names:
        return self._names[database]

    def width(self, database: str, name: str) -> int:
        """The number of columns of one of `names`, without describing it."""
        visible = self.view.table(database, name)
        return len(visible.table.schema.columns if visible else layout(name))

    def table(self, database: str, name: str) -> TableSchema:
        """`database` is one of `databases`."""
        if described := self._described.get((database, name)):
            return described
        if database == INFORMATION_SCHEMA and name.isascii() and name.upper() in LAYOUTS:
            columns = layout(name.upper(), self.view.folds_table_names)
            described = TableSchema(database, name.upper(), columns, view=ViewSchema(None, True), engine=None)
        elif visible := self.view.table(database, name):
            described = redact(self.view, visible)
        else:
            advice = _suggestion(name, self._names[database]) or "SHOW TABLES lists yours."
            raise Refusal(Reason.UNKNOWN_TABLE, f"Table '{database}.{name[:64]}' doesn't exist. {advice}")
        self._described[database, described.name] = described
        return described


@kept_with_view
def dictionary_of(view: View) -> Dictionary:
    return Dictionary(view.twin())


def _suggestion(name: str, known: Names) -> str | None:
    similar = nearest(name, known)
    return similar and f"Did you mean '{similar}'?"
