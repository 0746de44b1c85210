"""A subtotal over several tenants belongs to none of them."""

import pytest

from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_proxy.upstream.introspect import read_schema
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


@pytest.mark.parametrize(("table", "has_hint"), [("above", True), ("sales", False)])
def test_a_copy_on_another_server_is_judged_by_its_model(mysql, connection, table, has_hint):
    databases = {"main": DATABASE, "eu": f"{DATABASE}_copy"}
    for database in databases.values():
        load(mysql, SCRIPT, database)
    name = f"{DATABASE}.{table}"
    policy = {
        "tables": {name: {"source": "main", "tenant": "tenant"}},
        "databases": {DATABASE: {}},
        "tenants": {"1": {"source": "eu", "databases": {DATABASE: databases["eu"]}}},
        "roles": {"reader": {"tables": {name: {"public": ["id"]}}}},
    }
    schemas = {source: read_schema(connection, [database]) for source, database in databases.items()}
    ana = Guarded(connection, Reviewer(build_catalog(policy, schemas)), Principal("ana", "reader", (1,)), DATABASE)
    sql = f"SELECT DISTINCT id FROM {table}"
    assert sorted(ana.ask(sql).rows) == [(1,), (2,)]
    assert ("derived_condition_pushdown" in ana.review(sql).sql) == (has_hint and schemas["eu"].is_8_0)
