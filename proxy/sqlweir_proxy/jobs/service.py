"""What a caller can do with jobs: submit, look, read and cancel."""

import hashlib
import secrets
from datetime import UTC, datetime
from http import HTTPStatus
from time import time
from typing import Annotated

import msgspec
import trio
from msgspec import Meta, Struct

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.answers.bodies import Answer, Declined, Problem, rows_of
from sqlweir_proxy.answers.desk import Asker, Desk, basis_of
from sqlweir_proxy.answers.questions import Question, canonical, decode_question
from sqlweir_proxy.identity import user_key
from sqlweir_proxy.jobs.model import CANCELLED, QUESTION_PAGE, RECORD_BYTES, Job, JobState
from sqlweir_proxy.jobs.runner import Runner, check_size
from sqlweir_proxy.jobs.store import JobStore

MAX_KEY_CHARACTERS = 255
_ID_BYTES = 16


class Status(Struct, frozen=True, omit_defaults=True):
    id: str
    state: JobState
    submitted_at: datetime
    finished_at: datetime | None = None
    expires_at: Annotated[datetime | None, Meta(description="When its result will be deleted.")] = None
    row_count: int | None = None
    page_count: int | None = None
    error: Problem | None = None


class Page(Answer, frozen=True):
    next_page: Annotated[int | None, Meta(description="Null on the last page.")]


class Jobs:
    def __init__(self, desk: Desk, store: JobStore, retention: float) -> None:
        self.runner = Runner(desk, store, retention)
        self._desk = desk
        self._gateway = desk.gateway
        self._store = store
        self._retention = retention
        self._admitting = trio.Lock()

    async def submit(self, asker: Asker, question: Question, idempotency_key: str | None) -> Status:
        principal, now = asker.principal, time()
        self._gateway.permit(principal)
        job_id = secrets.token_hex(_ID_BYTES) if idempotency_key is None else _id_for(principal, idempotency_key)
        await self._desk.vet_job(asker, question, job_id, now)
        body, digest = msgspec.json.encode(question), hashlib.blake2b(canonical(question), digest_size=16).digest()
        async with self._admitting:
            job = await self._store.get(job_id)
            if job is None:
                await self._check_room(principal)
                job = await self._store.add(Job(job_id, principal, digest, now, now, RECORD_BYTES + len(body)), body)
        if job.question_digest != digest:
            advice = "This Idempotency-Key was used for another question. Give each question a key of its own."
            raise Declined(HTTPStatus.CONFLICT, "conflict", advice)
        self.runner.offer(job)
        return _status(job)

    async def status(self, principal: Principal, job_id: str) -> Status:
        return _status(await self._own(principal, job_id))

    async def page(self, asker: Asker, job_id: str, number: int) -> Page:
        job = await self._own(asker.principal, job_id)
        if job.is_unfinished:
            raise Declined(
                HTTPStatus.CONFLICT, "not_ready", f"The job is {job.state}. Ask again when it has SUCCEEDED."
            )
        if job.error:
            # Its owner has access again, and a 401 would tell their client to log in anew.
            error = CANCELLED if job.error.reason == Reason.ACCESS else job.error
            raise Refusal(Reason(error.reason), error.message.partition(" ")[2])
        question = await self._store.page(job_id, QUESTION_PAGE)
        if job.result is None or question is None or time() >= job.due_at:
            raise _expired()
        result = job.result
        if not 1 <= number <= result.page_count:
            raise Declined(HTTPStatus.NOT_FOUND, "not_found", f"The result has pages 1 to {result.page_count}.")
        rows = await self._store.page(job_id, number)
        if rows is None:
            raise _expired()
        query = await self._desk.vet_job(asker, decode_question(question), job_id, job.submitted_at)
        has_moved = result.address not in (None, self._gateway.catalog.addresses.get(query.shape.source))
        has_other_views = result.views not in (None, query.shape.views)
        # Another release may write other SQL under the same policy, which is no reason to withhold a result.
        is_same_policy = result.versions == (query.policy_version, query.catalog_version)
        if has_moved or has_other_views or not (is_same_policy or basis_of(query) == result.basis):
            advice = "What you may see has changed since the job ran. Submit it again."
            raise Declined(HTTPStatus.GONE, "expired", advice)
        self._gateway.permit(asker.principal)
        asker.given.append(result.meta["trace_id"])
        following = number + 1 if number < result.page_count else None
        return Page(result.columns, rows_of([rows]), result.truncated or bool(following), result.meta, following)

    async def cancel(self, principal: Principal, job_id: str) -> Status:
        """Of a job that has succeeded, it deletes the result."""
        while True:
            job, now = await self._own(principal, job_id), time()
            if job.state is JobState.QUEUED:
                new = job.ended(JobState.CANCELLED, CANCELLED, now, self._retention)
            elif job.state is JobState.RUNNING:
                new = job.changed(cancelling=True)
            elif job.state is JobState.SUCCEEDED:
                new = job.expired(now, self._retention)
            else:
                return _status(job)
            if await self._store.swap(job, new, None if new.is_unfinished else ()):
                self.runner.stop(job_id)
                return _status(new)

    async def _own(self, principal: Principal, job_id: str) -> Job:
        """A job belongs to its subject only with the role, tenants and attributes that it was submitted under."""
        self._gateway.permit(principal)
        job = await self._store.get(job_id)
        if job is None or job.principal != principal:
            raise Declined(HTTPStatus.NOT_FOUND, "not_found", "You have no job with this id. Submit it again.")
        return job

    async def _check_room(self, principal: Principal) -> None:
        budget, load = self._gateway.budget(principal), await self._store.load(user_key(principal))
        if load.unfinished >= budget.max_jobs:
            raise Refusal(Reason.BUSY, f"You have {budget.max_jobs:,} unfinished jobs. Wait for some, or cancel them.")
        check_size(load.size, budget, Reason.BUSY)


def _id_for(principal: Principal, idempotency_key: str) -> str:
    if not 0 < len(idempotency_key) <= MAX_KEY_CHARACTERS:
        advice = f"An Idempotency-Key has 1 to {MAX_KEY_CHARACTERS} characters. A UUID serves well."
        raise Refusal(Reason.LIMIT, advice)
    return hashlib.blake2b(ascii((principal, idempotency_key)).encode(), digest_size=_ID_BYTES).hexdigest()


def _status(job: Job) -> Status:
    result = job.result
    return Status(
        job.id,
        job.state,
        datetime.fromtimestamp(job.submitted_at, UTC),
        None if job.finished_at is None else datetime.fromtimestamp(job.finished_at, UTC),
        datetime.fromtimestamp(job.due_at, UTC) if result else None,
        result.row_count if result else None,
        result.page_count if result else None,
        job.error,
    )


def _expired() -> Declined:
    return Declined(HTTPStatus.GONE, "expired", "The job's result has been deleted. Submit it again.")
