"""The one path that every query takes: `_execute`, `_review` and `_fetch` have its steps from top to bottom.

The governor sees to what must happen on every way out of them. The MySQL front runs them directly, so each
wait for anything but a socket goes through `in_task`.
"""

from collections.abc import Awaitable, Mapping
from functools import partial

from msgspec import structs

from sqlweir_policy.approval import Approver
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.plan.admit import Admission, Verdict
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from sqlweir_proxy.audit import AuditLog
from sqlweir_proxy.direct import in_task
from sqlweir_proxy.gateway import results
from sqlweir_proxy.gateway.cache import ResultCache, freshness_of
from sqlweir_proxy.gateway.cache_store import CacheStore
from sqlweir_proxy.gateway.courses import Course, Courses
from sqlweir_proxy.gateway.governor import Governor
from sqlweir_proxy.gateway.lending import Lender, Outdated
from sqlweir_proxy.gateway.quotas import Quotas
from sqlweir_proxy.gateway.reviews import Reviews
from sqlweir_proxy.gateway.runs import RUNNING, Request, Run
from sqlweir_proxy.gateway.verdicts import Verdicts
from sqlweir_proxy.identity import Access
from sqlweir_proxy.upstream import planner
from sqlweir_proxy.upstream.executor import Executor, Sink, warning_codes
from sqlweir_proxy.upstream.lease import Lease
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.wire.responses import Column
from sqlweir_proxy.wire.results import ResultReader

_ALLOW = Verdict.ALLOW  # reading an enum's member is slow


class Gateway(Governor):
    def __init__(
        self,
        catalog: Catalog,
        pools: Mapping[str, Pool],
        audit: AuditLog,
        signing_key: bytes,
        access: Access,
        quotas: Quotas,
        cache: CacheStore,
        schema_check_ms: int,
    ) -> None:
        super().__init__(audit, access, quotas, Lender(pools, quotas, schema_check_ms))
        self._cache = ResultCache(cache, self._check_hit)
        self._approver = Approver(signing_key)
        self.adopt(catalog)

    def adopt(self, catalog: Catalog) -> None:
        """All that is remembered about a policy goes with it."""
        super().adopt(catalog)
        self._default_source, self.schema = next(iter(catalog.schemas.items()))
        self._reviews = Reviews(catalog, self.aside)
        self._courses = Courses(catalog.tables)
        self._verdicts = Verdicts()
        self._executor = Executor(self._approver, (catalog.policy_version, catalog.catalog_version))

    def execute(self, request: Request, sink: Sink) -> Awaitable[Run]:
        """Streams the result into `sink`. It is whole only if this returns."""
        run = Run(request, "query", next(self._trace_ids))
        return self._govern(run, self._execute(run, sink))

    def describe(self, request: Request) -> Awaitable[tuple[Shape, tuple[Column, ...]]]:
        """Reviews a statement whose parameters are still unknown. Each execution is reviewed again."""
        run = Run(request, "prepare", next(self._trace_ids))
        return self._govern(run, self._describe(run))

    def explain(self, request: Request, trace_id: str | None = None) -> Awaitable[tuple[CheckedQuery, Admission]]:
        """Goes as far as the plan's verdict. It may take over the trace id of a `local` run that was passed on."""
        run = Run(request, "explain", trace_id or next(self._trace_ids))
        return self._govern(run, self._explain(run))

    def vet(self, request: Request) -> Awaitable[CheckedQuery]:
        """Goes as far as review: for a job that is submitted, or whose result is read."""
        run = Run(request, "job", next(self._trace_ids))
        return self._govern(run, self._vet(run))

    def try_settings(self, request: Request, settings: Settings) -> Awaitable[None]:
        """Only the database knows its time zones."""
        run = Run(request, "session", next(self._trace_ids))
        return self._govern(run, self._try_settings(run, settings))

    # The steps

    async def _execute(self, run: Run, sink: Sink) -> Run:
        while True:
            query, course = await self._review(run)
            seconds = freshness_of(query.shape, course, run.compiled) if run.compiled else course.freshness
            try:
                if seconds:
                    fetch = partial(self._fetch, run, query, course)
                    result = await self._cache.answer(run, query, seconds, sink, fetch)
                else:
                    result = await self._fetch(run, query, course, sink)
            except Outdated:  # a reload came while it waited, so it starts again under the new policy
                self.lender.take_back(run)
                run.start_again()
                continue
            if result.exceeded:
                run.cut = results.cut_by(result.exceeded, query, run.compiled, run.request.truncates)
            return run

    async def _review(self, run: Run) -> tuple[CheckedQuery, Course]:
        if pause := self._charge(run):
            await in_task(self._quotas.keep_pace(run.standing.user, run.budget, pause))
        query = self._reviews.recall(run)
        if self._quotas.fleet and not pause:
            await in_task(self._charge_in_fleet(run, query))
        if query is None:
            query = await in_task(self._reviews.afresh(run))
        if run.request.accepted_at is not None:
            query = structs.replace(query, budget=query.budget.for_job())
        if query.budget.queries_per_second < run.budget.queries_per_second:
            await in_task(self._charge_for_source(run, query))
        run.course = course = self._courses.of(query)
        run.query, run.budget = query, query.budget
        return query, course

    async def _fetch(self, run: Run, query: CheckedQuery, course: Course, sink: Sink) -> ResultReader:
        shape, budget = query.shape, query.budget
        lease = self.lender.lend_now(run, shape, course)
        if lease is None:
            lease = await in_task(self.lender.lend(run, shape.source, query.settings))
        if shape.protected:
            await in_task(self._count_protected(run, query.principal))

        admission = self._verdicts.recall(course, query, run.started)
        run.admission = admission = admission or await self._judge_plan(run, query, course, lease)
        self.lender.check_current(query)
        if admission.verdict is not _ALLOW:
            raise admission.refusal or RuntimeError("a verdict of no came without a refusal")

        run.enter("execute", min(budget.probe_ms, budget.execute_ms) if admission.probe else budget.execute_ms)
        approved = self._approver.approve(query, course.grant, run.trace_id, run.deadline)
        run.move(RUNNING)
        caps = structs.replace(budget, max_rows=min(run.compiled.limit, budget.max_rows)) if run.compiled else budget
        result = run.result = ResultReader(caps, run.request.parameters is not None, sink.expect(shape), course.header)
        await self._executor.execute(approved, lease, result, sink)
        course.header = result.header

        if shape.concatenates and not result.exceeded and result.warnings:
            results.check_concatenations(await warning_codes(lease.connection), result.warnings, query.settings, budget)
        return result

    async def _judge_plan(self, run: Run, query: CheckedQuery, course: Course, lease: Lease) -> Admission:
        # EXPLAIN runs parts of a statement, so it has a slot, a deadline and a way to be stopped, as execution has.
        run.enter("plan", query.budget.plan_ms)
        plan = await planner.explain(lease.connection, query, prepared=run.request.parameters is not None)
        in_utf8 = plan.decode(results.results_codec(query.settings), "replace").encode()
        return self._verdicts.judge(course, query, in_utf8, run.started)

    async def _charge_in_fleet(self, run: Run, known: CheckedQuery | None) -> None:
        """A statement that is known to go straight to the database asks for its slot in the same round trip."""
        standing, quotas = run.standing, self._quotas
        is_plain = run.action == "query" and run.request.accepted_at is None
        if known and is_plain and not self._courses.of(known).freshness:
            limit = known.budget.concurrency
            run.has_slot = await quotas.keep_pace_and_take(
                standing.user, run.budget, standing.lane, limit, run.trace_id
            )
        else:
            await quotas.keep_pace(standing.user, run.budget, 0)

    async def _charge_for_source(self, run: Run, query: CheckedQuery) -> None:
        """A source's ceiling can be below the rate that was charged before the source was known."""
        user = f"{run.standing.user} on {query.shape.source}"
        await self._quotas.keep_pace(user, query.budget, self._quotas.charge(user, query.budget, run.started))

    async def _count_protected(self, run: Run, principal: Principal) -> None:
        if cap := self.catalog.view(principal.role).role.protected_per_hour:
            await self._quotas.count_protected(run.standing.user, cap, run.trace_id)

    def _check_hit(self, query: CheckedQuery) -> None:
        self.permit(query.principal)
        self.lender.check_current(query)

    # Requests that take only the first steps

    async def _describe(self, run: Run) -> tuple[Shape, tuple[Column, ...]]:
        query, _ = await self._review(run)
        lease = await self.lender.lend(run, query.shape.source, query.settings)
        run.enter("plan", query.budget.plan_ms)
        columns = await planner.describe(lease.connection, query)
        return query.shape, results.callers_columns(query.shape, columns, results.results_codec(query.settings))

    async def _explain(self, run: Run) -> tuple[CheckedQuery, Admission]:
        query, course = await self._review(run)
        lease = await self.lender.lend(run, query.shape.source, query.settings)
        run.admission = await self._judge_plan(run, query, course, lease)
        return query, run.admission

    async def _vet(self, run: Run) -> CheckedQuery:
        return (await self._review(run))[0]

    async def _try_settings(self, run: Run, settings: Settings) -> None:
        pause = self._charge(run)
        await self._quotas.keep_pace(run.standing.user, run.budget, pause)
        await self.lender.lend(run, self._default_source, settings)
