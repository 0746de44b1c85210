"""Ways through the statement's tree, and questions about it that several passes ask."""

from collections.abc import Iterator
from typing import TypeGuard

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.sql.keywords import RANDOM_FUNCTIONS
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    ColumnRef,
    Compound,
    Expr,
    Join,
    JoinKind,
    JsonTable,
    Literal,
    OutputRef,
    Query,
    Relation,
    Source,
    Subquery,
    Window,
)
from sqlweir_policy.sql.types import STORED_LENGTH, STRINGS, length

LONGEST_TEXT = 65_535  # of a string whose type is not `huge`


def conjuncts(expr: Expr) -> list[Expr]:
    if type(expr) is Call and expr.name == "AND":
        return [conjunct for operand in expr.args for conjunct in conjuncts(operand)]
    return [expr]


def branches(query: Query) -> list[Block]:
    """The SELECTs of a set operation, or the one of a plain query."""
    if isinstance(query, Block):
        return [query]
    return [block for operand in query.operands for block in branches(operand)]


def relations_of(source: Source | None) -> list[Relation]:
    if isinstance(source, Join):
        return relations_of(source.left) + relations_of(source.right)
    return [source] if source else []


def joins_of(source: Source | None) -> list[Join]:
    return [*joins_of(source.left), *joins_of(source.right), source] if isinstance(source, Join) else []


def conditions(block: Block) -> list[Expr]:
    """The conjuncts of WHERE and of every ON."""
    if type(block.source) is not Join:
        return block.where.copy()
    return [conjunct for join in joins_of(block.source) for conjunct in join.on] + block.where


class Site(Struct, eq=False):
    """One place where conditions stand: an ON, or the WHERE."""

    conjuncts: list[Expr]  # the tree's own list
    join: Join | None
    in_reach: list[Relation]  # the conditions may name their columns
    intact: list[Relation]  # not yet extended with NULLs when the conditions are tested
    filtered: list[Relation]  # their rows are dropped if they match nothing here


def sites(block: Block) -> list[Site]:
    """Each ON, inner ones first, and then the WHERE."""
    found: list[Site] = []

    def visit(source: Source) -> tuple[list[Relation], list[Relation]]:
        """Returns the source's relations, and those of them that are still intact."""
        if isinstance(source, Relation):
            return [source], [source]
        (left, left_intact), (right, right_intact) = visit(source.left), visit(source.right)
        intact = left_intact + right_intact
        kept = {JoinKind.INNER: intact, JoinKind.LEFT: left_intact, JoinKind.RIGHT: right_intact}[source.kind]
        filtered = {JoinKind.INNER: left + right, JoinKind.LEFT: right, JoinKind.RIGHT: left}[source.kind]
        found.append(Site(source.on, source, left + right, intact, filtered))
        return left + right, kept

    everything, intact = visit(block.source) if block.source else ([], [])
    return [*found, Site(block.where, None, everything, intact, everything)]


def filters_of(relation: Relation, block: Block) -> list[Expr]:
    """The conjuncts that a row of the relation must meet to reach the block's result."""
    return [test for site in sites(block) if relation in site.filtered for test in site.conjuncts]


def window_operands(window: Window) -> list[Expr]:
    return [*window.partition, *(ordering.expr for ordering in window.order), *window.frame_bounds]


def windows_of(block: Block) -> list[Window]:
    """The named ones, and those that are written out."""
    places = [output.expr for output in block.outputs] + [ordering.expr for ordering in block.order]
    return [*block.windows.values(), *(each.window for each in walk(*places) if isinstance(each, Call) and each.window)]


def operands(expr: Expr) -> list[Expr]:
    if not isinstance(expr, Call):
        return []
    if expr.order or expr.window:
        in_window = window_operands(expr.window) if expr.window else []
        return [*expr.args, *(ordering.expr for ordering in expr.order), *in_window]
    return expr.args


def walk(*exprs: Expr) -> Iterator[Expr]:
    """The expressions and all beneath them, down to but not into subqueries."""
    pending = list(exprs)
    while pending:
        expr = pending.pop()
        yield expr
        if type(expr) is Call:
            pending += operands(expr)


def expressions(query: Query) -> list[Expr]:
    """The top expression of each of a query's own clauses."""
    found = [ordering.expr for ordering in query.order] if query.order else []
    if isinstance(query, Block):
        found += [output.expr for output in query.outputs] + conditions(query) + query.group
        if query.having:
            found.append(query.having)
        for window in query.windows.values():
            found += window_operands(window)
        for relation in relations_of(query.source):
            if type(relation.source) is JsonTable:
                found.append(relation.source.document)
    return found


def references(*exprs: Expr) -> list[ColumnRef]:
    """The columns that the expressions read, with those that their subqueries read from outside."""
    found = []
    for expr in walk(*exprs):
        if isinstance(expr, ColumnRef):
            found.append(expr)
        elif isinstance(expr, OutputRef):
            found += references(expr.output.expr)
        elif isinstance(expr, Subquery):
            found += outer_references(expr.query)
    return found


def relations_read(*exprs: Expr) -> set[Relation]:
    return {reference.relation for reference in references(*exprs)}


def outer_references(query: Query) -> list[ColumnRef]:
    return [reference for block in branches(query) for reference in block.outer_references]


def stable(expr: Expr) -> bool:
    """Whether evaluating it a second time, or in another place, gives the same value at little cost."""
    return not any(
        isinstance(each, Subquery) or (isinstance(each, Call) and each.name in RANDOM_FUNCTIONS) for each in walk(expr)
    )


def copied(expr: Expr) -> Expr:
    """Of a stable expression, so that a change to the original leaves it alone."""
    if isinstance(expr, Call):
        return replace(expr, args=list(map(copied, expr.args)))
    return replace(expr) if isinstance(expr, ColumnRef) else expr


def is_duration(expr: Expr) -> TypeGuard[Call]:
    """Whether it is `INTERVAL amount unit`, which only date arithmetic takes."""
    return type(expr) is Call and expr.name == "DURATION"


def resolved(expr: Expr) -> Expr:
    """The expression that an alias or a position stands for."""
    return resolved(expr.output.expr) if isinstance(expr, OutputRef) else expr


def stored_column(expr: Expr) -> ColumnSchema | None:
    """The column that it names, if that is one of a table and not of a view or a derived table."""
    if isinstance(expr, ColumnRef) and expr.relation.table and expr.field.column:
        return None if expr.relation.table.table.schema.view else expr.field.column.schema
    return None


def longest(expr: Expr) -> int:
    """A true bound on the value's characters. That of its type counts all stored text as short."""
    expr = resolved(expr)
    if expr.type.huge:
        return 1 << 32
    if expr.type.family not in STRINGS:
        return length(expr.type)
    if isinstance(expr, ColumnRef) and expr.field.column:
        return expr.field.column.schema.max_length or LONGEST_TEXT
    stored = (each.type for each in walk(expr) if not isinstance(each, Call | Literal))
    reads_long_text = any(each.family in STRINGS and each.size >= STORED_LENGTH for each in stored)
    return length(expr.type) * (LONGEST_TEXT // STORED_LENGTH + 1 if reads_long_text else 1)


def can_fail(relation: Relation) -> bool:
    """Whether working out the rows of a derived table or a JSON_TABLE can fail."""
    if isinstance(relation.source, JsonTable) or relation.recursive:
        return True
    return bool(relation.query and query_can_fail(relation.query))


def query_can_fail(query: Query) -> bool:
    if isinstance(query, Block):
        return query.fails
    own = any(expr.fails for expr in expressions(query)) or any(cte.recursive for cte in query.ctes)
    return own or any(map(query_can_fail, query.operands))


def mergeable(query: Query) -> bool:
    """Whether MySQL folds this derived table into the block that reads it, rather than storing its rows."""
    if isinstance(query, Compound) or query.source is None:
        return False
    return not (query.grouped or query.distinct or query.having or query.limit or query.windowed)


def single_row(query: Query) -> bool:
    """Whether its form alone allows at most one row."""
    if query.limit and query.limit.count.reveal() in (0, 1):
        return True
    if isinstance(query, Compound):
        return len(query.operands) == 1 and single_row(query.operands[0])
    return query.source is None or (bool(query.aggregates) and not query.group)
