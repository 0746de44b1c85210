"""MySQL's protocol. An input's first bytes set the limits and the sizes of the pieces, and the rest is what a peer sends."""

from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from itertools import cycle

from sqlweir_policy.budget import Budget
from sqlweir_policy.errors import Refusal
from sqlweir_policy.values import Temporal, Unsigned
from sqlweir_proxy.mysql.login import OFFERED
from sqlweir_proxy.wire import commands, responses
from sqlweir_proxy.wire.constants import FieldType
from sqlweir_proxy.wire.framing import Framer, MessageTooLarge, frame, unframe
from sqlweir_proxy.wire.handshake import AuthSwitch, Greeting, Login, asks_for_tls
from sqlweir_proxy.wire.primitives import ProtocolError
from sqlweir_proxy.wire.responses import Column, Prepared, ServerError
from sqlweir_proxy.wire.results import ResultReader
from sqlweir_proxy.wire.rows import write_binary_row, write_text_row
from tests.fuzz.target import Target

_BROKEN = "broken"
_LOGIN = Login(OFFERED, 255, b"ana", b"p" * 32, b"plugin", b"shop")
_COLUMNS = (Column(b"a", FieldType.LONG), Column(b"b", FieldType.BLOB))
_ROWS = [[b"1234", b"\xfe" * 9], [None, b""], [b"0000", b"x" * 300]]
_PARAMETERS = [
    [1, -2, 3],
    [None, "é", Unsigned(2**63)],
    [1.5, Decimal("-1.50"), b"\xff"],
    [Temporal("DATE", "2024-02-29"), Temporal("TIME", "-838:59:58.5"), Temporal("DATETIME", "2024-02-29 01:02:03.4")],
]


def _pieces(data, sizes):
    start = 0
    for size in cycle(sizes):
        if start >= len(data):
            return
        yield data[start : start + size + 1]
        start += size + 1


@contextmanager
def framing(_):
    def received(limit, pieces):
        framer, found = Framer(limit), []
        for piece in pieces:
            while True:
                try:
                    message = framer.receive(piece)
                except MessageTooLarge as error:
                    message = error.first_byte
                except ProtocolError:
                    return [*found, _BROKEN]
                if message is None:
                    break
                assert isinstance(message, int) or len(message) <= limit
                found.append(message)
                piece = b""
        return found

    def check(data):
        (limit, *sizes), sent = data[:3].ljust(3), data[3:]
        assert received(limit, _pieces(sent, sizes)) == received(limit, [sent])

    yield Target(check, [b"\x10\x00\x04" + frame([b"\x0e", b"", b"\x03" + b"x" * 40, b"\x01"], 0)[0]])


@contextmanager
def messages(_):
    """Each decoder reads every input. What decodes must come back the same from its own encoding."""
    decoders = (
        Greeting.decode,
        partial(Login.decode, offered=OFFERED),
        AuthSwitch.decode,
        Column.decode,
        Prepared.decode,
    )
    one_way = (
        partial(Login.decode_change_user, earlier=_LOGIN),
        asks_for_tls,
        ServerError.decode,
        responses.warning_count,
    )

    def check(data):
        for decode in (*decoders, *one_way):
            try:
                message = decode(data)
            except ProtocolError:
                continue
            if isinstance(message, Greeting | Column | Prepared):
                assert decode(message.encode()) == message

    whole = (Greeting(b"8.4.2", 7, b"n" * 20, OFFERED, 255, b"plugin"), _LOGIN, AuthSwitch(b"plugin", b"n" * 20), *_COLUMNS, Prepared(1, 2, 3))  # fmt: skip
    short = [b"\x11bo\0\x01xshop\0\xff\0plugin\0", responses.error(1690, "22003", b"text"), responses.ok(2, 1)]
    yield Target(check, [message.encode() for message in whole] + short)


@contextmanager
def parameters(_):
    """Executions of one statement, with a line of dashes between them. The values that are read are those passed on."""

    def read(bindings, tail):
        """A whole second shows six decimals only at a first execution, as in MySQL."""
        values = bindings.read(commands.execute(1, tail), {}, "utf-8")
        return [Temporal(v.kind, v.text.removesuffix(".000000")) if type(v) is Temporal else v for v in values]

    def check(data):
        bindings = commands.Bindings(3)
        with suppress(ProtocolError):
            for tail in data.split(b"---"):
                with suppress(Refusal):
                    values = read(bindings, tail)
                    assert tail[1] == 0 or read(commands.Bindings(3), tail) == values
                    passed_on = commands.write_parameters(values)[1]
                    with suppress(Refusal):  # an exponent may be written out into more digits than a DECIMAL has
                        assert read(commands.Bindings(3), passed_on) == values

    tails = [commands.write_parameters(values)[1] for values in _PARAMETERS]
    yield Target(check, [b"---".join([tail, tail, tail[:1] + b"\0" + tail[8:]]) for tail in tails])


@contextmanager
def results(_):
    def followed(reader, pieces):
        packets = b""
        try:
            for piece in pieces:
                if reader.finished:
                    if reader.failed:
                        break
                    return None, _BROKEN
                packets += reader.feed(piece)
            cells = [cell for row in unframe(packets) for cell in reader.cells(row) if cell]
        except ProtocolError:
            return None, _BROKEN
        assert (len(packets), len(list(unframe(packets)))) == (reader.size, reader.rows)
        assert reader.rows <= reader.caps.max_rows and reader.size <= reader.caps.max_bytes
        assert all(len(cell) <= reader.caps.max_value_bytes for cell in cells)
        return packets, None

    def check(data):
        (binary, rows, size, value, *sizes), sent = data[:6].ljust(6), data[6:]
        caps = Budget(max_rows=rows + 1, max_bytes=4 * size + 1, max_value_bytes=2 * value + 1)
        whole = ResultReader(caps, binary % 2 == 1)
        packets, fault = followed(whole, [sent])
        # The second reader knows the header, as for a statement that has run before.
        for likely_header in (b"", whole.header):
            split = ResultReader(caps, whole.binary, likely_header=likely_header)
            split_packets, split_fault = followed(split, _pieces(sent, sizes))
            assert split_fault == fault
            if not fault:
                assert split_packets == packets
                for name in ("header", "rows", "size", "sequence", "finished", "failed", "exceeded"):
                    assert getattr(split, name) == getattr(whole, name), name

    header = responses.result_header(_COLUMNS, 2, deprecate_eof=True)
    seeds = [
        bytes([binary, rows, 200, 200, 0, 6]) + frame([*header, *map(write, _ROWS), last], 1)[0]
        for binary, write in enumerate((write_text_row, partial(write_binary_row, columns=_COLUMNS)))
        for rows in (0, 9)
        for last in (responses.eof(2, 3, deprecated=True), responses.error(1690, "22003", b"text"))
    ]
    yield Target(check, seeds)
