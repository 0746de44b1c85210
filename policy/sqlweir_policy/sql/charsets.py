"""MySQL's character sets and collations, as closed tables."""

import codecs
import re

# MySQL's latin1 is cp1252, with the five unassigned bytes standing for themselves.
_LATIN1 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_LATIN1_BYTES = codecs.charmap_build(_LATIN1)
_LATIN1_CODEC = codecs.CodecInfo(
    lambda input, errors=None: codecs.charmap_encode(input, errors, _LATIN1_BYTES),
    lambda input, errors=None: codecs.charmap_decode(input, errors, _LATIN1),
    name="mysql_latin1",
)
codecs.register(lambda name: _LATIN1_CODEC if name == _LATIN1_CODEC.name else None)

# The sets that a client may write in, with Python's codec for each.
CODECS = {
    "utf8mb4": "utf-8", "utf8mb3": "utf-8", "utf8": "utf-8", "binary": "utf-8", "ascii": "ascii",
    "latin1": "mysql_latin1", "latin2": "iso8859-2", "latin5": "iso8859-9", "latin7": "iso8859-13",
    "greek": "iso8859-7", "hebrew": "iso8859-8", "koi8r": "koi8-r", "koi8u": "koi8-u", "tis620": "tis-620",
    "cp850": "cp850", "cp852": "cp852", "cp866": "cp866", "cp1250": "cp1250", "cp1251": "cp1251",
    "cp1256": "cp1256", "cp1257": "cp1257", "macroman": "mac-roman", "macce": "mac-latin2",
    "big5": "big5", "gb2312": "gb2312", "gbk": "gbk", "gb18030": "gb18030", "euckr": "cp949",
    "sjis": "shift_jis", "cp932": "cp932", "ujis": "euc_jp",
}  # fmt: skip
CHARSETS = frozenset(CODECS) | {
    "armscii8", "dec8", "eucjpms", "geostd8", "hp8", "keybcs2", "swe7", "ucs2", "utf16", "utf16le", "utf32",
}  # fmt: skip

_COLLATION_SUFFIX = re.compile(r"(?:[a-z0-9]{1,12}_){0,5}(?:ci|cs|ks|bin)")


def charset_of(collation: str) -> str:
    charset = collation.lower().partition("_")[0]
    return "utf8mb3" if charset == "utf8" else charset


def is_collation(name: str) -> bool:
    """Whether the name has a collation's form. Each MySQL version has its own list, and rejects the rest itself."""
    charset, _, suffix = name.lower().partition("_")
    return name.lower() == "binary" or (charset in CHARSETS and _COLLATION_SUFFIX.fullmatch(suffix) is not None)
