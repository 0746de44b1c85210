"""What a MySQL client does through the proxy, beside doing it directly."""

import json
import ssl
from contextlib import ExitStack
from functools import partial

import pymysql

from sqlweir_proxy.demo.shop import DATABASE
from tests.benchmarks import shop, work
from tests.benchmarks.rows import add, cost, row, speed
from tests.benchmarks.shop import query
from tests.benchmarks.timing import race

MYSQL = "MySQL"
SPEC = {"dataset": "refunds", "metrics": ["refund_amount_sum"], "dimensions": ["region", "currency"]}
SPEC_BY_HAND = """
    SELECT region, currency, SUM(IF(status = 'SUCCESS', amount, NULL)) FROM refunds
    WHERE tenant_id = 'acme' AND refunded_at >= UTC_DATE() - INTERVAL 30 DAY GROUP BY 1, 2
"""


def asking(stack, target, statements):
    connection, stream = stack.enter_context(target.connect()), statements(target)
    return lambda: query(connection, next(stream))


def queries(stage, statements):
    with ExitStack() as stack:
        return race(stage, *(asking(stack, target, statements) for target in shop.targets(stage)))


add("dashboard", "A dashboard's repeated aggregates", MYSQL, speed(5, 20), queries, work.dashboard)
add("point", "Point query", MYSQL, cost(), queries, work.point)
add("join", "Join of three tables, grouped, for one customer", MYSQL, cost(), queries, work.join)
add("rows", f"{work.EVENTS:,} rows", MYSQL, cost(), queries, work.rows(work.EVENTS))


@row("A spec, by `CALL sqlweir.query`", "MySQL, on SQL written for it", cost())
def spec(stage):
    proxied, direct = shop.targets(stage)
    with proxied.connect() as ours, direct.connect() as theirs:
        call = f"CALL sqlweir.query('{json.dumps(SPEC)}')"
        return race(stage, lambda: len(query(ours, call)), lambda: len(query(theirs, SPEC_BY_HAND)))


@row("SET, BEGIN, COMMIT and a ping", MYSQL, cost())
def session(stage):
    def chatter(connection):
        for statement in ("SET time_zone = '+00:00', autocommit = 1", "BEGIN", "COMMIT"):
            connection.cmd_query(statement)
        return connection.is_connected()

    proxied, direct = shop.targets(stage)
    with proxied.connect() as ours, direct.connect() as theirs:
        return race(stage, partial(chatter, ours), partial(chatter, theirs))


def transport(tls):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Made once, or the client's set-up would be most of the time.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return {"ssl": context} if tls else {"ssl_disabled": True}


def logins(stage, tls):
    def visit(login):
        with pymysql.connect(**login, database=DATABASE) as connection:
            return connection.open

    return race(stage, *(partial(visit, target.login | transport(tls)) for target in shop.targets(stage)))


add("login", "Log in, set up the session, and close", MYSQL, cost(), logins, False)
add("tls_login", "The same, over TLS", MYSQL, cost(), logins, True)


def over_tls(stage, statements):
    with ExitStack() as stack:
        return race(stage, *(asking(stack, target.with_tls(), statements) for target in shop.targets(stage)))


add("tls_point", "Point query over TLS", MYSQL, cost(), over_tls, work.point)
add("tls_rows", f"{work.EVENTS:,} rows over TLS", MYSQL, cost(), over_tls, work.rows(work.EVENTS))
