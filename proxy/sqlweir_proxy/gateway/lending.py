"""Gives a statement one of its tenant's slots, and a connection that fits it."""

from collections.abc import Mapping

from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.settings import Settings
from sqlweir_proxy.gateway.copies import Copies
from sqlweir_proxy.gateway.courses import Course
from sqlweir_proxy.gateway.quotas import Quotas
from sqlweir_proxy.gateway.runs import Run
from sqlweir_proxy.upstream.lease import Lease
from sqlweir_proxy.upstream.pinned import session_state
from sqlweir_proxy.upstream.pool import Pool


class Outdated(Refusal):
    """It was reviewed under a policy that is no longer in force, and nothing of it has run."""


class Lender:
    def __init__(self, pools: Mapping[str, Pool], quotas: Quotas, schema_check_ms: int) -> None:
        self._pools = pools
        self._quotas = quotas
        self._schema_check_ms = schema_check_ms

    def adopt(self, catalog: Catalog) -> None:
        self._versions = catalog.policy_version, catalog.catalog_version
        self._copies = Copies(catalog, self._schema_check_ms / 1000)

    @property
    def smallest_pool(self) -> int:
        return min(pool.size for pool in self._pools.values())

    def lend_now(self, run: Run, shape: Shape, course: Course) -> Lease | None:
        """What `lend` does, where nothing has to be waited for."""
        lane, pool = run.standing.lane, self._pools.get(shape.source)
        if pool is None or shape.copies or not (run.has_slot or self._quotas.take_now(lane, run.budget.concurrency)):
            return None
        run.has_slot, run.pool = True, pool
        run.lease = lease = pool.lend_now(run.trace_id, lane, course.state, run.started)
        return lease

    async def lend(self, run: Run, source: str, settings: Settings) -> Lease:
        """Takes one of the tenant's slots, and a connection that has the session's settings."""
        budget, lane, state = run.budget, run.standing.lane, session_state(settings, run.budget)
        if not run.has_slot:
            run.enter("queue", budget.total_ms)
            await self._quotas.take(lane, budget, run.trace_id)
            run.has_slot = True
        self.check_current(run.query)
        pool = run.pool = self._pools[source]
        run.enter("connect" if pool.has_room(lane) else "pool", budget.connect_ms)
        lease = run.lease = await pool.lend(run.trace_id, lane, state)
        if lease.connection.state != state:
            await lease.connection.adopt(state)
        if run.query and run.query.shape.copies:
            self.check_current(run.query)
            run.enter("connect", budget.total_ms)
            await self._copies.check(run.query.shape, pool.source, lease.connection)
        return lease

    def take_back(self, run: Run) -> None:
        if run.lease and run.pool:
            run.pool.take_back(run.lease)
        if run.has_slot:
            self._quotas.give_back(run.standing.lane, run.trace_id)
        run.lease, run.has_slot = None, False

    def check_current(self, query: CheckedQuery | None) -> None:
        """Follows any wait, since a reload may have come meanwhile."""
        if query and (query.policy_version, query.catalog_version) != self._versions:
            raise Outdated(Reason.UNAVAILABLE, "The policy changed while the statement waited. Send it again.")
