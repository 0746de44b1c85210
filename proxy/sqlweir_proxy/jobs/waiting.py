"""The queued jobs that a runner knows of, so that it need not read them again while they wait for room."""

from collections import OrderedDict
from collections.abc import Callable, Container, Iterator

from sqlweir_policy.principal import Principal
from sqlweir_proxy.jobs.model import Job


class Waiting:
    """The store decides: a job that has changed there since cannot be started from here."""

    def __init__(self) -> None:
        self._lines: dict[Principal, OrderedDict[str, Job]] = {}

    def add(self, job: Job) -> None:
        line = self._lines.setdefault(job.principal, OrderedDict())
        is_earliest = bool(line) and job.due_at < _first(line).due_at  # it was queued again
        line[job.id] = job
        if is_earliest:
            line.move_to_end(job.id, last=False)

    def keep(self, due: Container[str]) -> set[str]:
        """Forgets the others, and returns the ids of those that are left."""
        for principal, line in list(self._lines.items()):
            for job_id in [job_id for job_id in line if job_id not in due]:
                self._remove(principal, job_id)
        return set().union(*self._lines.values())

    def take(self, has_turn: Callable[[Principal], bool]) -> Iterator[Job]:
        """The earliest first. Only each principal's first is looked at."""
        ready = list(self._lines)
        while ready := [principal for principal in ready if principal in self._lines and has_turn(principal)]:
            job = min((_first(self._lines[principal]) for principal in ready), key=lambda job: job.due_at)
            self._remove(job.principal, job.id)
            yield job

    def _remove(self, principal: Principal, job_id: str) -> None:
        del self._lines[principal][job_id]
        if not self._lines[principal]:
            del self._lines[principal]


def _first(line: OrderedDict[str, Job]) -> Job:
    return next(iter(line.values()))
