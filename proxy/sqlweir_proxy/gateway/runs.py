"""One statement's life: its state, its deadline, and what it holds."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from time import monotonic_ns

import trio
from msgspec import Struct

from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.plan.admit import Admission
from sqlweir_policy.plan.advice import too_costly
from sqlweir_policy.review import fingerprint
from sqlweir_policy.spec import Compiled
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.values import Value
from sqlweir_proxy.audit import Action, StopRecord, Timings
from sqlweir_proxy.gateway.faults import is_cancellation, refusal_for
from sqlweir_proxy.gateway.forked import is_long
from sqlweir_proxy.gateway.results import Unconfirmed
from sqlweir_proxy.gateway.standings import Standing
from sqlweir_proxy.identity import NEVER
from sqlweir_proxy.logs import log
from sqlweir_proxy.upstream.lease import Lease
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.wire.results import ResultReader

MILLISECOND = 1_000_000  # the clock counts nanoseconds


class Request(Struct, frozen=True, gc=False):
    connection: int  # it has one request at a time
    caller: Caller
    text: str
    parameters: Sequence[Value] | None  # given, even if empty, for a prepared statement; its rows are binary
    has_left: Callable[[], bool]
    # The front calls the gateway inside this scope, and opens a new one after any refusal: the gateway cancels it to
    # stop the statement. Opening one costs a fifth of a point query, so a connection's requests can share it.
    scope: trio.CancelScope
    spec: str | bytes | None = None  # JSON, which is compiled in place of `text`
    truncates: bool = False  # the front can mark a result as cut, so the first rows of a long one are an answer
    accepted_at: float | None = None  # of a job, by the wall clock. A range such as "last month" counts from then.
    valid_until: int = NEVER  # the end of the login that it came under


class Receipt(Struct, frozen=True, gc=False):
    """What is known of a result that has been given."""

    query: CheckedQuery
    trace_id: str
    compiled: Compiled | None
    truncated: bool
    cut: Refusal | None  # why, if it was truncated by the budget and not by a spec's own limit
    read_at: float
    cached: bool


class State(StrEnum):
    QUEUED = "QUEUED"  # until it is approved
    REJECTED = "REJECTED"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLING = "CANCELLING"
    CANCELLED = "CANCELLED"  # the database has confirmed the stop
    FAILED_UNCERTAIN = "FAILED_UNCERTAIN"  # it has not, and the statement may still be running there


TRANSITIONS = {
    State.QUEUED: {State.RUNNING, State.REJECTED, State.CANCELLING},
    State.RUNNING: {State.SUCCEEDED, State.FAILED, State.CANCELLING},
    State.CANCELLING: {State.CANCELLED, State.FAILED, State.FAILED_UNCERTAIN},
}


class Run:
    # What it has gained so far. A run is made for each statement, so it starts with as little as possible.
    state = State.QUEUED
    phase = "review"  # a field of Timings
    budget = Budget()
    deadline = 1 << 63
    compiled: Compiled | None = None
    query: CheckedQuery | None = None
    fingerprint: str | None = None  # of a long statement that was refused
    standing: Standing
    has_slot = False
    pool: Pool  # of `lease`
    lease: Lease | None = None
    admission: Admission | None = None
    result: ResultReader | None = None
    refusal: Refusal | None = None
    stop_record: StopRecord | None = None
    read_at = 0.0  # of a result that went through the cache
    cached = False
    followers = 0  # identical statements that wait for its rows. For them it goes on, should its own client leave.
    passed_on = False  # a session's statement has become another run, which is audited in its place

    def __init__(self, request: Request, action: Action, trace_id: str) -> None:
        self.request = request
        self.action = action
        self.trace_id = trace_id
        self.timings = Timings()
        self.started = self.phase_started = monotonic_ns()

    def move(self, state: State) -> None:
        if state not in TRANSITIONS.get(self.state, ()):
            raise RuntimeError(f"a statement cannot go from {self.state} to {state}")
        self.state = state

    def enter(self, phase: str, milliseconds: int) -> None:
        """A phase gets the smaller of its own time and what is left of the whole."""
        now = self._end_phase()
        self.phase, self.phase_started = phase, now
        self.deadline = min(now + milliseconds * MILLISECOND, self.started + self.budget.total_ms * MILLISECOND)

    def end(self) -> None:
        """Takes the last steps to a final state, unless a stop in the database has done so."""
        if self.refusal is None:
            if self.state is State.QUEUED:
                self.move(State.RUNNING)
            if self.state is State.RUNNING:  # or the rest of a truncated result was stopped
                self.move(State.SUCCEEDED)
        elif self.state in TRANSITIONS and self.refusal.reason is Reason.CANCELLED:
            self.move(State.CANCELLING)
            self.move(State.CANCELLED)
        elif self.state in TRANSITIONS:
            self.move(State.REJECTED if self.state is State.QUEUED else State.FAILED)
        self.timings.total = (self._end_phase() - self.started) // 1000

    def stop(self, cause: Refusal) -> None:
        """The first cause is the answer, whatever the database says afterwards."""
        if self.refusal is None:
            self.refusal = cause
            self.request.scope.cancel()

    def is_answered_by(self, error: BaseException) -> bool:
        """Takes its refusal from the error. A cancellation that `stop` did not cause is no answer, and must go on."""
        was_stopped = self.refusal is not None and is_cancellation(error)
        self.refusal = self.refusal or refusal_for(error)
        return was_stopped or isinstance(error, Exception)

    async def stop_in_database(self, lease: Lease) -> None:
        self.move(State.CANCELLING)
        proven = await lease.stop(self.pool.control)
        victim = lease.connection.identity
        self.stop_record = StopRecord(victim.server, victim.thread, lease.epoch, lease.kills, lease.evict)
        if proven:
            self.move(State.FAILED if self.refusal and self.refusal.reason is Reason.UNAVAILABLE else State.CANCELLED)
        else:
            self.move(State.FAILED_UNCERTAIN)
            self.refusal = self.refusal and Unconfirmed(*self.refusal.args)
            log.error("statement %s may still run in thread %d of %s", self.trace_id, victim.thread, victim.server)

    def summary(self) -> dict[str, object]:
        """What finds its own audit record, for that of a revocation."""
        text = self.request.text
        form = self.query.shape.fingerprint if self.query else fingerprint("" if is_long(text) else text)
        return {"trace_id": self.trace_id, "fingerprint": form, "connection": self.request.connection}

    def overdue(self) -> Refusal:
        """The answer, if the present phase runs out of time."""
        budget = self.budget
        if self.phase == "review":
            return Refusal(Reason.TIMEOUT, "The statement could not be reviewed in time. Send a shorter one.")
        if self.phase == "queue":
            return Refusal(Reason.BUSY, "The statement's turn did not come in time. Send it again shortly.")
        if self.phase == "pool":
            return Refusal(Reason.BUSY, "No connection to the database became free in time. Send it again shortly.")
        if self.phase == "connect":
            return Refusal(Reason.UNAVAILABLE, "The database did not answer in time. Try again shortly.")
        if self.phase == "plan" and self.query:
            return too_costly(self.query.shape)
        if self.admission and self.admission.probe and self.admission.refusal:
            return self.admission.refusal
        limit = budget.total_ms if self.deadline >= self.started + budget.total_ms * MILLISECOND else budget.execute_ms
        advice = f"The statement was stopped after {limit:,} ms. Narrow it with a condition on an indexed column."
        return Refusal(Reason.TIMEOUT, advice)

    def _end_phase(self) -> int:
        now = monotonic_ns()
        setattr(self.timings, self.phase, (now - self.phase_started) // 1000)
        return now


def trace_ids() -> Iterator[str]:
    """Callers see theirs, so a counter would tell them how much the others ask. Drawing many at once is as cheap."""
    while True:
        yield from re.findall(".{32}", secrets.token_hex(4096))
