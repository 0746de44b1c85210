"""One connection to MySQL.

`busy` holds from the first byte of a command to the last byte of its reply. A connection that is left busy, by an
exception or a cancellation, may have a statement running, and must not be used again as it is.
"""

import secrets
import ssl
from collections import OrderedDict
from typing import Self

from msgspec import Struct

from sqlweir_policy.values import Value
from sqlweir_proxy.direct import in_task
from sqlweir_proxy.readiness import let_others_pass
from sqlweir_proxy.settings import Source
from sqlweir_proxy.transport import Transport
from sqlweir_proxy.upstream import pinned
from sqlweir_proxy.upstream.login import log_in, read_reply
from sqlweir_proxy.wire import commands
from sqlweir_proxy.wire.constants import EOF_MARK, OK_MARK, Command
from sqlweir_proxy.wire.framing import frame_in_place, frame_one
from sqlweir_proxy.wire.primitives import ProtocolError, Reader
from sqlweir_proxy.wire.responses import Column, Prepared, ServerError
from sqlweir_proxy.wire.results import ResultReader
from sqlweir_proxy.wire.rows import Cells, read_text_row

MAX_PREPARED = 64  # MySQL allows 16,382 in all, by default
MAX_PREPARED_BYTES = 1 << 20
_BYTES_AT_ONCE = 1 << 20

_QUERY = bytes((Command.QUERY,))
_PREPARE = bytes((Command.STMT_PREPARE,))
_QUIT = frame_one(bytes((Command.QUIT,)))


class Identity(Struct, frozen=True):
    """A thread id means something on one running server only, so each connection also holds a lock of its own name."""

    server: str
    thread: int
    lock: str


class Statement(Struct, frozen=True):
    id: int
    execute: bytes  # how each execution begins
    columns: tuple[Column, ...]


class Connection:
    def __init__(self, transport: Transport, identity: Identity) -> None:
        self.transport = transport
        self.identity = identity
        self.busy = False
        self.result: ResultReader | None = None  # of the statement that makes it busy
        self.state = b""  # the SET statement that it last took on
        self.epoch = 0  # counts its leases, so that one that has ended cannot be used
        self.trusted_until = 0  # until then, an idle one is taken to be open without a check
        self.shares_core = True  # with the proxy, as its thread in MySQL was last seen
        self._statements: OrderedDict[tuple[bytes, bytes, bytes | None], Statement] = OrderedDict()
        self._prepared_bytes = 0

    @classmethod
    async def open(cls, source: Source, tls: ssl.SSLContext | None) -> Self:
        transport = await log_in(source, tls)
        lock = f"sqlweir-{secrets.token_hex(16)}"
        try:
            await _ask(transport, pinned.ON_CONNECT)
            who = f"SELECT @@server_uuid, @@hostname, @@port, CONNECTION_ID(), GET_LOCK('{lock}', 0) LIMIT 1"
            ((*server, thread, locked),) = await _ask(transport, who.encode())
            if not thread or locked != b"1":
                raise ProtocolError("the server does not grant named locks")
        except BaseException:
            transport.close()
            raise
        name = "{} at {}:{}".format(*((part or b"").decode(errors="replace") for part in server))
        return cls(transport, Identity(name, int(thread), lock))

    async def ask(self, sql: bytes) -> list[Cells]:
        """Runs one of the proxy's own small statements."""
        self.busy = True
        try:
            rows = await _ask(self.transport, sql)
        except ServerError:
            self.busy = False
            raise
        self.busy = False
        return rows

    async def adopt(self, state: bytes) -> None:
        self.state = b""  # a SET that fails may have been applied in part
        await self.ask(state)
        self.state = state

    async def start(self, sql: bytes, parameters: tuple[Value, ...], result: ResultReader) -> None:
        """Sends a statement: as text or, for a binary result, as a prepared one. `advance` reads the result."""
        if result.binary:
            types, values = commands.write_parameters(parameters)
            statement = self._prepared(sql, types) or await self.prepare(sql, types)
            if values is None:
                packets: bytes | bytearray = await in_task(_long_execution(statement, parameters))
            else:
                packets = frame_one(statement.execute + values)
        else:
            packets = frame_one(_QUERY + sql)
        self.busy, self.result = True, result
        if not self.transport.send_now(packets):
            await self.transport.flush()

    def advance(self, result: ResultReader, data: bytes) -> bytearray:
        rows = result.feed(data)
        if result.finished:
            self.busy, self.result = False, None
        return rows

    async def prepare(self, sql: bytes, types: bytes | None) -> Statement:
        if statement := self._prepared(sql, types):
            return statement
        self.busy = True
        await self._make_room(len(sql))
        try:
            prepared = Prepared.decode(await _command(self.transport, _PREPARE + sql))
        except ServerError:
            self.busy = False
            raise
        definitions = [
            await read_reply(self.transport) for _ in range(prepared.parameter_count + prepared.column_count)
        ]
        self.busy = False
        columns = tuple(map(Column.decode, definitions[prepared.parameter_count :]))
        statement = self._statements[sql, self.state, types] = Statement(
            prepared.statement_id, commands.execute(prepared.statement_id, b""), columns
        )
        self._prepared_bytes += len(sql)
        return statement

    def close(self) -> None:
        self.transport.close(farewell=b"" if self.busy else _QUIT)

    def _prepared(self, sql: bytes, types: bytes | None) -> Statement | None:
        # MySQL fixes a statement's settings when it prepares it, and its result's types when it first meets values.
        if statement := self._statements.get(key := (sql, self.state, types)):
            self._statements.move_to_end(key)
        return statement

    async def _make_room(self, size: int) -> None:
        statements = self._statements
        while statements and (len(statements) >= MAX_PREPARED or self._prepared_bytes + size > MAX_PREPARED_BYTES):
            (sql, _, _), oldest = statements.popitem(last=False)
            self._prepared_bytes -= len(sql)
            self.transport.framer.sequence = 0
            await self.transport.send_messages(commands.close(oldest.id))


async def _long_execution(statement: Statement, parameters: tuple[Value, ...]) -> bytearray:
    """Its packets are whole before any is sent, so a statement that is stopped meanwhile leaves no trace."""
    command, paused_at = bytearray(statement.execute), 0
    for _ in commands.append_parameters(parameters, command):
        if len(command) - paused_at > _BYTES_AT_ONCE:
            paused_at = len(command)
            await let_others_pass()
    frame_in_place(command)
    return command


async def _command(transport: Transport, command: bytes) -> bytes:
    transport.framer.sequence = 0
    await transport.send_messages(command)
    return await read_reply(transport)


async def _ask(transport: Transport, sql: bytes) -> list[Cells]:
    first = await _command(transport, _QUERY + sql)
    if first[0] == OK_MARK:
        return []
    for _ in range(Reader(first).length()):
        await read_reply(transport)
    rows = []
    while (reply := await read_reply(transport))[0] != EOF_MARK:
        rows.append(read_text_row(reply))
    return rows
