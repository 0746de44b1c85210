"""Repeats a comparison with a constant that can fail inside the stored derived table whose column it tests.

MySQL does so for a bare condition, but not for one under a guard. Inside, the constant is hoisted as any other is.
"""

from collections import Counter

from msgspec.structs import replace

from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.lookups import COMPARING, is_indexed
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Compound, Expr, Query
from sqlweir_policy.sql.types import STRINGS
from sqlweir_policy.sql.walks import branches, references, resolved, sites, stable


def push_down(statement: Statement) -> None:
    readers = [block for block in statement.blocks if block.fails and any(each.query for each in block.relations)]
    reads = Counter(relation.query for block in statement.blocks for relation in block.relations)
    for block in readers:
        for site in sites(block):
            for test in site.conjuncts:
                column = _compared_column(test)
                if column and column.relation in site.intact and column.relation in site.filtered:
                    assert isinstance(test, Call)
                    _push(test, column, reads)


def _compared_column(test: Expr) -> ColumnRef | None:
    """Text is left out, since the comparison may tell apart what its collation puts in one group."""
    match test:
        case Call(fails=True, args=[ColumnRef() as column, *constants]) if test.name in COMPARING and stable(test):
            return None if references(*constants) or column.type.family in STRINGS or is_indexed(column) else column
    return None


def _push(test: Call, column: ColumnRef, reads: Counter[Query | None]) -> bool:
    """Returns whether the test went anywhere."""
    query, pushed = column.relation.query, False
    if not query or reads[query] > 1 or column.relation.recursive or _has_limit(query):
        return False
    for block, output in zip(branches(query), column.field.outputs, strict=True):
        inner = output.expr
        if not (isinstance(inner, ColumnRef) and inner.type == column.type and _may_filter_first(block, inner)):
            continue
        if is_indexed(inner):
            block.where.append(settle(replace(test, args=[replace(inner), *test.args[1:]])))
        if is_indexed(inner) or _push(test, inner, reads):
            block.fails = pushed = True
    return pushed


def _has_limit(query: Query) -> bool:
    return bool(query.limit) or (isinstance(query, Compound) and any(map(_has_limit, query.operands)))


def _may_filter_first(block: Block, column: ColumnRef) -> bool:
    """Whether dropping rows by this column only drops the block's results that have those values."""
    if block.windowed or block.rollup or column.relation not in block.relations or column.relation.nullable:
        return False
    keys = map(resolved, block.group)
    return not block.grouped or any(isinstance(key, ColumnRef) and key.field is column.field for key in keys)
