"""What a client can send only as raw bytes gets MySQL's own answer, or a refusal."""

import struct

import pytest

from tests.serve.raw import OK, Result, counted, integer, strings, text

UNSIGNED = 0x8000
MOMENT = counted(b"\xe8\x07\x02\x1d\x01\x02\x03\x04\0\0\0")


def seen(answer):
    """The rows, with each column's label, type and signedness; or an error's code."""
    if not isinstance(answer, Result):
        return getattr(answer, "code", answer)
    return [(strings(column[:-13])[4], column[-6], column[-5] & 32) for column in answer.columns], answer.rows


@pytest.fixture
def both(connect, direct):
    return connect(), direct()


def unsigned(number):
    return 8 | UNSIGNED, struct.pack("<Q", number)


@pytest.mark.parametrize(
    "sql",
    ["SELECT ?", "SELECT ? - 2", "SELECT COALESCE(?, id), JSON_ARRAY(1, 2) FROM kinds", "SELECT id FROM kinds LIMIT ?"],
)
def test_an_integer_keeps_its_signedness(both, sql):
    narrow = [(kind | flag, b"\1".ljust(width, b"\0")) for kind, width in ((1, 1), (2, 2), (3, 4)) for flag in (0, UNSIGNED)]  # fmt: skip
    for parameter in [integer(1), unsigned(1), integer(0), unsigned(0), unsigned(7), unsigned(2**64 - 1), *narrow]:
        ours, theirs = (seen(client.execute(client.prepare(sql), parameter)) for client in both)
        assert ours == theirs, parameter


@pytest.mark.parametrize(
    "parameter",
    [
        *[(4, struct.pack("<f", 0.1)), (7, MOMENT), (10, MOMENT), (0, counted(b"1.50")), (246, counted(b"1e2"))],
        *[(kind, counted(b"1")) for kind in (15, 245, 249, 16, 247, 248, 255)],
        *[(9, bytes(4)), (13, bytes(2)), (13, None), (8 | UNSIGNED, None)],
    ],
)
def test_other_types_of_parameter_give_mysqls_values_types_and_errors(both, parameter):
    for sql in ("SELECT ?", "SELECT ? - 2", "SELECT CONCAT(?)"):
        ours, theirs = (seen(client.execute(client.prepare(sql), parameter)) for client in both)
        assert ours == theirs, sql


def test_only_a_string_can_come_in_pieces(both):
    for client in both:
        statement = client.prepare("SELECT ?")
        client.send_long_data(statement, 0, b"1")
        assert client.execute(statement, (8, b"")).code in (1210, 1835)


def test_an_unsigned_difference_fails_only_on_visible_rows(connect):
    """The other tenant's orders have ids from 20."""
    client = connect()
    statement = client.prepare("SELECT id FROM orders WHERE ? - id > 4")
    assert len(client.execute(statement, integer(15)).rows) == len(client.execute(statement, unsigned(15)).rows) == 1
    assert client.execute(statement, unsigned(10)).code == 1690


def test_a_command_takes_an_unsigned_parameter(connect):
    client = connect()
    assert client.execute(client.prepare("SET sql_select_limit = ?"), unsigned(1)) == OK
    assert len(client.query("SELECT id FROM regions").rows) == 1


@pytest.mark.parametrize(
    ("names", "kept", "refused"),
    [
        ("utf8mb4", [b"\xff", b"a\xc3", "😀".encode()], []),
        ("binary", [b"\xff", "é".encode()], []),
        ("utf8mb3", ["é".encode(), b"\\\\"], [b"\xff", "😀".encode()]),
        ("ascii", [b"a"], [b"\xe9", "é".encode()]),
        ("latin1", [b"\xe9", b"\x81"], []),
        ("cp1251", [b"\xe9"], [b"\x98"]),
        ("greek", [b"\xe9"], [b"\xa4"]),
        ("big5", [b"\xa4\x51", b"\xb3\x5c"], [b"\xa2\xcc", b"\xa1\x5a"]),
        ("sjis", [b"a", b"\x95\x5c"], [b"\x81\x5f", b"\\\\", b"\x85\x40"]),
        ("cp932", [b"\xfb\xfc", b"\xfa\x5c", b"\x81\x5f", b"\\\\"], [b"\xed\x40", b"\x87\x90", b"\xa0"]),
        ("ujis", [b"\xa4\xa2", b"\\\\"], [b"\xa1\xc0", b"\xf5\xa1", b"\x8f\xa2\xb7"]),
        ("latin1, character_set_connection = binary", [b"a"], [b"\xe9"]),
        ("binary, character_set_connection = latin1", [b"a"], ["é".encode()]),
        ("latin1, character_set_connection = utf8mb4", [b"\xe9"], []),
    ],
)
def test_a_string_keeps_its_bytes_or_is_refused(both, names, kept, refused):
    """Those that are kept come first, so that their reviews are remembered."""
    assert [client.query(f"SET NAMES {names}") for client in both] == [OK, OK]
    for data in kept + refused:
        literals = [client.query(b"SELECT HEX('%b') x" % data) for client in both]
        parameters = [client.execute(client.prepare("SELECT HEX(?)"), text(data)) for client in both]
        for ours, theirs in (literals, parameters):
            assert ours.rows == theirs.rows if data in kept else "A string holds" in ours.message, data
        ours, theirs = (client.query(b"SELECT HEX(_binary'%b') x" % data) for client in both)
        assert ours.rows == theirs.rows, data


@pytest.mark.parametrize(
    ("names", "sql"),
    [
        ("sjis", b"SELECT HEX(_binary'\x85\\n') x"),
        ("gbk", b"SELECT HEX(_binary'\\\x81\\n') x"),
        ("latin1", b"SELECT HEX(N'\xe9') x"),
        ("latin1", b"SELECT HEX(N'a' '\xe9') x"),
        ("utf8mb4", b"SELECT 1 `\xff`"),
        ("utf8mb4", b"SELECT _utf16'ab'"),
        ("utf8mb4", b"SELECT _latin1'\xe9' 'cd'"),
    ],
)
def test_bytes_that_mysql_would_read_otherwise_are_refused(both, names, sql):
    assert [client.query(f"SET NAMES {names}") for client in both] == [OK, OK]
    ours, theirs = (client.query(sql) for client in both)
    assert theirs.rows
    assert ours.reason in ("unsupported", "syntax")


@pytest.mark.parametrize(
    "sql",
    [
        *[b"/* a */", b"-- a", b"#", b"--", b" /* a */ # b\n ; ", b"/* a */\0", b"# a\0b", b"/* a */;/* b */", b"/* a"],
        *[b"SELECT 1+1\0", b"SELECT 1;\0", b"SELECT 1 \0 ;", b"SELECT 1 -- a\0", b"COMMIT\0", b"SELECT 1\0\0"],
        *[b"SELECT 1\0 x", b"SELECT 1 --;", b"SELECT 1;;", b"SELECT 1;;-- a", b"/* a */ COMMIT"],
        *[b"SELECT 'a\xffb', 1 'a\xffb'", "SELECT N'😀'".encode(), b"SET time_zone = '+:1'", b"SET time_zone = '+:01'"],
        "SET sql_mode = '\u0131gnore_space'".encode(),
    ],
)
def test_the_edges_of_a_statement_are_read_as_by_mysql(both, sql):
    ours, theirs = (seen(client.query(sql)) for client in both)
    assert ours == theirs


def test_a_comment_alone_cannot_be_prepared_or_hide_a_statement(both):
    assert [client.prepare("/* a */").code for client in both] == [1295, 1295]
    assert both[0].query("/*!80000 SELECT 1 */").reason == "unsupported"


@pytest.mark.parametrize(
    "sql", ["WITH {0} AS (SELECT 1) TABLE {0}", "SELECT 1 FROM JSON_TABLE('[1]', '$' COLUMNS ({0} INT PATH '$')) j"]
)
def test_a_name_has_at_most_64_characters(both, sql):
    for length in (64, 65):
        assert [isinstance(client.query(sql.format("a" * length)), Result) for client in both] == [length == 64] * 2


def test_the_process_list_has_mysqls_columns(both):
    for sql in ("SHOW PROCESSLIST", "SHOW FULL PROCESSLIST"):
        ours, theirs = (seen(client.query(sql))[0] for client in both)
        assert ours == theirs


@pytest.mark.parametrize("operator", ["=", "<", ">", "<=", ">=", "<>", "!=", "<=>", "<<", ">>", "= "])
def test_a_negation_right_after_an_operator_is_read_as_mysql_reads_it(both, operator):
    ours, theirs = (seen(client.query(f"SELECT 1{operator}!1")) for client in both)
    assert ours == theirs


@pytest.mark.parametrize("before", ["~", "-", "+", "!", "BINARY", "NOT", "1 -", "1 ^", "1 AND", "1 BETWEEN 0 AND"])
def test_not_stands_only_where_mysql_lets_it(both, before):
    ours, theirs = (seen(client.query(f"SELECT {before} NOT 1")) for client in both)
    assert ours == theirs


def test_a_binary_strings_label_starts_at_its_first_printable_byte(both):
    ours, theirs = (seen(client.query("SELECT _binary' é', _binary'é a', _binary' é é b'")) for client in both)
    assert ours == theirs


def test_a_dollar_quote_is_refused_whatever_its_tag(connect):
    assert [connect().query(f"SELECT 1 ${tag}$").reason for tag in ("", "a", "é")] == ["syntax"] * 3
