"""Writes a virtual table into the statement: the columns that are used, of the rows that can match."""

import msgspec

from sqlweir_policy.catalog.schema import ColumnSchema, fold
from sqlweir_policy.sql import literals
from sqlweir_policy.sql.keys import equated
from sqlweir_policy.sql.sources import Like, VirtualTable
from sqlweir_policy.sql.tree import EVERY_ROW, Block, Call, ColumnRef, Relation, sites


def inline(table: VirtualTable, relation: Relation, block: Block) -> tuple[str, int]:
    """The derived table, and its number of rows."""
    used = [(index, column) for index, column in enumerate(table.columns) if relation.fields[fold(column.name)].used]
    used = used or [(0, table.columns[0])]
    rows = table.rows(_wanted(relation, block, follow=True))
    document = msgspec.json.encode([[row[index] for index, _ in used] for row in rows]).decode()
    names = [relation.fields[fold(column.name)].sql for _, column in used]
    columns = ", ".join(
        f"{name} {_declaration(column)} PATH _utf8mb4'$[{place}]'"
        for place, (name, (_, column)) in enumerate(zip(names, used, strict=True))
    )
    alias = f"{relation.alias}j"
    source = f"JSON_TABLE({literals.constant(document).sql}, _utf8mb4'$[*]' COLUMNS ({columns})) AS {alias}"
    return f"(SELECT {', '.join(f'{alias}.{name}' for name in names)} FROM {source} LIMIT {EVERY_ROW})", len(rows)


def _declaration(column: ColumnSchema) -> str:
    return f"{column.column_type} COLLATE {column.collation}" if column.collation else column.column_type


def _wanted(relation: Relation, block: Block, *, follow: bool) -> dict[str, frozenset[str] | Like]:
    """The texts that conditions require of the relation's columns, directly or through a column set equal."""
    wanted: dict[str, frozenset[str] | Like] = {}
    for site in sites(block):
        for test in site.conjuncts if relation in site.filtered else ():
            if isinstance(test, Call) and test.name in ("=", "IN"):
                column, *values = (
                    sorted(test.args, key=lambda arg: not isinstance(arg, ColumnRef)) if test.name == "=" else test.args
                )
                texts = [literals.text(value) for value in values]
                if isinstance(column, ColumnRef) and column.relation is relation and None not in texts:
                    wanted[column.field.name] = frozenset(text for text in texts if text is not None)
            elif isinstance(test, Call) and test.name == "LIKE" and "ESCAPE" not in "".join(test.form or ()):
                column, pattern = test.args[0], literals.text(test.args[1])
                if isinstance(column, ColumnRef) and column.relation is relation and pattern and pattern.isascii():
                    wanted.setdefault(column.field.name, Like(pattern))
            for column, other in equated(test) if follow else ():
                if column.relation is relation and isinstance(other, ColumnRef) and other.relation in block.relations:
                    known = _wanted(other.relation, block, follow=False).get(other.field.name)
                    if known and other.type.collation == column.type.collation:
                        wanted.setdefault(column.field.name, known)
    return wanted
