"""A spec -> SQL: normalize and authorize, then generate. The SQL gets no trust, and is reviewed like any other."""

from msgspec import Struct

from sqlweir_policy.catalog.semantics import Dataset
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import DEFAULT_SQL_MODE, Settings
from sqlweir_policy.spec.generate import Generator
from sqlweir_policy.spec.meta import SpecMeta, meta_of
from sqlweir_policy.spec.model import Spec
from sqlweir_policy.spec.question import understand
from sqlweir_policy.spec.refusals import not_allowed
from sqlweir_policy.sql.date_modes import differing_date_modes
from sqlweir_policy.sql.needs import Needs, is_utc, server_zone
from sqlweir_policy.sql.scope import Scoper, needs_behind
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.values import Value


class SpecCaller(Struct, frozen=True):
    """A caller without a session: nothing that a client has SET can change a spec's answer."""

    principal: Principal
    settings: Settings = Settings()

    def variable(self, name: str) -> Value:
        raise Refusal(Reason.SPEC, f"A spec cannot read {name} of the session.")

    def fact(self, function: str) -> Value:
        return self.variable(function)

    def virtual_table(self, view: View, database: str, name: str) -> None:
        return None


class Compiled(Struct, frozen=True):
    sql: str  # it asks for one row more than `limit`, which tells whether the result is truncated
    caller: SpecCaller  # to review and run it as
    limit: int
    capped: bool  # the limit is the budget's, not one that the caller chose
    meta: SpecMeta

    @property
    def freshness_seconds(self) -> int | None:
        return self.meta.freshness_seconds

    def notices(self, truncated: bool) -> tuple[str, ...]:
        cut = f"Truncated: there are more rows than the limit of {self.limit:,}."
        return (*[cut] * truncated, *self.meta.sentences())


def compile_spec(spec: Spec, catalog: Catalog, caller: Caller, now: float) -> Compiled:
    offered = catalog.datasets_of(caller.principal.role)
    if spec.dataset not in offered:
        raise not_allowed("dataset", spec.dataset, "one of your datasets", offered)
    return compile_against(offered[spec.dataset], spec, catalog, caller, now)


def compile_against(dataset: Dataset, spec: Spec, catalog: Catalog, caller: Caller, now: float) -> Compiled:
    principal = caller.principal
    zone, mode = _session_zone(dataset, catalog), _session_mode(dataset, catalog, principal)
    settings = Settings(results_charset=caller.settings.results_charset, time_zone=zone, sql_mode=mode)
    question = understand(spec, dataset, principal, catalog.roles[principal.role], now)
    generator = Generator(question, Scoper(catalog, principal, settings))
    meta = meta_of(question, list(map(generator.unit, question.metrics)), now)
    cap = catalog.budget(principal, dataset.table.source).max_rows
    limit = min(spec.limit or cap, cap)
    return Compiled(generator.statement(limit + 1), SpecCaller(principal, settings), limit, limit != spec.limit, meta)


def _session_zone(dataset: Dataset, catalog: Catalog) -> str:
    """The server's own, which row rules go by. But only in UTC does a TIMESTAMP read as one instant."""
    variables = catalog.schemas[dataset.table.source].variables
    zone, is_over_timestamp = server_zone(variables), dataset.clock and dataset.clock.column.data_type == "timestamp"
    return "+00:00" if is_over_timestamp and not is_utc(zone, variables) else zone


def _session_mode(dataset: Dataset, catalog: Catalog, principal: Principal) -> str:
    """MySQL's default, but with the server's own modes for dates if a row rule or a view goes by them."""
    server = catalog.schemas[dataset.table.source].variables.get("sql_mode", DEFAULT_SQL_MODE)
    if modes := differing_date_modes(DEFAULT_SQL_MODE, server):
        joined = (hop.target for dimension in dataset.dimensions.values() for hop in dimension.path)
        read = [table.schema.id for table in (dataset.table, *joined)]
        if Needs.DATE_MODES in needs_behind(read, catalog, catalog.roles[principal.role], None):
            return ",".join(sorted(set(DEFAULT_SQL_MODE.split(",")).symmetric_difference(modes)))
    return DEFAULT_SQL_MODE
