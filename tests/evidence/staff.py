"""The database and the policy of these tests."""

from sqlweir_proxy.demo.launcher import HOST, free_port

SCHEMA = """
CREATE TABLE depts (id INT PRIMARY KEY, label VARCHAR(20));
INSERT INTO depts VALUES (1, 'sales');
CREATE TABLE staff (id INT PRIMARY KEY, salary INT);
INSERT INTO staff WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i, i FROM n;
"""
SALARY = "evidence.staff.salary"
RUNAWAY = "SELECT COUNT(*) FROM staff a, staff b, staff c, staff d WHERE a.id + b.id < c.id + d.id"

_PATIENT = dict.fromkeys(("queue_ms", "connect_ms", "plan_ms", "execute_ms", "total_ms"), 120_000)
_BUDGET = _PATIENT | {"queries_per_second": 10**6, "concurrency": 1, "max_examined_rows": 10**18}


def policy(**source):
    grants = {"evidence.depts": {"public": ["id", "label"]}, "evidence.staff": {"public": ["id"], "aggregate_only": ["salary"]}}  # fmt: skip
    return {
        "sources": {"main": source},
        "tables": {"evidence.depts": {"shared": True, "freshness_seconds": 3600}, "evidence.staff": {"shared": True}},
        "roles": {"analyst": {"joins": "any", "tables": grants, "budget": _BUDGET}},
        "users": {name: {"role": "analyst", "tenant": 1} for name in ("ana", "bo")},
    }


def with_admin(config, **server):
    """The configuration with an admin listener, and that listener's URL."""
    address = f"{HOST}:{free_port()}"
    return config | {"server": {"admin": address, **server}}, f"http://{address}"
