"""A table that is owned through another pays for a subquery on each row only where a join would test it too late."""

import pytest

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
def test_how_the_owner_is_tested(every_layout, sql, joins, subqueries):
    final = every_layout[1].a.review(sql).sql
    assert (final.count("p ON ("), final.count("LIMIT 1) IS TRUE")) == (joins, subqueries)
