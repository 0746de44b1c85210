"""Waiting for a socket behaves as trio's own wait does."""

import gc
import socket
import ssl
import struct
from contextlib import closing

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from sqlweir_proxy.transport import Disconnected, Transport
from tests.support.database import wait_for


async def test_a_cancelled_wait_loses_nothing_and_unread_data_lets_the_loop_sleep(ends):
    transport, theirs = ends
    with trio.move_on_after(0.001):
        await transport.receive()
    theirs.send(b"ab")
    await wait_all_tasks_blocked(0.01)
    assert [await transport.receive(1), await transport.receive(1)] == [b"a", b"b"]
    theirs.close()
    with pytest.raises(Disconnected):
        await transport.receive()


async def test_a_second_reader_is_refused_and_closing_wakes_the_first(ends, nursery):
    transport, _ = ends
    woken = trio.Event()

    async def read():
        with pytest.raises(trio.ClosedResourceError):
            await transport.receive()
        woken.set()

    nursery.start_soon(read)
    await wait_all_tasks_blocked()
    with pytest.raises(trio.BusyResourceError):
        await transport.receive()
    transport.close()
    await woken.wait()


async def test_more_sockets_than_one_turn_takes_are_all_served():
    pairs = [socket.socketpair() for _ in range(200)]
    heard = []

    async def read(transport):
        with closing(transport):
            heard.append(await transport.receive())

    async with trio.open_nursery() as nursery:
        for ours, _ in pairs:
            nursery.start_soon(read, Transport(ours, 100))
        await wait_all_tasks_blocked()
        for _, theirs in pairs:
            with theirs:
                theirs.send(b"x")
    assert heard == [b"x"] * 200


@pytest.mark.parametrize("by_tls", [True, False])
async def test_a_socket_that_is_closed_unannounced_and_lives_on_in_a_fork_stops_no_other(ends, by_tls):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as client:
        accepted, _ = listener.accept()
        broken, copy = Transport(accepted, 100), accepted.dup()
        client.send(b"ab")
        assert await broken.receive(1) == b"a"
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with copy, trio.fail_after(60):
        wait_for(broken.peer_has_left)
        if by_tls:
            with closing(broken), pytest.raises(Disconnected):
                await broken.start_tls(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            gc.collect()
        else:
            accepted.close()
        await trio.lowlevel.checkpoint()
        transport, theirs = ends
        theirs.send(b"x")
        assert await transport.receive() == b"x"
