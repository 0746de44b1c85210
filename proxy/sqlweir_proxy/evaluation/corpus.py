"""A folder of questions, gold queries and databases."""

import gzip
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

T = TypeVar("T")

LAYOUT = (
    "It needs queries.jsonl (db, question, sql) and db/NAME.sql.gz, and may have policies.jsonl (db, role, grants)."
)


class CorpusError(Exception):
    """The message is meant for the user."""


class Question(Struct, frozen=True):
    db: str
    sql: str
    question: str | None = None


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
        self._questions = _read_lines(folder / "queries.jsonl", Question)
        policies = folder / "policies.jsonl"
        self._grants = _read_lines(policies, Grants) if policies.exists() else []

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

    def script(self, database: str) -> str:
        """It creates and fills the database."""
        path = self._folder / "db" / f"{database}.sql.gz"
        try:
            return gzip.decompress(path.read_bytes()).decode("utf-8-sig")
        except (OSError, EOFError, UnicodeError) as error:
            raise CorpusError(f"Cannot read {path}: {error}") from None


def _read_lines(path: Path, kind: type[T]) -> list[T]:
    try:
        return msgspec.json.Decoder(kind).decode_lines(path.read_text("utf-8-sig"))
    except OSError as error:
        raise CorpusError(f"Cannot read {path}: {error.strerror}. {LAYOUT}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise CorpusError(f"Cannot read {path}: {error}.") from None
