"""Faults for what a file leaves out, where serving it all the same would show too much or add up wrongly."""

from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.findings import Findings, Key, quoted, suggestion
from sqlweir_policy.catalog.model import Role, Table
from sqlweir_policy.catalog.owners import with_owners
from sqlweir_policy.catalog.roles import listed_columns
from sqlweir_policy.catalog.schema import beneath, fold
from sqlweir_policy.catalog.snapshot import Catalog


def vet_omissions(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    for table in catalog.tables.values():
        if table.schema.view:
            _vet_view(table, catalog, findings)
    _vet_units(policy, catalog, findings)


def _vet_view(view: Table, catalog: Catalog, findings: Findings) -> None:
    """The row rules of the tables beneath a view do not bind it, so it would be a way around them."""
    view_id, tables = view.schema.id, catalog.tables
    reads = with_owners(filter(None, beneath(view_id, catalog.schemas[view.source])), tables)
    around = sorted(set(reads) - set(with_owners([view_id], tables)))

    def demand(key: Key, ruled: list[str]) -> None:
        problem = f"The rows key of {', '.join(ruled)} does not bind this view, which would show what that hides."
        findings.fault(key, f'{problem} Add rows here, or rows = "TRUE" if the view may show all that it has.')

    if not view.rows and (ruled := [read for read in around if _restricts(tables[read].rows)]):
        demand(("tables", view_id), ruled)
    for role in catalog.roles.values():
        is_open = view_id in role.grants and role.grants[view_id].uses and not _rule(role, view_id)
        if is_open and (ruled := [read for read in around if _restricts(_rule(role, read))]):
            demand(("roles", role.name, "tables", view_id), ruled)


def _rule(role: Role, table_id: str) -> str | None:
    grant = role.grants.get(table_id)
    return grant.rows if grant else None


def _restricts(rule: str | None) -> bool:
    return rule is not None and rule.strip().upper() != "TRUE"


def _vet_units(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    """An amount that a role lists has been dropped. Any other may be misspelt, and the real one be summed freely."""
    folded = {fold(table_id): table for table_id, table in catalog.tables.items()}
    for name, entry in policy.tables.items():
        if entry.units and (table := catalog.tables.get(name) or folded.get(fold(name))):
            columns = [column.name for column in table.schema.columns]
            for amount in entry.units:
                if not table.schema.column(amount):
                    key, problem = ("tables", name, "units", amount), f"{name} has no column {quoted(amount)}."
                    if _is_listed(policy, name, amount):
                        findings.warn(key, problem)
                    else:
                        findings.fault(key, problem + (suggestion(amount, columns) or " Correct or remove it."))


def _is_listed(policy: Policy, table: str, column: str) -> bool:
    grants = (each for role in policy.roles.values() for name, each in role.tables.items() if fold(name) == fold(table))
    return any(fold(column) in map(fold, listed_columns(grant)) for grant in grants)
