"""EXPLAIN, as every front answers it: the verdict and the notices, and nothing of MySQL's plan."""

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.plan.admit import Verdict
from sqlweir_policy.session import Rows, explanation
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.gateway.runs import Request


async def explained(gateway: Gateway, request: Request, trace_id: str | None = None) -> Rows:
    try:
        query, admission = await gateway.explain(request, trace_id)
    except Refusal as refusal:
        if refusal.reason is not Reason.PLAN:
            raise
        return explanation(refusal, ())
    return explanation(None if admission.verdict is Verdict.ALLOW else admission.refusal, query.shape.notices)
