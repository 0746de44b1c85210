"""The declared joins: foreign keys, `[[joins]]`, and the references that ownership follows."""

import re
from collections.abc import Iterator, Mapping, Sequence

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.document import JoinEntry
from sqlweir_policy.catalog.findings import Findings, Key, quoted
from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Edge, Table
from sqlweir_policy.catalog.names import Names
from sqlweir_policy.catalog.schema import quote_name

_COLUMN = r"`(?:[^`]|``)++`|[^,()`]++"
_SIDE = re.compile(rf"(.+?)\(\s*+((?:{_COLUMN})\s*+(?:,\s*+(?:{_COLUMN})\s*+)*+)\)\s*")

Side = tuple[Table, tuple[str, ...]]  # a table, and its columns in a join


def resolve_edges(
    joins: Sequence[JoinEntry], names: Names, tables: Mapping[str, Table], findings: Findings
) -> tuple[Edge, ...]:
    edges = [edge for table in tables.values() for edge in _implied(table, names, tables)]
    written = (_written(join, ("joins", n), names, tables, findings) for n, join in enumerate(joins))
    return tuple(dict.fromkeys([*edges, *filter(None, written)]))


def spell_side(table_id: str, columns: Sequence[str]) -> str:
    """One side of a join, as `from` and `to` give it."""
    names = (quote_name(name) if re.search(r"[,()`]|^\s", name) else name for name in columns)
    return f"{table_id}({', '.join(names)})"


def _implied(table: Table, names: Names, tables: Mapping[str, Table]) -> Iterator[Edge]:
    for key in table.schema.foreign_keys:
        parent = tables.get(key.target)
        if parent and parent.source == table.source:
            # A foreign key keeps the letter case in which it was declared.
            found = [names.listed[key.target].column(name) for name in key.target_columns]
            if all(found):
                yield _edge((table, key.columns), (parent, tuple(column.name for column in found if column)))
    match table.owner:
        case ByParent(column=column, parent=parent_id, parent_column=target):
            yield _edge((table, (column.name,)), (tables[parent_id], (target.name,)))
        case ByReferrers(key=target, referrers=referrers):
            for referrer, column in referrers:
                yield _edge((tables[referrer], (column.name,)), (table, (target.name,)))


def _is_unique(side: Side) -> bool:
    """Within one tenant, as callers see keys."""
    table, columns = side
    owner = table.owner
    tenant = [owner.column.name] if isinstance(owner, ByColumn) and not owner.null_is_shared else []
    return keys.is_unique(table.schema, [*columns, *tenant])


def _edge(child: Side, parent: Side) -> Edge:
    return Edge(child[0].schema.id, child[1], parent[0].schema.id, parent[1], _is_unique(parent), _is_unique(child))


def _written(join: JoinEntry, key: Key, names: Names, tables: Mapping[str, Table], findings: Findings) -> Edge | None:
    child = _side(join.child, (*key, "from"), names, tables, findings)
    parent = _side(join.parent, (*key, "to"), names, tables, findings)
    if not child or not parent:
        return None
    if len(child[1]) != len(parent[1]):
        findings.fault(key, "from and to must list the same number of columns.")
        return None
    if child[0].source != parent[0].source:
        findings.fault(key, "The two tables are in different sources, and no statement spans two. Remove this join.")
        return None
    claims = [word == "one" for word in (join.cardinality or "many-to-many").split("-to-")]
    # Only a view, which has no keys, is taken at the file's word.
    child_unique = claims[0] if child[0].schema.view else _is_unique(child)
    parent_unique = claims[1] if parent[0].schema.view else _is_unique(parent)
    unique = [child_unique, parent_unique]
    if join.cardinality and unique != claims:
        actual = "-to-".join("one" if each else "many" for each in unique)
        findings.warn((*key, "cardinality"), f"The unique keys make this join {actual}, and they decide.")
    if child_unique and not parent_unique:  # it is written from the parent to the child
        return Edge(parent[0].schema.id, parent[1], child[0].schema.id, child[1])
    return Edge(child[0].schema.id, child[1], parent[0].schema.id, parent[1], parent_unique, child_unique)


def _side(text: str, key: Key, names: Names, tables: Mapping[str, Table], findings: Findings) -> Side | None:
    found = _SIDE.fullmatch(text)
    if not found:
        findings.fault(key, f'Write {quoted(text)} as "db.table(column)" or "db.table(first, second)".')
        return None
    listed = names.table(found[1].strip(), key)
    if not listed or listed.id not in tables:
        return None
    columns = []
    for written in re.findall(rf"\s*+({_COLUMN})\s*+,?", found[2]):
        name = written[1:-1].replace("``", "`") if written.startswith("`") else written.strip()
        if (column := listed.column(name)) is None:
            findings.warn(key, f"{listed.lacks(name)} The join is left out.")
            return None
        columns.append(column.name)
    return tables[listed.id], tuple(columns)
