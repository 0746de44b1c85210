"""Holds aggregates of protected columns to the minimum group size."""

from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.edges import edges_of, origins
from sqlweir_policy.sql.keys import Keys, equated
from sqlweir_policy.sql.keywords import RANDOM_FUNCTIONS
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.names import reference
from sqlweir_policy.sql.restricted import protected_column, shown_name
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Subquery, case_when, infix, postfix
from sqlweir_policy.sql.walks import conditions, references, walk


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
    if random := min(statement.functions & RANDOM_FUNCTIONS, default=None):
        raise _refusal(column, f"over groups that do not depend on {random}()", f"Remove {random}().")
    relations = {column.relation: column for _, _, column in found}
    if len({relation.table for relation in relations}) < len(relations):
        raise _refusal(column, "from one copy of its table, since two could be subtracted", "Aggregate one alias.")
    for column in relations.values():
        _check_block(block, column, keys)
        _check_dimensions(block, column, view)
    size = view.role.min_group_size
    for _, call, column in found:
        _suppress_unless(infix(">=", _contributors(column, block, keys), constant(size)), call)
    names = ", ".join(dict.fromkeys(shown_name(column) for _, _, column in found))
    if size > 1:
        statement.notices.append(f"Aggregates of {names} are NULL for groups of fewer than {size} rows.")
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
    read = {".".join(origin) for each in references(*narrowing) for origin in origins(each)}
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


def _contributors(column: ColumnRef, block: Block, keys: Keys) -> Expr:
    """Counts the distinct rows that have a value. No join repeats them, but a key makes sure where there is one."""
    key = next(iter(keys.unique_keys(column.relation)), []) if len(block.relations) > 1 else []
    parts = [reference((column.relation, name)) for name in key]
    if not parts or any(part.field.column and part.field.column.schema.nullable for part in parts):
        return Call("COUNT", [column], aggregate=True)
    args: list[Expr] = [case_when(postfix("IS NOT NULL", column), parts[0]), *parts[1:]]
    return Call("COUNT", args, ("COUNT(DISTINCT ", *[", "] * (len(args) - 1), ")"), distinct=True, aggregate=True)


def _suppress_unless(large_enough: Expr, call: Call) -> None:
    """The aggregate itself is replaced, since an error from its value would tell of a group that HAVING drops."""
    original = Call(call.name, call.args, call.form, distinct=call.distinct, aggregate=True)
    call.become(case_when(large_enough, original))
