"""No index changes an answer: not one on a hidden generated column or an array, nor one that rounds a rule's value."""

import pytest

from sqlweir_policy.authoring.grants import grant_statements
from sqlweir_policy.principal import Principal
from tests.proof.calls import calls
from tests.proof.guarded import Guarded, outcome, reviewer_for
from tests.support.database import Answer, Reader, ask, load, rows

DATABASE = "indexes"
VISIBLE = ["id", "amount", "tag", "doc", "day"]
EXPRESSIONS = [
    "WHERE amount + 1 = 2",
    "WHERE NOT (amount + 1 <> 2)",
    "WHERE doc->>'$.a' = 'x'",
    "WHERE LOWER(tag) = 'abc'",
    "WHERE CONCAT(tag, ' ') IN ('b ', 'c')",
    "ORDER BY amount + 1",
    "ORDER BY doc->>'$.a' DESC",
]
# A type, the value that it stores, and a greater one that MySQL would round or pad to that one, or sort before it.
ROUNDED = [
    ("INT", "1", "1.4"),
    ("INT", "1", "'1.4'"),
    ("FLOAT", "16777216", "16777217"),
    ("DATETIME", "'2020-01-01'", "'2020-01-01 00:00:00.2'"),
    ("DATE", "'2020-01-01'", "20200101100000"),
    ("TIME", "'09:00:00'", "'9:00:00.4'"),
    ("TIME", "'09:00:00'", "90000.4"),
    ("TIME(2)", "'10:00:00.12'", "SEC_TO_TIME(36000.124)"),
    ("YEAR", "2020", "2020.4"),
    ("CHAR(4)", "'acme'", "'acme '"),
    ("BINARY(4)", "'ab'", "X'6162000000'"),
    ("ENUM('b', 'a')", "'a'", "'b'"),
]
REJECTING = ["v = %", "NOT (v <> %)", "v >= %", "v BETWEEN % AND %", "v IN (%, %)", "(v, id) = (%, 1)"]
SCRIPT = f"""
    CREATE TABLE t (id INT PRIMARY KEY, tenant INT, amount DECIMAL(8, 2), tag VARCHAR(20), doc JSON, day DATETIME,
      whole INT AS (amount + 1), folded VARCHAR(20) AS (doc->>'$.a'), padded CHAR(20) AS (CONCAT(tag, ' ')),
      exact VARCHAR(20) COLLATE utf8mb4_bin AS (LOWER(tag)) STORED, faithful DATE AS (DATE(day)),
      KEY (tenant), KEY (whole), KEY `*/` (tenant, folded), KEY (padded), KEY `a b` (exact), KEY (faithful));
    INSERT INTO t (id, tenant, amount, tag, doc, day) VALUES
      (1, 1, 1.2, 'Ábc', '{{"a": "X"}}', '2020-01-01'), (2, 1, 1.1, 'b', '{{"a": "x"}}', '2020-01-02');
    CREATE VIEW viewed AS SELECT tenant, {", ".join(VISIBLE)} FROM t;
    CREATE TABLE sole LIKE t; ALTER TABLE sole DROP KEY tenant, DROP KEY whole, ADD KEY (tenant, whole);
    INSERT INTO sole (tenant, {", ".join(VISIBLE)}) SELECT * FROM viewed;
    CREATE TABLE years (yr YEAR, tenant INT, half INT AS (yr / 2), KEY (half)) SELECT 0 AS yr, 1 AS tenant;
    CREATE VIEW viewed_years AS SELECT yr, tenant FROM years;
    CREATE TABLE visible SELECT {", ".join(VISIBLE)} FROM t;
    CREATE TABLE arrays (id INT PRIMARY KEY, tenant INT, doc JSON, KEY (tenant, (CAST(doc->'$' AS UNSIGNED ARRAY))));
    INSERT INTO arrays WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 500)
      SELECT i, 1 + (i > 2), IF(i = 2, '[]', '[1, 2]') FROM s;
    CREATE TABLE owned (id INT PRIMARY KEY, ref INT, KEY (ref)) SELECT id, id AS ref FROM arrays;
    ANALYZE TABLE arrays, owned;
"""


@pytest.fixture(scope="module", autouse=True)
def tables(mysql):
    load(mysql, SCRIPT, DATABASE)


def caller(connection, owners, columns, tenant=1):
    tables = {f"{DATABASE}.{name}": owner for name, owner in owners.items()}
    role = {"joins": "any", "tables": {name: {"public": columns} for name in tables}}
    reviewer = reviewer_for(connection, {"tables": tables, "roles": {"reader": role}}, DATABASE)
    return Guarded(connection, reviewer, Principal("ana", "reader", (tenant,)), DATABASE)


@pytest.mark.parametrize("account", ["every_column", "listed_columns", "proposed_columns"])
def test_a_hidden_generated_column_stands_for_no_expression(mysql, connection, account):
    owners = {"t": {"tenant": "tenant"}}
    grants = {
        "every_column": f"GRANT SELECT ON {DATABASE}.* TO {account};",
        "listed_columns": f"GRANT SELECT (tenant, {', '.join(VISIBLE)}) ON {DATABASE}.t TO {account};",
        "proposed_columns": "".join(grant_statements(catalog := caller(connection, owners, VISIBLE).reviewer.catalog, next(iter(catalog.schemas)), account)),
    }  # fmt: skip
    load(mysql, f"CREATE USER {account}; {grants[account]}")
    with Reader(account, "", mysql.host, mysql.port).connect(collation="utf8mb4_0900_ai_ci") as limited:
        ana = caller(limited, owners, VISIBLE)
        for clause in EXPRESSIONS:
            expected = rows(connection, f"SELECT id FROM {DATABASE}.visible {clause}")
            assert rows(connection, f"SELECT id FROM {DATABASE}.t {clause}") != expected, clause
            assert ana.ask(f"SELECT id FROM t {clause}").rows == expected, clause
            assert ana.ask(f"SELECT id FROM (SELECT * FROM t) d {clause}").rows == expected, clause
        assert ana.ask("SELECT id FROM (SELECT id, amount + 1 AS more FROM t) d WHERE more = 2").rows == []
        assert "NO_INDEX" not in ana.review("SELECT LOWER(tag) FROM t WHERE id = 1").sql
        keeps_index = "NO_INDEX" not in ana.review("SELECT id FROM t WHERE DATE(day) = '2020-01-01'").sql
        assert keeps_index == (account != "listed_columns")


@pytest.mark.parametrize("table", ["viewed", "sole"])
def test_nor_does_one_whose_index_no_hint_can_rule_out(mysql, connection, table):
    grants = f"GRANT SELECT (tenant, {', '.join(VISIBLE)}), SHOW VIEW ON {DATABASE}.{table} TO {table}_reader"
    load(mysql, f"CREATE USER {table}_reader; {grants}; GRANT SELECT (id) ON {DATABASE}.t TO {table}_reader")
    statements = [f"SELECT id FROM % {clause}" for clause in EXPRESSIONS]
    statements += ["SELECT amount + 1, COUNT(*) FROM % GROUP BY amount + 1 ORDER BY 1"]
    with Reader(f"{table}_reader", "", mysql.host, mysql.port).connect(collation="utf8mb4_0900_ai_ci") as limited:
        for ana in (caller(each, {table: {"tenant": "tenant"}}, VISIBLE) for each in (limited, connection)):
            for sql in statements:
                expected = rows(connection, sql.replace("%", f"{DATABASE}.visible"))
                assert ana.ask(sql.replace("%", table)).rows == expected, sql
                assert ana.ask(sql.replace("%", f"(TABLE {table}) d")).rows == expected, sql


def test_a_veil_changes_no_calls_value_or_type(connection):
    ana, veiled = caller(connection, {"viewed": {"tenant": "tenant"}}, VISIBLE), 0
    for call in (call for column in VISIBLE for call in calls(lambda _, column=column: column) if "RAND" not in call):
        sql = f"SELECT {call} FROM % WHERE amount + 1 > 0 ORDER BY id"
        if isinstance(expected := ask(connection, sql.replace("FROM %", f"FROM {DATABASE}.visible")), Answer):
            answer = ana.ask(sql := sql.replace("FROM %", "FROM viewed"))
            if getattr(answer, "reason", None) not in ("limit", "unsupported"):
                veiled += ana.review(sql).sql.count("COALESCE") > 1
                assert outcome(answer) == outcome(expected), sql
    assert veiled > 300
    assert "COALESCE" not in ana.review("SELECT id FROM viewed WHERE (day, id) > ('2020-01-01', 1)").sql


def test_a_year_keeps_its_zeros_beside_a_veil(connection):
    ana = caller(connection, {"viewed_years": {"tenant": "tenant"}}, ["yr"])
    assert ana.ask("SELECT CONCAT(yr) FROM viewed_years WHERE yr / 2 < 1").rows == [("0000",)]


@pytest.mark.parametrize("table", ["t", "viewed"])
@pytest.mark.parametrize("rule", ["amount + 1 > 2", "id + 0 < 0 OR NOT (LOWER(tag) <> 'abc') OR doc->>'$.a' = 'x'"])
def test_a_rule_loses_no_row_to_a_generated_column(connection, table, rule):
    ana = caller(connection, {table: {"tenant": "tenant", "rows": rule}}, ["id"])
    assert ana.ask(f"SELECT id FROM {table} ORDER BY id").rows == [(1,), (2,)]


def test_a_row_with_an_empty_array_is_not_lost(connection):
    via = {"tenant_via": {"column": "ref", "references": f"{DATABASE}.arrays.id"}}
    ana = caller(connection, {"arrays": {"tenant": "tenant"}, "owned": via}, ["id"])
    for table in ("arrays", "owned"):
        assert sorted(ana.ask(f"SELECT id FROM {table}").rows) == [(1,), (2,)]


@pytest.mark.parametrize(("kind", "stored", "near"), ROUNDED)
def test_a_rule_admits_no_value_that_is_only_near(mysql, connection, kind, stored, near):
    script = f"CREATE TABLE ruled (id INT, v {kind}, KEY (v, id)); INSERT INTO ruled VALUES (1, {stored}), (1, NULL)"
    load(mysql, f"USE {DATABASE}; DROP TABLE IF EXISTS ruled; {script}")
    for rule, count in {**dict.fromkeys(REJECTING, 0), "v < %": 1}.items():
        owners = {"ruled": {"shared": True, "rows": rule.replace("%", near)}}
        ana = caller(connection, owners, ["id", "v"])
        for sql in (
            "SELECT COUNT(r.id) FROM (SELECT 1 AS id) one LEFT JOIN ruled r ON r.id = one.id",
            *(f"SELECT COUNT(m) FROM (SELECT {end} AS m FROM ruled) d" for end in ("MAX(id)", "MIN(v)", "MAX(v)")),
        ):
            assert ana.ask(sql).rows == [(count,)], (rule, sql)


def test_a_short_tenant_owns_its_padded_rows_under_any_plan(mysql, connection):
    script = "CREATE TABLE padded (id INT, tenant BINARY(4)); INSERT INTO padded VALUES (1, 'ab'), (2, 'abc')"
    load(mysql, f"USE {DATABASE}; {script}")
    assert caller(connection, {"padded": {"tenant": "tenant"}}, ["id"], "ab").ask("TABLE padded").rows == [(1,)]
