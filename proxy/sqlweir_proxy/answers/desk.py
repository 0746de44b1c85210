"""Takes a question to the gateway. Nothing that one question does to its session lasts to the next."""

import hashlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from itertools import count
from time import time
from typing import Any, TypeVar
from weakref import ref

import msgspec
import trio
from msgspec import Struct, field, structs

from sqlweir_policy.catalog.view import View, kept_with_view
from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.session import Client, Explain, Query, Rows, Session, SpecCall, is_command
from sqlweir_policy.spec import Overview, overview
from sqlweir_proxy.answers.bodies import Answer, rows_of
from sqlweir_proxy.answers.grammars import Grammars
from sqlweir_proxy.answers.questions import Question
from sqlweir_proxy.answers.rows import Table
from sqlweir_proxy.gateway.explanations import explained
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.gateway.runs import Receipt, Request
from sqlweir_proxy.identity import NEVER
from sqlweir_proxy.wire.constants import UTF8MB4_COLLATION

T = TypeVar("T")

_CLIENT = Client(0, "%", UTF8MB4_COLLATION)  # the same for all, so that a job's statement reads the same each time
_REMEMBERED_SESSIONS = 1024
_SPEC_TEXT = "CALL sqlweir.query(?)"
_NO_SESSION = "Each request stands alone, so there is no session to change or list. Send a query, SHOW or EXPLAIN."
_NO_JOB = 'A job runs a SELECT, or a spec given as {"spec": {...}}. Send SHOW and the like to /v1/query.'


class Asker(Struct, frozen=True):
    """Who asks, for one HTTP request, MCP call or job."""

    principal: Principal
    has_left: Callable[[], bool] = lambda: False
    valid_until: int = NEVER
    given: list[str] = field(default_factory=list)  # the trace ids of its answers, for a revocation that cuts them off


class Desk:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self._grammars = Grammars()
        self._sessions_catalog = ref(gateway.catalog)
        self._sessions: dict[tuple[Principal, str | None], Session] = {}
        self._connections = count(-1, -1)  # those of the MySQL protocol are positive

    async def ask(self, asker: Asker, question: Question) -> Answer:
        table = Table()
        request, session = self._request(asker, question)
        steps = self._query(request, table) if _is_query(question) else self._command(request, session, table)
        truncated, meta = await _scoped(request, steps)
        asker.given.append(meta["trace_id"])
        return Answer(table.columns, rows_of(table.pages()), truncated, meta)

    async def run_job(self, asker: Asker, question: Question, job_id: str, accepted_at: float) -> tuple[Table, Receipt]:
        table = Table()
        request, _ = self._request(asker, question, job_id, accepted_at)
        return table, Receipt.of(await _scoped(request, self.gateway.execute(request, table)))

    async def vet_job(self, asker: Asker, question: Question, job_id: str, accepted_at: float) -> CheckedQuery:
        request, _ = self._request(asker, question, job_id, accepted_at)
        if not _is_query(question):
            with self.gateway.local(request):  # to audit it
                raise Refusal(Reason.UNSUPPORTED, _NO_JOB)
        return await _scoped(request, self.gateway.vet(request))

    async def catalog(self, asker: Asker, search: str, limit: int | None) -> Overview:
        request, _ = self._request(asker, Question("SHOW TABLES"))
        with request.scope, self.gateway.local(request) as local:
            work = partial(overview, self.gateway.catalog, asker.principal, search, limit)
            found = await self.gateway.watched(local, self.gateway.aside.in_thread(local, work))
        asker.given.append(local.trace_id)
        return found

    async def grammar(self, asker: Asker, form: str, names: list[str], question: str) -> str:
        request, session = self._request(asker, Question("SHOW TABLES"))
        with request.scope, self.gateway.local(request) as local:
            building = self._grammars.build(self.gateway.catalog, session, form, names, question)
            grammar = await self.gateway.watched(local, building)
        asker.given.append(local.trace_id)
        return grammar

    async def _query(self, request: Request, table: Table) -> tuple[bool, dict[str, Any]]:
        receipt = Receipt.of(await self.gateway.execute(request, table))
        return receipt.truncated, meta_of(receipt)

    async def _command(self, request: Request, session: Session, table: Table) -> tuple[bool, dict[str, Any]]:
        with self.gateway.local(request) as local:
            command = await self.gateway.parse(local, session)
            outcome = command and await self.gateway.carry_out(local, session, command)
            if not isinstance(outcome, Rows | Query | SpecCall | Explain | None):
                raise Refusal(Reason.UNSUPPORTED, _NO_SESSION)
            local.passed_on = not isinstance(outcome, Rows)
        match outcome:
            case Rows():
                table.take(outcome)
                return False, _meta(local.trace_id, None, cached=False, notices=())
            case Explain(text):
                table.take(await explained(self.gateway, structs.replace(request, text=text), local.trace_id))
                return False, _meta(local.trace_id, None, cached=False, notices=())
            case Query(text, caller):
                request = structs.replace(request, text=text, caller=caller)
            case SpecCall(spec):
                request = structs.replace(request, spec=spec)
        return await self._query(request, table)

    def _request(
        self, asker: Asker, question: Question, job_id: str | None = None, accepted_at: float | None = None
    ) -> tuple[Request, Session]:
        gateway, principal = self.gateway, asker.principal
        if self._sessions_catalog() is not gateway.catalog or len(self._sessions) > _REMEMBERED_SESSIONS:
            self._sessions_catalog, self._sessions = ref(gateway.catalog), {}
        # A query leaves its session as it was, so the next can have the same one.
        is_query = _is_query(question)
        known = self._sessions.get((principal, question.database)) if is_query else None
        session = known or Session(principal, gateway.schema, _CLIENT, gateway.budget(principal))
        request = Request(
            next(self._connections),
            session,
            _SPEC_TEXT if question.sql is None else question.sql,
            None,
            asker.has_left,
            trio.CancelScope(),
            spec=bytes(question.spec) if question.spec else None,
            truncates=True,
            accepted_at=accepted_at,
            job=job_id,
            valid_until=asker.valid_until,
        )
        if not known:
            self._choose_database(request, session, question.database)
            if is_query:
                self._sessions[principal, question.database] = session
        return request, session

    def _choose_database(self, request: Request, session: Session, named: str | None) -> None:
        view = self.gateway.catalog.view(session.principal.role)
        if (database := named or _only_database(view)) is not None:
            try:
                session.use(database, view)
            except Refusal:
                with self.gateway.local(request):  # to audit it
                    raise


def meta_of(receipt: Receipt) -> dict[str, Any]:
    notices = receipt.query.shape.notices + ((receipt.cut.advice,) if receipt.cut else ()) + receipt.lag_notices()
    meta = _meta(receipt.trace_id, receipt.read_at, receipt.cached, notices)
    if receipt.as_of is not None:
        meta["as_of"] = _instant(receipt.as_of) if receipt.as_of else None
    return msgspec.to_builtins(receipt.compiled.meta) | meta if receipt.compiled else meta


def basis_of(query: CheckedQuery) -> bytes:
    """A result may be read for as long as its question, reviewed afresh, has the basis that it had when it ran."""
    budget = query.budget
    parts = query.shape.source, query.sql, budget.max_rows, budget.max_bytes, budget.max_value_bytes
    return hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest()


def _is_query(question: Question) -> bool:
    return question.sql is None or not is_command(question.sql)


def _meta(trace_id: str, read_at: float | None, cached: bool, notices: tuple[str, ...]) -> dict[str, Any]:
    return {"trace_id": trace_id, "read_at": _instant(read_at or time()), "cached": cached, "notices": notices}


def _instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@kept_with_view
def _only_database(view: View) -> str | None:
    databases = view.databases
    return databases[0] if len(databases) == 1 else None


async def _scoped(request: Request, call: Awaitable[T]) -> T:
    with request.scope:
        return await call
    raise AssertionError("the gateway turns a stop into a refusal")
