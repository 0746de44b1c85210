"""A policy and the live schemas -> a validated catalog, versioned by content."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import structs

from sqlweir_policy.catalog.datasets import rate_edges, resolve_datasets
from sqlweir_policy.catalog.decode import decode
from sqlweir_policy.catalog.document import Limits, Policy, given
from sqlweir_policy.catalog.edges import resolve_edges
from sqlweir_policy.catalog.findings import Findings
from sqlweir_policy.catalog.names import Names
from sqlweir_policy.catalog.places import resolve_placement
from sqlweir_policy.catalog.roles import resolve_roles
from sqlweir_policy.catalog.schema import Schema, TableSchema, ViewSchema
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.tables import resolve_tables
from sqlweir_policy.catalog.terms import Lookup
from sqlweir_policy.catalog.users import check_users, principal_of
from sqlweir_policy.principal import tenant_name


def build_catalog(document: Mapping[str, Any], schemas: Mapping[str, Schema] | Schema) -> Catalog:
    """The catalog of a policy in decoded TOML, or `PolicyError`. A lone schema is that of the source "main"."""
    findings = Findings()
    sources = {"main": schemas} if isinstance(schemas, Schema) else schemas
    catalog = compile_policy(decode(document, Policy, findings), sources, {}, findings)
    findings.raise_faults()
    return catalog


def compile_policy(
    policy: Policy, schemas: Mapping[str, Schema], ceilings: Mapping[str, Limits], findings: Findings
) -> Catalog:
    """Adds all that is wrong to `findings`. If that includes a fault, the catalog is only fit for further checks."""
    names = Names(policy.tables, schemas, findings)
    tables = resolve_tables(names, schemas, policy.tenancy != "none", findings)
    edges = resolve_edges(policy.joins, names, tables, findings)
    roles, budgets = resolve_roles(policy.roles, names, tables, findings)
    datasets = resolve_datasets(policy.datasets, roles, edges, Lookup(names, tables, findings))
    catalog = Catalog(
        tables,
        tuple(dict.fromkeys([*edges, *rate_edges(datasets)])),
        roles,
        budgets,
        schemas,
        policy_version=_policy_version(policy, ceilings),
        catalog_version=_digest({name: _versioned(table.schema) for name, table in tables.items()}),
        tenant_limits={tenant_name(name): given(entry.budget) for name, entry in policy.tenants.items()},
        ceilings={source: given(limits) for source, limits in ceilings.items()},
        datasets=datasets,
        placement=resolve_placement(policy, tables, schemas, findings),
    )
    check_users(policy, catalog, findings)
    return catalog


def _policy_version(policy: Policy, ceilings: Mapping[str, Limits]) -> str:
    # The version is published in audit records, so nothing about passwords goes into it.
    users = {name: (principal_of(name, user), user.revoked) for name, user in policy.users.items()}
    rules = {field.name: getattr(policy, field.name) for field in structs.fields(Policy)}
    return _digest({**rules, "users": users, "ceilings": {name: given(limits) for name, limits in ceilings.items()}})


def _versioned(table: TableSchema) -> TableSchema:
    """Stored jobs hold the version, so what goes into it stays the same from one release to the next."""
    view = table.view
    return structs.replace(table, view=ViewSchema(view.reads, view.definer_rights)) if view else table


def _digest(content: Mapping[str, object]) -> str:
    """Of its JSON, entry by entry, since no other thread could run while megabytes were encoded or joined."""
    digest, separator = hashlib.sha256(b"{"), b""
    for name in sorted(content):
        digest.update(separator + msgspec.json.encode({name: content[name]}, order="deterministic")[1:-1])
        separator = b","
    digest.update(b"}")
    return digest.hexdigest()[:16]
