"""The forms that are chosen for their plans are chosen where they should be, and keep the answer."""

import pytest

from tests.proof.guarded import outcome
from tests.support.database import ask

JOINED = "FROM direct d JOIN child c ON c.ref = d.id"
FAILS = "EXP(c.amount)"


@pytest.mark.parametrize(
    ("sql", "joins", "subqueries"),
    [
        (f"SELECT {FAILS} {JOINED} ORDER BY c.k", 1, 0),
        (f"SELECT d.k, SUM({FAILS}) {JOINED} GROUP BY 1 HAVING MAX({FAILS}) > 0 ORDER BY 2", 1, 0),
        (f"SELECT EXP(d.k), COUNT(*) {JOINED} GROUP BY 1", 1, 0),
        (f"SELECT c.k {JOINED} WHERE d.id > EXP(1)", 1, 0),
        (f"SELECT c.k {JOINED} ORDER BY {FAILS}", 0, 1),
        (f"SELECT DISTINCT {FAILS} {JOINED}", 0, 1),
        (f"SELECT {FAILS} FROM child c WHERE c.id = 1", 1, 1),
        (f"SELECT c.k FROM child c ORDER BY {FAILS}", 1, 1),
        (f"SELECT c.k FROM child c LEFT JOIN direct d ON c.ref = d.id ORDER BY {FAILS}", 1, 1),
    ],
)
def test_a_subquery_tests_the_owner_only_where_a_join_would_be_too_late(every_layout, sql, joins, subqueries):
    final = every_layout[1].a.review(sql).sql
    assert (final.count("p ON ("), final.count("LIMIT 1) IS TRUE")) == (joins, subqueries)


@pytest.mark.parametrize(("key", "deferred"), [("id", True), ("ref", False)])
def test_the_largest_total_is_not_looked_up_unless_a_join_could_multiply_it(every_layout, oracle, key, deferred):
    sql = f"""
        WITH summary AS (SELECT k, SUM(amount) AS total FROM direct GROUP BY k)
        SELECT s.tag, total FROM summary JOIN sibling s ON s.{key} = summary.k WHERE total = (SELECT MAX(total) FROM summary)
    """
    caller = every_layout[1].b
    assert caller.review(sql).sql.endswith(" IS TRUE") == deferred
    assert outcome(caller.ask(sql)) == outcome(ask(oracle, sql))


def test_a_compared_extreme_of_a_text_tenant_is_its_first_row(every_layout, oracle):
    caller = every_layout[2].b
    for sql in (
        "SELECT id FROM sibling WHERE k = (SELECT MIN(k) FROM direct)",
        "SELECT id FROM sibling WHERE k BETWEEN 15 AND (SELECT MAX(k) FROM direct)",
    ):
        assert caller.review(sql).sql.endswith(" LIMIT 1)")
        assert outcome(caller.ask(sql)) == outcome(ask(oracle, sql))
