"""Finds what a policy file names in the live schemas, matching names as MySQL does."""

from collections.abc import Iterable, Iterator, Mapping

from sqlweir_policy.catalog.document import TableEntry
from sqlweir_policy.catalog.findings import Findings, Key, quoted, spell, suggestion
from sqlweir_policy.catalog.schema import SYSTEM_DATABASES, ColumnSchema, Schema, TableSchema, fold
from sqlweir_policy.errors import nearest

# Comparing a name with thousands of others is slow, and when many are missing the cause is no slip of the finger.
MAX_SUGGESTIONS = 20


class Listed:
    """A `[tables]` entry, and the table that it names."""

    def __init__(self, name: str, entry: TableEntry, source: str, schema: TableSchema) -> None:
        self.key: Key = ("tables", name)
        self.entry = entry
        self.source = source
        self.schema = schema
        self.id = schema.id
        self._columns = {fold(column.name): column for column in schema.columns}

    def column(self, name: str) -> ColumnSchema | None:
        return self._columns.get(fold(name))

    def lacks(self, name: str) -> str:
        hint = suggestion(name, (column.name for column in self.schema.columns))
        return f"{self.id} has no column {quoted(name)} that the source's account may read.{hint}"


class Names:
    def __init__(self, entries: Mapping[str, TableEntry], schemas: Mapping[str, Schema], findings: Findings) -> None:
        self._findings = findings
        self._folds = any(schema.folds_table_names for schema in schemas.values())
        self._suggestions_left = MAX_SUGGESTIONS
        self._entries: dict[str, Listed | None] = {}  # None for an entry whose table is gone
        self._live = {
            source: {self._form(table_id): table for table_id, table in schema.tables.items()}
            for source, schema in schemas.items()
        }
        for name, entry in entries.items():
            if self._form(name) in self._entries:
                findings.fault(("tables", name), "This table is listed twice: the database ignores the case of names.")
            else:
                self._entries[self._form(name)] = self._find(name, entry)
        self.listed = {listed.id: listed for listed in self._entries.values() if listed}

    def is_entry(self, name: str) -> bool:
        return self._form(name) in self._entries

    def table(self, name: str, key: Key) -> Listed | None:
        """None if the table is gone, which its own entry reports, or if it has no entry, which is a fault of `key`."""
        if not self.is_entry(name) and not self._findings.has_fault(("tables", name)):
            exists = any(self._form(name) in tables for tables in self._live.values())
            fix = "" if exists else self._suggest(name, self._entries)
            fix = fix or f" Add [{spell(('tables', name))}] with its owner."
            self._findings.fault(key, f"The table {quoted(name)} is not listed under [tables].{fix}")
        return self._entries.get(self._form(name))

    def split(self, reference: str, key: Key) -> tuple[Listed | None, str]:
        """Takes "db.table.column" apart. Each of the three may itself hold a dot."""
        if reference.count(".") < 2:
            self._findings.fault(key, f'Write {quoted(reference)} as "db.table.column".')
            return None, ""
        splits = list(_splits(reference))
        table, column = next((split for split in splits if self.is_entry(split[0])), splits[0])
        return self.table(table, key), column

    def _form(self, name: str) -> str:
        return fold(name) if self._folds else name

    def _suggest(self, name: str, known: Iterable[str]) -> str:
        self._suggestions_left -= 1
        if self._suggestions_left < 0:
            return ""
        # The database's name alone would make any two of its tables look alike.
        database, _, table = name.partition(".")
        by_table = {each.partition(".")[2]: each for each in sorted(known, key=lambda each: each.startswith(database))}
        match = nearest(table or name, by_table)
        return f" Did you mean {quoted(by_table[match])}?" if match else ""

    def _find(self, name: str, entry: TableEntry) -> Listed | None:
        key, live = ("tables", name), self._live
        source = next(iter(live)) if entry.source is None and len(live) == 1 else entry.source
        if "." not in name:
            if not self._findings.has_fault(key):
                self._findings.fault(key, f"Name the database too, as in {quoted(f'shop.{name}')}.")
        elif fold(name).partition(".")[0] in SYSTEM_DATABASES:
            self._findings.fault(key, "MySQL's own tables tell of every account and statement. Remove the entry.")
        elif source is None or source not in live:
            self._findings.fault((*key, "source"), f"Name the table's source, one of: {', '.join(live)}.")
        elif schema := live[source].get(self._form(name)):
            return Listed(name, entry, source, schema)
        else:
            fix = self._suggest(name, live[source]) or " Remove the entry, or grant the account SELECT on the table."
            self._findings.drift(key, f"The source has no such table that its account may read.{fix}")
        return None


def _splits(reference: str) -> Iterator[tuple[str, str]]:
    end = len(reference)
    while (end := reference.rfind(".", 0, end)) > 0:
        yield reference[:end], reference[end + 1 :]
