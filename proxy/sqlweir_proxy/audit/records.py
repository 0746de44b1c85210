"""What the log says about a statement, and the names of its other events. A field never changes its meaning."""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, json

from sqlweir_policy.errors import Reason
from sqlweir_policy.plan.admit import Estimate
from sqlweir_policy.principal import Tenant
from sqlweir_proxy.mutable import often_set

Action = Literal["query", "prepare", "explain", "session", "job"]
# The log writes these about itself.
OwnEventName = Literal["started", "stopped", "rotated", "continued", "repaired", "resumed"]
EventName = Literal["revoked", "restored", "reloaded", "reload_failed", "drift", "stop_confirmed", "stop_abandoned"]

encode = json.Encoder(enc_hook=dict).encode


@often_set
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


class Heading(Struct, gc=False):
    """The fields of a statement's line that are the same each time that it runs, and so are encoded only once."""

    subject: str
    role: str
    tenants: tuple[Tenant, ...]
    purpose: str | None
    fingerprint: str
    policy_version: str
    catalog_version: str
    source: str | None = None
    tables: tuple[str, ...] = ()
    uses: Mapping[str, tuple[str, ...]] = {}
    joins: tuple[str, ...] = ()

    def encoded(self) -> bytes:
        """As further members of a JSON object."""
        return b"," + encode(self)[1:-1]


class Record(Struct, gc=False):
    """The other fields."""

    time: datetime
    trace_id: str
    action: Action
    connection: int
    state: str
    microseconds: Timings
    rows: int = 0
    bytes: int = 0
    plan: str | None = None
    estimate: Estimate | None = None
    probe: bool = False
    stop: StopRecord | None = None
    verdict: Literal["allowed", "refused"] = "allowed"
    reason: Reason | None = None
    code: int | None = None
    dataset: str | None = None  # of a spec
    protected: Protected | None = None
    freshness: Literal["live", "cached"] = "live"
    job: str | UnsetType = UNSET  # other records leave the key out
