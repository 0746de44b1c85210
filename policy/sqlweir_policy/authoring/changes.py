"""What a new policy shows that the old one did not. A changed condition counts, since it may be wider."""

import math
from collections.abc import Iterator, Mapping

from msgspec import structs

from sqlweir_policy.authoring.dataset_changes import dataset_exposures
from sqlweir_policy.catalog.document import Policy, TenantEntry, UserEntry
from sqlweir_policy.catalog.edges import spell_side
from sqlweir_policy.catalog.model import PUBLIC, ByColumn, ByParent, ByReferrers, Grant, Owner, Role, Shared, Table, Use
from sqlweir_policy.catalog.owners import with_owners
from sqlweir_policy.catalog.places import Copies
from sqlweir_policy.catalog.roles import PRESETS
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of

SQL_LEVELS = ("none", "basic", "full")
_NO_GRANT = Grant({})


def exposures(old_policy: Policy, old: Catalog, new_policy: Policy, new: Catalog) -> dict[str, list[str]]:
    """Lines to read, under headings such as "role analyst" and "user ana"."""
    found = {
        f"role {name}": list(_Comparison(old, old.roles.get(name), new, role).lines())
        for name, role in new.roles.items()
    }
    # Under column grants a change is reviewed before the account may read what it adds.
    waited = set(_unreadable(old_policy, old))
    for role_name, line in (each for each in _unreadable(new_policy, new) if each not in waited):
        found[f"role {role_name}"].append(line)
    for name, user in new_policy.users.items():
        found[f"user {name}"] = list(_user_lines(name, old_policy.users.get(name), old, user, new))
    found["tenants"] = list(_tenant_lines(old_policy, old, new_policy, new))
    return {heading: lines for heading, lines in found.items() if lines}


def _tenant_lines(old_policy: Policy, old: Catalog, new_policy: Policy, new: Catalog) -> Iterator[str]:
    for name, tenant in old_policy.tenants.items():
        if tenant.revoked and not new_policy.tenants.get(name, TenantEntry()).revoked:
            yield f"{name} is no longer revoked"
    for database, copies in new.placement.copies.items():
        before = old.placement.copies.get(database, Copies(copies.model, {}, database))
        for name in {**before.listed, **copies.listed}:
            if (place := copies.listed.get(name)) != before.listed.get(name) and (place or copies.others):
                copy = f"{place.database} on {place.source}" if place else copies.others
                yield f"{name} reads {database} in {copy}"
        if copies.others not in (None, before.others):
            yield f"those without an entry read {database} in {copies.others}"
    for database in sorted(old.placement.copies.keys() - new.placement.copies.keys()):
        yield f"all read {database} itself, and no longer their copies"


def _unreadable(policy: Policy, catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Each column that a role lists and that is missing from the catalog, as the role and a line about it."""
    present = {fold(f"{table_id}.{c.name}") for table_id, table in catalog.tables.items() for c in table.schema.columns}
    for role_name, role in policy.roles.items():
        for table, grant in role.tables.items():
            listed = [
                (name, _describe_uses(uses)) for key, uses in PRESETS.items() for name in getattr(grant, key) or ()
            ]
            for name, uses in listed + [(name, ", ".join(uses)) for name, uses in grant.uses.items() if uses]:
                if fold(f"{table}.{name}") not in present:
                    yield role_name, f"column {table}.{name}: {uses}, once the source's account may read it"


def _describe_uses(uses: Use) -> str:
    return "every use" if uses == PUBLIC else ", ".join(uses.names())


def _user_lines(name: str, before: UserEntry | None, old: Catalog, user: UserEntry, new: Catalog) -> Iterator[str]:
    if user.revoked or user.role not in new.roles:
        return
    principal = principal_of(name, user)
    if before is None or before.revoked:
        tenants = "" if new.roles[user.role].all_tenants else ", ".join(map(str, principal.tenants))
        yield f"can log in, as {user.role}" + (f" of {tenants}" if tenants else "")
        return
    previous = principal_of(name, before)
    if added := [str(tenant) for tenant in principal.tenants if str(tenant) not in map(str, previous.tenants)]:
        yield f"rows of the tenant {', '.join(added)}"
    changed = [key for key, value in user.attributes.items() if before.attributes.get(key) != value]
    if changed := changed + ["purpose"] * (user.purpose not in (None, before.purpose)):
        yield f"other rows, where a rule names {', '.join(f':{key}' for key in changed)}"
    if before.role != user.role:
        for line in _Comparison(old, old.roles.get(before.role), new, new.roles[user.role]).lines():
            yield f"as {user.role} in place of {before.role}: {line}"


class _Comparison:
    def __init__(self, old: Catalog, old_role: Role | None, new: Catalog, role: Role) -> None:
        self._old, self._new, self._role = old, new, role
        self._is_new = old_role is None
        self._old_role = old_role or Role("", {})

    def lines(self) -> Iterator[str]:
        yield from self._settings()
        for table_id, grant in self._role.grants.items():
            before = self._old_role.grants.get(table_id, _NO_GRANT)
            if grant.uses and not before.uses:
                yield f"table {table_id}, {_describe_owner(self._new.tables[table_id].owner)}"
            elif grant.uses:
                yield from self._rows(table_id)
                yield from _limits(self._old.tables[table_id], before, self._new.tables[table_id], grant)
            yield from _columns(table_id, before.uses, grant.uses)
        offered = {} if self._is_new else self._old.datasets_of(self._old_role.name)
        yield from dataset_exposures(offered, self._new.datasets_of(self._role.name))
        if not self._is_new:
            yield from self._joins()
            yield from self._budget()

    def _settings(self) -> Iterator[str]:
        before, role = self._old_role, self._role
        if role.all_tenants and not before.all_tenants:
            yield "rows of every tenant (all_tenants)"
        if role.joins == "any" and before.joins != "any":
            yield 'any join (joins = "any")'
        if SQL_LEVELS.index(role.sql) > SQL_LEVELS.index(before.sql):
            yield f'more of SQL (sql = "{role.sql}", was "{before.sql}")'
        if role.min_group_size < before.min_group_size:
            yield f"smaller groups (min_group_size = {role.min_group_size}, was {before.min_group_size})"
        if before.purposes is not None and (role.purposes is None or not all(map(before.serves, role.purposes))):
            yield f"other purposes than {', '.join(before.purposes)}"
        if before.protected_per_hour and (role.protected_per_hour or math.inf) > before.protected_per_hour:
            yield f"more than {before.protected_per_hour} protected aggregates an hour"

    def _rows(self, table_id: str) -> Iterator[str]:
        # An owner that only one of the two policies consults shows as a change of owner further down the chain.
        consulted = set(with_owners([table_id], self._old.tables))
        for source in with_owners([table_id], self._new.tables):
            if source in consulted:
                through = "" if source == table_id else f", through {source}"
                yield from (f"rows of {table_id}{through}: {change}" for change in self._row_changes(source))

    def _row_changes(self, table_id: str) -> Iterator[str]:
        before, table = self._old.tables[table_id], self._new.tables[table_id]
        if not _is_within(table.owner, before.owner):
            yield f"now {_describe_owner(table.owner)}; was {_describe_owner(before.owner)}"
        old_rules = _rules(before, self._old_role)
        rules = _rules(table, self._role)
        for rule in (rule for rule in old_rules if rule not in rules):
            instead = " AND ".join(f"({each})" for each in rules if each not in old_rules)
            yield f"no longer limited to ({rule})" + (f", but to {instead}" if instead else "")

    def _joins(self) -> Iterator[str]:
        if self._role.joins == self._old_role.joins == "declared":
            known = {(e.child, e.child_columns, e.parent, e.parent_columns) for e in self._old.edges}
            for e in self._new.view(self._role.name).edges:
                if (e.child, e.child_columns, e.parent, e.parent_columns) not in known and (
                    e not in self._old.view(self._old_role.name).edges
                ):
                    yield f"join {spell_side(e.child, e.child_columns)} to {spell_side(e.parent, e.parent_columns)}"

    def _budget(self) -> Iterator[str]:
        before = structs.asdict(self._old.budgets[self._old_role.name])
        for limit, value in structs.asdict(self._new.budgets[self._role.name]).items():
            if value > before[limit]:
                yield f"a higher limit ({limit} = {value}, was {before[limit]})"


def _rules(table: Table, role: Role) -> list[str]:
    return [rule.strip() for rule in (table.rows, role.grants.get(table.schema.id, _NO_GRANT).rows) if rule]


def _columns(table_id: str, before: Mapping[str, Use], now: Mapping[str, Use]) -> Iterator[str]:
    for name, uses in now.items():
        if name not in before:
            yield f"column {table_id}.{name}: {_describe_uses(uses)}"
        elif gained := uses & ~before[name]:
            yield f"uses of {table_id}.{name}: {_describe_uses(gained)}"


def _limits(old_table: Table, before: Grant, table: Table, grant: Grant) -> Iterator[str]:
    table_id = table.schema.id
    if before.aggregate_by is not None:
        wider = ["any column"] if grant.aggregate_by is None else sorted({*grant.aggregate_by} - {*before.aggregate_by})
        if wider:
            yield f"aggregates of {table_id} by {', '.join(wider)}"
    for amount, unit in old_table.units.items():
        if table.units.get(amount) != unit:
            yield f"sums of {table_id}.{amount} across values of {unit}"
    if old_table.max_days and (
        table.time != old_table.time or not table.max_days or table.max_days > old_table.max_days
    ):
        yield f"more than {old_table.max_days} days of {table_id}.{old_table.time} at once"


def _is_within(owner: Owner, before: Owner) -> bool:
    match owner, before:
        case _, Shared(isolated=False):
            return True
        case ByColumn(null_is_shared=False), ByColumn():
            return owner == structs.replace(before, null_is_shared=False)
        case ByReferrers(referrers=ours), ByReferrers(referrers=theirs):
            return set(ours) <= set(theirs)
        case _:
            return owner == before


def _describe_owner(owner: Owner) -> str:
    match owner:
        case Shared():
            return "in the tenant's own copy" if owner.isolated else "shared with every tenant"
        case ByColumn():
            stored = f" as {owner.format}" if owner.format else ""
            return (
                f"by its column {owner.column.name}{stored}" + ", and shared where that is NULL" * owner.null_is_shared
            )
        case ByParent():
            when = f" when {owner.when}" if owner.when else ""
            return f"via {owner.column.name} to {owner.parent}.{owner.parent_column.name}{when}"
        case ByReferrers():
            return f"referenced by {', '.join(f'{table}.{column.name}' for table, column in owner.referrers)}"
