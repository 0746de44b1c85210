"""The passes that turn a caller's text into the statement that is run, in order."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from sqlweir_policy import templates
from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.model import ByParent, Table, Use
from sqlweir_policy.catalog.places import Place
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.tables import with_owners
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql import describe, functions
from sqlweir_policy.sql.aggregates import protect_groups
from sqlweir_policy.sql.authorize import authorize
from sqlweir_policy.sql.bind import Statement, bind
from sqlweir_policy.sql.emit import Emitter
from sqlweir_policy.sql.fanout import note_fan_out
from sqlweir_policy.sql.grouping import complete_groups, defer_totals, shorten_extremes
from sqlweir_policy.sql.guards import guard
from sqlweir_policy.sql.joins import check_joins, equalities
from sqlweir_policy.sql.keys import Keys
from sqlweir_policy.sql.limits import check_language, check_size
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.parse import parse_query
from sqlweir_policy.sql.rules import bind_rule
from sqlweir_policy.sql.scan import Kind, Lexeme, scan
from sqlweir_policy.sql.scope import Scoper
from sqlweir_policy.sql.setops import enclose_set_operations
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.sql.timespan import check_time_ranges
from sqlweir_policy.sql.tree import Limit
from sqlweir_policy.sql.units import check_units
from sqlweir_policy.sql.verify import Verifier
from sqlweir_policy.templates import Split, Template, Templates
from sqlweir_policy.values import Value


class _Judged(Struct, frozen=True):
    """A statement that the policy allows, and what was learned on the way."""

    statement: Statement
    lexemes: list[Lexeme]
    placeholders: int
    keys: Keys
    tables: list[Table]
    source: str
    copies: tuple[tuple[str, str], ...]
    budget: Budget
    uses: dict[str, Use]
    follows_clock: bool
    protected: bool


class Reviewer:
    """Reviews statements against one catalog."""

    def __init__(self, catalog: Catalog, clock: Callable[[], float] = time.time) -> None:
        self.catalog = catalog
        self._clock = clock
        self._templates = Templates()
        self._verifier = Verifier(catalog)

    def review(
        self, text: str, caller: Caller, parameters: Sequence[Value] | None = None, *, compiled: bool = False
    ) -> CheckedQuery:
        """`parameters` holds the values of one execution of a prepared statement.

        `compiled` says that the proxy wrote the text from a spec. That lifts the role's `sql` limit, and nothing else.
        """
        statement = templates.split(text, (caller.principal, caller.settings, compiled), parameters)
        template = self._templates.find(statement) or self._review(text, statement, caller, parameters or (), compiled)
        return template.fill(statement.literals, statement.parameters)

    def recall(self, text: str, caller: Caller, parameters: Sequence[Value] | None) -> CheckedQuery | None:
        """What `review` gives, if that is remembered and takes only a moment."""
        if len(text) > templates.MAX_TEXT_LENGTH:
            return None
        statement = templates.split(text, (caller.principal, caller.settings, False), parameters)
        template = self._templates.find(statement)
        return template.fill_quickly(statement.literals, statement.parameters) if template else None

    def prepare(self, text: str, caller: Caller) -> CheckedQuery:
        """Reviews a statement whose placeholders have no values yet, for its result's columns. Never run it."""
        statement = templates.split(text, (caller.principal, caller.settings, "prepare"), None)
        template = self._templates.find(statement) or self._review(text, statement, caller, None, False)
        return template.fill_without_rows(statement.literals, [None] * template.query.shape.parameter_count)

    def vet(self, text: str, caller: Caller) -> None:
        """Raises what the policy has against a statement, without making anything that could be run."""
        self._judged(text, caller, (), False)

    def _review(
        self, text: str, split: Split, caller: Caller, parameters: Sequence[Value] | None, compiled: bool
    ) -> Template:
        try:
            return self._passes(text, split, caller, parameters, compiled)
        except RecursionError:
            raise Refusal(Reason.LIMIT, "The statement nests or chains too deeply. Split it up.") from None

    def _judged(self, text: str, caller: Caller, parameters: Sequence[Value] | None, compiled: bool) -> _Judged:
        catalog, principal, settings = self.catalog, caller.principal, caller.settings
        view = catalog.view(principal.role)
        keys = Keys(view, principal)

        lexemes = scan(text, ansi_quotes=settings.has_mode("ANSI_QUOTES"))
        parsed = parse_query(text, lexemes, settings)
        if parameters is not None and len(parameters) != parsed.placeholders:
            raise Refusal(
                Reason.SYNTAX, "Each ? needs a value. Send the statement as a prepared one, or write values in."
            )
        statement = bind(parsed.query, text, view, caller, parameters)
        tables = list(dict.fromkeys(each.table.table for b in statement.blocks for each in b.relations if each.table))
        source, copies = _whereabouts(tables, catalog, principal)
        budget = catalog.budget(principal, source)

        if tables and not compiled:
            check_language(statement, view.role)
        if tables:
            check_size(statement, budget)
        uses = authorize(statement, view)
        check_joins(statement, view, keys)
        check_units(statement, keys)
        follows_clock = check_time_ranges(statement, self._clock())
        note_fan_out(statement, keys)
        protected = protect_groups(statement, view, keys)
        return _Judged(
            statement,
            lexemes,
            parsed.placeholders,
            keys,
            tables,
            source,
            copies,
            budget,
            uses,
            follows_clock,
            protected,
        )

    def _passes(
        self, text: str, split: Split, caller: Caller, parameters: Sequence[Value] | None, compiled: bool
    ) -> Template:
        catalog, principal, settings = self.catalog, caller.principal, caller.settings
        judged = self._judged(text, caller, parameters, compiled)
        statement = judged.statement
        if settings.select_limit is not None and not statement.query.limit:
            statement.query.limit = Limit(constant(settings.select_limit))
        joins, lookup = equalities(statement), describe.is_lookup(statement, judged.keys)
        key_range = None if lookup else describe.key_range(statement, judged.keys)

        complete_groups(statement, judged.keys, settings)
        shorten_extremes(statement)
        defer_totals(statement, judged.keys)
        enclose_set_operations(statement)
        emitter = Emitter(Scoper(catalog, principal, settings))
        guard(statement, emitter.scoper)
        marked_sql = emitter.query(statement.query)

        shape = Shape(
            _digest(judged.lexemes),
            judged.source,
            describe.result_columns(statement.query),
            describe.reads(statement, emitter),
            tables=tuple(table.schema.id for table in judged.tables),
            uses={name: _use_names(made) for name, made in judged.uses.items()},
            joins=tuple(f"{'.'.join(left)}={'.'.join(right)}" for left, right in joins),
            notices=tuple(statement.notices),
            first_look=describe.first_look(statement, emitter),
            lookup=lookup,
            volatile=_is_volatile(statement) or emitter.scoper.follows_clock,
            concatenates="GROUP_CONCAT" in statement.functions,
            protected=judged.protected,
            parameter_count=judged.placeholders,
            copies=judged.copies,
        )
        versions = catalog.policy_version, catalog.catalog_version
        marked = CheckedQuery(shape, marked_sql, (), principal, settings, judged.budget, *versions, lookup)
        template, pins = templates.build(split, emitter.slots, statement.labelled_spans, key_range or (), marked)
        if inlays := emitter.inlays:
            template = templates.with_inlays(template, split, inlays, describe.reads_only_inlays(statement, emitter))
        final = template.fill_without_rows(split.literals, split.parameters or [None] * judged.placeholders)
        self._verifier.verify(final.sql, emitter.wrappers, len(final.parameters), principal)
        if not (statement.reads_session or judged.follows_clock) and all(each.table.follows_view for each in inlays):
            self._templates.remember(split, template, pins)
        return template


def _whereabouts(
    tables: list[Table], catalog: Catalog, principal: Principal
) -> tuple[str, tuple[tuple[str, str], ...]]:
    """The source that has all of these tables and their owners, and the tenant's copies among them."""
    sources, copies = set(), []
    for table_id in with_owners((table.schema.id for table in tables), catalog.tables):
        table = catalog.tables[table_id]
        place = catalog.place(table, principal)
        sources.add(place.source)
        if place != Place(table.source, table.schema.database):
            copies.append((table_id, place.database))
    if len(sources) > 1:
        raise Refusal(Reason.UNSUPPORTED, "These tables are on different servers. Query each by itself.")
    return next(iter(sources or catalog.schemas)), tuple(copies)


@cache
def _use_names(uses: Use) -> tuple[str, ...]:
    return tuple(sorted(str(use.name).lower() for use in uses))


def _is_volatile(statement: Statement) -> bool:
    groups = {functions.SIGNATURES[name].group for name in statement.functions}
    return (
        statement.reads_session
        or not groups.isdisjoint((functions.CLOCK, functions.SESSION))
        or "RAND" in statement.functions
    )


def fingerprint(text: str) -> str:
    """Names a statement's form, without its literals. All texts that cannot be scanned share one."""
    with suppress(Refusal):
        return _digest(scan(text))
    return _digest([])


def _digest(lexemes: list[Lexeme]) -> str:
    words = [lexeme.key or (lexeme.text if lexeme.kind in (Kind.WORD, Kind.NAME) else "?") for lexeme in lexemes]
    return hashlib.blake2b("\0".join(words).encode(errors="replace"), digest_size=8).hexdigest()


class RuleFault(Struct, frozen=True):
    table: str
    role: str | None
    key: str
    problem: str


def rule_faults(catalog: Catalog) -> list[RuleFault]:
    """The row rules that cannot be enforced."""
    rules: list[tuple[str, str | None, str, str | None]] = []
    for table_id, table in catalog.tables.items():
        rules += [(table_id, None, "rows", table.rows)]
        rules += [(table_id, None, "when", table.owner.when)] if isinstance(table.owner, ByParent) else []
    for role in catalog.roles.values():
        rules += [(table_id, role.name, "rows", grant.rows) for table_id, grant in role.grants.items()]
    faults = []
    for table_id, role_name, key, rule in rules:
        try:
            if rule is not None and table_id in catalog.tables:
                bind_rule(rule, catalog.tables[table_id], None)
        except Refusal as refusal:
            faults.append(RuleFault(table_id, role_name, key, refusal.advice))
    return faults
