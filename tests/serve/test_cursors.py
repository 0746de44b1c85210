import struct

import pytest

from tests.operations import world
from tests.serve import shop
from tests.serve.raw import DEPRECATE_EOF, OK, Result, integer
from tests.support.proxy import serve

CURSOR_EXISTS, LAST_ROW_SENT = 0x40, 0x80
EVENTS = "SELECT id, note FROM events ORDER BY id"


def seen(reply):
    if not isinstance(reply, Result):
        return reply.code
    return len(reply.columns), reply.rows, reply.status & (CURSOR_EXISTS | LAST_ROW_SENT)


@pytest.mark.parametrize("flags", [0, DEPRECATE_EOF])
@pytest.mark.parametrize(
    ("sql", "counts"),
    [
        ("SELECT id, label FROM regions ORDER BY id", [2, 2, 1]),
        ("SELECT id, label FROM regions ORDER BY id", [0, 3, 1, 1]),
        ("SELECT id FROM regions WHERE label = 'none'", [5, 5]),
        (EVENTS, [1, 4000, 4500, 2**32 - 1]),
    ],
)
def test_a_cursor_is_fetched_as_from_mysql(connect, direct, flags, sql, counts):
    def conversation(client):
        statement = client.prepare(sql)
        replies = [client.fetch(statement, 1), client.open_cursor(statement), client.query("SELECT 1")]
        return [seen(reply) for reply in replies + [client.fetch(statement, count) for count in counts]]

    assert conversation(connect(flags=flags)) == conversation(direct(flags=flags))


@pytest.mark.parametrize("fetch_size", [1, 3, 100])
def test_connector_js_way_with_cursors_is_answered_as_by_mysql(connect, direct, fetch_size):
    """With `useCursorFetch` it fetches until it is told of the last row, and applies `setMaxRows` by a SET."""

    def conversation(client):
        statement, replies = client.prepare("SELECT id, note FROM events WHERE id <= ? ORDER BY id"), []
        for number, (limit, last) in enumerate([("DEFAULT", 6), ("DEFAULT", 0), (2, 7), ("DEFAULT", 7)]):
            assert client.query(f"SET SQL_SELECT_LIMIT={limit}") == OK
            replies.append(client.open_cursor(statement, integer(last), with_types=not number))
            while not replies[-1].status & LAST_ROW_SENT:
                replies.append(client.fetch(statement, fetch_size))
        replies += [client.open_cursor(statement, integer(9), with_types=False), client.fetch(statement, 1)]
        client.send(struct.pack("<BI", 0x19, statement.id))  # its reader has lost interest
        return [*map(seen, replies), seen(client.fetch(statement, 1))]

    assert conversation(connect(flags=DEPRECATE_EOF)) == conversation(direct(flags=DEPRECATE_EOF))


def test_cursors_stand_side_by_side_until_their_statement_moves_on(connect):
    client = connect()
    first, second = client.prepare("SELECT id FROM orders"), client.prepare("SHOW TABLES")
    for statement in (first, second):
        assert client.open_cursor(statement).status & CURSOR_EXISTS
    assert [len(client.fetch(statement, 1).rows) for statement in (first, second)] == [1, 1]
    assert len(client.execute(first).rows) == 2
    assert client.command(struct.pack("<BI", 0x1A, second.id)) == OK
    assert [client.fetch(statement, 1).code for statement in (first, second)] == [1421, 1421]


@pytest.mark.parametrize("user", ["few_rows", "few_bytes"])
def test_a_refusal_or_a_statement_without_a_result_opens_no_cursor(connect, user):
    client = connect(user)
    capped, setting = client.prepare(EVENTS), client.prepare("SET autocommit = 1")
    assert client.open_cursor(capped).reason == "limit"
    assert client.open_cursor(setting) == OK
    assert client.query("SELECT 1").cells == [[b"1"]]
    assert [client.fetch(statement, 1).code for statement in (capped, setting)] == [1421, 1421]


def test_a_cursor_is_bounded_and_ends_with_its_permission(connect, served_reader, tmp_path):
    with serve(tmp_path, shop.policy({"buffer_bytes": 1 << 20}), served_reader) as proxy:
        ana, gil = connect("ana", proxy), connect("gil", proxy)
        assert ana.open_cursor(ana.prepare(EVENTS)).reason == "busy"
        statements = {client: client.prepare(f"{EVENTS} LIMIT 4000") for client in (ana, gil)}
        for client, statement in [*statements.items()] * 3:  # each frees the room of the last
            assert client.open_cursor(statement).status & CURSOR_EXISTS
        assert world.command(tmp_path, "user", "revoke", "gil").returncode == 0
        assert gil.fetch(statements[gil], 1).reason == "access"
        assert len(ana.fetch(statements[ana], 1).rows) == 1
        with world.editing(proxy) as config:
            config["roles"]["ana"]["tables"]["served.events"]["public"] = ["id"]
        assert "policy has changed" in ana.fetch(statements[ana], 1).message
