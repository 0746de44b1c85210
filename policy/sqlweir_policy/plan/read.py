"""Version 1 of `EXPLAIN FORMAT=JSON`, as types.

Every key, access type and message is listed here. Anything else fails to decode, so no work can hide in a part of
a plan that nobody reads. Keys that say nothing about the amount of work are `Raw`, and are skipped.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Raw, Struct, field

Amount = Annotated[float, Meta(ge=0, le=1e30)]

AccessType = Literal[
    "system",
    "const",
    "eq_ref",
    "unique_subquery",
    "ref",
    "ref_or_null",
    "index_subquery",
    "fulltext",
    "range",
    "index_merge",
    "index",
    "ALL",
]

Message = Literal[
    "No tables used",
    "Zero limit",
    "Impossible WHERE",
    "Impossible HAVING",
    "Impossible WHERE noticed after reading const tables",
    "Impossible HAVING noticed after reading const tables",
    "no matching row in const table",
    "No matching min/max row",
    "No matching rows after partition pruning",
    "Not optimized, outer query is empty",
    "Select tables optimized away",
]

_SKIPPED = Raw()


class UnreadablePlan(Exception):
    """The text says where the plan is strange. It quotes none of it, since a plan holds literals and row values."""


class _Part(Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    select_id: int | None = None
    using_temporary_table: bool = False
    using_filesort: bool = False
    dependent: bool = False
    cacheable: bool = True
    cost_info: Raw = _SKIPPED


class Table(_Part):
    """How one table is read."""

    table_name: str = ""
    access_type: AccessType | None = None
    key: str | None = None
    used_key_parts: tuple[str, ...] = ()
    ref: tuple[str, ...] = ()
    rows_examined_per_scan: Amount | None = None
    rows_produced_per_join: Amount = 0
    filtered: Amount = 100  # percent
    index_condition: str = ""
    attached_condition: str = ""
    attached_subqueries: tuple[Block, ...] = ()
    materialized_from_subquery: Block | None = None
    nested_loop: tuple[Table, ...] = ()  # beside a message, a nameless table lists the block's derived tables
    table_function: Literal["json_table"] | None = None
    using_join_buffer: str = ""
    range_checked_for_each_record: str = ""
    first_match: str | bool = False
    not_exists: bool = False
    distinct: bool = False
    backward_index_scan: Raw = _SKIPPED
    const_row_not_found: Raw = _SKIPPED
    ft_hints: Raw = _SKIPPED
    full_scan_on_null_key: Raw = field(default=_SKIPPED, name="full_scan_on_NULL_key")
    impossible_on_condition: Raw = _SKIPPED
    key_length: Raw = _SKIPPED
    loosescan: Raw = _SKIPPED
    partitions: Raw = _SKIPPED
    possible_keys: Raw = _SKIPPED
    pushed_condition: Raw = _SKIPPED
    rematerialize: Raw = _SKIPPED
    unique_row_not_found: Raw = _SKIPPED
    used_columns: Raw = _SKIPPED
    using_index: Raw = _SKIPPED
    using_index_for_group_by: Raw = _SKIPPED
    using_index_for_skip_scan: Raw = _SKIPPED
    using_mrr: Raw = field(default=_SKIPPED, name="using_MRR")

    def __post_init__(self) -> None:
        if self.nested_loop and (self.access_type or self.materialized_from_subquery):
            raise ValueError("a table that lists others is nothing itself")

    def is_hashed(self) -> bool:
        return self.using_join_buffer == "hash join"

    def is_buffered(self) -> bool:
        """Whether the table is read once for many outer rows."""
        return self.is_hashed() or self.using_join_buffer == "Block Nested Loop"

    def stops_at_a_match(self) -> bool:
        return bool(self.first_match) or self.not_exists or self.distinct


class Step(Struct, forbid_unknown_fields=True, gc=False):
    """An entry of a join: a table, or the several steps from which a semijoin's duplicates are removed."""

    table: Table | None = None
    duplicates_removal: Join | None = None

    def __post_init__(self) -> None:
        if (self.table is None) == (self.duplicates_removal is None):
            raise ValueError("a step is either a table or a weedout")


class Join(_Part):
    table: Table | None = None
    nested_loop: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        if self.table and self.nested_loop:
            raise ValueError("a join has one table or several")

    def steps(self) -> tuple[Step, ...]:
        return (Step(self.table),) if self.table else self.nested_loop

    def tables(self) -> Iterator[Table]:
        for step in self.steps():
            if step.table:
                yield step.table
            elif step.duplicates_removal:
                yield from step.duplicates_removal.tables()


class Window(_Part):
    frame_buffer: Raw = _SKIPPED
    definition_position: Raw = _SKIPPED
    filesort_key: Raw = _SKIPPED
    functions: Raw = _SKIPPED
    last_executed_window: Raw = _SKIPPED
    name: Raw = _SKIPPED


class Block(Join):
    """A query block, an operation on one, or an entry of a list. MySQL nests these freely, so they share a type."""

    query_block: Block | None = None
    ordering_operation: Block | None = None
    grouping_operation: Block | None = None
    duplicates_removal: Block | None = None
    windowing: Block | None = None
    buffer_result: Block | None = None
    union_result: Block | None = None
    intersect_result: Block | None = None
    except_result: Block | None = None
    unary_result: Block | None = None
    query_specifications: tuple[Block, ...] = ()
    message: Message | None = None
    sharing_temporary_table_with: Block | None = None
    recursive: bool = False
    windows: tuple[Window, ...] = ()
    select_list_subqueries: tuple[Block, ...] = ()
    attached_subqueries: tuple[Block, ...] = ()
    group_by_subqueries: tuple[Block, ...] = ()
    having_subqueries: tuple[Block, ...] = ()
    order_by_subqueries: tuple[Block, ...] = ()
    optimized_away_subqueries: tuple[Block, ...] = ()
    access_type: Raw = _SKIPPED
    table_name: Raw = _SKIPPED

    def inputs(self) -> list[Block]:
        """The blocks whose rows this one takes."""
        nested = (
            self.query_block,
            self.ordering_operation,
            self.grouping_operation,
            self.duplicates_removal,
            self.windowing,
            self.buffer_result,
            self.union_result,
            self.intersect_result,
            self.except_result,
            self.unary_result,
        )
        return [block for block in nested if block is not None]

    def subqueries(self) -> tuple[Block, ...]:
        return (
            self.select_list_subqueries
            + self.attached_subqueries
            + self.group_by_subqueries
            + self.having_subqueries
            + self.order_by_subqueries
            + self.optimized_away_subqueries
        )

    def is_recursive(self) -> bool:
        return self.query_block is not None and self.query_block.recursive

    def number(self) -> int | None:
        """What a derived table goes by where it is shared: the number of its first SELECT."""
        if self.select_id is not None and not self.query_specifications:
            return self.select_id
        nested = self.inputs() or self.query_specifications
        return nested[0].number() if nested else None

    def derived_table(self, number: int | None) -> Block | None:
        """A CTE is described at one use only, and not at all if that use is in a block known to be empty."""
        return next((body for body in self._derived_tables() if number is not None and body.number() == number), None)

    def _derived_tables(self) -> Iterator[Block]:
        nested = [*self.inputs(), *self.query_specifications, *self.subqueries()]
        for table in self.tables():
            nested += table.attached_subqueries
            for listed in table.nested_loop or (table,):
                if body := listed.materialized_from_subquery:
                    nested.append(body)
                    yield body
        for block in nested:
            yield from block._derived_tables()


class _Plan(Struct, forbid_unknown_fields=True):
    query_block: Block


_DECODER = msgspec.json.Decoder(_Plan, strict=False)  # not strict: MySQL writes fractions as strings


def read_plan(plan_json: bytes) -> Block:
    try:
        # A plan comes in the session's character set, and its conditions can hold any bytes.
        return _DECODER.decode(plan_json.decode(errors="replace")).query_block
    except msgspec.ValidationError as error:
        _, found, path = str(error).rpartition(" - at ")
        raise UnreadablePlan(f"unknown content at {path if found else 'the top'}") from None
    except (msgspec.DecodeError, RecursionError):
        raise UnreadablePlan("not JSON") from None
