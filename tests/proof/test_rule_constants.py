"""MySQL puts the constant of a caller's `column = constant` in place of the column. No rule may notice that."""

import pytest
from msgspec.structs import replace

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import ask, load, rows

DATABASE = "rule_constants"
OWN = "900719925474099301"
SCRIPT = """
    SET sql_mode = '';
    CREATE TABLE t (id INT PRIMARY KEY, tenant INT, kind INT, score DOUBLE, weight FLOAT, price FLOAT(5, 2),
      yr YEAR, stage ENUM('draft', 'open', 'paid'), owner BIGINT, wide DECIMAL(20) AS (owner) STORED,
      labels SET('a', 'b') DEFAULT 'a,b', seen TIMESTAMP NOT NULL DEFAULT 0, KEY (stage), KEY (labels));
    INSERT INTO t (id, tenant, kind, score, weight, price, yr, stage, owner)
    VALUES (1, 1, 1, 0, 16777216, 0.7, 0, 'open', 900719925474099301),
      (2, 1, 2, 1, 1, 9, 2020, 'draft', 900719925474099302);
    UPDATE t SET seen = '2020-01-01' WHERE id = 1;
"""


@pytest.fixture(scope="module", params=[{"tenant": "tenant"}, {"shared": True}], ids=["owned", "shared"])
def caller(mysql, connection, request):
    load(mysql, SCRIPT, DATABASE)

    def under(rule):
        role = {"tables": {f"{DATABASE}.t": {"public": "id kind score weight price yr stage".split()}}}
        policy = {"tables": {f"{DATABASE}.t": request.param | {"rows": rule}}, "roles": {"reader": role}}
        principal = Principal("ana", "reader", (1,), (("user_id", OWN), ("user_ids", (OWN, "5"))))
        return Guarded(connection, reviewer_for(connection, policy, DATABASE), principal, DATABASE)

    return under


@pytest.mark.parametrize(
    ("rule", "test"),
    [
        ("kind MEMBER OF ('[1]')", "kind = TRUE"),
        ("JSON_CONTAINS('[1]', CAST(kind AS JSON))", "kind = TRUE"),
        ("LENGTH(score) = 1 AND id = 1", "score = -0e0"),
        ("LOCATE('200', weight) > 0", "weight = 16777216e0"),
        ("LOCATE('70', price) > 0", "price = 0.7e0"),
        ("FLOOR(price * 10) = 7", "price = 0.7e0"),
        ("price BETWEEN 0.7 AND 1", "price = 0.7e0"),
        ("LENGTH(yr) = 1", "yr = 0"),
        ("stage BETWEEN 2 AND 3", "stage = 'open'"),
        ("seen > '1970-01-01'", "EXP(id) < 3"),
        ("'1960-01-01' <= seen", "EXP(id) < 3"),
        ("seen > '70-01-01'", "EXP(id) < 3"),
    ],
)
def test_a_condition_only_narrows_what_a_rule_admits(caller, rule, test):
    for ana, visible, found in (caller(rule), [(1,)], [(1,)]), (caller(f"NOT ({rule})"), [(2,)], []):
        assert ana.ask("SELECT id FROM t").rows == visible
        assert ana.ask(f"SELECT id FROM t WHERE {test}").rows == found


@pytest.mark.parametrize(
    "rule",
    [
        "owner IN (:user_ids)",
        "owner BETWEEN :user_id AND :user_id",
        "wide IN (:user_ids)",
        "ABS(owner) = :user_id",
        "CAST(owner AS UNSIGNED) IN (:user_ids)",
    ],
)
def test_a_long_number_in_quotes_equals_only_itself(caller, rule):
    assert caller(rule).ask("SELECT id FROM t").rows == [(1,)]


@pytest.mark.parametrize(
    ("kind", "session"),
    [
        ("VARCHAR(9) COLLATE utf8mb4_bin", "utf8mb4_0900_ai_ci"),
        ("VARCHAR(9) COLLATE utf8mb4_0900_as_cs", "utf8mb4_0900_ai_ci"),
        ("VARCHAR(9) COLLATE utf8mb4_0900_ai_ci", "utf8mb4_bin"),
        ("VARCHAR(9) COLLATE latin1_bin", "latin1_swedish_ci"),
        ("VARCHAR(9) COLLATE utf8mb4_0900_ai_ci", "utf8mb4_0900_ai_ci"),
        ("VARCHAR(9) COLLATE latin1_swedish_ci", "latin1_bin"),
        ("VARCHAR(9) COLLATE latin1_swedish_ci", "binary"),
        ("VARBINARY(9)", "utf8mb4_0900_ai_ci"),
    ],
)
def test_two_constants_are_told_apart_as_their_column_does(mysql, kind, session):
    table = f"{DATABASE}_text.t"
    script = (
        f"CREATE TABLE t (id INT PRIMARY KEY, team {kind}, KEY (team)); INSERT INTO t VALUES (1, 'red'), (2, 'RED')"
    )
    load(mysql, script, f"{DATABASE}_text")
    rules = "team = 'red'", "team = :subject", "team = N'red' OR id > 5", "NOT team <> 'red'", "(team, 1) = ('red', 1)"
    with mysql.connect(init_command=f"SET collation_connection = '{session}'") as connection:
        matching = set(rows(connection, f"SELECT id FROM {table} WHERE team = 'RED'"))
        for owner in [{"tenant": "team"}, *({"shared": True, "rows": rule} for rule in rules)]:
            policy = {"tables": {table: owner}, "roles": {"reader": {"tables": {table: {"public": ["id", "team"]}}}}}
            reviewer = reviewer_for(connection, policy, f"{DATABASE}_text")
            ana = Guarded(connection, reviewer, Principal("red", "reader", ("red",)), f"{DATABASE}_text")
            ana.session.settings = replace(ana.session.settings, collation=session)
            visible = set(ana.ask("SELECT id FROM t").rows)
            for tail in ("'RED'", "'RED' GROUP BY id", "X'524544'"):
                assert set(ana.ask(f"SELECT id FROM t WHERE team = {tail}").rows) == visible & matching, owner
            for text in ("CAST('RED' AS CHAR)", "CONVERT('RED' USING latin1)"):
                answer = ana.ask(f"SELECT id FROM t WHERE team = {text} GROUP BY id")
                assert set(getattr(answer, "rows", ())) <= visible, (owner, text)
            plan = ask(connection, f"EXPLAIN FORMAT=TRADITIONAL {ana.review('SELECT team FROM t').sql}")
            assert "team" in plan.rows[0][plan.labels.index("possible_keys")]


@pytest.mark.parametrize("rule", ["stage = '2'", "labels = 'b,a'"])
def test_an_index_finds_no_member_that_a_rule_does_not_name(caller, rule):
    assert caller(rule).ask("SELECT MAX(id) FROM t").rows == [(None,)]


@pytest.mark.parametrize("rule", ["'red' IN (old, plain)", "'red' IN (plain, exact)", "old IN (exact, 'red')"])
def test_a_constant_meets_columns_of_several_collations(mysql, connection, rule):
    database = f"{DATABASE}_mixed"
    script = """
        CREATE TABLE t (id INT, old CHAR(9) CHARSET latin1, plain VARCHAR(9), exact CHAR(9) COLLATE utf8mb4_bin);
        INSERT INTO t VALUES (1, 'red', 'red ', 'blue'), (2, 'blue', 'green', 'pink');
    """
    load(mysql, script, database)
    role = {"tables": {f"{database}.t": {"public": ["id"]}}}
    policy = {"tables": {f"{database}.t": {"shared": True, "rows": rule}}, "roles": {"reader": role}}
    ana = Guarded(connection, reviewer_for(connection, policy, database), Principal("ana", "reader", (1,)), database)
    assert ana.ask("SELECT id FROM t").rows == [(1,)]
