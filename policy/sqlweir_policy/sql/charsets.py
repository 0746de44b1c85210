"""MySQL's character sets and collations, as closed tables."""

import re

from sqlweir_policy.sql.encodings import amended, without

# Windows and MySQL write IBM's characters with these codes, and Python with their twins in NEC's rows.
_IBM_CODES = (
    code.to_bytes(2)
    for code in (*range(0xFA40, 0xFA4A), 0xFA55, 0xFA56, 0xFA57, *range(0xFA5C, 0xFC4C))
    if 0x40 <= code & 0xFF <= 0xFC and code & 0xFF != 0x7F
)

# The sets that a client may write in, with Python's codec for each.
CODECS = {
    "utf8mb4": "utf-8", "utf8mb3": "utf-8", "utf8": "utf-8", "binary": "utf-8", "ascii": "ascii",
    "latin2": "iso8859-2", "latin5": "iso8859-9", "latin7": "iso8859-13", "koi8r": "koi8-r", "tis620": "tis-620",
    "cp850": "cp850", "cp852": "cp852", "cp1250": "cp1250", "cp1251": "cp1251",
    "cp1257": "cp1257", "macroman": "mac-roman", "macce": "mac-latin2",
    "gb2312": "gb2312", "gbk": "gbk", "euckr": "cp949",
    "sjis": amended("shift_jis", {}, lacking="\uff3c"),
    "ujis": amended("euc_jp", {}, lacking="\uff3c"),
    "cp932": amended(
        "cp932", {code: code.decode("cp932") for code in _IBM_CODES} | without(b"\x80\xa0\xfd\xfe\xff"), lacking=""
    ),
    "cp1256": amended("cp1256", without(b"\x8a\x8f\x98\x9a\x9f\xaa\xc0\xff")),
    "latin1": amended("cp1252", {bytes([byte]): chr(byte) for byte in (0x81, 0x8D, 0x8F, 0x90, 0x9D)}),
    "greek": amended("iso8859_7", {b"\xa1": "\u02bd", b"\xa2": "\u02bc"} | without(b"\xa4\xa5\xaa")),
    "hebrew": amended("iso8859_8", {b"\xaf": "\u203e"}),
    "koi8u": amended("koi8_u", {b"\x95": "\u2022"}),
    "cp866": amended("cp866", {b"\xfc": "\u207f", b"\xfd": "\xb2"}),
    "gb18030": amended("gb18030", {b"\xa8\xbc": "\u1e3f"}),
    "big5": amended(
        "big5",
        {bytes([0xF9, last]): each for last, each in enumerate("碁銹裏墻恒粧嫺", 0xD6)},
        lacking="\u2574\uffe3\u02cd",
    ),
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
