"""The audit log: one JSON line for each statement, with no literal, parameter, result value or secret."""

import os
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Tenant
from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import SettingError

_STANDARD_OUTPUT = 1

Action = Literal["query", "prepare", "explain", "session", "job"]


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
    plan: str | None
    microseconds: Timings
    rows: int
    bytes: int
    stop: StopRecord | None
    freshness: Literal["live", "cached"] = "live"


class AuditLog:
    def __init__(self, path: Path | None) -> None:
        self.failing = False
        self._path = path
        self._encode = msgspec.json.Encoder(enc_hook=dict).encode
        self._torn = False
        try:
            self._descriptor = self._open()
        except OSError as error:
            raise SettingError("audit", f"Cannot write {path}: {error.strerror}.") from None

    def write(self, record: Record) -> None:
        """Returns once the operating system has the record, and otherwise raises a refusal."""
        line = self._encode(record) + b"\n"
        if self._torn:
            line = b"\n" + line
        try:
            while (written := os.write(self._descriptor, line)) < len(line):
                self._torn, line = line[written - 1 : written] != b"\n", line[written:]
        except OSError as error:
            if not self.failing:
                log.error("refusing every statement: the audit log cannot be written: %s", error.strerror)
            self.failing = True
            raise unwritable() from None
        if self.failing:
            log.info("the audit log can be written again")
        self._torn = self.failing = False

    def reopen(self) -> None:
        """After the file was moved away. If no new one can be made, records go on into the old one."""
        try:
            old, self._descriptor = self._descriptor, self._open()
        except OSError as error:
            log.error("cannot reopen the audit log: %s", error.strerror)
        else:
            os.close(old)

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self) -> int:
        if self._path is None:
            return os.dup(_STANDARD_OUTPUT)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o640)
        size = os.fstat(descriptor).st_size
        self._torn = size > 0 and os.pread(descriptor, 1, size - 1) != b"\n"
        return descriptor


def unwritable() -> Refusal:
    return Refusal(Reason.UNAVAILABLE, "The audit log cannot be written, so nothing is answered. Tell the operator.")
