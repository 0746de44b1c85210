"""A job, and the steps between its states. Each step gives a new job; a store swaps it in if nobody was faster."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, structs

from sqlweir_policy.principal import Principal
from sqlweir_proxy.answers.bodies import Problem
from sqlweir_proxy.answers.rows import Column

QUESTION_PAGE = 0  # a result's pages follow it
RECORD_BYTES = 1024  # what a job counts for, besides its pages


class JobState(StrEnum):
    QUEUED = "QUEUED"
    RUNNING = "RUNNING"
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    FAILED_UNCERTAIN = "FAILED_UNCERTAIN"  # its statement may still be running in the database
    EXPIRED = "EXPIRED"


TRANSITIONS = {
    JobState.QUEUED: {JobState.RUNNING, JobState.CANCELLED},
    JobState.RUNNING: {
        JobState.QUEUED,  # its process has stopped
        JobState.SUCCEEDED,
        JobState.FAILED,
        JobState.CANCELLED,
        JobState.FAILED_UNCERTAIN,
    },
    JobState.SUCCEEDED: {JobState.EXPIRED},
}


class Result(Struct, frozen=True):
    columns: tuple[Column, ...]
    truncated: bool
    meta: dict[str, Any]
    row_count: int
    page_count: int
    basis: bytes  # see `basis_of`
    address: str | None = None  # of the source that it was read from
    versions: tuple[str, str] | None = None  # of the policy and the catalog that it ran under
    views: bytes | None = None  # see `Shape`


class Job(Struct, frozen=True):
    """Times are seconds of the wall clock."""

    id: str
    principal: Principal
    question_digest: bytes
    submitted_at: float
    due_at: float  # when a runner must act: start it, take it over from a dead runner, or delete it
    size: int  # of what is stored
    state: JobState = JobState.QUEUED
    revision: int = 0
    attempt: int = 0  # names the run that holds it
    crashes: int = 0
    cancelling: bool = False
    finished_at: float | None = None
    error: Problem | None = None
    result: Result | None = None

    @property
    def is_unfinished(self) -> bool:
        return self.state in (JobState.QUEUED, JobState.RUNNING)

    def changed(self, **changes: Any) -> "Job":
        state = changes.get("state", self.state)
        if state is not self.state and state not in TRANSITIONS.get(self.state, ()):
            raise RuntimeError(f"a job cannot go from {self.state} to {state}")
        return structs.replace(self, revision=self.revision + 1, **changes)

    def requeued(self, crashes: int) -> "Job":
        return self.changed(state=JobState.QUEUED, due_at=self.submitted_at, crashes=crashes)

    def ended(self, state: JobState, error: Problem, now: float, retention: float) -> "Job":
        return self.changed(state=state, error=error, finished_at=now, due_at=now + retention, size=RECORD_BYTES)

    def expired(self, now: float, retention: float) -> "Job":
        """The job itself is kept for as long again, to say what became of its result."""
        return self.changed(state=JobState.EXPIRED, result=None, due_at=now + retention, size=RECORD_BYTES)


CANCELLED = Problem("cancelled", "[cancelled] The job was cancelled. Submit it again if you still need it.")
