"""Specs through a running proxy, from real drivers."""

import json
import subprocess

import pytest
from mysql import connector

from sqlweir_proxy.demo.shop import load_shop
from tests.specs import world
from tests.specs.test_refusals import SALES, between, only
from tests.support.connector import in_c_and_pure
from tests.support.database import ask, create_reader, rows
from tests.support.proxy import PASSWORD, SQLWEIR, serve
from tests.support.shop import shop_config

CALL = "CALL sqlweir.query(%s)"
RICH = {
    "dataset": "sales",
    "metrics": ["revenue", "usd", "paid_share"],
    "dimensions": ["currency", "category", "region"],
    "grain": "week",
    **between("2018-03-01", "2018-12-01"),
    **only("channel", "not_in", world.AWKWARD),
}
BY_CHANNEL = SALES | {"dimensions": ["channel"]}


@pytest.fixture(scope="module")
def proxy(mysql, sales_schema, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("specs"), world.policy(), create_reader(mysql, world.DATABASE)) as running:
        yield running


def call(connection, spec):
    return ask(connection, CALL, [json.dumps(spec)])


def notices(connection):
    return [row[2] for row in rows(connection, "SHOW WARNINGS")]


def test_a_spec_as_text_with_its_meta_as_notices(proxy, bench):
    with proxy.connect("ana") as ana:
        answer = call(ana, RICH)
        said = notices(ana)
    assert answer.labels == ("period", "currency", "category", "region", "revenue", "usd", "paid_share")
    assert answer.rows == bench.rows(RICH)
    assert said[:-1] == list(bench.compile(RICH).notices(False))
    record = [record for record in proxy.audit() if record["dataset"]][-1]
    assert said[-1].startswith("Read at ")
    assert said[-1].endswith(f"Trace id {record['trace_id']}.")
    assert "neil" not in json.dumps(proxy.audit())


@in_c_and_pure
def test_a_prepared_call_takes_another_spec_each_time(proxy, bench, pure):
    with connector.connect(host=proxy.host, port=proxy.port, user="ana", password=PASSWORD, use_pure=pure) as ana:
        cursor = ana.cursor(prepared=True)
        for spec in (RICH, SALES, BY_CHANNEL):
            if not pure:  # libmysqlclient holds a statement to the number of columns that it first gave
                cursor = ana.cursor(prepared=True)
            for encoded in (json.dumps(spec), json.dumps(spec, ensure_ascii=False).encode()):
                cursor.execute("CALL sqlweir.query(?)", [encoded])
                assert cursor.fetchall() == bench.rows(spec)
        with pytest.raises(connector.Error, match=r"\[spec\] spec: It must be a string"):
            cursor.execute("CALL sqlweir.query(?)", [7])


@pytest.mark.parametrize(
    "setting",
    ["time_zone = '+09:00'", "sql_mode = 'ANSI_QUOTES'", "sql_select_limit = 1", "collation_connection = 'latin1_bin'"],
)
def test_the_session_does_not_change_the_answer(proxy, bench, setting):
    with proxy.connect("ana") as ana:
        rows(ana, f"SET {setting}")
        assert call(ana, RICH).rows == bench.rows(RICH)


def test_a_client_in_latin1_gets_its_own_characters(proxy):
    with proxy.connect("ana", charset="latin1") as ana:
        spec = SALES | {"metrics": ["revenue"]} | only("currency", "eq", "é")
        assert rows(ana, CALL, [json.dumps(spec, ensure_ascii=False)]) == [(None,)]
        assert "revenue, version 3, in é: The sum." in notices(ana)


def test_a_result_is_never_cut_silently(proxy, bench):
    every = bench.rows(BY_CHANNEL)
    with proxy.connect("ana") as ana, proxy.connect("bot") as bot:
        for limit, truncated in ((len(every), False), (len(every) - 1, True)):
            assert call(ana, BY_CHANNEL | {"limit": limit}).rows == every[:limit]
            assert notices(ana)[0].startswith("Truncated") is truncated
        assert call(bot, BY_CHANNEL | {"limit": 5}).rows == every[:5]
        assert [call(bot, BY_CHANNEL | limit).reason for limit in ({}, {"limit": 6})] == ["limit", "limit"]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("CALL sqlweir.query('{}')", "spec"),
        ("CALL sqlweir.query(NULL)", "spec"),
        ("CALL sqlweir.query()", "syntax"),
        ("CALL sqlweir.query('{}', '{}')", "syntax"),
        ("CALL sqlweir.query(?)", "syntax"),
        ("CALL sqlweir.query('{}'); SELECT 1", "unsupported"),
        ("CALL specs.query('{}')", "not_read_only"),
        ("CALL tidy_up", "not_read_only"),
        ("SELECT COUNT(*) FROM specs.sales", "unsupported"),
    ],
)
def test_a_refusal_is_audited_and_leaves_the_connection_usable(proxy, bench, sql, reason):
    with proxy.connect("bot") as bot:
        assert ask(bot, sql).reason == reason
        assert proxy.audit()[-1]["reason"] == reason
        assert rows(bot, f"/* hi */ call `SQLWEIR` . Query ( '{json.dumps(SALES)}' ) ;") == bench.rows(SALES)


def test_http_gives_the_same_answer_to_a_spec_and_a_call(proxy):
    with proxy.http("ana") as ana:
        bodies = [{"spec": BY_CHANNEL}, {"sql": f"CALL sqlweir.query('{json.dumps(BY_CHANNEL)}')"}]
        first, second = (ana.post("/v1/query", json=body).raise_for_status().json() for body in bodies)
    assert first["rows"] == second["rows"] != []
    assert first["meta"]["metrics"] == second["meta"]["metrics"] != {}


@pytest.mark.parametrize("form", ["{}", "CALL sqlweir.query('{}')"])
def test_explain_takes_a_spec(proxy, form):
    line = [SQLWEIR, "explain", "-c", proxy.config, "--user", "bot", form.format(json.dumps(BY_CHANNEL))]
    assert "specs.sales.channel: display, group, sort" in subprocess.check_output(line, text=True)


def test_joins_over_a_year_of_the_shop_fit_the_default_plan_budget(mysql, root, tmp_path):
    load_shop(mysql, "specs_shop")
    config = shop_config("specs_shop")
    config["datasets"]["orders"] = {
        "table": "specs_shop.orders",
        "roles": ["analyst"],
        "time": "placed_at",
        "stored_timezone": "UTC",
        "business_timezone": "America/New_York",
        "dimensions": {
            "product": {"column": "specs_shop.products.name"},
            "region": {"column": "specs_shop.regions.name"},
        },
        "metrics": {"orders": world.metric("count")},
    }
    spec = {"dataset": "orders", "metrics": ["orders"], "dimensions": ["product", "region"]}
    reference = """SELECT p.name, r.name, COUNT(DISTINCT o.id) FROM specs_shop.orders o JOIN specs_shop.order_items i ON i.order_id = o.id
    JOIN specs_shop.products p ON p.id = i.product_id JOIN specs_shop.customers c ON c.id = o.customer_id
    JOIN specs_shop.regions r ON r.id = c.region_id WHERE o.tenant_id = 'acme' GROUP BY 1, 2 ORDER BY 1, 2"""
    spec["timeRange"] = {"start": "2000-01-01", "endExclusive": "2099-01-01"}
    with serve(tmp_path, config, create_reader(mysql, "specs_shop")) as shop, shop.connect("acme") as acme:
        assert call(acme, spec).rows == rows(root, reference)
        assert len(call(acme, spec | {"grain": "year"} | only("product", "ne", "Product 1")).rows) >= 116
