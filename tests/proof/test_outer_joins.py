"""An outer join keeps the unmatched rows that MySQL keeps, whether or not its conditions are guarded."""

import re
from collections import Counter

import pytest

from tests.proof.calls import calls
from tests.proof.guarded import is_excused
from tests.proof.queries import Generator
from tests.support.database import Answer, ask

JOIN = "direct a LEFT JOIN common b ON b.id = -a.id"
ROWS = [
    "(a.id, b.k) < (9, 15)",
    "(0, 15) <= (a.id, b.k)",
    "(a.id, b.k) NOT IN ((9, 15), (8, 1))",
    "((a.id, b.k) IN ((9, 15), (8, 1))) = 0",
    "(a.id, b.k) < (SELECT 9, 15)",
    "ELT(1, a.id, b.k) = '1'",
    "FIELD(b.k, 1) = 0",
    "FIELD(b.k, (SELECT MAX(id) FROM sibling)) < SQRT(a.id)",
    "(SQRT(a.id) > 0 AND FIELD(b.k, 1) = 0 OR b.id = 3)",
    "(FIELD(b.k, 1) = 0 OR SQRT(a.id) > 0)",
    "FIELD(b.k, 1) NOT IN (4, 5)",
    "(FIELD(b.k, 1) BETWEEN 0 AND 1 OR b.id IS NULL)",
]
# At these too MySQL drops the row, but could not be made to under the guards.
REFUSED = [
    "WHERE 0 BETWEEN FIELD(b.k, 1) AND 1",
    "WHERE 4 NOT IN (FIELD(b.k, 1), 5)",
    "WHERE FIELD(b.k, 1) IS NOT NULL",
    "WHERE NOT ISNULL(FIELD(b.k, 1))",
    "WHERE NOT (FIELD(b.k, 1) > 0 OR a.id = 77)",
    "WHERE FIELD(b.k, 1) = 0 OR 1 = 0",
    "WHERE FIELD(b.k, 1) + 1 IN (SELECT id FROM sibling)",
    "JOIN sibling c ON c.id = FIELD(b.k, 1) + 1",
]


def with_one_null():
    """Each call, with each argument in turn taken from the unmatched side."""
    for call in calls(lambda ordinary: f"\0{ordinary}\0"):
        parts = call.split("\0")
        for place in range(1, len(parts), 2):
            yield "LENGTH({}) >= 0".format("".join([*parts[:place], "b.k", *parts[place + 1 :]]))


def test_a_condition_drops_an_unmatched_row_only_where_mysql_does(every_layout, oracle):
    caller, counts = every_layout[0].b, Counter()
    for test in [*ROWS, *with_one_null()]:
        value = ask(oracle, f"SELECT {test} FROM {JOIN} WHERE a.id = 1")
        if isinstance(value, Answer) and value.rows == [(1,)] and not re.search("CHARSET|COLLATION|COERC", test):
            for sql in (
                f"SELECT a.id FROM {JOIN} WHERE a.id = 1 AND {test}",
                f"SELECT a.id FROM {JOIN} JOIN sibling c ON c.id = a.id AND {test} WHERE a.id = 1",
                f"SELECT id FROM (SELECT a.id, {test} AS kept FROM {JOIN}) d WHERE id = 1 AND kept",
                f"SELECT a.id FROM (SELECT a.id, b.k FROM {JOIN}) a WHERE a.id = 1 AND {test.replace('b.k', 'a.k')}",
                f"SELECT a.id FROM {JOIN.replace('direct', 'common')} WHERE a.id = 1 AND {test}",
            ):
                if isinstance(expected := ask(oracle, sql), Answer):
                    counts[len(expected.rows)] += 1
                    assert caller.ask(sql) == expected, sql
    assert min(counts[0], counts[1]) > 50


@pytest.mark.parametrize("item", ["k", "k + 1", "NULLIF(k, 0)", "IF(id > 0, k, 0)", "IF(id > 0, k, id)", "7"])
def test_storing_a_derived_table_drops_no_more_rows(every_layout, oracle, item):
    stored = f"(SELECT id, {item} AS k FROM sibling WHERE SQRT(k) > 0) b"
    sql = f"SELECT a.id FROM direct a LEFT JOIN {stored} ON b.id = -a.id WHERE a.id = 1 AND (a.id, b.k & 6) < (9, 15)"
    assert "NO_MERGE" in every_layout[0].b.review(sql).sql
    assert every_layout[0].b.ask(sql) == ask(oracle, sql)


@pytest.mark.parametrize("clause", REFUSED)
def test_what_cannot_drop_the_row_is_refused_with_advice_that_works(every_layout, oracle, clause):
    caller, sql = every_layout[0].b, f"SELECT COUNT(*) FROM {JOIN} {clause}"
    advised = sql.replace("b.k", "COALESCE(b.k)")
    assert ask(oracle, sql).rows == [(0,)] != ask(oracle, advised).rows
    assert "COALESCE" in caller.ask(sql).message
    assert caller.ask(advised) == ask(oracle, advised)


@pytest.mark.parametrize("call", ["FORMAT(b.k, 2)", "ELT(b.k, 'x')", "MAKE_SET(b.k, 'x')", "WEEK(b.day)"])
def test_a_call_that_gives_null_for_null_is_not_refused(every_layout, oracle, call):
    sql = f"SELECT COUNT(*) FROM {JOIN} WHERE {call} IS NOT NULL OR a.id = 1"
    assert every_layout[0].b.ask(sql) == ask(oracle, sql)


def test_few_generated_statements_are_refused(every_layout):
    generator = Generator("unmatched")
    assert sum(is_excused(every_layout[0].b.ask(generator.statement())) for _ in range(300)) < 10


def test_a_stage_on_one_side_of_the_join_drops_the_same_rows(every_layout, oracle):
    join = "direct a LEFT JOIN sibling b ON a.id = -ROUND(POW(b.k, 1))"
    sql = f"SELECT COUNT(*) FROM {join} WHERE (a.id, b.k) < (9, 15)"
    assert "_j1" in every_layout[0].b.review(sql).sql
    assert every_layout[0].b.ask(sql) == ask(oracle, sql)


def test_a_joins_own_condition_meets_no_unmatched_row(every_layout, oracle):
    sql = f"SELECT COUNT(*) FROM {JOIN} AND FIELD(b.k, 1) IS NOT NULL"
    assert every_layout[0].b.ask(sql) == ask(oracle, sql)
