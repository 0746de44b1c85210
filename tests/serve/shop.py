"""The database and the policy of these tests."""

from tests.support.database import rows, wait_for

DATABASE = "served"
SCHEMA = """
SET cte_max_recursion_depth = 30000;
CREATE TABLE regions (id INT PRIMARY KEY, label VARCHAR(20) DEFAULT 'none');
INSERT INTO regions VALUES (1, 'nörth'), (2, '東'), (3, NULL);
CREATE TABLE customers (
  tenant_id INT, secret VARCHAR(20) NOT NULL, id INT NOT NULL, name VARCHAR(20), PRIMARY KEY (secret, id), KEY (name));
INSERT INTO customers VALUES (1, 'hush', 1, 'Ana'), (1, 'hush', 2, 'Bo'), (2, 'hush', 3, 'Cy');
CREATE TABLE orders (tenant_id INT, id INT, amount DECIMAL(8, 2), PRIMARY KEY (tenant_id, id));
INSERT INTO orders VALUES (1, 10, 5), (1, 11, 7), (2, 20, 500), (2, 21, 600), (2, 22, 700);
CREATE TABLE events (id INT PRIMARY KEY, note CHAR(64) NOT NULL);
INSERT INTO events WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
  SELECT i, SHA2(i, 256) FROM n;
CREATE TABLE kinds (
  id INT PRIMARY KEY, tiny TINYINT, huge BIGINT UNSIGNED, price DECIMAL(30, 4), single FLOAT, wide DOUBLE, day DATE,
  moment DATETIME(6), span TIME(3), yr YEAR, bits BIT(9), choice ENUM('a', 'b'), doc JSON, raw VARBINARY(9), body TEXT);
INSERT INTO kinds VALUES (1, -128, 18446744073709551615, -1.5, 1.5, 1e300, '2024-02-29', '2024-02-29 01:02:03.000004',
  '-838:59:58.5', 2024, 257, 'b', '{"k": [1]}', X'00FF27', 'zoë');
INSERT INTO kinds (id) VALUES (2);
CREATE TABLE files (id INT PRIMARY KEY, content LONGBLOB);
ANALYZE TABLE events;
"""
KINDS = "id tiny huge price single wide day moment span yr bits choice doc raw body".split()
RUNAWAY = "SELECT COUNT(*) FROM events a JOIN events b ON a.note < b.note JOIN events c ON b.note < c.note"

_PUBLIC = {
    "regions": ["id", "label"],
    "customers": ["id", "name"],
    "orders": ["id", "amount"],
    "events": ["id", "note"],
    "kinds": KINDS,
    "files": ["id", "content"],
}
_PATIENT = dict.fromkeys(("queue_ms", "connect_ms", "plan_ms", "execute_ms", "total_ms"), 120_000)
_ROOMY = {"queries_per_second": 10**6, "concurrency": 64, "max_examined_rows": 10**18, "max_rows": 10**9}
_LARGE = {"max_bytes": 2**40, "max_value_bytes": 2**26}
# Each user has a role of its own name, which differs from the roomiest in these limits.
_USERS = {
    "ana": (1, {}),
    "gil": (2, {}),
    "few_rows": (1, {"max_rows": 2}),
    "few_bytes": (1, {"max_bytes": 100_000}),
    "short_values": (1, {"max_value_bytes": 64}),
    "hasty": (1, {"execute_ms": 200}),
    "hasty_planner": (1, {"plan_ms": 200}),
    "hasty_in_all": (1, {"total_ms": 1000}),
    "frugal": (1, {"max_examined_rows": 10_000, "max_scan_rows": 10_000, "probe_ms": 60_000}),
    "prober": (1, {"max_examined_rows": 10_000, "max_scan_rows": 10_000, "probe_ms": 1}),
    "slow": (1, {"queries_per_second": 2}),
    "alone": (3, {"concurrency": 1, "queue_ms": 20}),
    "in_line": (3, {"concurrency": 1}),
    "impatient": (1, {"connect_ms": 300}),
}


def policy(server=(), **source):
    owners = {"customers": {"tenant": "tenant_id"}, "orders": {"tenant": "tenant_id"}}
    grants = {f"{DATABASE}.{table}": {"public": columns} for table, columns in _PUBLIC.items()}
    users = {name: {"role": name, "tenant": tenant} for name, (tenant, _) in _USERS.items()}
    return {
        "server": dict(server),
        "sources": {"main": source},
        "tables": {f"{DATABASE}.{table}": owners.get(table, {"shared": True}) for table in _PUBLIC},
        "roles": {
            name: {"joins": "any", "tables": grants, "budget": _PATIENT | _ROOMY | _LARGE | limits}
            for name, (_, limits) in _USERS.items()
        },
        "users": users | {"former": {"role": "ana", "tenant": 1, "revoked": True}},
    }


class Watch:
    """What an account is doing in the database."""

    def __init__(self, root, reader):
        self._root, self._user = root, reader.user

    def threads(self, condition="TRUE"):
        sql = f"SELECT id FROM performance_schema.processlist WHERE user = '{self._user}' AND {condition}"
        return [thread for (thread,) in rows(self._root, sql)]

    def busy(self):
        return self.threads("command <> 'Sleep' AND info LIKE '%`events`%'")

    def wait_until_running(self):
        return wait_for(lambda: self.threads("command <> 'Sleep' AND info LIKE 'SELECT%`events`%'"))
