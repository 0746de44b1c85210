"""The passes that turn a caller's text into the statement that is run, in order.

`_judge` reads the text and applies the policy. `_rewrite` writes the final SQL and checks it. Both are skipped for a
statement that differs from an earlier one only in its literals: see `templates.py`.
"""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from sqlweir_policy import templates
from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.model import Table, Use
from sqlweir_policy.catalog.owners import with_owners
from sqlweir_policy.catalog.places import Place
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql import describe
from sqlweir_policy.sql.advice import check_names
from sqlweir_policy.sql.aggregates import protect_groups
from sqlweir_policy.sql.authorize import authorize
from sqlweir_policy.sql.bind import Statement, bind
from sqlweir_policy.sql.descending import sort_falling_ties
from sqlweir_policy.sql.emit import Emitter
from sqlweir_policy.sql.fanout import note_fan_out
from sqlweir_policy.sql.grouping import complete_groups, defer_totals, keep_floats, shorten_extremes
from sqlweir_policy.sql.guards import guard
from sqlweir_policy.sql.joins import check_joins, equalities
from sqlweir_policy.sql.keys import Keys
from sqlweir_policy.sql.limits import check_language, check_size
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.lone import lone_table
from sqlweir_policy.sql.outer_joins import check_joins_in_reach, drop_unmatched_rows
from sqlweir_policy.sql.parse import parse_query
from sqlweir_policy.sql.partial_dates import find_zero_dates, keep_partial_dates
from sqlweir_policy.sql.rollups import keep_out_of_rollups
from sqlweir_policy.sql.scan import Kind, Lexeme, scan
from sqlweir_policy.sql.scope import Scoper
from sqlweir_policy.sql.setops import enclose_set_operations
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.sql.stand_ins import avoid_stand_ins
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
    copies: tuple[tuple[str, str], ...]  # as in `Shape`
    budget: Budget
    uses: dict[str, Use]
    follows_clock: bool  # the verdict may be another at another time
    protected: bool  # it aggregates a column that the caller may not display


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
        split = templates.split(text, (caller.principal, caller.settings, compiled), parameters)
        template = self._templates.find(split) or self._review(text, split, caller, parameters or (), compiled)
        return template.fill(split.literals, split.parameters)

    def recall(self, text: str, caller: Caller, parameters: Sequence[Value] | None) -> CheckedQuery | None:
        """What `review` gives, if that is remembered and takes only a moment."""
        if len(text) > templates.MAX_TEXT_LENGTH:
            return None
        split = templates.split(text, (caller.principal, caller.settings, False), parameters)
        template = self._templates.find(split)
        return template.fill_quickly(split.literals, split.parameters) if template else None

    def prepare(self, text: str, caller: Caller) -> CheckedQuery:
        """Reviews a statement whose placeholders have no values yet, for its result's columns. Never run it."""
        split = templates.split(text, (caller.principal, caller.settings, "prepare"), None)
        template = self._templates.find(split) or self._review(text, split, caller, None, False)
        return template.fill_without_rows(split.literals, [None] * template.query.shape.parameter_count)

    def vet(self, text: str, caller: Caller) -> None:
        """Raises what the policy has against a statement, without making anything that could be run."""
        self._judge(text, caller, (), False)

    def _review(
        self, text: str, split: Split, caller: Caller, parameters: Sequence[Value] | None, compiled: bool
    ) -> Template:
        try:
            return self._rewrite(self._judge(text, caller, parameters, compiled), split, caller)
        except RecursionError:
            raise Refusal(Reason.LIMIT, "The statement nests or chains too deeply. Split it up.") from None

    def _judge(self, text: str, caller: Caller, parameters: Sequence[Value] | None, compiled: bool) -> _Judged:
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
        tables = describe.stored_tables(statement)
        source, copies = _source_and_copies(tables, catalog, principal)
        budget = catalog.budget(principal, source)
        if not compiled:
            check_names(text, lexemes, catalog.schemas[source].reserved)

        if tables:
            if not compiled:
                check_language(statement, view.role)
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

    def _rewrite(self, judged: _Judged, split: Split, caller: Caller) -> Template:
        catalog, principal, settings = self.catalog, caller.principal, caller.settings
        statement = judged.statement
        if settings.select_limit is not None and not statement.query.limit:
            statement.query.limit = Limit(constant(settings.select_limit))
        # These describe the caller's own statement, so they come before it is changed.
        columns = describe.result_columns(statement.query)
        joins, lookup = equalities(statement), describe.is_lookup(statement, judged.keys)
        key_range = None if lookup else describe.key_range(statement, judged.keys)

        complete_groups(statement, judged.keys, settings)
        shorten_extremes(statement)
        defer_totals(statement, judged.keys)
        find_zero_dates(statement)
        misjudged = drop_unmatched_rows(statement)
        enclose_set_operations(statement, catalog.schemas[judged.source].variables)
        keep_out_of_rollups(statement.query, judged.tables, catalog, catalog.schemas[judged.source])
        emitter = Emitter(Scoper(catalog, principal, settings))
        sort_falling_ties(statement, emitter.scoper, self._clock())
        avoid_stand_ins(statement, emitter.scoper)
        guard(statement, emitter.scoper)
        check_joins_in_reach(misjudged, statement)
        keep_floats(statement)
        keep_partial_dates(statement, emitter.scoper)
        marked_sql = emitter.statement(statement.query, lone_table(statement))

        shape = Shape(
            _fingerprint(judged.lexemes),
            judged.source,
            columns,
            describe.reads(statement, emitter),
            tables=tuple(table.schema.id for table in judged.tables),
            uses={name: _use_names(made) for name, made in judged.uses.items()},
            joins=tuple(f"{'.'.join(left)}={'.'.join(right)}" for left, right in joins),
            notices=tuple(statement.notices),
            first_look=describe.first_look(statement, emitter),
            lookup=lookup,
            volatile=describe.is_volatile(statement) or emitter.scoper.follows_clock,
            concatenates="GROUP_CONCAT" in statement.functions,
            protected=judged.protected,
            parameter_count=judged.placeholders,
            copies=judged.copies,
            views=describe.views_digest(judged.tables, catalog),
        )
        versions = catalog.policy_version, catalog.catalog_version
        marked = CheckedQuery(shape, marked_sql, (), principal, settings, judged.budget, *versions, lookup)
        template, pins = templates.build(split, emitter.slots, statement.labelled_spans, key_range or (), marked)
        if inlays := emitter.inlays:
            template = templates.with_inlays(template, split, inlays, describe.reads_only_inlays(statement, emitter))
        final = template.fill_without_rows(split.literals, split.parameters or [None] * judged.placeholders)
        if emitter.lone_scope:
            self._verifier.verify_lone(final.sql, emitter.lone_scope, len(final.parameters), principal)
        else:
            self._verifier.verify(final.sql, emitter.wrappers, len(final.parameters), principal)
        holds_later = not (statement.reads_session or judged.follows_clock)
        if holds_later and all(inlay.table.follows_view for inlay in inlays):
            self._templates.remember(split, template, pins)
        return template


def _source_and_copies(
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
    return tuple(sorted(uses.names()))


def fingerprint(text: str) -> str:
    """Names a statement's form, without its literals. All texts that cannot be scanned share one."""
    with suppress(Refusal):
        return _fingerprint(scan(text))
    return _fingerprint([])


def _fingerprint(lexemes: list[Lexeme]) -> str:
    words = [lexeme.key or (lexeme.text if lexeme.kind in (Kind.WORD, Kind.NAME) else "?") for lexeme in lexemes]
    return hashlib.blake2b("\0".join(words).encode(errors="replace"), digest_size=8).hexdigest()
