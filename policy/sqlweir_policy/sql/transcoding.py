"""Refuses the text that would not reach MySQL as the client sent it.

Text travels as UTF-8, and MySQL converts it to the connection's character set. Asked directly, MySQL often keeps the
client's bytes, so it has answers for codes that no conversion gives back. The codecs read those as stray bytes.

A remembered review is reused for other strings. So a verdict here depends only on a string's type and `oddities`.
"""

import re
from functools import cache
from itertools import pairwise

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.charsets import CODECS, charset_of
from sqlweir_policy.sql.cursor import INTRODUCERS
from sqlweir_policy.sql.scan import STRAY, SUPPLEMENTARY, Kind, Lexeme

_BEYOND_ASCII = r"\x80-\U0010ffff"
_HAS_SUPPLEMENTARY = re.compile(f"[{SUPPLEMENTARY}]").search
# In these sets the second byte of a character can be that of a backslash.
_HIDING_BACKSLASHES = frozenset({"big5", "cp932", "gb18030", "gbk", "sjis"})
_MAY_BE_OUT_OF_STEP = re.compile(rf"[{STRAY}]|\\[{_BEYOND_ASCII}]").search
_MAY_HIDE_BACKSLASH = re.compile(rb"[\x80-\xff]\\").search


def oddities(text: str) -> tuple[bool, bool]:
    return "\\" in text, not text.isascii() and _HAS_SUPPLEMENTARY(text) is not None


def check_parameter(value: str, settings: Settings) -> None:
    _check(value, settings.client_charset, charset_of(settings.collation))


def check_strings(text: str, lexemes: list[Lexeme], settings: Settings) -> None:
    client, connection = settings.client_charset, charset_of(settings.collation)
    if client == "utf8mb4":
        return
    keeps_bytes = False  # the string has an introducer or an N, or continues one that has
    for before, lexeme in pairwise(lexemes):
        if lexeme.kind is not Kind.STRING and lexeme.kind is not Kind.NATIONAL_STRING:
            continue
        if client in _HIDING_BACKSLASHES:
            _check_escapes(text[lexeme.start : lexeme.end], client)
        continues = lexeme.kind is Kind.STRING and before.kind in (Kind.STRING, Kind.NATIONAL_STRING)
        keeps_bytes = keeps_bytes if continues else lexeme.kind is Kind.NATIONAL_STRING or before.key in INTRODUCERS
        if continues or not keeps_bytes:
            _check(lexeme.text, client, connection)
        if keeps_bytes and before.key not in INTRODUCERS:
            _check(lexeme.text, client, "binary")


def _check(value: str, client: str, connection: str) -> None:
    if (altered := _altered(client, connection)) and (found := altered.search(value)):
        if found[0] == "\\":
            raise _refusal("a backslash, which MySQL would turn into another code of sjis", "cp932 or utf8mb4")
        raise _refusal(f"bytes that would not reach MySQL unchanged from the character set {client}")


@cache
def _altered(client: str, connection: str) -> re.Pattern[str] | None:
    if client == "utf8mb4" or (client, connection) == ("binary", "utf8mb4"):
        return None
    if connection == "binary":
        return None if CODECS[client] == "utf-8" else re.compile(f"[{_BEYOND_ASCII}]")
    if client == "binary":
        characters = STRAY + SUPPLEMENTARY if connection == "utf8mb3" else _BEYOND_ASCII
    else:
        characters = STRAY + SUPPLEMENTARY * (client == "utf8mb3")
    backslash = r"\\" * (connection == "sjis" and client in ("sjis", "binary"))
    return re.compile(f"[{characters}{backslash}]")


def _check_escapes(written: str, client: str) -> None:
    """After a stray byte or an escaped one, MySQL may pair the bytes otherwise than the codec did."""
    if _MAY_BE_OUT_OF_STEP(written) and _MAY_HIDE_BACKSLASH(written.encode(CODECS[client], "surrogateescape")):
        raise _refusal(f"a backslash that could be half of a character of {client}")


def _refusal(problem: str, remedy: str = "utf8mb4") -> Refusal:
    advice = f"Connect with {remedy}, or send the bytes as X'...' or as a BLOB parameter."
    return Refusal(Reason.UNSUPPORTED, f"A string holds {problem}. {advice}")
