"""Lets MySQL drop an outer join's unmatched rows at a guarded condition, wherever it would at the bare one.

MySQL makes the join an inner one if a condition rejects NULLs, and takes a few calls to do so that need not. That holds
under every plan, so it is part of its answer. A guard hides those calls from it. Where they cannot be shown to it
again, the statement is refused.
"""

from collections.abc import Container, Iterator

from msgspec.structs import replace

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.keywords import NULL_TESTS
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Output, Relation, Subquery, coalesced, infix
from sqlweir_policy.sql.types import BOOLEAN, Family
from sqlweir_policy.sql.walks import Site, branches, mergeable, references, relations_read, sites, stable, walk

# Each with the place of the first argument that may be NULL.
_ACCEPT_NULL = {"ELT": 1, "FORMAT": 2, "MAKE_SET": 1, "WEEK": 1, "YEARWEEK": 1} | dict.fromkeys(
    "CHAR FIELD INTERVAL IS_IPV4 IS_IPV4_COMPAT IS_IPV4_MAPPED IS_IPV6 JSON_VALID QUOTE RAND".split(), 0
)
_ACCEPT_NULL_IN_ROWS = frozenset({"<", "<=", ">", ">=", "IN", "NOT IN"})
_HIDE_NULL = frozenset({"COALESCE", "IFNULL", "NULLIF", "CASE", "CASE OF", "CONCAT_WS", "ISNULL", "<=>"})


def drop_unmatched_rows(statement: Statement) -> list[Expr]:
    """Returns the conditions that MySQL misjudges, if the statement may need guards."""
    blocks, found = statement.blocks, []
    if any(block.fails for block in blocks) and any(each.nullable for block in blocks for each in block.relations):
        judge = _Judge()
        for block in blocks:  # inner ones first
            for site in sites(block):
                tests = [test for test in site.conjuncts if judge.prepare(test) and not _precedes_nulls(test, site)]
                if any(_spans_blocks(test, block) or (test.fails and not _can_be_shown(test)) for test in tests):
                    raise _refusal()
                site.conjuncts += [_shown(test) for test in tests if test.fails]
                found += tests
            for output in block.outputs if block is not statement.query and mergeable(block) else ():
                judge.note(output)
    return found


def check_joins_in_reach(tests: list[Expr], statement: Statement) -> None:
    """Ask after the guards have been placed. None of these conditions reaches an outer join that they have stored."""
    stored = {
        relation
        for block in (statement.blocks if tests else ())
        for relation in block.relations
        if (f"NO_MERGE({relation.alias})" in block.hints or relation.is_stage) and _has_outer_join(relation)
    }
    for column in references(*tests):
        is_apart = column.relation in stored and any(_reads_unmatched(each.expr) for each in column.field.outputs)
        if is_apart or not stored.isdisjoint(_beneath(column.relation)):
            raise _refusal()


def may_drop_unmatched(expr: Expr) -> bool:
    """Whether it has a call that MySQL misjudges. COALESCE around a column would then change the answer."""
    return any(isinstance(each, Call) and _accepts_null(each) for each in _telling_parts(expr))


def _beneath(relation: Relation) -> Iterator[Relation]:
    """Those that MySQL would merge with it, were it not for the guards."""
    query = relation.query
    for each in query.relations if isinstance(query, Block) and (mergeable(query) or relation.is_stage) else ():
        yield each
        yield from _beneath(each)


def _has_outer_join(relation: Relation) -> bool:
    return any(each.nullable for each in _beneath(relation))


def _refusal() -> Refusal:
    return Refusal(
        Reason.UNSUPPORTED,
        "MySQL may drop an outer join's unmatched rows where a condition reads their columns through a row comparison, "
        "or a function such as FIELD, ELT or JSON_VALID. Put COALESCE() around each such column, or use an inner join.",
    )


class _Judge:
    """Sees expressions as MySQL does once it has merged the derived tables, which the guards may store instead."""

    def __init__(self) -> None:
        self._misjudged: set[Output] = set()
        self._hiding: set[Output] = set()  # not taken to be NULL on an unmatched row

    def note(self, output: Output) -> None:
        if self.prepare(output.expr):
            self._misjudged.add(output)
        if not self._follows_null(output.expr):
            self._hiding.add(output)

    def prepare(self, expr: Expr) -> bool:
        """Returns whether it has a call that MySQL misjudges."""
        parts = list(_telling_parts(expr))
        calls = [each for each in parts if isinstance(each, Call)]
        accepting = list(filter(_accepts_null, calls))
        for call in accepting:
            self._keep_hidden(call)
        items = [output for each in parts if isinstance(each, ColumnRef) for output in each.field.outputs]
        for subquery in (call.args[1] for call in calls if call.name == "QUANTIFIED"):
            assert isinstance(subquery, Subquery)
            items += [output for block in branches(subquery.query) for output in block.outputs]
        return bool(accepting) or not self._misjudged.isdisjoint(items)

    def _keep_hidden(self, call: Call) -> None:
        """Once stored, an item such as IFNULL(x, 0) would count as a column like any other."""
        for index, arg in enumerate(call.args):
            if isinstance(arg, ColumnRef) and not self._follows_null(arg):
                call.args[index] = coalesced(arg)
            elif isinstance(arg, Call) and arg.name not in _HIDE_NULL:
                self._keep_hidden(arg)

    def _follows_null(self, expr: Expr) -> bool:
        if not isinstance(expr, Call):
            return isinstance(expr, ColumnRef) and self._hiding.isdisjoint(expr.field.outputs)
        if expr.name in _HIDE_NULL or expr.name.startswith("IS "):
            return False
        follow = list(map(self._follows_null, expr.args))
        return all(follow[1:]) if expr.name == "IF" else any(follow)


def _telling_parts(expr: Expr) -> Iterator[Expr]:
    """Those by which MySQL could take the whole to reject NULLs."""
    yield expr
    if isinstance(expr, Call) and (expr.name not in _HIDE_NULL or expr.name in NULL_TESTS):
        for arg in expr.args[expr.name == "IF" :]:
            yield from _telling_parts(arg)


def _accepts_null(call: Call) -> bool:
    if call.name in _ACCEPT_NULL:
        return any(map(_may_be_unmatched, call.args[_ACCEPT_NULL[call.name] :]))
    if call.name not in _ACCEPT_NULL_IN_ROWS or call.args[0].type.family is not Family.ROW:
        return False
    # An order of rows is unknown if their first place is NULL.
    firsts = [row.args[0] for row in call.args if isinstance(row, Call) and "IN" not in call.name]
    settled = {each.relation for each in firsts if isinstance(each, ColumnRef) and each.relation.table}
    return any(_may_be_unmatched(arg) and _reads_unmatched(arg, settled) for arg in call.args)


def _reads_unmatched(expr: Expr, besides: Container[Relation] = ()) -> bool:
    return any(_may_be_unmatched(column) and column.relation not in besides for column in references(expr))


def _may_be_unmatched(expr: Expr) -> bool:
    """Whether it may read an outer join's optional side, other than through a call that hides that from MySQL."""
    if isinstance(expr, Call):
        return expr.name not in _HIDE_NULL and any(map(_may_be_unmatched, expr.args))
    relation = expr.relation if isinstance(expr, ColumnRef) else None
    return bool(relation and (relation.nullable or relation.lateral or _has_outer_join(relation)))


def _precedes_nulls(test: Expr, site: Site) -> bool:
    """Whether it meets no unmatched row, as in an outer join's own ON."""
    return stable(test) and all(each in site.intact and not each.query for each in relations_read(test))


def _spans_blocks(test: Expr, block: Block) -> bool:
    """MySQL merges a subquery's conditions with those around it, where the guards may keep them apart."""
    has_in = any(isinstance(each, Call) and each.name == "QUANTIFIED" for each in walk(test))
    return has_in or not relations_read(test) <= set(block.relations)


def _can_be_shown(test: Expr) -> bool:
    """MySQL takes some predicates to reject NULLs only as a whole condition, which they are not in `_shown`."""
    if not isinstance(test, Call):
        return isinstance(test, ColumnRef)
    if test.name in ("AND", "OR"):
        return all(map(_can_be_shown, test.args))
    if test.name == "NOT":
        turns = isinstance(operand := test.args[0], Call) and operand.name in ("AND", "OR", "NOT", *NULL_TESTS)
        return not turns and _can_be_shown(operand)
    if test.name in ("BETWEEN", "NOT BETWEEN", "IN", "NOT IN") and any(map(_may_be_unmatched, test.args[1:])):
        return False
    needs_whole = test.name == "EXISTS" or (test.name.startswith("IS ") and test.name not in NULL_TESTS)
    return bool(references(test)) and not needs_whole


def _shown(test: Expr) -> Expr:
    """A condition that is always true, in which MySQL sees the test and never evaluates it."""
    if isinstance(test, Call) and test.name in ("AND", "OR"):
        return infix(test.name, *map(_shown, test.args))
    return Call("ELT", [constant(1), constant(1), _without_subqueries(test)], type=BOOLEAN)


def _without_subqueries(expr: Expr) -> Expr:
    if isinstance(expr, Subquery) or (isinstance(expr, Call) and expr.name == "EXISTS"):
        return Call("ROW", [constant(None) for _ in expr.type.parts]) if expr.type.parts else constant(None)
    if isinstance(expr, Call):
        return replace(expr, args=list(map(_without_subqueries, expr.args)))
    return replace(expr) if isinstance(expr, ColumnRef) else expr
