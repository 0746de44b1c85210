"""Where a tenant's copy of a database is.

The policy and its callers know a database by one name. For a database under `[databases]`, that name's tables are the
model, and each statement runs on the copy of its caller's tenant. A tenant without a copy is refused.
"""

import re
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct

from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.findings import Findings, quoted, suggestion
from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema, fold
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal, tenant_name

TENANT_MARK = "{tenant}"
_SAFE_TENANT = "[a-z0-9_-]+"  # on some servers two names that differ only in case are one database
_LONGEST_NAME = 64


class Place(Struct, frozen=True):
    source: str
    database: str


class Copies(Struct, frozen=True):
    """Where the tenants' copies of one database are."""

    model: Place
    listed: Mapping[str, Place]  # by `tenant_name`
    others: str | None  # the name of the copy of a tenant who is not listed, perhaps with TENANT_MARK


class Placement(Struct, frozen=True):
    copies: Mapping[str, Copies] = {}  # by the database's name in the policy
    taken: frozenset[Place] = frozenset()  # folded; no pattern may lead a tenant to one of these

    def place(self, table: Table, principal: Principal, *, all_tenants: bool) -> Place:
        database = table.schema.database
        copies = self.copies.get(database)
        if copies is None:
            return Place(table.source, database)
        places = {self._copy(copies, tenant_name(tenant)) for tenant in principal.tenants}
        if all_tenants or len(places) != 1:
            advice = f"Each tenant has its own {database}, and a statement reads one. Log in for a single tenant."
            raise Refusal(Reason.UNSUPPORTED, advice)
        if (place := places.pop()) is None:
            raise Refusal(Reason.ACCESS, f"Your tenant has been given no {database}. Ask the operator.")
        return place

    def _copy(self, copies: Copies, tenant: str) -> Place | None:
        if tenant in copies.listed or copies.others is None:
            return copies.listed.get(tenant)
        name = copies.others.replace(TENANT_MARK, tenant)
        if name != copies.others and not (re.fullmatch(_SAFE_TENANT, tenant) and self._is_free(name, copies)):
            return None
        return Place(copies.model.source, name)

    def _is_free(self, name: str, own: Copies) -> bool:
        patterns = (each.others or "" for each in self.copies.values() if each is not own)
        is_anothers = any(_fits(name, pattern) for pattern in patterns if TENANT_MARK in pattern)
        return len(name) <= _LONGEST_NAME and not is_anothers and Place(own.model.source, fold(name)) not in self.taken


def resolve_placement(
    policy: Policy, tables: Mapping[str, Table], sources: Collection[str], findings: Findings
) -> Placement:
    _check_tenants(policy, sources, findings)
    copies = {}
    for database, entry in policy.databases.items():
        homes = {table.source for table in tables.values() if table.schema.database == database}
        if len(homes) != 1:
            problem = "must all name one source" if homes else "cannot be found; write its name as the server does"
            findings.fault(("databases", database), f"The listed tables of this database {problem}.")
            continue
        model = Place(homes.pop(), database)
        copies[database] = Copies(model, dict(_listed(policy, model)), entry.others)
    _check_isolation(policy, copies, findings)
    taken = {Place(table.source, table.schema.database) for table in tables.values()}
    taken.update(place for each in copies.values() for place in each.listed.values())
    return Placement(copies, frozenset(Place(place.source, fold(place.database)) for place in taken))


def difference(model: TableSchema, copy: TableSchema | None) -> str | None:
    """Why what was proven of the model does not hold for the copy. A column that only one of them has does no harm."""
    if copy is None:
        return "it is missing, or the account may not read it"
    traits = {fold(column.name): _traits(column) for column in copy.columns}
    for column in model.columns:
        if traits.get(fold(column.name), _traits(column)) != _traits(column):
            return f"its column {column.name} is of another kind"
    if not _unique_keys(model) <= _unique_keys(copy):
        return "it lacks a unique key"
    return None if _reads(model) == _reads(copy) else "as a view, it reads other tables"


def _traits(column: ColumnSchema) -> object:
    return column.column_type, column.nullable, column.collation, column.computed


def _unique_keys(table: TableSchema) -> set[object]:
    return {index.columns for index in table.indexes if index.unique}


def _reads(table: TableSchema) -> object:
    if table.view is None or table.view.reads is None:
        return table.view and table.view.definer_rights
    return sorted(read.removeprefix(f"{table.database}.") for read in table.view.reads)


def _fits(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(_SAFE_TENANT.join(map(re.escape, fold(pattern).split(TENANT_MARK))), fold(name)))


def _listed(policy: Policy, model: Place) -> Iterator[tuple[str, Place]]:
    for name, tenant in policy.tenants.items():
        if tenant.source is not None or model.database in tenant.databases:
            database = tenant.databases.get(model.database, model.database)
            yield tenant_name(name), Place(tenant.source or model.source, database)


def _check_tenants(policy: Policy, sources: Collection[str], findings: Findings) -> None:
    if policy.databases and policy.tenancy == "none":
        findings.fault(("databases",), 'The file says tenancy = "none". Remove one of the two keys.')
    for name, tenant in policy.tenants.items():
        key = ("tenants", name)
        if tenant.source is not None and tenant.source not in sources:
            findings.fault((*key, "source"), f"There is no such source.{suggestion(tenant.source, sources)}")
        elif tenant.source is not None and not policy.databases:
            findings.fault((*key, "source"), "Say which databases are on it: add an empty [databases.NAME] for each.")
        for database, copy in tenant.databases.items():
            if database not in policy.databases:
                findings.fault((*key, "databases", database), f"Add [databases.{quoted(database)}], even if empty.")
            elif not 0 < len(copy) <= _LONGEST_NAME or "\0" in copy:
                findings.fault((*key, "databases", database), "No database can have this name.")


def _check_isolation(policy: Policy, copies: Mapping[str, Copies], findings: Findings) -> None:
    """Only its place keeps a tenant from the rows of an isolated table, so no two tenants may have the same."""
    owners: dict[Place, str] = {}
    for name, entry in policy.tables.items():
        if not entry.isolated:
            continue
        database = next((each for each in policy.databases if name.startswith(f"{each}.")), None)
        if database is None:
            findings.fault(("tables", name, "isolated"), "Say where each tenant's copy is, under [databases].")
        elif each := copies.get(database):
            if each.others is not None and TENANT_MARK not in each.others:
                problem = f"It has isolated tables, so these tenants would share rows. Put {TENANT_MARK} in the name."
                findings.fault(("databases", database, "others"), problem)
            for tenant, place in each.listed.items():
                if (first := owners.setdefault(Place(place.source, fold(place.database)), tenant)) != tenant:
                    problem = f"Its {database} is also that of {quoted(first)}, and has isolated tables."
                    findings.fault(("tenants", tenant), problem)
