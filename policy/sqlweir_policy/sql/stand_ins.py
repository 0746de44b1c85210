"""Keeps MySQL from reading a hidden generated column in place of the caller's expression."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.model import ByParent, Role, Table
from sqlweir_policy.catalog.schema import MULTI_VALUED, ColumnSchema, IndexSchema, fold
from sqlweir_policy.catalog.view import VisibleTable
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.generated import indexed_generated, may_differ
from sqlweir_policy.sql.outer_joins import may_drop_unmatched
from sqlweir_policy.sql.scope import Scoper, row_rules
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Field, Relation, coalesced
from sqlweir_policy.sql.types import BOOLEAN
from sqlweir_policy.sql.walks import conditions, expressions, references, resolved, walk

_Read = frozenset[tuple[Relation, str]]  # stored columns, each by its relation and its folded name
_ByRelation = dict[Relation, dict[Call, set[str]]]  # each call with the names that it reads
_Leading = Sequence[str | None]  # the parts of an index before one of its columns
_CHANGED_BY_COALESCE = re.compile(r"^(?:enum|set|bit|float|year)|zerofill$")
_NEED_BARE_COLUMNS = ("GROUPING", "NULLIF", "UNIX_TIMESTAMP", "TIMESTAMP", "ADDTIME", "SUBTIME")
_YEAR_CASTS = (("CAST", "YEAR"), ("CONVERT", "YEAR"))


def avoid_stand_ins(statement: Statement, scoper: Scoper) -> None:
    """Rules out the index of each hidden column that MySQL could read for a call, or else veils the table's calls."""
    calls = _Calls(statement)
    for relation in (relation for block in statement.blocks for relation in block.relations):
        if not relation.table:
            continue
        table, needs_veil = relation.table.table, False
        if table.schema.view:  # no hint reaches beneath it
            columns = indexed_generated(table.schema, scoper.catalog.schemas[table.source])
            needs_veil = any(may_differ(each, call, None) for each in columns for call in calls.compared[relation])
        for index, column, leading in _suspects(relation.table, scoper.role):
            if any(may_differ(column, *call) for call in calls.compared[relation].items()):
                if column or _has_substitute(leading, table):
                    relation.avoided = [*relation.avoided, index.name]
                else:
                    needs_veil = True
        if needs_veil:
            calls.veil(relation)


def _suspects(visible: VisibleTable, role: Role) -> Iterator[tuple[IndexSchema, ColumnSchema | None, _Leading]]:
    """Indexes with a hidden generated column. None stands for a column that the account may not read: it may be one."""
    schema = visible.table.schema
    for index in schema.indexes:
        for place, name in enumerate(index.columns):
            if name is None or name == visible.table.tenant_column or fold(name) in visible.columns:
                continue
            column = schema.column(name)
            if column is None or (column.generation and not _decides_rows(column, visible.table, role)):
                yield index, column, index.columns[:place]


def _has_substitute(leading: _Leading, table: Table) -> bool:
    """Whether an index of known columns finds rows by these too, so that a mere doubt costs no plan."""
    schema = table.schema
    return not leading or any(
        index.columns[: len(leading)] == leading
        and index.kind != MULTI_VALUED
        and all(name is None or schema.column(name) for name in index.columns)
        for index in schema.indexes
    )


def _decides_rows(column: ColumnSchema, table: Table, role: Role) -> bool:
    is_owners_key = isinstance(table.owner, ByParent) and table.owner.column == column
    return is_owners_key or any(keys.mentions(rule, column.name) for rule in row_rules(table, role))


class _Calls:
    """Those that compute a value from the columns of one table. Any type can hold a truth value."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._derived: dict[Field, _Read] = {}

    @cached_property
    def compared(self) -> _ByRelation:
        """Those that could come to be compared or sorted by."""
        places = []
        for block in self._statement.blocks:
            places += [*conditions(block), *block.group, *(ordering.expr for ordering in block.order)]
            if block is not self._statement.query or block.distinct:
                places += [output.expr for output in block.outputs]
        return self._among(map(resolved, places))

    def veil(self, relation: Relation) -> None:
        """Reads their columns through COALESCE. In all of them, so that a select item still equals its group's key."""
        everywhere = (expr for query in self._statement.queries for expr in expressions(query))
        for call in self._among(filterfalse(may_drop_unmatched, everywhere))[relation]:
            if not _needs_bare_column(call):
                call.args = [coalesced(arg) if _may_be_veiled(arg) else arg for arg in call.args]
            if call.name in ("IF", "CASE") and isinstance(call.args[0], Call):  # a comparison needs its bare column
                call.args[0] = coalesced(call.args[0])

    def _among(self, exprs: Iterable[Expr]) -> _ByRelation:
        found: _ByRelation = defaultdict(dict)
        for call in walk(*exprs):
            if isinstance(call, Call) and call.type != BOOLEAN and not call.aggregate and call.name != "ROW":
                read = self._read(call)
                if len(relations := {each for each, _ in read}) == 1:
                    found[relations.pop()][call] = {name for _, name in read}
        return found

    def _read(self, *exprs: Expr) -> _Read:
        found: set[tuple[Relation, str]] = set()
        for column in references(*exprs):
            if column.relation.table:
                found.add((column.relation, fold(column.field.name)))
                continue
            if column.field not in self._derived:
                self._derived[column.field] = self._read(*(output.expr for output in column.field.outputs))
            found |= self._derived[column.field]
        return frozenset(found)


def _needs_bare_column(call: Call) -> bool:
    """Whether the call would give another value under a veil, or is one that no generated column can have."""
    is_odd = (call.name == "EXTRACT" and call.detail.startswith("DAY_")) or (call.name, call.detail) in _YEAR_CASTS
    return is_odd or bool(call.window) or call.name in _NEED_BARE_COLUMNS


def _may_be_veiled(expr: Expr) -> bool:
    """Whether it is a column that COALESCE passes on as it is. An ENUM would lose its number."""
    if not isinstance(expr, ColumnRef):
        return False
    if column := expr.field.column:
        return not _CHANGED_BY_COALESCE.search(column.schema.column_type)
    return all(_may_be_veiled(output.expr) for output in expr.field.outputs)
