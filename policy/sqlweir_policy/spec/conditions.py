"""The `where` of a dataset or metric, parsed and written out again, so that it combines safely with any other."""

from msgspec import Struct

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.emit import Emitter
from sqlweir_policy.sql.functions import LOCAL_CLOCKS
from sqlweir_policy.sql.keys import equated
from sqlweir_policy.sql.rules import bind_rule, rule_values
from sqlweir_policy.sql.scope import Scoper
from sqlweir_policy.sql.tree import Call, Expr, Literal
from sqlweir_policy.sql.walks import conjuncts, references, walk


class Condition(Struct, frozen=True):
    """One operand of a `where`'s outermost AND."""

    sql: str
    columns: frozenset[str]
    pin: tuple[str, str] | None  # the column and the constant of `column = constant`


def conditions_of(texts: tuple[str, ...], table: Table, alias: str, scoper: Scoper, owner: str) -> list[Condition]:
    found = []
    server_zone = scoper.catalog.schemas[table.source].variables.get("time_zone", "SYSTEM")
    for text in texts:
        try:
            rule = bind_rule(text, table, rule_values(scoper.principal))
        except Refusal as refusal:
            if refusal.reason is Reason.ACCESS:
                raise
            # Its own words could name a column that the caller may not see.
            raise Refusal(Reason.SPEC, f"{owner} no longer fits the database. Ask the operator to check it.") from None
        rule.relation.alias = alias
        for test in conjuncts(rule.condition):
            pins = ((one.field.name, str(other.reveal())) for one, other in equated(test) if isinstance(other, Literal))
            columns = frozenset(reference.field.name for reference in references(test))
            if scoper.settings.time_zone != server_zone and _sets_column_against_local_clock(test, columns, table):
                problem = f"{owner} has a where that reads the local clock, but a dataset over a TIMESTAMP runs in UTC."
                raise Refusal(Reason.SPEC, f"{problem} Write UTC_TIMESTAMP(), in CONVERT_TZ if the column needs that.")
            found.append(Condition(Emitter(scoper).expression(test), columns, next(pins, None)))
    return found


def _sets_column_against_local_clock(test: Expr, columns: frozenset[str], table: Table) -> bool:
    """A TIMESTAMP moves with the session's zone, as the clock does. These columns do not."""
    kinds = {column.data_type for column in table.schema.columns if column.name in columns}
    calls = {node.name for node in walk(test) if isinstance(node, Call)}
    return bool(kinds & {"date", "datetime", "time"} and calls & LOCAL_CLOCKS)
