"""The checks of a policy that need SQL's rules: row rules, tenants against their columns' types, and datasets."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from sqlweir_policy.authoring.omissions import vet_omissions
from sqlweir_policy.authoring.trials import vet_datasets
from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.findings import Findings, quoted
from sqlweir_policy.catalog.model import ByColumn, ByParent, Role
from sqlweir_policy.catalog.owners import with_owners
from sqlweir_policy.catalog.places import Placement
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql.rules import bind_rule, rule_values
from sqlweir_policy.sql.scope import row_rules
from sqlweir_policy.sql.tenants import tenant_problem


def vet(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    _vet_rules(policy, catalog, findings)
    _vet_tenants(policy, catalog, findings)
    vet_omissions(policy, catalog, findings)
    vet_datasets(policy, structs.replace(catalog, placement=Placement()), findings)  # on the models of any copies


def unmet_rules(principal: Principal, table_ids: Iterable[str], catalog: Catalog) -> Iterator[tuple[str, str]]:
    """The tables, of these and their owners, whose row rules name a value that the principal lacks, with its name."""
    role, values = catalog.roles[principal.role], rule_values(principal)
    for table_id in with_owners(table_ids, catalog.tables):
        table = catalog.tables[table_id]
        for rule in (rule for rule in row_rules(table, role) if ":" in rule):
            try:
                bind_rule(rule, table, values)
            except Refusal as refusal:
                if refusal.reason is Reason.ACCESS:
                    yield table_id, "".join(re.findall(r":\w+", refusal.advice)[:1])


def _vet_rules(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    for fault in rule_faults(catalog):
        if fault.role is None:
            key = ("tenant_via", "when") if fault.key == "when" else ("rows",)
            findings.fault(("tables", fault.table, *key), fault.problem)
            continue
        # A role that only inherits the rule has no key to correct.
        for name, grant in policy.roles[fault.role].tables.items():
            if grant.rows is not None and fold(name) == fold(fault.table):
                findings.fault(("roles", fault.role, "tables", name, "rows"), fault.problem)


def consulted_tables(role: Role, catalog: Catalog) -> list[str]:
    return with_owners((table_id for table_id, grant in role.grants.items() if grant.uses), catalog.tables)


def _vet_tenants(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    columns: dict[str, dict[ByColumn, str]] = {}
    for name, user in policy.users.items():
        role = catalog.roles.get(user.role)
        if role is None or role.all_tenants:
            continue
        if role.name not in columns:
            owners = ((catalog.tables[table_id].owner, table_id) for table_id in consulted_tables(role, catalog))
            columns[role.name] = {owner: table_id for owner, table_id in owners if isinstance(owner, ByColumn)}
        for tenant in principal_of(name, user).tenants:
            problems = ((table_id, tenant_problem(owner, tenant)) for owner, table_id in columns[role.name].items())
            if tenant != "" and (misfit := next((each for each in problems if each[1]), None)):
                written = quoted(tenant) if isinstance(tenant, str) else tenant
                findings.fault(("users", name, "tenant"), f"{written} does not fit {misfit[0]}: {misfit[1]}.")


class RuleFault(Struct, frozen=True):
    table: str
    role: str | None  # None for the table's own rule
    key: str  # "rows" or "when"
    problem: str


def rule_faults(catalog: Catalog) -> list[RuleFault]:
    """The row rules that cannot be enforced."""
    rules: list[tuple[str, str | None, str, str | None]] = []
    for table_id, table in catalog.tables.items():
        rules.append((table_id, None, "rows", table.rows))
        if isinstance(table.owner, ByParent):
            rules.append((table_id, None, "when", table.owner.when))
    for role in catalog.roles.values():
        rules += [(table_id, role.name, "rows", grant.rows) for table_id, grant in role.grants.items()]
    faults = []
    for table_id, role_name, key, rule in rules:
        try:
            if rule is not None and table_id in catalog.tables:
                bind_rule(rule, catalog.tables[table_id], None)
        except Refusal as refusal:
            faults.append(RuleFault(table_id, role_name, key, refusal.advice))
    return faults
