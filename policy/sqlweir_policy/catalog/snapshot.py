"""One version of the whole policy. A statement is reviewed against exactly one."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, field, structs

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.model import Edge, Role, Table
from sqlweir_policy.catalog.owners import with_owners
from sqlweir_policy.catalog.places import Place, Placement
from sqlweir_policy.catalog.schema import Schema, TableSchema, beneath
from sqlweir_policy.catalog.semantics import Dataset
from sqlweir_policy.catalog.view import View, build_view
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal, tenant_name

_NO_TENANT: frozenset[str | None] = frozenset({None})  # None stands for every tenant without limits of its own
_MANY_TABLES = 250
_ROLE_IS_GONE = "Your role no longer exists. Ask the operator for access."


class Catalog(Struct, frozen=True, eq=False, weakref=True):
    tables: Mapping[str, Table]  # by id
    edges: tuple[Edge, ...]
    roles: Mapping[str, Role]
    budgets: Mapping[str, Budget]  # by role
    schemas: Mapping[str, Schema]  # by source; the first serves statements that read no table
    policy_version: str  # a digest of the policy's content
    catalog_version: str  # a digest of the listed tables' schemas
    tenant_limits: Mapping[str, Mapping[str, int]] = {}  # by `tenant_name`; they override a role's
    ceilings: Mapping[str, Mapping[str, int]] = {}  # by source
    datasets: Mapping[str, Dataset] = {}  # by id; callers get theirs from `datasets_of`
    placement: Placement = Placement()
    addresses: Mapping[str, str] = {}  # by source
    _views: dict[str, View] = field(default_factory=dict)
    _offered: dict[str, dict[str, Dataset]] = field(default_factory=dict)
    _combined: dict[tuple[str, str, frozenset[str | None]], Budget] = field(default_factory=dict)

    def view(self, role: str) -> View:
        if role not in self._views:
            if role not in self.roles:
                raise Refusal(Reason.ACCESS, _ROLE_IS_GONE)
            folds = any(schema.folds_table_names for schema in self.schemas.values())
            physical = (table for schema in self.schemas.values() for table in schema.tables.values())
            self._views[role] = build_view(
                self.roles[role], self.tables, self.edges, folds_table_names=folds, physical=physical
            )
        return self._views[role]

    def large_views(self) -> list[View]:
        """The views that are slow enough to build that they are worth preparing at load."""
        return [self.view(name) for name, role in self.roles.items() if len(role.grants) > _MANY_TABLES]

    def datasets_of(self, role: str) -> Mapping[str, Dataset]:
        """The role's datasets, each with only the role's dimensions and metrics."""
        if role not in self._offered:
            self.view(role)  # it refuses a role that is gone
            own = (_narrowed(dataset, role) for dataset in self.datasets.values())
            self._offered[role] = {dataset.term.id: dataset for dataset in own if dataset.metrics}
        return self._offered[role]

    def consulted(self, tables: Iterable[Table]) -> Iterator[TableSchema | None]:
        """These, their owners and all beneath their views, as the models have them. None is one that cannot be seen."""
        for table_id in with_owners((table.schema.id for table in tables), self.tables):
            schema = self.schemas[self.tables[table_id].source]
            yield from (schema.tables.get(each or "") for each in (table_id, *beneath(table_id, schema)))

    def place(self, table: Table, principal: Principal) -> Place:
        return self.placement.place(table, principal, all_tenants=self.roles[principal.role].all_tenants)

    def budget(self, principal: Principal, source: str) -> Budget:
        """The role's limits, overridden by the tenant's and capped by the source's. Of several tenants', the lowest."""
        tenants = _NO_TENANT
        if self.tenant_limits and principal.tenants:
            names = map(tenant_name, principal.tenants)
            tenants = frozenset(name if name in self.tenant_limits else None for name in names)
        key = (principal.role, source, tenants)
        budget = self._combined.get(key)
        if budget is None:
            budget = self._combined[key] = self._combine(*key)
        return budget

    def usual_budget(self, principal: Principal) -> Budget:
        """Before it is known what a statement reads. A source's ceiling applies only if it is the only source."""
        return self.budget(principal, next(iter(self.schemas)) if len(self.schemas) == 1 else "")

    def _combine(self, role: str, source: str, tenants: frozenset[str | None]) -> Budget:
        if role not in self.budgets:
            raise Refusal(Reason.ACCESS, _ROLE_IS_GONE)
        usual = structs.asdict(self.budgets[role])
        bounds = [usual if name is None else {**usual, **self.tenant_limits[name]} for name in tenants]
        bounds.append(dict(self.ceilings.get(source, {})))
        return Budget(**{limit: min(bound[limit] for bound in bounds if limit in bound) for limit in usual})


def _narrowed(dataset: Dataset, role: str) -> Dataset:
    return structs.replace(
        dataset,
        dimensions={id_: each for id_, each in dataset.dimensions.items() if role in each.term.roles},
        metrics={id_: each for id_, each in dataset.metrics.items() if role in each.term.roles},
    )
