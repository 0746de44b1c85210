"""One statement's life: its state, its deadline, and what it holds."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from itertools import chain, count
from math import ceil
from time import monotonic_ns, time
from typing import Self

import trio
from msgspec import Struct, field

from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.plan.admit import Admission
from sqlweir_policy.plan.advice import too_costly
from sqlweir_policy.spec import Compiled
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.values import Value
from sqlweir_proxy.audit import Action, StopRecord, Timings
from sqlweir_proxy.gateway.courses import Course
from sqlweir_proxy.gateway.faults import Unconfirmed, ends_connection, is_cancellation, refusal_for
from sqlweir_proxy.gateway.lengths import quick_fingerprint
from sqlweir_proxy.gateway.standings import Standing
from sqlweir_proxy.gateway.strays import Strays
from sqlweir_proxy.identity import NEVER
from sqlweir_proxy.logs import log
from sqlweir_proxy.mutable import often_set
from sqlweir_proxy.upstream.lag import UNKNOWN
from sqlweir_proxy.upstream.lease import Lease
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.wire.results import ResultReader

MILLISECOND = 1_000_000  # the clock counts nanoseconds
_NOT_LET_IN = Standing("", "", Budget())


class Request(Struct, frozen=True, gc=False):
    connection: int  # it has one request at a time
    caller: Caller
    text: str
    parameters: Sequence[Value] | None  # given, even if empty, for a prepared statement; its rows are binary
    has_left: Callable[[], bool]
    # The front calls the gateway inside this scope, and opens a new one after any refusal: the gateway cancels it to
    # stop the statement. Opening one costs a fifth of a point query, so a connection's requests can share it.
    scope: trio.CancelScope
    valid_until: int = NEVER  # the end of the login that it came under
    spec: str | bytes | None = None  # JSON, which is compiled in place of `text`
    truncates: bool = False  # the front can mark a result as cut, so the first rows of a long one are an answer
    accepted_at: float | None = None  # of a job, by the wall clock. A range such as "last month" counts from then.
    job: str | None = None  # its id


class State(StrEnum):
    QUEUED = "QUEUED"  # until it is approved
    REJECTED = "REJECTED"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLING = "CANCELLING"
    CANCELLED = "CANCELLED"  # the database has confirmed the stop
    FAILED_UNCERTAIN = "FAILED_UNCERTAIN"  # it has not, and the statement may still be running there


TRANSITIONS: dict[State, set[State]] = {state: set() for state in State} | {
    State.QUEUED: {State.RUNNING, State.REJECTED, State.CANCELLING},
    State.RUNNING: {State.SUCCEEDED, State.FAILED, State.CANCELLING},
    State.CANCELLING: {State.CANCELLED, State.FAILED, State.FAILED_UNCERTAIN},
}
QUEUED, RUNNING, SUCCEEDED = State.QUEUED, State.RUNNING, State.SUCCEEDED  # reading an enum's member is slow


@often_set
class Run(Struct, eq=False, gc=False):
    request: Request
    action: Action
    trace_id: str
    started: int = field(default_factory=monotonic_ns)
    state: State = QUEUED
    phase: str = "review"  # a field of Timings
    timings: Timings = field(default_factory=Timings)
    deadline: int = NEVER
    # What it has gained so far:
    standing: Standing = _NOT_LET_IN
    budget: Budget = _NOT_LET_IN.budget
    compiled: Compiled | None = None
    query: CheckedQuery | None = None
    course: Course | None = None
    fingerprint: str | None = None  # of a long statement that was refused
    has_slot: bool = False
    lease: Lease | None = None
    pool: Pool | None = None  # of `lease`
    admission: Admission | None = None
    result: ResultReader | None = None
    cut: Refusal | None = None  # why the result was truncated, unless by a spec's own limit
    # Only copies of it are raised. A traceback would close a cycle, which no collection would find.
    refusal: Refusal | None = None
    stop_record: StopRecord | None = None
    read_at: float = 0.0  # of a result that went through the cache
    as_of: float | None = None  # likewise
    cached: bool = False
    followers: int = 0  # identical statements that wait for its rows. For them it goes on if its client leaves.
    passed_on: bool = False  # a session's statement has become another run, which is audited in its place

    def move(self, state: State) -> None:
        if state not in TRANSITIONS[self.state]:
            raise RuntimeError(f"a statement cannot go from {self.state} to {state}")
        self.state = state

    def enter(self, phase: str, milliseconds: int) -> None:
        """A phase gets the smaller of its own time and what is left of the whole."""
        if self.refusal is not None:  # it was stopped between two waits, and might not hear so until it had been sent
            raise self.refusal.copy()
        own, whole = self._end_phase() + milliseconds * MILLISECOND, self.budget.total_ms * MILLISECOND
        self.phase, self.deadline = phase, self.started + (own if own < whole else whole)

    def start_again(self) -> None:
        """What an outdated policy made of it must not reach its audit record."""
        self.query = self.course = self.admission = None
        self.enter("review", self.budget.total_ms)

    def end(self) -> None:
        """Takes the last steps to a final state, unless a stop in the database has done so."""
        if self.refusal is None:
            if self.state is QUEUED:
                self.move(RUNNING)
            if self.state is RUNNING:  # or the rest of a truncated result was stopped
                self.move(SUCCEEDED)
        elif TRANSITIONS[self.state] and self.refusal.reason is Reason.CANCELLED:
            self.move(State.CANCELLING)
            self.move(State.CANCELLED)
        elif TRANSITIONS[self.state]:
            self.move(State.REJECTED if self.state is QUEUED else State.FAILED)
        self._end_phase()

    def stop(self, cause: Refusal) -> None:
        """The first cause is the answer, whatever the database says afterwards."""
        if self.refusal is None:
            self.refusal = cause
            self.request.scope.cancel()

    def is_answered_by(self, error: BaseException) -> bool:
        """Takes its refusal from the error. A cancellation that `stop` did not cause is no answer, and must go on."""
        was_stopped = self.refusal is not None and is_cancellation(error)
        self.refusal = self.refusal or refusal_for(error).copy()
        if self.lease and ends_connection(error):
            self.lease.evict = True
        if isinstance(error, Exception):
            error.__traceback__ = None  # its frames may refer to it, as they do to the run
            return True
        return was_stopped

    async def stop_in_database(self, lease: Lease, pool: Pool, strays: Strays) -> None:
        self.move(State.CANCELLING)
        proven = await lease.stop(pool.control)
        victim = lease.connection.identity
        self.stop_record = StopRecord(victim.server, victim.thread, lease.epoch, lease.kills, lease.evict)
        if proven:
            self.move(State.FAILED if self.refusal and self.refusal.reason is Reason.UNAVAILABLE else State.CANCELLED)
        else:
            self.move(State.FAILED_UNCERTAIN)
            self.refusal = self.refusal and Unconfirmed(*self.refusal.args)
            log.error("statement %s may still run in thread %d of %s", self.trace_id, victim.thread, victim.server)
            strays.add(self.trace_id, victim, pool.control)

    def live_as_of(self) -> float | None:
        return self.pool.lag.as_of(self.started) if self.pool else None

    def summary(self) -> dict[str, object]:
        """How a `revoked` event names it, so that its own audit record can be found."""
        form = self.query.shape.fingerprint if self.query else quick_fingerprint(self.request.text)
        found_by = {"trace_id": self.trace_id, "fingerprint": form, "connection": self.request.connection}
        return found_by | ({"job": self.request.job} if self.request.job else {})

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
        """Returns the run's age. Until its end, `total` is the time of the phases that have ended."""
        age, timings = monotonic_ns() - self.started, self.timings
        setattr(timings, self.phase, (total := age // 1000) - timings.total)
        timings.total = total
        return age


class Receipt(Struct, frozen=True):
    """What is known of a result that has been given."""

    query: CheckedQuery
    trace_id: str
    compiled: Compiled | None
    truncated: bool
    cut: Refusal | None
    read_at: float
    cached: bool
    as_of: float | None  # it shows every change until then, if its source's lag is followed
    freshness: int | None  # how many seconds old its dataset or its tables let it be

    @classmethod
    def of(cls, run: Run) -> Self:
        assert run.query and run.course
        truncated = bool(run.result and run.result.exceeded)
        read_at, as_of = (run.read_at, run.as_of) if run.read_at else (time(), run.live_as_of())
        freshness = (run.compiled and run.compiled.freshness_seconds) or run.course.tolerated_lag
        return cls(run.query, run.trace_id, run.compiled, truncated, run.cut, read_at, run.cached, as_of, freshness)

    def lag_notices(self) -> tuple[str, ...]:
        if self.as_of == UNKNOWN:
            return ("The database may be behind, by how much is not known. Recent changes can be missing.",)
        if self.as_of and self.freshness and (age := self.read_at - self.as_of) > self.freshness:
            return (f"The database is behind. Changes of the last {ceil(age):,} seconds can be missing.",)
        return ()


def trace_ids() -> Iterator[str]:
    """Callers see theirs, so a counter would tell them how much the others ask. Drawing many at once is as cheap."""
    return chain.from_iterable(secrets.token_bytes(4096).hex(" ", 16).split() for _ in count())
