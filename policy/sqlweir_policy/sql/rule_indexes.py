"""Lets an index find a row rule's rows, and never decide them.

MySQL rounds or pads a key to fit, reads a generated column for its expression, and puts the value of the caller's
`team = 'RED'` in place of the column. It does none of that under IS TRUE, where the rule then stands. Beside that
stands as much of the rule as can lose no row in these ways.
"""

from msgspec.structs import replace

from sqlweir_policy.catalog.schema import Schema, TableSchema, fold
from sqlweir_policy.sql import literals
from sqlweir_policy.sql.charsets import charset_of
from sqlweir_policy.sql.generated import indexed_generated, may_differ
from sqlweir_policy.sql.lookups import COMPARING
from sqlweir_policy.sql.rules import EXACT
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Literal, infix
from sqlweir_policy.sql.types import BOOLEAN, STRINGS, Family
from sqlweir_policy.sql.walks import references, walk

_EQUALITIES = ("=", "<=>", "<>", "IN", "NOT IN")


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
    columns = [arg for arg in rule.args if isinstance(arg, ColumnRef)]
    if rule.name in ("=", "<=>", "IN") and len(columns) == 1:
        args = [_inexact(arg, columns[0]) for arg in rule.args]
        rule = rule if args == rule.args else replace(rule, args=args)
    tests = [call for call in walk(rule) if isinstance(call, Call) and call.name in COMPARING]
    return None if any(_changes_collation(test) or _has_stand_in(test, table, schema) for test in tests) else rule


def _inexact(value: Expr, column: ColumnRef) -> Expr:
    """What has the same characters is equal under any collation."""
    if not (isinstance(value, Call) and (value.name == "BINARY" or value.detail == EXACT)):
        return value
    text, collation = value.args[0], column.type.collation
    fits = collation and isinstance(text, Literal) and (text.type.ascii or charset_of(collation) == "utf8mb4")
    return text if fits and text.type.family is Family.TEXT else value


def _changes_collation(test: Call) -> bool:
    """Whether it compares a column of text by another collation than its own."""
    parts = list(walk(*test.args))
    return any(isinstance(arg, ColumnRef) and arg.type.family is Family.TEXT for arg in test.args) and any(
        part.type.family is Family.BINARY or (isinstance(part, Call) and part.name == "COLLATE") for part in parts
    )


def _has_stand_in(test: Call, table: TableSchema, schema: Schema) -> bool:
    for call in test.args:
        if isinstance(call, Call) and call.type != BOOLEAN and (read := references(call)):
            names = None if table.view else {fold(each.field.name) for each in read}
            if any(may_differ(column, call, names) for column in indexed_generated(table, schema)):
                return True
    return False
