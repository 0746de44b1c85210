"""The one path that every statement takes. `Gateway._execute` has its steps in order.

Around the steps, `_govern` sees to it that every way out, a cancellation too, stops the statement in the database,
gives back the connection and the slot, and writes one audit record before the caller hears of the end.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from time import time
from typing import TypeVar

from msgspec import structs

from sqlweir_policy.approval import Approver
from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.plan.admit import Admission, Verdict
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.session import Command, Outcome, Session, lists_every_table
from sqlweir_policy.settings import Settings
from sqlweir_policy.spec import compile_spec, decode_spec
from sqlweir_proxy.audit import AuditLog, unwritable
from sqlweir_proxy.gateway import results
from sqlweir_proxy.gateway.aside import Aside, may_read_schema
from sqlweir_proxy.gateway.cache import ResultCache, freshness_of
from sqlweir_proxy.gateway.cache_store import CacheStore
from sqlweir_proxy.gateway.copies import Copies
from sqlweir_proxy.gateway.courses import Course, Courses
from sqlweir_proxy.gateway.faults import Doubts
from sqlweir_proxy.gateway.forked import are_long, is_long
from sqlweir_proxy.gateway.quotas import Quotas
from sqlweir_proxy.gateway.records import record_of
from sqlweir_proxy.gateway.running import Running
from sqlweir_proxy.gateway.runs import RUNNING, Request, Run, trace_ids
from sqlweir_proxy.gateway.standings import Standings
from sqlweir_proxy.gateway.verdicts import Verdicts
from sqlweir_proxy.identity import Access
from sqlweir_proxy.tally import Tally
from sqlweir_proxy.upstream import planner
from sqlweir_proxy.upstream.executor import Executor, warning_codes
from sqlweir_proxy.upstream.executor import Sink as Sink
from sqlweir_proxy.upstream.lease import Lease
from sqlweir_proxy.upstream.pinned import session_state
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.wire.responses import Column
from sqlweir_proxy.wire.results import ResultReader

T = TypeVar("T")

_ALLOW = Verdict.ALLOW

Place = Callable[[Run, Callable[[], CheckedQuery]], Awaitable[CheckedQuery]]


class _Outdated(Refusal):
    """It was reviewed under a policy that is no longer in force, and nothing of it has run."""


class Gateway:
    """Each public method raises nothing but a `Refusal`. `running.watch` must be running."""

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
        self.closing = False
        self.running = Running()
        self.tally = Tally()
        self.doubts = Doubts()
        self.aside = Aside()
        self._pools = pools
        self._access = access
        self._quotas = quotas
        self._cache = ResultCache(cache, self._check_hit)
        self._audit = audit
        self._schema_check_ms = schema_check_ms
        self._approver = Approver(signing_key)
        self._trace_ids = trace_ids()
        self.adopt(catalog)

    def adopt(self, catalog: Catalog) -> None:
        """All that is remembered about a policy goes with it."""
        self.catalog = catalog
        self._versions = catalog.policy_version, catalog.catalog_version
        self._executor = Executor(self._approver, self._versions)
        self._default_source, self.schema = next(iter(catalog.schemas.items()))
        self.smallest_pool = min(pool.size for pool in self._pools.values())
        self._standings = Standings(self._access, catalog)
        self._reviewer = Reviewer(catalog)
        self._courses = Courses(catalog.tables)
        self._verdicts = Verdicts()
        self._copies = Copies(catalog, self._schema_check_ms / 1000)

    def stop_barred(self) -> list[Run]:
        """Follows every change of who has access. Returns the statements that it has stopped."""
        self._standings.clear()
        stopped = []
        for run in self.running:
            if run.refusal is None and (problem := self._access.bars(run.request.caller.principal)):
                run.stop(Refusal(Reason.ACCESS, problem))
                stopped.append(run)
        return stopped

    def execute(self, request: Request, sink: Sink) -> Awaitable[Run]:
        """Streams the result into `sink`. It is whole only if this returns."""
        run = Run(request, "query", next(self._trace_ids))
        return self._govern(run, self._execute(run, sink))

    def describe(self, request: Request) -> Awaitable[tuple[Shape, tuple[Column, ...]]]:
        """Reviews a statement whose parameters are still unknown. Each execution is reviewed again."""
        run = Run(request, "prepare", next(self._trace_ids))
        return self._govern(run, self._describe(run))

    def explain(self, request: Request) -> Awaitable[tuple[CheckedQuery, Admission]]:
        """Goes as far as the plan's verdict."""
        run = Run(request, "explain", next(self._trace_ids))
        return self._govern(run, self._explain(run))

    def vet(self, request: Request) -> Awaitable[CheckedQuery]:
        """Goes as far as review: for a job that is submitted, or whose result is read."""
        run = Run(request, "job", next(self._trace_ids))
        return self._govern(run, self._vet(run))

    def permit(self, principal: Principal) -> None:
        """Raises unless the principal has access at this moment. It is asked wherever time has passed since a login."""
        self._standings[principal]

    def try_settings(self, request: Request, settings: Settings) -> Awaitable[None]:
        """Only the database knows its time zones."""
        run = Run(request, "session", next(self._trace_ids))
        return self._govern(run, self._try_settings(run, settings))

    @contextmanager
    def local(self, request: Request) -> Iterator[Run]:
        """Audits a statement that the front answers, or refuses, within this block and without the database."""
        run = Run(request, "session", next(self._trace_ids))
        try:
            self._let_in(run)
            yield run
        except BaseException as error:
            if not run.is_answered_by(error):
                raise
        finally:
            if run.refusal or not run.passed_on:
                self._record(run)
        if run.refusal:
            raise run.refusal

    async def watched(self, run: Run, steps: Awaitable[T]) -> T:
        """A `local` run that has to wait gets a deadline, and can be stopped like any other."""
        run.budget = run.standing.budget
        run.enter("review", run.budget.total_ms)
        self.running.add(run)
        try:
            return await steps
        finally:
            self.running.remove(run)

    async def parse(self, run: Run, session: Session) -> Command:
        """Reads the text of a `local` run, without holding up the other clients if it is long."""
        text = run.request.text
        if not is_long(text):
            return session.parse(text)
        pause = self._charge(run)
        await self._quotas.keep_pace(run.standing.user, run.budget, pause)
        return await self.watched(run, self.aside.in_process(run, partial(session.parse, text)))

    async def carry_out(self, run: Run, session: Session, command: Command) -> Outcome:
        """The command of a `local` run."""
        view = self.catalog.view(session.principal.role)
        work = partial(session.execute, command, view, run.request.parameters or ())
        return await self.watched(run, self.aside.in_thread(run, work)) if lists_every_table(command) else work()

    @property
    def can_audit(self) -> bool:
        return not self._audit.failing

    def budget(self, principal: Principal) -> Budget:
        return self.catalog.usual_budget(principal)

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
            except _Outdated:  # a reload came while it waited, so it starts again under the new policy
                self._give_back(run)
                continue
            if result.exceeded:
                run.cut = results.cut_by(result.exceeded, query, run.compiled, run.request.truncates)
            return run

    async def _review(self, run: Run) -> tuple[CheckedQuery, Course]:
        if pause := self._charge(run):
            await self._quotas.keep_pace(run.standing.user, run.budget, pause)
        request = run.request
        parameters, query = request.parameters, None
        if request.spec is None and run.action != "prepare" and not (parameters and are_long(parameters)):
            query = self._reviewer.recall(request.text, request.caller, parameters)
        if self._quotas.fleet and not pause:
            await self._charge_in_fleet(run, query)
        if query is None:
            query = await self._review_afresh(run)
        if request.accepted_at is not None:
            query = structs.replace(query, budget=query.budget.for_job())
        if query.budget.queries_per_second < run.budget.queries_per_second:
            await self._charge_for_source(run, query)
        run.course = course = self._courses.of(query)
        run.query, run.budget = query, query.budget
        return query, course

    async def _fetch(self, run: Run, query: CheckedQuery, course: Course, sink: Sink) -> ResultReader:
        shape, budget = query.shape, query.budget
        lease = self._borrow_now(run, shape, course) or await self._borrow(run, shape.source, query.settings)
        if shape.protected:
            await self._count_protected(run, query.principal)

        admission = self._verdicts.recall(course, query, run.started) or await self._judge_plan(
            run, query, course, lease
        )
        run.admission = admission
        self._check_current(query)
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

    async def _count_protected(self, run: Run, principal: Principal) -> None:
        if cap := self.catalog.view(principal.role).role.protected_per_hour:
            await self._quotas.count_protected(run.standing.user, cap, run.trace_id)

    def _check_hit(self, query: CheckedQuery) -> None:
        self.permit(query.principal)
        self._check_current(query)

    def _check_current(self, query: CheckedQuery | None) -> None:
        if query and (query.policy_version, query.catalog_version) != self._versions:
            raise _Outdated(Reason.UNAVAILABLE, "The policy changed while the statement waited. Send it again.")

    async def _describe(self, run: Run) -> tuple[Shape, tuple[Column, ...]]:
        query, _ = await self._review(run)
        lease = await self._borrow(run, query.shape.source, query.settings)
        run.enter("plan", query.budget.plan_ms)
        columns = await planner.describe(lease.connection, query)
        return query.shape, results.callers_columns(query.shape, columns, results.results_codec(query.settings))

    async def _explain(self, run: Run) -> tuple[CheckedQuery, Admission]:
        query, course = await self._review(run)
        lease = await self._borrow(run, query.shape.source, query.settings)
        run.admission = await self._judge_plan(run, query, course, lease)
        return query, run.admission

    async def _vet(self, run: Run) -> CheckedQuery:
        return (await self._review(run))[0]

    async def _try_settings(self, run: Run, settings: Settings) -> None:
        pause = self._charge(run)
        await self._quotas.keep_pace(run.standing.user, run.budget, pause)
        await self._borrow(run, self._default_source, settings)

    def _let_in(self, run: Run) -> None:
        if self._audit.failing:
            raise unwritable()
        if self.closing:
            raise Refusal(Reason.UNAVAILABLE, "The proxy is shutting down. Connect again shortly.")
        if run.started > run.request.valid_until:
            raise results.login_has_ended()
        run.standing = self._standings[run.request.caller.principal]

    def _charge(self, run: Run) -> int:
        """Returns how many nanoseconds the statement must wait."""
        self._let_in(run)
        run.budget = budget = run.standing.budget
        return self._quotas.charge(run.standing.user, budget, run.started)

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

    async def _review_afresh(self, run: Run) -> CheckedQuery:
        request = run.request
        text = request.text
        if request.spec is not None:
            spec = decode_spec(request.spec)
            run.compiled = compile_spec(spec, self.catalog, request.caller, request.accepted_at or time())
            text = run.compiled.sql
        if is_long(text) or (request.parameters and are_long(request.parameters)):
            return await self._check_aside(run, self.aside.in_process)
        if may_read_schema(request):
            return await self._check_aside(run, self.aside.in_thread)
        return self._check(run)

    async def _charge_for_source(self, run: Run, query: CheckedQuery) -> None:
        """A source's ceiling can be below the rate that was charged before the source was known."""
        user = f"{run.standing.user} on {query.shape.source}"
        await self._quotas.keep_pace(user, query.budget, self._quotas.charge(user, query.budget, run.started))

    def _check(self, run: Run) -> CheckedQuery:
        request = run.request
        if compiled := run.compiled:
            parameters = None if request.parameters is None else ()
            return self._reviewer.review(compiled.sql, compiled.caller, parameters, compiled=True)
        if run.action == "prepare":
            return self._reviewer.prepare(request.text, request.caller)
        return self._reviewer.review(request.text, request.caller, request.parameters)

    async def _check_aside(self, run: Run, place: Place) -> CheckedQuery:
        run.enter("review", run.budget.total_ms)
        return await place(run, partial(self._check, run))

    def _borrow_now(self, run: Run, shape: Shape, course: Course) -> Lease | None:
        """What `_borrow` does, where nothing has to be waited for."""
        lane, pool = run.standing.lane, self._pools.get(shape.source)
        if pool is None or shape.copies or not (run.has_slot or self._quotas.take_now(lane, run.budget)):
            return None
        run.has_slot, run.pool = True, pool
        run.lease = lease = pool.lend_now(run.trace_id, lane, course.state, run.started)
        return lease

    async def _borrow(self, run: Run, source: str, settings: Settings) -> Lease:
        """Takes one of the tenant's slots, and a connection that has the session's settings."""
        budget, lane, state = run.budget, run.standing.lane, session_state(settings, run.budget)
        if not run.has_slot:
            run.enter("queue", budget.total_ms)
            await self._quotas.take(lane, budget, run.trace_id)
            run.has_slot = True
        self._check_current(run.query)
        pool = run.pool = self._pools[source]
        run.enter("connect" if pool.has_room(lane) else "pool", budget.connect_ms)
        lease = run.lease = await pool.lend(run.trace_id, lane, state)
        if lease.connection.state != state:
            await lease.connection.adopt(state)
        if run.query and run.query.shape.copies:
            self._check_current(run.query)
            run.enter("connect", budget.total_ms)
            await self._copies.check(run.query.shape, pool.source, lease.connection)
        return lease

    async def _judge_plan(self, run: Run, query: CheckedQuery, course: Course, lease: Lease) -> Admission:
        # EXPLAIN runs parts of a statement, so it has a slot, a deadline and a way to be stopped, as execution has.
        run.enter("plan", query.budget.plan_ms)
        plan = await planner.explain(lease.connection, query, prepared=run.request.parameters is not None)
        in_utf8 = plan.decode(results.results_codec(query.settings), "replace").encode()
        return self._verdicts.judge(course, query, in_utf8, run.started)

    async def _govern(self, run: Run, steps: Awaitable[T]) -> T:
        self.running.add(run)
        try:
            answer = await steps
        except BaseException as error:
            self.doubts.consider(error)
            if not run.is_answered_by(error):
                raise
        finally:
            try:
                if run.lease and run.lease.connection.busy and run.pool:
                    await run.stop_in_database(run.lease, run.pool)
            finally:
                self.running.remove(run)
                self._give_back(run)
                self._record(run)
        if refusal := run.refusal:
            has_not_started = refusal.reason is Reason.UNAVAILABLE and not (run.admission or run.stop_record)
            raise results.NotStarted(*refusal.args) if has_not_started else refusal
        return answer

    def _give_back(self, run: Run) -> None:
        if run.lease and run.pool:
            run.pool.take_back(run.lease)
        if run.has_slot:
            self._quotas.give_back(run.standing.lane, run.trace_id)
        run.lease, run.has_slot = None, False

    def _record(self, run: Run) -> None:
        run.end()
        record = record_of(run, self.catalog, self._audit)
        self.tally.add(record)
        self._audit.write(record)
