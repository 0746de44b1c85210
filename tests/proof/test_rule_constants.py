"""MySQL puts the constant of a caller's `column = constant` in place of the column. No rule may notice that."""

import pytest

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import load

DATABASE = "rule_constants"
OWN = "900719925474099301"
SCRIPT = """
    CREATE TABLE t (id INT PRIMARY KEY, tenant INT, kind INT, score DOUBLE, weight FLOAT, price FLOAT(5, 2),
      yr YEAR, stage ENUM('draft', 'open', 'paid'), owner BIGINT);
    INSERT INTO t VALUES (1, 1, 1, 0, 16777216, 0.7, 0, 'open', 900719925474099301),
      (2, 1, 2, 1, 1, 9, 2020, 'draft', 900719925474099302);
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
    ],
)
def test_a_condition_only_narrows_what_a_rule_admits(caller, rule, test):
    for ana, visible, found in (caller(rule), [(1,)], [(1,)]), (caller(f"NOT ({rule})"), [(2,)], []):
        assert ana.ask("SELECT id FROM t").rows == visible
        assert ana.ask(f"SELECT id FROM t WHERE {test}").rows == found


@pytest.mark.parametrize(
    "rule", ["owner = :user_id", "ABS(owner) = :user_id", "CAST(owner AS UNSIGNED) IN (:user_ids)"]
)
def test_a_long_number_in_quotes_equals_only_itself(caller, rule):
    assert caller(rule).ask("SELECT id FROM t").rows == [(1,)]
