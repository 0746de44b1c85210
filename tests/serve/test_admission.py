"""What agents and dashboards send, on a table that is large for its budget, as a large and as a small tenant."""

import pytest

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import Answer, ask, create_reader, load, rows
from tests.support.proxy import serve
from tests.support.shop import UNHURRIED

SCHEMA = """
SET cte_max_recursion_depth = 40000, time_zone = '+00:00';
CREATE TABLE customers (id INT NOT NULL, tenant {type} NOT NULL, email VARCHAR(20) NOT NULL, {keys});
CREATE TABLE orders (
  id INT NOT NULL, tenant {type} NOT NULL, customer_id INT NOT NULL, status VARCHAR(8) NOT NULL, amount INT NOT NULL,
  placed_at DATETIME NOT NULL, paid_at TIMESTAMP NOT NULL, due_on DATE NOT NULL, {keys},
  KEY (tenant, placed_at), KEY (tenant, paid_at), KEY (tenant, due_on), KEY (tenant, customer_id));
CREATE TABLE notes (id INT PRIMARY KEY, order_id INT NOT NULL, KEY (order_id));
INSERT INTO customers WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 1000)
  SELECT n, IF(n % 500, 1, 2), CONCAT('c', n) FROM up;
INSERT INTO orders WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 29999)
  SELECT n + 1, IF((n + 1) % 500, 1, 2), n % 1000 + 1, IF(n % 3, 'paid', 'open'), n % 997, at, at, at
  FROM (SELECT n, NOW() - INTERVAL (30000 - n) * 6 HOUR AS at FROM up) AS dated;
INSERT INTO notes SELECT id, id FROM orders;
ANALYZE TABLE customers, orders, notes;
"""
LAYOUTS = {
    "admission_number": {"type": "INT", "keys": "PRIMARY KEY (id), KEY (tenant)"},
    "admission_text": {"type": "VARCHAR(8)", "keys": "PRIMARY KEY (tenant, id), UNIQUE (id)"},
}
COLUMNS = {
    "customers": ["id", "email"],
    "orders": ["id", "customer_id", "status", "amount", "placed_at", "paid_at", "due_on"],
    "notes": ["id", "order_id"],
}
BUDGET = UNHURRIED | {"max_examined_rows": 5000, "max_scan_rows": 50_000, "probe_ms": 600_000}


def policy(database):
    tables = {
        f"{database}.customers": {"tenant": "tenant"},
        f"{database}.orders": {"tenant": "tenant"},
        f"{database}.notes": {"tenant_via": {"column": "order_id", "references": f"{database}.orders.id"}},
    }
    role = {"joins": "any", "tables": {f"{database}.{name}": {"public": names} for name, names in COLUMNS.items()}}
    budgets = {
        "analyst": BUDGET,
        "scanless": BUDGET | {"max_scan_rows": 5000},
        "hasty": UNHURRIED | {"probe_ms": 20},
    }
    return {"tables": tables, "roles": {name: role | {"budget": budget} for name, budget in budgets.items()}}


def tenant(database, number):
    return str(number) if database == "admission_text" else number


@pytest.fixture(scope="module", params=LAYOUTS)
def database(request, mysql):
    load(mysql, SCHEMA.format(**LAYOUTS[request.param]), database=request.param)
    return request.param


@pytest.fixture(scope="module")
def connect(database, mysql, tmp_path_factory):
    config = policy(database)
    config["users"] = {role: {"role": role, "tenant": tenant(database, 1)} for role in config["roles"]}
    config["users"]["small"] = {"role": "analyst", "tenant": tenant(database, 2)}
    with serve(tmp_path_factory.mktemp(database), config, create_reader(mysql, database)) as proxy:
        yield lambda user: proxy.connect(user, database=database)


@pytest.fixture(scope="module")
def rows_read(database, mysql):
    """How many rows the storage engine hands over for the large tenant's final SQL."""
    with mysql.connect() as connection:
        reviewer = reviewer_for(connection, policy(database), database)
        guarded = Guarded(connection, reviewer, Principal("ana", "analyst", (tenant(database, 1),)), database)

        def so_far():
            return sum(int(count) for _, count in rows(connection, "SHOW SESSION STATUS LIKE 'Handler_read%'"))

        def count(sql):
            before = so_far()
            answer = guarded.ask(sql)
            assert isinstance(answer, Answer) and answer.rows, answer
            return so_far() - before

        yield count


FIRST_LOOKS = [
    "SELECT * FROM orders LIMIT 5",
    "SELECT * FROM orders ORDER BY id DESC LIMIT 10",
    "SELECT * FROM orders ORDER BY placed_at DESC LIMIT 10",
    "SELECT * FROM orders WHERE LOWER(status) = 'paid' ORDER BY id DESC LIMIT 10",
    "SELECT * FROM notes LIMIT 5",
    "SELECT * FROM (SELECT * FROM orders) AS wrapped LIMIT 5",
    "SELECT * FROM (SELECT * FROM orders LIMIT 5) AS wrapped",
    "SELECT o.id, c.email FROM orders o JOIN customers c ON c.id = o.customer_id LIMIT 10",
    "SELECT EXISTS (SELECT 1 FROM orders WHERE status = 'paid')",
]
CHEAP = [
    "SELECT COUNT(*) FROM orders",
    "SELECT COUNT(*) FROM notes",
    "SELECT MIN(placed_at), MAX(placed_at) FROM orders",
    "SELECT COUNT(*) FROM orders o JOIN customers c ON c.id = o.customer_id WHERE LOWER(c.email) = 'c7'",
    "SELECT c.email, (SELECT SUM(amount) FROM orders o WHERE o.customer_id = c.id) FROM customers c LIMIT 3",
    "WITH d AS (SELECT due_on, SUM(amount) AS s FROM orders WHERE placed_at > NOW() - INTERVAL 1 YEAR GROUP BY 1) SELECT due_on, (SELECT SUM(s) FROM d e WHERE e.due_on <= d.due_on) FROM d",
    "WITH RECURSIVE d (day) AS (SELECT CURDATE() - INTERVAL 6 DAY UNION ALL SELECT day + INTERVAL 1 DAY FROM d WHERE day < CURDATE()) SELECT day, COUNT(o.id) FROM d LEFT JOIN orders o ON DATE(o.placed_at) = day AND o.placed_at > NOW() - INTERVAL 8 DAY GROUP BY day",
]
LARGE_FOR_A_LARGE_TENANT = [
    "SELECT status, COUNT(*) FROM orders GROUP BY status LIMIT 1",
    "SELECT RANK() OVER (ORDER BY amount) FROM orders LIMIT 1",
    "SELECT COUNT(*) FROM orders a JOIN orders b ON a.amount < b.amount",
    "SELECT SUM(amount + LENGTH(email)) FROM orders, customers",
    "SELECT SUM((SELECT COUNT(*) FROM orders b WHERE b.amount > a.amount)) FROM orders a",
]


@pytest.mark.parametrize("sql", FIRST_LOOKS)
def test_a_first_look_works_on_a_table_beyond_the_scan_limit(connect, sql):
    with connect("scanless") as connection:
        assert rows(connection, sql)


@pytest.mark.parametrize("sql", FIRST_LOOKS + CHEAP)
def test_a_cheap_query_is_not_refused(connect, sql):
    for user in ("analyst", "small"):
        with connect(user) as connection:
            assert rows(connection, sql)


def test_a_count_stops_at_the_scan_limit(connect):
    with connect("scanless") as connection:
        refusal = ask(connection, "SELECT COUNT(*) FROM orders")
    assert refusal.reason == "plan"
    narrow, _, columns = refusal.message.rstrip(".").rpartition(": ")
    assert "Narrow orders" in narrow
    assert set(columns.split(", ")) == {"id", "customer_id", "placed_at", "paid_at", "due_on"}


@pytest.mark.parametrize("sql", LARGE_FOR_A_LARGE_TENANT)
def test_the_verdict_follows_the_tenants_own_size(connect, sql):
    with connect("analyst") as large, connect("small") as small:
        refusal = ask(large, sql)
        assert refusal.reason == "plan" and "Narrow orders" in refusal.message
        assert rows(small, sql)


def test_a_probe_that_overruns_is_a_plan_refusal(connect):
    sql = "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < {}) SELECT SUM(a.n + b.n + c.n + d.n) FROM r a, r b, r c, r d"
    with connect("hasty") as hasty, connect("analyst") as patient:
        refusal = ask(hasty, sql.format(999))
        assert refusal.reason == "plan" and "recursive CTE" in refusal.message
        assert rows(hasty, "SELECT amount FROM orders WHERE id = 2") == [(1,)]
        assert rows(patient, sql.format(1)) == [(4,)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM orders WHERE id = 7",
        "SELECT * FROM orders WHERE id = 7 AND status REGEXP '^[op]'",
        "SELECT * FROM orders WHERE id IN (7, 8, 9)",
        "SELECT * FROM notes WHERE id = 7",
        "SELECT * FROM notes WHERE order_id = 7",
        "SELECT * FROM orders WHERE id > 20000 ORDER BY id LIMIT 10",
        "SELECT * FROM orders WHERE status REGEXP '^p' ORDER BY placed_at DESC LIMIT 10",
        "SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.id = 7",
        "SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id WHERE c.id = 7 AND EXP(o.amount % 9) > 0",
        "SELECT * FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.status = 'paid' WHERE c.id = 7",
        "SELECT * FROM orders o JOIN notes n ON n.order_id = o.id JOIN customers c ON c.id = o.customer_id WHERE o.id = 7",
        "SELECT * FROM orders WHERE customer_id IN (SELECT id FROM customers WHERE id BETWEEN 7 AND 8)",
        "SELECT * FROM orders WHERE customer_id = (SELECT id FROM customers WHERE id = 7)",
    ],
)
def test_lookups_and_selective_joins_keep_their_plans(rows_read, sql):
    assert rows_read(sql) < 2000


@pytest.mark.parametrize(
    "recent",
    [
        ">= NOW() - INTERVAL 1 DAY",
        ">= CURRENT_TIMESTAMP - INTERVAL '12' HOUR",
        ">= UTC_TIMESTAMP() - INTERVAL 1 WEEK",
        ">= CURDATE()",
        ">= CURRENT_DATE - INTERVAL 1 MONTH",
        ">= DATE_SUB(CURDATE(), INTERVAL 7 DAY)",
        ">= DATE_ADD(NOW(), INTERVAL -7 DAY)",
        ">= SUBDATE(CURDATE(), 7)",
        ">= TIMESTAMPADD(DAY, -7, NOW())",
        ">= DATE_SUB(CURDATE(), INTERVAL WEEKDAY(CURDATE()) DAY)",
        ">= DATE_SUB(CURDATE(), INTERVAL DAYOFMONTH(CURDATE()) - 1 DAY)",
        ">= DATE_FORMAT(NOW(), '%Y-%m-01')",
        ">= DATE_FORMAT(DATE_SUB(CURDATE(), INTERVAL 1 MONTH), '%Y-%m-01 00:00:00')",
        ">= DATE(DATE_FORMAT(NOW(), '%Y-%m-01'))",
        ">= DATE_FORMAT(NOW(), '%Y-%m-01') - INTERVAL 1 MONTH",
        ">= DATE(NOW() - INTERVAL 2 DAY)",
        ">= CAST(NOW() AS DATE)",
        ">= CONCAT(YEAR(NOW()), '-01-01')",
        ">= FROM_UNIXTIME(UNIX_TIMESTAMP() - 86400, '%Y-%m-%d')",
        ">= DATE_FORMAT(NOW(), '%Y%m01')",
        "BETWEEN '2023-11-1' AND '2023-11-30T00:00:00.000Z'",
        ">= MAKEDATE(YEAR(NOW()), 1)",
        "> LAST_DAY(NOW() - INTERVAL 1 MONTH)",
        ">= CONVERT_TZ(NOW(), '+02:00', '+00:00')",
        ">= FROM_UNIXTIME(UNIX_TIMESTAMP() - 86400)",
        "BETWEEN FROM_UNIXTIME(1700000000) AND FROM_UNIXTIME(1700600000)",
        "BETWEEN FROM_UNIXTIME(1700000000000 / 1000) AND FROM_UNIXTIME(1700600000000 / 1000)",
        "BETWEEN DATE_SUB(NOW(), INTERVAL 30 DAY) AND NOW()",
        "BETWEEN '2023-11-01' AND '2023-11-30 23:59:59'",
        "BETWEEN DATE '2023-11-01' AND STR_TO_DATE('30/11/2023', '%d/%m/%Y')",
    ],
)
def test_a_date_filter_keeps_its_index(rows_read, recent):
    read = {
        column: rows_read(f"SELECT SUM(amount) FROM orders WHERE {column} {recent}")
        for column in ("placed_at", "paid_at", "due_on")
    }
    assert max(read.values()) < 3000, read
