import re

import pytest

from tests.clients.shop import DATABASE, ORDERS, PROGRAMS, REFUSAL, TABLES, report
from tests.support.database import create_reader, load
from tests.support.proxy import PASSWORD, serve
from tests.support.shop import UNHURRIED

pytestmark = pytest.mark.system_client


def login(proxy, database):
    options = {"host": proxy.host, "port": proxy.port, "user": "acme", "password": PASSWORD, "db": database}
    return [f"--mysql-{key}={value}" for key, value in options.items()]


def test_a_script_lists_tables_reads_a_refusal_and_goes_on(shop):
    script = ["sysbench", PROGRAMS / "sysbench_client.lua", "--events=1"]
    seen = report(shop.run(*script, *login(shop.proxy, DATABASE), "run"))
    assert seen["tables"] == TABLES
    assert REFUSAL in seen["refusal"][1]
    assert seen["count"] == [str(ORDERS)]


def test_the_stock_read_only_load_runs_on_prepared_statements(shop, mysql, tmp_path):
    table = """
        CREATE TABLE sbtest1 (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, tenant INT NOT NULL, KEY (k));
        INSERT INTO sbtest1
        WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 1000) SELECT n, n, n, n % 2 FROM up
    """
    load(mysql, table, "client_sysbench")
    config = {
        "tables": {"client_sysbench.sbtest1": {"tenant": "tenant"}},
        "roles": {"load": {"tables": {"client_sysbench.sbtest1": {"public": ["id", "k", "c"]}}, "budget": UNHURRIED}},
        "users": {"acme": {"role": "load", "tenant": 1}},
    }
    with serve(tmp_path, config, create_reader(mysql, "client_sysbench")) as proxy:
        stock = ["sysbench", "oltp_read_only", "--table-size=1000", "--threads=4", "--events=40", "--time=0"]
        output = shop.run(*stock, *login(proxy, "client_sysbench"), "run")
    counts = dict(re.findall(r"(read|ignored errors|reconnects): +(\d+)", output))
    assert counts == {"read": str(40 * 14), "ignored errors": "0", "reconnects": "0"}
