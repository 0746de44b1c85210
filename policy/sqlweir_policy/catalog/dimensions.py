"""A dataset's `dimensions` -> dimensions, each with its path and the type of its values."""

from contextlib import suppress

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.document import DatasetEntry, DimensionEntry
from sqlweir_policy.catalog.findings import Key, Unusable, quoted
from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.paths import Path, Paths
from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.catalog.semantics import PERIOD, Dimension, Term, ValueType
from sqlweir_policy.catalog.terms import Lookup

_TYPES: dict[str, ValueType] = {
    **dict.fromkeys(keys.TEXTS, "text"),
    **dict.fromkeys((*keys.INTEGERS, "year"), "integer"),
    "enum": "enum",
    "decimal": "decimal",
    "date": "date",
}


def dimension_entries(dataset_id: str, entry: DatasetEntry) -> list[tuple[str, DimensionEntry, Key]]:
    """In a list, a dimension takes the name of its column."""
    key = ("datasets", dataset_id, "dimensions")
    if isinstance(entry.dimensions, dict):
        return [(id_, each, (*key, id_)) for id_, each in entry.dimensions.items()]
    return [
        (name.rpartition(".")[2], DimensionEntry(column=name), (*key, n)) for n, name in enumerate(entry.dimensions)
    ]


def resolve_dimensions(
    entry: DatasetEntry, dataset: Term, home: Table, paths: Paths, lookup: Lookup
) -> dict[str, Dimension]:
    dimensions: dict[str, Dimension] = {}
    for id_, each, key in dimension_entries(dataset.id, entry):
        with suppress(Unusable):
            if id_ in dimensions or id_ == PERIOD:
                owner = "A grain's column" if id_ == PERIOD else "Another dimension"
                fix = f'Write dimensions as a table, such as other_id = {{ column = "{each.column or id_}" }}.'
                lookup.fail(key, f"{owner} has the id {quoted(id_)}. {fix}")
            term = lookup.term(id_, each, key, dataset.roles, dataset.sensitivity)
            dimensions[id_] = _dimension(term, each, key, home, paths, lookup)
    return dimensions


def _dimension(term: Term, entry: DimensionEntry, key: Key, home: Table, paths: Paths, lookup: Lookup) -> Dimension:
    table, column = lookup.reference(home, entry.column or term.id, key)
    kind = "boolean" if column.column_type == "tinyint(1)" else _TYPES.get(column.data_type)
    if kind is None:
        is_moment = column.data_type in keys.TIMES
        fix = "Make it a dataset's time." if is_moment else "Use text, an enum, an exact number or a date."
        lookup.fail(key, f"{column.name} is {column.data_type}, which cannot be a dimension. {fix}")
    is_tenant = column.name == table.tenant_column
    values = entry.values
    if values is not None:
        _check_values(values, kind, column, (*key, "values"), lookup)
    elif kind == "enum" and not is_tenant:  # a tenant column's type would name the other tenants
        values = _members(column)
    if not entry.uses:
        lookup.fail((*key, "uses"), 'List "group", "filter" or both.')
    path = _path(entry, key, home, table, paths, lookup)
    if kind in ("text", "enum"):  # to a caller, an enum is text whose values are listed
        kind = "text" if values is None else "enum"
    return Dimension(term, path, column, kind, values, "group" in entry.uses, "filter" in entry.uses, is_tenant)


def _members(column: ColumnSchema) -> tuple[str, ...]:
    return tuple(member[1:-1].replace("''", "'").replace("\\\\", "\\") for member in column.quoted_members())


def _check_values(
    values: tuple[str | int, ...], kind: ValueType, column: ColumnSchema, key: Key, lookup: Lookup
) -> None:
    wanted = {"text": str, "enum": str, "integer": int}.get(kind)
    if wanted is None:
        lookup.fail(key, f"Only text and integers can be listed, and {column.name} is {column.column_type}.")
    if not values or not all(isinstance(value, wanted) for value in values):
        lookup.fail(key, f"List at least one value, each {'in quotes' if wanted is str else 'a whole number'}.")
    if kind == "enum" and (strays := [str(value) for value in values if value not in _members(column)]):
        lookup.findings.warn(key, f"{column.name} cannot hold {quoted(strays[0])}: it is {column.column_type}.")


def _path(entry: DimensionEntry, key: Key, home: Table, table: Table, paths: Paths, lookup: Lookup) -> Path:
    between = f"from {home.schema.id} to {table.schema.id}"
    if entry.via:
        named = [lookup.reference(home, written, (*key, "via")) for written in entry.via]
        path = paths.follow(home, [f"{owner.schema.id}.{column.name}" for owner, column in named])
        if not path or path[-1].target is not table:
            lookup.fail((*key, "via"), f"These do not lead {between}. List each join's referencing column, in order.")
        return path
    found = paths.shortest(home, table)
    if not found:
        lookup.fail(key, f"No declared join leads {between}. Add one under [[joins]].")
    if len(found) > 1:
        choices = " or ".join(f"via = [{', '.join(map(quoted, via))}]" for _, via in found)
        lookup.fail(key, f"Several joins lead {between}. Write the dimension as a table, with {choices}.")
    return found[0][0]
