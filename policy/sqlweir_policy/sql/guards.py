"""Keeps every expression that can fail or warn away from the rows that the caller may not see.

Each table is read through a wrapper that MySQL merges into its block, so that indexes keep working. But MySQL may
then test the caller's conditions before the wrapper's, and an error raised on a hidden row would tell that it exists.
A condition that cannot fail is harmless there. For one that can, there are three remedies, cheapest first:

- Hoist the failing operand to where only visible rows, or none, reach it. The comparison then keeps its index.
- Guard the condition: `CASE WHEN <every table's row is visible> THEN condition END`. It needs all the block's
  tables, not only those that it reads, since a hidden row can decide whether a visible row's error is reached.
- Seal a table: store its visible rows before anything else reads them. That is always safe, and can be slow.
"""

from itertools import count

from sqlweir_policy.sql import types
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.flags import Flags, keep_as_subquery
from sqlweir_policy.sql.keywords import COMPARISONS
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.parse_expression import infix
from sqlweir_policy.sql.scope import Scoper
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    ColumnRef,
    Expr,
    Field,
    Join,
    JoinKind,
    JsonTable,
    Output,
    Relation,
    Site,
    Subquery,
    branches,
    conditions,
    expressions,
    mergeable,
    references,
    sites,
    stable,
    walk,
)
from sqlweir_policy.sql.types import Family

_DATE_BOUNDS = {
    ">": [(">=", 1)], ">=": [(">=", 1)], "<": [("<=", 1)], "<=": [("<=", 1)],
    "=": [(">=", 1), ("<=", 1)], "BETWEEN": [(">=", 1), ("<=", 2)],
}  # fmt: skip
_CALENDAR_ENDS = {">=": "0001-01-01 00:00:00", "<=": "9999-12-31 23:59:59.999999"}


def guard(statement: Statement, scoper: Scoper) -> None:
    flags = Flags(scoper)
    for block in statement.blocks:
        # Seen through a merged wrapper, a BIT column would come out of a temporary table as an integer.
        for output in block.outputs if block.group or block.distinct or block.windowed else ():
            if output.expr.type == types.BIT and isinstance(output.expr, ColumnRef):
                flags.seal(output.expr.relation, block)
    if not any(block.fails for block in statement.blocks):
        return
    scoper.strict = True
    guards = _Guards(flags)
    for block in statement.blocks:
        guards.protect(block)
    for query in statement.queries:
        for expr in walk(*expressions(query)):
            if isinstance(expr, Call) and expr.name == "QUANTIFIED":
                guards.protect_items(*expr.args)
    for block in list(guards.exposed):
        guards.keep_apart(block)


class _Guards:
    def __init__(self, flags: Flags) -> None:
        self.flags = flags
        self.exposed: dict[Block, None] = {}  # blocks with a condition that can fail
        self._names = count(1)

    def protect(self, block: Block) -> None:
        self._contain_derived_tables(block)
        if any(relation.lateral and _can_fail(relation) for relation in block.relations):
            self.flags.seal_all(block)
            self.exposed[block] = None
        if not any(test.fails for test in conditions(block)):
            return
        self.exposed[block] = None
        _move_failing_conditions_to_where(block)
        for relation in block.relations:
            if relation.table and relation.table.table.schema.view:
                self.flags.seal(relation, block)
        for site in sites(block):
            for test in list(site.conjuncts):
                if test.fails and isinstance(test, Call):
                    self._avoid_guard(test, site, block)
        places = [site for site in sites(block) if any(test.fails for test in site.conjuncts)]
        for site in places:
            for relation in block.relations:
                if relation not in site.in_reach:  # an ON cannot name its flag
                    self.flags.seal(relation, block)
        for site in places:
            site.conjuncts[:] = [part for test in site.conjuncts for part in self._guarded(test, site, block)]

    def _guarded(self, test: Expr, site: Site, block: Block) -> list[Expr]:
        if not test.fails:
            return [test]
        # IF tells MySQL, as WHERE did, that a subquery's NULL and FALSE need not be told apart.
        tested = test if stable(test) else Call("IF", [test, constant(1), constant(0)])
        guarded = self.flags.guarded(tested, site.in_reach, block)
        guarded.fails = True
        weakened = _weakened(test)
        return [weakened, guarded] if weakened else [guarded]

    def _contain_derived_tables(self, block: Block) -> None:
        """Merged into this block, a derived table's guards would lack the flags of the tables beside it."""
        for relation in block.relations:
            query = relation.query
            if not query or not any(branch in self.exposed for branch in branches(query)):
                continue
            if len(block.relations) == 1 and mergeable(query):
                self.exposed[block] = None
            elif mergeable(query) and any(field.used and field.type.inexact for field in relation.fields.values()):
                self.exposed[block] = None  # storing it would round its quotients
                for other in block.relations:
                    if other is not relation:
                        self.flags.seal(other, block)
            else:
                self.flags.store(relation, block)

    def _avoid_guard(self, test: Call, site: Site, block: Block) -> None:
        """A guard hides a comparison from the optimizer, which costs an index lookup or a join its key."""
        if test.name not in COMPARISONS and test.name not in ("BETWEEN", "IN"):
            return
        if site.join is None and _compares_cleanly(test) and any(map(_is_indexed, test.args)):
            self._hoist_constants(test, block)
        elif site.join is None and _is_indexed(test.args[0]) and test.args[0].type.family is Family.DATE:
            self._bound_by_dates(test, block)
        sides = [{ref.relation for ref in references(arg)} & set(block.relations) for arg in test.args]
        is_join = test.name == "=" and all(sides) and sides[0].isdisjoint(sides[1])
        if not test.fails or not is_join or _joined_otherwise(sides[0], sides[1], block):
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
        varies = any(isinstance(each, Call) and each.name == "RAND" for each in walk(*failing))
        if varies or len(failing) > 2 or references(*failing) or not all(map(_survives_storing, failing)):
            return
        relation = Relation(Block([]), "a constant", alias=f"_h{next(self._names)}")
        assert isinstance(relation.source, Block) and block.source
        outputs = relation.source.outputs
        test.args = [self._moved(arg, relation, outputs) if arg.fails else arg for arg in test.args]
        block.source = Join(JoinKind.INNER, block.source, relation)
        settle(test)

    def _bound_by_dates(self, test: Call, block: Block) -> None:
        """A date column is compared with text that may not be a date. Beside the guard, test what the text casts to."""
        for operator, index in _DATE_BOUNDS.get(test.name, ()):
            bound = test.args[index]
            form = ("IFNULL(CAST(", f" AS DATETIME(6)), TIMESTAMP '{_CALENDAR_ENDS[operator]}')")
            comparison = infix(operator, test.args[0], Call("IFNULL", [bound], form, type=types.DATE, fails=True))
            if bound.type.family is Family.TEXT and stable(bound) and not references(bound):
                self._hoist_constants(comparison, block)
                block.where.append(comparison)

    def _hoist_key(self, key: Expr, site: Site, block: Block) -> Expr:
        """Computes a join key inside its own table's seal."""
        read = {reference.relation for reference in references(key)}
        relation = read.pop()
        if read or not relation.table or relation not in site.intact or not stable(key) or not _survives_storing(key):
            return key
        self.flags.seal(relation, block)
        return self._moved(key, relation, relation.keys)

    def _moved(self, expr: Expr, relation: Relation, outputs: list[Output]) -> ColumnRef:
        name = f"_v{next(self._names)}"
        outputs.append(Output(expr, alias=name))
        return ColumnRef(relation, Field(name, name, expr.type), type=expr.type)

    def protect_items(self, left: Expr, subquery: Expr) -> None:
        """MySQL turns the select item of an IN, ANY or ALL subquery into one of that subquery's conditions."""
        assert isinstance(subquery, Subquery)
        for block in branches(subquery.query):
            converts = not types.comparable(left.type, subquery.type)
            items = [output for output in block.outputs if output.expr.fails]
            if not (items or converts) or block.aggregates:
                continue
            self.exposed[block] = None
            if (
                converts or block.group or block.having or block.windowed
            ):  # a guard would change the item, or be invalid
                self.flags.seal_all(block)
                continue
            for output in items:
                output.expr = self.flags.guarded(output.expr, block.relations, block)

    def keep_apart(self, block: Block) -> None:
        """Keeps the tables of harmless subqueries out of this block, where its guards would not cover them."""
        for expr in walk(*conditions(block)):
            if isinstance(expr, Call) and expr.name in ("EXISTS", "QUANTIFIED") and not expr.fails:
                subquery = expr.args[-1]
                assert isinstance(subquery, Subquery)
                for inner in branches(subquery.query):
                    if inner.where and not inner.outer_references:  # likely the selective side, so it may lead the join
                        self.flags.seal_all(inner)
                        self.keep_apart(inner)
                    else:
                        keep_as_subquery(inner)
        for relation in block.relations:
            if isinstance(relation.query, Block) and self.flags.merges(relation):
                self.keep_apart(relation.query)


def _can_fail(relation: Relation) -> bool:
    return isinstance(relation.source, JsonTable) or any(block.fails for block in branches(relation.query or Block([])))


def _move_failing_conditions_to_where(block: Block) -> None:
    for site in sites(block)[:-1]:
        if site.join and site.join.kind is JoinKind.INNER and not all(relation.nullable for relation in site.in_reach):
            block.where += [test for test in site.conjuncts if test.fails]
            site.conjuncts[:] = [test for test in site.conjuncts if not test.fails]


def _compares_cleanly(test: Call) -> bool:
    """Whether only its operands can fail, and not the comparison of their values."""
    return not settle(Call(test.name, [Expr(type=arg.type) for arg in test.args])).fails


def _is_indexed(expr: Expr) -> bool:
    table = expr.relation.table if isinstance(expr, ColumnRef) else None
    return isinstance(expr, ColumnRef) and bool(table and any(expr.field.name in key.columns for key in table.keys))


def _survives_storing(expr: Expr) -> bool:
    """Storing rounds a quotient, and gives text a firm collation where it had yielded to the other operand's."""
    if expr.type.family is Family.TEXT:
        return expr.type.collation is not None and not any(
            isinstance(e, Call) and e.name == "COLLATE" for e in walk(expr)
        )
    return expr.type.family < Family.JSON and not expr.type.inexact


def _joined_otherwise(left: set[Relation], right: set[Relation], block: Block) -> bool:
    for test in conditions(block):
        if isinstance(test, Call) and test.name == "=" and not test.fails:
            read = {reference.relation for reference in references(test)}
            if read & left and read & right:
                return True
    return False


def _weakened(test: Expr) -> Expr | None:
    """The strongest condition that cannot fail and follows from this one, for the optimizer to work with."""
    if not test.fails:
        return test if stable(test) else None
    if not isinstance(test, Call) or test.name not in ("AND", "OR"):
        return None
    parts = [part for part in map(_weakened, test.args) if part]
    if not parts or (test.name == "OR" and len(parts) < len(test.args)):
        return None
    return infix(test.name, *parts)
