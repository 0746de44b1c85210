"""What one role may see and do. Whatever is absent from a view does not exist for its callers."""

from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, TypeVar, cast

from msgspec import Struct, field, structs

from sqlweir_policy.catalog.model import Edge, Role, Table, Use
from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema, fold

F = TypeVar("F", bound=Callable[..., Any])


class VisibleColumn(Struct, frozen=True):
    schema: ColumnSchema
    uses: Use


class Key(Struct, frozen=True):
    """An index whose columns are all visible, once a hidden tenant column is left out."""

    name: str  # the database's own, which may hold a hidden name
    columns: tuple[str, ...]
    unique: bool
    within_tenant: bool  # it holds the tenant column, which is not in `columns`


class VisibleTable(Struct, frozen=True, eq=False):
    table: Table
    columns: Mapping[str, VisibleColumn]  # by folded name, in the table's order
    keys: tuple[Key, ...]

    @property
    def id(self) -> str:
        return self.table.schema.id


class View(Struct, frozen=True, eq=False):
    role: Role
    tables: Mapping[str, VisibleTable]  # by `table_key`
    edges: tuple[Edge, ...]  # between visible columns, without hidden tenant columns
    folds_table_names: bool
    hidden_tables: frozenset[str] = frozenset()  # bare names, which no comment or key name may give away
    _derived: dict[object, Any] = field(default_factory=dict)

    def table_key(self, name: str) -> str:
        """The form in which two names of databases, tables or table aliases are equal."""
        return fold(name) if self.folds_table_names else name

    def table(self, database: str, name: str) -> VisibleTable | None:
        found = self.tables.get(self.table_key(f"{database}.{name}"))
        return found if found and len(found.table.schema.name) == len(name) else None  # either part may hold a dot

    @property
    def databases(self) -> list[str]:
        return sorted({visible.table.schema.database for visible in self.tables.values()})

    def twin(self) -> "View":
        """A copy, for a value that is kept with the view and needs one too. A cycle would outlive a reload."""
        return structs.replace(self, _derived={})


def kept_with_view(derive: F) -> F:
    """Remembers a function's result with the view, its first argument. The others must be the same at each call."""

    @wraps(derive)
    def recall(view: View, *others: object) -> object:
        if derive not in view._derived:
            view._derived.setdefault(derive, derive(view, *others))
        return view._derived[derive]

    return cast(F, recall)


def build_view(
    role: Role,
    tables: Mapping[str, Table],
    edges: tuple[Edge, ...],
    *,
    folds_table_names: bool,
    physical: Iterable[TableSchema] = (),
) -> View:
    visible = {
        table_id: _visible_table(tables[table_id], grant.uses)
        for table_id, grant in role.grants.items()
        if grant.uses and table_id in tables
    }
    visible_edges = (_visible_edge(edge, visible) for edge in edges)
    return View(
        role,
        {fold(table_id) if folds_table_names else table_id: table for table_id, table in visible.items()},
        tuple(dict.fromkeys(edge for edge in visible_edges if edge)),
        folds_table_names,
        frozenset(table.name for table in physical if table.id not in visible),
    )


def _hidden_tenant_column(table: Table, columns: Mapping[str, VisibleColumn]) -> str | None:
    name = table.tenant_column
    return name if name and fold(name) not in columns else None


def _visible_table(table: Table, uses: Mapping[str, Use]) -> VisibleTable:
    columns = {
        fold(column.name): VisibleColumn(column, uses[column.name])
        for column in table.schema.columns
        if uses.get(column.name)
    }
    tenant = _hidden_tenant_column(table, columns)
    keys = []
    for index in table.schema.indexes:
        parts = [name for name in index.columns if name is None or name != tenant]
        shown = tuple(name for name in parts if name and fold(name) in columns)
        if shown and len(shown) == len(parts):
            keys.append(Key(index.name, shown, index.unique, within_tenant=len(parts) < len(index.columns)))
    return VisibleTable(table, columns, tuple(keys))


def _visible_edge(edge: Edge, visible: Mapping[str, VisibleTable]) -> Edge | None:
    child, parent = visible.get(edge.child), visible.get(edge.parent)
    if not child or not parent or not (sides := visible_sides(child, edge.child_columns, parent, edge.parent_columns)):
        return None
    return Edge(edge.child, sides[0], edge.parent, sides[1], edge.parent_unique, edge.child_unique)


def visible_sides(
    child: VisibleTable, child_columns: tuple[str, ...], parent: VisibleTable, parent_columns: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The two sides of a reference, without hidden tenant columns. None if any other of its columns is hidden."""
    child_tenant = _hidden_tenant_column(child.table, child.columns)
    parent_tenant = _hidden_tenant_column(parent.table, parent.columns)
    pairs = [
        (ours, theirs)
        for ours, theirs in zip(child_columns, parent_columns, strict=True)
        if ours != child_tenant and theirs != parent_tenant
    ]
    if pairs and all(fold(ours) in child.columns and fold(theirs) in parent.columns for ours, theirs in pairs):
        return tuple(ours for ours, _ in pairs), tuple(theirs for _, theirs in pairs)
    return None
