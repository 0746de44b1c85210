"""Two databases that differ only in hidden rows and columns cannot be told apart.

MySQL's own warnings are compared too, although the proxy never passes them on: no expression may meet a hidden row.
One difference is known and allowed: hidden rows count in statistics, and the plan that follows from those decides
whether a visible row's error or warning is reached. It is told from a leak by making the hidden rows unreadable.
"""

import random
from itertools import product
from pathlib import Path

from sqlweir_policy.review import Reviewer
from tests.proof.calls import calls
from tests.proof.guarded import bag, is_excused
from tests.proof.queries import FINDS_HIDDEN_ROW, ON_HIDDEN_ROW, SCALE, SEED, TRAPS, Generator
from tests.proof.worlds import HIDDEN_K, HIDDEN_TAG, SCOPED, only_counted
from tests.support.database import Answer

SHAPES = [line for line in (Path(__file__).parent / "shapes.sql").read_text().splitlines() if line[:1].isalpha()]


def observed(world, sql):
    answer = world.ask(sql)
    if isinstance(answer, Answer):
        return answer.labels, bag(answer), world.review(sql).shape.notices, {code for code, _ in world.warnings()}
    assert not answer.reason or is_excused(answer), f"{sql}: {answer}"
    return answer.code


def differences(pair, statements):
    return {sql: (a, b) for sql in statements if (a := observed(pair.a, sql)) != (b := observed(pair.b, sql))}


def leaks_among(pair, found):
    """All but those that have the same rows, if any, and stay as they are when no hidden row can be read."""
    if not found:
        return {}
    with only_counted(pair.mysql, pair.a), only_counted(pair.mysql, pair.b):
        unread = differences(pair, found)
    return {sql: (a, b) for sql, (a, b) in found.items() if unread.get(sql) != (a, b) or differ_in_answer(a, b)}


def differ_in_answer(a, b):
    return isinstance(a, tuple) and isinstance(b, tuple) and a[:-1] != b[:-1]


def assert_alike(pair, statements):
    leaks = [f"{sql}\n  a: {a}\n  b: {b}" for sql, (a, b) in leaks_among(pair, differences(pair, statements)).items()]
    assert not leaks, f"{len(leaks)} leaks. The shortest:\n{min(leaks, key=len)}"


def filled(shape, table, trap, finds, on_hidden):
    return shape.format(
        table=table,
        finds=finds.format("x"),
        on_hidden=trap.format(on_hidden.format("x")),
        on_partner=trap.format(f"y.id <=> {HIDDEN_K}"),
        always=trap.format("1 = 1"),
    )


def test_the_traps_spring_without_the_guard(pair, mysql):
    with mysql.connect(database=pair.b.session.settings.database) as unguarded, unguarded.cursor() as cursor:
        for trap, condition in product(TRAPS, ON_HIDDEN_ROW):
            try:
                cursor.execute(f"SELECT {trap.format(condition.format('x'))} FROM direct x")
            except unguarded.Error:
                continue
            assert cursor.warning_count, trap


def test_no_leak_of_an_unguarded_rewrite_is_put_down_to_statistics(every_layout, monkeypatch):
    pair = every_layout[1]
    monkeypatch.setattr("sqlweir_policy.review.guard", lambda *_: None)
    for world in (pair.a, pair.b):
        monkeypatch.setattr(world, "reviewer", Reviewer(world.reviewer.catalog))
    statements = [
        filled(shape, table, trap, FINDS_HIDDEN_ROW[2], ON_HIDDEN_ROW[0])
        for shape in SHAPES
        for table, trap in (("direct", TRAPS[0]), ("child", TRAPS[3]))
    ]
    found = differences(pair, statements)
    assert len(found) > 20
    assert leaks_among(pair, found) == found


def test_a_visible_row_may_warn_under_one_plan_only(every_layout):
    sql = "SELECT x.amount FROM child x JOIN sibling y ON y.id = x.tag WHERE x.tag LIKE 'ma%' AND y.id < 3"
    assert_alike(every_layout[3], [sql])


def test_every_place_for_an_expression(pair):
    chooser = random.Random(f"{SEED}/{pair.name}")

    def drawn(shape, table):
        trap, finds = (chooser.choice((each[0], chooser.choice(each))) for each in (TRAPS, FINDS_HIDDEN_ROW))
        return filled(shape, table, trap, finds, chooser.choice(ON_HIDDEN_ROW))

    assert_alike(
        pair, [drawn(shape, table) for _ in range(SCALE) for shape in SHAPES for table in chooser.sample(SCOPED, 4)]
    )


def test_rows_that_are_read_before_their_owners(every_layout):
    """An index that is no unique key makes MySQL start from the owned table, which chance seldom brings about."""
    statements = [
        filled(shape, table, TRAPS[0], finds, ON_HIDDEN_ROW[0])
        for shape in SHAPES
        for table, finds in product(("child", "member"), FINDS_HIDDEN_ROW[1:3])
    ]
    assert_alike(every_layout[1], statements)


def test_operands_that_look_harmless(every_layout):
    """A time's parts and a difference of periods can be negative, and '$.ab' is no path in UTF-16."""
    on_hidden = f"x.tag = '{HIDDEN_TAG}'"
    tests = [
        f"YEAR(DATE '2025-01-01') + EXTRACT(HOUR_SECOND FROM d.span) * ({on_hidden}) > 0",
        f"YEAR(DATE '2025-01-01') + d.months * ({on_hidden}) > 0",
        f"IF({on_hidden}, JSON_EXTRACT(d.doc, _utf16'$.ab'), NULL) IS NULL",
    ]
    stored = "(SELECT SEC_TO_TIME(-9999) AS span, PERIOD_DIFF(100001, 300001) AS months, JSON_ARRAY() AS doc LIMIT 1) d"
    statements = [f"SELECT x.doc FROM direct x, {stored} WHERE x.tag LIKE 'ma%' AND {test}" for test in tests]
    assert_alike(every_layout[1], statements)


def test_generated_queries(pair):
    generator = Generator(f"worlds/{pair.name}", traps=True)
    assert_alike(pair, [generator.statement() for _ in range(60 * SCALE)])


def test_every_function_and_operator(every_layout):
    """Each gets ordinary arguments on visible rows, and awkward ones on the hidden row, which only an index finds."""
    chooser = random.Random(SEED)
    awkward = {
        "'12'": ("'('", "'1e999'", "x.tag"),
        "2": ("0", "-1", "9223372036854775807", "1e308"),
        "TIMESTAMP '2025-01-31 10:00:00'": ("TIMESTAMP '9999-12-31 23:59:59'", "'never'"),
        "CAST('[1]' AS JSON)": ("'['",),
        "'$'": ("'$$'",),
    }

    def argument(ordinary):
        return f"IF(x.tag = '{HIDDEN_TAG}', {chooser.choice(awkward[ordinary])}, {ordinary})"

    statements = [
        f"SELECT x.doc FROM direct x WHERE x.tag LIKE 'ma%' AND ({call}) IS NULL"
        for _ in range(2 * SCALE)
        for call in calls(argument)
    ]
    assert_alike(every_layout[1], statements)
