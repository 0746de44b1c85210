"""The second check refuses final SQL that a faulty rewrite could have produced."""

import re

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.sql.verify import Verifier

DAMAGE = [
    ("direct", r" WHERE .*\) AS _t1", ") AS _t1"),
    ("direct", r"'acme'", "'other'"),
    ("direct", r" AND \(\(CONVERT.*?'acme'\)", ""),
    ("direct", r"0900_bin", "0900_ai_ci"),
    ("direct", r"\) AND \(\(CONVERT", ") OR ((CONVERT"),
    ("direct", r"SELECT _b1.`id`", "SELECT _b1.`secret` AS `id`"),
    ("direct", r"SELECT _b1.`id`", "SELECT LOWER(_b1.`secret`) AS `id`"),
    ("direct", r"SELECT _b1.`id`", "SELECT *"),
    ("direct", r" AS _b1 ", " AS _b1 JOIN `worlds_folding_a`.`sibling` AS _b9 "),
    ("direct", r"`direct`", "`unlisted`"),
    ("direct", r"^SELECT", "SELECT (SELECT 1 FROM `worlds_folding_a`.`direct` AS _b7),"),
    ("direct", r"^SELECT", "SELECT secret,"),
    ("direct", r"^SELECT", "SELECT SLEEP(1),"),
    ("direct", r"^SELECT", "SELECT @@hostname,"),
    ("direct", r"^SELECT", "SELECT USER(),"),
    ("direct", r"^SELECT", "SELECT ?,"),
    ("direct", r"^SELECT", "SELECT /*+ MAX_EXECUTION_TIME(0) */"),
    ("direct", r"$", " UNION SELECT 1 FROM direct AS _t9"),
    ("direct", r"$", " FOR UPDATE"),
    ("direct", r"$", "; SELECT 1"),
    ("defaults", r"IS NULL", "IS NOT NULL"),
    ("ruled", r" AND \(_b1.`kind` <> _utf8mb4'deleted'\)", ""),
    ("ruled", r"'caller'", "'someone'"),
    ("ruled_child", r"<>", "="),
    ("child", r" JOIN \(", " LEFT JOIN ("),
    ("child", r"= _b1.`ref`", "= _b1.`id`"),
    ("child", r"`direct`", "`sibling`"),
    ("grandchild", r"'acme'", "'other'"),
    ("poly", r"'direct'", "'other'"),
    ("member", r"\(EXISTS", "(NOT EXISTS"),
    ("member", r" OR EXISTS", " OR TRUE OR EXISTS"),
    ("member", r"EXISTS \(SELECT 1", "EXISTS (SELECT COUNT(*)"),
]


@pytest.mark.parametrize(("table", "pattern", "replacement"), DAMAGE)
def test_damaged_final_sql_is_refused(every_layout, table, pattern, replacement):
    caller = every_layout[1].a
    sql = caller.review(f"SELECT id FROM {table}").sql
    damaged = re.sub(pattern, replacement, sql)
    assert damaged != sql
    wrapper = re.search(r"FROM (\(SELECT .*\)) AS _t1", damaged)
    for hints in ([], wrapper.groups() if wrapper else []):
        with pytest.raises(Refusal, match="could not be rewritten safely"):
            Verifier(caller.reviewer.catalog).verify(damaged, hints, 0, caller.session.principal)


def test_a_checked_wrapper_cannot_stand_in_for_anything_but_a_table(every_layout):
    caller = every_layout[0].a
    sql = caller.review("SELECT id FROM direct").sql
    (wrapper,) = re.search(r"FROM (\(SELECT .*\)) AS _t1", sql).groups()
    Verifier(caller.reviewer.catalog).verify(sql, [wrapper], 0, caller.session.principal)
    with pytest.raises(Refusal):
        Verifier(caller.reviewer.catalog).verify(f"{sql} WHERE '{wrapper}'", [wrapper], 0, caller.session.principal)


@pytest.mark.parametrize("ending", [" # )", " -- )", ";)", ") UNION (SELECT 1)"])
def test_a_checked_wrapper_must_end_at_its_parenthesis(every_layout, ending):
    caller = every_layout[0].a
    sql = caller.review("SELECT id FROM direct").sql
    (wrapper,) = re.search(r"FROM (\(SELECT .*\)) AS _t1", sql).groups()
    damaged = wrapper[:-1] + ending
    with pytest.raises(Refusal):
        Verifier(caller.reviewer.catalog).verify(sql.replace(wrapper, damaged), [damaged], 0, caller.session.principal)
