"""How many rows a plan handles, by kind of work.

MySQL's own cost leaves out subqueries, recursion and table functions, so the rows are multiplied out here.
Some factors are only guesses: what an unindexed filter keeps, how many groups there are, how soon a LIMIT is met.
The same walk therefore gives two answers, the expected work and the least that can be hoped for.
"""

from collections.abc import Iterator, Mapping
from enum import StrEnum

from msgspec import Struct

from sqlweir_policy.checked import Read
from sqlweir_policy.plan.conditions import Test, is_equijoin, test_of
from sqlweir_policy.plan.read import Block, Table, UnreadablePlan

_ROWS_PER_GROUP = 10
_LUCKY_FILTER = 0.01  # the share of MySQL's guess that an unindexed filter may really keep
_ENDLESS = 1e12  # rows of a recursion that grows with every round
_UNLISTED = Read(name="")  # a table inside a view, or one of MySQL's own
_ONE_ROW = ("system", "const", "eq_ref", "unique_subquery")
_LOOKUPS = (*_ONE_ROW, "ref", "ref_or_null", "index_subquery")


class Kind(StrEnum):
    SCAN = "scan"
    JOIN = "join"
    TEMPORARY = "temporary"
    SORT = "sort"
    SUBQUERY = "subquery"
    RECURSION = "recursion"


class Flow(Struct, frozen=True, gc=False):
    """Rows on their way through a plan, and the aliases of the tables that make them so many."""

    rows: float
    sources: frozenset[str] = frozenset()


class Charge(Struct, frozen=True, gc=False):
    kind: Kind
    rows: float
    sources: frozenset[str]


class _Runs(Struct, frozen=True, gc=False):
    """How often a block runs. All that a repeated block does counts as the kind of work that repeats it."""

    times: Flow
    kind: Kind | None = None


_ONE = Flow(1)
_ONCE = _Runs(_ONE)


class Work:
    """One walk over a plan."""

    def __init__(self, plan: Block, reads: Mapping[str, Read], max_recursion: int, *, hopeful: bool) -> None:
        self.charges: list[Charge] = []
        self.steps: list[Table] = []
        self._plan = plan
        self._reads = reads
        self._rounds = 1 if hopeful else max_recursion
        self._hopeful = hopeful
        self._corrections = 0  # of row counts that MySQL cannot know
        self._stored: dict[int | None, tuple[Flow, bool]] = {}
        self._block(plan, _ONCE)

    def _charge(self, kind: Kind, flow: Flow, runs: _Runs) -> None:
        times = runs.times
        self.charges.append(Charge(runs.kind or kind, flow.rows * times.rows, flow.sources | times.sources))

    def _block(self, block: Block, runs: _Runs, grouping: bool = False) -> Flow:
        """Charges for a block, and returns the rows of one run."""
        taken = self._input(block, runs)
        given = Flow(self._groups(taken.rows), taken.sources) if grouping else taken
        if block.using_temporary_table and not block.query_block:  # a materialized table is charged by its reader
            self._charge(Kind.TEMPORARY, taken, runs)
        if block.using_filesort:
            self._charge(Kind.SORT, given if block.using_temporary_table else taken, runs)
        for window in block.windows:
            if window.using_temporary_table or window.frame_buffer:
                self._charge(Kind.TEMPORARY, taken, runs)
            if window.using_filesort:
                self._charge(Kind.SORT, taken, runs)
        for subquery in block.subqueries():
            self._subquery(subquery, given if self._hopeful else taken, runs)
        return given

    def _input(self, block: Block, runs: _Runs) -> Flow:
        inputs = block.inputs()
        if len(inputs) + bool(block.table) + bool(block.nested_loop) + bool(block.query_specifications) > 1:
            raise UnreadablePlan("a block with several inputs")
        if block.table:
            return self._step(block.table, None, runs)
        if block.nested_loop:
            return self._join(block.nested_loop, None, runs)
        if block.query_specifications:
            return self._set_operation(block.query_specifications, runs)
        if inputs:
            return self._block(inputs[0], runs, grouping=bool(block.grouping_operation or block.duplicates_removal))
        if block.message:
            return _ONE
        raise UnreadablePlan("a block without an input")

    def _groups(self, rows: float) -> float:
        return 1 if self._hopeful else max(1, rows / _ROWS_PER_GROUP)

    def _subquery(self, subquery: Block, outer: Flow, runs: _Runs) -> None:
        repeats = subquery.dependent or not subquery.cacheable
        self._block(subquery, _repeated(runs, outer) if repeats else _ONCE)

    def _set_operation(self, branches: tuple[Block, ...], runs: _Runs) -> Flow:
        first = _sum([self._block(branch, runs) for branch in branches if not _is_recursive(branch)])
        recursive = [branch for branch in branches if _is_recursive(branch)]
        return self._recursion(first, recursive, runs) if recursive else first

    def _recursion(self, first: Flow, branches: list[Block], runs: _Runs) -> Flow:
        """Each row of the result goes through the recursive branches once, which the plan describes for one row."""
        self._corrections += 1
        start = len(self.charges)
        growth = _sum([self._block(branch, _Runs(_ONE, Kind.RECURSION)) for branch in branches])
        rows = _ENDLESS if growth.rows > 1 and self._rounds > 1 else first.rows * self._rounds
        result = Flow(rows, first.sources | growth.sources)
        each_row = _Runs(_product(runs.times, result))
        charges, self.charges[start:] = self.charges[start:], []
        for charge in charges:
            repeated = charge.kind is Kind.RECURSION  # not so a subquery that is the same in every round
            self._charge(charge.kind, Flow(charge.rows, charge.sources), each_row if repeated else _ONCE)
        return result

    def _join(self, entries: tuple[Block, ...], prefix: Flow | None, runs: _Runs) -> Flow:
        for entry in entries:
            weedout = entry.duplicates_removal
            if entry.inputs() != ([weedout] if weedout else []) or entry.subqueries():
                raise UnreadablePlan("an operation inside a join")
            if weedout:
                joined = self._join(weedout.nested_loop or (weedout,), prefix, runs)
                self._charge(Kind.TEMPORARY, joined, runs)
                for subquery in weedout.subqueries() if weedout.nested_loop else ():
                    self._subquery(subquery, joined, runs)
                prefix = joined
            elif entry.table:
                prefix = self._step(entry.table, prefix, runs)
            else:
                raise UnreadablePlan("a join step without a table")
        return prefix or _ONE

    def _step(self, table: Table, prefix: Flow | None, runs: _Runs) -> Flow:
        """Charges for joining one more table to the rows so far, and returns the rows that come out."""
        self.steps.append(table)
        read = self._reads.get(table.table_name, _UNLISTED)
        outer = prefix or _ONE
        scan = self._scan(table, read, outer, runs)
        test = test_of(table.index_condition + table.attached_condition, table.table_name, read.tenant_column)
        joined = _product(outer, scan)
        kept = max(1, joined.rows * self._share_kept(table, read, test))
        stops_at_a_match = table.first_match or table.not_exists or table.distinct

        if outer.rows <= 1:
            self._charge(Kind.SCAN, scan, runs)
        elif _is_buffered(table):
            self._charge(Kind.SCAN, scan, runs)
            if test is not Test.JOIN:
                compared = kept
            elif table.using_join_buffer == "hash join" and is_equijoin(table.attached_condition, table.table_name):
                compared = kept = min(kept, outer.rows) if self._hopeful else kept
            else:
                compared = kept if self._hopeful else joined.rows
            if stops_at_a_match and self._hopeful:
                compared = outer.rows
            self._charge(Kind.JOIN, Flow(compared, joined.sources), runs)
        elif stops_at_a_match and (self._hopeful or (test is Test.SCOPE and table.access_type in _LOOKUPS)):
            self._charge(Kind.JOIN, outer, runs)
        else:
            self._charge(Kind.JOIN, joined, runs)

        result = Flow(min(kept, outer.rows), outer.sources) if stops_at_a_match else Flow(kept, joined.sources)
        for subquery in table.attached_subqueries:
            self._subquery(subquery, result, runs)
        return result

    def _scan(self, table: Table, read: Read, outer: Flow, runs: _Runs) -> Flow:
        """The rows that a step reads for one row of the tables before it."""
        if table.materialized_from_subquery:
            return self._derived(table, table.materialized_from_subquery, outer, runs)
        rows = table.rows_examined_per_scan
        if rows is None or table.access_type is None:
            raise UnreadablePlan("a table without an estimate")
        if table.table_function:
            if read.rows is None:
                raise UnreadablePlan("a table function without a bound")
            self._corrections += 1
            rows = min(rows, read.rows) if self._hopeful else read.rows
        elif read.recursive:
            return _ONE
        elif table.access_type == "index" and outer.rows <= 1 and table.filtered:
            # Under a LIMIT, MySQL assumes that matches come early, but still gives the output of the whole pass.
            rows = max(rows, table.rows_produced_per_join * 100 / table.filtered)
        elif table.range_checked_for_each_record and self._hopeful:
            rows *= _LUCKY_FILTER
        return Flow(rows, frozenset([table.table_name])) if rows > 1 else _ONE

    def _derived(self, table: Table, body: Block, outer: Flow, runs: _Runs) -> Flow:
        if table.table_name.startswith("<materialized"):
            runs = _ONCE  # only the lookup in it depends on the outer row
        elif body.dependent:
            runs = _repeated(runs, outer)
        elif not table.table_name.startswith("<subquery"):
            runs = _ONCE
        stored, corrected = self._materialize(body, runs)
        self._corrections += corrected
        estimate = table.rows_examined_per_scan
        if table.access_type in _ONE_ROW or table.access_type is None:
            rows = 1.0
        elif estimate is None or (corrected and table.access_type == "ALL"):
            rows = stored.rows
        elif not stored.sources:
            rows = estimate  # VALUES: the plan shows its rows only here
        else:
            rows = min(estimate, stored.rows)  # MySQL knows of a LIMIT or an aggregate, which the plan does not show
        if not body.sharing_temporary_table_with:
            whole = table.access_type in ("ALL", "system", None)
            self._charge(Kind.TEMPORARY, Flow(rows, stored.sources) if whole else stored, runs)
        return Flow(rows, stored.sources) if rows > 1 else _ONE

    def _materialize(self, body: Block, runs: _Runs) -> tuple[Flow, bool]:
        """The rows of a derived table, and whether MySQL's count of them is wrong. A CTE is filled only once."""
        if body.sharing_temporary_table_with:
            select_id = body.sharing_temporary_table_with.select_id
            if select_id not in self._stored:
                self._materialize(_definition(self._plan, select_id), _ONCE)
            return self._stored[select_id]
        select_id = _first_select_id(body)
        if select_id is None or select_id not in self._stored:
            before = self._corrections
            self._stored[select_id] = _ONE, False  # so that a plan that refers to itself cannot loop
            self._stored[select_id] = self._block(body, runs), self._corrections > before
        return self._stored[select_id]

    def _share_kept(self, table: Table, read: Read, test: Test) -> float:
        if read.recursive and not table.materialized_from_subquery:
            return 1  # its filter ends the recursion; until then it keeps every row
        if test is Test.SCOPE and table.access_type in _LOOKUPS:
            return 1  # what a tenant's row refers to is that tenant's too
        share = min(max(table.filtered, 0.005), 100) / 100
        return share * _LUCKY_FILTER if self._hopeful and test is Test.FILTER else share


def _product(left: Flow, right: Flow) -> Flow:
    return Flow(left.rows * right.rows, left.sources | right.sources)


def _sum(flows: list[Flow]) -> Flow:
    return Flow(sum(flow.rows for flow in flows), frozenset().union(*(flow.sources for flow in flows)))


def _repeated(runs: _Runs, outer: Flow) -> _Runs:
    return _Runs(_product(runs.times, outer), runs.kind or Kind.SUBQUERY) if outer.rows > 1 else runs


def _is_buffered(table: Table) -> bool:
    return table.using_join_buffer in ("hash join", "Block Nested Loop")


def _is_recursive(branch: Block) -> bool:
    return branch.query_block is not None and branch.query_block.recursive


def _first_select_id(body: Block) -> int | None:
    """The number by which a plan refers to a derived table."""
    while True:
        nested = body.inputs() or body.query_specifications
        if not nested or (body.select_id is not None and not body.query_specifications):
            return body.select_id
        body = nested[0]


def _definition(plan: Block, select_id: int | None) -> Block:
    for body in _derived_tables(plan):
        if select_id is not None and _first_select_id(body) == select_id:
            return body
    raise UnreadablePlan("a shared table that is not described")


def _derived_tables(block: Block) -> Iterator[Block]:
    nested = [*block.inputs(), *block.query_specifications, *block.nested_loop, *block.subqueries()]
    if block.table:
        nested += block.table.attached_subqueries
        if body := block.table.materialized_from_subquery:
            nested.append(body)
            yield body
    for inner in nested:
        yield from _derived_tables(inner)
