"""The words of a plan refusal.

Plans are made from every tenant's rows. So the words come from the statement alone, and are the same whether a
plan was rejected or a probe ran out of time. All that a plan contributes is which of the tables are named.
"""

from collections.abc import Collection

from sqlweir_policy.checked import Read, Shape
from sqlweir_policy.errors import Reason, Refusal

_MOST_COLUMNS = 6


def too_costly(shape: Shape, aliases: Collection[str] = ()) -> Refusal:
    """Names the tables behind `aliases` or, if there are none, every table of the statement."""
    tables = {alias: read for alias, read in shape.reads.items() if _is_table(read)}
    blamed = {read.name for alias, read in tables.items() if alias in aliases}
    columns = {read.name: read.narrow_by for read in tables.values() if read.name in blamed or not blamed}
    advice = ["This query would do more work than its budget allows."]
    advice += [_narrow(name, indexed) for name, indexed in columns.items()]
    if shape.first_look and any(columns.values()):
        advice.append("A LIMIT helps only without ORDER BY, or with ORDER BY on such a column.")
    if len({read.serves or alias for alias, read in tables.items()}) > 1:
        advice.append("Join tables, and correlate subqueries, by equality on indexed columns.")
    if any(read.recursive for read in shape.reads.values()):
        advice.append("Make the recursive CTE produce fewer rows, and do not join it to itself.")
    return Refusal(Reason.PLAN, " ".join(advice))


def not_understood() -> Refusal:
    return Refusal(
        Reason.PLAN,
        "The cost of this query cannot be judged from the database's plan for it. "
        "Write it more simply, or as several queries.",
    )


def _is_table(read: Read) -> bool:
    """Not so a derived table, a CTE, or the wrapper around a table."""
    return bool(read.tenant_column or read.unrestricted or read.serves or read.narrow_by or read.rows)


def _narrow(table: str, indexed: tuple[str, ...]) -> str:
    if not indexed:
        return f"Read fewer rows of {table}."
    columns = ", ".join(indexed[:_MOST_COLUMNS])
    return f"Narrow {table} with a condition on a bare indexed column: {columns}."
