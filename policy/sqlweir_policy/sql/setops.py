"""Steers around faults of MySQL's INTERSECT and EXCEPT, which the wrappers' plans could otherwise bring out.

A CTE that is one and is read twice can show the rows that the operation removed. NOT IN over one can miss a NULL.
A join to a derived one can miss its rows, or crash MySQL 8.0. Read through a plain block, all are right.
A lateral one keeps rows from earlier rounds, and is refused.
A correlated subquery does so only where MySQL computes it by hashing, which a hint turns off.
"""

from collections.abc import Mapping
from itertools import count

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    ColumnRef,
    Compound,
    Field,
    Output,
    Query,
    Relation,
    Subquery,
    every_row,
)
from sqlweir_policy.sql.types import merged
from sqlweir_policy.sql.walks import branches, expressions, outer_references, walk


def enclose_set_operations(statement: Statement, server_variables: Mapping[str, str]) -> None:
    if not any(map(_removes_rows, statement.queries)):
        return
    correlated = (query for query in statement.queries if _removes_rows(query) and outer_references(query))
    if "hash_set_operations" in server_variables.get("optimizer_switch", "") and (first := next(correlated, None)):
        branches(first)[0].hints.append("SET_VAR(optimizer_switch='hash_set_operations=off')")
    names = count(1)
    for query in statement.queries:
        for relation in query.relations if isinstance(query, Block) else ():
            if relation.query and _removes_rows(relation.query) and outer_references(relation.query):
                advice = "MySQL gives it wrong rows. Use EXISTS or NOT EXISTS."
                raise Refusal(Reason.UNSUPPORTED, f"{relation.name} is a correlated INTERSECT or EXCEPT. {advice}")
            if isinstance(relation.source, Compound) and _removes_rows(relation.source):
                relation.source = _enclosed(relation.source, f"_s{next(names)}", statement)
                relation.source.limit = every_row()
        for cte in query.ctes:
            if _removes_rows(cte.query) and not cte.recursive:
                cte.query = _enclosed(cte.query, f"_s{next(names)}", statement)
                cte.query.limit = every_row()
        for expr in walk(*expressions(query)):
            subquery = expr.args[1] if isinstance(expr, Call) and expr.name == "QUANTIFIED" else None
            if (
                isinstance(subquery, Subquery)
                and _removes_rows(subquery.query)
                and not outer_references(subquery.query)
            ):
                subquery.query = _enclosed(subquery.query, f"_s{next(names)}", statement)


def _removes_rows(query: Query) -> bool:
    return isinstance(query, Compound) and (
        any(not operator.startswith("UNION") for operator in query.operators) or any(map(_removes_rows, query.operands))
    )


def _enclosed(query: Query, alias: str, statement: Statement) -> Block:
    relation, outputs = Relation(query, "a set operation", alias=alias), []
    for column in zip(*(block.outputs for block in branches(query)), strict=True):
        name, fails = column[0].alias, any(output.expr.fails for output in column)
        field = relation.fields[name] = Field(name, name, merged(output.expr.type for output in column), fails)
        outputs.append(Output(ColumnRef(relation, field, type=field.type, fails=fails), alias=name))
    block = Block(outputs, relation, relations=[relation], fails=any(each.fails for each in branches(query)))
    # Inner blocks come first, as the guards work outwards.
    statement.blocks.insert(statement.blocks.index(branches(query)[-1]) + 1, block)
    return block
