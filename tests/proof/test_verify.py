"""The second check refuses final SQL that a faulty rewrite could have produced."""

import re
from contextlib import suppress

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
    ("ruled", r"_b1.`kind` <> _utf8mb4'deleted'", "TRUE"),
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
LONE_DAMAGE = [
    ("direct", r"'acme'", "'other'"),
    ("direct", r"0900_bin", "0900_ai_ci"),
    ("direct", r"\) AND \(\(CONVERT", ") OR ((CONVERT"),
    ("direct", r" AND _b1.`id` > 0", " OR _b1.`id` > 0"),
    ("direct", r" AND _b1.`id` > 0", " AND _b1.`id` > 0 XOR TRUE"),
    ("direct", r" AND _b1.`id` > 0", " IS NOT NULL"),
    ("direct", r"`id` > 0", "`secret` > 0"),
    ("direct", r"_b1.`id` > 0", "_c1 > 0"),
    ("direct", r"_b1.`id` > 0", "_x0"),
    ("direct", r"SELECT _b1.`id`", "SELECT _b1.`secret`"),
    ("direct", r"SELECT _b1.`id`", "SELECT LOWER(`secret`)"),
    ("direct", r"SELECT _b1.`id` AS _c1", "SELECT *"),
    ("direct", r"^SELECT", "SELECT (SELECT _b1.`secret`),"),
    ("direct", r"^SELECT", "SELECT SLEEP(1),"),
    ("direct", r"^SELECT", "SELECT ?,"),
    ("direct", r"^SELECT", "SELECT 1 FROM `worlds_folding_a`.`direct` AS _b7 UNION SELECT"),
    ("direct", r"^SELECT", "WITH _w1 AS (SELECT 1) SELECT"),
    ("direct", r" AS _b1 ", " AS _b1 JOIN `worlds_folding_a`.`sibling` AS _b9 "),
    ("direct", r"`direct`", "`unlisted`"),
    ("direct", r"ORDER BY _c1", "ORDER BY _c2"),
    ("direct", r"ORDER BY _c1", "ORDER BY _c1 + 0"),
    ("direct", r"ORDER BY _c1", "GROUP BY _c1"),
    ("direct", r"ORDER BY _c1", "ORDER BY _b1.`secret`"),
    ("direct", r"ORDER BY _c1", "UNION SELECT 1"),
    ("direct", r"$", " FOR UPDATE"),
    ("defaults", r"IS NULL", "IS NOT NULL"),
    ("ruled", r"'caller'", "'someone'"),
]


def wrapped(caller, table):
    """A statement with a window keeps its wrapper."""
    return caller.review(f"SELECT id, COUNT(*) OVER () FROM {table}").sql


@pytest.mark.parametrize(("table", "pattern", "replacement"), LONE_DAMAGE)
def test_damaged_final_sql_without_a_wrapper_is_refused(every_layout, table, pattern, replacement):
    caller = every_layout[1].a

    def verify(text):
        (scope,) = re.search(r"FROM (`[^ ]*` AS _b1 .*\))", text).groups()
        Verifier(caller.reviewer.catalog).verify_lone(text, scope, 0, caller.session.principal)

    sql = caller.review(f"SELECT id AS n FROM {table} WHERE id > 0 ORDER BY n").sql
    verify(sql)
    with pytest.raises(Refusal, match="could not be rewritten safely"):
        verify(re.sub(pattern, replacement, sql))


@pytest.mark.parametrize(("table", "pattern", "replacement"), DAMAGE)
def test_damaged_final_sql_is_refused(every_layout, table, pattern, replacement):
    caller = every_layout[1].a
    sql = wrapped(caller, table)
    damaged = re.sub(pattern, replacement, sql)
    assert damaged != sql
    wrapper = re.search(r"FROM (\(SELECT .*\)) AS _t1", damaged)
    for hints in ([], wrapper.groups() if wrapper else []):
        with pytest.raises(Refusal, match="could not be rewritten safely"):
            Verifier(caller.reviewer.catalog).verify(damaged, hints, 0, caller.session.principal)


def test_a_checked_wrapper_cannot_stand_in_for_anything_but_a_table(every_layout):
    caller = every_layout[0].a
    sql = wrapped(caller, "direct")
    (wrapper,) = re.search(r"FROM (\(SELECT .*\)) AS _t1", sql).groups()
    Verifier(caller.reviewer.catalog).verify(sql, [wrapper], 0, caller.session.principal)
    with pytest.raises(Refusal):
        Verifier(caller.reviewer.catalog).verify(f"{sql} WHERE {wrapper}", [wrapper], 0, caller.session.principal)


@pytest.mark.parametrize("window", ["", ", COUNT(*) OVER ()"])
def test_a_string_that_guesses_the_hidden_tests_is_a_string_like_any_other(every_layout, window):
    caller = every_layout[0].a
    guess = caller.review(f"SELECT 1{window} FROM direct").sql
    assert "`tenant`" in guess
    assert caller.ask(f"SELECT '{guess}' AS guess, 2{window} FROM direct").rows[0][0] == guess


@pytest.mark.parametrize("ending", [" # )", " -- )", ";)", ") UNION (SELECT 1)"])
def test_a_checked_wrapper_must_end_at_its_parenthesis(every_layout, ending):
    caller = every_layout[0].a
    sql = wrapped(caller, "direct")
    (wrapper,) = re.search(r"FROM (\(SELECT .*\)) AS _t1", sql).groups()
    damaged = wrapper[:-1] + ending
    with pytest.raises(Refusal):
        Verifier(caller.reviewer.catalog).verify(sql.replace(wrapper, damaged), [damaged], 0, caller.session.principal)


def changed_in_one_place(wrapper):
    others = [
        "",
        "2",
        "_b9",
        "OR",
        "<>",
        "'other'",
        "'ACME'",
        "`secret`",
        "`sibling`",
        "`ruled`",
        "`child`",
        "`common`",
    ]
    for word in re.finditer(r"`[^`]*`|'[^']*'|\w+|[^ ]", wrapper):
        yield from (wrapper[: word.start()] + other + wrapper[word.end() :] for other in others)
    for conjunct in re.finditer(r"(?=( (?:AND|WHERE) \(.*?\))(?: AND |\)(?: AS |$)))", wrapper):
        yield wrapper[: conjunct.start()] + wrapper[conjunct.end(1) :]


@pytest.mark.parametrize("layout", [0, 1, 5])
@pytest.mark.parametrize("table", ["direct", "common", "child"])
def test_the_pattern_for_plain_wrappers_passes_what_a_parse_passes_and_no_more(
    every_layout, monkeypatch, layout, table
):
    caller = every_layout[layout].a
    sql = caller.review(f"SELECT COUNT(*) FROM {table} a JOIN common b ON a.id + b.id > SQRT(a.k)").sql
    (wrapper,) = re.search(r"FROM (\(SELECT .*\)) AS _t1", sql).groups()

    def passes(text):
        verifier = Verifier(caller.reviewer.catalog)
        with suppress(Refusal):
            verifier.verify(f"SELECT 1 FROM {text} AS _t1", [text], 0, caller.session.principal)
            return True
        return False

    candidates = [wrapper, *changed_in_one_place(wrapper)]
    by_pattern = list(filter(passes, candidates))
    monkeypatch.setattr("sqlweir_policy.sql.verify.PLAIN_WRAPPER", re.compile("(?!)"))
    assert wrapper in by_pattern
    assert by_pattern == list(filter(passes, candidates))
