"""In a join to a derived INTERSECT or EXCEPT, MySQL can miss rows. 8.0 crashes if it checks a range for each row."""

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
    assert "re-planned" not in plan
    assert bag(world.ask(sql)) == bag(ask(oracle, form.format(ODD_ROWS)))


def test_an_outer_join_finds_the_rows_of_a_derived_set_operation(every_layout):
    derived = (
        "SELECT id, REPEAT(tag, 600) AS tag FROM direct WHERE id = 4 EXCEPT SELECT id, tag FROM direct WHERE id = 9"
    )
    sql = f"SELECT x.id, d.id FROM direct x LEFT JOIN ({derived}) d ON d.id = x.ref WHERE x.ref = 4 OR x.k = -1"
    assert every_layout[3].b.ask(sql).rows == [(3, 4)]
