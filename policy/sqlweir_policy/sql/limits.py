"""Limits on a statement's shape: how much of the language a role has, joins and offsets."""

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.model import Role
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.tree import JoinKind
from sqlweir_policy.sql.walks import joins_of


def check_language(statement: Statement, role: Role) -> None:
    """For a statement that reads stored tables. Drivers need the rest in order to connect, whatever the role."""
    if role.sql == "none":
        advice = "Send a spec over one of your datasets: CALL sqlweir.query('<json>'), query_metrics or /v1/query."
        raise Refusal(Reason.UNSUPPORTED, f"Your role cannot query tables with SQL. {advice}")
    if role.sql == "basic":
        block = statement.blocks[0]
        outer_join = any(join.kind is not JoinKind.INNER for join in joins_of(block.source))
        if (
            len(statement.queries) > 1
            or outer_join
            or block.windowed
            or not all(each.table for each in block.relations)
        ):
            advice = "Rewrite it without subqueries, CTEs, set operations, windows and outer joins."
            raise Refusal(Reason.UNSUPPORTED, f"Your role may send one SELECT with inner joins. {advice}")


def check_size(statement: Statement, budget: Budget) -> None:
    joins = sum(max(len(block.relations) - 1, 0) for block in statement.blocks)
    if joins > budget.max_joins:
        advice = "Drop the tables that you do not need, or split the question."
        raise Refusal(Reason.LIMIT, f"The statement has {joins} joins, and your limit is {budget.max_joins}. {advice}")
    for query in statement.queries:
        if query.limit and query.limit.offset and int(query.limit.offset.sql) > budget.max_offset:
            advice = "Page by key instead: WHERE id > <the last id seen> ORDER BY id LIMIT 100."
            raise Refusal(Reason.LIMIT, f"OFFSET may be at most {budget.max_offset:,}. {advice}")
