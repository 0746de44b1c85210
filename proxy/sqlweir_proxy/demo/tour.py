"""What the demo shows: a few statements, really sent through the proxy, and then how to connect."""

import shutil
import textwrap
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pymysql
from pymysql.constants import CR

from sqlweir_proxy.demo.shop import DATABASE, PASSWORD
from sqlweir_proxy.settings import Address

WIDTH = 100

ORDERS = "SELECT COUNT(*) AS orders, COUNT(DISTINCT customer_id) AS buyers FROM orders"
REFUNDS = """CALL sqlweir.query('{"dataset": "refunds", "timeRange": "last_month",
  "metrics": ["refund_amount_sum"], "dimensions": ["region", "currency"]}')"""
STOPS = (
    ("Two tenants send the same SQL. Each gets an answer from its own rows.", ("acme", ORDERS), ("globex", ORDERS)),
    (
        "A column can be limited to some uses. A refusal says how to fix the query.",
        ("acme", "SELECT name, credit_limit FROM customers"),
        ("acme", "SELECT AVG(credit_limit) FROM customers"),
    ),
    (
        "A query whose plan costs too much never starts.",
        ("acme", "SELECT COUNT(*) FROM order_items a JOIN order_items b ON a.product_id = b.product_id"),
    ),
    (
        "A query that looks cheap but runs too long is stopped inside MySQL.",
        ("acme", "SELECT MAX(SHA2(REPEAT(a.total, 9000), 512)) FROM orders a JOIN orders b USING (customer_id)"),
    ),
    (
        "Last month's successful refunds by region, asked in business terms. The proxy writes the SQL.",
        ("acme", REFUNDS),
    ),
)


def show_around(proxy: Address, config: Path, programs: Path) -> None:
    with suppress(OSError):  # The demo was interrupted, or nobody reads its output any more.
        for caption, *statements in STOPS:
            print(f"\n# {caption}")
            for user, sql in statements:
                print(f"{user}> {sql};", flush=True)
                print(_ask(proxy, user, sql))
        print(_invitation(proxy, config, programs), flush=True)


def _ask(proxy: Address, user: str, sql: str) -> str:
    try:
        with (
            pymysql.connect(host=proxy.host, port=proxy.port, user=user, password=PASSWORD, database=DATABASE) as db,
            db.cursor() as cursor,
        ):
            cursor.execute(sql)
            return _table([column[0] for column in cursor.description], *cursor.fetchall())
    except pymysql.MySQLError as error:
        code, message = error.args[:2]
        if CR.CR_ERROR_FIRST <= code <= CR.CR_ERROR_LAST:
            raise ConnectionError from error
        return textwrap.fill(f"ERROR {code}: {message}", WIDTH, subsequent_indent="  ")


def _table(*rows: Sequence[object]) -> str:
    widths = [max(len(str(value)) for value in column) for column in zip(*rows, strict=True)]
    lines = ("  ".join(str(value).rjust(width) for value, width in zip(row, widths, strict=True)) for row in rows)
    return "\n".join(f"  {line}" for line in lines)


def _invitation(proxy: Address, config: Path, programs: Path) -> str:
    client = "mysql" if shutil.which("mysql") else shutil.which("mysql", path=programs) or "mysql"
    http = tomllib.loads(config.read_text())["server"]["http"]
    return f"""
# Your turn. The users are acme and globex, and any MySQL client will do.
{client} -h {proxy.host} -P {proxy.port} -u acme -p{PASSWORD} {DATABASE}

import pymysql
db = pymysql.connect(host="{proxy.host}", port={proxy.port}, user="acme", password="{PASSWORD}", database="{DATABASE}")
cursor = db.cursor()
cursor.execute("SELECT id, total, currency FROM orders WHERE customer_id = %s LIMIT 3", [1])
print(cursor.fetchall())

MCP:       http://{http}/mcp, with the same login as Basic authentication
HTTP:      http://{http}/v1/query
Policy:    {config}
Audit log: {config.with_name("audit.jsonl")}
Serving until you press Ctrl-C."""
