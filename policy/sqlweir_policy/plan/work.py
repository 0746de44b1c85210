"""How many rows a plan handles, by kind of work.

MySQL's own cost leaves out subqueries, recursion and table functions, so the rows are multiplied out here.
Some factors are only guesses: what an unindexed filter keeps, how many groups there are, how soon a LIMIT is met.
The same walk therefore gives two answers: the expected work or, if `hopeful`, the least that can be hoped for.
"""

from collections.abc import Mapping

from sqlweir_policy.checked import Read
from sqlweir_policy.plan.conditions import Role, is_equijoin, role_of
from sqlweir_policy.plan.flow import ONCE, ONE, Flow, Kind, Runs
from sqlweir_policy.plan.read import Block, Join, Step, Table, UnreadablePlan

_ROWS_PER_GROUP = 10
_LUCK = 0.01  # the share of MySQL's guess that an unindexed filter may really keep
_LEAST_PERCENT = 0.005  # what a plan rounds to 0.00
_ENDLESS = 1e12  # rows where nothing gives a bound
_UNLISTED = Read(name="")  # a table inside a view, or one of MySQL's own
_ONE_ROW = ("system", "const", "eq_ref", "unique_subquery")
_LOOKUPS = (*_ONE_ROW, "ref", "ref_or_null", "index_subquery")


class Work:
    """One walk over a plan."""

    def __init__(self, plan: Block, reads: Mapping[str, Read], max_recursion: int, *, hopeful: bool) -> None:
        self.charges: list[tuple[Kind, Flow]] = []
        self.steps: list[Table] = []
        self._plan = plan
        self._reads = reads
        self._rounds = 1 if hopeful else max_recursion
        self._hopeful = hopeful
        self._corrections = 0  # how often a row count that MySQL cannot know was replaced
        self._stored: dict[int | None, tuple[Flow, bool]] = {}  # what `_materialize` gave, by the block's number
        self._block(plan, ONCE)

    def _charge(self, kind: Kind, flow: Flow, runs: Runs) -> None:
        self.charges.append((kind, flow) if runs is ONCE else (runs.kind or kind, flow.times(runs.count)))

    def _read(self, table: Table) -> Read:
        return self._reads.get(table.table_name, _UNLISTED)

    # Blocks. Each method charges for all runs of its part of the plan, and returns the rows of one run.

    def _block(self, block: Block, runs: Runs, grouping: bool = False) -> Flow:
        given = taken = self._input(block, runs)
        if grouping:
            given = taken.resized(1 if self._hopeful else max(1, taken.rows / _ROWS_PER_GROUP))
        if block.using_temporary_table and not block.query_block:  # a derived table is charged where it is read
            self._charge(Kind.TEMPORARY, taken, runs)
        if block.using_filesort:
            self._charge(Kind.SORT, given if block.using_temporary_table else taken, runs)
        for window in block.windows:
            if window.using_temporary_table or window.frame_buffer:
                self._charge(Kind.TEMPORARY, taken, runs)
            if window.using_filesort:
                self._charge(Kind.SORT, taken, runs)
        # The plan does not say whether a subquery is inside an aggregate or beside it.
        self._subqueries(block.subqueries(), given if self._hopeful else taken, runs)
        return given

    def _input(self, block: Block, runs: Runs) -> Flow:
        inputs = block.inputs()
        if len(inputs) + bool(block.table or block.nested_loop) + bool(block.query_specifications) > 1:
            raise UnreadablePlan("a block with several inputs")
        if inputs:
            return self._block(inputs[0], runs, grouping=bool(block.grouping_operation or block.duplicates_removal))
        if block.query_specifications:
            return self._set_operation(block.query_specifications, runs)
        if block.table or block.nested_loop:
            return self._first_rows(block, runs) if self._may_stop(block) else self._join(block, ONE, runs)
        if block.message:
            return ONE
        raise UnreadablePlan("a block without an input")

    def _subqueries(self, subqueries: tuple[Block, ...], outer: Flow, runs: Runs) -> None:
        for subquery in subqueries:
            self._block(subquery, runs.for_each(outer) if subquery.dependent or not subquery.cacheable else ONCE)

    def _set_operation(self, branches: tuple[Block, ...], runs: Runs) -> Flow:
        first = Flow.total([self._block(branch, runs) for branch in branches if not branch.is_recursive()])
        recursive = [branch for branch in branches if branch.is_recursive()]
        return self._recursion(first, recursive, runs) if recursive else first

    def _recursion(self, first: Flow, branches: list[Block], runs: Runs) -> Flow:
        """Each row of the result goes through the recursive branches once. They are costed for one, then scaled."""
        self._corrections += 1
        start = len(self.charges)
        growth = Flow.total([self._block(branch, Runs(ONE, Kind.RECURSION)) for branch in branches])
        rows = _ENDLESS if growth.rows > 1 and self._rounds > 1 else first.rows * self._rounds
        result = Flow(rows, first.sources | growth.sources)
        self.charges[start:] = [
            (kind, flow.times(result).times(runs.count) if kind is Kind.RECURSION else flow)
            for kind, flow in self.charges[start:]
        ]
        return result

    # Joins

    def _join(self, join: Join, rows: Flow, runs: Runs) -> Flow:
        for step in join.steps():
            if step.table:
                rows = self._step(step.table, rows, runs)
            elif step.duplicates_removal:
                rows = self._join(step.duplicates_removal, rows, runs)
                self._charge(Kind.TEMPORARY, rows, runs)
        return rows

    def _may_stop(self, block: Block) -> bool:
        """Whether to hope that a LIMIT or an EXISTS ends this join at its first rows."""
        if not self._hopeful or (block.using_filesort and block.using_temporary_table):
            return False
        return any(self._read(table).limited for table in block.tables())

    def _first_rows(self, block: Block, runs: Runs) -> Flow:
        unsorted = block.using_filesort  # without a temporary table, only the first table is sorted
        for table in block.tables():
            scan = self._scan(table, self._read(table), ONE, runs)
            if unsorted and scan.rows > 1:
                self._charge(Kind.SCAN, scan, runs)
                unsorted = False
            self._subqueries(table.attached_subqueries, ONE, runs)
        return ONE

    def _step(self, table: Table, outer: Flow, runs: Runs) -> Flow:
        """Joins one more table to the rows so far."""
        self.steps.append(table)
        read = self._read(table)
        settled = (read.tenant_column, *(table.used_key_parts if table.access_type != "index" else ()))
        role = role_of(table.index_condition + table.attached_condition, table.table_name, settled)
        scan = self._scan(table, read, outer, runs)
        pairs = outer.times(scan)
        kept = pairs.resized(max(1, pairs.rows * self._share_kept(table, read, role)))
        if outer.rows <= 1:
            self._charge(Kind.SCAN, scan, runs)
        elif table.is_buffered():
            self._charge(Kind.SCAN, scan, runs)
            kept = self._buffered_join(table, role, outer, pairs, kept, runs)
        elif table.stops_at_a_match() and (self._hopeful or (role is Role.SCOPE and table.access_type in _LOOKUPS)):
            self._charge(Kind.JOIN, outer, runs)
        else:
            self._charge(Kind.SCAN if self._is_one_read(table, outer) else Kind.JOIN, pairs, runs)
        if table.stops_at_a_match():
            kept = outer.resized(min(kept.rows, outer.rows))
        self._subqueries(table.attached_subqueries, kept, runs)
        return kept

    def _buffered_join(self, table: Table, role: Role, outer: Flow, pairs: Flow, kept: Flow, runs: Runs) -> Flow:
        """A hash join reads its table once. But without an equality to hash on, it compares every pair."""
        hashed = role is Role.JOIN and table.is_hashed() and is_equijoin(table.attached_condition, table.table_name)
        if self._hopeful and (hashed or table.stops_at_a_match()):
            kept = kept.resized(min(kept.rows, outer.rows))  # the keys may be unique
        every_pair = role is Role.JOIN and not hashed and not self._hopeful
        self._charge(Kind.JOIN, pairs if every_pair else kept, runs)
        return kept

    def _is_one_read(self, table: Table, outer: Flow) -> bool:
        """Whether this join only ties a table to the parents that own it, which to the caller is a single pass."""
        aliases = {table.table_name, *outer.sources}
        served = {self._reads.get(alias, _UNLISTED).serves or alias for alias in aliases}
        return len(served) == 1 < len(aliases) and table.access_type in _LOOKUPS

    def _share_kept(self, table: Table, read: Read, role: Role) -> float:
        if read.recursive and not table.materialized_from_subquery:
            return 1  # its filter ends the recursion; until then it keeps every row
        if role is Role.SCOPE and table.access_type in _LOOKUPS:
            return 1  # what a tenant's row refers to is that tenant's too
        share = min(max(table.filtered, _LEAST_PERCENT), 100) / 100
        return share * _LUCK if self._hopeful and role is Role.FILTER else share

    # Tables

    def _scan(self, table: Table, read: Read, outer: Flow, runs: Runs) -> Flow:
        """The rows that a step reads for one row of the tables before it."""
        if table.materialized_from_subquery:
            return self._derived(table, table.materialized_from_subquery, outer, runs)
        if table.nested_loop:
            return self._join(Join(nested_loop=tuple(map(Step, table.nested_loop))), ONE, runs)
        rows = table.rows_examined_per_scan
        if rows is None or table.access_type is None:
            raise UnreadablePlan("a table without an estimate")
        if table.table_function:
            if read.rows is None:
                raise UnreadablePlan("a table function without a bound")
            self._corrections += 1
            rows = min(rows, read.rows) if self._hopeful else read.rows
        elif read.recursive:
            rows = 1
        elif table.access_type == "index" and outer.rows <= 1 and table.filtered:
            # Under a LIMIT, MySQL assumes that matches come early, but still gives the output of the whole pass.
            rows = max(rows, table.rows_produced_per_join * 100 / table.filtered)
        elif table.range_checked_for_each_record and self._hopeful:
            rows *= _LUCK
        return Flow(rows, frozenset([table.table_name])) if rows > 1 else ONE

    def _derived(self, table: Table, body: Block, outer: Flow, runs: Runs) -> Flow:
        if body.dependent and not table.table_name.startswith("<materialized"):  # there, only the lookup depends
            runs = runs.for_each(outer)
        elif not table.table_name.startswith("<subquery"):  # a semijoin's table is filled anew with its block
            runs = ONCE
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
            read_whole = table.access_type in ("ALL", "system", None)
            self._charge(Kind.TEMPORARY, stored.resized(rows) if read_whole else stored, runs)
        return stored.resized(rows) if rows > 1 else ONE

    def _materialize(self, body: Block, runs: Runs) -> tuple[Flow, bool]:
        """The rows of a derived table, and whether MySQL's count of them is wrong. A CTE is filled only once."""
        shared = body.sharing_temporary_table_with
        number = shared.select_id if shared else body.number()
        if number is None or number not in self._stored:
            definition = self._plan.derived_table(number) if shared else body
            if definition is None:
                self._charge(Kind.TEMPORARY, ONE if self._hopeful else Flow(_ENDLESS), ONCE)
                return ONE, False
            before = self._corrections
            self._stored[number] = ONE, False  # so that a plan that refers to itself cannot loop
            self._stored[number] = self._block(definition, runs), self._corrections > before
        return self._stored[number]
