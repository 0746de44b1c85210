"""Libraries that read the schema themselves, and write their own SQL."""

import re
import sys

import pandas as pd
import pytest
import sqlalchemy as sa

from tests.clients.shop import (
    COUNT,
    CUSTOMER_COLUMNS,
    HIDDEN,
    ORDERS,
    PARAMETERS,
    PROGRAMS,
    QUERY,
    REFUSAL,
    REFUSED,
    TABLES,
    report,
)

# SQLAlchemy only warns about a line of SHOW CREATE TABLE that it cannot read.
pytestmark = pytest.mark.filterwarnings("error::sqlalchemy.exc.SAWarning")


@pytest.fixture(params=["pymysql", "mysqlconnector"])
def engine(request, shop):
    login = shop.login()
    engine = sa.create_engine(sa.URL.create(f"mysql+{request.param}", username=login.pop("user"), **login))
    yield engine
    engine.dispose()


def test_sqlalchemy_reflects_the_callers_view(engine):
    schema = sa.MetaData()
    schema.reflect(engine)
    assert sorted(schema.tables) == TABLES
    customers, orders, items = (schema.tables[name] for name in ("customers", "orders", "order_items"))
    assert customers.columns.keys() == CUSTOMER_COLUMNS
    assert "AVG" in customers.c.credit_limit.comment
    assert (orders.c.total.type.precision, orders.c.total.type.scale) == (10, 2)
    assert orders.c.total.comment == "In the order's currency"
    assert orders.c.status.type.enums == ["placed", "shipped", "delivered", "cancelled"]
    assert orders.c.status.server_default.arg.text == "'placed'"
    assert orders.c.customer_id.references(customers.c.id)
    assert items.primary_key.columns.keys() == ["order_id", "line"]
    assert not HIDDEN.search(str([(index.name, index.columns.keys()) for index in orders.indexes | customers.indexes]))
    assert not sa.inspect(engine).has_table("api_keys")


def test_sqlalchemy_queries_reflected_tables(engine, shop):
    schema = sa.MetaData()
    orders = sa.Table("orders", schema, autoload_with=engine)
    customers = schema.tables["customers"]
    with engine.connect() as connection:
        query = (
            sa.select(orders.c.id, orders.c.total, orders.c.placed_at).join(customers).where(orders.c.id.in_([1, 7]))
        )
        with connection.begin_nested():
            assert connection.execute(query).all() == [shop.expected_row()[:3]]
        with pytest.raises(sa.exc.ProgrammingError, match=re.escape(REFUSAL)):
            connection.execute(sa.select(customers.c.credit_limit))
        assert connection.scalar(sa.select(sa.func.count()).select_from(orders)) == ORDERS


def test_pandas(engine, shop):
    with engine.connect() as connection:
        assert list(pd.read_sql("SHOW TABLES", connection).iloc[:, 0]) == TABLES
        frame = pd.read_sql(QUERY.replace("?", "%s"), connection, params=PARAMETERS, coerce_float=False)
        assert list(frame.columns) == ["id", "total", "placed_at", "note"]
        assert list(frame.itertuples(index=False)) == [shop.expected_row()]
        with pytest.raises(pd.errors.DatabaseError, match=re.escape(REFUSAL)):
            pd.read_sql(REFUSED, connection)
        assert len(pd.read_sql("products", connection)) == 30
        assert pd.read_sql("customers", connection, columns=["id", "name"]).shape == (300, 2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_langchain_with_default_options(engine):
    from langchain_community.utilities import SQLDatabase  # Slow to import.

    database = SQLDatabase(engine)
    assert database.get_usable_table_names() == TABLES

    prompt = database.get_table_info()
    assert sorted(re.findall(r"CREATE TABLE (\w+)", prompt)) == TABLES
    assert re.search(r"credit_limit DECIMAL.*COMMENT.*AVG", prompt)
    assert "Product 1\t" in prompt  # The refused sample of customers costs no other table its sample.
    assert "555-" not in prompt
    assert not HIDDEN.search(prompt)

    assert database.run("SELECT id FROM orders WHERE id IN (:a, :b)", parameters={"a": 1, "b": 7}) == "[(1,)]"
    assert REFUSAL in database.run_no_throw(REFUSED)
    assert database.run(COUNT) == f"[({ORDERS},)]"


def test_django_inspectdb(shop):
    output = shop.run(sys.executable, PROGRAMS / "django_inspectdb.py")
    assert re.findall(r"db_table = '(\w+)'", output) == TABLES
    assert "Unable to inspect" not in output
    assert not HIDDEN.search(output)
    assert "customer = models.ForeignKey(Customers" in output
    assert "total = models.DecimalField(max_digits=10, decimal_places=2" in output

    seen = report(output)
    assert seen["row"] == ["1", "102.98", "Customer 62"]
    assert REFUSAL in seen["refusal"][1]
    assert seen["customers"] == ["300"]  # Its fields come from `SELECT *`, so the model has no restricted column.
    assert seen["count"] == [str(ORDERS)]
