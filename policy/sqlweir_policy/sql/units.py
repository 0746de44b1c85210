"""Keeps amounts in different units, such as currencies, from being added up."""

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import types
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.keys import Keys, column_of, equated
from sqlweir_policy.sql.names import Column
from sqlweir_policy.sql.restricted import shown_name
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Field, Literal, Subquery, infix
from sqlweir_policy.sql.walks import (
    branches,
    conditions,
    conjuncts,
    expressions,
    filters_of,
    operands,
    references,
    resolved,
)

_ADDING = ("SUM", "AVG", "STD", "VAR")  # how their names begin


class _Unit(Struct, frozen=True):
    """The unit of an amount: one value, or the one in `column`. With neither, it varies and cannot be told."""

    amount: str
    name: str | None  # of the unit's column, if the caller may see it
    column: Column | None = None
    value: str | None = None


def check_units(statement: Statement, keys: Keys) -> None:
    tables = (relation.table for block in statement.blocks for relation in block.relations)
    if any(table and table.table.units for table in tables):
        checker = _Checker(keys)
        for block in statement.blocks:
            for expr in expressions(block):
                checker.unit(expr, block)


class _Checker:
    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self._units: dict[Expr, _Unit | None] = {}
        self._fields: dict[Field, _Unit | None] = {}

    def unit(self, expr: Expr, block: Block) -> _Unit | None:
        expr = resolved(expr)
        if expr not in self._units:
            self._units[expr] = self._unit(expr, block)
        return self._units[expr]

    def _unit(self, expr: Expr, block: Block) -> _Unit | None:
        if isinstance(expr, ColumnRef):
            unit = self._stored(expr) if expr.relation.table else self._derived(expr)
            return unit and _pinned(unit, filters_of(expr.relation, block), block)
        if isinstance(expr, Subquery):
            found = [(self.unit(each.outputs[0].expr, each), each) for each in branches(expr.query)]
            return _common([_seen_from_outside(unit, each) for unit, each in found if unit], block)
        return self._call(expr, block) if isinstance(expr, Call) else None

    def _stored(self, reference: ColumnRef) -> _Unit | None:
        table = reference.relation.table
        name = table.table.units.get(reference.field.name) if table else None
        if not table or not name:
            return None
        visible_name = name if fold(name) in table.columns else None
        return _Unit(shown_name(reference), visible_name, (reference.relation, fold(name)))

    def _derived(self, reference: ColumnRef) -> _Unit | None:
        field, relation = reference.field, reference.relation
        if field not in self._fields and relation.query:
            self._fields[field] = None  # a recursive CTE leads back here
            inner = [
                (self.unit(o.expr, block), block)
                for o, block in zip(field.outputs, branches(relation.query), strict=False)
            ]
            if units := [unit for unit, _ in inner if unit]:
                exported = (
                    (relation, name)
                    for name, other in relation.fields.items()
                    if all(
                        not unit or _names_unit(o.expr, unit, block)
                        for o, (unit, block) in zip(other.outputs, inner, strict=False)
                    )
                )
                value = units[0].value if len({unit.value for unit in units}) == 1 else None
                self._fields[field] = replace(units[0], column=next(exported, None), value=value)
        return self._fields.get(field)

    def _call(self, call: Call, block: Block) -> _Unit | None:
        units = [self.unit(operand, block) for operand in operands(call)][: len(call.args)]
        amounts = [unit for unit in units if unit]
        if not amounts or call.type is types.BOOLEAN or call.name in ("COUNT", "SIGN"):
            return None
        if call.name in ("CASE", "CASE OF", "IF"):
            return _common(_branch_units(call, units, block), block)
        if call.name in ("*", "/") and len(amounts) == 2:
            return None
        if call.name in ("*", "/"):
            factor = call.args[1 if units[0] else 0]
            if factor.type is types.BOOLEAN:
                return _pinned(amounts[0], conjuncts(factor), block)
            if _is_rate(factor, amounts[0], block):
                return None
        unit = _common(amounts, block)
        assert unit
        may_differ = unit.value is None and (not unit.column or all(each.value is not None for each in amounts))
        if call.name in ("+", "-") and len(amounts) == 2 and may_differ:
            raise _refusal(unit, "Add only amounts whose units are tested to be equal.")
        across_rows = call.aggregate or call.window is not None
        if not across_rows or unit.value is not None or self._same_in_each_group(unit, call, block):
            return unit
        if not call.name.startswith(_ADDING):
            return replace(unit, column=None)  # it is some other row's amount
        clause = "PARTITION BY" if call.window else "GROUP BY"
        advice = f"Add {unit.name} to {clause} (without ROLLUP), or pin it with WHERE {unit.name} = '...'."
        raise _refusal(unit, advice if unit.name else "Select the amounts without adding them.")

    def _same_in_each_group(self, unit: _Unit, call: Call, block: Block) -> bool:
        grouping = [] if block.rollup else block.group
        if window := call.window:
            for _ in block.windows:  # no chain of named windows is longer, and a cycle ends too
                window = block.windows[window.base.lower()] if window.base and not window.partition else window
            grouping = window.partition
        return unit.column is not None and self.keys.fixed(block, (), grouping).holds(unit.column)


def _refusal(unit: _Unit, advice: str) -> Refusal:
    units = f"values of {unit.name}" if unit.name else "units"
    return Refusal(Reason.UNITS, f"This would add up {unit.amount} across different {units}. {advice}")


def _equal_columns(column: Column | None, block: Block) -> set[Column]:
    """The column, and all that the block's conditions set equal to it."""
    found = {column} if column else set()
    pairs = [pair for test in conditions(block) for pair in equated(test)]
    for _ in block.relations:
        found |= {column_of(other) for one, other in pairs if isinstance(other, ColumnRef) and column_of(one) in found}
    return found


def _seen_from_outside(unit: _Unit, subquery: Block) -> _Unit:
    """A subquery's amount keeps its unit if that is pinned, or is set equal to an outer column."""
    outer = (column for column in _equal_columns(unit.column, subquery) if column[0] not in subquery.relations)
    return replace(unit, column=next(outer, None))


def _pinned(unit: _Unit, tests: list[Expr], block: Block) -> _Unit:
    """With its value, if one of the tests sets the unit's column equal to a constant."""
    equal = _equal_columns(unit.column, block)
    for test in tests:
        for column, value in equated(test):
            if isinstance(value, Literal) and column_of(column) in equal and not test.fails:
                return replace(unit, value=str(value.reveal()))
    return unit


def _names_unit(expr: Expr, unit: _Unit, block: Block) -> bool:
    if isinstance(expr, Literal):
        return unit.value == str(expr.reveal())
    return isinstance(expr, ColumnRef) and column_of(expr) in _equal_columns(unit.column, block)


def _common(units: list[_Unit], block: Block) -> _Unit | None:
    """The unit of a value that may be any of these amounts."""
    if not units:
        return None
    first, equal = units[0], _equal_columns(units[0].column, block)
    column = first.column if all(unit.column in equal for unit in units) else None
    return replace(first, column=column, value=first.value if len({unit.value for unit in units}) == 1 else None)


def _is_rate(factor: Expr, unit: _Unit, block: Block) -> bool:
    """A factor that is chosen by the unit, or comes from a table joined on it, is a rate of exchange."""
    equal = _equal_columns(unit.column, block)
    rate_tables = {relation for relation, _ in equal} - {unit.column and unit.column[0]}
    return any(column_of(read) in equal or read.relation in rate_tables for read in references(factor))


def _branch_units(call: Call, units: list[_Unit | None], block: Block) -> list[_Unit]:
    """Each branch's unit, as its own condition pins it. Branches that scale by the unit convert to a common one."""
    first = 1 if call.name == "CASE OF" else 0
    tests = {index + 1: call.args[index] for index in range(first, len(call.args) - 1, 2)}
    found, scales, chooses_by_unit = [], False, False
    for index, unit in enumerate(units):
        if unit and (index in tests or index == len(units) - 1):
            test = infix("=", call.args[0], tests[index]) if first and index in tests else tests.get(index)
            found.append(_pinned(unit, conjuncts(test) if test else [], block))
            chooses_by_unit |= found[-1] is not unit
            scales |= isinstance(value := call.args[index], Call) and value.name in ("*", "/")
    return [] if len(found) > 1 and scales and chooses_by_unit else found
