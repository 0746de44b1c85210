"""One client's prepared statements. They hold only text: each execution is reviewed as any statement is."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

from msgspec import Struct, field, structs

from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.session import Command
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.sources import Caller, VirtualTable
from sqlweir_policy.values import Value
from sqlweir_proxy.buffers import Holding, no_room
from sqlweir_proxy.mysql.cursors import Cursor
from sqlweir_proxy.wire.commands import Bindings, statement_id
from sqlweir_proxy.wire.primitives import ProtocolError, Reader

MAX_STATEMENTS = 16_382  # as in MySQL, where drivers size their caches to it
MAX_CHARACTERS = 1 << 24
MAX_PARAMETERS = 65_535
MAX_LONG_DATA_BYTES = 1 << 25
_MAX_ID = (1 << 32) - 2  # the one above means "the last prepared" to MariaDB's drivers
# About what these take in memory.
_STATEMENT_BYTES, _PARAMETER_BYTES, _LONG_VALUE_BYTES, _PARSED_PER_TEXT = 512, 16, 128, 50


class Statement(Struct):
    text: str
    command: Command | None  # None for a query
    database: str | None
    bindings: Bindings
    long_data: dict[int, bytearray] = field(default_factory=dict)
    refusal: Refusal | None = None  # COM_STMT_SEND_LONG_DATA has no reply, so its fault waits for the execution
    cursor: Cursor | None = None

    @property
    def size(self) -> int:
        """Without its long data."""
        text = sys.getsizeof(self.text) * (_PARSED_PER_TEXT if self.command else 1)
        return _STATEMENT_BYTES + text + _PARAMETER_BYTES * self.bindings.count

    def caller(self, session: Caller) -> Caller:
        return session if session.settings.database == self.database else _InDatabase(session, self.database)


class Statements:
    def __init__(self, holding: Holding, numbers: Iterator[int]) -> None:
        self._holding = holding
        self._statements: dict[int, Statement] = {}
        self._numbers = numbers
        self._characters = 0
        self._long_data_bytes = 0

    def add(self, text: str, command: Command | None, database: str | None, parameter_count: int) -> int:
        if len(self._statements) == MAX_STATEMENTS or self._characters + len(text) > MAX_CHARACTERS:
            raise Refusal(Reason.LIMIT, "This connection holds too many prepared statements. Close some.", 1461)
        if parameter_count > MAX_PARAMETERS:
            raise Refusal(Reason.LIMIT, f"A statement can have {MAX_PARAMETERS:,} placeholders. Send fewer.", 1390)
        statement = Statement(text, command, database, Bindings(parameter_count))
        if not self._holding.add(statement.size):
            raise no_room()
        while (new_id := next(self._numbers) % _MAX_ID + 1) in self._statements:
            pass
        self._statements[new_id] = statement
        self._characters += len(text)
        return new_id

    def named_by(self, payload: bytes) -> Statement:
        statement = self._statements.get(statement_id(payload))
        if statement is None:
            raise Refusal(Reason.SQL_ERROR, "No such statement is prepared. Prepare it again.", 1243, "HY000")
        return statement

    def take_values(self, statement: Statement, payload: bytes, codec: str) -> Sequence[Value]:
        """The parameters of a COM_STMT_EXECUTE, which uses up any long data and closes any cursor."""
        try:
            if statement.refusal:
                with suppress(ProtocolError, Refusal):  # for its types, which the next execution need not repeat
                    statement.bindings.read(payload, statement.long_data, codec)
                raise statement.refusal
            return statement.bindings.read(payload, statement.long_data, codec)
        finally:
            if statement.long_data or statement.refusal or statement.cursor:
                self.reset(statement)

    def add_cursor(self, statement: Statement, basis: Hashable) -> Cursor:
        cursor = statement.cursor = Cursor(self._holding, basis)
        return cursor

    def add_long_data(self, payload: bytes) -> None:
        statement = self._statements.get(statement_id(payload))
        reader = Reader(payload, 5)
        index, data = reader.integer(2), reader.rest()
        if statement is None or statement.refusal:
            return
        if index >= statement.bindings.count:
            statement.refusal = Refusal(Reason.SQL_ERROR, "Data was sent for a parameter that does not exist.", 1210)
        elif self._long_data_bytes + len(data) > MAX_LONG_DATA_BYTES:
            statement.refusal = too_large(MAX_LONG_DATA_BYTES)
        elif not self._holding.add(len(data) + _LONG_VALUE_BYTES * (index not in statement.long_data)):
            statement.refusal = no_room()
        else:
            statement.long_data.setdefault(index, bytearray()).extend(data)
            self._long_data_bytes += len(data)

    def reset(self, statement: Statement) -> None:
        size = sum(map(len, statement.long_data.values()))
        self._long_data_bytes -= size
        self._holding.add(-size - _LONG_VALUE_BYTES * len(statement.long_data))
        statement.long_data.clear()
        if statement.cursor:
            statement.cursor.close()
        statement.refusal = statement.cursor = None

    def close(self, payload: bytes) -> None:
        if statement := self._statements.pop(statement_id(payload), None):
            self.reset(statement)
            self._characters -= len(statement.text)
            self._holding.add(-statement.size)

    def clear(self) -> None:
        self._statements.clear()
        self._holding.close()
        self._characters = self._long_data_bytes = 0


def too_large(limit: int) -> Refusal:
    return Refusal(Reason.LIMIT, f"A statement and its parameters can have {limit >> 20} MiB. Send less at once.")


class _InDatabase(Struct, frozen=True):
    """As in MySQL, a statement stays in the database in which it was prepared."""

    session: Caller
    database: str | None

    @property
    def principal(self) -> Principal:
        return self.session.principal

    @property
    def settings(self) -> Settings:
        return structs.replace(self.session.settings, database=self.database)

    def variable(self, name: str) -> Value:
        return self.session.variable(name)

    def fact(self, function: str) -> Value:
        return self.database if function == "DATABASE" else self.session.fact(function)

    def virtual_table(self, view: View, database: str, name: str) -> VirtualTable | None:
        return self.session.virtual_table(view, database, name)
