"""The fixed phrases of the grammar. Each is read from lexemes, and respelled from closed tables."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import cast

from msgspec.structs import replace

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import keywords, types
from sqlweir_policy.sql.advice import misplaced
from sqlweir_policy.sql.charsets import CHARSETS, CODECS, is_collation
from sqlweir_policy.sql.cursor import Cursor
from sqlweir_policy.sql.literals import quote_text, value_type
from sqlweir_policy.sql.scan import Kind
from sqlweir_policy.sql.tree import Expr, JsonColumn, Literal
from sqlweir_policy.sql.types import Family, SqlType
from sqlweir_policy.values import Temporal

_WORD_CONSTANTS = {"NULL": None, "TRUE": 1, "FALSE": 0}
_CAST_TYPES = {
    "SIGNED": SqlType(Family.INTEGER, 20), "UNSIGNED": types.BIGINT, "YEAR": types.BIGINT, "JSON": types.JSON,
    "DATE": types.DATE, "DATETIME": types.DATE, "TIME": types.TIME,
    **dict.fromkeys(("FLOAT", "DOUBLE", "REAL"), types.DOUBLE),
    **dict.fromkeys(("DECIMAL", "DEC"), SqlType(Family.DECIMAL, 10)),
    **dict.fromkeys(("CHAR", "CHARACTER", "NCHAR"), SqlType(Family.TEXT)), "BINARY": SqlType(Family.BINARY),
}  # fmt: skip
_COLUMN_TYPES = {
    **{name: cast for name, cast in _CAST_TYPES.items() if name not in ("SIGNED", "UNSIGNED")},
    **dict.fromkeys(("TINYINT", "SMALLINT", "MEDIUMINT", "INT", "INTEGER", "BIGINT", "BOOL", "BOOLEAN"), types.BIGINT),
    **dict.fromkeys(("VARCHAR", "TEXT", "MEDIUMTEXT", "LONGTEXT", "ENUM"), SqlType(Family.TEXT)),
    **dict.fromkeys(("VARBINARY", "BLOB", "MEDIUMBLOB", "LONGBLOB"), SqlType(Family.BINARY)),
    "TIMESTAMP": types.DATE, "NUMERIC": _CAST_TYPES["DECIMAL"],
}  # fmt: skip
_CAST_ADVICE = "CAST takes SIGNED, UNSIGNED, DECIMAL(10, 2), DOUBLE, CHAR, BINARY, DATE, DATETIME, TIME, YEAR or JSON."


def literal(cursor: Cursor, client_charset: str) -> Literal:
    lexeme = cursor.take()
    kind, text = lexeme.kind, lexeme.text
    if kind is Kind.INTEGER or kind is Kind.DECIMAL:
        value = int(text) if kind is Kind.INTEGER and len(text) < 100 else Decimal(text)
        return Literal(text, value, lexeme.start, type=types.number_type(text))
    if kind is Kind.STRING or kind is Kind.NATIONAL_STRING:
        whole = joined(cursor, text)
        if kind is Kind.NATIONAL_STRING:
            return _labelled(f"N{quote_text(whole)}", whole.encode(errors="surrogateescape"), "utf8mb3")
        start = lexeme.start if cursor.ahead(-1) is lexeme else None
        return Literal(quote_text(whole), whole, start, type=types.text_type(whole))
    if kind is Kind.FLOAT:
        return Literal(text, float(text), type=value_type(float(text)))
    if kind is Kind.HEX or kind is Kind.BITS:
        return _bit_string(kind, text)
    if lexeme.key in _WORD_CONSTANTS:
        return Literal(lexeme.key, _WORD_CONSTANTS[lexeme.key], type=value_type(_WORD_CONSTANTS[lexeme.key]))
    if lexeme.key.startswith("_"):
        return _introduced(cursor, lexeme.key[1:].lower(), client_charset)
    temporal = Temporal("TIME" if lexeme.key == "TIME" else "DATETIME", cursor.take_kind(Kind.STRING))
    spelled = value_type(temporal)
    matches = spelled.family is (Family.TIME if lexeme.key == "TIME" else Family.DATE)
    return Literal(f"{lexeme.key} {quote_text(temporal.text)}", temporal, type=spelled if matches else types.OTHER)


def single_string(cursor: Cursor) -> Literal:
    """Where MySQL joins no strings, as after `->`, so that the next one is an alias."""
    start, text = cursor.current.start, cursor.take_kind(Kind.STRING)
    return Literal(quote_text(text), text, start, type=types.text_type(text))


def joined(cursor: Cursor, first: str) -> str:
    """With the strings that follow it."""
    pieces = [first]
    while cursor.current.kind is Kind.STRING:
        pieces.append(cursor.take().text)
    return "".join(pieces)


def _bit_string(kind: Kind, digits: str) -> Literal:
    if kind is Kind.BITS:
        value, sql = int(digits or "0", 2).to_bytes((len(digits) + 7) // 8), f"b'{digits}'"
    else:
        value = bytes.fromhex("0" * (len(digits) % 2) + digits)
        sql = f"X'{value.hex()}'"
    return Literal(sql, value, type=replace(value_type(value), inexact=True))  # a number too, until it is stored


def _introduced(cursor: Cursor, charset: str, client_charset: str) -> Literal:
    """An introducer labels the bytes that the client sent, so those bytes are what is emitted."""
    if cursor.current.kind in (Kind.HEX, Kind.BITS):
        bits = _bit_string(cursor.current.kind, cursor.take().text)
        sent, spelling = cast(bytes, bits.reveal()), bits.sql
    else:
        first = cursor.take_kind(Kind.STRING)
        if charset not in CODECS and cursor.current.kind is Kind.STRING:  # MySQL may pad the first part
            raise Refusal(Reason.UNSUPPORTED, f"Write a _{charset} string in one part, and put AS before an alias.")
        sent = joined(cursor, first).encode(CODECS[client_charset], "surrogateescape")
        spelling = f"X'{sent.hex()}'"
    if charset == "binary":
        return Literal(f"_binary {spelling}", sent, type=value_type(sent))
    return _labelled(f"_{charset} {spelling}", sent, charset)


def _labelled(sql: str, sent: bytes, charset: str) -> Literal:
    """Its value and type are what the bytes mean in that set, if that is known. In UTF-16, '12' is one letter."""
    if charset in CODECS:
        with suppress(UnicodeDecodeError):
            text = sent.decode(CODECS[charset])
            if charset not in ("utf8", "utf8mb3") or max(text, default="") <= "\uffff":
                return Literal(sql, text, type=types.text_type(text))
    return Literal(sql, sent, type=replace(types.OTHER, size=len(sent)))


def charset(cursor: Cursor) -> str:
    name = cursor.take().text.lower()
    if name not in CHARSETS:
        raise Refusal(Reason.UNSUPPORTED, "That is not a character set of MySQL's. Try utf8mb4.")
    return name


def collation(cursor: Cursor) -> str:
    name = cursor.take().text.lower()
    if not is_collation(name):
        raise Refusal(Reason.UNSUPPORTED, "That is not a collation of MySQL's. Try utf8mb4_0900_ai_ci or utf8mb4_bin.")
    return "`binary`" if name == "binary" else name


def cast_type(cursor: Cursor) -> str:
    if cursor.key not in _CAST_TYPES:
        raise misplaced(cursor) if cursor.key == "AT" else Refusal(Reason.SYNTAX, _CAST_ADVICE)
    return _type(cursor)


def _type(cursor: Cursor) -> str:
    name = cursor.take().key
    if name in ("SIGNED", "UNSIGNED"):
        if cursor.key in ("INTEGER", "INT"):
            cursor.skip()
    elif name == "DOUBLE":
        cursor.accept("PRECISION")
    if name == "ENUM":
        name += f"({', '.join(cursor.listed(lambda: quoted_text(cursor)))})"
    elif cursor.key == "(":
        name += f"({', '.join(cursor.listed(lambda: cursor.take_kind(Kind.INTEGER)[:20]))})"
    while cursor.key in ("CHARACTER", "CHARSET", "ASCII", "UNICODE", "BINARY", "UNSIGNED"):
        word = cursor.take().key
        if word == "CHARACTER":
            cursor.expect("SET")
        name += f" CHARACTER SET {charset(cursor)}" if word.startswith("CHAR") else f" {word}"
    return name


def described_type(spelling: str) -> SqlType:
    """The type that a phrase from `cast_type` or a JSON_TABLE column names. An unbounded string has size 0."""
    name, *numbers = re.findall(r"^[A-Z]+|(?<=[( ])[0-9]+(?=[,)])", spelling)
    named, sizes = _CAST_TYPES.get(name) or _COLUMN_TYPES[name], list(map(int, numbers))
    if named.family is Family.DECIMAL and sizes:
        scale = sizes[1] if len(sizes) > 1 else 0
        return SqlType(Family.DECIMAL, max(sizes[0] - scale, 0), scale)
    if named.family in types.STRINGS and sizes:
        return SqlType(named.family, sizes[0])
    return named


def quoted_text(cursor: Cursor) -> str:
    return quote_text(cursor.take_kind(Kind.STRING))


def json_path(cursor: Cursor) -> str:
    """Emitted as UTF-8, since MySQL takes no path in a connection's `binary` character set."""
    cursor.accept("_UTF8MB4")
    return f"_utf8mb4{quoted_text(cursor)}"


def json_fallbacks(cursor: Cursor) -> str:
    """`NULL ON EMPTY`, `DEFAULT '0' ON ERROR` and their like."""
    spelling = ""
    while cursor.key in ("NULL", "ERROR", "DEFAULT"):
        response = cursor.take().key
        if response == "DEFAULT":
            is_number = cursor.current.kind in (Kind.INTEGER, Kind.DECIMAL)
            response += f" {cursor.take().text if is_number else quoted_text(cursor)}"
        cursor.expect("ON")
        spelling += f" {response} ON {cursor.one_of(('EMPTY', 'ERROR'))}"
    return spelling


def json_columns(cursor: Cursor) -> list[JsonColumn | str]:
    cursor.expect("COLUMNS")
    layout: list[JsonColumn | str] = []
    for items in cursor.listed(lambda: _json_column(cursor)):
        layout += [", " if layout else "COLUMNS (", *items]
    return [*layout, ")"]


def _json_column(cursor: Cursor) -> list[JsonColumn | str]:
    if cursor.key == "NESTED" and (cursor.ahead(1).key == "PATH" or cursor.ahead(1).kind is Kind.STRING):
        cursor.skip(1)
        cursor.expect("PATH")  # the manual calls it optional, but the server needs it
        return [f"NESTED PATH {json_path(cursor)} ", *json_columns(cursor)]
    name = cursor.short_name()
    if cursor.accept("FOR"):
        cursor.expect("ORDINALITY")
        return [JsonColumn(name, types.BIGINT, "FOR ORDINALITY")]
    if cursor.key not in _COLUMN_TYPES:
        raise misplaced(cursor)
    spelling = _type(cursor)
    definition = spelling + (f" COLLATE {collation(cursor)}" if cursor.accept("COLLATE") else "")
    definition += " EXISTS" if cursor.accept("EXISTS") else ""
    cursor.expect("PATH")
    return [
        JsonColumn(name, described_type(spelling), f"{definition} PATH {json_path(cursor)}{json_fallbacks(cursor)}")
    ]


def frame(cursor: Cursor, constant: Callable[[], Expr]) -> tuple[str, list[Expr]]:
    """A window's frame, with `{}` for each constant."""
    bounds: list[Expr] = []

    def bound() -> str:
        if cursor.accept("CURRENT"):
            cursor.expect("ROW")
            return "CURRENT ROW"
        distance = "UNBOUNDED"
        if not cursor.accept("UNBOUNDED"):
            is_interval = cursor.accept("INTERVAL")
            bounds.append(constant())
            distance = f"INTERVAL {{}} {cursor.one_of(keywords.UNITS)}" if is_interval else "{}"
        return f"{distance} {cursor.one_of(('PRECEDING', 'FOLLOWING'))}"

    spelling = cursor.take().key
    if cursor.accept("BETWEEN"):
        spelling += f" BETWEEN {bound()} {cursor.one_of(('AND',))}"
    return f"{spelling} {bound()}", bounds
