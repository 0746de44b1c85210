"""Each driver lists the tables, runs a query with parameters, reads a refusal and goes on, on one connection."""

import json
import os
import sys

import pytest
from mysql.connector.pooling import MySQLConnectionPool

from tests.clients import installs
from tests.clients.shop import COUNT, CUSTOMER_COLUMNS, DATABASE, ORDERS, PROGRAMS, REFUSAL, TABLES, report
from tests.support.connector import in_c_and_pure

DBAPI = PROGRAMS / "dbapi_client.py"
JDBC_JARS = {"mariadb": "/usr/share/java/mariadb-java-client.jar"}
if jar := os.environ.get("SQLWEIR_CONNECTOR_J"):  # neither Debian nor conda-forge has MySQL's own driver
    JDBC_JARS["mysql"] = jar
each_jdbc_driver = pytest.mark.parametrize("driver", JDBC_JARS)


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
    return seen


def jdbc(driver):
    return "env", f"JDBC_SCHEME={driver}", "java", "-cp", JDBC_JARS[driver], PROGRAMS / "JdbcClient.java"


def test_pymysql(shop, ca):
    options = {"ssl_ca": ca, "ssl_verify_cert": True, "ssl_verify_identity": True} if ca else {}
    check_visit(shop, ca, sys.executable, DBAPI, "pymysql", json.dumps(options))


def test_mysqlclient(shop, ca):
    options = {"ssl_mode": "VERIFY_IDENTITY", "ssl": {"ca": ca}} if ca else {}
    check_visit(shop, ca, installs.mysqlclient_python(), DBAPI, "MySQLdb", json.dumps(options))


@pytest.mark.parametrize("cursor", ["{}", '{"prepared": true}'], ids=["text", "prepared"])
@in_c_and_pure
def test_connector_python(shop, ca, pure, cursor):
    python = installs.newest_connector_python() if pure else sys.executable
    options = {"ssl_ca": ca, "ssl_verify_cert": True, "ssl_verify_identity": True} if ca else {}
    check_visit(shop, ca, python, DBAPI, "mysql.connector", json.dumps(options | {"use_pure": pure}), cursor)


@in_c_and_pure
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
@each_jdbc_driver
@pytest.mark.parametrize("options", ["", "useServerPrepStmts=true", "useCompression=true"])
def test_jdbc(shop, ca, driver, options, tmp_path):
    if ca and driver == "mariadb":
        options += f"&useSsl=true&serverSslCert={ca}"
    elif ca:
        store = tmp_path / "trust.p12"
        shop.run("keytool", "-importcert", "-noprompt", "-file", ca, "-keystore", store, "-storepass", "public")
        options += f"&sslMode=VERIFY_IDENTITY&trustCertificateKeyStoreUrl=file:{store}"
        options += "&trustCertificateKeyStorePassword=public"
    if driver == "mysql" and "useServerPrepStmts" in options:
        options += "&useCursorFetch=true&defaultFetchSize=1"
    assert check_visit(shop, ca, *jdbc(driver), "visit", f"?{options}")["null"] == ["none"]


@pytest.mark.system_client
@each_jdbc_driver
def test_jdbc_metadata(shop, driver):
    assert report(shop.run(*jdbc(driver), "metadata")) == {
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
@each_jdbc_driver
def test_jdbc_query_timeout_stops_the_query(shop, driver):
    assert report(shop.run(*jdbc(driver), "timeout", env={"DB_USER": "patient"})) == {
        "stopped": ["1317" if driver == "mariadb" else "0"],  # MySQL's driver makes an error of its own
        "count": [str(ORDERS)],
    }
    shop.wait_until_idle()
