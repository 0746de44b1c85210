"""One MySQL with the benchmarks' data, and a proxy in front with tenant scope, admission and audit on."""

import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import mysql.connector

from sqlweir_proxy.demo.launcher import run_mysql
from sqlweir_proxy.demo.shop import DATABASE, load_shop
from tests.support.database import create_reader, load, rows
from tests.support.proxy import PASSWORD, serve
from tests.support.shop import shop_config

WIDE_DATABASE = "wide"
WIDE_TABLES = 500
WIDE_COLUMNS = ["id", "parent_id", "name", "amount", "state", "created_at"]

EVENTS = """
    CREATE TABLE events (
      tenant_id VARCHAR(20), id INT, kind VARCHAR(20) NOT NULL, detail CHAR(40) NOT NULL, happened_at DATETIME NOT NULL,
      PRIMARY KEY (tenant_id, id)
    );
    SET cte_max_recursion_depth = 250000;
    INSERT INTO events
    WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 250000)
    SELECT IF(n <= 200000, 'acme', 'globex'), n, ELT(1 + n % 3, 'viewed', 'added to basket', 'paid'),
      LEFT(SHA2(n, 256), 40), UTC_DATE() - INTERVAL n MINUTE
    FROM up;
    ANALYZE TABLE events
"""
WIDE_TABLE = """
    CREATE TABLE t{n} (
      id INT PRIMARY KEY, tenant_id VARCHAR(20) NOT NULL, parent_id INT, name VARCHAR(60) NOT NULL COMMENT 'As shown',
      amount DECIMAL(10, 2) DEFAULT 0, state ENUM ('open', 'closed'), created_at DATETIME DEFAULT CURRENT_TIMESTAMP,
      KEY (created_at), FOREIGN KEY (parent_id) REFERENCES t{parent} (id)
    );
"""


@dataclass(frozen=True)
class Target:
    """Where the work is sent."""

    login: dict
    is_direct: bool

    def connect(self):
        # A driver in C that leaves values undecoded, so that the client's own cost hides little of the proxy's.
        return mysql.connector.connect(
            **self.login, database=DATABASE, use_pure=False, raw=True, autocommit=True, ssl_disabled=True
        )

    def scope(self, *tables):
        """The conditions that an application adds when there is no proxy to do it."""
        return "".join(f" AND {table}.tenant_id = 'acme'" for table in tables) if self.is_direct else ""


@contextmanager
def stage():
    """MySQL's version, the direct target and the proxied one."""
    with run_mysql() as server, server.connect() as root, tempfile.TemporaryDirectory() as folder:
        load_shop(server)
        server.run(f"USE {DATABASE}; {EVENTS}")
        load(server, "".join(WIDE_TABLE.format(n=n, parent=n // 2) for n in range(WIDE_TABLES)), WIDE_DATABASE)
        reader = create_reader(server, DATABASE, WIDE_DATABASE)
        with serve(Path(folder), _config(), reader) as proxy:
            direct = {"host": reader.host, "port": reader.port, "user": reader.user, "password": reader.password}
            proxied = {"host": proxy.host, "port": proxy.port, "user": "acme", "password": PASSWORD}
            yield rows(root, "SELECT VERSION()")[0][0], Target(direct, True), Target(proxied, False)


def _config():
    config = shop_config(DATABASE)
    role = config["roles"]["analyst"]
    role["budget"] |= {"max_rows": 1_000_000, "max_bytes": 2**30}
    columns = {f"{WIDE_DATABASE}.t{n}": WIDE_COLUMNS for n in range(WIDE_TABLES)}
    columns[f"{DATABASE}.events"] = ["id", "kind", "detail", "happened_at"]
    for table, public in columns.items():
        config["tables"][table] = {"tenant": "tenant_id"}
        role["tables"][table] = {"public": public}
    return config
