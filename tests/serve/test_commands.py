"""Text queries and the protocol's other commands."""

import struct

import pytest

from tests.serve.raw import DEPRECATE_EOF, FULL, OK, SSL, integer, strings
from tests.serve.shop import KINDS
from tests.support.database import load

KEY_FLAGS = 0x4000 | 0x1000 | 0x2000 | 8 | 4 | 2


def described(definition):
    """A column's names and type, without the flags that tell of keys."""
    collation, width, kind, flags, decimals = struct.unpack("<HIBHBxx", definition[-12:])
    return *strings(definition[:-13]), collation, width, kind, flags & ~KEY_FLAGS, decimals


@pytest.mark.parametrize("flags", [0, DEPRECATE_EOF])
@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT {', '.join(KINDS)} FROM kinds ORDER BY id",
        "SELECT r.label AS `étiquette`, id + 1, NULL FROM regions r ORDER BY id",
        "SELECT id, note FROM events WHERE id < 3000 ORDER BY id",
        "SELECT id FROM events WHERE id < 0",
        "SELECT " + ", ".join(map(str, range(300))),
    ],
    ids=range(5),
)
def test_rows_and_columns_are_mysqls_own_in_both_protocols(connect, direct, flags, sql):
    ours, theirs = connect(flags=flags), direct(flags=flags)
    for ask in (lambda client: client.query(sql), lambda client: client.execute(client.prepare(sql))) * 2:
        got, expected = ask(ours), ask(theirs)
        assert got.rows == expected.rows
        assert list(map(described, got.columns)) == list(map(described, expected.columns))
        assert ours.ping() == OK


def test_one_statement_suits_clients_of_either_eof_style_in_any_order(connect):
    sql = "SELECT id FROM regions ORDER BY id"
    for flags in (0, DEPRECATE_EOF, DEPRECATE_EOF | SSL, 0):
        client = connect(flags=flags)
        assert client.query(sql).cells == [[b"1"], [b"2"], [b"3"]]
        assert client.execute(client.prepare(sql)).rows == [b"\0\0" + struct.pack("<i", n) for n in (1, 2, 3)]
        assert client.ping() == OK


def test_columns_tell_of_no_key_and_no_generated_name(connect):
    client = connect()
    sql = "SELECT c.id, name FROM customers c"
    for columns in (client.query(sql).columns, client.prepare(sql).columns):
        assert [strings(column[:-13]) for column in columns] == [
            [b"def", b"served", b"c", b"customers", name, name] for name in (b"id", b"name")
        ]
        assert not any(int.from_bytes(column[-5:-3], "little") & KEY_FLAGS for column in columns)


@pytest.mark.parametrize(("collation", "codec"), [(8, "cp1252"), (33, "utf-8"), (45, "utf-8"), (28, "gbk")])
def test_the_clients_character_set_holds_both_ways(connect, direct, collation, codec):
    sql = "SELECT label AS `é`, 'ü' FROM regions WHERE label IN ('nörth', '東') ORDER BY id".encode(codec, "replace")
    got, expected = connect(collation=collation).query(sql), direct(collation=collation).query(sql)
    assert got.rows
    assert got.rows == expected.rows
    assert list(map(described, got.columns)) == list(map(described, expected.columns))


def test_text_need_not_be_valid_in_its_character_set(connect):
    assert connect().query(b"SELECT id FROM kinds WHERE raw = '\\0\xff\\''").cells == [[b"1"]]


def test_a_refusal_leaves_the_connection_usable(connect):
    client = connect()
    for sql, code in [
        ("select $$", 1064),
        ("", 1064),
        ("SELECT 1; SELECT 2", 1064),
        ("SELECT secret FROM customers", 1054),
    ]:
        assert client.query(sql).code == code
        assert client.query("SHOW WARNINGS").cells[0][:2] == [b"Error", b"%d" % code]
        assert client.query("SELECT 1").cells == [[b"1"]]
    for unknown in (b"\x08", b"\x0a", b"\x12\0\0\0\0", b"\xf0", b"\x1b\x07\0"):
        assert client.command(unknown).code == 1047
    assert client.ping() == OK


def test_a_keyword_is_a_bare_name_only_where_this_mysql_takes_it_for_one(connect, direct):
    ours, theirs = connect(), direct()
    words = [word.decode() for (word,) in theirs.query("SELECT word FROM information_schema.keywords").cells]

    def rejected(client):
        return {word for word in words if hasattr(client.query(f"SELECT 1 AS {word}"), "code")}

    assert rejected(ours) == rejected(theirs) > {"CUBE", "SELECT"}
    assert "put it in backticks" in ours.query("SELECT id AS cube FROM regions").message
    assert ours.query("SELECT r.cube FROM (SELECT 1 AS `cube`) r").cells == [[b"1"]]


def test_a_malformed_command_gets_mysqls_error_and_leaves_the_connection_usable(proxy, connect, direct):
    execution = b"\x17\1\0\0\0\0\1\0\0\0\0\1\x08\0" + bytes(8)
    whole = (
        execution,
        b"\x17\2\0\0\0\0\1\0\0\0",
        b"\x18\1\0\0\0\0\0",
        b"\x19\1\0\0\0",
        b"\x1a\1\0\0\0",
        b"\x1b\0\0",
        b"\x1c\1\0\0\0\1\0\0\0",
    )
    commands = [command[:size] for command in whole for size in range(len(command))]
    commands += [execution[:11] + b"\0", execution[:12] + b"\x30\0\1a"]  # without types, and with an unknown one

    def codes(client):
        assert [client.prepare(sql).id for sql in ("SELECT ?", "SELECT 1")] == [1, 2]
        found = {command: client.command(command).code for command in commands}
        assert client.command(execution).rows == [bytes(10)]
        return found

    client = connect()
    assert codes(client) == codes(direct())
    assert sum(record["verdict"] == "refused" for record in proxy.audit(client.id)) == len(commands)


def test_pipelined_commands_are_answered_in_order(connect):
    client = connect()
    commands = [b"\x03SET autocommit = 1", b"\x03SELECT 1", b"\x03SELECT nothing", b"\x0e", b"\x03SELECT 2"] * 20
    client.socket.sendall(b"".join(struct.pack("<I", len(command)) + command for command in commands))
    answers = []
    for _ in commands:
        client.sequence = 1
        answer = client.reply()
        answers.append(getattr(answer, "cells", None) or getattr(answer, "code", answer))
    assert answers == [OK, [[b"1"]], 1054, OK, [[b"2"]]] * 20


def test_drivers_start_up_statements(connect):
    client = connect()
    assert client.query("SET autocommit=1, NAMES utf8mb4;") == client.query("SET character_set_results = NULL") == OK
    assert client.query("SELECT label FROM regions WHERE id = 2").cells == [["東".encode()]]
    assert client.query("SET sql_mode='ANSI_QUOTES'") == OK
    assert client.query('SELECT "secret" FROM customers').code == 1054


def test_settings_never_cross_clients_through_the_pool(connect, narrow):
    east, west = connect(server=narrow), connect(server=narrow, collation=8)
    assert east.execute(east.prepare("SET time_zone = ?"), (254, b"\x06+05:00")) == OK
    assert west.query("SET time_zone = '+00:00', sql_mode = ''") == OK
    sql = "SELECT CONCAT(HOUR(FROM_UNIXTIME(0)), label) FROM regions WHERE id = 1"
    statements = {east: east.prepare(sql), west: west.prepare(sql)}
    for client, expected in [(east, "5nörth".encode()), (west, "0nörth".encode("latin1"))] * 3:
        assert client.query(sql).cells == [[expected]]
        assert client.execute(statements[client]).rows[0].endswith(expected)


def test_a_time_zone_that_the_database_lacks_is_refused_and_not_kept(connect, narrow):
    client = connect(server=narrow)
    assert client.query("SET time_zone = '+01:00'") == OK
    assert client.query("SET time_zone = 'Nowhere/Town'").code == 1298
    assert client.query("SELECT HOUR(FROM_UNIXTIME(0))").cells == [[b"1"]]


def test_a_reset_restores_the_defaults_and_keeps_the_tenant(connect):
    client = connect()
    statement = client.prepare("SELECT ?")
    assert client.query("SET time_zone = '+05:00', autocommit = 0") == client.command(b"\x1f") == OK
    assert client.prepare("SELECT 2").id != statement.id
    assert client.execute(statement, integer(1)).code == 1243
    answer = client.query("SELECT COUNT(*), @@time_zone FROM orders")
    assert (answer.cells, answer.status) == ([[b"2", b"SYSTEM"]], 2)


@pytest.mark.parametrize("flags", [0, DEPRECATE_EOF])
def test_a_field_list_has_the_visible_columns(connect, direct, flags):
    def listed(client, table):
        client.send(b"\x04" + table + b"\0")
        return client.rest_of_list()

    client = connect(flags=flags)
    assert [cells[4] for cells in listed(client, b"customers").cells] == [b"id", b"name"]
    assert listed(client, b"regions").cells[1][7] == listed(direct(flags=flags), b"regions").cells[1][7] == b"none"
    assert listed(client, b"nope").code == 1146


@pytest.mark.parametrize("flags", [0, DEPRECATE_EOF])
def test_statistics_and_options(connect, flags):
    client = connect(flags=flags)
    client.send(b"\x09")
    assert client.read().startswith(b"Uptime: ")
    client.send(b"\x1b\0\0")
    assert client.rest_of_list().rows == []
    assert client.query("SELECT 1; SELECT 2").reason == "unsupported"


def test_a_callers_explain_gives_the_verdict_without_the_plan(connect):
    client = connect("frugal")
    assert client.query("EXPLAIN SELECT id FROM orders").cells == [[b"allowed", None]]
    ((verdict, message),) = client.query("EXPLAIN SELECT COUNT(*) FROM events a JOIN events b ON a.note < b.note").cells
    assert (verdict, message[:6]) == (b"refused", b"[plan]")
    assert client.query("EXPLAIN SELECT secret FROM customers").code == 1054
    assert (
        b"allowed" in client.execute(client.prepare("EXPLAIN SELECT id FROM orders WHERE id = ?"), integer(10)).rows[0]
    )


@pytest.mark.parametrize("size", [1 << 23, FULL - 1, FULL, 1 << 24, (1 << 25) + 1, 3 * FULL])
def test_a_statement_over_the_limit_gets_one_error(connect, size):
    client = connect()
    # Each fragment but the first would be a valid command by itself.
    sql = (b"SELECT '".ljust(FULL - 1, b"x") + b"\x03SELECT 7 -- ".ljust(FULL, b"x") * 2)[: size - 1]
    assert client.query(sql).reason == "limit"
    assert client.query("SELECT 1").cells == [[b"1"]]


@pytest.mark.parametrize("size", [1 << 23, FULL - 1, FULL, 1 << 24])
def test_long_rows_arrive_intact_within_the_caps(mysql, connect, size):
    load(mysql, f"REPLACE INTO served.files VALUES (1, REPEAT(X'FE', {size - 4})), (2, 'after')")
    sql = "SELECT content FROM files WHERE id IN (1, 2)"
    for flags in (SSL, DEPRECATE_EOF):
        client = connect(flags=flags)
        first, second = client.query(sql).rows
        assert (len(first), first.count(b"\xfe", 4), second) == (size, size - 4, b"\x05after")
        assert client.ping() == OK
    for user in ("few_bytes", "short_values"):
        client = connect(user)
        assert client.query(sql).reason == "limit"
        assert client.ping() == OK


@pytest.mark.parametrize("name", ["x" * 900, "東" * 300, "a" + "東" * 300], ids=["ascii", "wide", "shifted"])
def test_a_long_refusal_fits_the_buffer_of_mysqls_client_library(connect, name):
    message = connect().query(f"SELECT `{name}` FROM regions").message
    assert len(message.encode()) < 512 and "\ufffd" not in message
    assert message.startswith("[unknown_column]") and message.endswith("label.")
