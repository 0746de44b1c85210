"""Whatever the text, review ends in a checked query or a refusal, and with little work."""

import random
import sys

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.sql.scan import scan
from tests.proof.queries import SCALE, SEED
from tests.proof.statements import ALLOWED, CASES
from tests.support.database import Answer, ask

STALLING = {
    "joins without ON": "SELECT 1 FROM rates" + "".join(f" JOIN rates t{n}" for n in range(40)),
    "nested type names": f"SELECT {'DATE(' * 40}sold{')' * 40} FROM sales",
    "parentheses": f"SELECT 1 FROM {'(' * 20_000}rates{')' * 20_000}",
    "CASE": f"SELECT {'CASE WHEN 1 THEN ' * 5000}1{' END' * 5000}",
    "INTERVAL": f"SELECT {'NOW() + INTERVAL ' * 5000}1{' DAY' * 5000}",
    "signs": f"SELECT {'- ' * 20_000}1",
    "NOT": f"SELECT {'NOT ' * 20_000}1",
    "NOT in a chain": f"SELECT {'NOT 1 = ' * 5000}1",
    "NOT and signs": f"SELECT {'- NOT 1 + ' * 5000}1",
    "BETWEEN": f"SELECT 1{' BETWEEN 1 AND 1' * 5000}",
    "a long sum": f"SELECT 1{' + 1' * 5000}",
    "FROM": f"SELECT 1 {'FROM ' * 20_000}rates",
    "WITH": "WITH a AS (SELECT 1) " * 5000 + "SELECT 1",
    "a fault deep in lists of tables": f"SELECT 1 FROM {'rates, (SELECT 1 FROM ' * 40}rates a b{') d' * 40}",
    "doubling CTEs": "WITH w0 AS (SELECT 1 a)" + "".join(f", w{n + 1} AS (SELECT a FROM w{n} UNION SELECT a FROM w{n})" for n in range(60)) + " TABLE w60",
    "doubling text": f"SELECT {'HEX(' * 40}name{')' * 40} FROM staff",
    "stars": f"SELECT {', '.join(['d.*'] * 1000)} FROM (SELECT {', '.join(f'1 a{n}' for n in range(1000))}) d",
    "groups": f"SELECT 1 FROM staff GROUP BY {', '.join(['id'] * 1000)} HAVING 1 IN ({', '.join(['id'] * 1000)})",
    "a long alias": f"SELECT COALESCE({', '.join(['amount'] * 1000)}) a FROM sales ORDER BY {', '.join('a' * 100)}",
    "sums over a join": f"SELECT {', '.join(['SUM(s.id)'] * 500)} FROM staff s, sales x WHERE {' AND '.join(['x.id > 0'] * 500)}",
    "falling sorts": " UNION ".join([f"(SELECT id FROM staff WHERE boss_id > 1 ORDER BY {'team_id DESC, id DESC, ' * 2}1 LIMIT 1)"] * 200),
    "a long number": "SELECT " + "9" * 100_000,
    "an open comment": "SELECT " + "/* " * 50_000,
    "a megabyte": f"SELECT '{'x' * 2_000_000}'",
}  # fmt: skip


@pytest.mark.parametrize("name", STALLING)
def test_work_is_linear_in_the_text(company, name):
    """Counts function calls rather than seconds."""
    sql, caller, calls = STALLING[name], company.caller(), 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"
        assert calls < 200_000 + 40 * len(sql)

    sys.setprofile(count)
    try:
        caller.review(sql)
    except Refusal as refusal:
        assert refusal.reason in ("limit", "syntax")
    finally:
        sys.setprofile(None)
    assert calls


def test_long_but_ordinary_statements_pass(company):
    caller = company.caller()
    assert len(caller.ask(f"SELECT id FROM staff WHERE id IN ({', '.join(map(str, range(10_000)))})").rows) == 20
    assert len(caller.ask(f"SELECT id FROM staff WHERE {' OR '.join(f'id = {n}' for n in range(2000))}").rows) == 20
    assert len(caller.ask(" UNION ALL ".join(f"SELECT {n}" for n in range(300))).rows) == 300
    assert caller.ask(f"SELECT 0{' + 1' * 150}").rows == [(150,)]


def test_garbled_statements_are_refused_or_mean_what_they_mean_to_mysql(company, company_oracle):
    chooser, caller, wrong = random.Random(SEED), company.caller(), []
    words = sorted({case.sql[lexeme.start : lexeme.end] for case in ALLOWED for lexeme in scan(case.sql)})
    usable = [case.sql for case in CASES if case in ALLOWED and case.role == "analyst" and "company." not in case.sql]
    for _ in range(3000 * SCALE):
        sql = chooser.choice(usable)
        pieces = [sql[lexeme.start : lexeme.end] for lexeme in scan(sql)]
        place = chooser.randrange(len(pieces))
        pieces[place : place + chooser.randint(0, 2)] = chooser.choice(
            ([], [chooser.choice(words)], [chooser.choice(pieces)])
        )
        garbled = " ".join(pieces).replace(" (", "(").replace(" . ", ".")
        got = caller.ask(garbled)
        if isinstance(got, Answer) and getattr(expected := ask(company_oracle, garbled), "code", None) == 1064:
            wrong.append(f"{garbled}: {expected}")
    assert not wrong, "\n".join(wrong)
