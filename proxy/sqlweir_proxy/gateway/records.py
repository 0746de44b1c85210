"""From a run that has ended to its audit record."""

from datetime import UTC, datetime

from sqlweir_policy.catalog.model import Use
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.review import fingerprint
from sqlweir_proxy.audit import AuditLog, Protected, Record
from sqlweir_proxy.gateway.forked import is_long
from sqlweir_proxy.gateway.runs import Run


def record_of(run: Run, catalog: Catalog, audit: AuditLog) -> Record:
    principal, refusal, result = run.request.caller.principal, run.refusal, run.result
    query, admission = run.query, run.admission
    shape = query.shape if query else None
    versioned = query or catalog
    return Record(
        time=datetime.now(UTC),
        trace_id=run.trace_id,
        action=run.action,
        subject=principal.subject,
        role=principal.role,
        tenants=principal.tenants,
        purpose=principal.purpose,
        connection=run.request.connection,
        fingerprint=shape.fingerprint if shape else run.fingerprint or _fingerprint(run.request.text),
        policy_version=versioned.policy_version,
        catalog_version=versioned.catalog_version,
        verdict="refused" if refusal else "allowed",
        reason=refusal.reason if refusal else None,
        code=refusal.code if refusal else None,
        state=run.state,
        source=shape.source if shape else None,
        dataset=run.compiled.meta.dataset if run.compiled else None,
        tables=shape.tables if shape else (),
        uses=shape.uses if shape else {},
        joins=shape.joins if shape else (),
        protected=_protected(query, catalog, audit) if query and query.shape.protected else None,
        plan=admission.summary if admission else None,
        estimate=admission.estimate if admission else None,
        probe=admission.probe if admission else False,
        microseconds=run.timings,
        rows=result.rows if result else 0,
        bytes=result.size if result else 0,
        stop=run.stop_record,
        freshness="cached" if run.cached else "live",
    )


def _protected(query: CheckedQuery, catalog: Catalog, audit: AuditLog) -> Protected:
    role = catalog.roles.get(query.principal.role)  # a reload may have taken it away
    grants = [(table, role.grants[table]) for table in query.shape.tables if table in role.grants] if role else []
    shown = {f"{table}.{name}" for table, grant in grants for name, uses in grant.uses.items() if uses & Use.DISPLAY}
    columns = tuple(column for column, uses in query.shape.uses.items() if "aggregate" in uses and column not in shown)
    return Protected(columns, audit.variant(ascii((query.sql, query.parameters)).encode()))


def _fingerprint(text: str) -> str:
    return fingerprint("" if is_long(text) else text)
