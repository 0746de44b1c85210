"""What surrounds every statement, whether it goes to the database or the proxy answers it.

On the way in, its caller must have access. On every way out, a cancellation too, it is stopped in the database, its
connection and slot are given back, and one audit record is written before the caller hears of the end.
"""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.session import Command, Outcome, Session, lists_every_table
from sqlweir_proxy.audit import AuditLog, Ticket, unwritable
from sqlweir_proxy.direct import in_task
from sqlweir_proxy.gateway.aside import Aside
from sqlweir_proxy.gateway.faults import Doubts, NotStarted, login_has_ended
from sqlweir_proxy.gateway.lending import Lender
from sqlweir_proxy.gateway.lengths import is_long
from sqlweir_proxy.gateway.quotas import Quotas
from sqlweir_proxy.gateway.records import record_of, unreviewed_heading
from sqlweir_proxy.gateway.running import Running
from sqlweir_proxy.gateway.runs import Request, Run, trace_ids
from sqlweir_proxy.gateway.standings import Standings
from sqlweir_proxy.gateway.strays import Strays
from sqlweir_proxy.identity import Access
from sqlweir_proxy.readiness import end_of_round
from sqlweir_proxy.tally import Tally

T = TypeVar("T")


class Governor:
    """Each public method raises nothing but a `Refusal`. `running.watch` must be running."""

    def __init__(self, audit: AuditLog, access: Access, quotas: Quotas, lender: Lender) -> None:
        self.closing = False
        self.running = Running()
        self.strays = Strays(audit)
        self.tally = Tally()
        self.doubts = Doubts()
        self.aside = Aside()
        self.lender = lender
        self._audit = audit
        self._access = access
        self._quotas = quotas
        self._trace_ids = trace_ids()

    def adopt(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._standings = Standings(self._access, catalog)
        self.lender.adopt(catalog)

    @property
    def can_audit(self) -> bool:
        return not self._audit.failing

    def budget(self, principal: Principal) -> Budget:
        return self.catalog.usual_budget(principal)

    def permit(self, principal: Principal) -> None:
        """Raises unless the principal has access at this moment. It is asked wherever time has passed since a login."""
        self._standings[principal]

    def stop_barred(self) -> list[Run]:
        """Follows every change of who has access. Returns the statements that it has stopped."""
        self._standings.clear()
        stopped = []
        for run in self.running:
            if run.refusal is None and (problem := self._access.bars(run.request.caller.principal)):
                run.stop(Refusal(Reason.ACCESS, problem))
                stopped.append(run)
        return stopped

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
                self._audit.commit(self._record(run))
        if run.refusal:
            raise run.refusal.copy()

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

    async def _govern(self, run: Run, steps: Awaitable[T]) -> T:
        """Awaits the steps of a run, and cleans up after them however they end."""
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
                    await in_task(run.stop_in_database(run.lease, run.pool, self.strays))
            finally:
                self.running.remove(run)
                self.lender.take_back(run)
                ticket = self._record(run)
                await end_of_round()
                self._audit.commit(ticket)
        if refusal := run.refusal:
            has_not_started = refusal.reason is Reason.UNAVAILABLE and not (run.admission or run.stop_record)
            raise NotStarted(*refusal.args) if has_not_started else refusal.copy()
        return answer

    def _let_in(self, run: Run) -> None:
        if self._audit.failing:
            raise unwritable()
        if self.closing:
            raise Refusal(Reason.UNAVAILABLE, "The proxy is shutting down. Connect again shortly.")
        if run.started > run.request.valid_until:
            raise login_has_ended()
        run.standing = self._standings[run.request.caller.principal]

    def _charge(self, run: Run) -> int:
        """Returns how many nanoseconds the statement must wait."""
        self._let_in(run)
        run.budget = budget = run.standing.budget
        return self._quotas.charge(run.standing.user, budget, run.started)

    def _record(self, run: Run) -> Ticket:
        run.end()
        record = record_of(run, self.catalog, self._audit)
        self.tally.add(record)
        return self._audit.add(record, run.course.heading if run.course else unreviewed_heading(run, self.catalog))
