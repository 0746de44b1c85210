"""The specs that one caller may send, as a JSON schema that can steer a model's decoding."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from sqlweir_policy.catalog.model import Role
from sqlweir_policy.catalog.semantics import PERIOD, Dataset, ValueType
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.principal import Principal
from sqlweir_policy.spec import ranges
from sqlweir_policy.spec.filters import OPERATORS
from sqlweir_policy.spec.model import MAX_ITEMS, TAKES_LIST, TAKES_NOTHING, Grain
from sqlweir_policy.spec.question import has_grains
from sqlweir_policy.spec.refusals import not_allowed, refusal

SPEC_HELP = (
    'A spec is JSON: {"dataset": id, "metrics": [id], "dimensions"?: [id], '
    '"timeRange"?: "last_month" | "yesterday" | "this_year" | "last_30_days" | '
    '{"start": "2026-09-01", "endExclusive": "2026-10-01"}, "grain"?: "day|week|month|quarter|year", '
    '"filters"?: [{"field": id, "op": "eq|ne|in|not_in|lt|lte|gt|gte|contains|starts_with|is_null|is_not_null", '
    '"value"}], "orderBy"?: [{"metric" or "dimension": id, "direction": "ASC|DESC"}], "limit"?: n}. '
    "Ids come from the catalog."
)

Json = dict[str, Any]

_VALUES: dict[ValueType, Json] = {
    "text": {"type": "string"},
    "integer": {"type": "integer"},
    "decimal": {"type": "number"},
    "boolean": {"type": "boolean"},
    "date": {"type": "string", "pattern": f"^{ranges.DAY}$"},
}


def spec_schema(catalog: Catalog, principal: Principal, datasets: Iterable[str] | None = None) -> Json:
    """It holds every name and type. Rules that tie keys together, such as those on units, are left to the compiler."""
    offered = catalog.datasets_of(principal.role)
    wanted = list(offered if datasets is None else datasets)
    if unknown := [id_ for id_ in wanted if id_ not in offered]:
        raise not_allowed("dataset", unknown[0], "one of your datasets", offered)
    if not wanted:
        raise refusal("dataset", "Your role has no datasets. Ask the operator for one.")
    return {"anyOf": [_dataset(offered[id_], catalog.roles[principal.role]) for id_ in wanted]}


def _dataset(dataset: Dataset, role: Role) -> Json:
    groups = [id_ for id_, dimension in dataset.dimensions.items() if dimension.groups]
    parts = {"dataset": _one_of([dataset.term.id]), "metrics": _list(_one_of(dataset.metrics), len(dataset.metrics), 1)}
    required = list(parts)
    if groups:
        parts["dimensions"] = _list(_one_of(groups), len(groups))
    if clock := dataset.clock:
        moment = {"type": "string", "pattern": f"^{ranges.DAY if clock.column.data_type == 'date' else ranges.MOMENT}$"}
        counted = {"type": "string", "pattern": f"^{ranges.COUNTED}$"}
        bounds = _object({"start": moment, "endExclusive": moment})
        parts["timeRange"] = {"anyOf": [_one_of(ranges.NAMES), counted, bounds]}
        required += ["timeRange"] * bool(clock.max_days and not clock.default_range)
    if has_grains(dataset, role):
        parts["grain"] = _one_of(get_args(Grain))
        groups = [PERIOD, *groups]
    direction = _one_of(("ASC", "DESC"))
    sorts = {"metric": list(dataset.metrics), "dimension": groups}
    orderings = [_object({key: _one_of(ids), "direction": direction}, [key]) for key, ids in sorts.items() if ids]
    parts["filters"] = _list({"anyOf": list(_filters(dataset))}, MAX_ITEMS)
    parts["orderBy"] = _list({"anyOf": orderings}, len(groups) + len(dataset.metrics))
    parts["limit"] = {"type": "integer", "minimum": 1}
    return _object(parts, required)


def _filters(dataset: Dataset) -> Iterator[Json]:
    alike: defaultdict[tuple[ValueType, tuple[str | int, ...] | None], list[str]] = defaultdict(list)
    for id_, dimension in dataset.dimensions.items():
        if dimension.filters:
            alike[dimension.type, dimension.values].append(id_)
    alike["decimal", None] += dataset.metrics
    for (kind, values), ids in alike.items():
        value, operators = _one_of(values) if values else _VALUES[kind], OPERATORS[kind]
        plain = [operator for operator in operators if operator not in (*TAKES_LIST, *TAKES_NOTHING)]
        yield _object({"field": _one_of(ids), "op": _one_of(plain), "value": value})
        if "in" in operators:
            several = {"type": "array", "items": value, "minItems": 1}
            yield _object({"field": _one_of(ids), "op": _one_of(TAKES_LIST), "value": several})
    yield _object({"field": _one_of(id_ for ids in alike.values() for id_ in ids), "op": _one_of(TAKES_NOTHING)})


def _object(properties: Json, required: list[str] | None = None) -> Json:
    required = required or list(properties)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _list(items: Json, most: int, least: int = 0) -> Json:
    return {"type": "array", "items": items, "minItems": least, "maxItems": min(most, MAX_ITEMS)}


def _one_of(values: Iterable[str | int]) -> Json:
    return {"enum": list(values)}
