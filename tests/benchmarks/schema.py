"""What tools ask about a schema of 500 tables, beside asking MySQL."""

import sys
from functools import partial
from itertools import cycle
from pathlib import Path

import sqlalchemy

from tests.benchmarks import shop, wide
from tests.benchmarks.features import MYSQL
from tests.benchmarks.processes import output
from tests.benchmarks.rows import add, cost, row, within
from tests.benchmarks.stage import shared
from tests.benchmarks.timing import alone, once, race, repeated, timed

TABLES = 500
INSPECTED = 50
DATABASE = f"wide_{TABLES}"
OF_DATABASE = f"table_schema = '{DATABASE}'"
SHOWN = "column_name <> 'tenant_id'"
# As a JDBC driver asks for one table's columns, primary key, indexes and imported keys.
OF_ONE_TABLE = [
    f"SELECT column_name, data_type, column_type, is_nullable, column_default, column_comment FROM information_schema.columns WHERE {OF_DATABASE} AND table_name LIKE '{{}}' AND {SHOWN} ORDER BY ordinal_position",
    f"SELECT column_name, seq_in_index FROM information_schema.statistics WHERE {OF_DATABASE} AND table_name = '{{}}' AND index_name = 'PRIMARY' ORDER BY column_name",
    f"SELECT index_name, non_unique, column_name FROM information_schema.statistics WHERE {OF_DATABASE} AND table_name = '{{}}' AND {SHOWN} ORDER BY non_unique, index_name, seq_in_index",
    f"""SELECT k.column_name, k.referenced_table_name, k.referenced_column_name, r.update_rule, r.delete_rule
        FROM information_schema.key_column_usage k JOIN information_schema.referential_constraints r
          ON r.constraint_schema = k.table_schema AND r.table_name = k.table_name AND r.constraint_name = k.constraint_name
        WHERE k.{OF_DATABASE} AND k.table_name = '{{}}' ORDER BY k.ordinal_position""",
]


@shared
def targets(stage):
    with stage.serve(wide.config(wide.create(stage, TABLES), TABLES), DATABASE) as proxy:
        yield shop.through(proxy, "user0"), shop.without_proxy(stage, DATABASE)


def of_each_table(stage, sql):
    def step(connection, tables):
        table = f"t{next(tables)}"
        return len(shop.query(connection, sql.format(table)))

    proxied, direct = targets(stage)
    with proxied.connect(DATABASE) as ours, direct.connect(DATABASE) as theirs:
        return race(stage, *(partial(step, connection, cycle(range(TABLES))) for connection in (ours, theirs)))


for name, title, sql in (
    ("show_tables", f"SHOW FULL TABLES, of {TABLES}", "SHOW FULL TABLES"),
    ("show_create", "SHOW CREATE TABLE", "SHOW CREATE TABLE {}"),
    ("one_table", "One table's rows of `information_schema.COLUMNS`", OF_ONE_TABLE[0].replace("LIKE", "=")),
    (
        "all_columns",
        f"All columns of {TABLES} tables",
        f"SELECT * FROM information_schema.columns WHERE {OF_DATABASE} AND {SHOWN}",
    ),
):
    add(name, title, MYSQL, cost(), of_each_table, sql)


@row(f"SQLAlchemy reflects {TABLES} tables", MYSQL, cost())
def sqlalchemy_reflects(stage):
    def reflect(target):
        engine = sqlalchemy.create_engine("mysql+pymysql://", connect_args=target.login | {"ssl_disabled": True})
        schema = sqlalchemy.MetaData()
        schema.reflect(engine, schema=DATABASE)
        engine.dispose()
        return sorted(schema.tables)

    return race(stage, *(partial(reflect, target) for target in targets(stage)))


@row(f"Columns, keys and indexes of all {TABLES} tables, as JDBC asks", MYSQL, cost())
def jdbc_reflects(stage):
    def reflect(target):
        with target.connect(DATABASE) as connection:
            for number in range(TABLES):
                for sql in OF_ONE_TABLE:
                    assert shop.query(connection, sql.format(f"t{number}"))

    return once(*(timed(reflect, target) for target in targets(stage)))


@row(f"Django's `inspectdb` of {INSPECTED} of them", MYSQL, cost())
def django_inspects(stage):
    def inspect(target):
        login = [target.login[key] for key in ("host", "port", "user", "password")]
        tables = [f"t{number}" for number in range(INSPECTED)]
        models = output(sys.executable, "-P", Path(__file__).with_name("inspectdb.py"), *login, DATABASE, *tables)
        assert models.count("models.ForeignKey") == INSPECTED, models[:2000]

    return once(*(timed(inspect, target) for target in targets(stage)))


def over_http(stage, path):
    with targets(stage)[0].proxy.http("user0") as client:
        return alone(stage, repeated(stage, lambda: client.get(path).raise_for_status()))


add("catalog", f"`GET /v1/catalog`, of {TABLES} tables", "", within(), over_http, "/v1/catalog")
add("catalog_search", "A search of that catalog", "", within(), over_http, "/v1/catalog?search=t42+amount&limit=15")
add("grammar", "`GET /v1/grammar`, for three of its tables", "", within(), over_http, "/v1/grammar?tables=t1,t2,t3")
