"""Datasets in the policy file: their faults, and what a change to them exposes."""

import json
import re
import tomllib
from pathlib import Path

import jsonschema
import msgspec
import pytest

from sqlweir_policy.authoring.changes import exposures
from sqlweir_policy.authoring.replay import Replay
from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.cli.main import main
from sqlweir_proxy.demo.shop import load_shop
from sqlweir_proxy.upstream.introspect import read_schema
from tests.specs.test_refusals import SALES, refusal
from tests.specs.world import converted, metric, policy
from tests.support.database import create_reader, load
from tests.support.proxy import write_config
from tests.support.shop import shop_config

S, P = "datasets/sales", "datasets/people"
CONVERT = f"{S}/metrics/usd/convert"


@pytest.mark.parametrize(
    ("edits", "start", "fix"),
    [
        ({f"{P}/table": "specs.customer"}, "fault: datasets.people.table:", 'Did you mean "specs.customers"?'),
        ({f"{P}/table": None}, "fault: datasets.people.table:", "This key is missing."),
        ({f"{P}/roles": ["analyst", "agnet"]}, "fault: datasets.people.roles:", 'Did you mean "agent"?'),
        ({f"{S}/roles": None}, "fault: datasets.sales.roles:", "List the roles"),
        ({f"{P}/metrics": {}}, "fault: datasets.people.metrics:", "Define at least one."),
        ({f"{P}/metric": {}}, "fault: datasets.people.metric:", 'Did you mean "metrics"?'),
        ({f"{P}/sensitivity": "high"}, "fault: datasets.people.sensitivity:", '"public" or "internal"'),
        ({f"{P}/max_days": 3}, "fault: datasets.people.time:", "that max_days is about"),
        ({f"{P}/where": "tier ="}, "fault: datasets.people.where:", "cannot be read"),
        ({f"{P}/where": "id IN (SELECT 1)"}, "fault: datasets.people.where:", "without a subquery"),
        ({f"{P}/where": "TRUE) OR (TRUE"}, "fault: datasets.people.where:", "cannot be read"),
        ({f"{P}/where": "teir = 'gold'"}, "drift: datasets.people.where:", "Did you mean tier?"),
        ({f"{S}/time": "status"}, "fault: datasets.sales.time:", "Name a DATE, DATETIME or TIMESTAMP"),
        ({f"{S}/time": "at_utx"}, "drift: datasets.sales.time:", 'Did you mean "at_utc"?'),
        ({f"{S}/time": "on_day"}, "fault: datasets.sales.stored_timezone:", "A DATE cannot be moved"),
        ({f"{S}/stored_timezone": None}, "fault: datasets.sales.stored_timezone:", "A DATETIME has no zone."),
        (
            {f"{S}/business_timezone": "europe/paris"},
            "fault: datasets.sales.business_timezone:",
            'Did you mean "Europe/Paris"?',
        ),
        ({f"{S}/business_timezone": "+8"}, "fault: datasets.sales.business_timezone:", '"+08:00"'),
        ({f"{S}/default_range": "last_mnth"}, "fault: datasets.sales.default_range:", 'Did you mean "last_month"?'),
        (
            {f"{S}/default_range": "last_year", f"{S}/max_days": 365},
            "fault: datasets.sales.default_range:",
            "at most 365 days",
        ),
        ({f"{P}/dimensions": ["tier", "teir"]}, "drift: datasets.people.dimensions[2]:", 'Did you mean "tier"?'),
        (
            {f"{P}/dimensions": ["id", "specs.regions.id"]},
            "fault: datasets.people.dimensions[2]:",
            'Another dimension has the id "id".',
        ),
        (
            {f"{S}/dimensions/period": {"column": "status"}},
            "fault: datasets.sales.dimensions.period:",
            "A grain's column",
        ),
        ({f"{S}/dimensions/at_utc": {}}, "fault: datasets.sales.dimensions.at_utc:", "Make it a dataset's time."),
        ({f"{S}/dimensions/status/values": [1]}, "fault: datasets.sales.dimensions.status.values:", "in quotes"),
        (
            {f"{P}/dimensions/tier/values": ["silver"]},
            "warning: datasets.people.dimensions.tier.values:",
            'cannot hold "silver"',
        ),
        ({f"{P}/dimensions/tier/uses": []}, "fault: datasets.people.dimensions.tier.uses:", "or both"),
        (
            {f"{P}/dimensions/tier/roles": ["staff"]},
            "fault: datasets.people.dimensions.tier.roles:",
            "among the dataset's roles",
        ),
        (
            {f"{S}/dimensions/tier/via": ["status"]},
            "fault: datasets.sales.dimensions.tier.via:",
            "do not lead from specs.sales to specs.customers",
        ),
        (
            {
                "datasets": {
                    "d": {
                        "table": "specs.rates",
                        "roles": ["analyst"],
                        "dimensions": ["specs.regions.name"],
                        "metrics": {"n": metric("count")},
                    }
                }
            },
            "fault: datasets.d.dimensions[1]:",
            "Add one under [[joins]].",
        ),
        (
            {
                f"{P}/dimensions/r": {"column": "specs.regions.name"},
                f"{S}/dimensions/region": None,
                "joins": [{"from": "specs.customers(mentor_id)", "to": "specs.regions(id)"}],
            },
            "fault: datasets.people.dimensions.r:",
            'via = ["specs.customers.region_id"] or via = ["specs.customers.mentor_id"]',
        ),
        (
            {f"{P}/metrics/people/description": None},
            "fault: datasets.people.metrics.people.description:",
            "Say what the metric counts",
        ),
        (
            {f"{P}/metrics/people/aggregate": "median"},
            "fault: datasets.people.metrics.people.aggregate:",
            '"count_distinct"',
        ),
        ({f"{P}/metrics/people/aggregate": "sum"}, "fault: datasets.people.metrics.people.column:", "Name the column"),
        (
            {f"{P}/metrics/people/decimals": 2},
            "fault: datasets.people.metrics.people.decimals:",
            'beside aggregate = "count"',
        ),
        ({f"{P}/metrics/tier": metric("count")}, "fault: datasets.people.metrics.tier:", "has this id"),
        ({f"{P}/metrics/m": metric("sum", "tier")}, "fault: datasets.people.metrics.m.column:", "Name a number"),
        (
            {f"{P}/metrics/m": metric("sum", "specs.sales.amount")},
            "fault: datasets.people.metrics.m.column:",
            "a dataset on specs.sales",
        ),
        (
            {f"{S}/metrics/paid_share/numerator": "web_basket"},
            "fault: datasets.sales.metrics.paid_share.numerator:",
            "no ratio itself",
        ),
        (
            {f"{S}/metrics/paid_share/denominator": None},
            "fault: datasets.sales.metrics.paid_share.denominator:",
            "Choose from: sales",
        ),
        (
            {f"{CONVERT}/on": "31/12/2018"},
            "fault: datasets.sales.metrics.usd.convert.on:",
            '"row_date", "range_end" or a date',
        ),
        ({f"{CONVERT}/round": None}, "fault: datasets.sales.metrics.usd.convert.round:", '"row" or "total"'),
        (
            {f"{CONVERT}/rate_column": "day"},
            "fault: datasets.sales.metrics.usd.convert.rate_column:",
            "the number to multiply by",
        ),
        (
            {f"{CONVERT}/date_column": "usd"},
            "fault: datasets.sales.metrics.usd.convert.date_column:",
            "Name a DATE column.",
        ),
        (
            {
                CONVERT: converted("sum", "row_date", "row")["convert"]
                | {"rates": "specs.sales", "date_column": "on_day", "rate_column": "weight"}
            },
            "fault: datasets.sales.metrics.usd.convert.rates:",
            "two rates for one day",
        ),
        (
            {f"{S}/metrics/usd/column": "weight"},
            "fault: datasets.sales.metrics.usd.convert:",
            'Add units = { weight = "CURRENCY_COLUMN" }',
        ),
        (
            {f"{P}/dimensions/secret": {"uses": ["group"], "roles": ["agent"]}},
            "fault: datasets.people.dimensions.secret: The role agent cannot run this.",
            "hidden from the role",
        ),
        (
            {f"{P}/dimensions/phone/uses": None},
            "fault: datasets.people.dimensions.phone: The role analyst cannot run this.",
            'uses = ["filter"]',
        ),
        (
            {f"{P}/metrics/m": metric("count_distinct", "phone", roles=["agent"])},
            "fault: datasets.people.metrics.m: The role agent",
            "Grant the use, or leave the role out",
        ),
        (
            {f"{P}/metrics/m": metric("ratio", numerator="golden_payroll", denominator="payroll", roles=["agent"])},
            "fault: datasets.people.metrics.m: The role agent",
            "the same where",
        ),
        (
            {f"{S}/dimensions/currency/roles": ["analyst", "staff"], f"{S}/metrics/web_basket": None},
            "fault: datasets.sales.metrics.revenue: The role agent",
            "Make the column with the unit a dimension",
        ),
        (
            {"roles/agent/hide": ["specs.sales.is_test"]},
            "fault: datasets.sales.roles: The role agent cannot run this.",
            "is_test",
        ),
        (
            {"roles/agent/hide": ["specs.regions"]},
            "fault: datasets.sales.dimensions.region: The role agent",
            "specs.regions",
        ),
        (
            {"roles/outsider/all_tenants": True, f"{P}/roles": ["analyst", "outsider"]},
            "fault: datasets.people.dimensions.status: The role outsider",
            "Grant the role both tenant columns",
        ),
        (
            {f"{P}/metrics": {"m": metric("count", roles=["analyst"])}},
            "warning: datasets.people.roles:",
            "No metric is open to agent",
        ),
    ],
)
def test_a_fault_has_its_key_and_its_fix(bench_for, edits, start, fix):
    unedited = {
        name: None for name in (S, P) if not any(path.startswith((name, "datasets", "roles")) for path in edits)
    }
    (finding,) = bench_for(unedited | edits).findings
    assert finding.startswith(start)
    assert fix in finding


def test_a_role_without_users_is_tried_too(bench_for):
    (finding,) = bench_for(
        {S: None, "roles/outsider/hide": ["specs.customers"], f"{P}/roles": ["analyst", "outsider"]}
    ).findings
    assert finding.startswith("fault: datasets.people.roles: The role outsider cannot run this.")


@pytest.mark.parametrize(
    ("time", "where", "is_fault"),
    [
        ("at_stamp", "at_berlin < NOW()", True),
        ("at_stamp", "rush OR on_day = CURRENT_DATE", True),
        ("at_stamp", "at_stamp < NOW() AND on_day IS NOT NULL", False),
        ("at_stamp", "at_berlin < CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', '-03:00')", False),
        ("at_utc", "at_berlin < NOW()", False),
    ],
)
def test_a_where_never_takes_utc_for_the_servers_clock(bench_for, sales_schema, time, where, is_fault):
    elsewhere = msgspec.structs.replace(sales_schema, variables={**sales_schema.variables, "time_zone": "-03:00"})
    edits = {f"{S}/time": time, f"{S}/dimensions": [], f"{S}/metrics": {"late": metric("count", where=where)}}
    findings = bench_for(edits, elsewhere).findings
    assert bool(findings) == is_fault
    assert all("sales.metrics.late:" in each and "Write UTC_TIMESTAMP()" in each for each in findings)


def test_a_row_rule_in_the_servers_zone_rules_out_only_a_timestamp(bench_for, sales_schema):
    elsewhere = msgspec.structs.replace(sales_schema, variables={**sales_schema.variables, "time_zone": "-03:00"})
    edits = {P: None, f"{S}/roles": ["analyst"], "tables/specs.sales/rows": "at_utc < NOW()"}
    assert bench_for(edits, elsewhere).findings == []
    (finding,) = bench_for(edits | {f"{S}/time": "at_stamp"}, elsewhere).findings
    assert finding.startswith(
        "fault: datasets.sales.roles: The role analyst cannot run this. A dataset over a TIMESTAMP"
    )


def test_a_row_rule_that_reads_text_as_a_date_goes_by_the_servers_mode(bench_for, sales_schema):
    lenient = msgspec.structs.replace(sales_schema, variables={**sales_schema.variables, "sql_mode": ""})
    edits = {P: None, f"{S}/roles": ["analyst"], "tables/specs.sales/rows": "DATE(CONCAT(at_utc)) IS NOT NULL"}
    bench = bench_for(edits, lenient)
    assert bench.findings == []
    assert not bench.compile(SALES).caller.settings.has_mode("NO_ZERO_IN_DATE")


def test_what_needs_a_lost_column_is_refused_without_naming_it(bench_for):
    bench = bench_for({f"{S}/metrics/paid_sales/where": "secrets = 1", f"{S}/metrics/priced/column": "gone"})
    assert [finding.split(":")[0] for finding in bench.findings] == ["drift", "drift"]
    assert bench.rows(SALES) != [(0,)]
    assert "is not a metric of sales" in refusal(bench.review, SALES | {"metrics": ["priced"]})
    assert (
        refusal(bench.review, SALES | {"metrics": ["paid_share"]})
        == "[spec] paid_share no longer fits the database. Ask the operator to check it."
    )


def test_a_key_under_another_collation_repeats_no_row(mysql, root, bench_for):
    script = """CREATE TABLE codes (code VARCHAR(5) COLLATE utf8mb4_0900_as_cs PRIMARY KEY, label VARCHAR(9));
    CREATE TABLE uses (id INT PRIMARY KEY, code VARCHAR(5) CHARACTER SET latin1, other INT);
    INSERT INTO codes VALUES ('1', 'one'), ('01', 'one'); INSERT INTO uses VALUES (1, '1', 1)"""
    load(mysql, script, "specs_loose")
    tables = {"specs_loose.codes": ["code", "label"], "specs_loose.uses": ["id", "code", "other"]}
    dataset = {
        "table": "specs_loose.uses",
        "roles": ["analyst"],
        "dimensions": ["specs_loose.codes.label"],
        "metrics": {"n": metric("count")},
    }
    edits = {
        "tables": {table: {"shared": True} for table in tables},
        "joins": [{"from": "specs_loose.uses(other)", "to": "specs_loose.codes(code)"}],
        "roles": {"analyst": {"tables": {table: {"public": columns} for table, columns in tables.items()}}},
        "users": {},
        "datasets": {"uses": dataset},
    }
    bench = bench_for(edits, read_schema(root, ["specs_loose"]))
    assert bench.rows({"dataset": "uses", "metrics": ["n"], "dimensions": ["label"]}) == [("one", 1)]


def test_a_change_of_a_definition_changes_the_policys_version(bench, bench_for):
    changed = bench_for(
        {f"{P}/metrics/golden/where": "tier = 'plain'", "tables/specs.regions/freshness_seconds": 5}, vetted=False
    )
    assert changed.catalog.policy_version != bench.catalog.policy_version
    assert changed.catalog.tables["specs.regions"].freshness_seconds == 5


def test_what_a_change_exposes(bench_for):
    before = bench_for({f"{S}/max_days": 31, f"{P}/dimensions/tier/uses": ["filter"]}, vetted=False)
    after = bench_for(
        {
            f"{S}/where": None,
            f"{P}/metrics/payroll/roles": None,
            f"{P}/metrics/golden/where": "tier <> 'plain'",
            f"{P}/dimensions/status/column": "specs.sales.channel",
            "datasets/places": {"table": "specs.regions", "roles": ["agent"], "metrics": {"n": metric("count")}},
        },
        vetted=False,
    )
    assert exposures(after.policy, after.catalog, after.policy, after.catalog) == {}
    assert exposures(before.policy, before.catalog, after.policy, after.catalog)["role agent"] == [
        f"rows of the dataset sales: no longer limited to ({policy()['datasets']['sales']['where']})",
        "more than 31 days of the dataset sales at once",
        "uses of the dimension people.tier: group",
        "dimension people.status: specs.sales.channel, by way of customers.id",
        "metric people.golden: now count of rows where (tier <> 'plain'); was count of rows where (tier = 'gold'); it is still version 1",
        "metric people.payroll: sum of salary",
        "dataset places, on specs.regions",
        "metric places.n: count of rows",
    ]


def test_the_manuals_examples_pass_check_and_the_editors_schema(mysql, tmp_path, capsys):
    load_shop(mysql, "specs_manual")
    load(mysql, "CREATE TABLE specs_manual.rates (currency CHAR(3), day DATE, usd DOUBLE, PRIMARY KEY (currency, day))")
    manual = (Path(__file__).parents[2] / "docs/metrics.md").read_text().replace('"shop.', '"specs_manual.')
    first, dimensions, metrics = (
        tomllib.loads(block)["datasets"]["refunds"] for block in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    )
    config = shop_config("specs_manual")
    config["tables"]["specs_manual.rates"] = {"shared": True}
    config["roles"]["analyst"]["tables"]["specs_manual.rates"] = {"public": ["currency", "day", "usd"]}
    reader = create_reader(mysql, "specs_manual")
    old = write_config(tmp_path, config | {"datasets": {"refunds": first}}, reader).rename(tmp_path / "old.toml")
    path = write_config(tmp_path, config | {"datasets": {"refunds": first | dimensions | metrics}}, reader)
    assert main(["check", "-c", str(path), "--against", str(old)]) == 0
    said = capsys.readouterr().out
    assert "1 dataset, 0 warnings" in said
    assert "metric refunds.refund_usd: sum of amount" in said
    assert "join specs_manual.refunds(currency) to specs_manual.rates(currency)" in said
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    for file in (old, path):
        jsonschema.validate(tomllib.loads(file.read_text()), schema)


def test_recorded_specs_are_judged_by_their_dataset(bench):
    replay = Replay(bench.policy, bench.catalog)
    for dataset in ("sales", "gone", None):
        record = {
            "subject": "bot",
            "verdict": "allowed",
            "fingerprint": str(dataset),
            "trace_id": "t",
            "tables": ["specs.sales"],
        }
        replay.add(json.dumps(record | {"dataset": dataset}).encode())
    assert {name: refused.why for name, refused in replay.refused["bot"].items()} == {
        "gone": "the dataset gone is not open to the role agent",
        "None": 'the role agent has sql = "none"',
    }


@pytest.mark.parametrize("tenant", ["--1", "9" * 5000], ids=["two signs", "too long"])
def test_a_tenant_that_is_no_integer_is_refused_by_a_dimension_of_integer_tenants(bench_for, tenant):
    metrics = {"n": {"description": "All.", "aggregate": "count"}}
    dataset = {"table": "specs.customers", "roles": ["owner"], "dimensions": ["id"], "metrics": metrics}
    grant = {"roles/owner/tables/specs.customers/public": ["id"]}
    bench = bench_for({"datasets": {"people": dataset}, "tables/specs.customers/tenant": "id", **grant})
    spec = {"dataset": "people", "metrics": ["n"], "filters": [{"field": "id", "op": "eq", "value": 1}]}
    with pytest.raises(Refusal, match="1 is not a value of id"):
        bench.review(spec, Principal("own", "owner", (tenant,)))
