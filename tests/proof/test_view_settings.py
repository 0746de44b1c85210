"""A caller's settings do not change which rows a view admits."""

import pytest

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.proof.test_rule_settings import BINARY, LATIN1, LENIENT, ZONE, seen
from tests.support.database import Answer, ask, create_reader, load, rows

DATABASE = "view_settings"
SCRIPT = """
    SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES';
    CREATE TABLE base (id INT PRIMARY KEY, tenant INT DEFAULT 1, due DATETIME, stamp TIMESTAMP, tag VARCHAR(20),
      local DATE AS (DATE(stamp)), FULLTEXT (tag));
    INSERT INTO base (id, due, stamp, tag) VALUES (1, UTC_TIMESTAMP() + INTERVAL 13 HOUR, '2020-01-01 12:00', '2020-02-31'),
      (2, '2020-01-04', '2020-01-02 09:00', '2020-01-01');
    CREATE TABLE people (PRIMARY KEY (id)) SELECT id, due FROM base;
    CREATE FUNCTION has_come(due DATETIME) RETURNS INT NO SQL RETURN due <= NOW();
    CREATE VIEW come AS SELECT id, tenant FROM base WHERE due <= NOW();
    CREATE VIEW marked (id, tenant, is_due) AS SELECT id, tenant, due <= NOW() FROM base;
    CREATE VIEW dated AS SELECT id, tenant FROM base WHERE CAST(tag AS DATE) IS NOT NULL;
"""
FILTERED = "SELECT id, tenant FROM base WHERE "
MOVED = [
    (FILTERED + "due <= NOW()", ZONE),
    (FILTERED + "stamp >= '2020-01-02'", ZONE),
    (FILTERED + "stamp < due + INTERVAL 0 DAY AND LEFT(stamp, 10) = '2020-01-02'", ZONE),
    (FILTERED + "local > '2020-01-01'", ZONE),
    (FILTERED + "has_come(due)", ZONE),
    (FILTERED + "id IN (SELECT id FROM base WHERE due <= NOW())", ZONE),
    (FILTERED + "EXISTS (SELECT 1 FROM come WHERE come.id = base.id)", ZONE),
    (FILTERED + "due <= (SELECT NOW() FROM people LIMIT 1)", ZONE),
    (FILTERED + "CAST(tag AS DATE) IS NOT NULL", ("sql_mode", "ALLOW_INVALID_DATES")),
    (FILTERED + "DAYNAME(stamp) <> 'wednesday'", BINARY),
    (FILTERED + "HEX(id + 9) <> 'a' AND ST_X(POINT(id, 1)) > 0", BINARY),
    ("SELECT id, tenant FROM base GROUP BY id HAVING GROUP_CONCAT(tag) NOT LIKE '%31'", ("group_concat_max_len", 4)),
    ("SELECT id, tenant FROM come", ZONE),
    ("SELECT id, tenant FROM marked WHERE is_due", ZONE),
    ("SELECT id, IF(due <= NOW(), tenant, NULL) AS tenant FROM base", ZONE),
    ("SELECT b.id, b.tenant FROM base b JOIN people p ON p.id = b.id AND p.due <= NOW()", ZONE),
    ("SELECT id, tenant, due <= NOW() AS is_due FROM base HAVING is_due", ZONE),
    ("SELECT id, tenant FROM base ORDER BY due <= NOW() DESC, id LIMIT 1", ZONE),
    ("SELECT MIN(id) AS id, tenant FROM base GROUP BY tenant, DATE(stamp) HAVING COUNT(*) > 1", ZONE),
    ("SELECT id, tenant FROM base EXCEPT SELECT id * (due > NOW()), tenant FROM base", ZONE),
    ("WITH c (id, tenant, at) AS (SELECT id, tenant, stamp FROM base) SELECT id, tenant FROM c WHERE at > '2020-01-02'", ZONE),
    ("SELECT id, tenant FROM (SELECT id, tenant, COUNT(*) OVER w AS n FROM base WINDOW w AS (PARTITION BY DATE(stamp))) d WHERE n > 1", ZONE),
    ("SELECT id, tenant FROM base GROUP BY id, tenant WITH ROLLUP HAVING MAX(due) <= NOW()", ZONE),
    ("SELECT * FROM (SELECT id, tenant, due <= NOW() AS k FROM base GROUP BY id, tenant, k WITH ROLLUP) d WHERE k = (SELECT 1 FROM people LIMIT 1)", ZONE),
    ("SELECT id, tenant FROM base USE INDEX (PRIMARY) WHERE due <= SYSDATE()", ZONE),
    (FILTERED + "DATE_FORMAT(due, '%m') = '01 '", BINARY),
    ("SELECT DISTINCT p.id, tenant, DATE(stamp) AS day FROM base, people p ORDER BY p.id LIMIT 2", ZONE),
    ("SELECT 1 AS id, tenant, DATE(stamp) AS day FROM base UNION SELECT 2, 1, NULL ORDER BY id LIMIT 2", ZONE),
    ("SELECT id, tenant FROM (SELECT p.id, tenant FROM base, people p GROUP BY p.id, tenant, DATE(stamp)) d ORDER BY id LIMIT 2", ZONE),
    (FILTERED + "id = (SELECT COUNT(*) FROM (SELECT DISTINCT DATE(stamp) FROM base) d)", ZONE),
    (FILTERED + "id = (SELECT COUNT(*) FROM (SELECT DATE(stamp) FROM base UNION SELECT DATE '2020-01-02') d)", ZONE),
    (FILTERED + "id = (SELECT COUNT(DISTINCT DATE(stamp)) FROM base)", ZONE),
    (FILTERED + "id = (SELECT COUNT(*) FROM (SELECT DISTINCT IF(id = 1, HEX(10), LOWER(HEX(10))) FROM base) d)", BINARY),
    ("SELECT id, tenant FROM (SELECT id, tenant, ROW_NUMBER() OVER (ORDER BY due <= NOW() DESC, id) AS n FROM base) d WHERE n = 1", ZONE),
]  # fmt: skip
STEADY = [
    "SELECT id, tenant, DATE(stamp) AS stamp, DAYNAME(due) AS day FROM base WHERE stamp IS NOT NULL AND tag <> 'x'",
    "SELECT id, tenant, has_come(due) AS is_due FROM base WHERE IFNULL(tag, '') NOT IN ('a', 'b')",
    "SELECT id, tenant, (SELECT COUNT(*) FROM people WHERE due <= NOW()) AS n FROM base ORDER BY stamp",
    "SELECT b.id, b.tenant, CAST(tag AS DATE) AS day FROM base b LEFT JOIN people p ON p.id = b.id",
    "SELECT id, tenant, DATE(stamp) AS day, COUNT(*) AS n FROM base GROUP BY id, day",
    "SELECT id, tenant FROM base GROUP BY id HAVING COUNT(*) > 0 AND MAX(tag) > ''",
    "SELECT id, tenant, is_due FROM marked WHERE id IN (SELECT id FROM people) UNION ALL SELECT id, tenant, 0 FROM base LIMIT 0",
    "SELECT DISTINCT id, tenant, DATE(stamp) AS day FROM base UNION SELECT id, tenant, DATE(stamp) FROM base",
    "SELECT id, tenant, DATE_FORMAT(stamp, '%M') AS month, SUM(id) AS n FROM base GROUP BY id, tenant, month WITH ROLLUP",
    "SELECT id, tenant FROM base FORCE INDEX (PRIMARY) IGNORE INDEX FOR ORDER BY (PRIMARY) WHERE tag <> 'uuid()'",
    "SELECT id, tenant, ST_X(POINT(id, 1)) AS x, UUID() AS u, CAST(due AS DATETIME(3)) AS at FROM base",
    "SELECT id, tenant, MATCH (tag) AGAINST ('x' IN BOOLEAN MODE) AS score FROM base",
]
# Only an account that may read `due` knows that it is no TIMESTAMP.
STEADY_IF_TYPED = [
    FILTERED + "due = (SELECT MIN(due) FROM people)",
    FILTERED + "DATE_FORMAT(due, '%Y-%m') IN ('2020-01', DATE_FORMAT(UTC_DATE(), '%Y-%m'))",
    "SELECT id, tenant, DATE_FORMAT(due, '%Y-%m') AS month FROM base GROUP BY id, month HAVING COUNT(*) > 0",
]


@pytest.fixture(scope="module")
def accounts(mysql, connection):
    """One that may read every column, and one that has only the least grants beneath the view."""
    load(mysql, f"{SCRIPT} CREATE VIEW t AS SELECT id, tenant FROM base", DATABASE)
    least = create_reader(mysql)
    grants = dict.fromkeys(("base", "people"), "SELECT (id)")
    grants |= dict.fromkeys(("t", "come", "marked"), "SELECT, SHOW VIEW")
    load(mysql, "".join(f"GRANT {what} ON {DATABASE}.{name} TO {least.user};" for name, what in grants.items()))
    with least.connect() as narrow:
        yield connection, narrow


def caller(account, connection, tables=None):
    tables = {f"{DATABASE}.{name}": owner for name, owner in (tables or {"t": {"tenant": "tenant"}}).items()}
    role = {
        "joins": "any",
        "tables": {name: {"public": ["id", "due"] if "people" in name else ["id"]} for name in tables},
    }
    reviewer = reviewer_for(account, {"tables": tables, "roles": {"reader": role}}, DATABASE)
    return Guarded(connection, reviewer, Principal("ana", "reader", (1,)), DATABASE)


def define(mysql, definition, names="utf8mb4"):
    mysql.run(f"SET NAMES {names}; USE {DATABASE}; CREATE OR REPLACE VIEW t AS {definition}")


@pytest.mark.parametrize(("definition", "setting"), MOVED)
def test_a_session_that_would_move_a_view_is_refused(mysql, connection, accounts, definition, setting):
    define(mysql, definition)
    sql, variable = "SELECT id FROM t WHERE tenant ORDER BY id", setting[0].replace("collation", "collation_connection")
    with mysql.connect(database=DATABASE, init_command="SET time_zone = '+00:00'") as direct:
        usual = rows(direct, sql)
        ask(direct, f"SET {variable} = %s", [setting[1]])
        assert set(rows(direct, sql)) - set(usual)
    for account in accounts:
        ana = caller(account, connection)
        assert seen(ana, setting).reason == "unsupported"
        assert isinstance(seen(ana), Answer)


@pytest.mark.parametrize("definition", STEADY + STEADY_IF_TYPED)
def test_other_views_serve_every_session(mysql, connection, accounts, definition):
    define(mysql, definition)
    for account in accounts if definition in STEADY else accounts[:1]:
        ana = caller(account, connection)
        for setting in (ZONE, LENIENT, BINARY, LATIN1):
            assert seen(ana, setting).rows == seen(ana).rows, setting


def test_a_rule_counts_the_expression_of_a_views_column(mysql, connection, accounts):
    define(mysql, "SELECT id, tenant, is_due FROM marked")
    assert (
        seen(caller(connection, connection, {"t": {"tenant": "tenant", "rows": "is_due"}}), ZONE).reason
        == "unsupported"
    )
    assert seen(caller(connection, connection), ZONE).rows == [(1,), (2,)]


def test_a_timestamp_stays_one_through_derived_tables(mysql, connection, accounts):
    inner = "WITH c AS (SELECT id, tenant, stamp AS at FROM base) SELECT * FROM (SELECT * FROM c) d"
    define(mysql, f"{inner} WHERE at LIKE '% 02:00:00'")
    assert seen(caller(connection, connection), ZONE).reason == "unsupported"


def test_a_view_serves_the_collation_that_it_was_made_in(mysql, connection, accounts):
    define(mysql, FILTERED + "HEX(id + 9) <> 'a'", "utf8mb4 COLLATE utf8mb4_general_ci")
    assert seen(caller(connection, connection), ("collation", "utf8mb4_general_ci")).rows == [(2,)]


def test_a_view_that_tells_owners_keeps_its_mode_beside_a_stage(connection, accounts):
    tables = {"dated": {"tenant": "tenant"}, "people": {"tenant_referenced_by": [f"{DATABASE}.dated.id"]}}
    sql = "SELECT x.id, x.due FROM people x JOIN people y ON y.id = ROUND(POW(x.id, 1))"
    assert [row[0] for row in caller(connection, connection, tables).ask(sql).rows] == [2]
