"""Each driver lists the tables, runs a query with parameters, reads a refusal and goes on, on one connection."""

import json
import sys

import pytest
from mysql.connector.pooling import MySQLConnectionPool

from tests.clients import installs
from tests.clients.shop import COUNT, CUSTOMER_COLUMNS, DATABASE, ORDERS, PROGRAMS, REFUSAL, TABLES, report

DBAPI = PROGRAMS / "dbapi_client.py"
JDBC = ["java", "-cp", "/usr/share/java/mariadb-java-client.jar", PROGRAMS / "JdbcClient.java"]


@pytest.fixture(params=[False, True], ids=["defaults", "verified-tls"])
def ca(request, shop):
    """None for a driver's default options, or else the certificate that it is told to require."""
    return shop.certificate if request.param else None


def check_visit(shop, ca, *command, env=None):
    seen = report(shop.run(*command, env=(env or {}) | ({"DB_CA": ca} if ca else {})))
    assert seen["tables"] == TABLES
    assert seen["row"] == [str(value) for value in shop.expected_row()]
    assert seen["refusal"][0] == "1064"
    assert REFUSAL in seen["refusal"][1]
    assert seen["count"] == [str(ORDERS)]
    assert seen["tls"][0].startswith("TLSv1") or not ca


def test_pymysql(shop, ca):
    options = {"ssl_ca": ca, "ssl_verify_cert": True, "ssl_verify_identity": True} if ca else {}
    check_visit(shop, ca, sys.executable, DBAPI, "pymysql", json.dumps(options))


def test_mysqlclient(shop, ca):
    options = {"ssl_mode": "VERIFY_IDENTITY", "ssl": {"ca": ca}} if ca else {}
    check_visit(shop, ca, installs.mysqlclient_python(), DBAPI, "MySQLdb", json.dumps(options))


@pytest.mark.parametrize("cursor", ["{}", '{"prepared": true}'], ids=["text", "prepared"])
@pytest.mark.parametrize("pure", [False, True], ids=["c", "pure"])
def test_connector_python(shop, ca, pure, cursor):
    python = installs.newest_connector_python() if pure else sys.executable
    options = {"ssl_ca": ca, "ssl_verify_cert": True, "ssl_verify_identity": True} if ca else {}
    check_visit(shop, ca, python, DBAPI, "mysql.connector", json.dumps(options | {"use_pure": pure}), cursor)


@pytest.mark.parametrize("pure", [False, True], ids=["c", "pure"])
def test_connector_python_pool_resets_its_connection(shop, pure):
    pool = MySQLConnectionPool(pool_size=1, use_pure=pure, **shop.login())
    seen = set()
    for _ in range(3):
        with pool.get_connection() as connection, connection.cursor() as cursor:
            cursor.execute(f"SELECT CONNECTION_ID(), @@time_zone, ({COUNT} WHERE status <> %s)", ["x"])
            seen.update(cursor.fetchall())
            cursor.execute("SET time_zone = '+05:00'")
    [(_, time_zone, count)] = seen
    assert time_zone != "+05:00"
    assert count == ORDERS


def test_aiomysql(shop, ca):
    check_visit(shop, ca, sys.executable, PROGRAMS / "aiomysql_client.py")


@pytest.mark.system_client
@pytest.mark.parametrize("method", ["query", "execute"])
def test_node_mysql2(shop, ca, method):
    modules = {"NODE_PATH": str(installs.node_modules())}
    check_visit(shop, ca, installs.node(), PROGRAMS / "mysql2_client.js", method, env=modules)


@pytest.mark.system_client
@pytest.mark.parametrize("prepares", ["emulated", "native"])
def test_php_pdo(shop, ca, prepares):
    check_visit(shop, ca, "php", PROGRAMS / "pdo_client.php", prepares)


@pytest.mark.system_client
def test_php_mysqli_reads_cursors(shop):
    ids = [str(id_) for (id_,) in shop.directly("SELECT id FROM orders WHERE tenant_id = 'acme' ORDER BY id")]
    assert report(shop.run("php", PROGRAMS / "mysqli_cursor.php")) == {
        "low": ids[:3],
        "high": ids[:-4:-1],
        "count": [str(ORDERS)] * 3,
        "empty": ["NULL"],
    }


@pytest.mark.system_client
def test_go_sql_driver(shop, ca, tmp_path_factory):
    builds = tmp_path_factory.getbasetemp() / "go"
    debian = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOCACHE": str(builds), "CGO_ENABLED": "0"}
    check_visit(shop, ca, "go", "run", PROGRAMS / "go_client.go", env=debian)


@pytest.mark.system_client
@pytest.mark.parametrize("options", ["", "useServerPrepStmts=true", "useCompression=true"])
def test_jdbc(shop, ca, options):
    tls = f"&useSsl=true&serverSslCert={ca}" if ca else ""
    check_visit(shop, ca, *JDBC, "visit", f"?{options}{tls}")


@pytest.mark.system_client
def test_jdbc_metadata(shop):
    assert report(shop.run(*JDBC, "metadata")) == {
        "catalogs": [DATABASE, "information_schema"],
        "columns": CUSTOMER_COLUMNS,
        "types": ["INT", "VARCHAR", "INT", "VARCHAR", "DECIMAL", "DATE"],
        "primary": ["line", "order_id"],
        "imported": ["customers"],
        "exported": ["order_items", "refunds"],
        "unique": ["name", "id"],
        "procedures": [],
        "prepared": ["total", "DECIMAL"],
        "limited": ["1", "2"],
    }


@pytest.mark.system_client
def test_jdbc_query_timeout_stops_the_query(shop):
    assert report(shop.run(*JDBC, "timeout", env={"DB_USER": "patient"})) == {
        "stopped": ["1317"],
        "count": [str(ORDERS)],
    }
    shop.wait_until_idle()
