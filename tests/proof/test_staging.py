"""Stages keep the answer, and show nothing of hidden rows. The suites notice when one of their precautions is taken out."""

from itertools import product

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.sql import scope, staging
from sqlweir_policy.sql.flags import Flags
from sqlweir_policy.sql.tree import EVERY_ROW
from tests.proof.guarded import Guarded, is_excused, outcome, reviewer_for
from tests.proof.queries import FINDS_HIDDEN_ROW, ON_HIDDEN_ROW, SCALE, TRAPS, KeyGenerator
from tests.proof.test_differential import wrong_answers
from tests.proof.test_two_worlds import SHAPES, assert_alike, differences, filled, leaks_among
from tests.support.database import Answer, ask, load, rows

ID = "CAST(FLOOR(SQRT(d.k)) AS SIGNED)"


def keyed(seed, count, **options):
    generator = KeyGenerator(seed, **options)
    return [generator.statement() for _ in range(count * SCALE)]


def has_stage(world, sql):
    try:
        return " AS _j" in world.review(sql).sql
    except Refusal:
        assert is_excused(world.ask(sql)), sql
        return False


@pytest.fixture(scope="module")
def spilling(mysql):
    script = """
        CREATE TABLE a (tenant INT, id INT PRIMARY KEY, n INT, filler CHAR(64));
        INSERT INTO a WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 600)
            SELECT 1, n, n, SHA2(n, 256) FROM s;
        CREATE TABLE b (PRIMARY KEY (id)) SELECT * FROM a UNION ALL SELECT 1, id + 600, n, filler FROM a;
        CREATE TABLE c (PRIMARY KEY (id)) SELECT * FROM a;
        ANALYZE TABLE a, b, c;
    """
    load(mysql, script, "spilling")
    tables = {f"spilling.{name}": {"tenant": "tenant"} for name in "abc"}
    role = {"joins": "any", "tables": {table: {"public": ["id", "n", "filler"]} for table in tables}}
    with mysql.connect(init_command="SET join_buffer_size = 8192") as connection:
        reviewer = reviewer_for(connection, {"tables": tables, "roles": {"reader": role}}, "spilling")
        yield Guarded(connection, reviewer, Principal("ana", "reader", (1,)), "spilling")


def test_generated_joins_match_the_oracle(pair, oracle):
    statements = keyed(f"differential/{pair.name}", 80)
    assert sum(has_stage(pair.b, sql) for sql in statements) > len(statements) / 2
    wrong = wrong_answers(pair.b, oracle, statements)
    assert not wrong, f"{len(wrong)} differ. The shortest:\n{wrong[0]}"


def test_generated_joins_in_two_worlds(pair):
    assert_alike(pair, keyed(f"worlds/{pair.name}", 40, traps=True))


@pytest.mark.parametrize(
    ("sql", "stored_together"),
    [
        (f"SELECT s.tag FROM direct d JOIN sibling s ON s.id = {ID}", ["direct"]),
        (f"SELECT s.tag FROM direct d JOIN common c ON c.id = d.ref JOIN sibling s ON s.id = {ID}", ["direct"]),
        (f"SELECT d.tag, c.day FROM common c JOIN direct d ON d.id = c.ref JOIN sibling s ON s.id = {ID} WHERE c.k < 14 GROUP BY c.id, s.id", ["common", "direct"]),
        (f"SELECT d.k FROM sibling s JOIN direct d ON s.id = {ID} JOIN common c ON c.id = d.ref WHERE s.id = 3 AND c.amount > 0", ["direct"]),
        (f"SELECT c.id, s.id FROM common c LEFT JOIN direct d ON d.id = c.k LEFT JOIN sibling s ON s.id = IFNULL({ID}, 5)", ["common", "direct"]),
        (f"SELECT s.id, d.id FROM direct d RIGHT JOIN sibling s ON s.id = {ID} AND d.id < 9", ["direct"]),
        (f"SELECT d.id FROM direct d WHERE NOT EXISTS (SELECT 1 FROM sibling s WHERE s.id = {ID} + 37)", ["direct"]),
        (f"SELECT d.id, (SELECT s.tag FROM sibling s WHERE s.id = (SELECT c.k FROM common c WHERE c.id = {ID})) FROM direct d ORDER BY 1", ["direct"]),
        ("SELECT s.id FROM direct d JOIN sibling s ON s.id = d.doc->>'$.n'", ["direct"]),
        ("SELECT s.id FROM direct d JOIN sibling s ON s.id = CONCAT(d.k, IF(d.id < 9, '.5', 'e0 apples'))", ["direct"]),
        (f"SELECT s.id FROM direct d JOIN sibling s ON s.tag = CONCAT('SUD', CAST({ID} AS CHAR))", ["direct"]),
        ("SELECT s.id FROM direct d JOIN sibling s ON s.tag = CONCAT('SUD', LPAD(d.doc->>'$.n', 1, '0'))", ["direct"]),
        (f"SELECT s.id FROM direct d JOIN sibling s ON s.id = (SELECT MAX(c.k) FROM common c WHERE c.id = {ID})", ["direct"]),
    ],
)  # fmt: skip
def test_a_stage_holds_the_tables_that_narrow_its_key(every_layout, oracle, sql, stored_together):
    caller = every_layout[1].b
    stage, found, _ = caller.review(sql).sql.partition(" AS _j1 ")
    assert found
    assert stage.endswith(" LIMIT 18446744073709551615)")
    inside = stage[stage.index(" AS _e") :]
    assert [table for table in ("common", "direct", "sibling") if f"`{table}`" in inside] == stored_together
    expected = ask(oracle, sql)
    assert isinstance(expected, Answer)
    assert expected.rows
    assert outcome(caller.ask(sql)) == outcome(expected)


def test_a_limit_gets_a_stage_for_each_row(every_layout, oracle):
    caller, sql = every_layout[1].b, f"SELECT s.tag FROM direct d JOIN sibling s ON s.id = {ID} ORDER BY d.id LIMIT 5"
    assert "LATERAL" in caller.review(sql).sql
    assert caller.ask(sql).rows == ask(oracle, sql).rows


@pytest.mark.parametrize(
    ("rest", "is_staged"),
    [
        ("WHERE d.id < 30", True),
        ("WHERE d.amount > 0", False),
        ("WHERE d.id < 30 AND s.id > 2", False),
        ("WHERE d.id < 30 LIMIT 99", False),
    ],
)
def test_a_second_key_gets_a_stage_only_if_its_table_leads_any_plan(every_layout, oracle, rest, is_staged):
    caller = every_layout[1].b
    sql = f"SELECT s.id FROM direct d JOIN sibling s ON s.ref = d.id AND s.k = POW(d.k, 0) + 10 {rest}"
    expected = ask(oracle, sql)
    assert has_stage(caller, sql) == is_staged
    assert expected.rows
    assert outcome(caller.ask(sql)) == outcome(expected)


def test_a_key_stays_within_reach_of_its_cte(every_layout, oracle):
    inner = "WITH c AS (SELECT 1 AS v) SELECT 1 FROM sibling s WHERE s.id = POW(d.k, (SELECT v FROM c))"
    sql = f"SELECT d.id FROM direct d WHERE EXISTS ({inner})"
    assert outcome(every_layout[1].b.ask(sql)) == outcome(ask(oracle, sql))


def test_a_text_key_under_a_limit_seals_no_table(every_layout):
    final = every_layout[1].b.review("SELECT s.id FROM direct d JOIN sibling s ON s.id = d.tag LIMIT 5").sql
    assert "LATERAL" in final
    assert EVERY_ROW not in final


@pytest.mark.parametrize(
    "joins",
    [
        "a JOIN b ON b.n = a.n JOIN c ON c.id = POW(b.n, 1)",
        "a JOIN b ON b.n = a.n LEFT JOIN c ON c.id = POW(b.n, 1)",
        "b JOIN a ON a.id = POW(b.n, 1) AND a.n = b.n JOIN c ON c.id = POW(b.n, 1)",
    ],
)
def test_a_key_is_its_own_rows_when_a_hash_join_spills(mysql, spilling, joins):
    sql = f"SELECT a.filler, b.id, c.id FROM {joins} ORDER BY 1, 2 LIMIT 9999"
    with mysql.connect(database="spilling") as direct:
        assert spilling.ask(sql).rows == rows(direct, sql)


@pytest.mark.parametrize("target", ["day", "moment", "id"])
def test_text_finds_the_rows_that_mysql_compares_it_equal_to(mysql, connection, target):
    texts = "x|0000-00-00|2020-02-31|2020-01-01|2020-01-01x|2020-01-01 10:00|0001-01-01||2e0| 3|1.5|9007199254740993"
    database = f"spelled_{target}"
    script = f"""
        SET sql_mode = '';
        CREATE TABLE notes (body VARCHAR(40));
        INSERT INTO notes VALUES (NULL), {", ".join(f"('{text}')" for text in texts.split("|"))};
        CREATE TABLE days (id BIGINT PRIMARY KEY, day DATE, moment DATETIME, KEY (day), KEY (moment));
        INSERT INTO days VALUES (0, 0, 0), (2, '2020-01-01', '2020-01-01 10:00'), (3, '0001-01-01', '0001-01-01'),
            (9007199254740993, '2020-01-02', '2020-01-01');
    """
    load(mysql, script, database)
    columns = {f"{database}.notes": ["body"], f"{database}.days": ["id", "day", "moment"]}
    role = {"joins": "any", "tables": {table: {"public": names} for table, names in columns.items()}}
    policy = {"tables": {table: {"shared": True} for table in columns}, "roles": {"reader": role}}
    caller = Guarded(connection, reviewer_for(connection, policy, database), Principal("ana", "reader", (1,)), database)
    sql = f"SELECT body, id FROM {database}.notes JOIN {database}.days ON {target} = body"
    expected = ask(connection, sql.replace(" ON ", " IGNORE INDEX (PRIMARY, day, moment) ON "))
    assert has_stage(caller, sql)
    assert len(expected.rows) > 5
    assert outcome(caller.ask(sql)) == outcome(expected)


def reviewed_afresh(pair, monkeypatch):
    for world in (pair.a, pair.b):
        monkeypatch.setattr(world, "reviewer", Reviewer(world.reviewer.catalog))


def staged_shapes(pair):
    statements = (
        filled(shape, table, TRAPS[0], finds, ON_HIDDEN_ROW[0])
        for shape, table, finds in product(SHAPES, ("direct", "child"), FINDS_HIDDEN_ROW[:3:2])
    )
    return [sql for sql in statements if has_stage(pair.a, sql)]


@pytest.fixture(scope="module")
def staged(every_layout):
    return staged_shapes(every_layout[1])


def test_staged_shapes_in_two_worlds(pair, staged):
    assert_alike(pair, staged)


def test_two_worlds_differ_when_a_stage_is_not_stored(every_layout, staged, monkeypatch):
    pair = every_layout[1]
    monkeypatch.setattr(staging, "every_row", lambda: None)
    reviewed_afresh(pair, monkeypatch)
    assert leaks_among(pair, differences(pair, staged))


@pytest.mark.parametrize(("flag", "subquery"), list(product((True, False), repeat=2)))
def test_either_test_of_its_owner_keeps_a_row_from_its_stage(every_layout, monkeypatch, flag, subquery):
    """A hint brings about the order that MySQL seldom picks: the owned row, its stage, and only then its owner."""
    pair, trap = every_layout[1], TRAPS[0].format(ON_HIDDEN_ROW[0].format("x"))
    if not flag:
        monkeypatch.setattr(Flags, "guarded", lambda self, expr, *_: expr)
    if not subquery:
        monkeypatch.setattr(scope.Scoper, "_proof", lambda *_: scope._Proof.JOIN)
    reviewed_afresh(pair, monkeypatch)

    def answer(world):
        final = world.review(f"SELECT y.id FROM child x JOIN sibling y ON y.id = {trap} WHERE x.k < 9 LIMIT 9").sql
        rest = final.partition("*/")[2]
        hints = "MERGE(_t1) JOIN_PREFIX(_b1@`select#2`, _j1)"
        return outcome(ask(world.connection, f"SELECT /*+ {hints} */ {rest}"))

    assert (answer(pair.a) == answer(pair.b)) == (flag or subquery)


def test_answers_differ_when_a_stage_takes_conditions_from_an_outer_join(every_layout, oracle, monkeypatch):
    def gather_too_much(self, members, home, staying):
        for nest in home.optional:
            home.conjuncts += [test for test in nest.conjuncts if staging.is_about(test, members) and not test.fails]
        return gather(self, members, home, staying)

    pair, gather = every_layout[1], staging._Stager._gather
    monkeypatch.setattr(staging._Stager, "_gather", gather_too_much)
    reviewed_afresh(pair, monkeypatch)
    assert wrong_answers(pair.b, oracle, keyed("broken", 80))
