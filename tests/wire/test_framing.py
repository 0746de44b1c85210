import pytest
from hypothesis import given
from hypothesis import strategies as st

from sqlweir_proxy.wire.framing import FULL_PACKET, Framer, MessageTooLarge, frame, frame_one, unframe
from sqlweir_proxy.wire.primitives import ProtocolError, Reader, counted, length


def receive_all(framer, data, step):
    messages = []
    for start in range(0, len(data), step):
        piece = data[start : start + step]
        while True:
            try:
                message = framer.receive(piece)
            except MessageTooLarge as error:
                message = ("too large", error.first_byte)
            if message is None:
                break
            messages.append(message)
            piece = b""
    return messages


def test_a_header_may_arrive_in_pieces():
    framer = Framer(64)
    assert framer.missing == 4
    assert framer.receive(b"\x01\x00") is None
    assert framer.receive(b"\x00\x00") is None
    assert framer.missing == 1
    assert framer.receive(b"\x0e") == b"\x0e"
    assert framer.frame(b"ab", b"") == b"\x02\x00\x00\x01ab\x00\x00\x00\x02"


@given(st.lists(st.binary(max_size=40), max_size=300), st.integers(1, 50))
def test_messages_survive_any_split_and_those_over_the_limit_are_skipped(messages, step):
    expected = [message if len(message) <= 20 else ("too large", message[0]) for message in messages]
    assert receive_all(Framer(20), frame(messages, 0)[0], step) == expected


@pytest.mark.parametrize(
    ("size", "packets"), [(1 << 23, 1), (FULL_PACKET - 1, 1), (FULL_PACKET, 2), (1 << 24, 2), (2 * FULL_PACKET, 3)]
)
def test_a_long_message_spans_packets(size, packets):
    message = b"\x03" + b"x" * (size - 1)
    data, following = frame([message, b"next"], 0)
    assert following == packets + 1
    assert data.startswith(frame_one(message))
    assert list(unframe(data)) == receive_all(Framer(size), data, 1 << 20) == [message, b"next"]
    assert receive_all(Framer(size - 1), data, 1 << 20) == [("too large", 3), b"next"]


def test_a_packet_out_of_order_is_an_error():
    with pytest.raises(ProtocolError, match="order"):
        Framer(64).receive(b"\x01\x00\x00\x05\x0e")


@pytest.mark.parametrize(
    ("number", "encoded"),
    [(250, "fa"), (251, "fcfb00"), (65535, "fcffff"), (65536, "fd000001"), (1 << 24, "fe0000000100000000")],
)
def test_lengths(number, encoded):
    assert length(number).hex() == encoded
    assert Reader(bytes.fromhex(encoded)).length() == number


@pytest.mark.parametrize("payload", [b"", b"\xff", b"\xfc\x01", counted(b"abc")[:-1], b"\xfe" + b"\xff" * 8])
def test_a_reader_never_passes_the_end(payload):
    with pytest.raises(ProtocolError):
        Reader(payload).counted()
