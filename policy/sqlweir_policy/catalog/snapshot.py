"""One version of the whole policy. A statement is reviewed against exactly one."""

from collections.abc import Mapping

from msgspec import Struct, field

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.model import Edge, Role, Table
from sqlweir_policy.catalog.schema import Schema
from sqlweir_policy.catalog.view import View, build_view
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal


class Catalog(Struct, frozen=True, eq=False):
    tables: Mapping[str, Table]  # by id
    edges: tuple[Edge, ...]
    roles: Mapping[str, Role]
    budgets: Mapping[str, Budget]  # by role
    schemas: Mapping[str, Schema]  # by source; the first serves statements that read no table
    policy_version: str  # a digest of the policy's content
    catalog_version: str  # a digest of the listed tables' schemas
    _views: dict[str, View] = field(default_factory=dict)

    def view(self, role: str) -> View:
        if role not in self._views:
            if role not in self.roles:
                raise Refusal(Reason.ACCESS, "Your role no longer exists. Ask the operator for access.")
            folds = any(schema.folds_table_names for schema in self.schemas.values())
            self._views[role] = build_view(self.roles[role], self.tables, self.edges, folds_table_names=folds)
        return self._views[role]

    def budget(self, principal: Principal, source: str) -> Budget:
        return self.budgets[principal.role]
