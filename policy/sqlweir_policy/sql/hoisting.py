"""Gives back to the optimizer what a guard hides from it: an index lookup, or a join's key.

Each method moves a failing operand to where only visible rows, or none, reach it, or adds a harmless condition that
follows from the failing one.
"""

from itertools import count

from sqlweir_policy.sql import types
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.flags import Flags
from sqlweir_policy.sql.keys import equated
from sqlweir_policy.sql.keywords import COMPARISONS, RANDOM_FUNCTIONS
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    ColumnRef,
    Expr,
    Field,
    Join,
    JoinKind,
    Output,
    Relation,
    Subquery,
    every_row,
    infix,
    quantified,
)
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import Site, branches, conditions, references, relations_of, stable, walk

_COMPARING = COMPARISONS | {"BETWEEN", "IN"}
# For each comparison, the bounds that follow from it: an operator, and the position of the operand.
_DATE_BOUNDS = {
    ">": [(">=", 1)], ">=": [(">=", 1)], "<": [("<=", 1)], "<=": [("<=", 1)],
    "=": [(">=", 1), ("<=", 1)], "BETWEEN": [(">=", 1), ("<=", 2)],
}  # fmt: skip
_CALENDAR_ENDS = {">=": "0001-01-01 00:00:00", "<=": "9999-12-31 23:59:59.999999"}
_MOST_TABLES = 20  # MySQL joins at most 61, and a wrapper can hold several
_WIDE_INTEGER = types.SqlType(Family.DECIMAL, 20)


class Hoister:
    def __init__(self, statement: Statement, flags: Flags) -> None:
        self.statement = statement
        self.flags = flags
        self.stored_subqueries: set[Expr] = set()
        self._names = count(1)

    def relieve(self, test: Call, site: Site, block: Block) -> None:
        """Afterwards `test.fails` tells whether it still needs its guard."""
        if site.join is None and test.name in ("OR", "AND"):
            self._hoist_within(test, block)
        elif site.join is None and test.name in ("EXISTS", "QUANTIFIED") and not _has_selective_condition(block):
            self._store_subquery(test, block)
        if test.name not in _COMPARING:
            return
        if site.join is None and _compares_cleanly(test) and any(map(_is_indexed, test.args)):
            self._hoist_constants(test, block)
        elif site.join is None and _is_indexed(test.args[0]) and test.args[0].type.family is Family.DATE:
            self._bound_by_dates(test, block)
        if not test.fails or test.name != "=":
            return
        if not (wide := settle(infix("=", *map(_without_overflow, test.args)))).fails and stable(wide):
            site.conjuncts.append(wide)
        else:
            self._keep_join(test, site, block)

    def _keep_join(self, test: Call, site: Site, block: Block) -> None:
        """Keeps an equality as a join's key. Under a guard, MySQL would compare every pair of rows."""
        left, right = ({ref.relation for ref in references(arg)} & set(block.relations) for arg in test.args)
        if not (left and right and left.isdisjoint(right)) or _joined_otherwise(left, right, block):
            return
        if _compares_cleanly(test):
            test.args = [self._hoist_key(arg, site, block) if arg.fails else arg for arg in test.args]
            settle(test)
        if test.fails:
            self.flags.seal_all(block)
            test.fails = False  # on hidden rows, since none is left to meet

    def _hoist_constants(self, test: Call, block: Block) -> None:
        """Computes operands that read no column in a table of one row. MySQL gets such a table wrong if correlated."""
        failing = [arg for arg in test.args if arg.fails]
        has_room = len(relations_of(block.source)) < _MOST_TABLES
        if not has_room or len(failing) > 2 or not all(map(_is_storable_constant, failing)):
            return
        row = Block([])
        relation = self._relation(row)
        test.args = [self._moved(arg, relation, row.outputs) if arg.fails else arg for arg in test.args]
        assert block.source
        block.source = Join(JoinKind.INNER, block.source, relation)
        settle(test)

    def _hoist_within(self, test: Call, block: Block) -> None:
        for part in test.args:
            if not (part.fails and isinstance(part, Call)):
                continue
            if part.name in ("OR", "AND"):
                self._hoist_within(part, block)
            elif part.name in _COMPARING and _compares_cleanly(part) and any(map(_is_indexed, part.args)):
                self._hoist_constants(part, block)
        settle(test)

    def _store_subquery(self, test: Call, block: Block) -> None:
        """`column IN (subquery)` may lead the join, once the subquery's rows are stored."""
        if test.name == "EXISTS":
            _write_as_in(test, block)
        if test.detail != "IN":
            return
        column, subquery = test.args
        assert isinstance(subquery, Subquery)
        query = subquery.query
        if not (_is_indexed(column) and _compares_cleanly(test) and _is_storable_constant(subquery)):
            return
        if column.fails or query.limit or not isinstance(query, Block) or not _survives_storing(query.outputs[0].expr):
            return
        query.limit, relation, name = every_row(), self._relation(query), query.outputs[0].alias
        item = ColumnRef(relation, Field(name, name, subquery.type), type=subquery.type)
        subquery.query = Block([Output(item, alias=f"_v{next(self._names)}")], relation)
        self.statement.blocks.append(subquery.query)
        self.stored_subqueries.add(test)
        test.fails = subquery.fails = False

    def _bound_by_dates(self, test: Call, block: Block) -> None:
        """A date column is compared with text that may not be a date. Beside the guard, test what the text casts to."""
        for operator, index in _DATE_BOUNDS.get(test.name, ()):
            bound = test.args[index]
            form = ("IFNULL(CAST(", f" AS DATETIME(6)), TIMESTAMP '{_CALENDAR_ENDS[operator]}')")
            comparison = infix(operator, test.args[0], Call("IFNULL", [bound], form, type=types.DATE, fails=True))
            if bound.type.family is Family.TEXT and stable(bound) and not references(bound):
                self._hoist_constants(comparison, block)
                if not comparison.args[1].fails:
                    block.where.append(comparison)

    def _hoist_key(self, key: Expr, site: Site, block: Block) -> Expr:
        """Computes a join key inside its own table's seal."""
        read = {reference.relation for reference in references(key)}
        relation = read.pop()
        if read or not relation.table or relation not in site.intact or not stable(key) or not _survives_storing(key):
            return key
        self.flags.seal(relation, block)
        return self._moved(key, relation, relation.keys)

    def _relation(self, query: Block) -> Relation:
        return Relation(query, "a subquery", alias=f"_h{next(self._names)}")

    def _moved(self, expr: Expr, relation: Relation, outputs: list[Output]) -> ColumnRef:
        """Adds the expression to `outputs`, and returns the relation's column that then holds it."""
        name = f"_v{next(self._names)}"
        outputs.append(Output(expr, alias=name))
        return ColumnRef(relation, Field(name, name, expr.type), type=expr.type)


def weakened(test: Expr) -> Expr | None:
    """The strongest condition that cannot fail and follows from this one, leaf by leaf."""
    if not test.fails:
        return test if stable(test) else None
    if not isinstance(test, Call) or test.name not in ("AND", "OR"):
        return None
    parts = [part for part in map(weakened, test.args) if part]
    if not parts or (test.name == "OR" and len(parts) < len(test.args)):
        return None
    return infix(test.name, *parts)


def _has_selective_condition(block: Block) -> bool:
    """Whether an index can already pick the block's rows, so that a subquery is best tested on each of them."""
    return any(
        isinstance(test, Call)
        and test.name in ("=", "IN", "BETWEEN")
        and not test.fails
        and len(references(test)) == 1
        and any(map(_is_indexed, test.args))
        for test in block.where
    )


def _write_as_in(test: Call, block: Block) -> None:
    """As a condition, `EXISTS (SELECT 1 ... WHERE inner = outer)` is `outer IN (SELECT inner ...)`."""
    (subquery,) = test.args
    assert isinstance(subquery, Subquery)
    query = subquery.query
    if not isinstance(query, Block) or len(query.outer_references) != 1:
        return
    if query.grouped or query.having or query.order or query.limit or query.windowed:
        return
    (outer,) = query.outer_references
    for tie in query.where:
        for inner, other in equated(tie):
            if other is outer and outer.relation in block.relations and not tie.fails:
                query.where.remove(tie)
                query.outputs, query.outer_references = [Output(inner, alias=query.outputs[0].alias)], []
                subquery.type = inner.type
                test.become(quantified("IN", outer, subquery))
                return


def _without_overflow(expr: Expr) -> Expr:
    """As a DECIMAL, integer arithmetic has the same value wherever it has one."""
    if not (expr.fails and isinstance(expr, Call) and expr.name in ("+", "-", "*")):
        return expr
    if any(arg.type.family is not Family.INTEGER for arg in expr.args):
        return expr
    left, right = map(_without_overflow, expr.args)
    if left.type.family is Family.INTEGER:
        left = Call("CAST", [left], ("CAST(", " AS DECIMAL(20))"), type=_WIDE_INTEGER, fails=left.fails)
    return settle(infix(expr.name, left, right))


def _compares_cleanly(test: Call) -> bool:
    """Whether only its operands can fail, and not the comparison of their values."""
    return not settle(Call(test.name, [Expr(type=arg.type) for arg in test.args])).fails


def _is_indexed(expr: Expr) -> bool:
    table = expr.relation.table if isinstance(expr, ColumnRef) else None
    return isinstance(expr, ColumnRef) and bool(table and any(expr.field.name in key.columns for key in table.keys))


def _is_storable_constant(expr: Expr) -> bool:
    varies = any(isinstance(each, Call) and each.name in RANDOM_FUNCTIONS for each in walk(expr))
    items = [block.outputs[0].expr for block in branches(expr.query)] if isinstance(expr, Subquery) else []
    return not varies and not references(expr) and all(map(_survives_storing, (expr, *items)))


def _survives_storing(expr: Expr) -> bool:
    """Storing rounds a quotient, and gives text a firm collation where it had yielded to the other operand's."""
    if expr.type.family is Family.TEXT:
        collated = any(isinstance(each, Call) and each.name == "COLLATE" for each in walk(expr))
        return expr.type.collation is not None and not collated
    return expr.type.family < Family.JSON and not expr.type.inexact


def _joined_otherwise(left: set[Relation], right: set[Relation], block: Block) -> bool:
    for test in conditions(block):
        if isinstance(test, Call) and test.name == "=" and not test.fails:
            read = {reference.relation for reference in references(test)}
            if read & left and read & right:
                return True
    return False
