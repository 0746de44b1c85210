"""Jobs in an SQLite file. It is made for the first job, so a proxy that gets none needs no writable folder."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import trio

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.identity import user_key
from sqlweir_proxy.jobs.model import QUESTION_PAGE, Job
from sqlweir_proxy.jobs.store import Load
from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import SettingError

T = TypeVar("T")

FORMAT_VERSION = 1
_SCHEMA = f"""
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS jobs (
        id TEXT PRIMARY KEY, subject TEXT, revision INT, due_at REAL, unfinished INT, size INT, record BLOB);
    CREATE INDEX IF NOT EXISTS by_due_at ON jobs (due_at);
    CREATE INDEX IF NOT EXISTS by_subject ON jobs (subject, unfinished, size);
    CREATE TABLE IF NOT EXISTS pages (
        job TEXT REFERENCES jobs ON DELETE CASCADE, number INT, content BLOB, PRIMARY KEY (job, number));
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Job).decode


class SqliteJobs:
    def __init__(self, folder: Path) -> None:
        """Raises `SettingError` if there is a file that cannot be used."""
        self._path = folder / "jobs.sqlite3"
        self._one_at_a_time = trio.CapacityLimiter(1)
        self._failing = False
        try:
            self._database = self._open() if self._path.exists() else None
        except (sqlite3.Error, OSError) as error:
            raise SettingError("state", f"Cannot use {self._path}: {error}. Delete it to drop all jobs.") from None

    async def add(self, job: Job, question: bytes) -> Job:
        def add(database: sqlite3.Connection) -> Job:
            insert = "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?)"
            if database.execute(insert, (job.id, user_key(job.principal), *_columns(job))).rowcount:
                database.execute("INSERT INTO pages VALUES (?, ?, ?)", (job.id, QUESTION_PAGE, question))
            return _decode(database.execute("SELECT record FROM jobs WHERE id = ?", (job.id,)).fetchone()[0])

        return await self._transact(add)

    async def get(self, job_id: str) -> Job | None:
        found = await self._select("SELECT record FROM jobs WHERE id = ?", job_id)
        return _decode(found[0][0]) if found else None

    async def swap(self, old: Job, new: Job, pages: Sequence[bytes] | None = None) -> bool:
        def swap(database: sqlite3.Connection) -> bool:
            update = "UPDATE jobs SET (revision, due_at, unfinished, size, record) = (?, ?, ?, ?, ?)"
            where = "WHERE id = ? AND revision = ?"
            swapped = database.execute(f"{update} {where}", (*_columns(new), old.id, old.revision)).rowcount
            if swapped and pages is not None:
                database.execute("DELETE FROM pages WHERE job = ?", (old.id,))
                database.executemany("INSERT INTO pages VALUES (?, ?, ?)", [(old.id, *at) for at in enumerate(pages)])
            return bool(swapped)

        return await self._transact(swap, erases=pages is not None and not pages)

    async def remove(self, job: Job) -> None:
        delete = "DELETE FROM jobs WHERE id = ? AND revision = ?"
        await self._transact(lambda database: database.execute(delete, (job.id, job.revision)).rowcount)

    async def page(self, job_id: str, number: int) -> bytes | None:
        found = await self._select("SELECT content FROM pages WHERE job = ? AND number = ?", job_id, number)
        return found[0][0] if found else None

    async def due(self, now: float) -> list[str]:
        found = await self._select("SELECT id FROM jobs WHERE due_at <= ? ORDER BY due_at", now)
        return [job_id for (job_id,) in found]

    async def load(self, subject: str) -> Load:
        found = await self._select("SELECT SUM(unfinished), SUM(size) FROM jobs WHERE subject = ?", subject)
        return Load(*found[0]) if found and found[0][0] is not None else Load()

    def close(self) -> None:
        if self._database:
            self._database.close()

    async def _select(self, sql: str, *parameters: object) -> list[Any]:
        if self._database is None:
            return []
        return await self._transact(lambda database: database.execute(sql, parameters).fetchall())

    async def _transact(self, work: Callable[[sqlite3.Connection], T], *, erases: bool = False) -> T:
        def transact() -> T:
            database = self._database = self._database or self._open()
            with database:
                answer = work(database)
            if erases:  # or the log would keep a copy of the pages
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return answer

        try:
            answer = await trio.to_thread.run_sync(transact, limiter=self._one_at_a_time)
        except (sqlite3.Error, OSError) as error:
            if not self._failing:
                log.error("cannot keep jobs in %s: %s", self._path, error)
            self._failing = True
            raise Refusal(
                Reason.UNAVAILABLE, "Jobs cannot be stored now. Tell the operator, or use /v1/query."
            ) from None
        self._failing = False
        return answer

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.touch(mode=0o600)
        database = sqlite3.connect(self._path, check_same_thread=False, isolation_level="IMMEDIATE")
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version == 0:
                database.executescript(_SCHEMA)
            elif version != FORMAT_VERSION:
                raise sqlite3.DatabaseError(f"it has format {version}, and this sqlweir reads {FORMAT_VERSION}")
            database.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON")
        except sqlite3.Error:
            database.close()
            raise
        return database


def _columns(job: Job) -> tuple[object, ...]:
    return job.revision, job.due_at, job.is_unfinished, job.size, _encode(job)
