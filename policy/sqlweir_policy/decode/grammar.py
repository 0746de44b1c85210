"""The grammar of the SQL that one caller may send: a sentence of it is never refused on policy.

The select list comes before FROM, so each FROM clause has rules of its own, and a parser follows all that still fit.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice, permutations, takewhile

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.view import VisibleTable
from sqlweir_policy.decode.conditions import Conditions, Referrer, Subqueries
from sqlweir_policy.decode.groups import MAX_ITEMS, Endings, Grouping, Groups, function, totals_of, unit_of
from sqlweir_policy.decode.literals import Kind, whole_number
from sqlweir_policy.decode.places import Column, Place, columns_of
from sqlweir_policy.decode.rules import Choice, Part, Symbol
from sqlweir_policy.decode.scopes import Field, Scope, Words, initialled_scope, named_scope, numbered_scopes
from sqlweir_policy.decode.sources import Judge, Source, permitted_sources
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.sql.keys import Keys
from sqlweir_policy.sql.sources import Caller

# These bound the time to build a grammar, and keep it within the 2,000 rules that llguidance follows at once.
ROOM = 2400  # in rules
MAX_NAMED_KEYS = 400
MAX_KEY_PAIRS = 150

_ALIASES = ("n", "cnt", "count", "total", "average")
_ALIAS_PREFIXES = ("total", "sum", "avg", "average", "min", "max", "num", "number", "count")
_SET_OPERATORS = ("UNION", "UNION ALL", "INTERSECT", "EXCEPT")


def build_grammar(catalog: Catalog, caller: Caller, tables: Sequence[VisibleTable]) -> Symbol:
    """The earlier a table, the likelier it is that all its joins are covered."""
    return _Builder(catalog, caller, tables).statement()


class _Builder:
    def __init__(self, catalog: Catalog, caller: Caller, tables: Sequence[VisibleTable]) -> None:
        principal = caller.principal
        self.view = view = catalog.view(principal.role)
        self.keys = Keys(view, principal)
        self.judge = Judge(Reviewer(catalog), caller)
        self.sources = permitted_sources(tables, view.edges, self.judge)
        if not self.sources:
            raise self.judge.refusal or Refusal(Reason.UNKNOWN_TABLE, "Your role has no table. Ask the operator.")
        servers = {catalog.place(source.tables[0].table, principal).source for source in self.sources}
        budgets = [catalog.budget(principal, server) for server in servers]
        self.max_joins = min(budget.max_joins for budget in budgets)
        self.full = view.role.sql == "full"
        self.one_server = len(servers) == 1
        columns = {table: columns_of(table) for table in tables}
        self.words = words = Words(columns, has_default_database=len(view.databases) == 1)
        offset = words.optional((" OFFSET ", whole_number(words, min(budget.max_offset for budget in budgets))))
        self.endings = Endings(
            words.optional((" AS ", self._alias())),
            words.optional(" ASC", " DESC"),
            words.optional((words.gap, "LIMIT ", whole_number(words, 999_999), offset)),
        )
        self.named = [named_scope(words, source) for source in self.sources]
        self.subqueries = Subqueries()
        self._protected: dict[Source, list[int]] = {}
        self._keys_left, self._pairs_left = MAX_NAMED_KEYS, MAX_KEY_PAIRS

    def statement(self) -> Symbol:
        words = self.words
        operands = self._operands() if self.full and self.one_server else (None, None)
        if self.full:
            self.subqueries = self._subqueries()
        blocks = words.rule(*(block for scope in self._scopes() for block in self._blocks(scope, operands)))
        statement = words.rule(("SELECT ", blocks, words.optional(";"), words.optional("\n")))
        if not statement:
            raise Refusal(Reason.UNSUPPORTED, "No grammar covers these tables. Choose others, or write the SQL.")
        return statement

    def _scopes(self) -> Iterator[Scope]:
        """Every table and join of two; then, while there is room, joins of three and aliases."""
        yield from (scope for scope in self.named if len(scope.source.tables) < 3)
        triples = (scope for scope in self.named if len(scope.source.tables) == 3)
        joins_first = sorted(self.sources, key=lambda source: len(source.tables) != 2)
        initialled = (initialled_scope(self.words, source) for source in joins_first)
        numbered = (scope for source in joins_first for scope in numbered_scopes(self.words, source))
        yield from takewhile(lambda _: len(self.words) < ROOM, filter(None, chain(triples, initialled, numbered)))

    def _alias(self) -> Part:
        """No alias is a column's name, or ORDER BY would take it for that column."""
        taken = {name for columns in self.words.columns.values() for name in columns}
        stems = {name.partition("_")[0] for name in taken if "_" in name}
        prefix = self.words.token(*(f"{stem}_" for stem in _ALIAS_PREFIXES if stem not in stems))
        suffix = self.words.token(*(end for end in ("_count", "_total") if not any(n.endswith(end) for n in taken)))
        rest = self.words.pattern("[a-z] [a-z_]{0,23}")
        return self.words.token(*(each for each in _ALIASES if each not in taken), (prefix, rest), (rest, suffix))

    def _rows(self, scope: Scope, where: Part) -> Part:
        return self.words.rule((scope.from_clause(outer_joins=self.full), where))

    def _inner_rows(self, scope: Scope) -> Part:
        return self._rows(scope, Conditions(scope, Subqueries(), outermost=False).where())

    def _operands(self) -> tuple[Part, Part]:
        """What may follow a block of one column, and of two, in a set operation."""
        words = self.words
        joins = 1 if self.max_joins > 2 else 0  # the block before it may have two
        scopes = [scope for scope in self.named if len(scope.source.links) <= joins]
        ends = [(scope.name(scope.at(Place.SELECTED)), self._inner_rows(scope)) for scope in scopes]
        start = words.rule((words.gap, words.rule(*_SET_OPERATORS), words.gap, "SELECT "))
        one, two = words.rule(*ends), words.rule(*((column, ", ", column, rows) for column, rows in ends))
        return words.rule((start, one)), words.rule((start, two))

    def _subqueries(self) -> Subqueries:
        words, extreme = self.words, function(self.words, "MIN", "MAX")
        singles = {s.source.tables[0]: (s, self._inner_rows(s)) for s in self.named if not s.source.links}
        values: dict[Kind, list[Choice]] = {Kind.NUMBER: [], Kind.DATE: []}
        for scope, rows in singles.values() if self.one_server else ():
            values[Kind.NUMBER].append((totals_of(scope), rows))
            for kind, choices in values.items():
                fields = [field for field in scope.at(Place.EXTREME_TESTED) if field.column.kind is kind]
                choices.append((extreme, scope.name(fields), ")", rows))
        members: dict[Column, list[Choice]] = {}
        referrers: dict[Column, list[Referrer]] = {}
        for table, name, other, other_name in self._lookups():
            scope, rows = singles[other]
            column, field = words.columns[table][fold(name)], scope.field(0, other_name)
            if Place.SELECTED in field.column.places and self.judge.looks_up(table, name, other, other_name):
                members.setdefault(column, []).append((scope.name([field]), rows))
            elif not other.table.max_days and table is not other:  # the join that permits this is a source
                more = words.optional((" AND ", Conditions(scope, Subqueries(), outermost=False).conjuncts))
                start = words.rule(("SELECT 1", scope.from_clause(outer_joins=False), words.gap, "WHERE "))
                referrer = Referrer(fold(other.table.schema.name), start, scope.qualified(field), more)
                referrers.setdefault(column, []).append(referrer)
        return Subqueries(
            {kind: words.rule(("SELECT ", words.rule(*choices))) for kind, choices in values.items()},
            {column: words.rule(("SELECT ", words.rule(*choices))) for column, choices in members.items()},
            referrers,
        )

    def _lookups(self) -> Iterator[tuple[VisibleTable, str, VisibleTable, str]]:
        for source in self.sources:
            if len(source.links) == 1 and len(pairs := source.links[0].pairs) == 1:
                (child, parent), ((ours, theirs),) = source.tables, pairs
                yield from ((child, ours, parent, theirs), (parent, theirs, child, ours))

    def _blocks(self, scope: Scope, operands: tuple[Part, Part]) -> Iterator[Choice]:
        conditions = Conditions(scope, self.subqueries, outermost=True)
        yield from self._plain(scope, self._rows(scope, conditions.where()), operands)
        row_keys = list(self._row_keys(scope))
        for grouping in self._groupings(scope, conditions):
            groups = Groups(grouping, self.endings)
            yield from groups.blocks(self._named_keys(groups), row_keys)

    def _plain(self, scope: Scope, rows: Part, operands: tuple[Part, Part]) -> Iterator[Choice]:
        words, endings = self.words, self.endings
        selected = scope.at(Place.SELECTED)
        item = words.rule((scope.name(selected), endings.alias))
        order = words.listed(3, words.rule((scope.name(scope.at(Place.SORTED)), endings.direction)))
        ending = words.rule((rows, words.optional((words.gap, "ORDER BY ", order)), endings.limit))
        second = words.rule(ending, (rows, operands[1]), (", ", words.listed(MAX_ITEMS - 2, item), ending))
        yield item, words.rule(ending, (rows, operands[0]), (", ", item, second))
        # After DISTINCT, ORDER BY may name only what is selected.
        sortable = [field for field in selected if Place.SORTED in field.column.places]
        ordered = words.rule((rows, words.gap, "ORDER BY "))
        names = [scope.name([field]) for field in sortable if not scope.source.links and not scope.aliases]
        by_name = words.rule(*((name, ordered, name) for name in names[: MAX_NAMED_KEYS // len(self.sources)]))
        by_position = (scope.name(sortable), words.up_to(MAX_ITEMS - 1, (", ", item)), ordered, "1")
        in_order = (words.rule(by_name, by_position), endings.direction)
        yield "DISTINCT ", words.rule((words.listed(MAX_ITEMS, item), rows), in_order), endings.limit

    def _groupings(self, scope: Scope, conditions: Conditions) -> Iterator[Grouping]:
        tables, grants = scope.source.tables, self.view.role.grants
        limits = {position: grants[tables[position].id].aggregate_by for position in self._protected_tables(scope)}
        terms = [(Grouping(scope, None, frozenset(at for at, by in limits.items() if by is None)), conditions)]
        for position, allowed in limits.items():
            if allowed is not None:

                def narrows(field: Field, allowed: tuple[str, ...] = allowed) -> bool:
                    return field.column.id in allowed

                narrowed = Conditions(scope, Subqueries(), outermost=True, narrows=narrows)
                terms.append((Grouping(scope, None, frozenset({position}), narrows), narrowed))
        units = dict.fromkeys(unit for field in scope.at(Place.SUMMED) if (unit := unit_of(scope, field)))
        for grouping, tests in terms:
            for pinned in [(), *((unit,) for unit in units)]:
                if rows := self._rows(scope, tests.where(pinned)):
                    yield Grouping(scope, rows, grouping.protected, grouping.narrows, frozenset(pinned))

    def _protected_tables(self, scope: Scope) -> list[int]:
        """Those whose restricted columns review lets be aggregated over this source; one copy of each."""
        source = scope.source
        if source not in self._protected:
            samples = dict(scope.at(Place.COUNTED, lambda field: field.column.restricted))
            passed = {source.tables[at]: at for at in samples if self.judge.aggregates(source, at, samples[at].name)}
            self._protected[source] = list(passed.values())
        return self._protected[source]

    def _named_keys(self, groups: Groups) -> list[tuple[Field, ...]]:
        keys: list[tuple[Field, ...]] = [(key,) for key in groups.keys[: self._keys_left]]
        self._keys_left -= len(keys)
        if groups.scope.aliases:
            return keys
        pairs = len(groups.keys) * (len(groups.keys) - 1)
        if not groups.scope.source.links and pairs <= self._pairs_left:
            self._pairs_left -= pairs
            return [*keys, *permutations(groups.keys, 2)]
        with_units = list(islice(groups.pairs_with_units(), self._keys_left))
        self._keys_left -= len(with_units)
        return keys + with_units

    def _row_keys(self, scope: Scope) -> Iterator[Field]:
        for position, table in enumerate(scope.source.tables):
            unique = (key for key in table.keys if key.unique and (self.keys.one_tenant or not key.within_tenant))
            columns = (table.columns[fold(key.columns[0])].schema for key in unique if len(key.columns) == 1)
            if name := next((column.name for column in columns if not column.nullable), None):
                yield scope.field(position, name)
