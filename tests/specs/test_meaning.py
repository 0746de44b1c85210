"""Ranges, restricted columns, limits and what a result says about itself."""

import json
from datetime import datetime
from decimal import Decimal

import msgspec
import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from sqlweir_policy.spec import compile_spec, decode_spec
from sqlweir_policy.spec.compile import SpecCaller
from sqlweir_proxy.upstream.introspect import read_schema
from tests.specs.conftest import ANA, NOW
from tests.specs.test_refusals import BOT, SALES, between, only, refusal
from tests.specs.world import ROWS, metric, sales_dataset
from tests.support.database import load, rows

PEOPLE = {"dataset": "people", "metrics": ["payroll"]}


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("today", "2018-03-31T00:00:00-04:00", "2018-04-01T00:00:00-04:00"),
        ("yesterday", "2018-03-30T00:00:00-04:00", "2018-03-31T00:00:00-04:00"),
        ("this_week", "2018-03-26T00:00:00-04:00", "2018-04-02T00:00:00-04:00"),
        ("last_week", "2018-03-19T00:00:00-04:00", "2018-03-26T00:00:00-04:00"),
        ("this_month", "2018-03-01T00:00:00-05:00", "2018-04-01T00:00:00-04:00"),
        ("Last month", "2018-02-01T00:00:00-05:00", "2018-03-01T00:00:00-05:00"),
        ("last_quarter", "2017-10-01T00:00:00-04:00", "2018-01-01T00:00:00-05:00"),
        ("last_year", "2017-01-01T00:00:00-05:00", "2018-01-01T00:00:00-05:00"),
        ("year_to_date", "2018-01-01T00:00:00-05:00", "2018-04-01T00:00:00-04:00"),
        ("last_30_days", "2018-03-01T00:00:00-05:00", "2018-03-31T00:00:00-04:00"),
        ("last_14_months", "2017-01-01T00:00:00-05:00", "2018-03-01T00:00:00-05:00"),
    ],
)
def test_named_ranges_go_by_the_business_zone(bench, name, start, end):
    still_march_in_new_york = datetime.fromisoformat("2018-04-01T03:30:00Z").timestamp()
    span = bench.compile(SALES | {"timeRange": name}, ANA, still_march_in_new_york).meta.time_range
    assert (span.start, span.end_exclusive, span.timezone) == (start, end, "America/New_York")


def test_the_default_and_the_longest_range(bench_for):
    bench = bench_for({"datasets/sales/max_days": 31, "datasets/sales/default_range": "last_month"})
    assert bench.compile(SALES).meta.time_range.start == "2018-12-01T00:00:00-05:00"
    assert bench.rows(SALES | between("2018-10-15", "2018-11-15")) != [(0,)]  # 31 days and an hour
    assert "at most 31 days" in refusal(bench.review, SALES | between("2018-10-15", "2018-11-15T00:00:01-05:00"))
    assert "needs a range of at most 31 days" in refusal(bench_for({"datasets/sales/max_days": 31}).review, SALES)


def test_a_dataset_takes_its_tables_time_and_limit(bench_for):
    bench = bench_for(
        {
            "tables/specs.sales/time": "at_utc",
            "tables/specs.sales/max_days": 31,
            "datasets/sales/time": None,
            "datasets/people": None,
        }
    )
    assert bench.findings == []
    assert bench.rows(SALES | between("2018-10-15", "2018-11-14")) != [(0,)]
    assert "a change of the clocks" in refusal(bench.review, SALES | between("2018-10-15", "2018-11-15"))
    assert "[spec] timeRange: It may span at most 31 days." in refusal(bench.review, SALES | {"timeRange": "last_year"})


def test_a_date_column_takes_only_whole_days(bench_for):
    bench = bench_for({"datasets/sales": sales_dataset("on_day")})
    assert bench.rows(SALES | between("2018-07-01T04:00:00Z")) == bench.rows(SALES | between("2018-07-01"))
    assert "whole days in America/New_York" in refusal(bench.review, SALES | between("2018-07-01T00:00:00Z"))


@pytest.mark.parametrize(
    ("time", "index"),
    [("at_utc", "by_utc"), ("at_berlin", "by_berlin"), ("at_stamp", "by_stamp"), ("on_day", "by_day")],
)
def test_the_range_is_read_by_the_time_columns_index(bench_for, time, index):
    bench = bench_for({"datasets/sales": sales_dataset(time)}, vetted=False)
    spec = {"dataset": "sales", "metrics": ["sales", "usd"], "dimensions": ["region", "category"], "grain": "week"}
    checked = bench.review(spec | between("2018-11-03", "2018-11-06"))
    with bench.connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN FORMAT=TRADITIONAL {checked.sql}")
        steps = {(row[4], row[6]) for row in cursor.fetchall()}
    assert ("range", index) in steps
    assert "CONVERT_TZ" not in checked.sql


def test_a_timestamps_range_may_lie_beyond_what_it_can_hold(bench_for):
    bench = bench_for({"datasets/sales": sales_dataset("at_stamp")}, vetted=False)
    assert bench.rows(SALES | between("1900-01-01", "2999-01-01")) == bench.rows(
        SALES | between("2017-01-01", "2020-01-01")
    )


@pytest.mark.parametrize(("time", "zone"), [("at_utc", "-03:00"), ("at_stamp", "+00:00")])
def test_nothing_that_the_session_set_reaches_a_spec(bench_for, sales_schema, time, zone):
    elsewhere = msgspec.structs.replace(sales_schema, variables={**sales_schema.variables, "time_zone": "-03:00"})
    bench = bench_for({"datasets/sales": sales_dataset(time)}, elsewhere, vetted=False)
    session = Settings("specs", "latin1", "latin1", "latin1_bin", "+09:00", "ANSI_QUOTES", select_limit=1)
    compiled = compile_spec(decode_spec(SALES), bench.catalog, SpecCaller(ANA, session), NOW)
    assert compiled.caller.settings == Settings(results_charset="latin1", time_zone=zone)


def test_a_filter_across_a_join_to_many_counts_each_row_once(bench):
    buyers = {row["customer_id"] for row in ROWS["sales"] if row["tenant_id"] == "acme" and row["status"] == "paid"}
    salaries = [row["salary"] for row in ROWS["customers"] if row["tenant_id"] == "acme" and row["id"] in buyers]
    assert bench.rows(PEOPLE | only("status", "eq", "paid")) == [(sum(salaries),)]
    assert "one-to-many join from customers to sales" in refusal(bench.review, PEOPLE | {"dimensions": ["status"]})


def test_restricted_columns_keep_their_limits(bench):
    one_person = PEOPLE | only("phone", "eq", "p-3")
    assert bench.rows(one_person | {"metrics": ["payroll", "people", "golden"]})[0][:2] == (None, 1)
    assert "fewer than 5 rows" in bench.review(one_person).shape.notices[0]
    assert (
        bench.rows(one_person | {"filters": [*one_person["filters"], {"field": "payroll", "op": "gt", "value": 0}]})
        == []
    )
    assert len(bench.rows(PEOPLE | {"metrics": ["golden_payroll", "golden"]})) == 1
    assert "golden_payroll reads a restricted column" in refusal(
        bench.review, PEOPLE | {"metrics": ["golden_payroll", "people"]}
    )


def test_a_filter_on_a_metric_drops_groups(bench):
    spec = SALES | {"dimensions": ["channel"]}
    every = bench.rows(spec)
    assert 0 < len(large := [row for row in every if row[1] >= 55]) < len(every)
    assert bench.rows(spec | only("sales", "gte", 55)) == large


def test_a_groups_value_as_a_filter_gives_that_groups_total(bench):
    groups = dict(bench.rows(SALES | {"dimensions": ["rush"]}))
    for number in (0, 1, 2):
        assert bench.rows(SALES | only("rush", "eq", number)) == [(groups[number],)]
    assert bench.rows(SALES | only("rush", "eq", True)) == [(groups[1] + groups[2],)]


def test_an_average_has_all_the_places_that_are_asked_for(bench_for):
    metrics = {
        "mean": metric("avg", "salary", where="id <= 6", decimals=9, roles=["analyst"]),
        "first": metric("count", where="id <= 6"),
        "inverse": metric("ratio", numerator="first", denominator="mean", decimals=9, roles=["analyst"]),
    }
    bench = bench_for({f"datasets/people/metrics/{id_}": entry for id_, entry in metrics.items()})
    salaries = [row["salary"] for row in ROWS["customers"] if row["tenant_id"] == "acme" and row["id"] <= 6]
    mean = Decimal(sum(salaries)) / len(salaries)
    assert round(mean, 9) != round(mean, 8)
    spec = PEOPLE | {"metrics": ["mean", "inverse"]}
    assert bench.rows(spec) == [(round(mean, 9), round(len(salaries) / mean, 9))]
    assert bench.rows(spec | only("phone", "eq", "p-3")) == [(None, None)]


def test_a_ratio_is_as_closed_as_its_parts_unless_it_says_otherwise(bench_for):
    per_head = metric("ratio", numerator="payroll", denominator="people")
    opened = per_head | {"roles": ["analyst", "agent"], "sensitivity": "public"}
    bench = bench_for({"datasets/people/metrics/per_head": per_head, "datasets/people/metrics/opened": opened})
    assert bench.compile(PEOPLE | {"metrics": ["per_head"]}).meta.sensitivity == "confidential"
    assert '"per_head" is not a metric' in refusal(bench.review, PEOPLE | {"metrics": ["per_head"]}, BOT)
    assert bench.compile(PEOPLE | {"metrics": ["opened"]}, BOT).meta.sensitivity == "internal"


def test_a_condition_may_name_the_callers_values(bench_for):
    bench = bench_for({"datasets/people/where": "region_id = :region", "users/ana/attributes": {"region": 1}})
    wanted = sum(row["tenant_id"] == "acme" and row["region_id"] == 1 for row in ROWS["customers"])
    spec = PEOPLE | {"metrics": ["people"]}
    assert bench.findings == []
    assert bench.rows(spec, Principal("ana", "analyst", ("acme",), (("region", 1),))) == [(wanted,)]
    assert refusal(bench.review, spec).startswith("[access]")


def test_ids_stay_names(bench_for):
    odd = "a` FROM x --"
    bench = bench_for(
        {f"datasets/people/metrics/{odd}": metric("count"), "datasets/people/metrics/salary": metric("count")}
    )
    spec = {"dataset": "people", "metrics": [odd, "salary"], "orderBy": [{"metric": odd}], **only("salary", "gt", 1)}
    assert [column.label for column in bench.review(spec).shape.columns] == [odd, "salary"]
    assert bench.rows(spec) == [(20, 20)]


def test_only_specs_pass_a_role_without_sql(bench):
    compiled = bench.compile(SALES, BOT)
    assert bench.rows(SALES, BOT) == bench.rows(SALES)
    with pytest.raises(Refusal, match=r"CALL sqlweir\.query"):
        bench.reviewer.review(compiled.sql, compiled.caller)


@pytest.mark.parametrize(
    ("asked", "limit", "capped"),
    [(None, 5, True), (3, 3, False), (3.0, 3, False), (1e300, 5, True), (5, 5, False), (10**30, 5, True)],
)
def test_one_row_more_than_the_limit_is_asked_for(bench, asked, limit, capped):
    spec = SALES | {"dimensions": ["channel"], "limit": asked}
    compiled = bench.compile(spec, BOT)
    assert (compiled.limit, compiled.capped, len(bench.rows(spec, BOT))) == (limit, capped, limit + 1)


def test_a_missing_rate_gives_no_total(bench):
    spec = SALES | {"metrics": ["usd_at_end"], "dimensions": ["currency"]} | between("2018-01-01", "2018-07-02")
    assert rows(bench.connection, "SELECT COUNT(*) FROM specs.rates WHERE day = '2018-07-01'") == [(1,)]
    assert [(currency, total is None) for currency, total in bench.rows(spec)] == [
        ("EUR", False),
        ("JPY", True),
        ("USD", False),
    ]
    assert bench.rows(spec | {"dimensions": []}) == [(None,)]


def test_the_currency_of_the_rows_wins_over_a_declared_unit(bench_for):
    bench = bench_for({"datasets/sales/metrics/revenue/unit": "USD"}, vetted=False)
    spec = SALES | {"metrics": ["revenue"]}
    assert bench.compile(spec | only("currency", "eq", "JPY")).meta.metrics["revenue"].unit == "JPY"
    assert bench.compile(spec | {"dimensions": ["currency"]}).meta.metrics["revenue"].unit is None


@pytest.mark.parametrize("start", ["00:30:00Z", "00:59:59.5Z", "01:00:00Z", "01:30:00Z", "02:00:00Z"])
def test_a_stored_time_that_the_clocks_show_twice_is_the_first(bench_for, start):
    bench = bench_for({"datasets/sales": sales_dataset("at_berlin", "+00:00")}, vetted=False)
    bound = {"00:30:00Z": "02:30:00", "00:59:59.5Z": "02:59:59.500000"}.get(start, "03:00:00")
    assert f">= '2018-10-28 {bound}'" in bench.compile(SALES | between(f"2018-10-28T{start}", "2018-11-01")).sql


@pytest.mark.parametrize("start", ["2018-09-01T08:00:00+0800", "2018-09-01T00:00:00.0000000Z", "2018-08-31 20:30-0330"])
def test_an_instant_is_read_as_common_libraries_write_it(bench, start):
    written, usual = (bench.compile(SALES | between(each, "2018-11-01")) for each in (start, "2018-09-01T00:00:00Z"))
    assert written.sql == usual.sql


@pytest.mark.parametrize("on", ["2018-01-01", "row_date", "range_end"])
def test_rates_of_a_tenants_own_into_one_of_several_currencies(mysql, root, bench_for, on):
    script = """CREATE TABLE fx (tenant_id VARCHAR(20), base CHAR(3), quote CHAR(3), day DATE, rate DECIMAL(6, 3), PRIMARY KEY (tenant_id, base, quote, day));
    INSERT INTO fx VALUES ('acme', 'EUR', 'GBP', '2018-01-01', 2), ('acme', 'EUR', 'USD', '2018-01-01', 3), ('globex', 'EUR', 'GBP', '2018-01-01', 5)"""
    load(mysql, script, "specs_fx")
    convert = {
        "to": "GBP",
        "rates": "specs_fx.fx",
        "from_column": "base",
        "to_column": "quote",
        "date_column": "day",
        "rate_column": "rate",
    }
    pounds = metric("sum", "amount", where="currency = 'EUR' AND status = 'paid'", roles=["analyst"])
    edits = {
        "tables/specs_fx.fx": {"tenant": "tenant_id"},
        "roles/analyst/tables/specs_fx.fx": {"public": ["base", "quote", "day", "rate"]},
        "datasets/sales/metrics/pounds": pounds | {"convert": convert | {"on": on, "round": "total", "decimals": 2}},
    }
    bench = bench_for(edits, read_schema(root, ["specs", "specs_fx"]))
    spec = SALES | {"metrics": ["euros", "pounds"]} | between("2018-01-01", "2018-01-02")
    assert bench.findings == []
    for tenant, rate in (("acme", 2), ("globex", 5)):
        ((euros, converted),) = bench.rows(spec, Principal("ana", "analyst", (tenant,)))
        assert converted == euros * rate
    assert "Converting to GBP needs a join" in refusal(
        bench.review, spec, Principal("duo", "analyst", ("acme", "globex"))
    )


def test_a_join_by_a_value_that_is_no_key_stays_within_each_tenant(mysql, root, bench_for):
    script = """CREATE TABLE labels (tenant_id VARCHAR(20), channel VARCHAR(20), label VARCHAR(20));
    INSERT INTO labels VALUES ('acme', 'web', 'ours'), ('globex', 'web', 'theirs'), (NULL, 'web', 'common')"""
    load(mysql, script, "specs_labels")
    edits = {
        "tables/specs_labels.labels": {"tenant": "tenant_id", "null_tenant": "shared"},
        "roles/analyst/tables/specs_labels.labels": {"public": ["channel", "label"]},
        "roles/staff/tables/specs_labels.labels": {"public": ["tenant_id", "channel", "label"]},
        "joins": [{"from": "specs.sales(channel)", "to": "specs_labels.labels(channel)"}],
        "datasets/sales/dimensions/label": {"column": "specs_labels.labels.label"},
    }
    bench = bench_for(edits, read_schema(root, ["specs", "specs_labels"]))
    assert bench.findings == []
    spec = SALES | {"dimensions": ["label"]}
    acme, globex = (dict(bench.rows(spec, Principal("ana", "analyst", (tenant,)))) for tenant in ("acme", "globex"))
    everyone = dict(bench.rows(spec, Principal("boss", "staff")))
    assert (everyone["ours"], everyone["theirs"]) == (acme["ours"], globex["theirs"])
    assert everyone["common"] >= acme["common"] + globex["common"] == acme["ours"] + globex["theirs"]
    assert "within one tenant" in refusal(bench.review, spec, Principal("duo", "analyst", ("acme", "globex")))


def test_a_year_has_four_digits(mysql, root, bench_for):
    load(mysql, "CREATE TABLE cars (built YEAR); INSERT INTO cars VALUES (2026)", "specs_cars")
    cars = {
        "table": "specs_cars.cars",
        "roles": ["analyst"],
        "dimensions": ["built"],
        "metrics": {"n": metric("count")},
    }
    edits = {
        "tables/specs_cars.cars": {"shared": True},
        "roles/analyst/tables/specs_cars.cars": {"public": ["built"]},
        "datasets/cars": cars,
    }
    bench, spec = bench_for(edits, read_schema(root, ["specs", "specs_cars"])), {"dataset": "cars", "metrics": ["n"]}
    assert bench.rows(spec | only("built", "in", [2026, 2005])) == [(1,)]
    assert "four digits" in refusal(bench.review, spec | only("built", "in", [26, 5]))


def test_meta_says_what_the_numbers_mean(bench_for):
    bench = bench_for(
        {
            "datasets/sales/freshness_seconds": 60,
            "datasets/sales/version": 2,
            "datasets/sales/dimensions/tag/sensitivity": "restricted",
        }
    )
    spec = {
        "dataset": "sales",
        "metrics": ["revenue", "euros", "usd_at_end", "sales", "paid_share"],
        "dimensions": ["currency", "tag"],
    }
    compiled = bench.compile(spec | {"grain": "month", "limit": 7} | between("2018-12-15", "2019-02-01"))
    assert json.loads(msgspec.json.encode(compiled.meta)) == {
        "dataset": "sales",
        "version": 2,
        "metrics": {
            "revenue": {"version": 3, "description": "The sum.", "unit_dimension": "currency"},
            "euros": {"version": 1, "description": "The sum.", "unit": "EUR"},
            "usd_at_end": {"version": 1, "description": "The sum.", "unit": "USD"},
            "sales": {"version": 1, "description": "The count.", "unit": "sales"},
            "paid_share": {"version": 1, "description": "The ratio."},
        },
        "time_range": {
            "start": "2018-12-15T00:00:00-05:00",
            "end_exclusive": "2019-02-01T00:00:00-05:00",
            "timezone": "America/New_York",
            "grain": "month",
        },
        "sensitivity": "restricted",
        "freshness_seconds": 60,
        "caveats": [
            "revenue: Before fees.",
            "usd_at_end: Converted to USD at the rates of 2019-01-15, rounding the result to 2 places. It is NULL where an amount has no rate.",
            "A row of sales counts in full under each tag that it has, so the groups do not add up to the total.",
            "The range has not ended yet, so its figures can still change.",
            "The range covers only a part of its first month.",
        ],
    }
    assert compiled.notices(True)[0] == "Truncated: there are more rows than the limit of 7."
    assert compiled.notices(True)[1:] == compiled.notices(False)
    assert "revenue, version 3, in each row's currency: The sum." in compiled.notices(False)
