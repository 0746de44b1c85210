"""From a run that has ended to its audit record."""

from datetime import UTC, datetime

from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.review import fingerprint
from sqlweir_proxy.audit import Record
from sqlweir_proxy.gateway.forked import is_long
from sqlweir_proxy.gateway.runs import Run


def record_of(run: Run, catalog: Catalog) -> Record:
    principal, refusal, result = run.request.caller.principal, run.refusal, run.result
    shape = run.query.shape if run.query else None
    versioned = run.query or catalog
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
        plan=run.admission.summary if run.admission else None,
        microseconds=run.timings,
        rows=result.rows if result else 0,
        bytes=result.size if result else 0,
        stop=run.stop_record,
        freshness="cached" if run.cached else "live",
    )


def _fingerprint(text: str) -> str:
    return fingerprint("" if is_long(text) else text)
