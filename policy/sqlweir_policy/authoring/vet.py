"""The checks of a policy that need SQL's rules: row rules, and tenants against the types of their columns."""

from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.findings import Findings, quoted
from sqlweir_policy.catalog.model import ByColumn, Role
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.tables import with_owners
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.sql.tenants import tenant_problem


def vet(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    _vet_tenants(policy, catalog, findings)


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
