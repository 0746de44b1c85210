"""`[roles]` entries -> roles, each merged over the one that it extends."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_

from msgspec import Struct, structs

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.document import GrantEntry, RoleEntry, given
from sqlweir_policy.catalog.findings import Findings, Key, quoted, suggestion
from sqlweir_policy.catalog.model import AGGREGATE_ONLY, CONDITION_ONLY, PUBLIC, Grant, Role, Table, Use
from sqlweir_policy.catalog.names import Listed, Names
from sqlweir_policy.catalog.schema import fold

PRESETS = {"public": PUBLIC, "condition_only": CONDITION_ONLY, "aggregate_only": AGGREGATE_ONLY}
SETTINGS = ("sql", "joins", "min_group_size", "all_tenants", "purposes", "protected_per_hour")


class _Listing(Struct, frozen=True):
    """A column as a role lists it, whether or not the database still has it."""

    under: str  # a preset's key, or "uses"
    uses: Use


class _Draft(Struct, frozen=True):
    columns: Mapping[str, _Listing] = {}  # by folded name
    rows: str | None = None
    aggregate_by: tuple[str, ...] | None = None


class _Merged(Struct, frozen=True):
    role: Role  # without its grants
    budget: Budget
    drafts: Mapping[str, _Draft]  # by table id


def resolve_roles(
    entries: Mapping[str, RoleEntry], names: Names, tables: Mapping[str, Table], findings: Findings
) -> tuple[dict[str, Role], dict[str, Budget]]:
    merged: dict[str, _Merged] = {}
    for name in entries:
        lineage = _lineage(name, entries, merged, findings)
        base = merged.get(lineage[-1], _Merged(Role("", {}), Budget(), {}))
        for each in reversed(lineage):
            if each not in merged:
                base = merged[each] = _merge(each, entries[each], base, names, findings)
    roles = {name: structs.replace(merged[name].role, grants=_grants(merged[name], names, tables)) for name in entries}
    return roles, {name: merged[name].budget for name in entries}


def listed_columns(entry: GrantEntry) -> list[str]:
    """As they are written, under `uses` or a preset."""
    return [*entry.uses, *(name for preset in PRESETS for name in getattr(entry, preset) or ())]


def _lineage(
    name: str, entries: Mapping[str, RoleEntry], merged: Mapping[str, _Merged], findings: Findings
) -> list[str]:
    """A role and those that it extends, as far as the first that is already merged."""
    lineage = [name]
    while name not in merged and (base := entries[name].extends) is not None:
        key = ("roles", name, "extends")
        if base not in entries:
            findings.fault(key, f"There is no role {quoted(base)}.{suggestion(base, entries)}")
            break
        if base in lineage:
            cycle = " -> ".join([*lineage[lineage.index(base) :], base])
            findings.fault(key, f"The roles form a cycle: {cycle}. Remove one extends.")
            break
        lineage.append(name := base)
    return lineage


def _merge(name: str, entry: RoleEntry, base: _Merged, names: Names, findings: Findings) -> _Merged:
    drafts, seen = dict(base.drafts), set()
    for table, grant in entry.tables.items():
        key = ("roles", name, "tables", table)
        if not findings.has_fault(key) or "." in table:
            listed = names.table(table, key)
            if listed and listed.id in seen:
                findings.fault(key, "This table is listed twice: the database ignores the case of names.")
            elif listed:
                seen.add(listed.id)
                drafts[listed.id] = _merge_grant(grant, drafts.get(listed.id, _Draft()), listed, key, names, findings)
    for n, reference in enumerate(entry.hide):
        _hide_reference(reference, drafts, ("roles", name, "hide", n), names, findings)
    settings = {setting: getattr(entry, setting) for setting in SETTINGS if getattr(entry, setting) is not None}
    role = structs.replace(base.role, name=name, **settings)
    return _Merged(role, structs.replace(base.budget, **given(entry.budget)), drafts)


def _merge_grant(entry: GrantEntry, base: _Draft, listed: Listed, key: Key, names: Names, findings: Findings) -> _Draft:
    # A list replaces the inherited list of its key, and a column that is named anew loses its inherited place.
    replaced = {preset for preset in PRESETS if getattr(entry, preset) is not None}
    inherited = {name: listing for name, listing in base.columns.items() if listing.under not in replaced}
    draft = _Draft(
        inherited | _own_columns(entry, listed, key, findings),
        base.rows if entry.rows is None else entry.rows,
        base.aggregate_by
        if entry.aggregate_by is None
        else _aggregate_by(entry.aggregate_by, listed, (*key, "aggregate_by"), names, findings),
    )
    return _hide(entry.hide, draft, listed, (*key, "hide"), findings) if entry.hide else draft


def _own_columns(entry: GrantEntry, listed: Listed, key: Key, findings: Findings) -> dict[str, _Listing]:
    listings = [
        (name, _Listing(preset, uses)) for preset, uses in PRESETS.items() for name in getattr(entry, preset) or ()
    ]
    for name, uses in entry.uses.items():
        listings.append((name, _Listing("uses", reduce(or_, (Use[use.upper()] for use in uses), Use(0)))))
    columns: dict[str, _Listing] = {}
    for name, listing in listings:
        earlier = columns.setdefault(fold(name), listing)
        if earlier != listing:
            findings.fault((*key, listing.under), f"{quoted(name)} is also under {earlier.under}. List it once.")
        elif name == "*" and not listed.column(name):
            findings.fault((*key, listing.under), "List each column by name, so that one added later stays hidden.")
        elif not listed.column(name):
            findings.warn((*key, listing.under), f"{listed.lacks(name)} It stays hidden.")
    return columns


def _aggregate_by(
    columns: Iterable[str], listed: Listed, key: Key, names: Names, findings: Findings
) -> tuple[str, ...]:
    resolved = []
    for written in columns:
        table, name = (listed, written) if listed.column(written) or "." not in written else names.split(written, key)
        if table and (column := table.column(name)):
            resolved.append(f"{table.id}.{column.name}")
        elif table:
            findings.warn(key, table.lacks(name))
    return tuple(resolved)


def _hide(columns: Iterable[str], draft: _Draft, listed: Listed, key: Key, findings: Findings) -> _Draft:
    hidden = set()
    for name in columns:
        hidden.add(fold(name))
        if fold(name) not in draft.columns and not listed.column(name):
            # No mere warning: the column that was meant is still open.
            findings.fault(key, f"{listed.lacks(name)} Correct the name, or remove it.")
    kept = {name: listing for name, listing in draft.columns.items() if name not in hidden}
    return structs.replace(draft, columns=kept)


def _hide_reference(reference: str, drafts: dict[str, _Draft], key: Key, names: Names, findings: Findings) -> None:
    if names.is_entry(reference) or reference.count(".") < 2:
        if (table := names.table(reference, key)) and table.id in drafts:
            drafts[table.id] = structs.replace(drafts[table.id], columns={})  # its rows still bind its children
        return
    table, column = names.split(reference, key)
    if table:
        drafts[table.id] = _hide([column], drafts.get(table.id, _Draft()), table, key, findings)


def _grants(merged: _Merged, names: Names, tables: Mapping[str, Table]) -> dict[str, Grant]:
    grants = {}
    for table_id, draft in merged.drafts.items():
        if table_id in tables:
            found = ((names.listed[table_id].column(name), listing.uses) for name, listing in draft.columns.items())
            uses = {column.name: uses for column, uses in found if column and uses}
            grants[table_id] = Grant(uses, draft.rows, draft.aggregate_by)
    return grants
