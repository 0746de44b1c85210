"""information_schema for one caller. Tables of things that a caller never sees, such as routines, are empty."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from sqlweir_policy.catalog.schema import ColumnSchema, Schema, TableSchema
from sqlweir_policy.sql.sources import Cell, Wanted
from sqlweir_policy.virtual.charsets import charsets_of
from sqlweir_policy.virtual.dictionary import INFORMATION_SCHEMA, Dictionary
from sqlweir_policy.virtual.layouts import layout
from sqlweir_policy.virtual.rows import CATALOG, ROWS_OF_TABLE, Row

_FEW_COLUMNS = 300  # describing one for the first time takes 10 microseconds


class SystemTable(Struct, frozen=True):
    name: str  # one of LAYOUTS
    dictionary: Dictionary
    upstream: Schema
    subject: str

    @property
    def columns(self) -> Sequence[ColumnSchema]:
        return layout(self.name, self.dictionary.view.folds_table_names)

    @property
    def follows_view(self) -> bool:
        return self.name in ROWS_OF_TABLE

    def few_rows(self, wanted: Wanted) -> Sequence[Sequence[Cell]] | None:
        if not self.follows_view:
            return None
        places, room = [], _FEW_COLUMNS
        for place in self._places(wanted):
            places.append(place)
            if (room := room - self.dictionary.width(*place)) < 0:
                return None
        return self._rows_at(places)

    def rows(self, wanted: Wanted) -> Sequence[Sequence[Cell]]:
        if self.name in ROWS_OF_TABLE:
            return self._rows_at(self._places(wanted))
        match self.name:
            case "SCHEMATA":
                return self._laid_out(self._schemata())
            case "TABLE_PRIVILEGES":
                return self._laid_out(self._table_privileges())
            case "USER_PRIVILEGES":
                return self._laid_out([self._privilege("USAGE")])
            case "COLLATION_CHARACTER_SET_APPLICABILITY":
                return [row[:2] for row in self.upstream.listings["COLLATIONS"]]
        return self.upstream.listings.get(self.name, ())

    def _laid_out(self, rows: Iterable[Row]) -> Sequence[Sequence[Cell]]:
        names = [column.name for column in self.columns]
        return [tuple(map(row.get, names)) for row in rows]

    def _rows_at(self, places: Iterable[tuple[str, str]]) -> Sequence[Sequence[Cell]]:
        return [row for place in places for row in self._rows_of(self.dictionary.table(*place))]

    def _rows_of(self, table: TableSchema) -> Sequence[Sequence[Cell]]:
        key, made = (self.name, table.database, table.name), self.dictionary.rows
        if key not in made:
            made[key] = self._laid_out(ROWS_OF_TABLE[self.name](table, self.dictionary))
        return made[key]

    def _places(self, wanted: Wanted) -> Iterator[tuple[str, str]]:
        databases = wanted.get("TABLE_SCHEMA", wanted.get("CONSTRAINT_SCHEMA"))
        for database in self.dictionary.databases.among(databases):
            for name in self.dictionary.names(database).among(wanted.get("TABLE_NAME")):
                yield database, name

    def _schemata(self) -> Iterator[Row]:
        for database in self.dictionary.databases:
            collation = self.dictionary.collations[database]
            yield {
                "CATALOG_NAME": CATALOG,
                "SCHEMA_NAME": database,
                "DEFAULT_CHARACTER_SET_NAME": charsets_of(self.upstream).charset_of[collation],
                "DEFAULT_COLLATION_NAME": collation,
                "DEFAULT_ENCRYPTION": "NO",
            }

    def _table_privileges(self) -> Iterator[Row]:
        for database in self.dictionary.databases:
            if database != INFORMATION_SCHEMA:
                for name in self.dictionary.names(database):
                    yield self._privilege("SELECT") | {"TABLE_SCHEMA": database, "TABLE_NAME": name}

    def _privilege(self, kind: str) -> Row:
        grantee = f"'{self.subject}'@'%'"
        return {"GRANTEE": grantee, "TABLE_CATALOG": CATALOG, "PRIVILEGE_TYPE": kind, "IS_GRANTABLE": "NO"}
