"""Warnings about a policy that is valid, but perhaps slow or more open than was meant."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sqlweir_policy.authoring.references import find_references
from sqlweir_policy.authoring.vet import consulted_tables, unmet_rules
from sqlweir_policy.authoring.words import looks_personal
from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.findings import Findings, Key
from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Shared, Table
from sqlweir_policy.catalog.owners import tenant_column_names
from sqlweir_policy.catalog.schema import beneath, fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.sql.scope import row_rules

Advice = Iterator[tuple[Key, str]]  # the key is relative to the table's entry


def advise(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    adviser = _Adviser(catalog)
    for table_id, table in catalog.tables.items():
        for key, problem in (*adviser.on_owner(table), *adviser.on_view(table)):
            findings.warn(("tables", table_id, *key), problem)
    ruled = {
        name: [table_id for table_id in consulted_tables(role, catalog) if row_rules(catalog.tables[table_id], role)]
        for name, role in catalog.roles.items()
    }
    for name, user in policy.users.items():
        if user.role in ruled and not user.revoked:
            for table_id, value in unmet_rules(principal_of(name, user), ruled[user.role], catalog):
                problem = f"A row rule of {table_id} names {value}, which this user lacks or has in another type."
                findings.warn(("users", name), f"{problem} Their queries of it are refused until you set it.")


def some(names: Iterable[str], limit: int = 4) -> str:
    listed = sorted(set(names))
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


class _Adviser:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tenant_columns = tenant_column_names(catalog.tables)
        owned = {table_id for table_id, table in catalog.tables.items() if table.owner != Shared()}
        links = [(edge.child, edge.child_columns, edge.parent) for edge in catalog.edges]
        if owned and len(owned) < len(catalog.tables):
            implied = find_references(table.schema for table in catalog.tables.values()).values()
            links += [(each.child, each.columns, each.parent) for found in implied for each in found if each.certain]
        self._owned_referrers, self._owned_parents = defaultdict(set), defaultdict(set)
        for child, columns, parent in links:
            if child in owned:
                self._owned_referrers[parent].add(f"{child}.{columns[-1]}")
            if parent in owned:
                self._owned_parents[child].add(parent)

    def on_owner(self, table: Table) -> Advice:
        match table.owner:
            case Shared(isolated=False):
                yield from self._on_shared(table)
            case ByColumn(column=column):
                yield from _on_index(table, column.name, ("tenant",))
                sibling = keys.type_sibling(table.schema, column.name)
                own_key = keys.primary_key(table.schema) == (column.name,)
                if sibling and not own_key and not keys.mentions(table.rows, sibling):
                    problem = f"{column.name} looks polymorphic. If {sibling} changes what it means"
                    yield ("tenant",), f'{problem}, add rows = "{sibling} = ...".'
            case ByParent(column=column, parent=parent):
                yield from _on_index(table, column.name, ("tenant_via",))
                yield from self._on_shared_owner(parent, ("tenant_via",))
            case ByReferrers(referrers=referrers):
                for referrer, column in referrers:
                    yield from _on_index(self._catalog.tables[referrer], column.name, ("tenant_referenced_by",))
                    yield from self._on_shared_owner(referrer, ("tenant_referenced_by",))

    def _on_shared_owner(self, owner: str, key: Key) -> Advice:
        if self._catalog.tables[owner].owner == Shared():
            yield key, f"{owner} is shared, so every tenant sees the rows that it owns."

    def _on_shared(self, table: Table) -> Advice:
        schema, key = table.schema, ("shared",)
        if column := next((c.name for c in schema.columns if fold(c.name) in self._tenant_columns), None):
            yield key, f'Every tenant sees all rows, yet the table has {column}. Did you mean tenant = "{column}"?'
        elif parents := self._owned_parents[schema.id]:
            yield key, f"Every tenant sees all rows, yet they reference {some(parents)}. Did you mean tenant_via?"
        elif (referrers := self._owned_referrers[schema.id]) and looks_personal(schema):
            problem = f"Every tenant sees all rows, yet they look personal and are referenced by {some(referrers)}."
            yield key, f"{problem} Did you mean tenant_referenced_by?"

    def on_view(self, table: Table) -> Advice:
        if table.schema.view is None:
            return
        if table.schema.view.definer_rights:
            problem = (
                "This view is SQL SECURITY DEFINER: it reads with its definer's rights, beyond the account's grants."
            )
            yield (), f"{problem} Make sure that it shows nothing that this file hides, or make it INVOKER."
        if None in beneath(table.schema.id, self._catalog.schemas[table.source]):
            problem = (
                "It cannot be told what this view reads: it calls a stored function, or the account lacks a grant."
            )
            yield (), f"{problem} Queries need SHOW VIEW on it, and SELECT on a column of each table beneath it."


def _on_index(table: Table, column: str, key: Key) -> Advice:
    if not table.schema.view and not keys.starts_index(table.schema, column):
        problem = f"{table.schema.id}.{column} starts no index, so finding one tenant's rows can read the whole table."
        yield key, f"{problem} Add an index that starts with it."
