"""The spec's decoder and compiler: a spec is refused as one, or gives SQL that review and MySQL accept."""

import json
from contextlib import contextmanager
from functools import lru_cache

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.spec import compile_spec, decode_spec
from sqlweir_policy.spec.compile import SpecCaller
from sqlweir_proxy.upstream.introspect import read_schema
from tests.fuzz.target import Target, splice_json
from tests.specs import world
from tests.specs.conftest import ANA, NOW, Bench
from tests.support.database import rows

_SALES = world.sales_dataset()
_RANGES = [
    "last_month",
    "last_99_years",
    "year_to_date",
    {"start": "2018-03-11T02:30-05:00", "endExclusive": "2018-11-05"},
]
_FILTERS = [
    {"field": "channel", "op": "contains", "value": "50%_o'"},
    {"field": "weight", "op": "gte", "value": 1.5},
    {"field": "quantity", "op": "not_in", "value": [1, 2]},
    {"field": "tier", "op": "eq", "value": "o'dd"},
    {"field": "rush", "op": "ne", "value": True},
    {"field": "tag", "op": "is_null"},
    {"field": "currency", "op": "in", "value": ["EUR"]},
]
_SEEDS = [
    {
        "dataset": "sales",
        "metrics": [metric],
        "dimensions": list(dict.fromkeys([dimension, "currency"])),
        "timeRange": _RANGES[n % len(_RANGES)],
        "grain": ["day", "week", "month", "quarter", "year"][n % 5],
        "filters": [_FILTERS[n % len(_FILTERS)]],
        "orderBy": [{"metric": metric, "direction": "DESC"}, {"dimension": dimension}],
        "limit": 5,
    }
    for n, (metric, dimension) in enumerate(zip(_SALES["metrics"], _SALES["dimensions"], strict=False))
] + [{"dataset": "people", "metrics": ["payroll"], "filters": [{"field": "phone", "op": "eq", "value": "p-1"}]}]


@contextmanager
def specs(mysql):
    world.fill(mysql)
    with mysql.connect(autocommit=True) as connection:
        bench = Bench(connection, read_schema(connection, [world.DATABASE]), world.policy(), vetted=False)

        @lru_cache(10_000)  # review takes far longer than the rest
        def check_sql(sql, caller):
            rows(connection, "EXPLAIN " + bench.reviewer.review(sql, caller, compiled=True).sql)

        def check(data):
            try:
                compiled = compile_spec(decode_spec(data), bench.catalog, SpecCaller(ANA), NOW)
            except Refusal as refusal:
                assert refusal.reason in (Reason.SPEC, Reason.UNITS) and str(refusal).encode()
            else:
                check_sql(compiled.sql, compiled.caller)

        yield Target(check, [json.dumps(seed).encode() for seed in _SEEDS], splice_json)
