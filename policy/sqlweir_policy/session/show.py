"""Answers questions about the schema from one caller's dictionary."""

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.schema import Schema, TableSchema, quote_name
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session.commands import Listing, ShowCreate, ShowCreateDatabase, ShowGrants
from sqlweir_policy.session.listings import OF_A_DATABASE, TOPICS, Listed, relabelled
from sqlweir_policy.settings import Settings
from sqlweir_policy.virtual.charsets import charsets_of
from sqlweir_policy.virtual.ddl import Ddl
from sqlweir_policy.virtual.dictionary import INFORMATION_SCHEMA, Dictionary
from sqlweir_policy.virtual.fields import Field, Rows, field, field_of
from sqlweir_policy.virtual.information_schema import SystemTable
from sqlweir_policy.virtual.like import like
from sqlweir_policy.virtual.rows import column_keys

_NAME, _DDL = "varchar(64)", "varchar(65535)"
_CREATE_TABLE = (field("Table", _NAME), field("Create Table", _DDL))
_CREATE_DATABASE = (field("Database", _NAME), field("Create Database", _DDL))
_CREATE_VIEW = (
    field("View", _NAME),
    field("Create View", _DDL),
    field("character_set_client", _NAME),
    field("collation_connection", _NAME),
)


class Describer(Struct, frozen=True):
    dictionary: Dictionary
    upstream: Schema
    subject: str
    settings: Settings

    def listing(self, show: Listing) -> tuple[Listing, Listed]:
        """The command with its names resolved, and what it lists."""
        if show.table is not None:
            table = self._table(show.database, show.table)
            show = replace(show, database=table.database, table=table.name)
        elif show.topic in OF_A_DATABASE:
            show = replace(show, database=self._database(show.database))
            if show.database == INFORMATION_SCHEMA and show.like:
                show = replace(show, like=show.like.upper())
        source = SystemTable(TOPICS[show.topic][0], self.dictionary, self.upstream, self.subject)
        return show, relabelled(source, show)

    def create_table(self, show: ShowCreate) -> Rows:
        table = self._table(show.database, show.table)
        if table.view:
            return Rows(_CREATE_VIEW, [(table.name, self._ddl.view(table), "utf8mb4", "utf8mb4_0900_ai_ci")])
        if show.kind == "VIEW":
            raise Refusal(Reason.SQL_ERROR, f"'{table.id}' is not a view. Use SHOW CREATE TABLE.", 1347, "HY000")
        return Rows(_CREATE_TABLE, [(show.table, self._ddl.table(table))])

    def create_database(self, show: ShowCreateDatabase) -> Rows:
        name = self._database(show.database)
        ddl = self._ddl.database(name, self.dictionary.collations[name], if_not_exists=show.if_not_exists)
        return Rows(_CREATE_DATABASE, [(name, ddl)])

    def grants(self, show: ShowGrants) -> Rows:
        if show.user not in (None, self.subject):
            raise Refusal(Reason.UNSUPPORTED, "Only your own grants can be shown. Send SHOW GRANTS without FOR.")
        grants = ["USAGE ON *.*"] + [
            f"SELECT ON {quote_name(database)}.{quote_name(name)}"
            for database in self.dictionary.databases
            if database != INFORMATION_SCHEMA
            for name in self.dictionary.names(database)
        ]
        rows = [(f"GRANT {grant} TO {quote_name(self.subject)}@`%`",) for grant in grants]
        return Rows((field(f"Grants for {self.subject}@%", "varchar(1024)"),), rows)

    def field_list(self, name: str, wildcard: str) -> tuple[Field, ...]:
        table = self._table(None, name)
        keys, matches = column_keys(table), like(wildcard or "%", ignore_case=True)
        return tuple(
            replace(
                field_of(column, keys.get(column.name, "")),
                database=table.database,
                table=table.name,
                default=None if "DEFAULT_GENERATED" in column.extra else column.default,
            )
            for column in table.columns
            if matches(column.name)
        )

    @property
    def _ddl(self) -> Ddl:
        return Ddl(charsets_of(self.upstream), ansi_quotes=self.settings.has_mode("ANSI_QUOTES"))

    def _database(self, name: str | None) -> str:
        name = self.settings.database if name is None else name
        if name is None:
            advice = "No database is selected. Send USE first, or name the database; SHOW DATABASES lists yours."
            raise Refusal(Reason.UNKNOWN_TABLE, advice, 1046, "3D000")
        return self.dictionary.database(name)

    def _table(self, database: str | None, name: str) -> TableSchema:
        return self.dictionary.table(self._database(database), name)
