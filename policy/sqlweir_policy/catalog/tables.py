"""`[tables]` entries -> tables. One whose owner is in any doubt is left out, with all that it owns."""

from collections.abc import Mapping

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.document import Via
from sqlweir_policy.catalog.findings import Findings, Key, Unusable, quoted
from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Owner, Shared, Table
from sqlweir_policy.catalog.names import Listed, Names
from sqlweir_policy.catalog.owners import LEFT_OUT, OWNER_KEYS, soundly_owned
from sqlweir_policy.catalog.schema import ColumnSchema, Schema


def resolve_tables(names: Names, schemas: Mapping[str, Schema], tenanted: bool, findings: Findings) -> dict[str, Table]:
    tables = {}
    for listed in names.listed.values():
        resolver = _Resolver(listed, names, findings)
        owner, facts = resolver.owner(tenanted), resolver.units_and_time()
        if owner and facts:
            units, time = facts
            entry = listed.entry
            tables[listed.id] = Table(
                listed.schema, listed.source, owner, entry.rows, units, time, entry.max_days, entry.freshness_seconds
            )
    return soundly_owned(tables, names, schemas, findings)


class _Resolver:
    def __init__(self, listed: Listed, names: Names, findings: Findings) -> None:
        self._listed = listed
        self._entry = listed.entry
        self._names = names
        self._findings = findings

    def owner(self, tenanted: bool) -> Owner | None:
        entry = self._entry
        for name in ("null_tenant", "tenant_format"):
            if getattr(entry, name) and entry.tenant is None:
                self._findings.fault(
                    self._key(name), 'This describes a tenant column. Add tenant = "COLUMN", or remove it.'
                )
        try:
            self._check_owner_keys(tenanted)
            if entry.tenant is not None:
                return self._by_column(entry.tenant)
            if entry.tenant_via is not None:
                return self._by_parent(entry.tenant_via)
            if entry.tenant_referenced_by is not None:
                return self._by_referrers(entry.tenant_referenced_by)
        except Unusable:
            return None
        return Shared(entry.isolated)

    def units_and_time(self) -> tuple[dict[str, str], str | None] | None:
        try:
            return self._units(), self._time()
        except Unusable:
            return None

    def _key(self, *parts: str | int) -> Key:
        return (*self._listed.key, *parts)

    def _fault(self, key: Key, problem: str) -> Unusable:
        self._findings.fault(key, problem)
        return Unusable()

    def _column(self, table: Listed, name: str, key: Key) -> ColumnSchema:
        if column := table.column(name):
            return column
        self._findings.drift(key, f"{table.lacks(name)} Correct the key or the grant. {LEFT_OUT}")
        raise Unusable

    def _check_owner_keys(self, tenanted: bool) -> None:
        named = [name for name in OWNER_KEYS if getattr(self._entry, name) not in (None, False)]
        if not tenanted and named not in ([], ["shared"]):
            raise self._fault(self._key(named[0]), 'The file says tenancy = "none". Remove one of the two keys.')
        if len(named) > 1:
            raise self._fault(self._key(), f"A table has one owner, but this gives {' and '.join(named)}. Keep one.")
        if tenanted and not named:
            if self._findings.has_fault(self._key()):
                raise Unusable  # most likely the owner's key is the one at fault
            choices = "tenant, tenant_via, tenant_referenced_by or shared = true"
            raise self._fault(self._key(), f"Say who owns the table's rows, with one of {choices}.")

    def _by_column(self, name: str) -> ByColumn:
        column = self._column(self._listed, name, self._key("tenant"))
        is_text, length = column.data_type in keys.TEXTS, column.max_length or 0
        holds_uuid = length >= 32 if is_text else column.data_type in keys.BINARIES and length == 16
        if self._entry.tenant_format and not holds_uuid:
            problem = f"{column.name} is {column.column_type}, which holds no UUID. Remove this key."
            raise self._fault(self._key("tenant_format"), problem)
        return ByColumn(column, self._entry.tenant_format, null_is_shared=self._entry.null_tenant == "shared")

    def _other_end(self, reference: str, key: Key) -> tuple[Listed, ColumnSchema]:
        table, name = self._names.split(reference, key)
        if table is None:
            if not self._findings.has_fault(key):
                self._findings.drift(key, f"The table of {quoted(reference)} is gone. Correct that first. {LEFT_OUT}")
            raise Unusable
        if table.source != self._listed.source:
            raise self._fault(key, f"{table.id} is in another source, and no statement spans two. Name an owner here.")
        return table, self._column(table, name, key)

    def _check_comparable(self, ours: ColumnSchema, theirs: ColumnSchema, key: Key) -> None:
        if keys.family(ours) is None or keys.family(ours) != keys.family(theirs):
            first, second = (f"{c.name} is {c.column_type} {c.collation or ''}".rstrip() for c in (ours, theirs))
            fix = "Ownership needs two integer, decimal, date or binary columns, or two text columns of one collation."
            raise self._fault(key, f"{first} and {second}, so one value could match the rows of two owners. {fix}")

    def _by_parent(self, via: Via) -> ByParent:
        key = self._key("tenant_via", "references")
        column = self._column(self._listed, via.column, self._key("tenant_via", "column"))
        parent, target = self._other_end(via.references, key)
        if not via.when and (sibling := keys.type_sibling(self._listed.schema, column.name, parent.schema.name)):
            self._findings.fault(
                self._key("tenant_via"),
                f'{column.name} is polymorphic: {sibling} says which table it references. Add when = "{sibling} = ..." '
                'with the value for this owner, or when = "TRUE" if it only ever references one table.',
            )
        if not keys.is_unique(parent.schema, [target.name]):
            raise self._fault(
                key,
                f"{parent.id}.{target.name} is not unique by itself, so a row could have owners in two tenants. "
                "Reference a column with a unique key of its own, or give this table a tenant column.",
            )
        self._check_comparable(column, target, key)
        if self._findings.has_fault(self._key("tenant_via")):
            raise Unusable
        return ByParent(column, parent.id, target, via.when)

    def _by_referrers(self, references: tuple[str, ...]) -> ByReferrers:
        key = self._key("tenant_referenced_by")
        primary_key = keys.primary_key(self._listed.schema)
        if len(primary_key) != 1:
            raise self._fault(key, "This needs a primary key of one column. Give the table another kind of owner.")
        if not references:
            raise self._fault(key, 'List at least one column, as "db.table.column".')
        ours = self._column(self._listed, primary_key[0], key)
        referrers = (self._referrer(reference, ours, (*key, n)) for n, reference in enumerate(references))
        return ByReferrers(ours, tuple(dict.fromkeys(referrers)))

    def _referrer(self, reference: str, ours: ColumnSchema, key: Key) -> tuple[str, ColumnSchema]:
        table, column = self._other_end(reference, key)
        self._check_comparable(ours, column, key)
        sibling = keys.type_sibling(table.schema, column.name, self._listed.schema.name)
        if sibling and not keys.mentions(table.entry.rows, sibling):
            problem = f"{table.id}.{column.name} is polymorphic: {sibling} says which table it references."
            raise self._fault(key, f"{problem} List another column, or fix {sibling} in the rows key of {table.id}.")
        return table.id, column

    def _units(self) -> dict[str, str]:
        units = {}
        for amount_name, unit_name in self._entry.units.items():
            key = self._key("units", amount_name)
            if (amount := self._listed.column(amount_name)) is None:
                continue  # `vet_omissions` tells a dropped column from a misspelt one
            if amount.data_type not in keys.NUMBERS:
                self._findings.fault(key, f'{amount.name} is no number. Write units = {{ AMOUNT = "UNIT_COLUMN" }}.')
            else:
                units[amount.name] = self._column(self._listed, unit_name, key).name
        return units

    def _time(self) -> str | None:
        if self._entry.time is None:
            if self._entry.max_days is not None:
                raise self._fault(self._key("max_days"), 'Name the column that this limits, with time = "COLUMN".')
            return None
        column = self._column(self._listed, self._entry.time, self._key("time"))
        if column.data_type not in keys.TIMES:
            problem = f"{column.name} is {column.column_type}. Name a DATE, DATETIME or TIMESTAMP column."
            raise self._fault(self._key("time"), problem)
        return column.name
