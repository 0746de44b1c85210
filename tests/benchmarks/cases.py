"""The rows of the benchmark's table.

A case takes a Target, and yields a function that does one step of the work. The step returns what it read, which must
be the same on both targets.
"""

import itertools
import ssl
from contextlib import contextmanager

import pymysql
import sqlalchemy

from sqlweir_proxy.demo.shop import DATABASE
from tests.benchmarks.stage import WIDE_DATABASE, WIDE_TABLES

CASES = {}


def case(title):
    def register(function):
        CASES[function.__name__] = title, contextmanager(function)
        return function

    return register


def query(connection, sql):
    connection.cmd_query(sql)
    return connection.get_rows()[0]


def own_ids(connection, target, table):
    """The tenant's ids in turn, so that consecutive statements differ and each finds its row."""
    found = query(connection, f"SELECT id FROM {table} WHERE id > 0{target.scope(table)} ORDER BY id")
    return itertools.cycle([int(id) for (id,) in found])


@case("Point query")
def point(target):
    with target.connect() as connection:
        ids = own_ids(connection, target, "orders")
        sql = "SELECT id, status, total, placed_at FROM orders WHERE id = {}" + target.scope("orders")
        yield lambda: query(connection, sql.format(next(ids)))


@case("Join of three tables, grouped, for one customer")
def join(target):
    with target.connect() as connection:
        ids = own_ids(connection, target, "customers")
        sql = f"""
            SELECT p.name, SUM(i.quantity) AS sold
            FROM orders o JOIN order_items i ON i.order_id = o.id JOIN products p ON p.id = i.product_id
            WHERE o.customer_id = {{}}{target.scope("o", "p")} GROUP BY p.name ORDER BY p.name
        """
        yield lambda: query(connection, sql.format(next(ids)))


@case("Result of 200,000 rows")
def rows(target):
    with target.connect() as connection:
        sql = f"SELECT id, kind, detail, happened_at FROM events WHERE id > 0{target.scope('events')} ORDER BY id"
        yield lambda: query(connection, sql)


@case("Connect, set up the session, and close")
def connect(target):
    yield lambda: visit(target, ssl_disabled=True)


@case("The same, over TLS")
def connect_tls(target):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Made once, or the client's set-up would be most of the time.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    yield lambda: visit(target, ssl=context)


def visit(target, **options):
    with pymysql.connect(**target.login, database=DATABASE, **options) as connection:
        return connection.get_server_info()


@case(f"SQLAlchemy reflects {WIDE_TABLES} tables")
def reflect(target):
    def step():
        schema = sqlalchemy.MetaData()
        schema.reflect(engine, schema=WIDE_DATABASE)
        return sorted(schema.tables)

    engine = sqlalchemy.create_engine("mysql+pymysql://", connect_args=target.login | {"ssl_disabled": True})
    yield step
    engine.dispose()
