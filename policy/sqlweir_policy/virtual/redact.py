"""A table's schema as it would be if the database held only what one role may see.

Everything that a caller learns about the schema is made from the result of `redact`, so this is the one place that
decides what is withheld. A hidden thing leaves no trace: no mention of its name, and no gap in a numbering.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import TypeVar

from msgspec.structs import replace

from sqlweir_policy.catalog.model import AGGREGATE_ONLY, CONDITION_ONLY, PUBLIC, Use
from sqlweir_policy.catalog.schema import CheckSchema, ColumnSchema, ForeignKeySchema, IndexSchema, TableSchema, fold
from sqlweir_policy.catalog.view import Key, View, VisibleTable, visible_sides
from sqlweir_policy.virtual.ddl import columns_in
from sqlweir_policy.virtual.hidden import HiddenNames

_PRESET_NOTES = {
    CONDITION_ONLY: "Condition only: compare it with a literal in WHERE, or join on it; it cannot be selected.",
    AGGREGATE_ONLY: "Aggregate only: use it as the bare argument of COUNT, SUM or AVG; it cannot be selected.",
}
_PLACES = {
    Use.DISPLAY: "the select list",
    Use.FILTER: "WHERE",
    Use.JOIN: "joins",
    Use.GROUP: "GROUP BY",
    Use.SORT: "ORDER BY",
    Use.AGGREGATE: "aggregates",
}
_GENERATED = re.compile(r"(VIRTUAL|STORED) GENERATED ?")


def redact(view: View, visible: VisibleTable) -> TableSchema:
    schema, hidden = visible.table.schema, HiddenNames(view, visible)
    checks = (check for check in schema.checks if not _is_withheld(check.clause, visible))
    return replace(
        schema,
        columns=tuple(_column(visible, column.schema, column.uses, hidden) for column in visible.columns.values()),
        indexes=_indexes(visible, hidden),
        foreign_keys=_numbered(_foreign_keys(view, visible), f"{schema.name}_ibfk_", hidden),
        checks=_numbered(checks, f"{schema.name}_chk_", hidden),
        comment=hidden.comment(schema.comment),
        view=schema.view and replace(schema.view, definition=""),
    )


def _usage_note(uses: Use) -> str:
    """How a restricted column may be used, in words that let a model write a permitted query."""
    if uses == PUBLIC:
        return ""
    places = ", ".join(place for use, place in _PLACES.items() if use in uses)
    return _PRESET_NOTES.get(uses, f"Restricted: may only be used in {places}.")


def _column(visible: VisibleTable, column: ColumnSchema, uses: Use, hidden: HiddenNames) -> ColumnSchema:
    comment = " ".join(filter(None, (_usage_note(uses), hidden.comment(column.comment))))
    column = replace(column, comment=comment)
    is_tenant = column.name == visible.table.tenant_column
    if column.generation and (is_tenant or _is_withheld(column.generation, visible)):
        column = replace(column, generation="", extra=_GENERATED.sub("", column.extra))
    if is_tenant or ("DEFAULT_GENERATED" in column.extra and _is_withheld(column.default or "", visible)):
        column = replace(column, default=None, extra=column.extra.removeprefix("DEFAULT_GENERATED").lstrip())
    if is_tenant and column.data_type == "enum":  # its type lists the other tenants
        column = replace(column, data_type="varchar", column_type="varchar(255)", max_length=255, octet_length=1020)
    return column


def _indexes(visible: VisibleTable, hidden: HiddenNames) -> tuple[IndexSchema, ...]:
    physical = {index.name: index for index in visible.table.schema.indexes}
    names = _key_names(visible.keys, hidden)
    indexes = []
    for key in visible.keys:
        index = physical[key.name]
        kept = [index.columns.index(name) for name in key.columns]
        indexes.append(
            replace(
                index,
                name=names[key.name],
                columns=key.columns,
                prefix_lengths=tuple(index.prefix_lengths[at] if index.prefix_lengths else None for at in kept),
                descending=tuple(bool(index.descending and index.descending[at]) for at in kept),
                comment=hidden.comment(index.comment),
            )
        )
    return tuple(sorted(indexes, key=lambda index: (_rank(index, visible), fold(index.name))))


def _rank(index: IndexSchema, visible: VisibleTable) -> tuple[bool, ...]:
    """MySQL keeps the kinds of key in this order."""
    nullable = any(visible.columns[fold(name)].schema.nullable for name in index.columns if name)
    return (
        index.name != "PRIMARY",
        not index.unique,
        index.unique and nullable,
        index.unique and any(index.prefix_lengths),
        index.kind == "FULLTEXT",
    )


def _key_names(keys: Iterable[Key], hidden: HiddenNames) -> dict[str, str]:
    """Keys that hold a hidden name, or that MySQL numbered, are named afresh as MySQL would name them."""
    names, unnamed = {}, []
    for key in keys:
        numbered = re.fullmatch(rf"{re.escape(key.columns[0])}(_\d+)?", key.name)
        if key.name != "PRIMARY" and (numbered or hidden.inside(key.name)):
            unnamed.append(key)
        else:
            names[key.name] = key.name
    for key in sorted(unnamed, key=lambda key: (len(key.name), key.name)):
        taken = {fold(name) for name in names.values()} | {"primary"}
        candidates = (key.columns[0] if number == 1 else f"{key.columns[0]}_{number}" for number in count(1))
        names[key.name] = next(name for name in candidates if fold(name) not in taken)
    return names


def _foreign_keys(view: View, visible: VisibleTable) -> Iterator[ForeignKeySchema]:
    for key in visible.table.schema.foreign_keys:
        target = view.tables.get(view.table_key(key.target))
        if target and (sides := visible_sides(visible, key.columns, target, key.target_columns)):
            yield replace(key, columns=sides[0], target=target.id, target_columns=sides[1])


def _is_withheld(expression: str, visible: VisibleTable) -> bool:
    """An expression over the tenant column may name other tenants."""
    return not columns_in(expression) <= visible.columns.keys() - {fold(visible.table.tenant_column or "")}


Constraint = TypeVar("Constraint", ForeignKeySchema, CheckSchema)


def _numbered(constraints: Iterable[Constraint], prefix: str, hidden: HiddenNames) -> tuple[Constraint, ...]:
    """Constraints that hold a hidden name, or that MySQL numbered, are numbered afresh."""
    numbers = count(1)
    renamed = [
        replace(constraint, name=f"{prefix}{next(numbers)}")
        if constraint.name.startswith(prefix) or hidden.inside(constraint.name)
        else constraint
        for constraint in sorted(constraints, key=lambda constraint: (len(constraint.name), constraint.name))
    ]
    return tuple(sorted(renamed, key=lambda constraint: fold(constraint.name)))
