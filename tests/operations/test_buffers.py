"""What clients make the proxy hold has a total, of which no tenant takes it all."""

import socket
import struct
from base64 import b64encode
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqlweir_proxy.buffers import FREE_BYTES, Buffers, Holding
from tests.operations.world import COUNT, policy, send
from tests.serve.raw import OK, text
from tests.support.database import wait_for
from tests.support.proxy import PASSWORD, serve

LIMIT = 1 << 20
LARGE = 700_000  # over the half that one tenant may fill
LONG_ROW = "SELECT " + ", ".join(["LPAD('', 65000, 'x')"] * 125)  # more than the kernel takes
PADDED = f"{COUNT} /* {'x' * 100_000} */"


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, LARGE))))
def test_the_total_is_bounded_and_nothing_is_kept(steps):
    buffers = Buffers(LIMIT)
    holdings = [Holding(buffers, f"lane {number % 3}") for number in range(6)]
    for number, size in steps:
        is_modest = size <= max(FREE_BYTES, holdings[number].size)
        assert holdings[number].resize(size) or not is_modest
        assert buffers.total == sum(max(each.size - FREE_BYTES, 0) for each in holdings) < LIMIT + LARGE
    for holding in holdings:
        holding.close()
    assert (buffers.total, buffers.held) == (0, {})


@pytest.fixture(scope="module")
def proxy(running_reader, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("buffers"), policy({"buffer_bytes": LIMIT}), running_reader) as started:
        yield started
    assert "internal error" not in started.log()


def unfinished_command(client):
    client.socket.sendall(LARGE.to_bytes(3, "little") + b"\0\x03")
    return lambda: client.socket.shutdown(socket.SHUT_RDWR)


def prepared_text(client):
    statement, *others = (client.prepare(f"SELECT 1 /* {'x' * 60_000} */") for _ in range(12))
    assert others[-1].reason == "busy"
    return lambda: client.send(b"\x19" + statement.id.to_bytes(4, "little"))


def long_data(client):
    statement = client.prepare("SELECT LENGTH(?)")
    for _ in range(20):
        client.send_long_data(statement, 0, b"x" * 50_000)

    def use():
        assert client.execute(statement, (254, b"")).reason == "busy"
        assert client.execute(statement, text(b"x")).rows

    return use


def savepoints(client):
    assert client.query("BEGIN") == OK
    replies = (client.query(f"SAVEPOINT s{number}") for number in range(10_000))
    assert next(reply for reply in replies if reply != OK).reason == "busy"
    return lambda: client.query("ROLLBACK")


@pytest.mark.parametrize("hoard", [unfinished_command, prepared_text, long_data, savepoints])
def test_a_tenant_that_holds_its_share_can_send_only_short_commands(proxy, connect, hoard):
    colleague = connect(proxy, "bo")
    wait_for(lambda: hasattr(colleague.query(PADDED), "rows"))
    let_go = hoard(connect(proxy, "ana"))
    wait_for(lambda: getattr(colleague.query(PADDED), "reason", None) == "busy")
    assert colleague.query(b"x" * (17 << 20)).reason == "busy"
    assert (colleague.query(COUNT).cells, connect(proxy, "gil").query(PADDED).cells) == ([[b"2"]], [[b"1"]])
    let_go()
    wait_for(lambda: hasattr(colleague.query(PADDED), "rows"))


@pytest.mark.parametrize("sql", [LONG_ROW, f"{LONG_ROW} FROM orders"], ids=["at its end", "while it streams"])
def test_a_long_row_that_finds_no_room_is_refused(proxy, connect, sql):
    hoarder, colleague = connect(proxy, "ana"), connect(proxy, "bo")
    wait_for(lambda: hasattr(colleague.query(PADDED), "rows"))
    send(hoarder, sql)
    wait_for(lambda: getattr(colleague.query(PADDED), "reason", None) == "busy")
    assert colleague.query(sql).reason == proxy.audit(colleague.id)[-1]["reason"] == "busy"
    assert colleague.query(COUNT).cells == [[b"2"]]
    assert len(hoarder.reply().cells[0]) == 125
    wait_for(lambda: hasattr(colleague.query(sql), "rows"))


def test_a_reply_that_has_begun_without_room_is_not_kept_for_a_client_that_does_not_read(proxy, connect):
    deaf, colleague = connect(proxy, "gil"), connect(proxy, "gil")
    statement = deaf.prepare(LONG_ROW)
    wait_for(lambda: hasattr(deaf.open_cursor(statement), "rows"))
    deaf.send(struct.pack("<BII", 0x1C, statement.id, 1))
    wait_for(lambda: len(colleague.query("SHOW PROCESSLIST").rows) == 1, seconds=30)


def test_an_answered_command_holds_nothing(proxy, connect):
    for user in ("ana", "bo", "ana"):
        client = connect(proxy, user)
        wait_for(lambda client=client: hasattr(client.query(f"{COUNT} /* {'x' * LARGE} */"), "rows"))


@pytest.mark.parametrize("body", [b" " * LARGE, b'{"sql": "SELECT REPEAT(note, 20) FROM events"}'], ids=["in", "out"])
def test_unfinished_requests_and_unread_answers_count(proxy, body):
    def status(user, sql):
        return stack.enter_context(proxy.http(user)).post("/v1/query", json={"sql": sql}).status_code

    login, length = b64encode(f"ana:{PASSWORD}".encode()).decode(), len(body) + body.isspace()
    head = f"authorization: Basic {login}\r\ncontent-type: application/json\r\ncontent-length: {length}"
    long_answer = "SELECT note FROM events LIMIT 2000"
    with ExitStack() as stack:
        with socket.create_connection((proxy.host, int(proxy.url.rpartition(":")[2]))) as hoarder:
            hoarder.sendall(f"POST /v1/query HTTP/1.1\r\nhost: localhost\r\n{head}\r\n\r\n".encode() + body)
            wait_for(lambda: status("bo", PADDED) == 429)
            assert [status("bo", long_answer), status("bo", COUNT), status("gil", COUNT)] == [429, 200, 200]
        wait_for(lambda: status("bo", PADDED) == status("bo", long_answer) == 200)
