"""The few forms in which a column that may not be displayed can be used. Any other would display it by a detour.

A filter on such a column tells one fact about the rows that come back. A test that stands anywhere else, or twice,
can label each row with the outcome, and so spell out the column.
"""

from collections.abc import Iterator

from sqlweir_policy.catalog.model import CONDITION_ONLY, Use
from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.edges import edges_of, origins
from sqlweir_policy.sql.keywords import COMPARISONS
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Compound, Expr, JoinKind, Query, Relation, Subquery
from sqlweir_policy.sql.uses import lacks_display, protects
from sqlweir_policy.sql.walks import (
    branches,
    expressions,
    operands,
    outer_references,
    references,
    single_row,
    sites,
    stable,
    walk,
)

_TESTS = COMPARISONS | {"IN", "NOT IN", "BETWEEN", "NOT BETWEEN", "LIKE", "NOT LIKE", "IS NULL", "IS NOT NULL"}


def is_restricted(expr: Expr) -> bool:
    return isinstance(expr, ColumnRef) and expr.field.column is not None and lacks_display(expr.field.column)


def shown_name(reference: ColumnRef) -> str:
    table = reference.relation.table
    return f"{table.table.schema.name if table else reference.relation.name}.{reference.field.name}"


def protected_column(call: Call) -> ColumnRef | None:
    """The restricted column of `SUM(column)`, or of another aggregate that may take one."""
    if not protects(call.name, distinct=call.distinct) or len(call.args) != 1:
        return None
    (argument,) = call.args
    return argument if isinstance(argument, ColumnRef) and is_restricted(argument) else None


def permitted_references(statement: Statement, view: View) -> dict[ColumnRef, Use]:
    """The references to restricted columns that stand in a permitted form, each with the use that it makes."""
    finder = _Finder(view)
    fields = (field for block in statement.blocks for relation in block.relations for field in relation.fields.values())
    if any(field.column and lacks_display(field.column) for field in fields):
        finder.query(statement.query, filters_result=True)
    return finder.permitted


class _Finder:
    def __init__(self, view: View) -> None:
        self.view = view
        self.permitted: dict[ColumnRef, Use] = {}
        self._tested: dict[str, Relation] = {}
        self._visited: set[tuple[Query, bool]] = set()

    def query(self, query: Query, *, filters_result: bool) -> None:
        """`filters_result` says that a row which this query drops is dropped from the statement's result."""
        if (query, filters_result) in self._visited:
            return
        self._visited.add((query, filters_result))
        if isinstance(query, Compound):
            for operand in query.operands:
                self.query(operand, filters_result=filters_result)
            self._subqueries(*expressions(query))
        else:
            is_one_value = single_row(query) and query.grouped and not outer_references(query)
            self._block(query, filters_result=filters_result or is_one_value)

    def _block(self, block: Block, *, filters_result: bool) -> None:
        self._bare(block)
        for relation in block.relations:
            if relation.query:
                self.query(relation.query, filters_result=filters_result and not relation.nullable)
        tests = set()
        for site in sites(block):
            in_outer_join = site.join and (
                site.join.kind is not JoinKind.INNER or all(r.nullable for r in site.in_reach)
            )
            for conjunct in site.conjuncts:
                tests.add(conjunct)
                self._conjunct(conjunct, block, filters_result=filters_result and not in_outer_join)
        self._subqueries(*(expr for expr in expressions(block) if expr not in tests))

    def _subqueries(self, *exprs: Expr, filters_result: bool = False) -> None:
        for expr in walk(*exprs):
            if isinstance(expr, Subquery):
                self.query(expr.query, filters_result=filters_result)

    def _bare(self, block: Block) -> None:
        """Permits the columns that are a whole key of GROUP BY or ORDER BY, or a whole argument of an aggregate."""
        windows = [
            *block.windows.values(),
            *(e.window for e in walk(*expressions(block)) if isinstance(e, Call) and e.window),
        ]
        if any(window.frame.startswith("RANGE") and window.frame_bounds for window in windows):
            windows = []  # such a frame measures distances between the sorted values
        grouped = [*block.group, *(key for window in windows for key in window.partition)]
        ordered = [ordering.expr for orderings in (block.order, *(w.order for w in windows)) for ordering in orderings]
        aggregated = [column for call in block.aggregates if (column := protected_column(call))]
        for use, exprs in ((Use.GROUP, grouped), (Use.SORT, ordered), (Use.AGGREGATE, aggregated)):
            for expr in exprs:
                if isinstance(expr, ColumnRef) and expr.relation in block.relations:
                    self.permitted[expr] = use

    def _conjunct(self, conjunct: Expr, block: Block, *, filters_result: bool) -> None:
        tested = conjunct.args[0] if isinstance(conjunct, Call) and conjunct.name == "NOT" else conjunct
        is_plain_subquery = isinstance(tested, Call) and (
            tested.name in ("EXISTS", "QUANTIFIED") or tested.name in COMPARISONS
        )
        for operand in operands(tested) if is_plain_subquery else [tested]:
            self._subqueries(operand, filters_result=filters_result and isinstance(operand, Subquery))
        if joined := self._joined(tested):
            self.permitted.update(dict.fromkeys(joined, Use.JOIN))
        elif (columns := list(_tested_columns(conjunct))) and _is_test_of_one(columns, conjunct, block):
            self._filter(columns, filters_result=filters_result)

    def _filter(self, columns: list[ColumnRef], *, filters_result: bool) -> None:
        name, relation = shown_name(columns[0]), columns[0].relation
        if columns[0].field.column and columns[0].field.column.uses & Use.FILTER:
            if not filters_result:
                advice = "Move the test to the WHERE of the main query, or of an inner-joined table."
                raise Refusal(
                    Reason.COLUMN_USE, f"{name} may only filter the result; here the test would show in it. {advice}"
                )
            if self._tested.setdefault(".".join(origins(columns[0])[0]), relation) is not relation:
                advice = "Test it once, with IN or OR, or send separate queries."
                raise Refusal(
                    Reason.COLUMN_USE, f"{name} may be used as a filter in only one place of a statement. {advice}"
                )
        self.permitted.update(dict.fromkeys(columns, Use.FILTER))

    def _joined(self, test: Expr) -> list[ColumnRef]:
        """The columns of `a = b` or `a IN (SELECT b ...)` along a declared join whose sides are equally restricted."""
        if not isinstance(test, Call) or len(test.args) != 2:
            return []
        left, right = test.args
        if test.name == "QUANTIFIED" and test.detail in ("IN", "NOT IN", "= ANY") and isinstance(right, Subquery):
            others = [output.expr for block in branches(right.query) for output in block.outputs]
        elif test.name == "=":
            others = [right]
        else:
            return []
        columns = [expr for expr in (left, *others) if isinstance(expr, ColumnRef) and is_restricted(expr)]
        if len(columns) != len(others) + 1 or (test.fails and not isinstance(right, Subquery)):
            return []
        uses = {column.field.column.uses & ~CONDITION_ONLY for column in columns if column.field.column}
        declared = all(edges_of(self.view).relates(origins(left)[0], origins(other)[0]) for other in others)
        return columns if declared and len(uses) == 1 else []


def _tested_columns(test: Expr) -> Iterator[ColumnRef]:
    """The restricted columns that the leaves of a condition compare, bare, with constants."""
    if isinstance(test, Call) and test.name in ("AND", "OR", "NOT"):
        for operand in test.args:
            yield from _tested_columns(operand)
    elif isinstance(test, Call) and test.name in _TESTS:
        candidates = test.args if test.name in COMPARISONS else test.args[:1]
        bare = [arg for arg in candidates if isinstance(arg, ColumnRef) and is_restricted(arg)]
        if len(bare) == 1 and not test.fails:
            yield bare[0]


def _is_test_of_one(columns: list[ColumnRef], conjunct: Expr, block: Block) -> bool:
    same_column = all(column.field is columns[0].field for column in columns)
    alone = len(references(conjunct)) == len(columns) and stable(conjunct)
    return same_column and alone and columns[0].relation in block.relations
