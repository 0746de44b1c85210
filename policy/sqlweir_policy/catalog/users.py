"""`[users]` entries -> principals."""

import math
import re

from sqlweir_policy.catalog.document import Policy, UserEntry
from sqlweir_policy.catalog.findings import Findings, Key, quoted, suggestion
from sqlweir_policy.catalog.model import Role
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.principal import Principal, tenant_name


def principal_of(name: str, user: UserEntry) -> Principal:
    tenants = () if user.tenant is None else user.tenant if isinstance(user.tenant, tuple) else (user.tenant,)
    attributes = tuple(sorted(user.attributes.items()))
    return Principal(name, user.role, tuple(dict.fromkeys(tenants)), attributes, user.purpose)


def attributes_in_rules(policy: Policy) -> tuple[str, ...]:
    """The names that the policy's conditions give as `:name`, but for the two that every caller has."""
    rules = [table.rows for table in policy.tables.values()]
    rules += [table.tenant_via.when for table in policy.tables.values() if table.tenant_via]
    rules += [grant.rows for role in policy.roles.values() for grant in role.tables.values()]
    for dataset in policy.datasets.values():
        rules += [dataset.where, *(metric.where for metric in dataset.metrics.values())]
    names = re.findall(r":([A-Za-z_][A-Za-z0-9_]*)", " ".join(filter(None, rules)))
    return tuple(sorted(set(names) - {"subject", "purpose"}))


def check_users(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    for name, user in policy.users.items():
        key = ("users", name)
        if not name or "\0" in name:
            findings.fault(key, "MySQL's login cannot carry this name. Choose another.")
        if role := catalog.roles.get(user.role):
            _check_tenants(principal_of(name, user), role, policy, (*key, "tenant"), findings)
            if not role.serves(user.purpose):
                findings.fault((*key, "purpose"), f"The role needs one of: {', '.join(role.purposes or ())}.")
        else:
            hint = suggestion(user.role, catalog.roles) or " Add it under [roles]."
            findings.fault((*key, "role"), f"There is no role {quoted(user.role)}.{hint}")
        _check_attributes(user, (*key, "attributes"), findings)
    if len({tenant_name(name) for name in policy.tenants}) < len(policy.tenants):
        findings.fault(("tenants",), "One UUID is listed twice, in different letter case. Keep one.")


def _check_tenants(principal: Principal, role: Role, policy: Policy, key: Key, findings: Findings) -> None:
    if policy.tenancy == "none":
        if principal.tenants:
            findings.fault(key, 'The file says tenancy = "none", so this would limit nothing. Remove one of the two.')
    elif role.all_tenants:
        if principal.tenants:
            problem = f"The role {role.name} has all_tenants = true, so this would limit nothing."
            findings.fault(key, f"{problem} Remove the tenant, or give the user another role.")
    elif "" in principal.tenants:
        findings.fault(key, "A tenant cannot be empty.")
    elif not principal.tenants and not findings.has_fault(key[:-1]):
        findings.fault(key, "Name the user's tenant, or give them a role with all_tenants = true.")


def _check_attributes(user: UserEntry, key: Key, findings: Findings) -> None:
    for name, value in user.attributes.items():
        if name in ("subject", "purpose"):
            findings.fault((*key, name), f":{name} already has a meaning in row rules. Choose another name.")
        elif not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            findings.fault((*key, name), "A row rule could not name this. Use letters, digits and underscores.")
        elif isinstance(value, float) and not math.isfinite(value):
            findings.fault((*key, name), "MySQL has no such number.")
