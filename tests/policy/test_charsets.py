"""Each codec against MySQL's own table."""

import json

import pytest

from sqlweir_policy.sql.charsets import CODECS
from tests.support.database import rows

DOUBLE = ("big5", "gb2312", "gbk", "gb18030", "euckr", "sjis", "cp932", "ujis")
CONVERT = "SELECT code, CONVERT(CONVERT(UNHEX(code) USING {}) USING utf8mb4) FROM JSON_TABLE(%s, '$[*]' COLUMNS (code TEXT PATH '$')) codes"


def is_known_gap(charset, code, character):
    """A second code for the backslash would act as an escape, and ujis has an area of characters that users define.

    These are read as stray bytes, and so refused in a string.
    """
    return (character == "\\" and len(code) == 2) or (charset == "ujis" and code >= b"\xf5")


@pytest.mark.parametrize("charset", [name for name, codec in CODECS.items() if codec != "utf-8"])
def test_every_character_is_read_and_written_as_by_mysql(root, charset):
    codes = [*range(256), *(range(0x8140, 0xFF00) if charset in DOUBLE else ())]
    converted = rows(root, CONVERT.format(charset), [json.dumps([f"{code:02x}" for code in codes])])
    table = {bytes.fromhex(code): text for code, text in converted if len(text or "") == 1 and text not in "?\ufffd"}
    table = {code: character for code, character in table.items() if not is_known_gap(charset, code, character)}
    assert len(table) >= 127
    twins = {code for code in table if charset in ("cp932", "big5") and table[code].encode(CODECS[charset]) != code}
    assert {table.pop(code) for code in twins} <= set(table.values())
    text = "".join(table.values())
    assert b"".join(table).decode(CODECS[charset]) == text
    assert [table[character.encode(CODECS[charset])] for character in text] == list(text)


@pytest.mark.parametrize("charset", [name for name, codec in CODECS.items() if codec != "utf-8"])
def test_a_code_is_read_as_a_character_only_if_mysql_converts_that_back_to_it(root, charset):
    codes = [*range(256), *(range(0x8140, 0xFF00) if charset in DOUBLE else ())]
    codes += range(0x8FA1A1, 0x8FFF00) if charset == "ujis" else ()
    read = {
        code: code.decode(CODECS[charset], "surrogateescape") for code in (bytes.fromhex(f"{n:02x}") for n in codes)
    }
    assert [text.encode(CODECS[charset], "surrogateescape") for text in read.values()] == list(read)
    table = {code: text for code, text in read.items() if len(text) == 1 and not "\udc80" <= text <= "\udcff"}
    if charset == "sjis":
        del table[b"\\"]  # review refuses it
    assert rows(root, f"SELECT CAST(CONVERT(%s USING {charset}) AS BINARY)", ["".join(table.values())]) == [
        (b"".join(table),)
    ]


def test_an_amended_codec_handles_faults_as_any_other():
    assert "😀\x81😀é".encode(CODECS["latin1"], "replace") == b"?\x81?\xe9"
    assert "№".encode(CODECS["cp866"], "replace") == b"?"
    sent = b"\xf9\xda\xff'\xf9"
    assert sent.decode(CODECS["big5"], "surrogateescape") == "恒\udcff'\udcf9"
    assert "恒\udcff'\udcf9".encode(CODECS["big5"], "surrogateescape") == sent
    with pytest.raises(UnicodeEncodeError):
        "東".encode(CODECS["latin1"])
