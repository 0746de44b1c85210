"""Lets an index find a row rule's rows, and never decide them.

MySQL rounds or pads a key to fit, reads a generated column for its expression, and puts the text of the caller's
`team = 'RED'` in place of the column. It does none of that under IS TRUE, where the rule then stands. Beside that
stands as much of the rule as can lose no row in these ways.
"""

import re
from typing import TypeGuard

from msgspec.structs import replace

from sqlweir_policy.catalog.schema import ColumnSchema, Schema, TableSchema, fold
from sqlweir_policy.sql import literals
from sqlweir_policy.sql.charsets import charset_of
from sqlweir_policy.sql.generated import indexed_generated, may_differ
from sqlweir_policy.sql.lookups import COMPARING
from sqlweir_policy.sql.rules import EXACT
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Literal, infix
from sqlweir_policy.sql.types import BOOLEAN, NUMBERS, STRINGS, Family
from sqlweir_policy.sql.walks import operands, references, walk

_EQUALITIES = ("=", "<=>", "<>", "IN", "NOT IN")
_NO_YEAR = re.compile(r"[1-9][0-9]{2}|1[0-8][0-9]{2}|1900")


def misleads_index(rule: Expr) -> bool:
    """Whether an index could find other rows than the rule admits."""
    return any(_misleads_index(call) for call in walk(rule) if isinstance(call, Call))


def _misleads_index(call: Call) -> bool:
    """Computed text may bring its own collation, and an ENUM its own order. A key is rounded or padded to fit."""
    if call.name not in COMPARING:
        return call.type.family in STRINGS
    if all(arg.type.family is Family.TEXT for arg in call.args):
        return call.name not in _EQUALITIES or any((literals.text(arg) or "").endswith(" ") for arg in call.args)
    return not all(arg.type.family is Family.INTEGER and not arg.type.scale for arg in call.args)


def finding(rule: Expr, table: TableSchema, schema: Schema) -> Expr | None:
    """A condition that follows from the rule, and loses none of its rows. Mostly that is the rule itself."""
    if not isinstance(rule, Call):
        return rule
    if rule.name in ("AND", "OR"):
        parts = [part for arg in rule.args if (part := finding(arg, table, schema))]
        if not parts or (rule.name == "OR" and len(parts) < len(rule.args)):
            return None
        return rule if parts == rule.args else infix(rule.name, *parts)
    if rule.name in ("=", "<=>", "IN"):
        read, first = references(rule), rule.args[0]
        if len(read) == 1 and read[0] in rule.args:
            rule = _inexact(rule, read[0].type.collation)
        elif _is_kept_as_text(first, table, schema) and all(map(_is_exact, rule.args[1:])):
            return _inexact(rule, EXACT)
    tests = [call for call in walk(rule) if isinstance(call, Call) and call.name in COMPARING]
    if any(_stand_ins(arg, table, schema) for test in tests for arg in test.args):
        return None
    loses_rows = (_changes_collation(test) or _counts_text(test) or _misses_year_zero(test, table) for test in tests)
    return None if any(loses_rows) else rule


def _inexact(test: Call, collation: str | None) -> Call:
    """What has the same characters is equal under any collation."""
    holds_all = collation and charset_of(collation) == "utf8mb4"
    args = [
        arg.args[0] if collation and _is_exact(arg) and (holds_all or arg.args[0].type.ascii) else arg
        for arg in test.args
    ]
    return test if args == test.args else replace(test, args=args)


def _is_exact(value: Expr) -> TypeGuard[Call]:
    is_marked = isinstance(value, Call) and (value.name == "BINARY" or value.detail == EXACT)
    return is_marked and isinstance(text := operands(value)[0], Literal) and text.type.family is Family.TEXT


def _is_kept_as_text(value: Expr, table: TableSchema, schema: Schema) -> bool:
    """Whether it is a document's text, and the generated columns that could stand for it hold its very characters."""
    columns = _stand_ins(value, table, schema) if isinstance(value, Call) and value.name == "JSON_UNQUOTE" else []
    return {each and (each.data_type, each.charset) for each in columns} == {("varchar", "utf8mb4")}


def _changes_collation(test: Call) -> bool:
    """Whether it compares a column of text by another collation than its own."""
    parts = list(walk(*test.args))
    return any(isinstance(arg, ColumnRef) and arg.type.family is Family.TEXT for arg in test.args) and any(
        part.type.family is Family.BINARY or (isinstance(part, Call) and part.name == "COLLATE") for part in parts
    )


def _counts_text(test: Call) -> bool:
    """Whether it takes a string as a number, in a list or a range. The caller's constant lacks an ENUM's number."""
    is_stored_text = isinstance(test.args[0], ColumnRef) and test.args[0].type.family in STRINGS
    return is_stored_text and len(test.args) > 2 and any(arg.type.family in NUMBERS for arg in test.args)


def _misses_year_zero(test: Call, table: TableSchema) -> bool:
    """An index finds nothing below a number that no YEAR can hold, though 0000 is."""
    columns = (table.column(arg.field.name) for arg in test.args if isinstance(arg, ColumnRef))
    numbers = (str(arg.reveal()) for arg in test.args if isinstance(arg, Literal))
    return any(each and each.data_type == "year" for each in columns) and any(map(_NO_YEAR.fullmatch, numbers))


def _stand_ins(value: Expr, table: TableSchema, schema: Schema) -> list[ColumnSchema | None]:
    if not isinstance(value, Call) or value.type == BOOLEAN or not (read := references(value)):
        return []
    if value.name == "ROW":
        return [column for part in value.args for column in _stand_ins(part, table, schema)]
    names = None if table.view else {fold(each.field.name) for each in read}
    return [column for column in indexed_generated(table, schema) if may_differ(column, value, names)]
