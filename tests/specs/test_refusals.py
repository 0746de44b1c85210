"""What a spec may not say, and how it is told."""

import json
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.spec import compile_spec, decode_spec
from sqlweir_policy.spec.compile import SpecCaller
from tests.specs.conftest import ANA, NOW

SALES = {"dataset": "sales", "metrics": ["sales"]}
BOT = Principal("bot", "agent", ("acme",))


def refusal(call, *arguments):
    with pytest.raises(Refusal) as raised:
        call(*arguments)
    return str(raised.value)


def only(field, op, *value):
    return {"filters": [{"field": field, "op": op, **dict(zip(["value"], value, strict=False))}]}


def between(start, end="2018-10-01"):
    return {"timeRange": {"start": start, "endExclusive": end}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"dataset": "sale"},
            'dataset: "sale" is not one of your datasets. Did you mean "sales"? Allowed: sales, people.',
        ),
        ({"dataset": None}, "dataset: It is missing."),
        ({"tenant": "globex"}, 'spec: "tenant" is not one of its keys. Your tenant comes from your login'),
        ({"time_range": "today"}, 'Did you mean "timeRange"? Allowed: dataset, metrics, dimensions, timeRange, grain'),
        ({"metrics": []}, "metrics: Name at least one metric of sales. Allowed: sales, paid_sales"),
        ({"metrics": "sales"}, 'metrics: It must be a list in [ ], not "sales".'),
        ({"metrics": ["sales", "sales"]}, 'metrics[1]: "sales" is named twice.'),
        ({"metrics": ["sales"] * 51}, "metrics: It has 51 items, and may have 50."),
        ({"dimensions": ["(SELECT 1)"]}, "is not a dimension of sales to group by. Allowed: status, channel"),
        ({"dimensions": [1]}, "dimensions[0]: It must be a string, not 1."),
        ({"grain": "hour"}, "Allowed: day, week, month, quarter, year."),
        ({"grain": "day"}, 'timeRange: This needs a range, such as "last_month"'),
        ({"grain": "year", **between("1900-01-01")}, "it may span at most 100 years"),
        ({"metrics": ["usd"]}, "timeRange: This needs a range"),
        ({"limit": 0}, "limit: It must be a whole number from 1, not 0."),
        ({"limit": "5"}, 'not "5".'),
        ({"limit": 2.5}, "not 2.5."),
        ({"limit": True}, "not true."),
        (
            {"orderBy": [{"metric": "revenue"}]},
            'orderBy[0].metric: "revenue" is not among this spec\'s metrics. Allowed: sales.',
        ),
        ({"orderBy": [{"dimension": "sales"}]}, "Allowed: none."),
        (
            {"orderBy": [{"metric": "sales", "dimension": "status"}]},
            "orderBy[0]: Give exactly one of metric and dimension.",
        ),
        ({"orderBy": [{"metric": "sales", "direction": "DESC; DO 1"}]}, "Allowed: ASC, DESC."),
        (between("01/09/2018"), 'timeRange.start: "01/09/2018" could mean more than one time'),
        (between("2018-09-01T00:00:00"), "could mean more than one time"),
        (between("20180901"), "could mean more than one time"),
        (between("٢٠١٨-٠٩-٠١"), "could mean more than one time"),
        (between("2018-02-30"), 'The calendar has no "2018-02-30".'),
        (between("0001-01-01T00:00:00+14:00"), "Its year must be from 1900 to 2999."),
        (between("2018-10-01"), "endExclusive must be later than start."),
        ({"timeRange": {"start": "2018-09-01"}}, "timeRange.endExclusive: It is missing."),
        ({"timeRange": {"start": "2018-09-01", "end": "2018-09-30"}}, "Allowed: start, endExclusive."),
        ({"timeRange": "recently"}, "Allowed: today, yesterday, this_week, last_week"),
        ({"timeRange": ""}, "is not a range"),
        ({"timeRange": "last_9999_years"}, "It must start in 1900 or later."),
        ({"dataset": "people", "metrics": ["people"], "timeRange": "today"}, "timeRange: people has no time."),
        ({"dataset": "people", "metrics": ["people"], "dimensions": ["phone"]}, "to group by. Allowed: tier, status."),
        (only("tenant_id", "eq", "globex"), "Your tenant comes from your login"),
        (only("at_utc", "gt", "2018-01-01"), "(times go in timeRange)"),
        (only("status", "=", "paid"), 'filters[0].op: "=" is not known. Allowed: eq, ne, in'),
        (only("status", "gt", "paid"), "is not an op for status, of type text. Allowed: eq, ne, in, not_in, contains"),
        (only("status", "eq", 0), "filters[0].value: status takes a string; not 0."),
        (only("status", "eq", None), "use the op is_null"),
        (only("status", "eq", ["paid"]), "For several, use the op in."),
        (only("status", "in", "paid"), "It must be a list"),
        (only("status", "in", []), "in takes at least one value."),
        (only("status", "in", ["a"] * 1001), "It has 1,001 items, and may have 1,000."),
        (only("status", "is_null", True), "is_null takes no value."),
        (only("status", "eq", "\ud800"), "not valid Unicode"),
        (only("tier", "eq", "Gold"), 'Did you mean "gold"? Allowed: gold, o\'dd, plain.'),
        (only("tier", "in", ["gold", 1]), "1 is not a value of tier."),
        (only("quantity", "eq", "2"), 'quantity takes a whole number, without quotes; not "2".'),
        (only("quantity", "eq", 2.5), "not 2.5."),
        (only("quantity", "eq", True), "not true."),
        (only("weight", "lt", "1 OR 1"), "weight takes a number"),
        (only("weight", "lt", 1e300), "weight takes a number"),
        (only("weight", "lt", float("nan")), "It must be one string, number or boolean"),
        (only("rush", "eq", "yes"), "rush takes true or false"),
    ],
)
def test_the_field_and_what_it_may_hold_are_named(bench, change, message):
    said = refusal(bench.review, SALES | change)
    assert said.startswith("[spec] ")
    assert message in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{'dataset': 'sales'}", "Put keys and text in double quotes."),
        ("[]", "It must be an object with keys among dataset"),
        ('{"filters": [], "filters": []}', 'The key "filters" is given twice.'),
        ("[" * 100_000, "without deep nesting"),
        ('{"limit": ' + "9" * 5000 + "}", "enormous numbers"),
        ('{"limit": 1e99999999999999999999}', "enormous numbers"),
        (b'{"dataset": "\xff"}', "UTF-8"),
        (" " * 300_000, "over 262,144 characters"),
    ],
    ids=range(8),
)
def test_text_that_is_no_spec(text, message):
    assert message in refusal(decode_spec, text)


def test_every_form_of_one_spec_decodes_alike():
    written = (
        SALES | only("weight", "IN", [0.1, 2]) | {"orderBy": [{"metric": "sales", "direction": "desc"}], "grain": None}
    )
    spec = decode_spec(written)
    assert (spec.filters[0].op, spec.filters[0].value, spec.order_by[0].direction) == (
        "in",
        (Decimal("0.1"), 2),
        "DESC",
    )
    assert decode_spec(json.dumps(written)) == decode_spec(json.dumps(written).encode("utf-8-sig")) == spec


def test_an_encoded_spec_compiles_to_the_same_sql(bench):
    written = SALES | only("weight", "in", [0.1, 2]) | between("2018-09-01")
    assert bench.compile(json.loads(msgspec.json.encode(decode_spec(written)))).sql == bench.compile(written).sql


def test_a_hidden_term_reads_like_one_that_does_not_exist(bench, bench_for):
    bare = bench_for(
        {f"datasets/people/{term}": None for term in ("metrics/payroll", "metrics/golden_payroll", "dimensions/phone")}
    )
    people = {"dataset": "people", "metrics": ["people"]}
    for change in ({"metrics": ["payroll"]}, {"metrics": ["payrol"]}, only("phone", "eq", "p-1")):
        assert refusal(bench.review, people | change, BOT) == refusal(bare.review, people | change, BOT)
    outsider = Principal("out", "outsider", ("acme",))
    assert (
        refusal(bench.review, SALES, outsider) == '[spec] dataset: "sales" is not one of your datasets. Allowed: none.'
    )
    assert refusal(bench.review, SALES, Principal("old", "gone", ("acme",))).startswith("[access]")


@pytest.mark.parametrize(
    "change", [{}, {"dimensions": ["region"]}, only("currency", "in", ["EUR", "USD"]), only("currency", "ne", "EUR")]
)
@pytest.mark.parametrize("metric", ["revenue", "web_basket"])
def test_currencies_are_never_mixed(bench, metric, change):
    assert refusal(bench.review, SALES | {"metrics": [metric]} | change) == (
        f"[units] metrics: {metric} would add up amounts in different units. "
        "To keep them apart, add currency to dimensions, or filter currency with eq."
    )


def test_a_join_within_one_tenant_is_refused_to_a_caller_of_two(bench):
    both = Principal("duo", "analyst", ("acme", "globex"))
    assert bench.rows(SALES, both) == bench.rows(SALES, Principal("boss", "staff"))
    for change in ({"dimensions": ["tier"]}, only("category", "eq", "books")):
        assert "holds only within one tenant" in refusal(bench.review, SALES | change, both)


def test_a_dimension_of_tenants_offers_only_the_callers_own(bench_for):
    columns = ["tenant_id", "tier"]
    dataset = {
        "table": "specs.customers",
        "roles": ["owner"],
        "dimensions": columns,
        "metrics": {"n": {"description": "All.", "aggregate": "count"}},
    }
    bench = bench_for({"datasets": {"people": dataset}, "roles/owner/tables/specs.customers/public": columns})
    spec, owner = {"dataset": "people", "metrics": ["n"]}, Principal("own", "owner", ("acme",))
    assert bench.rows(spec | only("tenant_id", "eq", "acme"), owner) == [(20,)]
    assert refusal(bench.review, spec | only("tenant_id", "eq", "globex"), owner).endswith("Allowed: acme.")


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["sales", "eq", "in", "day", "weight", "2018-01-01"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["field", "op", "value", "metric", "start", "endExclusive"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=300)
@given(
    st.sampled_from(["dataset", "metrics", "dimensions", "timeRange", "grain", "filters", "orderBy", "limit"]),
    st.sampled_from(["status", "weight", "quantity", "rush", "tier", "sales"]),
    JSON,
)
def test_any_json_is_compiled_or_refused(bench, key, field, value):
    for change in ({key: value}, only(field, "eq", value), only(field, "in", value)):
        try:
            compiled = compile_spec(decode_spec(SALES | change), bench.catalog, SpecCaller(ANA), NOW)
        except Refusal as refused:
            assert str(refused).encode().startswith(b"[spec] ")
        else:
            assert "specs.sales" in bench.reviewer.review(compiled.sql, compiled.caller, compiled=True).shape.tables
