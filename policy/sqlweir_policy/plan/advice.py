"""The words of a plan refusal.

Plans are made from every tenant's rows. So the words come from the statement alone, and are the same whether a
plan was rejected or a probe ran out of time. All that a plan contributes is which of the tables are named.
"""

from collections.abc import Collection

from sqlweir_policy.checked import Shape
from sqlweir_policy.errors import Reason, Refusal

_MOST_COLUMNS = 6


def too_costly(shape: Shape, aliases: Collection[str] = ()) -> Refusal:
    """Names the tables behind `aliases` or, if there are none, every table of the statement."""
    tables = {alias: read for alias, read in shape.reads.items() if read.rows is None and not read.recursive}
    blamed = [read for alias, read in tables.items() if alias in aliases] or list(tables.values())
    columns: dict[str, tuple[str, ...]] = {}
    for read in blamed:
        columns[read.name] = columns.get(read.name) or read.narrow_by
    advice = ["This query would do more work than its budget allows."]
    advice += [_narrow(name, indexed) for name, indexed in columns.items()]
    if len(tables) > 1:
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


def _narrow(table: str, indexed: tuple[str, ...]) -> str:
    if not indexed:
        return f"Read fewer rows of {table}."
    columns = ", ".join(indexed[:_MOST_COLUMNS])
    return f"Narrow {table} with a condition on a bare indexed column: {columns}."
