"""A stored date that sql_mode would now reject is treated as in MySQL, through wrappers, seals and stages."""

import pytest

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, outcome, reviewer_for
from tests.support.database import ask, load

DATABASE = "partial_dates"
SCRIPT = """
    SET sql_mode = 'ALLOW_INVALID_DATES';
    CREATE TABLE t (id INT PRIMARY KEY, tenant VARCHAR(9), day DATE, moment DATETIME, tag VARCHAR(20), KEY (tenant, day));
    INSERT INTO t VALUES (1, 'a', '2020-00-00', '2020-01-00 10:00', '2020-00-00'), (2, 'a', '2020-02-31', NULL, 'x'),
      (3, 'a', '2020-01-01', '2020-01-01', '2020-01-01');
    ALTER TABLE t ADD since DATE NOT NULL DEFAULT '0000-00-00', ADD KEY (since);
    UPDATE t SET since = '2020-01-01' WHERE id = 3;
    CREATE VIEW plain AS SELECT id, tenant, day, moment, tag, since FROM t;
"""
STAGED = "FROM t x JOIN t y ON y.id = ROUND(POW(x.id, 1))"
STATEMENTS = [
    f"SELECT x.day, x.moment {STAGED}",
    f"SELECT x.day + INTERVAL 1 DAY, YEAR(x.day), DATE(x.moment) {STAGED} WHERE x.day < '2021-01-01'",
    f"SELECT x.id, CAST(x.tag AS DATE) {STAGED} WHERE x.moment IS NOT NULL OR x.id = 2",
    "SELECT day FROM plain WHERE SQRT(id) > 0",
    "SELECT MIN(day), MAX(day) FROM t",
    "SELECT MAX(day) FROM t",
    "SELECT x.id FROM t x WHERE x.day IN (SELECT day FROM t WHERE SQRT(id) = 1) AND x.id < 3",
    "SELECT id FROM t WHERE since IS NULL",
    "SELECT id FROM t WHERE ISNULL(since) GROUP BY id",
    "SELECT id FROM t WHERE since IS NULL OR id = 3 GROUP BY id",
    "SELECT id FROM plain WHERE since IS NULL",
    "SELECT id FROM t WHERE NOT (since IS NOT NULL OR id = 2) GROUP BY id",
    "SELECT x.id FROM t x LEFT JOIN t y ON y.id = x.id + 1 WHERE y.since IS NULL",
    "SELECT x.id FROM t x JOIN t y ON y.id = x.id AND y.since IS NULL",
    "SELECT x.id FROM t x WHERE EXISTS (SELECT 1 FROM t y WHERE x.since IS NULL)",
    f"SELECT x.id {STAGED} WHERE x.since IS NULL",
    f"SELECT x.id {STAGED} AND x.since IS NULL",
    f"SELECT x.day {STAGED} WHERE x.id = 3 AND (x.day, 1) < (CONCAT('2020-02-', 28 + x.id), 1)",
]


@pytest.mark.parametrize("sql", STATEMENTS)
def test_the_answer_is_mysqls(mysql, connection, sql):
    load(mysql, SCRIPT, DATABASE)
    tables = {f"{DATABASE}.{name}": {"tenant": "tenant"} for name in ("t", "plain")}
    role = {"joins": "any", "tables": {name: {"public": ["id", "day", "moment", "tag", "since"]} for name in tables}}
    reviewer = reviewer_for(connection, {"tables": tables, "roles": {"reader": role}}, DATABASE)
    caller = Guarded(connection, reviewer, Principal("ana", "reader", ("a",)), DATABASE)
    with mysql.connect(database=DATABASE) as direct:
        assert outcome(caller.ask(sql)) == outcome(ask(direct, sql))


@pytest.mark.parametrize(
    "rule",
    [
        "since IS NULL",
        "ISNULL(since) AND tag < 'y'",
        "NOT (since IS NOT NULL OR id = 2)",
        "since IS NULL AND SQRT(id) > 0",
        "since IS NULL OR id = 3",
    ],
)
def test_a_rule_finds_the_zero_dates_that_a_where_does(mysql, connection, rule):
    load(mysql, SCRIPT, DATABASE)
    name = f"{DATABASE}.t"
    policy = {
        "tables": {name: {"tenant": "tenant", "rows": rule}},
        "roles": {"r": {"tables": {name: {"public": ["id"]}}}},
    }
    caller = Guarded(connection, reviewer_for(connection, policy, DATABASE), Principal("ana", "r", ("a",)), DATABASE)
    expected = ask(connection, f"SELECT id FROM {name} WHERE {rule} ORDER BY id")
    assert expected.rows
    for test in ("TRUE", "EXP(id) > 0"):
        assert caller.ask(f"SELECT id FROM t WHERE {test} ORDER BY id") == expected
