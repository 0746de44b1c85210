"""A subtotal over several tenants belongs to none of them."""

import pytest

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import load

DATABASE = "rollup_views"
SCRIPT = """
    CREATE TABLE sales (id INT PRIMARY KEY, tenant INT, due DATETIME, total INT);
    INSERT INTO sales VALUES (1, 1, '2020-01-01', 1), (2, 1, '2040-01-01', 2), (3, 2, '2020-01-01', 4);
    CREATE VIEW rolled AS SELECT id, tenant, YEAR(due) AS y, SUM(total) AS total FROM sales GROUP BY id, tenant, y WITH ROLLUP;
    CREATE VIEW above AS SELECT * FROM rolled;
"""


@pytest.mark.parametrize("view", ["rolled", "above"])
@pytest.mark.parametrize(
    "form", ["{}", "({}) UNION ALL SELECT 0, 0, 0 FROM DUAL WHERE FALSE", "WITH c AS ({}) SELECT * FROM c"]
)
def test_a_view_with_rollup_shows_only_the_tenants_rows(mysql, connection, view, form):
    load(mysql, SCRIPT, DATABASE)
    name = f"{DATABASE}.{view}"
    role = {"tables": {name: {"public": ["id", "tenant", "y"]}}}
    reviewer = reviewer_for(connection, {"tables": {name: {"tenant": "tenant"}}, "roles": {"reader": role}}, DATABASE)
    ana = Guarded(connection, reviewer, Principal("ana", "reader", (1,)), DATABASE)
    found = ana.ask(form.format(f"SELECT id, tenant, y FROM {view}")).rows
    assert sorted(found, key=str) == [(1, 1, 2020), (1, 1, None), (2, 1, 2040), (2, 1, None)]
