"""Compiled specs on MySQL, against totals worked out in Python from the same rows without any of the compiler."""

import operator
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import product
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlweir_policy.principal import Principal
from tests.specs.world import AWKWARD, BERLIN, EDGES, ROWS, TENANTS, TIMES, ZONES, sales_dataset

NOW = datetime(2019, 1, 15, tzinfo=UTC)
CALLERS = [Principal("ana", "analyst", ("acme",)), Principal("gil", "analyst", ("globex",)), Principal("boss", "staff")]
GRAINS = ["day", "week", "month", "quarter", "year"]
TIERS = ["gold", "o'dd", "plain"]
RATES = {(row["currency"], row["day"]): row["usd"] for row in ROWS["rates"]}


def zone_of(name):
    return timezone(timedelta(hours=5, minutes=45)) if name == "+05:45" else ZoneInfo(name)


def matching(table, **values):
    """As an outer join gives them."""
    found = [row for row in ROWS[table] if all(row[name] == value is not None for name, value in values.items())]
    return found or [defaultdict(lambda: None)]


@cache
def joined():
    """Each sale with every combination of the dimensions' values that a plain join would give it."""
    sales = []
    for sale in ROWS["sales"]:
        tenant = sale["tenant_id"]
        (customer,) = matching("customers", tenant_id=tenant, id=sale["customer_id"])
        single = {
            **sale,
            "tier": customer["tier"],
            "region": matching("regions", id=customer["region_id"])[0]["name"],
            "mentor_tier": matching("customers", tenant_id=tenant, id=customer["mentor_id"])[0]["tier"],
        }
        items = matching("items", tenant_id=tenant, sale_id=sale["id"])
        tags = matching("tags", tenant_id=tenant, customer_id=customer["id"])
        combinations = [
            single
            | {"tag": tag["tag"], "quantity": item["quantity"]}
            | {"category": matching("products", id=item["product_id"])[0]["category"]}
            for item, tag in product(items, tags)
        ]
        sales.append((sale, combinations))
    return sales


def passes(value, test):
    op, wanted = test["op"], test.get("value")
    if op in ("ne", "not_in", "is_not_null"):
        return not passes(value, test | {"op": {"ne": "eq", "not_in": "in", "is_not_null": "is_null"}[op]})
    if op == "is_null" or value is None:
        return op == "is_null" and value is None
    if test["field"] == "rush":
        value = bool(value)
    if test["field"] == "weight":
        wanted = [Decimal(str(each)) for each in wanted] if op == "in" else Decimal(str(wanted))
    named = {"in": lambda a, b: a in b, "starts_with": str.startswith, "lte": operator.le, "gte": operator.ge}
    return (named.get(op) or getattr(operator, op))(value, wanted)


def rounded(number, places):
    """Half away from zero."""
    if number is None:
        return None
    whole = int(abs(Fraction(number)) * 10**places + Fraction(1, 2))
    return Decimal(whole if number >= 0 else -whole).scaleb(-places)


def present(rows, column):
    return [row[column] for row in rows if row[column] is not None]


def total(values):
    return sum(values) if values else None


def quotient(top, bottom, places):
    return rounded(Fraction(top) / Fraction(bottom), places) if top is not None and bottom else None


def dollars(rows, day_of):
    """Nothing, if any amount lacks its rate."""
    priced = [(row, 1 if row["currency"] == "USD" else RATES.get((row["currency"], day_of(row)))) for row in rows]
    priced = [(row["amount"], rate) for row, rate in priced if row["amount"] is not None]
    return [] if any(rate is None for _, rate in priced) else [amount * rate for amount, rate in priced]


def is_paid(row):
    return row["status"] == "paid"


def buyers(rows):
    return len(set(present(rows, "customer_id")))


def mean(values, places):
    return quotient(total(values), len(values), places)


# Which rows a metric reads, and its value for those of them that are in a group.
METRICS = {
    "sales": (bool, len),
    "paid_sales": (is_paid, len),
    "priced": (bool, lambda rows: len(present(rows, "amount"))),
    "buyers": (is_paid, buyers),
    "revenue": (is_paid, lambda rows: total(present(rows, "amount"))),
    "euros": (lambda row: is_paid(row) and row["currency"] == "EUR", lambda rows: total(present(rows, "amount"))),
    "mean_weight": (lambda row: is_paid(row) or row["rush"], lambda rows: mean(present(rows, "weight"), 3)),
    "paid_share": (bool, lambda rows: quotient(sum(map(is_paid, rows)), len(rows), 6)),
    "web_basket": (
        lambda row: is_paid(row) and row["channel"] == "web",
        lambda rows: quotient(total(present(rows, "amount")), buyers(rows), 2),
    ),
    "usd": (is_paid, lambda rows: total([rounded(each, 2) for each in dollars(rows, lambda row: row["day"])])),
    "usd_at_end": (bool, lambda rows: rounded(total(dollars(rows, lambda row: row["last_day"])), 2)),
    "mean_usd": (bool, lambda rows: mean(dollars(rows, lambda _: date(2018, 6, 30)), 2)),
}


def period_of(day, grain, zone):
    first_weekday = 6 if zone == "America/Havana" else 0
    begins = {
        "day": lambda: True,
        "week": lambda: day.weekday() == first_weekday,
        "month": lambda: day.day == 1,
        "quarter": lambda: day.day == 1 and day.month in (1, 4, 7, 10),
        "year": lambda: (day.month, day.day) == (1, 1),
    }[grain]
    while not begins():
        day -= timedelta(1)
    return day


def instant_of(value, column, zone):
    if isinstance(value, str):
        value = date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value)
    if not isinstance(value, datetime):
        value = datetime.combine(value, time(), zone_of(zone))
    return (value if value.tzinfo else value.replace(tzinfo=BERLIN if column == "at_berlin" else UTC)).astimezone(UTC)


def expected(spec, principal):
    column, zone = spec["dataset"].split(" ")
    start, end = (instant_of(bound, column, zone) for bound in spec["timeRange"].values())
    last_day = min(end - timedelta(microseconds=1), NOW).astimezone(zone_of(zone)).date()
    metrics = [METRICS[name] for name in spec["metrics"]]
    groups = defaultdict(list) if spec["grain"] or spec["dimensions"] else {(): []}
    for sale, combinations in joined():
        if sale["tenant_id"] not in (principal.tenants or TENANTS) or sale["is_test"] or sale[column] is None:
            continue
        instant = instant_of(sale[column], column, zone)
        if not start <= instant < end or not any(reads(sale) for reads, _ in metrics):
            continue
        day = instant.astimezone(zone_of(zone)).date()
        period = (period_of(day, spec["grain"], zone),) if spec["grain"] else ()
        kept = [each for each in combinations if all(passes(each[test["field"]], test) for test in spec["filters"])]
        for key in {tuple(each[name] for name in spec["dimensions"]) for each in kept}:
            groups[period + key].append(sale | {"day": day, "last_day": last_day})
    rows = [(*key, *(value(list(filter(reads, rows))) for reads, value in metrics)) for key, rows in groups.items()]
    names = ["period"] * bool(spec["grain"]) + spec["dimensions"] + spec["metrics"]
    keys = [(each.get("metric") or each["dimension"], each["direction"]) for each in spec["orderBy"]]
    for name, direction in reversed(keys + [(name, "ASC") for name in names[: -len(metrics)]]):
        at = names.index(name)
        rank = (
            ["50%_off!", "back\\slash", "o'neil", "shop", "web", "x' OR '1'='1", "東京"].index
            if name == "channel"
            else None
        )
        rows.sort(
            key=lambda row: () if row[at] is None else (rank(row[at]) if rank else row[at],),
            reverse=direction == "DESC",
        )
    return rows[: spec["limit"] + 1]


def filters():
    def over(field, values, *operators):
        one, several = st.sampled_from(values), st.lists(st.sampled_from(values), min_size=1, max_size=3)
        shapes = [(one, ["eq", "ne", *operators]), (st.none(), ["is_null", "is_not_null"])]
        shapes += [(several, ["in", "not_in"])] * (field != "rush")
        return st.one_of(
            st.fixed_dictionaries({"field": st.just(field), "op": st.sampled_from(ops), "value": value})
            for value, ops in shapes
        )

    ordered = ("lt", "lte", "gt", "gte")
    return st.one_of(
        over("status", ["paid", "void"]),
        over("channel", ["web", "%", "_", "!", "\\", "'", *AWKWARD], "contains", "starts_with"),
        over("rush", [True, False]),
        over("weight", [-0.1, 2, "4.50", 7.25], *ordered),
        over("tier", TIERS),
        over("mentor_tier", TIERS),
        over("region", ["east", "west"]),
        over("tag", ["new", "vip"]),
        over("category", ["books", "games", "tools"]),
        over("quantity", [1, 2, 3], *ordered),
    )


@st.composite
def specs(draw):
    column, zone = draw(st.sampled_from(list(product(TIMES, ZONES))))
    first = draw(st.integers(0, len(EDGES) - 2))
    bounds = []
    for edge in (EDGES[first], draw(st.sampled_from(EDGES[first + 1 :]))):
        moment = edge + timedelta(
            minutes=15 * draw(st.integers(-60, 130)), microseconds=draw(st.sampled_from([0, 400, -400]))
        )
        written = moment.astimezone(timezone(timedelta(hours=draw(st.integers(-11, 13))))).isoformat()
        bounds.append(written[:10] if column == "on_day" or draw(st.booleans()) else written)
    metrics = draw(st.lists(st.sampled_from(list(METRICS)), min_size=1, max_size=3, unique=True))
    dimensions = draw(st.lists(st.sampled_from(list(sales_dataset()["dimensions"])), max_size=3, unique=True))
    tests = draw(st.lists(filters(), max_size=2))
    if {"revenue", "web_basket"} & set(metrics) and "currency" not in dimensions:
        if draw(st.booleans()):
            dimensions.append("currency")
        else:
            tests.append({"field": "currency", "op": "eq", "value": "JPY"})
    sortable = [("metric", name) for name in metrics] + [("dimension", name) for name in dimensions]
    order = draw(st.lists(st.sampled_from(sortable), max_size=2, unique=True))
    return {
        "dataset": f"{column} {zone}",
        "metrics": metrics,
        "dimensions": dimensions,
        "timeRange": {"start": bounds[0], "endExclusive": bounds[1]},
        "grain": draw(st.sampled_from([None, *GRAINS])),
        "filters": tests,
        "orderBy": [{key: name, "direction": draw(st.sampled_from(["ASC", "DESC"]))} for key, name in order],
        "limit": draw(st.sampled_from([5000, 5000, 3])),
    }


@pytest.fixture(scope="module")
def zoned(bench_for):
    datasets = {f"{column} {zone}": sales_dataset(column, zone) for column, zone in product(TIMES, ZONES)}
    bench = bench_for(
        {"datasets": datasets, "roles/analyst/budget/max_joins": 12, "roles/staff/budget/max_joins": 12}, vetted=False
    )
    assert bench.findings == []
    return bench


@settings(max_examples=400)
@given(specs(), st.sampled_from(CALLERS))
def test_a_spec_gives_the_totals_of_its_rows(zoned, spec, principal):
    assert zoned.rows(spec, principal, NOW.timestamp()) == expected(spec, principal)
    assert zoned.review(spec, principal).shape.notices == ()


@pytest.mark.parametrize(("column", "zone"), list(product(TIMES, ZONES)))
def test_every_grain_is_right_over_a_whole_year(zoned, column, zone):
    for grain in GRAINS:
        spec = {"dataset": f"{column} {zone}", "metrics": ["sales", "usd"], "dimensions": [], "grain": grain}
        spec |= {
            "timeRange": {"start": "2017-12-01", "endExclusive": "2019-01-10"},
            "filters": [],
            "orderBy": [],
            "limit": 5000,
        }
        answer = zoned.rows(spec, CALLERS[2])
        assert answer == expected(spec, CALLERS[2])
        assert sum(row[1] for row in answer) > 900
