"""A remembered review is the same as a fresh one."""

import random
import re
from decimal import Decimal

import pytest
from msgspec.structs import asdict, replace

from sqlweir_policy import templates
from sqlweir_policy.errors import Refusal
from sqlweir_policy.review import Reviewer, fingerprint
from sqlweir_policy.values import Temporal, Unsigned
from tests.proof.queries import SCALE, SEED, Generator
from tests.proof.statements import CASES

LITERAL = re.compile(r"'[^'\\]*'|\b\d+(?:\.\d+)?\b")
NUMBERS = ["0", "1", "2", "7", "9", "07", "30", "31", "10001", "99999", "1.5", "0.0", "9223372036854775807"]
TEXTS = ["''", "'a'", "'EUR'", "'JPY'", "'7'", "'x7'", "'é'", "'2025-06-09'", "'2025-01-09'", "'2025-13-09'", "'$.n'", "'$$'", "'%Y'", "'{0}'", "'it''s'", "'*/ 1'", "'a\nb'", "'`'"]  # fmt: skip
VALUES = [Unsigned(0), Unsigned(1), None, 0, 1, 2, -3, 20_000, 2**63, 1.5, Decimal("2.50"), "EUR", "JPY", "7", "2025-06-09", "2025-01-09", b"\xff", Temporal("DATE", "2025-06-09")]  # fmt: skip


def reviewed(reviewer, session, sql, parameters=None):
    try:
        checked = reviewer.recall(sql, session, parameters) or reviewer.review(sql, session, parameters)
    except Refusal as refusal:
        return str(refusal)
    return checked.sql, checked.parameters, checked.bounded, asdict(checked.shape)


def varied(sql, chooser):
    def other(literal):
        if chooser.random() < 0.6:  # a near one, likely of the same type
            return re.sub(r"[1-9](?!.*[1-9])", chooser.choice("123456789"), literal[0])
        return chooser.choice(TEXTS if literal[0][0] == "'" else NUMBERS) if chooser.random() < 0.3 else literal[0]

    return LITERAL.sub(other, sql)


def test_written_statements_with_other_literals(company):
    chooser, remembering, hits = random.Random(SEED), company.fresh_reviewer(), 0
    for case in CASES:
        session = company.caller(case.role).session
        for sql in dict.fromkeys([case.sql, *(varied(case.sql, chooser) for _ in range(10 * SCALE))]):
            hits += bool(remembering.recall(sql, session, None))
            assert reviewed(remembering, session, sql) == reviewed(company.fresh_reviewer(), session, sql), sql
    assert hits > 100


def test_generated_statements_with_other_literals(every_layout):
    caller, generator, chooser = every_layout[1].a, Generator("templates"), random.Random(SEED)
    for _ in range(40 * SCALE):
        original = generator.statement()
        for sql in [
            original,
            *(re.sub(r"\b[1-9]\b", lambda _: str(chooser.randint(1, 3)), original, count=3) for _ in range(4)),
        ]:
            assert reviewed(caller.reviewer, caller.session, sql) == reviewed(
                Reviewer(caller.reviewer.catalog), caller.session, sql
            )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM staff WHERE name = ? OR id / ? > 1",
        "SELECT id FROM staff ORDER BY id LIMIT ?, ?",
        "SELECT id FROM visits WHERE entered > ? AND badge = ?",
        "SELECT SUM(IF(currency = ?, amount, 0)) + SUM(IF(currency = ?, amount, 0)) FROM sales",
        "SELECT LPAD(name, ?, ?) FROM staff",
    ],
)
def test_other_parameters(company, sql):
    session = company.caller().session
    for parameters in [(first, second) for first in VALUES for second in VALUES]:
        assert reviewed(company.reviewer, session, sql, parameters) == reviewed(
            company.fresh_reviewer(), session, sql, parameters
        )


def test_a_difference_from_an_unsigned_parameter_is_guarded(company):
    sql, session = "SELECT name FROM staff WHERE ? - id > 4", company.caller().session
    plain, guarded = (company.reviewer.review(sql, session, [value]).sql for value in (15, Unsigned(15)))
    assert len(guarded) > len(plain)


def test_a_shape_is_shared_across_literals_but_not_across_callers_or_settings(company):
    first, second = company.caller(tenant=1), company.caller(tenant=2)
    sql = "SELECT title FROM teams WHERE id = {}"
    assert first.review(sql.format(1)).shape is first.review(sql.format(2)).shape
    assert [caller.ask(sql.format(3)).rows for caller in (first, second)] == [[("team 3",)], [("team 6",)]]
    assert first.ask('SELECT "title" FROM teams LIMIT 1').rows == [("title",)]
    first.session.settings = replace(first.session.settings, sql_mode="ANSI_QUOTES")
    assert first.ask('SELECT "title" FROM teams LIMIT 1').rows == [("team 1",)]


@pytest.mark.parametrize(
    ("condition", "parameters", "bounded"),
    [
        ("id = 7", None, True),
        ("id BETWEEN 1000 AND 1999", None, True),
        ("id BETWEEN 1000 AND 2000", None, False),
        ("id BETWEEN ? AND ?", (5, 10), True),
        ("id BETWEEN ? AND ?", (Unsigned(5), Unsigned(10)), True),
        ("id BETWEEN ? AND ?", (-5000, 10), False),
        ("id BETWEEN 1 AND ?", (5000,), False),
        ("id BETWEEN ? AND ?", ("5", "10"), False),
        ("id BETWEEN 1 AND 2 OR TRUE", None, False),
        ("team_id BETWEEN 1 AND 2", None, False),
        ("team_id = 1", None, False),
    ],
)
def test_only_unique_keys_bound_the_work(company, condition, parameters, bounded):
    session = company.caller().session
    assert company.reviewer.review(f"SELECT name FROM staff WHERE {condition}", session, parameters).bounded is bounded


def test_the_rows_that_a_statement_carries_are_bounded(company, monkeypatch):
    session, one = company.caller().session, "SELECT * FROM information_schema.columns"
    monkeypatch.setattr(templates, "MAX_INLAID_CHARACTERS", 2 * len(company.reviewer.review(one, session).sql))
    assert company.reviewer.review(f"{one} UNION ALL {one}", session)
    for _ in ("new", "remembered"):
        with pytest.raises(Refusal, match="too much of information_schema"):
            company.reviewer.review(" UNION ALL ".join([one] * 3), session)


def test_memory_is_bounded(company, monkeypatch):
    monkeypatch.setattr(templates, "MAX_REMEMBERED_CHARACTERS", 20_000)
    reviewer, session = company.fresh_reviewer(), company.caller().session
    for number in range(200):
        reviewer.review(f"SELECT id AS a{number} FROM teams", session)
    assert 0 < len(reviewer._templates._families) < 30


def test_a_fingerprint_holds_no_literal_or_comment(company):
    sql = "SELECT id FROM staff WHERE name = 'a' AND id = 1"
    assert (
        fingerprint(sql)
        == fingerprint("select id /* b */ FROM staff WHERE name='bb' AND id = 22")
        != fingerprint(sql + " + 1")
    )
    assert fingerprint(sql) == company.caller().review(sql).shape.fingerprint
