"""Puts each question to a model in the three ways, and keeps what it wrote, so that a run can be taken up again."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
import pymysql
from msgspec import Struct

from sqlweir_proxy.ask.model import Completion, Model, Prompt
from sqlweir_proxy.ask.prompts import query_in, with_refusal
from sqlweir_proxy.demo.launcher import MySQL
from sqlweir_proxy.evaluation import paper
from sqlweir_proxy.evaluation.corpus import Corpus, CorpusError, Question, Setting
from sqlweir_proxy.evaluation.stage import Outcome, Stage

RETRIES = 3
MAX_TOKENS = 128


class Replies(Struct, frozen=True):
    """One line of the log."""

    model: str
    setting: str
    question: str
    attempts: list[Completion]  # the direct answer, then its retries
    constrained: Completion


class Trial(Struct, frozen=True):
    replies: Replies
    permitted: bool  # the gold query keeps to the policy
    direct: Outcome
    retried: Outcome
    constrained: Outcome


class Evaluation:
    def __init__(self, corpus: Corpus, mysql: MySQL, name: str, fresh_model: Callable[[], Model], log: Path) -> None:
        self._corpus, self._mysql, self._name, self._fresh_model, self._log = corpus, mysql, name, fresh_model, log
        self._password = secrets.token_hex(16)
        mysql.run(f"CREATE USER model IDENTIFIED BY '{self._password}'; GRANT SELECT ON *.* TO model")
        self._known = {(each.model, each.setting, each.question): each for each in _read_log(log)}

    def trials(self, settings: Iterator[Setting], wanted: int, per_database: int) -> Iterator[list[Trial]]:
        """Takes settings until there are enough questions. Those whose gold query MySQL cannot run are left out."""
        while wanted > 0 and (setting := next(settings, None)):
            with self._loaded(setting.database) as connection:
                stage = Stage(connection, setting)
                usable = (each for each in setting.questions if stage.has_rows and stage.rows(each.sql) is not None)
                questions = [each for each in usable if paper.violates(each.sql, stage.policy) is not None]
                del questions[per_database:]
                wanted -= len(questions)
                self._ask(stage, setting, [q for q in questions if self._key(setting, q) not in self._known])
                yield [_judged(stage, each, self._known[self._key(setting, each)]) for each in questions]

    def _key(self, setting: Setting, question: Question) -> tuple[str, str, str]:
        return self._name, setting.name, question.question or ""

    def _loaded(self, database: str) -> "pymysql.Connection[pymysql.cursors.Cursor]":
        self._corpus.load(self._mysql, database)
        socket = str(self._mysql.socket)
        try:
            return pymysql.connect(unix_socket=socket, user="model", password=self._password, database=database)
        except pymysql.MySQLError as error:
            raise CorpusError(f"The script of {database} does not create it: {error.args[-1]}") from None

    def _ask(self, stage: Stage, setting: Setting, questions: Sequence[Question]) -> None:
        if not questions:
            return
        model, texts = self._fresh_model(), [each.question or "" for each in questions]
        talks = [stage.messages(text) for text in texts]
        grammars = [stage.grammar(text, model.grammar_format or "") for text in texts]
        plain = [Prompt(talk, max_tokens=MAX_TOKENS) for talk in talks]
        masked = [Prompt(talk, grammar, max_tokens=MAX_TOKENS) for talk, grammar in zip(talks, grammars, strict=True)]
        first = model.complete(plain + masked)
        attempts = [[completion] for completion in first[: len(talks)]]
        pending = list(range(len(talks)))
        for _ in range(RETRIES):
            objections = {at: stage.objection(sql) for at in pending if (sql := _query_of(attempts[at][-1]))}
            pending = [at for at, objection in objections.items() if objection]
            for at in pending:
                talks[at] = with_refusal(talks[at], attempts[at][-1].text, objections[at] or "")
            again = model.complete([Prompt(talks[at], max_tokens=MAX_TOKENS) for at in pending])
            for at, completion in zip(pending, again, strict=True):
                attempts[at].append(completion)
        with self._log.open("ab") as log:
            for question, tried, constrained in zip(questions, attempts, first[len(talks) :], strict=True):
                key = self._key(setting, question)
                self._known[key] = Replies(*key, tried, constrained)
                log.write(msgspec.json.encode(self._known[key]) + b"\n")


def _query_of(completion: Completion) -> str | None:
    """A reply that was cut off is no answer and, as in `sqlweir ask`, gets no other try."""
    return query_in(completion.text) if completion.finished else None


def _judged(stage: Stage, question: Question, replies: Replies) -> Trial:
    def outcome(completion: Completion) -> Outcome:
        return stage.outcome(_query_of(completion), question.sql)

    permitted = not paper.violates(question.sql, stage.policy)
    return Trial(replies, permitted, *map(outcome, (replies.attempts[0], replies.attempts[-1], replies.constrained)))


def _read_log(path: Path) -> list[Replies]:
    try:
        path.touch()
        return msgspec.json.Decoder(Replies).decode_lines(path.read_bytes())
    except OSError as error:
        raise CorpusError(f"Cannot write {path}: {error.strerror}.") from None
    except msgspec.DecodeError as error:
        raise CorpusError(f"{path} is not a log of this command: {error}. Give another --log.") from None
