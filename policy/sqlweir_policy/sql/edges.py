"""Declared joins: which columns may be set equal, followed through derived tables and CTEs."""

from collections import defaultdict
from collections.abc import Iterable

from sqlweir_policy.catalog.view import View, kept_with_view
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr
from sqlweir_policy.sql.walks import resolved

Origin = tuple[str, str]  # a table's id, and one of its columns
_Key = tuple[str, tuple[str, ...]]
_Reference = tuple[_Key, tuple[str, ...]]  # a key, and the columns that hold its values

_PICKS_A_VALUE = ("MIN", "MAX", "ANY_VALUE", "COALESCE", "IFNULL", "FIRST_VALUE", "LAST_VALUE")


def origins(expr: Expr) -> list[Origin]:
    """The stored columns whose values the expression passes on unchanged; none if it computes anything."""
    expr = resolved(expr)
    if isinstance(expr, Call) and expr.name in _PICKS_A_VALUE:
        return _of_all(expr.args)
    if not isinstance(expr, ColumnRef):
        return []
    if expr.relation.table:
        return [(expr.relation.table.id, expr.field.name)]
    if expr.field.origins is None:
        expr.field.origins = _of_all(output.expr for output in expr.field.outputs)
    return expr.field.origins


def _of_all(exprs: Iterable[Expr]) -> list[Origin]:
    found = [origins(expr) for expr in exprs if isinstance(resolved(expr), ColumnRef | Call)]
    return list(dict.fromkeys(origin for each in found for origin in each)) if all(found) else []


class Edges:
    """For each table, the keys that its columns hold: its own, and those that it references at any distance."""

    def __init__(self, view: View) -> None:
        self._held: defaultdict[str, set[_Reference]] = defaultdict(set)
        self._parents: defaultdict[_Key, list[_Key]] = defaultdict(list)
        for edge in view.edges:
            parent_columns, child_columns = zip(
                *sorted(zip(edge.parent_columns, edge.child_columns, strict=True)), strict=True
            )
            self._parents[edge.child, child_columns].append((edge.parent, parent_columns))
        own_keys = [
            (table.id, tuple(sorted(key.columns))) for table in view.tables.values() for key in table.keys if key.unique
        ]
        referenced = [parent for parents in self._parents.values() for parent in parents]
        for table, columns in (*own_keys, *referenced):
            self._held[table].add(((table, columns), columns))
        for table, columns in list(self._parents):
            self._held[table].update((key, columns) for key in self._ancestors((table, columns)))

    def _ancestors(self, start: _Key) -> list[_Key]:
        found = list(self._parents[start])
        for key in found:
            found += [parent for parent in self._parents.get(key, ()) if parent not in found]
        return found

    def matchings(self, left: str, right: str) -> list[set[tuple[str, str]]]:
        """The sets of column pairs by which the two tables may be joined."""
        return [
            set(zip(ours, theirs, strict=True))
            for key, ours in self._held.get(left, ())
            for other, theirs in self._held.get(right, ())
            if key == other
        ]

    def relates(self, left: Origin, right: Origin) -> bool:
        return any((left[1], right[1]) in pairs for pairs in self.matchings(left[0], right[0]))


@kept_with_view
def edges_of(view: View) -> Edges:
    return Edges(view)
