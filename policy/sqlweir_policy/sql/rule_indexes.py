"""Lets an index find a row rule's rows, and never decide them.

MySQL rounds or pads a key to fit, reads a generated column for its expression, and puts the text of the caller's
`team = 'RED'` in place of the column. It does none of that under IS TRUE, where the rule then stands. Beside that
stands as much of the rule as can lose no row in these ways.
"""

from typing import TypeGuard

from msgspec.structs import replace

from sqlweir_policy.catalog.schema import ColumnSchema, Schema, TableSchema, fold
from sqlweir_policy.sql import literals
from sqlweir_policy.sql.charsets import charset_of
from sqlweir_policy.sql.collations import form_in
from sqlweir_policy.sql.generated import indexed_generated, may_differ
from sqlweir_policy.sql.lookups import COMPARING
from sqlweir_policy.sql.rules import EXACT
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Literal, infix
from sqlweir_policy.sql.types import BOOLEAN, NUMBERS, STRINGS, Family
from sqlweir_policy.sql.walks import operands, references, walk

_EQUALITIES = ("=", "<=>", "<>", "IN", "NOT IN")
_YEARS = range(1901, 2156)


def misleads_index(rule: Expr) -> bool:
    """Whether an index could find other rows than the rule admits."""
    return any(_misleads_index(call) for call in walk(rule) if isinstance(call, Call))


def _misleads_index(call: Call) -> bool:
    """Computed text or N'…' may bring its own collation, and an ENUM its own order. A key is made to fit."""
    if call.name not in COMPARING:
        return call.type.family in STRINGS
    if all(arg.type.family is Family.TEXT for arg in call.args):
        written = (arg.sql for arg in call.args if isinstance(arg, Literal))
        return call.name not in _EQUALITIES or any(sql.endswith(" '") or sql[:9] != "_utf8mb4'" for sql in written)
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
    if any(_changes_collation(test) or _counts_text(test) for test in tests):
        return None
    return None if any(_misses_years(test, table) or _names_no_member(test, table) for test in tests) else rule


def in_own_collations(test: Expr) -> Expr:
    """The condition with each constant in the collation of its column, or itself if that changes nothing."""
    if not isinstance(test, Call):
        return test
    if test.name in ("AND", "OR", "NOT"):
        args = list(map(in_own_collations, test.args))
    else:
        args = _in_one_collation(test.args) if test.name in COMPARING else test.args
    return test if args == test.args else replace(test, args=args)


def _in_one_collation(compared: list[Expr]) -> list[Expr]:
    rows = [each for each in compared if isinstance(each, Call) and each.name == "ROW"]
    if len(rows) == len(compared):
        places = [_in_one_collation(list(place)) for place in zip(*(row.args for row in rows), strict=False)]
        changed = zip(rows, map(list, zip(*places, strict=True)), strict=True)
        return [row if args == row.args else replace(row, args=args) for row, args in changed]
    column = next((each for each in compared if isinstance(each, ColumnRef) and each.type.family in STRINGS), None)
    return [_in_collation(each, column.type.collation) for each in compared] if column else compared


def _in_collation(value: Expr, collation: str | None) -> Expr:
    if value.type.family is not Family.TEXT or references(value) or (collation and not _fits(value, collation)):
        return value
    return Call("COLLATE", [value], form_in(collation) if collation else ("(BINARY ", ")"), type=value.type)


def _fits(text: Expr, collation: str) -> bool:
    """Whether a column of this collation could hold every character."""
    return text.type.ascii or charset_of(collation) == "utf8mb4"


def _inexact(test: Call, collation: str | None) -> Call:
    """What has the same characters is equal under any collation."""
    args = [arg.args[0] if collation and _is_exact(arg) and _fits(arg.args[0], collation) else arg for arg in test.args]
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
    if not any(isinstance(arg, ColumnRef) and arg.type.family is Family.TEXT for arg in test.args):
        return False
    collations = {each.type.collation for each in references(test) if each.type.family is Family.TEXT}
    return len(collations) > 1 or any(
        part.type.family is Family.BINARY or (isinstance(part, Call) and part.name == "COLLATE")
        for part in walk(*test.args)
    )


def _counts_text(test: Call) -> bool:
    """Whether it takes a string as a number, in a list or a range. The caller's constant lacks an ENUM's number."""
    is_stored_text = isinstance(test.args[0], ColumnRef) and test.args[0].type.family in STRINGS
    return is_stored_text and len(test.args) > 2 and any(arg.type.family in NUMBERS for arg in test.args)


def _names_no_member(test: Call, table: TableSchema) -> bool:
    """For an ENUM or SET, an index reads digits as a member's number, and a list in any order."""
    columns = (table.column(arg.field.name) for arg in test.args if isinstance(arg, ColumnRef))
    texts = [text for text in map(literals.text, test.args) if text and (text.strip().isdigit() or "," in text)]
    return any(
        column and column.data_type in ("enum", "set") and literals.quote_text(text) not in column.quoted_members()
        for column in columns
        for text in texts
    )


def _misses_years(test: Call, table: TableSchema) -> bool:
    """An index finds nothing up to a number that no YEAR can hold, and takes 1 for 2001 where a list does not."""
    columns = (table.column(arg.field.name) for arg in test.args if isinstance(arg, ColumnRef))
    numbers = filter(None, map(literals.number, test.args))
    return any(each and each.data_type == "year" for each in columns) and any(
        number not in _YEARS for number in numbers
    )


def _stand_ins(value: Expr, table: TableSchema, schema: Schema) -> list[ColumnSchema | None]:
    if not isinstance(value, Call) or value.type == BOOLEAN or not (read := references(value)):
        return []
    if value.name == "ROW":
        return [column for part in value.args for column in _stand_ins(part, table, schema)]
    names = None if table.view else {fold(each.field.name) for each in read}
    return [column for column in indexed_generated(table, schema) if may_differ(column, value, names)]
