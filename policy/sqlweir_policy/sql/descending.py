"""Steers around a fault of MySQL's descending sort under a LIMIT, which a tenant or a row rule can bring out.

For `a IN (1, 2) ORDER BY a DESC, id DESC LIMIT 3`, MySQL reads an index on `a` backwards, but the rows of each value by
rising primary key. A further key, which no index holds, makes it sort instead.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations, product

from sqlweir_policy.catalog.model import ByColumn, Table
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.edges import origins
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.names import same
from sqlweir_policy.sql.rules import bind_rule, rule_values
from sqlweir_policy.sql.scope import Scoper, row_rules
from sqlweir_policy.sql.timespan import always_spans_a_day
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Ordering
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import conditions, conjuncts, copied, references, resolved, walk

_MOST_PARTS = 16  # of an index
_MOST_BOUNDS = 8  # on one column; more are not worth comparing

_Tests = dict[str, list[tuple[Expr, set[str]]]]  # under each name that it reads: a test, with all those names


def sort_falling_ties(statement: Statement, scoper: Scoper, now: float) -> None:
    if not any(query.limit for query in statement.queries):
        return
    judge = _Judge(statement, scoper, now)
    for query in statement.queries:
        falling = [each.expr for each in query.order if each.descending and _could_be_indexed(each.expr)]
        for key, tie in combinations(falling[:_MOST_PARTS], 2):
            if judge.may_misorder(key, tie):
                query.order.append(Ordering(settle(Call("LENGTH", [copied(tie)]))))
                break


def _could_be_indexed(key: Expr) -> bool:
    return isinstance(resolved(key), ColumnRef) and key.type.family < Family.JSON


class _Judge:
    """Reads the statement's conditions once, however many sorts it has."""

    def __init__(self, statement: Statement, scoper: Scoper, now: float) -> None:
        self._statement = statement
        self._scoper = scoper
        self._now = now
        self._rules: dict[str, _Tests] = {}  # by table
        self._verdicts: dict[tuple[str, str, str], bool] = {}

    @cached_property
    def _tests(self) -> _Tests:
        return _by_name(test for block in self._statement.blocks for test in conditions(block))

    def may_misorder(self, key: Expr, tie: Expr) -> bool:
        match origins(key), origins(tie):
            case [(table_id, key_name)], [(other_id, tie_name)] if table_id == other_id:
                if (names := (table_id, key_name, tie_name)) not in self._verdicts:
                    self._verdicts[names] = self._judge(*names)
                return self._verdicts[names]
        return False

    def _judge(self, table_id: str, key: str, tie: str) -> bool:
        table, principal = self._scoper.catalog.tables[table_id], self._scoper.principal
        if table_id not in self._rules:
            bound = (bind_rule(text, table, rule_values(principal)) for text in row_rules(table, self._scoper.role))
            self._rules[table_id] = _by_name(test for rule in bound for test in conjuncts(rule.condition))
        rules = self._rules[table_id]
        if not _has_index(table, key, tie, {table.tenant_column, *self._tests, *rules}):
            return False
        # One that also bounds `tie` is read rightly.
        tests = [test for test, read in (*self._tests.get(key, ()), *rules.get(key, ())) if tie not in read]
        if _lists_tenants(table, key, principal) or _picks_values(tests):
            return True
        column = table.schema.column(key)
        return bool(column and column.data_type == "date") and _may_pick_a_day(tests, self._now)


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


def _picks_values(tests: list[Expr]) -> bool:
    """Whether these tests of a column could give MySQL ranges of one value."""
    if any(map(_is_choice, walk(*tests))):
        return True
    ranges = [test for test in tests if isinstance(test, Call) and test.name in ("<=", ">=", "BETWEEN")]
    bounds = [arg for test in ranges for arg in test.args if not references(arg)]
    return len(bounds) > _MOST_BOUNDS or any(same(*ends) for ends in combinations(bounds, 2))


def _may_pick_a_day(tests: list[Expr], now: float) -> bool:
    """MySQL cuts the time off the end of a DATE's range, so `BETWEEN CURDATE() AND NOW()` holds one value."""
    starts, ends = [], []
    for test in (test for test in tests if len(references(test)) == 1):
        match test:
            case Call(name="BETWEEN", args=[ColumnRef(), start, end]):
                starts.append(start)
                ends.append(end)
            case Call(name=">=", args=[ColumnRef(), start]) | Call(name="<=", args=[start, ColumnRef()]):
                starts.append(start)
            case Call(name="<" | "<=", args=[ColumnRef(), end]) | Call(name=">" | ">=", args=[end, ColumnRef()]):
                ends.append(end)
    return not all(always_spans_a_day(start, end, now) for start, end in product(starts, ends))


def _is_choice(expr: Expr) -> bool:
    return isinstance(expr, Call) and (expr.name in ("OR", "NOT", "LIKE") or (expr.name == "IN" and len(expr.args) > 2))


def _by_name(tests: Iterable[Expr]) -> _Tests:
    """Names come without their tables, since a join passes a list on to the other side's column."""
    found: _Tests = {}
    for test in tests:
        read = {name for each in references(test) for _, name in origins(each) or [("", each.field.name)]}
        for name in read:
            found.setdefault(name, []).append((test, read))
    return found
