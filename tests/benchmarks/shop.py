"""The demo's shop with a table of events, and the two ways to it."""

from dataclasses import dataclass, replace

import mysql.connector

from sqlweir_proxy.demo.shop import DATABASE, load_shop
from tests.benchmarks.stage import shared
from tests.support.database import create_reader
from tests.support.proxy import PASSWORD
from tests.support.shop import shop_config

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
    CREATE TABLE sales LIKE orders;
    INSERT INTO sales SELECT * FROM orders;
    ANALYZE TABLE events, sales
"""


@dataclass(frozen=True)
class Target:
    """Where work is sent: to a proxy, or without one to MySQL."""

    login: dict
    proxy: object = None
    tls: bool = False

    def with_tls(self):
        return replace(self, tls=True)

    def connect(self, database=DATABASE):
        # A driver in C that leaves values undecoded, so that the client's own cost hides little of the proxy's.
        return mysql.connector.connect(
            **self.login, database=database, use_pure=False, raw=True, autocommit=True, ssl_disabled=not self.tls
        )

    def scope(self, *tables):
        """The conditions that an application adds when there is no proxy to do it."""
        return "" if self.proxy else "".join(f" AND {table}.tenant_id = 'acme'" for table in tables)


def through(proxy, user="acme"):
    return Target({"host": proxy.host, "port": proxy.port, "user": user, "password": PASSWORD}, proxy)


def without_proxy(stage, database):
    reader = create_reader(stage.mysql, database)
    reader.connect().close()  # MySQL takes a login without TLS only once it has seen one with it
    return Target({"host": reader.host, "port": reader.port, "user": reader.user, "password": reader.password})


def query(connection, sql):
    connection.cmd_query(sql)
    return connection.get_rows()[0]


def create(stage):
    stage.load(DATABASE, lambda: (load_shop(stage.mysql), stage.mysql.run(f"USE {DATABASE}; {EVENTS}")))


def config():
    config = shop_config(DATABASE)
    role = config["roles"]["analyst"]
    role["budget"] |= {"max_rows": 1_000_000, "max_bytes": 2**31}
    config["tables"][f"{DATABASE}.events"] = {"tenant": "tenant_id"}
    role["tables"][f"{DATABASE}.events"] = {"public": ["id", "kind", "detail", "happened_at"]}
    config["tables"][f"{DATABASE}.sales"] = {"tenant": "tenant_id", "freshness_seconds": 60}
    role["tables"][f"{DATABASE}.sales"] = role["tables"][f"{DATABASE}.orders"]
    return config


def serve(stage):
    create(stage)
    return stage.serve(config(), DATABASE)


@shared
def targets(stage):
    """The proxied one, and the direct one."""
    with serve(stage) as proxy:
        yield through(proxy), without_proxy(stage, DATABASE)
