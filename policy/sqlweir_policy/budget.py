"""What one statement may cost."""

from typing import Annotated

from msgspec import Meta, Struct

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
