"""Steers around a fault of MySQL's descending sort under a LIMIT, which a tenant or a row rule can bring out.

For `a IN (1, 2) ORDER BY a DESC, id DESC LIMIT 3`, MySQL reads an index on `a` backwards, but the rows of each value by
rising primary key. A further key, which no index holds, makes it sort instead.
"""

from itertools import combinations

from sqlweir_policy.catalog.model import ByColumn, Table
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.edges import origins
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.names import same
from sqlweir_policy.sql.rules import bind_rule, rule_values
from sqlweir_policy.sql.scope import Scoper, row_rules
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Ordering
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import conditions, conjuncts, copied, references, resolved, walk

_MOST_PARTS = 16  # of an index
_MOST_BOUNDS = 8  # on one column; more are not worth comparing


def sort_falling_ties(statement: Statement, scoper: Scoper) -> None:
    if not any(query.limit for query in statement.queries):
        return
    for query in statement.queries:
        falling = [each.expr for each in query.order if each.descending and _could_be_indexed(each.expr)]
        for key, tie in combinations(falling[:_MOST_PARTS], 2):
            if _may_misorder(key, tie, statement, scoper):
                query.order.append(Ordering(settle(Call("LENGTH", [copied(tie)]))))
                break


def _could_be_indexed(key: Expr) -> bool:
    return isinstance(resolved(key), ColumnRef) and key.type.family < Family.JSON


def _may_misorder(key: Expr, tie: Expr, statement: Statement, scoper: Scoper) -> bool:
    match origins(key), origins(tie):
        case [(table_id, key_name)], [(other_id, tie_name)] if table_id == other_id:
            table = scoper.catalog.tables[table_id]
        case _:
            return False
    tests = [test for block in statement.blocks for test in conditions(block)]
    for text in row_rules(table, scoper.role):
        tests += conjuncts(bind_rule(text, table, rule_values(scoper.principal)).condition)
    if not _has_index(table, key_name, tie_name, {table.tenant_column, *_names(*tests)}):
        return False
    return _lists_tenants(table, key_name, scoper.principal) or _picks_values(tests, key_name, tie_name)


def _has_index(table: Table, key: str, tie: str, tested: set[str | None]) -> bool:
    """Whether all parts of an index on `key` are tested, and `tie` may be of the primary key that InnoDB appends."""
    indexes = table.schema.indexes
    is_appended = any(index.unique and tie in index.columns for index in indexes)
    is_tested = any(key in index.columns and set(index.columns) <= tested - {tie} for index in indexes)
    return bool(table.schema.view) or (is_appended and is_tested)


def _lists_tenants(table: Table, key: str, principal: Principal) -> bool:
    owner = table.owner
    if not isinstance(owner, ByColumn) or owner.column.name != key:
        return False
    return len(principal.tenants) > 1 or bool(owner.format) or owner.null_is_shared


def _picks_values(tests: list[Expr], key: str, tie: str) -> bool:
    """Whether the tests could give MySQL ranges of one value of `key`. One that also bounds `tie` is read rightly."""
    bounds: list[Expr] = []
    for test in tests:
        if isinstance(test, Call) and key in (read := _names(test)) and tie not in read:
            if any(map(_is_choice, walk(test))):
                return True
            if test.name in ("<=", ">=", "BETWEEN"):
                bounds += [arg for arg in test.args if not references(arg)]
    return len(bounds) > _MOST_BOUNDS or any(same(*ends) for ends in combinations(bounds, 2))


def _is_choice(expr: Expr) -> bool:
    return isinstance(expr, Call) and (expr.name in ("OR", "NOT", "LIKE") or (expr.name == "IN" and len(expr.args) > 2))


def _names(*tests: Expr) -> set[str]:
    """Without their tables, since a join passes a list on to the other side's column."""
    return {name for each in references(*tests) for _, name in origins(each) or [("", each.field.name)]}
