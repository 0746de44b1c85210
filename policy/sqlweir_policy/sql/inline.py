"""Writes a virtual table into the statement: the columns that are used, of the rows that can match.

Review leaves a gap for the rows, inside a string. So it holds for any values, and each execution fills the gap.
"""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.schema import ColumnSchema, fold
from sqlweir_policy.sql import literals
from sqlweir_policy.sql.keys import equated
from sqlweir_policy.sql.sources import Cell, Like, VirtualTable, Wanted
from sqlweir_policy.sql.tree import EVERY_ROW, Block, Call, ColumnRef, Literal, Relation
from sqlweir_policy.sql.walks import filters_of
from sqlweir_policy.values import Value

_ROWS_AT_ONCE = 1000  # no other thread runs during one call of the encoder
_encode = msgspec.json.Encoder().encode


class Demand(Struct, frozen=True):
    """That a column equals one of some constants, or is like one."""

    column: str
    operands: tuple[Literal | int, ...]  # a number is a place among the values of an execution
    is_pattern: bool = False


class Inlay(Struct, frozen=True):
    """One use of a virtual table in a statement: what it takes to write its rows in."""

    table: VirtualTable
    alias: str
    used: tuple[int, ...]  # the positions of its columns
    demands: tuple[Demand, ...]  # of several on one column, the first whose operands are all text is used

    def wanted(self, values: Sequence[Value]) -> Wanted:
        wanted: dict[str, frozenset[str] | Like] = {}
        for demand in self.demands:
            given = [values[each] if isinstance(each, int) else each.reveal() for each in demand.operands]
            texts = [text for text in given if isinstance(text, str)]
            if len(texts) < len(given) or demand.column in wanted:
                continue
            if not demand.is_pattern:
                wanted[demand.column] = frozenset(texts)
            elif texts[0] and texts[0].isascii():
                wanted[demand.column] = Like(texts[0])
        return wanted

    def written(self, rows: Sequence[Sequence[Cell]]) -> str:
        """What goes into the gap."""
        used, pieces = self.used, []
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            array = _encode([[row[index] for index in used] for row in rows[start : start + _ROWS_AT_ONCE]])
            pieces.append(literals.quote_text(array.decode())[2:-2])  # without its quotes and outer brackets
        return ",".join(pieces)


def inline(table: VirtualTable, relation: Relation, block: Block, gap: str) -> tuple[str, Inlay]:
    """The derived table, and what fills its gap."""
    used = [(index, column) for index, column in enumerate(table.columns) if relation.fields[fold(column.name)].used]
    used = used or [(0, table.columns[0])]
    names = [relation.fields[fold(column.name)].sql for _, column in used]
    columns = ", ".join(
        f"{name} {_declaration(column)} PATH _utf8mb4'$[{place}]'"
        for place, (name, (_, column)) in enumerate(zip(names, used, strict=True))
    )
    alias = f"{relation.alias}j"
    source = f"JSON_TABLE(_utf8mb4'[{gap}]', _utf8mb4'$[*]' COLUMNS ({columns})) AS {alias}"
    demands = [*_demands(relation, block), *_demands_on_equals(relation, block)]
    demands.sort(key=lambda demand: demand.is_pattern)
    inlay = Inlay(table, relation.alias, tuple(index for index, _ in used), tuple(demands))
    return f"(SELECT {', '.join(f'{alias}.{name}' for name in names)} FROM {source} LIMIT {EVERY_ROW})", inlay


def _declaration(column: ColumnSchema) -> str:
    return f"{column.column_type} COLLATE {column.collation}" if column.collation else column.column_type


def _demands(relation: Relation, block: Block) -> Iterator[Demand]:
    for test in filters_of(relation, block):
        if not isinstance(test, Call) or test.name not in ("=", "IN", "LIKE") or "ESCAPE" in "".join(test.form or ()):
            continue
        is_reversed = test.name == "=" and not isinstance(test.args[0], ColumnRef)
        column, *others = test.args[::-1] if is_reversed else test.args
        operands = tuple(other for other in others if isinstance(other, Literal))
        if isinstance(column, ColumnRef) and column.relation is relation and len(operands) == len(others):
            yield Demand(column.field.name, operands, is_pattern=test.name == "LIKE")


def _demands_on_equals(relation: Relation, block: Block) -> Iterator[Demand]:
    """A demand on another table's column holds for a column of this one that is set equal to it."""
    for test in filters_of(relation, block):
        for column, other in equated(test):
            if column.relation is not relation or not isinstance(other, ColumnRef):
                continue
            if other.relation in block.relations and other.type.collation == column.type.collation:
                for demand in _demands(other.relation, block):
                    if demand.column == other.field.name:
                        yield replace(demand, column=column.field.name)
