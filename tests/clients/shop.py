"""The proxy that every client is pointed at, and what its user `acme` should find there."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from sqlweir_proxy.demo.launcher import MySQL
from tests.support.database import Reader, rows, wait_for
from tests.support.proxy import PASSWORD, Proxy

PROGRAMS = Path(__file__).parent / "programs"

DATABASE = "client_shop"
TABLES = ["customers", "order_items", "orders", "products", "refunds", "regions"]
CUSTOMER_COLUMNS = ["id", "name", "region_id", "phone", "credit_limit", "joined_on"]
HIDDEN = re.compile("tenant_id|card_token|tok_|api_key|globex|initech|reader_")

# Order 1 is acme's, and order 7 is not. The text needs escaping, and more than one byte for some characters.
QUERY = "SELECT id, total, placed_at, CONCAT(status, ?) AS note FROM orders WHERE id IN (?, ?)"
PARAMETERS = (" it's \\ \"é€", 1, 7)

REFUSED = "SELECT credit_limit FROM customers"
REFUSAL = "[column_use] customers.credit_limit may only be used in COUNT, SUM or AVG"

COUNT = "SELECT COUNT(*) FROM orders"
ORDERS = 12001

TLS_STATUS = "SHOW STATUS LIKE 'Ssl_version'"

# Hours of work. Only the user `patient` is allowed to start it.
ENDLESS = "SELECT COUNT(*) FROM orders a JOIN orders b ON a.total < b.total JOIN orders c ON b.total < c.total"


def report(output):
    """A client program's tab-separated lines, by their first field. Lines with the same one are joined."""
    found = {}
    for line in output.splitlines():
        title, *fields = line.split("\t")
        found.setdefault(title, []).extend(fields)
    return found


@dataclass(frozen=True)
class Shop:
    mysql: MySQL
    reader: Reader
    proxy: Proxy

    def login(self, user="acme"):
        return {
            "host": self.proxy.host,
            "port": self.proxy.port,
            "user": user,
            "password": PASSWORD,
            "database": DATABASE,
        }

    @property
    def certificate(self):
        """The one that the proxy generated."""
        return str(self.proxy.folder / "state" / "tls.crt")

    def directly(self, sql, parameters=None):
        with self.mysql.connect(database=DATABASE) as root:
            return rows(root, sql, parameters)

    def expected_row(self):
        """MySQL's own answer to QUERY on acme's rows."""
        [row] = self.directly(QUERY.replace("?", "%s") + " AND tenant_id = 'acme'", PARAMETERS)
        return row

    def is_busy(self):
        """Whether MySQL is running a query for the proxy."""
        running = "SELECT id FROM information_schema.processlist WHERE user = %s AND info LIKE '%%COUNT%%' AND info NOT LIKE 'EXPLAIN%%'"
        return bool(self.directly(running, [self.reader.user]))

    def wait_until_idle(self):
        wait_for(lambda: not self.is_busy())

    def run(self, *command, env=None):
        """The output of a client program, which finds the login and the statements above in its environment."""
        given = {f"DB_{key.upper()}": str(value) for key, value in self.login().items()}
        given |= {"QUERY": QUERY, "TEXT": PARAMETERS[0], "REFUSED": REFUSED, "COUNT": COUNT, "ENDLESS": ENDLESS}
        given["TLS_STATUS"] = TLS_STATUS
        done = subprocess.run(
            command,
            env=os.environ | {"LC_ALL": "C.UTF-8"} | given | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
