"""MySQL can read the rows of one indexed value by rising id, though they are sorted by `id DESC`."""

from datetime import datetime

import pytest

from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import load, rows

DATABASE = "descending"
SCRIPT = """
    CREATE TABLE t (id INT PRIMARY KEY, tenant INT, stage INT, day DATE, team VARCHAR(9),
      KEY (tenant), KEY (tenant, stage), KEY (tenant, day), KEY (tenant, team));
    INSERT INTO t WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
    SELECT i, i % 11, i % 7, '2025-01-01' + INTERVAL i % 5 DAY, IF(i % 9, 'blue', 'red') FROM n;
    CREATE VIEW v AS SELECT * FROM t;
    ANALYZE TABLE t;
"""
BY_STAGE = "ORDER BY stage DESC, id DESC LIMIT 3"
BY_DAY = "ORDER BY day DESC, id DESC LIMIT 3"


@pytest.fixture(scope="module")
def caller(mysql, connection):
    load(mysql, SCRIPT, DATABASE)

    def of(tenants=(1,), rule="TRUE"):
        names = f"{DATABASE}.t", f"{DATABASE}.v"
        role = {"tables": {name: {"public": ["id", "tenant", "stage", "day", "team"]} for name in names}}
        policy = {"tables": {name: {"tenant": "tenant", "rows": rule} for name in names}, "roles": {"reader": role}}
        principal = Principal("ana", "reader", tenants, (("stages", (1, 2)),))
        return Guarded(connection, reviewer_for(connection, policy, DATABASE), principal, DATABASE)

    return of


def without_index(connection, sql, visible):
    stored = f"(SELECT * FROM {DATABASE}.t USE INDEX () WHERE {visible})"
    return rows(connection, f"WITH t AS {stored}, v AS {stored} {sql}")


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT id FROM t WHERE stage IN (1, 2) {BY_STAGE}",
        f"SELECT id FROM t WHERE stage = 1 OR stage = 2 {BY_STAGE}",
        f"SELECT id FROM t WHERE NOT stage NOT IN (1, 2) {BY_STAGE}",
        "SELECT id FROM t WHERE team LIKE 'red' ORDER BY team DESC, id DESC LIMIT 3",
        f"SELECT id FROM v WHERE stage IN (1, 2) {BY_STAGE}",
        f"SELECT id FROM (SELECT id, stage FROM t WHERE stage IN (1, 2)) AS d {BY_STAGE}",
        f"SELECT DISTINCT id, stage FROM t WHERE stage IN (1, 2) {BY_STAGE}",
        f"(SELECT id, stage FROM t WHERE stage IN (1, 2)) {BY_STAGE}",
        "SELECT id AS n, stage AS s FROM t WHERE stage IN (1, 2) ORDER BY s DESC, 1 DESC LIMIT 3",
        f"SELECT (SELECT id FROM t WHERE stage IN (1, 2) {BY_STAGE.replace('3', '1')})",
        f"SELECT id FROM t WHERE day >= '2025-01-02' AND day <= '2025-01-02' {BY_DAY}",
    ],
)
def test_the_callers_list_meets_the_tenants_index(connection, caller, sql):
    assert list(caller().ask(sql).rows) == list(without_index(connection, sql, "tenant = 1"))


def test_several_tenants_are_a_list(caller):
    sql = "SELECT id FROM t ORDER BY tenant DESC, id DESC LIMIT 3"
    assert caller((1, 2)).ask(sql).rows == [(992,), (981,), (970,)]


@pytest.mark.parametrize("rule", ["stage IN (:stages)", "stage = 1 OR stage = 2", "stage >= 2 AND stage <= 2"])
def test_a_rule_is_a_list(caller, rule):
    assert caller(rule=rule).ask(f"SELECT id FROM t {BY_STAGE}").rows == [(947,), (870,), (793,)]


@pytest.mark.parametrize(
    "test",
    [
        "day BETWEEN '2025-01-01 00:00:00' AND '2025-01-01 23:59:59'",
        "day >= '2025-01-01' AND day < '2025-01-01 23:59:59'",
        "'2025-01-01' <= day AND TIMESTAMP '2025-01-01 18:00:00' > day",
        "day BETWEEN CURDATE() AND NOW()",
        "day BETWEEN DATE_FORMAT(CURDATE(), '%Y-%m-01') AND CURDATE()",
        "day BETWEEN CURDATE() - INTERVAL WEEKDAY(CURDATE()) - 2 DAY AND CURDATE()",
        "day >= CURDATE() AND day <= '2025-01-01'",
        "day >= '2025-01-01' AND day <= CURDATE()",
        "day BETWEEN MAKEDATE(2025, 1) AND '2025-01-01'",
    ],
)
def test_a_range_of_dates_holds_one_day(connection, caller, test):
    ana, noon = caller(), datetime(2025, 1, 1, 12).timestamp()
    ana.reviewer = Reviewer(ana.reviewer.catalog, lambda: noon)
    rows(connection, f"SET timestamp = {noon}")
    try:
        assert ana.ask(f"SELECT id FROM t WHERE {test} {BY_DAY}").rows == [(980,), (925,), (870,)]
    finally:
        rows(connection, "SET timestamp = DEFAULT")


def test_a_remembered_range_is_not_reused_for_one_day(caller):
    ana = caller()
    for first in "2025-01-01", "2025-01-02":
        found = ana.ask(f"SELECT id FROM t WHERE day >= '{first}' AND day <= '2025-01-02' {BY_DAY}")
        assert found.rows == [(991,), (936,), (881,)]


@pytest.mark.parametrize(
    "test",
    [
        "TRUE",
        "day >= '2025-01-02' AND day < '2025-01-04'",
        "day BETWEEN '2025-01-02' AND '2025-01-04'",
        "day >= '2025-01-02' AND day < '2025-01-03'",
        "day BETWEEN '2025-01-02 00:00:00' AND '2025-01-03 23:59:59'",
        "day BETWEEN CURDATE() - INTERVAL 30 DAY AND NOW()",
        "day >= CURDATE() AND day < CURDATE() + INTERVAL 1 DAY",
        "day BETWEEN '2020-01-01' AND CURDATE()",
        "day >= '2020-01-01' AND day >= CURDATE() - INTERVAL 90 DAY",
        "day < '2025-01-03' OR (day = '2025-01-03' AND id < 500)",
        "stage IN (1, 2)",
    ],
)
def test_a_page_keeps_the_order_that_an_index_can_give(caller, test):
    assert "LENGTH" not in caller().review(f"SELECT id FROM t WHERE {test} {BY_DAY}").sql


def test_one_tenant_is_no_list(caller):
    assert "LENGTH" not in caller().review("SELECT id FROM t ORDER BY tenant DESC, id DESC LIMIT 1").sql
