"""From a run that has ended to its audit record."""

from datetime import UTC, datetime

from msgspec.structs import replace

from sqlweir_policy.catalog.model import Use
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.checked import CheckedQuery
from sqlweir_proxy.audit import AuditLog, Protected, Record
from sqlweir_proxy.gateway.courses import blank_record
from sqlweir_proxy.gateway.lengths import quick_fingerprint
from sqlweir_proxy.gateway.runs import Run

_now = datetime.now


def record_of(run: Run, catalog: Catalog, audit: AuditLog) -> Record:
    course, admission, result = run.course, run.admission, run.result
    record = replace(
        course.record if course else _unreviewed(run, catalog),
        time=_now(UTC),
        trace_id=run.trace_id,
        action=run.action,
        connection=run.request.connection,
        state=run.state,
        plan=admission.summary if admission else None,
        estimate=admission.estimate if admission else None,
        probe=admission.probe if admission else False,
        microseconds=run.timings,
        rows=result.rows if result else 0,
        bytes=result.size if result else 0,
        stop=run.stop_record,
    )
    if refusal := run.refusal:
        record.verdict, record.reason, record.code = "refused", refusal.reason, refusal.code
    if run.compiled:
        record.dataset = run.compiled.meta.dataset
    if run.query and run.query.shape.protected:
        record.protected = _protected(run.query, catalog, audit)
    if run.cached:
        record.freshness = "cached"
    if run.request.job:
        record.job = run.request.job
    return record


def _protected(query: CheckedQuery, catalog: Catalog, audit: AuditLog) -> Protected:
    role = catalog.roles.get(query.principal.role)  # a reload may have taken it away
    grants = [(table, role.grants[table]) for table in query.shape.tables if table in role.grants] if role else []
    shown = {f"{table}.{name}" for table, grant in grants for name, uses in grant.uses.items() if uses & Use.DISPLAY}
    columns = tuple(column for column, uses in query.shape.uses.items() if "aggregate" in uses and column not in shown)
    return Protected(columns, audit.variant(ascii((query.sql, query.parameters)).encode()))


def _unreviewed(run: Run, catalog: Catalog) -> Record:
    form = run.fingerprint or quick_fingerprint(run.request.text)
    return blank_record(run.request.caller.principal, form, catalog.policy_version, catalog.catalog_version)
