"""The commands of one logged-in client. Queries go to the gateway; what concerns only the session is answered here."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from datetime import UTC, datetime
from time import monotonic_ns
from typing import assert_never

import trio
from msgspec import structs

from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session import (
    Command,
    Explain,
    Kill,
    Ok,
    Outcome,
    ProcessList,
    Query,
    Rows,
    Session,
    SpecCall,
    Trial,
    is_command,
    process_list,
)
from sqlweir_policy.session.commands import Savepoint
from sqlweir_policy.sql.charsets import CODECS
from sqlweir_policy.sql.scan import MAX_STATEMENT_CHARACTERS
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.values import Value
from sqlweir_proxy.buffers import no_room
from sqlweir_proxy.direct import in_task, run_directly
from sqlweir_proxy.gateway.explanations import explained
from sqlweir_proxy.gateway.faults import login_has_ended
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.gateway.runs import Receipt, Request, Run
from sqlweir_proxy.mysql.peers import Peer, Peers
from sqlweir_proxy.mysql.replies import Replies
from sqlweir_proxy.mysql.statements import Statements, too_large
from sqlweir_proxy.transport import Transport
from sqlweir_proxy.wire import constants
from sqlweir_proxy.wire.commands import asks_for_cursor
from sqlweir_proxy.wire.framing import MessageTooLarge, always
from sqlweir_proxy.wire.primitives import ProtocolError, Reader

MAX_COMMAND_BYTES = 1 << 25
_SURELY_TOO_LONG = 4 * MAX_STATEMENT_CHARACTERS + 8  # in any character set, so a refusal need not decode more
# The server's own counters describe everybody's work. Drivers parse this layout.
_STATISTICS = (
    "Uptime: {}  Threads: 1  Questions: 0  Slow queries: 0  Opens: 0  Flush tables: 0  Open tables: 0"
    "  Queries per second avg: 0.000"
)
_SAVEPOINT_BYTES = 256
_STARTED = monotonic_ns()

Code = constants.Command


class Conversation:
    def __init__(
        self, transport: Transport, session: Session, replies: Replies, gateway: Gateway, peers: Peers, peer: Peer
    ) -> None:
        self._transport = transport
        self._has_left = transport.peer_has_left
        self._session = session
        self._replies = replies
        self._gateway = gateway
        self._peers = peers
        self._peer = peer
        self._statements = Statements(peers.holding(peer), peer.statement_numbers)
        self._long_command = peers.holding(peer)
        self._savepoints = peers.holding(peer)
        self._scope = trio.CancelScope()

    async def run(self) -> bytes:
        """Answers commands until COM_QUIT or COM_CHANGE_USER, and returns that one."""
        framer = self._transport.framer
        framer.max_message, framer.has_room = MAX_COMMAND_BYTES, self._long_command.resize
        try:
            while True:
                with trio.CancelScope() as self._scope:
                    try:
                        return await run_directly(self._answer_until_refusal())
                    except Refusal as refusal:
                        self._session.failed(refusal)
                        self._replies.refusal(refusal)
        finally:
            framer.has_room = always
            self._statements.clear()
            self._long_command.close()
            self._savepoints.close()

    async def _answer_until_refusal(self) -> bytes:
        """A refusal may have used up the cancel scope, so `run` opens a new one after each.

        This is run directly, so whatever waits for anything but a socket goes through `in_task`.
        """
        transport, replies, peer, long_command = self._transport, self._replies, self._peer, self._long_command
        framer = transport.framer
        payload: bytes | None
        while True:
            if long_command.size:
                payload = None  # or it would be kept until the next one comes
                long_command.close()
            if not replies.send():
                await in_task(replies.finish_sending())
            peer.answering, framer.sequence = False, 0
            try:
                payload = await transport.read_message() if framer.buffer else None
                while payload is None:  # as in `read_message`, whose coroutine would add a hundredth to each statement
                    await transport.readable()
                    payload = framer.receive(transport.receive_now())
            except MessageTooLarge as error:
                if error.first_byte == Code.STMT_SEND_LONG_DATA:
                    raise  # its sender reads no reply, so only closing can tell it
                if error.first_byte == Code.STMT_EXECUTE:
                    self._statements.clear()  # one of them has missed its new types, and would misread the next values
                with self._gateway.local(self._request("")):
                    raise (too_large(MAX_COMMAND_BYTES) if error.size > MAX_COMMAND_BYTES else no_room()) from None
            handler = _HANDLERS[payload[0]] if payload else Conversation._unknown
            if handler is None:
                return payload
            peer.answering, peer.since = True, monotonic_ns()
            if peer.successor:
                self._session.principal, peer.successor = peer.successor, None
            try:
                if pending := handler(self, payload):
                    self._end_rows(await pending)
            except ProtocolError as error:  # its packets were whole, so the next command can still be found
                with self._gateway.local(self._request("")):
                    raise Refusal(Reason.SYNTAX, f"The command is malformed: {error}.", 1835, "HY000") from None

    # Statements

    def _query(self, payload: bytes) -> Awaitable[Run | None]:
        request = self._request(self._decode(payload[1:_SURELY_TOO_LONG]))
        if is_command(request.text):
            return in_task(self._command(request))
        return self._gateway.execute(request, self._replies)

    def _execute(self, payload: bytes) -> Awaitable[Run | None]:
        text = ""
        try:
            statement = self._statements.named_by(payload)
            text = statement.text
            values = self._statements.take_values(statement, payload, CODECS[self._session.settings.client_charset])
        except Refusal:
            with self._gateway.local(self._request(text)):  # to audit it
                raise
        if asks_for_cursor(payload):
            self._replies.divert(self._statements.add_cursor(statement, self._basis))
        request = self._request(text, values, statement.caller(self._session))
        if statement.command:
            return in_task(self._command(request, statement.command))
        return self._gateway.execute(request, self._replies)

    def _fetch(self, payload: bytes) -> Awaitable[None]:
        """The rows were audited at their execution, so only a refusal is."""
        count = Reader(payload, 5).integer(4)
        with self._gateway.local(self._request("")) as local:
            cursor = self._statements.named_by(payload).cursor
            if cursor is None or not cursor.is_open:
                raise Refusal(Reason.SQL_ERROR, "The statement has no open cursor. Execute it again.", 1421, "HY000")
            if cursor.basis != self._basis:
                cursor.close()
                raise Refusal(Reason.CANCELLED, "The policy has changed since the statement ran. Execute it again.")
            local.passed_on = True
        return in_task(self._replies.fetched(cursor, count))

    def _prepare(self, payload: bytes) -> Awaitable[None]:
        return in_task(self._add_statement(self._request(self._decode(payload[1:_SURELY_TOO_LONG]), ())))

    async def _add_statement(self, request: Request) -> None:
        command = None
        if is_command(request.text):
            with self._gateway.local(request) as local:
                command = await self._gateway.parse(local, self._session)
                count = command.parameter_count
                columns = self._replies.columns(self._session.fields(command, self._view))
        else:
            shape, columns = await self._gateway.describe(request)
            count = shape.parameter_count
        statement_id = self._statements.add(request.text, command, self._session.settings.database, count)
        self._replies.prepared(statement_id, count, columns)

    def _end_rows(self, run: Run | None) -> None:
        """A handler returns the run of a query, and None if it has ended its reply itself."""
        if run is not None:
            assert run.query
            self._session.succeeded(run.query.shape)
            self._replies.end()

    async def _call_spec(self, request: Request) -> None:
        """CALL sqlweir.query. In this protocol, only notices can carry a result's meta."""
        receipt = Receipt.of(await self._gateway.execute(request, self._replies))
        assert receipt.compiled
        read_at = datetime.fromtimestamp(receipt.read_at, UTC).isoformat(timespec="seconds")
        cached = ", and given from the cache" if receipt.cached else ""
        read = f"Read at {read_at}{cached}. Trace id {receipt.trace_id}."
        notices = *receipt.compiled.notices(receipt.truncated), *receipt.lag_notices(), read
        self._session.succeeded(receipt.query.shape, notices)
        self._replies.end()

    async def _command(self, request: Request, prepared: Command | None = None) -> None:
        with self._gateway.local(request) as local:
            command = prepared or await self._gateway.parse(local, self._session)
            outcome = await self._act_on_peers(await self._carry_out(local, command), request)
            local.passed_on = not isinstance(outcome, Ok | Rows)
        match outcome:
            case Ok():
                self._replies.ok()
            case Rows():
                await self._replies.rows(outcome, binary=request.parameters is not None)
            case Query(text, caller):
                query = self._request(text, request.parameters, caller)
                self._end_rows(await self._gateway.execute(query, self._replies))
            case SpecCall(spec):
                await self._call_spec(structs.replace(request, spec=spec))
            case Explain(text):
                rows = await explained(self._gateway, self._request(text, request.parameters, request.caller))
                await self._replies.rows(rows, binary=request.parameters is not None)
                await trio.lowlevel.checkpoint_if_cancelled()  # an EXPLAIN that was stopped has used up the scope
            case Trial(settings, adopt):
                await self._gateway.try_settings(request, settings)
                adopt()
                self._replies.ok()
            case _:
                assert_never(outcome)

    async def _carry_out(self, local: Run, command: Command) -> Outcome:
        session, statement = self._session, command.statement
        is_setting = isinstance(statement, Savepoint) and statement.action == "SET"
        if is_setting and not self._savepoints.resize(_SAVEPOINT_BYTES * (session.savepoint_count + 1)):
            raise no_room()
        outcome = await self._gateway.carry_out(local, session, command)
        self._savepoints.resize(_SAVEPOINT_BYTES * session.savepoint_count)
        return outcome

    async def _act_on_peers(self, outcome: Outcome, request: Request) -> Ok | Rows | Query | SpecCall | Explain | Trial:
        """Does what concerns the user's other connections."""
        principal = self._session.principal
        if isinstance(outcome, Kill):
            await self._peers.kill(principal, outcome)
            return Ok()
        if isinstance(outcome, ProcessList):
            return process_list(self._peers.processes(principal, self._peer, request.text), outcome.full)
        return outcome

    # The protocol's own commands. Those that stand for a statement are audited as that statement.

    def _init_db(self, payload: bytes) -> None:
        with self._gateway.local(self._request("USE ?")):
            self._session.use(self._decode(payload[1:]), self._view)
        self._replies.ok()

    def _field_list(self, payload: bytes) -> None:
        table, _, wildcard = self._decode(payload[1:]).partition("\0")
        with self._gateway.local(self._request("SHOW COLUMNS FROM ?")):
            fields = self._session.field_list(self._view, table, wildcard)
        self._replies.field_list(fields)

    async def _process_kill(self, payload: bytes) -> None:
        kill = Kill(Reader(payload, 1).integer(4), query_only=False)
        with self._gateway.local(self._request("KILL ?")):
            await in_task(self._peers.kill(self._session.principal, kill))
        self._replies.ok()

    def _ping(self, _: bytes) -> None:
        if self._peer.since > self._peer.valid_until:  # so that a pool replaces the connection
            raise login_has_ended()
        self._replies.ok(with_warnings=False)

    def _statistics(self, _: bytes) -> None:
        self._replies.messages(_STATISTICS.format(1 + (monotonic_ns() - _STARTED) // 1_000_000_000).encode())

    def _set_option(self, payload: bytes) -> None:
        """It turns multiple statements on or off. Either way, a second statement is refused when it comes."""
        if Reader(payload, 1).integer(2) > 1:
            self._unknown(payload)
        self._replies.end()

    def _reset_connection(self, _: bytes) -> None:
        self._statements.clear()
        self._savepoints.close()
        self._session.reset()
        self._replies.ok()

    def _send_long_data(self, payload: bytes) -> None:
        self._statements.add_long_data(payload)

    def _close_statement(self, payload: bytes) -> None:
        self._statements.close(payload)

    def _reset_statement(self, payload: bytes) -> None:
        self._statements.reset(self._statements.named_by(payload))
        self._replies.ok(with_warnings=False)

    def _unknown(self, _: bytes) -> None:
        with self._gateway.local(self._request("")):
            raise Refusal(Reason.UNSUPPORTED, "This command is not supported. Send SQL statements.", 1047)

    @property
    def _view(self) -> View:
        return self._gateway.catalog.view(self._session.principal.role)

    @property
    def _basis(self) -> Hashable:
        """A cursor's rows may be fetched for as long as this stays the same."""
        return self._session.principal, self._gateway.catalog.policy_version

    def _decode(self, text: bytes) -> str:
        return text.decode(CODECS[self._session.settings.client_charset], "surrogateescape")

    def _request(self, text: str, parameters: Sequence[Value] | None = None, caller: Caller | None = None) -> Request:
        peer = self._peer
        return Request(
            peer.id, caller or self._session, text, parameters, self._has_left, self._scope, peer.valid_until
        )


_Handler = Callable[[Conversation, bytes], Awaitable[Run | None] | None]
_HANDLERS: dict[int, _Handler | None] = dict.fromkeys(range(256), Conversation._unknown) | {
    Code.QUIT: None,
    Code.CHANGE_USER: None,
    Code.QUERY: Conversation._query,
    Code.STMT_PREPARE: Conversation._prepare,
    Code.STMT_EXECUTE: Conversation._execute,
    Code.STMT_FETCH: Conversation._fetch,
    Code.STMT_SEND_LONG_DATA: Conversation._send_long_data,
    Code.STMT_CLOSE: Conversation._close_statement,
    Code.STMT_RESET: Conversation._reset_statement,
    Code.INIT_DB: Conversation._init_db,
    Code.FIELD_LIST: Conversation._field_list,
    Code.PROCESS_KILL: Conversation._process_kill,
    Code.PING: Conversation._ping,
    Code.STATISTICS: Conversation._statistics,
    Code.SET_OPTION: Conversation._set_option,
    Code.RESET_CONNECTION: Conversation._reset_connection,
}
