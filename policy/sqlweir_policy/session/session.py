"""One client connection's session. It lives wholly in the proxy: no upstream connection belongs to it."""

from collections.abc import Sequence
from functools import partial
from typing import assert_never

from msgspec.structs import replace

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.schema import Schema
from sqlweir_policy.catalog.view import View
from sqlweir_policy.checked import Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.session.assign import READ_ONLY_NOTICE, SNAPSHOT_NOTICE, Draft, is_named_zone, usable
from sqlweir_policy.session.commands import (
    Begin,
    CallQuery,
    Command,
    Comment,
    Diagnostics,
    End,
    Explain,
    KillConnection,
    Listing,
    Names,
    ProcessList,
    Savepoint,
    Set,
    Show,
    ShowCreate,
    ShowCreateDatabase,
    ShowGrants,
    Transacting,
    Use,
)
from sqlweir_policy.session.expressions import Expression, Parameter, evaluate
from sqlweir_policy.session.listings import TOPICS, filtered, named_values
from sqlweir_policy.session.modes import supported_part
from sqlweir_policy.session.outcomes import Kill, Ok, Outcome, Query, SpecCall, Trial
from sqlweir_policy.session.parse import is_command, parse
from sqlweir_policy.session.reports import diagnostics, explanation, process_list
from sqlweir_policy.session.savepoints import Savepoints
from sqlweir_policy.session.show import Describer
from sqlweir_policy.session.state import Client, State
from sqlweir_policy.session.variables import GLOBAL_ONLY, Variables, spell
from sqlweir_policy.settings import interned
from sqlweir_policy.sql.sources import VirtualTable
from sqlweir_policy.values import Value
from sqlweir_policy.virtual.dictionary import dictionary_of, is_information_schema
from sqlweir_policy.virtual.fields import Field, Rows
from sqlweir_policy.virtual.information_schema import SystemTable
from sqlweir_policy.virtual.layouts import LAYOUTS

# The protocol's status flags.
_IN_TRANSACTION = 0x0001 | 0x2000  # which is always read-only
_AUTOCOMMIT = 0x0002


class Session:
    def __init__(self, principal: Principal, schema: Schema, client: Client, budget: Budget) -> None:
        self.principal = principal
        self._upstream = schema
        self._client = client
        self._variables = Variables(schema, budget)
        self._savepoints = Savepoints()
        self._state = self._variables.defaults
        self.settings = self._state.settings
        self.status = _AUTOCOMMIT
        self.warning_count = 0
        self._notices: Sequence[str] = ()
        self._error: tuple[int, str] | None = None
        self.reset()

    def reset(self) -> None:
        """Back to what the handshake settled, in the present database."""
        defaults, charsets = self._variables.defaults.settings, self._variables.charsets
        collation = charsets.collation_by_id.get(self._client.collation_id, defaults.collation)
        charset = usable(charsets.charset_of[collation])
        settings = replace(
            defaults,
            database=self.settings.database,
            client_charset=charset,
            results_charset=charset,
            collation=collation,
            sql_mode=supported_part(defaults.sql_mode + ",IGNORE_SPACE" * self._client.ignore_space),
        )
        self._adopt(State(settings, database_collation=self._state.database_collation), ())
        self._end_transaction()

    def use(self, database: str, view: View) -> None:
        dictionary = dictionary_of(view)
        database = dictionary.database(database)
        settings = replace(self.settings, database=database)
        self._adopt(replace(self._state, settings=settings, database_collation=dictionary.collations[database]), ())

    def succeeded(self, shape: Shape, about_spec: tuple[str, ...] = ()) -> None:
        """A query has run."""
        if about_spec or shape.notices or self._notices or self._error:
            self._note(about_spec + shape.notices)
        if not self.status and shape.tables:  # without autocommit, the first read begins a transaction
            self.status = _IN_TRANSACTION

    def failed(self, refusal: Refusal) -> None:
        self._note(())
        self._error = (refusal.code, str(refusal))

    @property
    def savepoint_count(self) -> int:
        return len(self._savepoints)

    def command(self, text: str) -> Command | None:
        """None for a statement that belongs to the pipeline."""
        return self.parse(text) if is_command(text) else None

    def parse(self, text: str) -> Command:
        """For a text that `is_command`. It changes nothing, so another process can do it."""
        return parse(text, ansi_quotes=self.settings.has_mode("ANSI_QUOTES"))

    def execute(self, command: Command, view: View, parameters: Sequence[Value] = ()) -> Outcome:
        statement = command.statement
        if isinstance(statement, Diagnostics):
            self.warning_count = 0  # or a driver that fetches warnings whenever there are any would never stop
            return diagnostics(statement, self._notices, self._error)
        if isinstance(statement, Set):
            return self._set(statement, parameters)
        self._note(())
        match statement:
            case Comment():
                pass
            case Use(database):
                self.use(database, view)
            case Begin() | End() | Savepoint():
                self._transact(statement)
            case KillConnection(connection_id, query_only):
                return Kill(_connection_id(evaluate(connection_id, self.variable, parameters)), query_only)
            case CallQuery(spec):
                return SpecCall(self._spec(spec, parameters))
            case Explain() | ProcessList():
                return statement
            case _:
                return self._show(statement, view)
        return Ok()

    def fields(self, command: Command, view: View) -> tuple[Field, ...]:
        """The columns of a command's result, without running it. As in MySQL, those of a CALL come only with it."""
        match statement := command.statement:
            case Comment():
                raise Refusal(Reason.SQL_ERROR, "A comment alone cannot be prepared. Add a statement.", 1295, "HY000")
            case Explain():
                return explanation(None, ()).fields
            case ProcessList(full):
                return process_list((), full).fields
            case Diagnostics():
                return diagnostics(statement, (), None).fields
            case Listing() | ShowCreate() | ShowCreateDatabase() | ShowGrants():
                shown = self._show(
                    replace(statement, where=None) if isinstance(statement, Listing) else statement, view
                )
                assert isinstance(shown, Rows)
                return shown.fields
        return ()

    def field_list(self, view: View, table: str, wildcard: str) -> tuple[Field, ...]:
        return self._describer(view).field_list(table, wildcard)

    def variable(self, name: str) -> Value:
        scope, _, bare = name.lower().rpartition(".")
        if scope not in ("", "session", "local", "global"):
            bare = name
        if scope != "global" and bare in ("warning_count", "error_count"):
            return bool(self._error) + (len(self._notices) if bare == "warning_count" else 0)
        value = self._variables.get(bare, self._variables.defaults if scope == "global" else self._state)
        if scope in ("session", "local") and bare in GLOBAL_ONLY:
            raise Refusal(Reason.SQL_ERROR, f"{bare} is a GLOBAL variable. Write @@{bare}.", 1238, "HY000")
        return int(value) if isinstance(value, bool) else value

    def fact(self, function: str) -> Value:
        facts: dict[str, Value] = {
            "DATABASE": self.settings.database,
            "USER": f"{self.principal.subject}@{self._client.host}",
            "CURRENT_USER": f"{self.principal.subject}@%",
            "CURRENT_ROLE": "NONE",
            "VERSION": self._upstream.variables["version"],
            "CONNECTION_ID": self._client.connection_id,
        }
        return facts[function]

    def virtual_table(self, view: View, database: str, name: str) -> VirtualTable | None:
        if is_information_schema(database) and name.isascii() and name.upper() in LAYOUTS:
            return SystemTable(name.upper(), dictionary_of(view), self._upstream, self.principal.subject)
        return None

    def _note(self, notices: Sequence[str]) -> None:
        self._notices = notices
        self._error = None
        self.warning_count = len(notices)

    def _adopt(self, state: State, notices: Sequence[str]) -> None:
        if state.autocommit and not self._state.autocommit:
            self._end_transaction()
        self._state = state
        self.settings = interned(state.settings)
        self.status = (self.status & _IN_TRANSACTION) | (_AUTOCOMMIT if state.autocommit else 0)
        self._note(notices)

    def _set(self, statement: Set, parameters: Sequence[Value]) -> Ok | Trial:
        if statement.next_transaction and self.status & _IN_TRANSACTION:
            advice = "A transaction's characteristics cannot be changed while it is in progress. COMMIT first."
            raise Refusal(Reason.SQL_ERROR, advice, 1568, "25001")
        draft = Draft(self._state, self._variables)
        for item in statement.items:
            if isinstance(item, Names):
                draft.set_names(item)
            elif item.value is None:
                draft.restore(item.variable)
            else:  # as in MySQL, every value is worked out from the state before the statement
                draft.set(item.variable, evaluate(item.value, self.variable, parameters))
        adopt = partial(self._adopt, draft.state, tuple(draft.notices))
        zone = draft.state.settings.time_zone
        if is_named_zone(zone) and zone not in (self.settings.time_zone, self._variables.defaults.settings.time_zone):
            return Trial(draft.state.settings, adopt)
        adopt()
        return Ok()

    def _spec(self, argument: Expression, parameters: Sequence[Value]) -> str | bytes:
        """Bytes stay as they are: decoding them here would put a stand-in for each invalid one."""
        value = evaluate(argument, self.variable, parameters)
        value = parameters[argument.index] if isinstance(argument, Parameter) else value
        if not isinstance(value, str | bytes):
            raise Refusal(Reason.SPEC, "spec: It must be a string that holds a JSON object.")
        return value

    def _transact(self, statement: Transacting) -> None:
        if isinstance(statement, Savepoint):
            self._savepoints.apply(statement)
            if self.status == _AUTOCOMMIT:  # the statement is its own transaction
                self._end_transaction()
            return
        self._end_transaction()
        if isinstance(statement, Begin) or statement.chain:
            self.status |= _IN_TRANSACTION
        if isinstance(statement, Begin):
            self._note([SNAPSHOT_NOTICE] * statement.snapshot + [READ_ONLY_NOTICE] * statement.read_write)

    def _end_transaction(self) -> None:
        self.status &= ~_IN_TRANSACTION
        self._savepoints.clear()

    def _describer(self, view: View) -> Describer:
        return Describer(dictionary_of(view), self._upstream, self.principal.subject, self.settings)

    def _show(self, show: Show, view: View) -> Rows | Query:
        describer = self._describer(view)
        match show:
            case Listing(topic) if topic in TOPICS:
                show, listed = describer.listing(show)
                return filtered(listed, show, self)
            case Listing(topic):
                return filtered(named_values(self._named_values(topic).items()), show, self)
            case ShowCreate():
                return describer.create_table(show)
            case ShowCreateDatabase():
                return describer.create_database(show)
            case ShowGrants():
                return describer.grants(show)
            case _:
                assert_never(show)

    def _named_values(self, topic: str) -> dict[str, str]:
        if topic.endswith("STATUS"):  # the server's counters describe everybody's work
            return {"Ssl_cipher": self._client.tls_cipher, "Ssl_version": self._client.tls_version}
        values = self._variables.all(self._variables.defaults if topic.startswith("GLOBAL") else self._state)
        return {name: spell(value) for name, value in values.items()}


def _connection_id(value: Value) -> int:
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= 20:
        return int(value)
    if not isinstance(value, int):
        raise Refusal(Reason.SYNTAX, "KILL takes a connection's number. SHOW PROCESSLIST lists yours.")
    return value
