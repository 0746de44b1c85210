"""Proves at load that each role can run its datasets, by compiling and reviewing a spec for every term."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec import Struct, structs

from sqlweir_policy.catalog.dimensions import dimension_entries
from sqlweir_policy.catalog.document import DatasetEntry, Policy
from sqlweir_policy.catalog.findings import Findings, Key
from sqlweir_policy.catalog.semantics import Clock, Dataset, Measure, Metric
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.spec.compile import SpecCaller, compile_against
from sqlweir_policy.spec.generate import unit_dimensions
from sqlweir_policy.spec.model import Filter, Spec
from sqlweir_policy.spec.ranges import resolve_range
from sqlweir_policy.sql.rules import bind_rule

# The turns of the months around a leap year, where every named range is at its longest.
_MOMENTS = [
    datetime(year, month, 1, 12, tzinfo=UTC).timestamp() - days * 86_400
    for year in (2024, 2025)
    for month in range(1, 13)
    for days in (0, 1)
]
_ROWS = " rows"  # no metric of a file can have this id


class _Trial(Struct, frozen=True):
    key: Key
    spec: Spec


def vet_datasets(policy: Policy, catalog: Catalog, findings: Findings) -> None:
    """A fault elsewhere, such as in a row rule, would only be repeated by every trial."""
    sound = not findings.has_fault(("tables",)) and not findings.has_fault(("roles",))
    reviewer = Reviewer(catalog)
    for id_, dataset in catalog.datasets.items():
        entry, key = policy.datasets[id_], ("datasets", id_)
        if dataset.clock and entry.default_range is not None:
            _vet_default_range(entry.default_range, dataset.clock, (*key, "default_range"), findings)
        conditions = {key: entry.where} | {(*key, "metrics", m): each.where for m, each in entry.metrics.items()}
        readable = [_reads(text, dataset, (*at, "where"), findings) for at, text in conditions.items()]
        for role in sorted(dataset.term.roles) if sound and all(readable) else ():
            if offered := catalog.datasets_of(role).get(id_):
                _vet_role(_member(role, policy), offered, entry, reviewer, findings)
            else:
                findings.warn((*key, "roles"), f"No metric is open to {role}, so the role does not see the dataset.")


def _vet_default_range(name: str, clock: Clock, key: Key, findings: Findings) -> None:
    try:
        for moment in _MOMENTS:
            resolve_range(name, clock, moment)
    except Refusal as refusal:
        findings.fault(key, f"A spec with this range would be refused. {_without_field(refusal)}")


def _reads(condition: str | None, dataset: Dataset, key: Key, findings: Findings) -> bool:
    try:
        if condition is not None:
            bind_rule(condition, dataset.table, None)
    except Refusal as refusal:
        if refusal.reason is Reason.UNKNOWN_COLUMN:
            findings.drift(key, f"{refusal.advice} Until then a spec that needs this condition is refused.")
        elif refusal.reason is Reason.UNSUPPORTED:
            findings.fault(key, "Write a condition on the row's own columns, without a subquery, variable or window.")
        else:
            findings.fault(key, refusal.advice)
        return False
    return True


def _member(role: str, policy: Policy) -> Principal:
    """A caller of one tenant, with the values that any of the role's users has."""
    users = [principal_of(name, user) for name, user in policy.users.items() if user.role == role]
    attributes = {name: value for user in users for name, value in user.attributes}
    tenants = next((user.tenants[:1] for user in users if user.tenants), ("0",))
    return Principal("trial", role, tenants, tuple(attributes.items()), "trial")


def _vet_role(
    principal: Principal, dataset: Dataset, entry: DatasetEntry, reviewer: Reviewer, findings: Findings
) -> None:
    rows = Metric(structs.replace(dataset.term, id=_ROWS), (Measure("count", None, ()),))
    countable = structs.replace(dataset, metrics={**dataset.metrics, _ROWS: rows})
    for trial in _trials(dataset, entry):
        try:
            compiled = compile_against(countable, trial.spec, reviewer.catalog, SpecCaller(principal), _MOMENTS[0])
            reviewer.review(compiled.sql, compiled.caller, compiled=True)
        except Refusal as refusal:
            if refusal.reason is Reason.ACCESS:  # it concerns the one caller, and comes after the role's checks
                continue
            findings.fault(trial.key, f"The role {principal.role} cannot run this. {_explained(refusal, trial)}")
            if trial.key[-1] == "roles":
                return


def _trials(dataset: Dataset, entry: DatasetEntry) -> Iterator[_Trial]:
    key = ("datasets", dataset.term.id)
    plain = Spec(dataset.term.id, (_ROWS,), time_range="yesterday" if dataset.clock else None)
    yield _Trial((*key, "roles"), plain)
    for id_, _, at in dimension_entries(dataset.term.id, entry):
        if (dimension := dataset.dimensions.get(id_)) and dimension.filters:
            yield _Trial(at, structs.replace(plain, filters=(Filter(id_, "is_not_null"),)))
        if dimension and dimension.groups:
            yield _Trial(at, structs.replace(plain, dimensions=(id_,)))
    for id_, metric in dataset.metrics.items():
        carriers = {each.term.id: each for measure in metric.measures for each in unit_dimensions(measure, dataset)}
        groups = tuple(name for name, each in carriers.items() if each.groups)
        pins = (Filter(name, "eq", (each.values or ("",))[0]) for name, each in carriers.items() if not each.groups)
        spec = structs.replace(plain, metrics=(id_,), dimensions=groups, filters=tuple(pins))
        yield _Trial((*key, "metrics", id_), spec)


def _explained(refusal: Refusal, trial: _Trial) -> str:
    """A caller is told how to mend their query. An operator needs to hear how to mend the file."""
    cause = _without_field(refusal).partition(". ")[0].rstrip(".")
    leave_out = "or leave the role out of roles"
    match refusal.reason:
        case Reason.UNKNOWN_TABLE | Reason.UNKNOWN_COLUMN:
            return f"It needs something that is hidden from the role: {cause}. Grant that, {leave_out}."
        case Reason.COLUMN_USE:
            only_filter = ', give the dimension uses = ["filter"]' * (
                trial.key[2] == "dimensions" and not trial.spec.filters
            )
            return f"{cause}. Grant the use{only_filter}, {leave_out}."
        case Reason.UNITS:
            return f"{cause}. Make the column with the unit a dimension, pin it in where, or add convert."
        case Reason.UNSUPPORTED if "time zone" in cause:
            problem = "A dataset over a TIMESTAMP is read in UTC, and a row rule or a view here goes by another zone."
            return f"{problem} Write its condition with UTC_TIMESTAMP() on a DATETIME, or give the dataset a DATETIME."
        case Reason.SPEC if "within one tenant" in cause:
            return f"{cause}. Grant the role both tenant columns, {leave_out}."
        case Reason.SPEC if "restricted column" in cause:
            return "A ratio can read a restricted column only if both of its parts have the same where."
    return _without_field(refusal)


def _without_field(refusal: Refusal) -> str:
    return refusal.advice.removeprefix("metrics: ").removeprefix("timeRange: ")
