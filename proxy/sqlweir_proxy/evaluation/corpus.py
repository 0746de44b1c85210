"""A folder of questions, gold queries and databases."""

import gzip
import random
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
import pymysql
from msgspec import Struct

from sqlweir_proxy.demo.launcher import MySQL
from sqlweir_proxy.evaluation.sqlite import copy_sqlite

T = TypeVar("T")

LAYOUT = "It needs dev.json and database/NAME/NAME.sqlite, as Spider has them, or queries.jsonl and db/NAME.sql.gz."


class CorpusError(Exception):
    """The message is meant for the user."""


class Question(Struct, frozen=True):
    db: str
    sql: str
    question: str | None = None


class _Example(Struct, frozen=True):
    db_id: str
    query: str
    question: str


class Grants(Struct, frozen=True):
    db: str
    role: str
    grants: dict[str, list[str]]


class Setting(Struct, frozen=True):
    """One database under one policy: the given grants or, without them, one derived from the gold queries."""

    database: str
    questions: list[Question]
    grants: Grants | None

    @property
    def name(self) -> str:
        return f"{self.database}/{self.grants.role}" if self.grants else self.database


class Corpus:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._is_original = (folder / "dev.json").exists()
        if self._is_original:
            self._questions = [Question(e.db_id, e.query, e.question) for e in _read(folder / "dev.json", _Example)]
        else:
            self._questions = _read(folder / "queries.jsonl", Question)
        policies = folder / "policies.jsonl"
        self._grants = _read(policies, Grants) if policies.exists() else []

    def settings(self, seed: int) -> Iterator[Setting]:
        """Each database once, in a random order, with its questions shuffled and one of its roles."""
        chance = random.Random(seed)
        by_database = defaultdict(list)
        for question in self._questions:
            if question.question:
                by_database[question.db].append(question)
        for database in chance.sample(sorted(by_database), len(by_database)):
            questions, roles = by_database[database], [grants for grants in self._grants if grants.db == database]
            if roles or not self._grants:
                yield Setting(database, chance.sample(questions, len(questions)), chance.choice(roles or [None]))

    def load(self, mysql: MySQL, database: str) -> None:
        original = self._folder / "database" / database / f"{database}.sqlite"
        path = original if self._is_original else self._folder / "db" / f"{database}.sql.gz"
        try:
            if self._is_original:
                copy_sqlite(path, mysql, database)
            else:
                mysql.run(gzip.decompress(path.read_bytes()).decode("utf-8-sig"))
        except (OSError, EOFError, UnicodeError, zlib.error, sqlite3.Error, pymysql.MySQLError) as error:
            raise CorpusError(f"Cannot load {path}: {error}") from None


def _read(path: Path, kind: type[T]) -> list[T]:
    try:
        text = path.read_text("utf-8-sig")
        items = msgspec.json.Decoder().decode_lines(text) if path.suffix == ".jsonl" else msgspec.json.decode(text)
        return [msgspec.convert(item, kind) for item in msgspec.convert(items, list)]
    except OSError as error:
        raise CorpusError(f"Cannot read {path}: {error.strerror}. {LAYOUT}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CorpusError(f"Cannot read {path}: {error}.") from None
