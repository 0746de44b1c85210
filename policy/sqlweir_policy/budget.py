"""What one statement may cost."""

from typing import Annotated

from msgspec import Meta, Struct, structs

Positive = Annotated[int, Meta(gt=0)]
NotNegative = Annotated[int, Meta(ge=0)]


class Budget(Struct, frozen=True, forbid_unknown_fields=True, cache_hash=True):
    queue_ms: NotNegative = 500
    connect_ms: Positive = 1000
    plan_ms: Positive = 1000
    execute_ms: Positive = 3000
    total_ms: Positive = 8000
    probe_ms: Positive = 250
    max_rows: Positive = 10_000
    max_bytes: Positive = 8_388_608
    max_value_bytes: Positive = 65_536
    max_examined_rows: Positive = 1_000_000
    max_scan_rows: Positive = 10_000_000
    max_joins: NotNegative = 8
    max_offset: NotNegative = 10_000
    max_recursion: Positive = 1000
    queries_per_second: Positive = 100
    concurrency: Positive = 8
    job_ms: Positive = 60_000
    max_jobs: Positive = 100
    max_job_bytes: Positive = 268_435_456

    def for_job(self) -> "Budget":
        """A job may wait for `job_ms` and run for as long, but never gets less time than a query."""
        queue_ms, execute_ms = max(self.job_ms, self.queue_ms), max(self.job_ms, self.execute_ms)
        return structs.replace(self, queue_ms=queue_ms, execute_ms=execute_ms, total_ms=self.total_ms + 2 * self.job_ms)
