"""What the log says about a statement, and the names of its other events. A field never changes its meaning."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from sqlweir_policy.errors import Reason
from sqlweir_policy.plan.admit import Estimate
from sqlweir_policy.principal import Tenant

Action = Literal["query", "prepare", "explain", "session", "job"]
# The log writes these about itself.
OwnEventName = Literal["started", "stopped", "rotated", "continued", "repaired", "resumed"]
EventName = Literal["revoked", "restored", "reloaded", "reload_failed", "drift", "stop_confirmed", "stop_abandoned"]


class Timings(Struct, gc=False):
    """In microseconds."""

    review: int = 0
    cache: int = 0  # to look there, and to wait for an identical statement
    queue: int = 0  # for one of the tenant's slots
    pool: int = 0  # for a connection, while all were lent
    connect: int = 0  # for a connection, while some were not
    plan: int = 0
    execute: int = 0
    total: int = 0


class StopRecord(Struct, gc=False):
    """What was done to stop a statement in the database."""

    server: str
    thread: int
    epoch: int
    kills: int
    evicted: bool


class Protected(Struct, gc=False):
    """An aggregate over columns that the caller may not display."""

    columns: tuple[str, ...]
    variant: str  # equal only for statements that are the same in their literals too


class Record(Struct, gc=False):
    time: datetime
    trace_id: str
    action: Action
    subject: str
    role: str
    tenants: tuple[Tenant, ...]
    purpose: str | None
    connection: int
    fingerprint: str
    policy_version: str
    catalog_version: str
    verdict: Literal["allowed", "refused"]
    reason: Reason | None
    code: int | None
    state: str
    source: str | None
    dataset: str | None  # of a spec
    tables: tuple[str, ...]
    uses: Mapping[str, tuple[str, ...]]
    joins: tuple[str, ...]
    protected: Protected | None
    plan: str | None
    estimate: Estimate | None
    probe: bool
    microseconds: Timings
    rows: int
    bytes: int
    stop: StopRecord | None
    freshness: Literal["live", "cached"] = "live"
    job: str | UnsetType = UNSET  # other records leave the key out
