"""Generated queries give the same rows, types and labels as on a MySQL that holds only the caller's view."""

import re
from dataclasses import replace

from tests.proof.guarded import bag, is_excused, outcome
from tests.proof.queries import SCALE, Generator
from tests.proof.respelling import respelled
from tests.proof.worlds import TABLES, VISIBLE_ROWS
from tests.support.database import Answer, ask


def second_opinion(oracle, sql, first):
    """The oracle's rows for a spelling that avoids its own faults. Labels and types stay those of the first."""
    second = ask(oracle, respelled(sql))
    return replace(first, rows=second.rows) if isinstance(second, Answer) else first


def test_each_shape_of_ownership_shows_exactly_the_visible_rows(pair):
    for table in TABLES:
        assert pair.b.ask(f"SELECT id FROM {table} ORDER BY id").rows == [(n + 1,) for n in range(VISIBLE_ROWS)], table


def wrong_answers(world, oracle, statements):
    """The shortest first."""
    compared, wrong = 0, []
    for sql in statements:
        expected, got = ask(oracle, sql), world.ask(sql)
        # MySQL rejects a few odd subqueries under one of its strategies and not under another.
        is_odd = getattr(got, "code", None) in (1055, 1235)
        if isinstance(expected, Answer) and not (is_odd or is_excused(got)):
            compared += 1
            if outcome(got) != outcome(expected) and outcome(got) != outcome(second_opinion(oracle, sql, expected)):
                wrong.append(f"{sql}\n  got {str(got)[:300]}\n  expected {str(expected)[:300]}")
    assert compared > 0.9 * len(statements)
    return sorted(wrong, key=len)


def test_generated_queries_match_the_oracle(pair, oracle):
    generator = Generator(f"differential/{pair.name}")
    wrong = wrong_answers(pair.b, oracle, [generator.statement() for _ in range(200 * SCALE)])
    assert not wrong, f"{len(wrong)} differ. The shortest:\n{wrong[0]}"


def test_a_second_opinion_changes_no_answer_that_was_right(every_layout, oracle):
    generator = Generator("respelling")
    statements = [generator.statement() for _ in range(150)]
    for sql in statements:
        if re.search(r"INTERSECT|EXCEPT", sql) and isinstance(got := every_layout[1].b.ask(sql), Answer):
            first = ask(oracle, sql)
            assert not isinstance(first, Answer) or bag(second_opinion(oracle, sql, first)) == bag(got), sql
