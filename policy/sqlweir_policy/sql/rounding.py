"""Keeps a row rule exact where MySQL would round its constant to fit a column, or give a column other digits."""

import re

from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.lookups import COMPARING
from sqlweir_policy.sql.phrases import described_type
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Literal, infix
from sqlweir_policy.sql.types import NUMBERS, Family
from sqlweir_policy.sql.walks import references, walk

_MOST_DIGITS = 65  # of a DECIMAL
_DATE_DIGITS = 8  # a longer number has a time of day
_BEFORE_TIMESTAMPS = re.compile(r"' *(?!0000)(?:0[0-9]{3}|1[0-8][0-9]{2}|19[0-6][0-9]|(?:19)?70)")


def widen_comparisons(rule: Expr, schema: TableSchema) -> None:
    """Even without an index, MySQL rounds a constant to fit a TIME or YEAR column, and a number to fit a date.

    It also takes every TIMESTAMP for later than '1970-01-01', though the zero one is not.
    """
    for call in walk(rule):
        if isinstance(call, Call) and call.name in COMPARING:
            call.args = _widened(call.args, schema)


def keep_stored_forms(rule: Expr, schema: TableSchema) -> None:
    """Beside the caller's `amount = 1.0`, MySQL would compute on that constant, though the column has `1.00`.

    It does so for any number, even under IS TRUE. A cast gives the constant the column's own form.
    """
    for call in [each for each in walk(rule) if isinstance(each, Call)]:
        for index, arg in enumerate(call.args):
            if isinstance(arg, ColumnRef) and arg.type.family in NUMBERS and (column := schema.column(arg.field.name)):
                call.args[index] = _in_stored_form(arg, column, call)


def _in_stored_form(operand: Expr, column: ColumnSchema, call: Call) -> Expr:
    is_rounded = operand.type.family is Family.FLOAT and column.scale is not None  # as FLOAT(5, 2) is
    compares = call.name in COMPARING or call.name == "ROW" or call.name.startswith("IS ")
    if compares and not (is_rounded and len(call.args) > 2):  # a list or a range does not round
        return operand
    if column.data_type == "year":
        return _cast(operand, "YEAR")
    if operand.type.family is Family.INTEGER:  # only JSON tells TRUE from 1
        makes_json = call.name == "MEMBER OF" or call.type.family is Family.JSON
        return _cast(operand, "UNSIGNED" if operand.type.unsigned else "SIGNED") if makes_json else operand
    if column.scale is not None and (column.precision or 0) <= _MOST_DIGITS:
        return _cast(operand, f"DECIMAL({column.precision}, {column.scale})")
    return _cast(settle(infix("+", operand, constant(0))), column.data_type.upper())  # a sum is never -0


def _widened(operands: list[Expr], schema: TableSchema) -> list[Expr]:
    if rows := [each for each in operands if isinstance(each, Call) and each.name == "ROW"]:
        places = [_widened(list(place), schema) for place in zip(*(row.args for row in rows), strict=False)]
        for number, row in enumerate(rows):
            row.args[: len(places)] = [place[number] for place in places]
        return operands
    stored = [schema.column(each.field.name) for each in operands if isinstance(each, ColumnRef)]
    kinds = {column.data_type for column in stored if column}
    constants = [each for each in operands if not references(each)]
    if any(each.type.family is Family.DATE for each in operands):
        may_fold = "timestamp" in kinds and len(operands) == 2
        unfit = [each for each in constants if _is_moment(each) or (may_fold and _is_early(each))]
        return [_cast(each, "DATETIME(6)") if each in unfit else each for each in operands]
    if kinds & {"time", "year"} and any(map(_may_have_fraction, constants)):
        return [_cast(each, "TIME(6)" if "time" in kinds else "DOUBLE") for each in operands]
    return operands


def _may_have_fraction(value: Expr) -> bool:
    if value.type.family is Family.INTEGER:
        return False
    return not isinstance(value, Literal) or "." in value.sql or value.type.family is Family.FLOAT


def _is_moment(value: Expr) -> bool:
    return value.type.family in NUMBERS and value.type.size > _DATE_DIGITS


def _is_early(value: Expr) -> bool:
    return isinstance(value, Literal) and bool(_BEFORE_TIMESTAMPS.search(value.sql))


def _cast(operand: Expr, kind: str) -> Expr:
    return Call("CAST", [operand], ("CAST(", f" AS {kind})"), kind, type=described_type(kind), fails=operand.fails)
