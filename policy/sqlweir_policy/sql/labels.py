"""The names that MySQL would give the result's columns for the caller's own text."""

import re

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.charsets import CODECS
from sqlweir_policy.sql.scan import STRAY, SUPPLEMENTARY, Kind, scan
from sqlweir_policy.sql.tree import ColumnRef, Expr, Literal, Name, Output, Subquery
from sqlweir_policy.sql.walks import branches, mergeable, outer_references, walk

_MAX_ALIAS_BYTES = 256
_MAX_TEXT_BYTES = 255
_LEADING_BLANKS = "".join(map(chr, range(33))) + "\x7f"
_UNPRINTABLE_BYTES = bytes((*range(33), *range(127, 256)))
_OUTSIDE_UTF8MB3 = re.compile("[\ud800-\udfff\U00010000-\U0010ffff]")
_FROM_FIRST_STRAY = re.compile(f"[{STRAY}].*", re.DOTALL)
_SUPPLEMENTARY = re.compile(f"[{SUPPLEMENTARY}]")
_WIDE_INTRODUCERS = ("_UCS2", "_UTF16", "_UTF16LE", "_UTF32")


def label(output: Output, written: Expr, text: str) -> str:
    """`written` is the select item before binding."""
    if output.label is not None:
        return _stored(_FROM_FIRST_STRAY.sub("", output.label), _MAX_ALIAS_BYTES)
    if isinstance(written, Name):
        return _column_label(written.parts[-1], output.expr)
    source = text[output.start : output.end]
    if isinstance(written, Literal):
        source = _literal_label(source, written)
    return _stored(source, _MAX_TEXT_BYTES)


def _column_label(typed: str, bound: Expr) -> str:
    """A table's column is labelled as it was typed; a view's or a merged derived table's, as it was defined."""
    if not isinstance(bound, ColumnRef) or typed == bound.field.name:
        return typed
    table, query = bound.relation.table, bound.relation.query
    if table:
        return bound.field.name if table.table.schema.view else typed
    if query:
        # MySQL does not merge a table that selects a correlated subquery.
        selected = walk(*(output.expr for output in branches(query)[0].outputs))
        correlated = any(isinstance(expr, Subquery) and outer_references(expr.query) for expr in selected)
        return bound.field.name if mergeable(query) and not correlated else typed
    return typed if bound.relation.lateral else bound.field.name


def _literal_label(source: str, literal: Literal) -> str:
    """Strings, numbers and NULL name themselves, whatever signs and parentheses surround them."""
    first, second, *rest = *(lexeme for lexeme in scan(source) if lexeme.kind is not Kind.SYMBOL), None
    assert first
    if first.key.startswith("_") and second and second.kind is Kind.STRING:
        is_continued = any(lexeme and lexeme.kind is Kind.STRING for lexeme in rest)  # only its first part names it
        if first.key in _WIDE_INTRODUCERS or (is_continued and not second.text.isascii()):
            raise Refusal(Reason.UNSUPPORTED, f"A selected {first.text} string needs a name. Add AS and an alias.")
        return second.text if second.text.isascii() else _relabelled(literal)
    if first.key == "NULL":
        return "NULL"
    if first.kind in (Kind.STRING, Kind.NATIONAL_STRING):
        valid = _FROM_FIRST_STRAY.sub("", first.text)
        return valid if first.kind is Kind.STRING else _SUPPLEMENTARY.sub("????", valid)
    if first.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.PLACEHOLDER):
        return first.text
    return source


def _relabelled(literal: Literal) -> str:
    """The bytes of `_charset X'...'`, read in that character set."""
    charset, _, digits = literal.sql[1:-1].partition(" X'")
    sent = bytes.fromhex(digits)
    return (sent.lstrip(_UNPRINTABLE_BYTES) if charset == "binary" else sent).decode(
        CODECS.get(charset, "ascii"), "surrogateescape"
    )


def _stored(name: str, max_bytes: int) -> str:
    name = name.lstrip(_LEADING_BLANKS).partition("\0")[0][:max_bytes]
    return name if name.isascii() else _OUTSIDE_UTF8MB3.sub("?", name).encode()[:max_bytes].decode(errors="ignore")
