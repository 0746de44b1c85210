"""Each codec against MySQL's own table."""

import json

import pytest

from sqlweir_policy.sql.charsets import CODECS
from tests.support.database import rows

DOUBLE = ("big5", "gb2312", "gbk", "gb18030", "euckr", "sjis", "cp932", "ujis")
CONVERT = "SELECT code, CONVERT(CONVERT(UNHEX(code) USING {}) USING utf8mb4) FROM JSON_TABLE(%s, '$[*]' COLUMNS (code TEXT PATH '$')) codes"


def is_known_gap(charset, code, character):
    """A second code for the backslash would act as an escape, and ujis has an area of characters that users define."""
    return (character == "\\" and len(code) == 2) or (charset == "ujis" and code >= b"\xf5")


@pytest.mark.parametrize("charset", [name for name, codec in CODECS.items() if codec != "utf-8"])
def test_every_character_is_read_and_written_as_by_mysql(root, charset):
    codes = [*range(256), *(range(0x8140, 0xFF00) if charset in DOUBLE else ())]
    converted = rows(root, CONVERT.format(charset), [json.dumps([f"{code:02x}" for code in codes])])
    table = {bytes.fromhex(code): text for code, text in converted if len(text or "") == 1 and text not in "?\ufffd"}
    table = {code: character for code, character in table.items() if not is_known_gap(charset, code, character)}
    assert len(table) >= 127
    text = "".join(table.values())
    assert b"".join(table).decode(CODECS[charset]) == text
    assert [table[character.encode(CODECS[charset])] for character in text] == list(text)


def test_an_amended_codec_handles_faults_as_any_other():
    assert "😀\x81😀é".encode(CODECS["latin1"], "replace") == b"?\x81?\xe9"
    assert "№".encode(CODECS["cp866"], "replace") == b"?"
    sent = b"\xf9\xda\xff'\xf9"
    assert sent.decode(CODECS["big5"], "surrogateescape") == "恒\udcff'\udcf9"
    assert "恒\udcff'\udcf9".encode(CODECS["big5"], "surrogateescape") == sent
    with pytest.raises(UnicodeEncodeError):
        "東".encode(CODECS["latin1"])
