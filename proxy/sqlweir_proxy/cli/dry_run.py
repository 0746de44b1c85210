"""A gateway for one statement, with no listener and no audit log."""

import secrets
from contextlib import closing

import trio

from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Refusal
from sqlweir_policy.plan.admit import Admission
from sqlweir_policy.sql.sources import Caller
from sqlweir_proxy.audit import discarding_log
from sqlweir_proxy.config import Config
from sqlweir_proxy.gateway.cache_store import MemoryCache
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.gateway.quotas import Quotas
from sqlweir_proxy.gateway.runs import Request
from sqlweir_proxy.identity import Access, Roster
from sqlweir_proxy.settings import Account, Verifier
from sqlweir_proxy.upstream.pool import Pools


def dry_run(config: Config, caller: Caller, text: str, spec: str | None = None) -> tuple[CheckedQuery, Admission]:
    """Reviews and admits a statement, or a spec, as a running proxy would, without running or auditing it."""

    async def judge(gateway: Gateway) -> tuple[CheckedQuery, Admission] | Refusal:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(gateway.running.watch)
            request = Request(0, caller, text, None, lambda: False, nursery.cancel_scope, spec=spec)
            try:
                return await gateway.explain(request)
            except Refusal as refusal:
                return refusal  # a nursery would wrap it in a group
            finally:
                nursery.cancel_scope.cancel()

    account = Account(caller.principal, Verifier.of(secrets.token_bytes()))
    access = Access(Roster({caller.principal.subject: account}, revoked=config.roster.revoked), config.catalog)
    with discarding_log() as audit, closing(Pools(config.sources)) as pools:
        gateway = Gateway(config.catalog, pools, audit, secrets.token_bytes(), access, Quotas(1, 0), MemoryCache(0), 0)
        outcome = trio.run(judge, gateway)
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome
