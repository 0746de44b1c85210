"""The database and the policy of these tests: those of the MySQL front's, with a dataset and tables that may be cached."""

from contextlib import contextmanager

from tests.serve import shop as served
from tests.support.database import rows, wait_for
from tests.support.shop import UNHURRIED

DATABASE = "agents"
RUNAWAY = served.RUNAWAY
WIDE = 40
SCHEMA = (
    served.SCHEMA
    + """
CREATE TABLE sales (tenant_id INT, id INT, region VARCHAR(9), amount DECIMAL(8, 2), sold_at DATETIME, seller VARCHAR(9), PRIMARY KEY (tenant_id, id));
INSERT INTO sales VALUES (1, 1, 'north', 5, '2026-03-01', 'ana'), (1, 2, 'north', 6, '2026-03-02', 'bo'), (1, 3, 'söuth', 7, '2026-03-03', 'bo'),
  (1, 4, 'east', 1, '2026-03-04', 'bo'), (2, 1, 'west', 900, '2026-03-01', 'gil');
CREATE TABLE kept_events AS SELECT * FROM events;
ALTER TABLE kept_events ADD PRIMARY KEY (id);
CREATE TABLE kept_kinds AS SELECT * FROM kinds;
CREATE TABLE counters (id INT PRIMARY KEY, n INT);
CREATE TABLE brief_counters (id INT PRIMARY KEY, n INT);
CREATE TABLE offers (id INT PRIMARY KEY, ends_at DATETIME);
INSERT INTO counters VALUES (1, 0);
INSERT INTO brief_counters VALUES (1, 0);
INSERT INTO offers VALUES (1, '2999-01-01');
ANALYZE TABLE kept_events;
"""
    + "".join(f"CREATE TABLE ledger_{n} (id INT PRIMARY KEY, balance INT);" for n in range(WIDE))
)

SPEC = {
    "dataset": "sales",
    "metrics": ["revenue"],
    "dimensions": ["region"],
    "timeRange": {"start": "2026-03-01T00:00:00Z", "endExclusive": "2026-04-01T00:00:00Z"},
    "orderBy": [{"metric": "revenue", "direction": "DESC"}],
}
BY_REGION = [["north", "11.00"], ["söuth", "7.00"], ["east", "1.00"]]

_OWNED, _SHARED, _KEPT = {"tenant": "tenant_id"}, {"shared": True}, {"freshness_seconds": 3600}
_TABLES = {
    "regions": (_SHARED, ["id", "label"]),
    "customers": (_OWNED, ["id", "name"]),
    "orders": (_OWNED, ["id", "amount"]),
    "events": (_SHARED, ["id", "note"]),
    "kinds": (_SHARED, served.KINDS),
    "sales": (_OWNED | _KEPT, ["id", "region", "amount", "sold_at"]),
    "kept_events": (_SHARED | _KEPT, ["id", "note"]),
    "kept_kinds": (_SHARED | _KEPT, served.KINDS),
    "counters": (_SHARED | _KEPT, ["id", "n"]),
    "brief_counters": (_SHARED | {"freshness_seconds": 1}, ["id", "n"]),
    "offers": (_SHARED | _KEPT | {"rows": "ends_at > UTC_TIMESTAMP()"}, ["id"]),
    **{f"ledger_{n}": (_SHARED, ["id", "balance"]) for n in range(WIDE)},
}
_ROLES = {
    "few_rows": {"budget": {"max_rows": 2}},
    "few_bytes": {"budget": {"max_bytes": 100_000}},
    "short_values": {"budget": {"max_value_bytes": 8}},
    "hasty": {"budget": {"execute_ms": 200, "job_ms": 300}},
    "patient_in_jobs": {"budget": {"execute_ms": 200, "job_ms": 600_000}},
    "slow": {"budget": {"queries_per_second": 1}},
    "two_jobs": {"budget": {"max_jobs": 2}},
    "small_disk": {"budget": {"max_job_bytes": 10_000}},
    "specs_only": {"sql": "none"},
    "seller": {"tables": {f"{DATABASE}.sales": {"rows": "seller = :subject"}}},
}


def policy(server=(), **source):
    """Each role but the analyst's has one user of its own name."""
    grants = {f"{DATABASE}.{table}": {"public": list(columns)} for table, (_, columns) in _TABLES.items()}
    analyst = {"joins": "any", "tables": grants, "budget": UNHURRIED | {"max_examined_rows": 10**18, "max_rows": 10**6}}
    revenue = {"description": "What was sold, before refunds.", "aggregate": "sum", "column": "amount", "version": 2}
    sales = {
        "table": f"{DATABASE}.sales",
        "time": "sold_at",
        "stored_timezone": "+00:00",
        "dimensions": ["region", "amount"],
    }
    users = {
        "ana": ("analyst", 1),
        "al": ("analyst", 1),
        "gil": ("analyst", 2),
        "zoë": ("analyst", 2),
        "bo": ("seller", 1),
    }
    users |= {name: (name, 1) for name in _ROLES}
    return {
        "server": dict(server),
        "sources": {"main": source},
        "tables": {f"{DATABASE}.{table}": dict(facts) for table, (facts, _) in _TABLES.items()},
        "roles": {"analyst": analyst} | {name: {"extends": "analyst"} | role for name, role in _ROLES.items()},
        "users": {name: {"role": role, "tenant": tenant} for name, (role, tenant) in users.items()}
        | {"former": {"role": "analyst", "tenant": 1, "revoked": True}},
        "datasets": {"sales": sales | {"roles": ["analyst", *_ROLES], "metrics": {"revenue": revenue}} | _KEPT},
    }


@contextmanager
def locked(mysql, table):
    """Whatever reads the table waits until the block ends."""
    with mysql.connect() as holder:
        rows(holder, f"LOCK TABLES {DATABASE}.{table} WRITE")
        yield


def query(client, sql=None, **body):
    """The body of an answer that must succeed."""
    response = client.post("/v1/query", json=body | ({"sql": sql} if sql else {}))
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    error = response.json()["error"]
    assert error["message"].startswith(f"[{error['reason']}] ")
    return response.status_code, error["reason"]


def submit(client, sql=None, **body):
    response = client.post("/v1/jobs", json=body | ({"sql": sql} if sql else {}))
    assert response.status_code == 202, response.text
    return response.headers["location"]


def state(client, job):
    return client.get(job).json()["state"]


def finished(client, job):
    wait_for(lambda: state(client, job) not in ("QUEUED", "RUNNING"))
    return client.get(job).json()
