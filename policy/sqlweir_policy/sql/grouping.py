"""Keeps grouping and aggregates working as on the caller's own tables, where the wrappers get in their way."""

from msgspec.structs import replace

from sqlweir_policy.catalog.model import ByColumn, Table
from sqlweir_policy.catalog.view import VisibleTable
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.keys import Fixed, Keys, column_of, equated
from sqlweir_policy.sql.keywords import COMPARISONS
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Limit, Ordering, Relation, Subquery, postfix
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import operands, references, resolved, sites, stored_column


def complete_groups(statement: Statement, keys: Keys, settings: Settings) -> None:
    """A key (tenant, id) is (id) to the caller, so grouping by id allows the table's other columns.

    MySQL infers that only from a plain `tenant = value` outside any outer join. Elsewhere the columns are added to
    GROUP BY, which leaves the groups as they are.
    """
    for block in statement.blocks:
        if not block.group or block.rollup or not any(map(_hides_its_key, block.relations)):
            continue
        grouped = [key for key in map(resolved, block.group) if isinstance(key, ColumnRef)]
        # Rows whose unique key is NULL fall into one group.
        known = keys.fixed(
            block, (), [key for key in grouped if not (key.field.column and key.field.column.schema.nullable)]
        )
        if settings.has_mode("ONLY_FULL_GROUP_BY") and _outer_joins_are_settled(block, known):
            shown = [*(output.expr for output in block.outputs), *(ordering.expr for ordering in block.order)]
            loose = {
                each.field: each
                for expr in shown
                for each in _outside_aggregates(expr)
                if each.relation in known.relations
            }
            block.group += [column for field, column in loose.items() if all(field is not key.field for key in grouped)]


def shorten_extremes(statement: Statement) -> None:
    """MySQL reads a lone MIN or MAX from the end of an index, unless a text tenant's exact test stands in the way."""
    for block in statement.blocks:
        match block:
            case Block(
                source=Relation(table=VisibleTable(table=Table(owner=ByColumn() as owner), keys=keys)) as relation,
                aggregates=[Call(name="MIN" | "MAX", args=[ColumnRef(fails=False) as column]) as extreme],
                where=[],
                group=[],
            ) if owner.column.collation and column.type.family in (Family.INTEGER, Family.DATE):
                follows_tenant = any(key.within_tenant and key.columns[0] == column.field.name for key in keys)
                if follows_tenant and len(relation.fields) == 1:
                    _read_first_row(statement, block, extreme, column)


def keep_floats(statement: Statement) -> None:
    """Seen through a wrapper, a FLOAT's MAX would come out of a temporary table as 1.100000023841858 for 1.1.

    Ask after the guards have been placed, which look for MIN and MAX.
    """
    for block in statement.blocks:
        for call in block.aggregates:
            column = stored_column(call.args[0]) if call.name in ("MIN", "MAX") else None
            if not (column and column.data_type == "float" and column.scale is None):
                continue
            # An operand that was never stored has the longer form in MySQL too.
            if block.group or any(output.expr is call for output in block.outputs):
                call.become(Call("CAST", [replace(call)], ("CAST(", " AS FLOAT)"), "FLOAT"))


def _read_first_row(statement: Statement, block: Block, extreme: Call, column: ColumnRef) -> None:
    known, order = postfix("IS NOT NULL", column), Ordering(column, descending=extreme.name == "MAX")
    alone = [output.expr for output in block.outputs] == [extreme] and not (block.having or block.order or block.limit)
    if alone and _is_compared(block, statement):  # there, no row counts as NULL, so none needs to be stored
        block.outputs[0].expr, block.aggregates = column, []
        block.where, block.order, block.limit = [known], [order], Limit(constant(1))
    else:
        column.relation.sealed, column.relation.filters, column.relation.first_by = True, [known], order


def _is_compared(query: Block, statement: Statement) -> bool:
    return any(
        isinstance(operand, Subquery) and operand.query is query
        for block in statement.blocks
        for test in block.where
        if isinstance(test, Call) and (test.name in COMPARISONS or test.name == "BETWEEN")
        for operand in test.args
    )


def defer_totals(statement: Statement, keys: Keys) -> None:
    """At `total = (SELECT MAX(total) FROM summary)`, EXPLAIN would compute the summary, to look the value up in it.

    IS TRUE prevents that, but hides how few rows are left. So it is added only where no later work multiplies them.
    """
    root = statement.query
    if len(statement.blocks) < 3 or not isinstance(root, Block) or any(b.outer_references for b in statement.blocks):
        return
    for index, test in enumerate(root.where):
        for column, value in equated(test):
            is_total = any(isinstance(output.expr, Call) and output.expr.aggregate for output in column.field.outputs)
            deferrable = is_total and isinstance(value, Subquery) and not test.fails
            if deferrable and keys.fixed(root, [column.relation]).relations >= set(root.relations):
                root.where[index] = postfix("IS TRUE", test)


def _hides_its_key(relation: Relation) -> bool:
    """Whether MySQL cannot tell that the wrapper fixes the tenant column of a unique key."""
    table = relation.table
    if not table or not isinstance(owner := table.table.owner, ByColumn):
        return False
    two_spellings = bool(owner.format and owner.column.max_length != 16)
    return (relation.nullable or two_spellings) and any(key.unique and key.within_tenant for key in table.keys)


def _outer_joins_are_settled(block: Block, known: Fixed) -> bool:
    """Whether a row that is fixed is also either always matched or never."""
    return all(
        known.holds(column_of(column)) or column.relation not in block.relations
        for site in sites(block)
        if site.filtered != site.in_reach
        and not known.relations.isdisjoint(site.filtered)
        and not _are_grouped_by(site.filtered, block)
        for column in references(*site.conjuncts)
    )


def _are_grouped_by(relations: list[Relation], block: Block) -> bool:
    """Grouping by their own columns already tells matched rows from unmatched ones."""
    return all(
        any(isinstance(key, ColumnRef) and key.relation is each for key in map(resolved, block.group))
        for each in relations
    )


def _outside_aggregates(expr: Expr) -> list[ColumnRef]:
    if isinstance(expr, ColumnRef):
        return [expr]
    inner = [] if isinstance(expr, Call) and expr.aggregate else operands(expr)
    return [column for operand in inner for column in _outside_aggregates(operand)]
