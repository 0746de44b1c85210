"""Databases of many empty tables with keys, defaults and comments."""

from tests.support.database import load
from tests.support.shop import UNHURRIED

COLUMNS = ["id", "parent_id", "name", "amount", "state", "created_at"]
TABLE = """
    CREATE TABLE t{n} (
      id INT PRIMARY KEY, tenant_id VARCHAR(20) NOT NULL, parent_id INT, name VARCHAR(60) NOT NULL COMMENT 'As shown',
      amount DECIMAL(10, 2) DEFAULT 0, state ENUM ('open', 'closed'), created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
      KEY (tenant_id), KEY (created_at), FOREIGN KEY (parent_id) REFERENCES t{parent} (id)
    );
"""


def create(stage, tables):
    database = f"wide_{tables}"
    script = "".join(TABLE.format(n=n, parent=n // 2) for n in range(tables))
    stage.load(database, lambda: load(stage.mysql, script, database))
    return database


def config(database, tables, users=1):
    ids = [f"{database}.t{n}" for n in range(tables)]
    grants = {id: {"public": COLUMNS} for id in ids}
    return {
        "tables": {id: {"tenant": "tenant_id"} for id in ids},
        "roles": {"analyst": {"tables": grants, "budget": UNHURRIED | {"max_rows": 100_000}}},
        "users": {f"user{n}": {"role": "analyst", "tenant": f"tenant{n}"} for n in range(users)},
    }
