"""Aggregates: the minimum group size for protected columns, and notices where a join inflates a sum."""

from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.edges import edges_of, origins
from sqlweir_policy.sql.keys import Keys, equated
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.parse_expression import infix
from sqlweir_policy.sql.restricted import protected_column, shown_name
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    ColumnRef,
    Expr,
    Relation,
    Subquery,
    case_when,
    conditions,
    references,
    walk,
)


def protect_groups(statement: Statement, view: View, keys: Keys) -> bool:
    """Makes each protected aggregate NULL for small groups, and says whether there was one."""
    found = [
        (block, call, column)
        for block in statement.blocks
        for call in block.aggregates
        if (column := protected_column(call))
    ]
    if not found:
        return False
    block, _, column = found[0]
    if any(other is not block for other, _, _ in found):
        raise _refusal(column, "in one query block of a statement, since two could be subtracted", "Use one GROUP BY.")
    if "RAND" in statement.functions:
        raise _refusal(column, "over groups that do not depend on RAND()", "Remove RAND().")
    relations = {column.relation: column for _, _, column in found}
    if len({relation.table for relation in relations}) < len(relations):
        raise _refusal(column, "from one copy of its table, since two could be subtracted", "Aggregate one alias.")
    for column in relations.values():
        _check_block(block, column, keys)
        _check_dimensions(block, column, view)
    size = view.role.min_group_size
    for _, call, column in found:
        _suppress_small_groups(call, column, size)
    names = ", ".join(dict.fromkeys(shown_name(column) for _, _, column in found))
    statement.notices += [f"Aggregates of {names} are NULL for groups of fewer than {size} rows."] * (size > 1)
    return True


def _refusal(column: ColumnRef, limit: str, advice: str) -> Refusal:
    return Refusal(Reason.COLUMN_USE, f"{shown_name(column)} may only be aggregated {limit}. {advice}")


def _check_block(block: Block, column: ColumnRef, keys: Keys) -> None:
    if block.rollup:
        raise _refusal(column, "without ROLLUP, whose total gives away small groups", "Remove WITH ROLLUP.")
    if block.outer_references:
        raise _refusal(column, "in a query that is not correlated", "Use GROUP BY in a derived table, and join that.")
    fixed = keys.fixed(block, [column.relation])
    for other in block.relations:
        if other not in fixed.relations:
            advice = f"Join {other.name} by equality to its unique key, or test it with EXISTS."
            raise _refusal(column, f"where no join repeats its rows, as the one to {other.name} can", advice)


def _check_dimensions(block: Block, column: ColumnRef, view: View) -> None:
    assert column.relation.table
    allowed = view.role.grants[column.relation.table.id].aggregate_by
    if allowed is None:
        return
    narrowing = [test for test in conditions(block) if not _is_declared_join(test, view)] + block.group
    read = {".".join(origin) for reference in references(*narrowing) for origin in origins(reference)}
    # A subquery or a derived table can pick rows by any column.
    indirect = any(isinstance(expr, Subquery) for expr in walk(*narrowing)) or not all(r.table for r in block.relations)
    read_twice = [relation.table for relation in block.relations].count(column.relation.table) > 1
    if indirect or read_twice or not read <= set(allowed):
        visible = [name.partition(".")[2] for name in allowed if _is_visible(name, view)]
        limit = f"by {', '.join(visible)}" if visible else "over its whole table"
        raise _refusal(column, limit, "Group and filter by nothing else, and use no subquery or self-join.")


def _is_visible(column: str, view: View) -> bool:
    table, _, name = column.rpartition(".")
    return table in view.role.grants and bool(view.role.grants[table].uses.get(name))


def _is_declared_join(test: Expr, view: View) -> bool:
    return any(
        isinstance(other, ColumnRef) and other.relation is not column.relation and edges_of(view).relates(ours, theirs)
        for column, other in equated(test)
        for ours in origins(column)
        for theirs in origins(other)
    )


def _suppress_small_groups(call: Call, column: ColumnRef, size: int) -> None:
    """The aggregate itself is replaced, since an error from its value would tell of a group that HAVING drops.

    No join repeats the table's rows, so COUNT(column) is the number of distinct rows that contribute.
    """
    aggregate = Call(call.name, call.args, call.form, distinct=call.distinct, aggregate=True)
    large_enough = infix(">=", Call("COUNT", [column], aggregate=True), constant(size))
    suppressed = case_when(large_enough, aggregate)
    call.name, call.args, call.form, call.distinct = suppressed.name, suppressed.args, suppressed.form, False


def note_fan_out(statement: Statement, keys: Keys) -> None:
    for block in statement.blocks:
        for call in block.aggregates if len(block.relations) > 1 else ():
            read = [reference for reference in references(call) if reference.relation in block.relations]
            if call.name not in ("SUM", "AVG") or call.distinct or not read or not all(map(origins, read[:1])):
                continue
            fixed = keys.fixed(block, {reference.relation for reference in read}, block.group)
            if many := [relation for relation in block.relations if relation not in fixed.relations]:
                notice = _fan_out_notice(call, read[0], block, fixed.relations, many)
                statement.notices += [notice] * (notice not in statement.notices)


def _fan_out_notice(call: Call, column: ColumnRef, block: Block, one: set[Relation], many: list[Relation]) -> str:
    joins = (
        (other.relation, f"the join {shown_name(ours)} = {shown_name(other)}")
        for test in conditions(block)
        for ours, other in equated(test)
        if isinstance(other, ColumnRef) and ours.relation in one and other.relation in many
    )
    repeating, join = next(joins, (many[0], "the join"))
    name = repeating.table.table.schema.name if repeating.table else repeating.name
    return (
        f"{call.name} counts {shown_name(column)} once for each matching row of {name}, as {join} is one-to-many. "
        "If that is not meant, aggregate before joining, or use EXISTS."
    )
