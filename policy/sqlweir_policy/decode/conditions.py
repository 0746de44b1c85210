"""WHERE clauses. A restricted column is compared bare with constants, in a conjunct of its own, in one block."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.decode import literals
from sqlweir_policy.decode.literals import NUMBER, Constants, Kind, literal, whole_number
from sqlweir_policy.decode.places import Column, Place
from sqlweir_policy.decode.rules import Choice, Part, Symbol, once
from sqlweir_policy.decode.scopes import Field, Scope, Words

MAX_CONDITIONS = 6
MAX_LISTED_VALUES = 20
COMPARISONS = ("=", "!=", "<>", "<", "<=", ">", ">=")
DATE_PARTS = ("YEAR(", "MONTH(", "DAY(")


class Referrer(Struct, frozen=True):
    """The parts of `SELECT 1 FROM table WHERE column = <an outer column> AND ...`."""

    table: str  # its folded name, which hides an outer table of that name
    start: Part
    column: Part
    more: Part


class Subqueries(Struct, frozen=True):
    values: Mapping[Kind, Part] = {}  # queries of one value
    members: Mapping[Column, Part] = {}  # queries of the columns that are joined to this one
    referrers: Mapping[Column, Sequence[Referrer]] = {}  # the same, for those that cannot be selected


@once
def comparison(words: Words) -> Symbol | None:
    return words.rule((" ", words.token(*COMPARISONS), " "))


class Conditions:
    """`outermost` is true of one block in a statement: the only one that may test restricted columns."""

    def __init__(
        self, scope: Scope, subqueries: Subqueries, *, outermost: bool, narrows: Callable[[Field], bool] | None = None
    ) -> None:
        self.scope = scope
        self.words = words = scope.words
        tables = scope.source.tables
        free = scope.at(Place.TESTED, narrows)
        first_copies = set(map(tables.index, tables)) if outermost else set()  # a column may be tested in one place
        bare = [field for field in scope.at(Place.TESTED_BARE, narrows) if field.position in first_copies]
        self.testable = {*free, *bare}
        # Another bound on a time that must be bounded could make its range too long.
        times = {f"{each.id}.{each.table.time}" for each in tables if each.table.max_days}
        free, bare = ([field for field in fields if field.column.id not in times] for fields in (free, bare))
        self._free = words.rule(*self._tests(free), *self._loose_tests(free, subqueries))
        self._either = words.rule((self._free, " OR ", words.listed(MAX_CONDITIONS - 1, self._free, " OR ")))
        conjunct = words.rule(
            self._free,
            ("(", self._either, ")"),
            *self._tests(bare),
            *self._memberships([field for field in scope.fields if not narrows or narrows(field)], subqueries),
        )
        self.conjuncts = words.listed(MAX_CONDITIONS, conjunct, " AND ")

    def where(self, pinned: Sequence[Field] = ()) -> Part:
        """With the time ranges that the tables demand, and with each pinned column equal to a constant."""
        words, tables, conjuncts = self.words, self.scope.source.tables, self.conjuncts
        required = [self._time_range(position) for position, each in enumerate(tables) if each.table.max_days]
        required += [self._pin(field) for field in pinned]
        if not required:
            return words.optional((words.gap, "WHERE ", words.rule(conjuncts, self._either)))
        others = [part for test in required[1:] for part in (" AND ", test)]
        before, after = words.optional((conjuncts, " AND ")), words.optional((" AND ", conjuncts))
        return words.rule((words.gap, "WHERE ", before, required[0], *others, after))

    def _tests(self, fields: list[Field]) -> Iterator[Choice]:
        alike: dict[tuple[Constants, bool], list[Field]] = {}
        for field in fields:
            alike.setdefault((field.column.constants, field.column.restricted), []).append(field)
        for (constants, restricted), group in alike.items():
            yield self.scope.name(group), _predicate(self.words, constants, restricted)

    def _loose_tests(self, fields: list[Field], subqueries: Subqueries) -> Iterator[Choice]:
        words, compared = self.words, comparison(self.words)
        if dates := self.scope.name(field for field in fields if field.column.kind is Kind.DATE):
            units = words.rule("HOUR", "DAY", "WEEK", "MONTH", "YEAR")
            ago = words.optional((" - INTERVAL ", whole_number(words, 999), " ", units))
            yield dates, compared, words.rule("NOW()", "CURDATE()"), ago
            yield words.rule(*DATE_PARTS), dates, ")", compared, literal(words, NUMBER)
            yield "DATE(", dates, ")", compared, words.pattern(literals.DAY)
        for kind, query in subqueries.values.items():
            yield self.scope.name(field for field in fields if field.column.kind is kind), compared, "(", query, ")"

    def _memberships(self, fields: list[Field], subqueries: Subqueries) -> Iterator[Choice]:
        words, scope, negated = self.words, self.scope, self.words.optional("NOT ")
        for field in fields:
            if query := subqueries.members.get(field.column):
                yield scope.name([field]), " ", negated, "IN (", query, ")"
            for inner in subqueries.referrers.get(field.column, ()):
                if inner.table != fold(scope.qualifiers[field.position]):
                    outer = scope.qualified(field)
                    equal = words.rule((inner.column, " = ", outer), (outer, " = ", inner.column))
                    yield negated, "EXISTS (", inner.start, equal, inner.more, ")"

    def _time_range(self, position: int) -> Part:
        words, table = self.words, self.scope.source.tables[position].table
        field, days = self.scope.field(position, table.time or ""), table.max_days or 0
        if field not in self.testable:
            return None
        name, free = self.scope.name([field]), not field.column.restricted
        return words.rule(
            (name, " ", words.token(">", ">="), " NOW() - INTERVAL ", whole_number(words, days), " DAY"),
            ("DATE(", name, ") = ", words.pattern(literals.DAY)) if free else None,
            ("YEAR(", name, ") = ", words.pattern(literals.YEAR)) if free and days >= 366 else None,
        )

    def _pin(self, field: Field) -> Part:
        if field not in self.testable or field.column.computed:
            return None
        return self.words.rule((self.scope.name([field]), " = ", literal(self.words, field.column.constants)))


@once
def _predicate(words: Words, constants: Constants, restricted: bool) -> Symbol | None:
    value, negated = literal(words, constants), words.optional("NOT ")
    # Review takes no test of a restricted column that can fail, as LIKE can when it converts its pattern.
    charset = "ascii" if restricted and constants.charset != "utf8mb4" else constants.charset
    return words.rule(
        (comparison(words), value),
        (" ", negated, "IN (", words.listed(MAX_LISTED_VALUES, value), ")"),
        (" ", negated, "BETWEEN ", value, " AND ", value),
        (" ", negated, "LIKE ", literal(words, Constants(Kind.TEXT, (), charset)))
        if constants.kind is Kind.TEXT
        else None,
        (" IS ", negated, "NULL"),
    )
