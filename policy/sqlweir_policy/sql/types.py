"""As much of a value's type as decides whether an expression can fail, warn or grow without bound."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import IntEnum, auto
from functools import lru_cache, reduce

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.sql.charsets import CODECS, charset_of
from sqlweir_policy.sql.scan import STRAY


class Family(IntEnum):
    """The order counts: a wider number comes later, and `< Family.JSON` means "a plain value"."""

    NULL = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    TEXT = auto()
    BINARY = auto()
    DATE = auto()  # with or without a time of day
    TIME = auto()
    JSON = auto()
    ROW = auto()
    OTHER = auto()


NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT)
STRINGS = (Family.TEXT, Family.BINARY)

# Stored text counts as this long whatever its declaration: the caller does not choose it.
STORED_LENGTH = 256
# The `size` of a date that may be zero, or at the edge of the calendar.
ANY_DATE = 1_000_000


class SqlType(Struct, frozen=True, cache_hash=True):
    """`size` bounds a number's digits before the point, and a string's characters.

    For a date, it bounds the years by which it may lie outside 1900 to 3001.
    """

    family: Family
    size: int = 0
    scale: int = 0
    unsigned: bool = False  # MySQL computes with it as UNSIGNED, where a negative result is an error
    natural: bool = False  # never negative
    nonzero: bool = False
    inexact: bool = False  # storing it changes it: a quotient loses digits, a mix of scales gains some
    collation: str | None = None  # of text that has a column's; None where it is not known, and may yield to another
    written: bool = False  # a string constant, which MySQL converts to another character set before it reads a row
    ascii: bool = False  # text that every character set can hold
    huge: bool = False  # it may be near max_allowed_packet
    spells: "SqlType | None" = None  # what this text converts to without a warning
    parts: "tuple[SqlType, ...]" = ()  # of a row


NULL = SqlType(Family.NULL)
BOOLEAN = SqlType(Family.INTEGER, 1, natural=True)
BIGINT = SqlType(Family.INTEGER, 20, unsigned=True)
DOUBLE = SqlType(Family.FLOAT, 309)
DATE = SqlType(Family.DATE, ANY_DATE)
VALID_DATE = SqlType(Family.DATE)
TIME = SqlType(Family.TIME)
JSON = SqlType(Family.JSON, STORED_LENGTH, huge=True)
OTHER = SqlType(Family.OTHER, STORED_LENGTH, huge=True)
BIT = SqlType(Family.OTHER, 20)  # a number in some places, and bytes in others

_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "mediumint": 8, "int": 10, "bigint": 20, "year": 4}
_FIXED = {
    "float": SqlType(Family.FLOAT, 39), "double": DOUBLE, "json": JSON, "bit": BIT,
    "date": DATE, "datetime": DATE, "timestamp": DATE, "time": TIME,
}  # fmt: skip
_STRING_TYPE = re.compile(r"enum|set|.*(?:char|text|binary|blob)")
_STRAY_BYTE = re.compile(f"[{STRAY}]")
_NUMBER_TEXT = re.compile(r"(-?)([0-9]{1,18}(?:\.[0-9]{1,18})?)")
_DATE_TEXT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?)?")
_TIME_TEXT = re.compile(r"[0-9]{1,2}:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]{1,6})?)?")


@lru_cache(maxsize=4096)
def column_type(column: ColumnSchema) -> SqlType:
    unsigned = column.column_type.endswith(("unsigned", "zerofill")) or column.data_type == "year"
    if digits := _INTEGER_DIGITS.get(column.data_type):
        return SqlType(Family.INTEGER, digits, unsigned=unsigned, natural=unsigned)
    if column.data_type == "decimal":
        scale = column.scale or 0
        return SqlType(Family.DECIMAL, (column.precision or 65) - scale, scale, unsigned=unsigned, natural=unsigned)
    if _STRING_TYPE.fullmatch(column.data_type):
        length = column.max_length or STORED_LENGTH
        family = Family.TEXT if column.collation else Family.BINARY
        return SqlType(family, min(length, STORED_LENGTH), collation=column.collation, huge=length > 65_535)
    return _FIXED.get(column.data_type, OTHER)


def number_type(digits: str) -> SqlType:
    """The type of an exact number, written without a sign."""
    whole, point, fraction = digits.partition(".")
    return _number_type(len(whole.lstrip("0")), len(fraction), bool(point), bool(digits.strip("0.")))


@lru_cache(maxsize=1024)
def _number_type(size: int, scale: int, has_point: bool, nonzero: bool) -> SqlType:
    if size + scale > 65:
        return OTHER
    if has_point or size > 20:
        return SqlType(Family.DECIMAL, size, scale, natural=True, nonzero=nonzero)
    return SqlType(Family.INTEGER, size, unsigned=size > 18, natural=True, nonzero=nonzero)


def text_type(text: str) -> SqlType:
    """The type of a string constant. Lengths are rounded up, so that like constants share a remembered review."""
    family = Family.BINARY if not text.isascii() and _STRAY_BYTE.search(text) else Family.TEXT
    spells = _spelled(text) if text[:1] <= "9" else None
    return _text_type(family, max(len(text) - 1, 31).bit_length(), text.isascii(), spells)


@lru_cache(maxsize=1024)
def _text_type(family: Family, size_bits: int, is_ascii: bool, spells: SqlType | None) -> SqlType:
    return SqlType(family, 1 << size_bits, written=True, ascii=is_ascii, spells=spells)


def _spelled(text: str) -> SqlType | None:
    if number := _NUMBER_TEXT.fullmatch(text):
        return replace(number_type(number[2]), natural=not number[1])
    if _DATE_TEXT.fullmatch(text):
        try:
            year = datetime.fromisoformat(text).year
        except ValueError:
            return None
        return VALID_DATE if 1900 <= year <= 3000 else DATE
    return TIME if _TIME_TEXT.fullmatch(text) else None


@lru_cache(maxsize=256)
def converts(source: SqlType, families: tuple[Family, ...]) -> bool:
    """Whether every value of the type becomes one of these families without a warning."""
    if source.spells and source.family not in families:
        source = source.spells
    return source.family is Family.NULL or source.family in families


@lru_cache(maxsize=256)
def comparable(left: SqlType, right: SqlType) -> bool:
    """Whether comparing the two can neither fail nor warn."""
    if left.family is Family.NULL or right.family is Family.NULL:
        return True
    if left.family is Family.ROW:
        return len(left.parts) == len(right.parts) and all(map(comparable, left.parts, right.parts))
    return not may_not_convert((left, right)) and any(
        converts(left, families) and converts(right, families) and (left.family in families or right.family in families)
        for families in (NUMBERS, STRINGS, (Family.DATE,), (Family.TIME,))
    )


def may_not_convert(sources: Iterable[SqlType]) -> bool:
    """Whether MySQL converts one of these strings to another's character set on each row, which can fail."""
    strings = [source for source in sources if source.family in STRINGS and not (source.written and source.ascii)]
    if len(strings) < 2:
        return False
    texts = [source for source in strings if source.family is Family.TEXT]
    if texts and len(texts) < len(strings):  # bytes are taken as they are, so even ASCII is no text in UTF-16
        is_ascii = all(source.ascii for source in strings if source.family is Family.BINARY)
        if not (is_ascii and all(text.written or charset_of(text.collation or "") in CODECS for text in texts)):
            return True
    if sum(not text.written for text in texts) < 2 or not any(map(_is_loose, texts)):
        return False
    # Loose text can meet a narrower character set anywhere, unless a column settles on one that holds everything.
    return {charset_of(text.collation) for text in texts if text.collation} != {"utf8mb4"}


def _is_loose(source: SqlType) -> bool:
    """Whether it is computed text beyond ASCII, in a character set that is not known."""
    return source.family in (Family.TEXT, Family.JSON) and not (source.collation or source.written or source.ascii)


def merged(types: Iterable[SqlType]) -> SqlType:
    """The type of a value that comes from any one of several, as in CASE, COALESCE and UNION."""
    result = reduce(_merge, types, NULL)
    return replace(result, written=False) if result.written else result  # a choice among constants is none itself


def _merge(left: SqlType, right: SqlType) -> SqlType:
    if left.family is Family.NULL or left == right:
        return right
    if right.family is Family.NULL:
        return left
    family, size = max(left.family, right.family), max(left.size, right.size)
    if left.family in NUMBERS and right.family in NUMBERS:
        return SqlType(
            family, size, max(left.scale, right.scale), left.unsigned or right.unsigned,
            left.natural and right.natural, left.nonzero and right.nonzero,
            inexact=left.inexact or right.inexact or left.scale != right.scale,
        )  # fmt: skip
    if left.family is right.family and family in (Family.DATE, Family.TIME, Family.JSON):
        return replace(left, size=size)
    size = max(length(left), length(right))
    if family >= Family.JSON or {left.family, right.family} == {Family.DATE, Family.TIME}:
        return replace(OTHER, size=size)
    return string_from((left, right), size)


def string_from(sources: Sequence[SqlType], size: int) -> SqlType:
    """The type of a string that is made of these values. It is OTHER where it could be either text or bytes."""
    families = {source.family for source in sources if not (source.written and source.family is Family.TEXT)}
    if Family.OTHER in families or (Family.BINARY in families and not families.isdisjoint((Family.TEXT, Family.JSON))):
        return replace(OTHER, size=size)
    collations = {source.collation for source in sources} - {None}
    return SqlType(
        Family.BINARY if Family.BINARY in families else Family.TEXT,
        size,
        collation=collations.pop() if len(collations) == 1 and not any(map(_is_loose, sources)) else None,
        ascii=all(
            source.ascii or source.family in (Family.NULL, *NUMBERS, Family.DATE, Family.TIME) for source in sources
        ),
        huge=any(source.huge for source in sources),
    )


def length(source: SqlType) -> int:
    """A bound on the value's characters, once it is a string."""
    if source.family in (Family.INTEGER, Family.DECIMAL):
        return source.size + source.scale + 2
    return 26 if source.family in (Family.FLOAT, Family.DATE, Family.TIME) else source.size
