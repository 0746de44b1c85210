"""Reads the commonest wrapper by a pattern, for `verify.py`. To parse it would take a fifth of a first review.

It reads one table, tests at most one column for one simple value, and selects at most an owner's key and a flag. The
pattern admits no other text, and what it does not match is parsed.
"""

import re

from msgspec import Struct

_COLUMN = r"_b\d+\.`[^`]+`"
PLAIN_WRAPPER = re.compile(
    rf"""\(SELECT\ (?:1|(?P<key_alias>_b\d+)\.`(?P<key>[^`]+)`\ AS\ _key)
    (?:,\ \(\((?P<flag>\({_COLUMN}\ =\ .{{1,400}}?)\)\ IS\ TRUE\)\ AS\ _ok)?
    \ FROM\ `(?P<database>[^`]+)`\.`(?P<table>[^`]+)`\ AS\ (?P<alias>_b\d+)
    (?:\ WHERE\ (?P<tests>
        \((?P=alias)\.`(?P<column>[^`]+)`\ =\ (?P<converted>\(CONVERT\()?
            (?P<value>(?P<number>\d{{1,20}})|_utf8mb4'(?P<text>[\w\ .@:-]*)')
            (?(converted)\ USING\ \w+\)\ COLLATE\ \w+\))\)
        (?P<exact>\ AND\ \(\(CONVERT\((?P=alias)\.`(?P=column)`\ USING\ utf8mb4\)\ COLLATE\ utf8mb4_0900_bin\)
            \ =\ (?P=value)\))?
    )(?:\ AND\ \(TRUE(?:\ OR\ {_COLUMN}\ COLLATE\ \w+_bin)+\))?)?\)""",
    re.VERBOSE | re.ASCII,
)


class PlainWrapper(Struct):
    database: str
    table: str
    alias: str
    key: str | None  # the column that it passes on
    tested: str | None
    value: int | str | None
    exact: bool  # the value is compared a second time, without the column's collation


def plain_wrapper(match: re.Match[str] | None) -> PlainWrapper | None:
    if not match or match["flag"] not in (None, match["tests"]) or match["key_alias"] not in (None, match["alias"]):
        return None
    database, table, alias, key, tested = match.group("database", "table", "alias", "key", "column")
    value = int(match["number"]) if match["number"] else match["text"]
    return PlainWrapper(database, table, alias, key, tested, value, bool(match["exact"]))
