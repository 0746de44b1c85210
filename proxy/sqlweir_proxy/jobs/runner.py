"""Acts on the jobs that are due: starts them, takes them over, and deletes them.

A runner holds a job for a few seconds at a time. If it dies the hold lapses, and any runner queues the job again,
which is safe because a job only reads.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from time import time

import trio
from msgspec import Struct

from sqlweir_policy.budget import Budget
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.answers.bodies import Problem, problem_of
from sqlweir_proxy.answers.desk import Asker, Desk, basis_of, meta_of
from sqlweir_proxy.answers.questions import decode_question
from sqlweir_proxy.gateway.faults import NotStarted, Unconfirmed, refusal_for
from sqlweir_proxy.identity import lane_of, user_key
from sqlweir_proxy.jobs.model import CANCELLED, QUESTION_PAGE, RECORD_BYTES, Job, JobState, Result
from sqlweir_proxy.jobs.store import JobStore
from sqlweir_proxy.jobs.waiting import Waiting
from sqlweir_proxy.logs import log_fault
from sqlweir_proxy.state.valkey import Unreachable

TICK_SECONDS = 0.5
HOLD_SECONDS = 3
MAX_CRASHES = 3  # so that a job that kills its process cannot do so for ever
_LOST = Problem("unavailable", "[unavailable] The proxy stopped while it ran the job. Submit it again.")


class _Attempt(Struct):
    job: Job
    gives_up_at: float
    stopping: bool = False


class _Success(Struct):
    result: Result
    pages: Sequence[bytes]


def check_size(held: int, budget: Budget, reason: Reason) -> None:
    if held >= budget.max_job_bytes:
        advice = f"Your jobs hold over {budget.max_job_bytes:,} bytes. Delete those whose results you have read."
        raise Refusal(reason, advice)


class Runner:
    def __init__(self, desk: Desk, store: JobStore, retention: float) -> None:
        self._desk = desk
        self._gateway = desk.gateway
        self._store = store
        self._retention = retention
        self._attempts: dict[str, _Attempt] = {}
        self._waiting = Waiting()
        self._woken = trio.Event()

    @property
    def is_idle(self) -> bool:
        return not self._attempts

    def offer(self, job: Job) -> None:
        """Hurries the start of a job that is in the store already."""
        if job.state is JobState.QUEUED:
            self._waiting.add(job)
            self._woken.set()

    def stop(self, job_id: str) -> None:
        """Hurries a cancellation that is in the store already."""
        if attempt := self._attempts.get(job_id):
            attempt.stopping = True

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow_store)
            while True:
                await self._woken.wait()
                self._woken = trio.Event()
                with _errors_contained():
                    for job in self._waiting.take(self._has_turn):
                        if job.id not in self._attempts:
                            with _errors_contained():
                                await self._start(job, nursery)

    async def _follow_store(self) -> None:
        """Reads only the due jobs that are not known to wait."""
        while True:
            with _errors_contained():
                due = await self._store.due(time())
                known = self._waiting.keep(set(due))
                self._woken.set()
                for job_id in due:
                    if job_id not in known and job_id not in self._attempts and not self._gateway.closing:
                        with _errors_contained():
                            if (job := await self._store.get(job_id)) and job.due_at <= time():
                                await self._act_on(job)
            await trio.sleep(TICK_SECONDS)

    async def _act_on(self, job: Job) -> None:
        match job.state:
            case JobState.QUEUED:
                self.offer(job)
            case JobState.RUNNING if job.cancelling or job.crashes + 1 >= MAX_CRASHES:
                await self._store.swap(job, job.ended(JobState.FAILED_UNCERTAIN, _LOST, time(), self._retention), ())
            case JobState.RUNNING:
                if await self._store.swap(job, requeued := job.requeued(job.crashes + 1)):
                    self.offer(requeued)
            case JobState.SUCCEEDED:
                await self._store.swap(job, job.expired(time(), self._retention), ())
            case _:
                await self._store.remove(job)

    async def _start(self, job: Job, nursery: trio.Nursery) -> None:
        try:
            self._gateway.permit(job.principal)
        except Refusal as refusal:
            if refusal.reason is Reason.ACCESS:
                question = await self._store.page(job.id, QUESTION_PAGE)
                if await self._store.swap(job, self._ended(job, refusal), ()) and question:
                    # It is refused again, this time with an audit record.
                    await self._desk.vet_job(Asker(job.principal), decode_question(question), job.id, job.submitted_at)
            return
        budget = self._gateway.budget(job.principal)
        held = job.changed(state=JobState.RUNNING, attempt=job.attempt + 1, due_at=time() + HOLD_SECONDS)
        if await self._store.swap(job, held):
            attempt = self._attempts[job.id] = _Attempt(held, trio.current_time() + budget.job_ms / 1000)
            nursery.start_soon(self._attend, attempt)

    def _has_turn(self, principal: Principal) -> bool:
        """Whether its next job is to be acted on now: started or, if the principal has lost access, cancelled."""
        if self._gateway.closing:
            return False
        try:
            self._gateway.permit(principal)
        except Refusal as refusal:
            return refusal.reason is Reason.ACCESS
        return self._has_room_for(principal, self._gateway.budget(principal))

    def _has_room_for(self, principal: Principal, budget: Budget) -> bool:
        """Jobs leave most of the pool to those who wait for an answer, and one tenant's leave room for another's."""
        in_all = max(1, self._gateway.lender.smallest_pool // 4)
        for_tenant = max(1, min(in_all, budget.concurrency) // 2)
        lanes = [lane_of(attempt.job.principal) for attempt in self._attempts.values()]
        return len(lanes) < in_all and lanes.count(lane_of(principal)) < for_tenant

    async def _attend(self, attempt: _Attempt) -> None:
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_holding, attempt)
                outcome = await self._answer(attempt)
                nursery.cancel_scope.cancel()
            with _errors_contained():
                try:
                    await self._settle(attempt, outcome)
                except Refusal as refusal:  # there may be room for a failure, if not for the result
                    await self._settle(attempt, refusal)
        finally:
            del self._attempts[attempt.job.id]
            self._woken.set()

    async def _keep_holding(self, attempt: _Attempt) -> None:
        while True:
            await trio.sleep(TICK_SECONDS)
            with _errors_contained():
                job = await self._still_held(attempt)
                attempt.stopping |= job is None or job.cancelling
                if job:
                    await self._store.swap(job, job.changed(due_at=time() + HOLD_SECONDS))

    async def _answer(self, attempt: _Attempt) -> _Success | Refusal:
        """A limit that would refuse a waiting caller as busy only delays a job, as does an outage before it runs."""
        while True:
            try:
                return await self._ask(attempt)
            except Exception as error:
                refusal = refusal_for(error).copy()
            is_outage = isinstance(refusal, NotStarted | Unreachable) or not self._gateway.can_audit
            can_wait = refusal.reason is Reason.BUSY or (is_outage and not self._gateway.closing)
            if not can_wait or attempt.stopping or trio.current_time() > attempt.gives_up_at:
                return refusal
            await trio.sleep(TICK_SECONDS)

    async def _ask(self, attempt: _Attempt) -> _Success:
        job = attempt.job
        # Jobs that were accepted together must not all store their results.
        held_by_others = (await self._store.load(user_key(job.principal))).size - job.size
        check_size(held_by_others, self._gateway.budget(job.principal), Reason.LIMIT)
        question = await self._store.page(job.id, QUESTION_PAGE) or b""
        asker = Asker(job.principal, lambda: attempt.stopping)
        addresses = self._gateway.catalog.addresses
        table, receipt = await self._desk.run_job(asker, decode_question(question), job.id, job.submitted_at)
        query, pages = receipt.query, table.pages()
        if query.catalog_version == self._gateway.catalog.catalog_version:  # it may have waited through a reload
            addresses = self._gateway.catalog.addresses
        result = Result(
            columns=table.columns,
            truncated=receipt.truncated,
            meta=meta_of(receipt),
            row_count=table.row_count,
            page_count=len(pages),
            basis=basis_of(query),
            address=addresses.get(query.shape.source, ""),
            versions=(query.policy_version, query.catalog_version),
            views=query.shape.views,
        )
        return _Success(result, [question, *pages])

    async def _settle(self, attempt: _Attempt, outcome: _Success | Refusal) -> None:
        while (job := await self._still_held(attempt)) and not await self._store.swap(
            job, *self._settled(job, outcome)
        ):
            pass

    def _settled(self, job: Job, outcome: _Success | Refusal) -> tuple[Job, Sequence[bytes] | None]:
        """The job after this outcome, and its pages. None keeps those that it has."""
        now = time()
        if job.cancelling and not isinstance(outcome, Unconfirmed):
            return job.ended(JobState.CANCELLED, CANCELLED, now, self._retention), ()
        if isinstance(outcome, _Success):
            size = RECORD_BYTES + sum(map(len, outcome.pages))
            times = {"finished_at": now, "due_at": now + self._retention}
            return job.changed(state=JobState.SUCCEEDED, result=outcome.result, size=size, **times), outcome.pages
        if self._gateway.closing and outcome.reason in (Reason.CANCELLED, Reason.UNAVAILABLE) and not job.cancelling:
            return job.requeued(job.crashes), None
        return self._ended(job, outcome), ()

    def _ended(self, job: Job, refusal: Refusal) -> Job:
        state = JobState.CANCELLED if refusal.reason in (Reason.CANCELLED, Reason.ACCESS) else JobState.FAILED
        if isinstance(refusal, Unconfirmed):
            state = JobState.FAILED_UNCERTAIN
        return job.ended(state, CANCELLED if job.cancelling else problem_of(refusal), time(), self._retention)

    async def _still_held(self, attempt: _Attempt) -> Job | None:
        """The job as it is now, unless this attempt has lost it."""
        job = await self._store.get(attempt.job.id)
        return job if job and job.state is JobState.RUNNING and job.attempt == attempt.job.attempt else None


@contextmanager
def _errors_contained() -> Iterator[None]:
    """What fails is tried again at a later tick. A store that refuses has said why."""
    try:
        with suppress(Refusal):
            yield
    except Exception as error:
        log_fault("running jobs", error)
