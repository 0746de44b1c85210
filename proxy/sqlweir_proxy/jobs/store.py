"""Where jobs are kept. Every rule about them is above the store, so that several processes can share one."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from sqlweir_proxy.jobs.model import Job


class Load(Struct, frozen=True):
    """What one subject holds."""

    unfinished: int = 0
    size: int = 0


class JobStore(Protocol):
    """Each call is atomic, and lasts once it has returned. A store that cannot be reached raises a refusal."""

    async def add(self, job: Job, question: bytes) -> Job:
        """Stores the job with its question as page 0, unless its id is taken. Returns the job that has the id."""

    async def get(self, job_id: str) -> Job | None: ...

    async def swap(self, old: Job, new: Job, pages: Sequence[bytes] | None = None) -> bool:
        """Only if the stored job still has the revision of `old`. `pages`, if given, replace all of its pages."""

    async def remove(self, job: Job) -> None:
        """With its pages, and only if the stored job still has this revision."""

    async def page(self, job_id: str, number: int) -> bytes | None: ...

    async def due(self, now: float) -> list[str]:
        """The ids of those whose `due_at` has come, the earliest first."""

    async def load(self, subject: str) -> Load: ...
