"""MySQL 8.0 crashes where it checks a range of a derived INTERSECT or EXCEPT for each row of another table."""

import pytest

from tests.proof.guarded import bag
from tests.support.database import ask

ODD_ROWS = "SELECT id, ref FROM direct WHERE id % 2 = 1"


@pytest.mark.parametrize(
    "derived",
    [
        f"SELECT id, ref FROM direct INTERSECT {ODD_ROWS}",
        "SELECT id, ref FROM direct EXCEPT ALL SELECT id, ref FROM direct WHERE id % 2 = 0",
        f"SELECT * FROM (SELECT id, ref FROM direct INTERSECT {ODD_ROWS}) merged",
        f"WITH c AS (SELECT id, ref FROM direct) TABLE c INTERSECT {ODD_ROWS} ORDER BY id LIMIT 99",
    ],
)
@pytest.mark.parametrize(
    "form",
    [
        "SELECT x.id, d.id FROM child x LEFT JOIN ({}) d ON d.ref = x.k AND d.id BETWEEN 2 AND 25",
        "SELECT x.id, d.id FROM child x JOIN ({}) d ON d.ref = x.k WHERE d.id BETWEEN 2 AND 25 AND x.tag REGEXP 'a'",
        "SELECT id FROM child x WHERE NOT EXISTS (SELECT 1 FROM ({}) d WHERE d.ref = x.k AND d.id BETWEEN 2 AND 25)",
    ],
)
def test_a_derived_set_operation_can_be_joined(every_layout, oracle, form, derived):
    world, sql = every_layout[3].b, form.format(derived)
    # The plan is checked first, so that a failure leaves the server to the other tests.
    plan = str(ask(world.connection, f"EXPLAIN FORMAT=TREE {world.review(sql).sql}").rows)
    assert "re-planned" not in plan or not world.connection.get_server_info().startswith("8.0.")
    assert bag(world.ask(sql)) == bag(ask(oracle, form.format(ODD_ROWS)))
