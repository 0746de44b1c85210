"""What the resolvers of datasets, dimensions and metrics share."""

from collections.abc import Collection, Mapping
from typing import NoReturn

from msgspec import Struct

from sqlweir_policy.catalog.document import TermEntry
from sqlweir_policy.catalog.findings import Findings, Key, Unusable, quoted, suggestion
from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.names import Names
from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.catalog.semantics import Sensitivity, Term

MAX_ID_CHARACTERS = 64


class Lookup(Struct, frozen=True):
    names: Names
    tables: Mapping[str, Table]
    findings: Findings

    def fail(self, key: Key, problem: str) -> NoReturn:
        """A key that could not be decoded looks as if it were missing, and is not reported again."""
        if not self.findings.has_fault(key):
            self.findings.fault(key, problem)
        raise Unusable

    def table(self, name: str, key: Key) -> Table:
        listed = self.names.table(name, key)
        if listed is None or listed.id not in self.tables:
            raise Unusable
        return self.tables[listed.id]

    def column(self, table: Table, name: str, key: Key) -> ColumnSchema:
        listed = self.names.listed[table.schema.id]
        if column := listed.column(name):
            return column
        self.findings.drift(key, f"{listed.lacks(name)} Until then callers are not offered what needs it.")
        raise Unusable

    def reference(self, home: Table, written: str, key: Key) -> tuple[Table, ColumnSchema]:
        """A column of `home`, or "db.table.column"."""
        if "." not in written or self.names.listed[home.schema.id].column(written):
            return home, self.column(home, written, key)
        listed, name = self.names.split(written, key)
        if listed is None or listed.id not in self.tables:
            raise Unusable
        return self.tables[listed.id], self.column(self.tables[listed.id], name, key)

    def term(self, id_: str, entry: TermEntry, key: Key, roles: Collection[str], sensitivity: Sensitivity) -> Term:
        """`roles` are those that it may list, and with `sensitivity` what it has unless it says otherwise."""
        if not 0 < len(id_) <= MAX_ID_CHARACTERS or not id_.isprintable() or id_ != id_.strip():
            self.fail(key, f"Choose an id of 1 to {MAX_ID_CHARACTERS} visible characters, with no space at its ends.")
        for role in entry.roles or ():
            if role not in roles:
                hint = suggestion(role, roles) or f" Choose from: {', '.join(sorted(roles)) or 'none'}."
                where = "under [roles]" if len(key) == 2 else "among the dataset's roles"
                self.findings.fault((*key, "roles"), f"There is no role {quoted(role)} {where}.{hint}")
        return Term(
            id_,
            entry.name or id_.replace("_", " ").capitalize(),
            entry.description.strip(),
            frozenset(role for role in roles if entry.roles is None or role in entry.roles),
            entry.sensitivity or sensitivity,
            entry.version,
        )
