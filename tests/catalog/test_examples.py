"""The worked policies, served on small schemas."""

import tomllib
from pathlib import Path

import pytest

from tests.support.database import ask, rows
from tests.support.proxy import serve, write_config
from tests.support.shop import UNHURRIED

EXAMPLES = Path(__file__).parents[2] / "policy" / "examples"


def example(name):
    """With this test's own database and passwords."""
    config = tomllib.loads((EXAMPLES / name).read_text())
    del config["sources"]
    for user in config["users"].values():
        del user["password_env"]
    for role in config["roles"].values():
        role["budget"] = UNHURRIED | role.get("budget", {})
    return config


@pytest.fixture(scope="module")
def stores(tmp_path_factory, sakila):
    with serve(tmp_path_factory.mktemp("stores"), example("sakila.toml"), sakila) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def desk(tmp_path_factory, helpdesk):
    with serve(tmp_path_factory.mktemp("desk"), example("rails.toml"), helpdesk) as proxy:
        yield proxy


def test_the_examples_pass_check_without_a_warning(sqlweir, tmp_path, sakila, helpdesk):
    for name, reader in [("sakila.toml", sakila), ("rails.toml", helpdesk)]:
        write_config(tmp_path, example(name), reader)
        done = sqlweir("check")
        assert done.status == 0 and " 0 warnings" in done.out, done


@pytest.mark.parametrize(
    ("user", "sql", "expected"),
    [
        ("manager_1", "SELECT SUM(amount) FROM payment", [3]),
        ("clerk_2", "SELECT SUM(amount) FROM payment", [4]),
        ("reports", "SELECT SUM(amount) FROM payment", [15]),
        ("manager_1", "SELECT address_id FROM address ORDER BY 1", [1, 3, 5]),
        ("manager_1", "SELECT rental_id FROM rental JOIN customer USING (customer_id)", [1]),
        ("clerk_2", "SELECT COUNT(*) FROM film", [1]),
    ],
)
def test_a_store_sees_its_own(stores, user, sql, expected):
    with stores.connect(user, database="sakila") as connection:
        assert [value for (value,) in rows(connection, sql)] == expected


@pytest.mark.parametrize(
    ("user", "sql", "reason"),
    [
        ("manager_1", "SELECT * FROM sales_by_store", "unknown_table"),
        ("manager_1", "SELECT password FROM staff", "unknown_column"),
        ("manager_1", "SELECT email FROM customer", "column_use"),
        ("clerk_2", "SELECT * FROM address", "unknown_table"),
        ("reports", "SELECT last_name FROM customer", "unknown_column"),
    ],
)
def test_a_store_is_refused_the_rest(stores, user, sql, reason):
    with stores.connect(user, database="sakila") as connection:
        assert ask(connection, sql).reason == reason


@pytest.mark.parametrize(
    ("user", "table", "ids"),
    [
        ("admin_1", "accounts", [1]),
        ("admin_1", "users", [11, 12]),
        ("admin_1", "tickets", [1, 2]),
        ("admin_1", "comments", [1, 2]),
        ("admin_1", "attachments", [1, 2]),
        ("admin_1", "labels", [1, 2]),
        ("assistant_11", "tickets", [1]),
        ("assistant_11", "attachments", [1]),
    ],
)
def test_an_account_sees_its_own(desk, user, table, ids):
    with desk.connect(user, database="helpdesk") as connection:
        assert [value for (value,) in rows(connection, f"SELECT id FROM {table} ORDER BY id")] == ids


@pytest.mark.parametrize(
    ("user", "sql", "reason"),
    [
        ("admin_1", "SELECT SUM(total) FROM invoices", "units"),
        ("admin_1", "SELECT COUNT(*) FROM events", "limit"),
        ("admin_1", "SELECT AVG(satisfaction) FROM tickets GROUP BY assignee_id", "column_use"),
        ("admin_1", "SELECT 1 FROM tickets t JOIN users u ON u.id = t.id", "join"),
        ("assistant_11", "SELECT id FROM invoices", "unknown_table"),
        ("assistant_11", "SELECT AVG(satisfaction) FROM tickets", "unknown_column"),
    ],
)
def test_an_account_is_refused_the_rest(desk, user, sql, reason):
    with desk.connect(user, database="helpdesk") as connection:
        assert ask(connection, sql).reason == reason
