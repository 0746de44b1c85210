"""Blocks that aggregate.

ONLY_FULL_GROUP_BY wants GROUP BY to repeat what the select list names, which no context-free rule can say in general.
So there is one rule for each key, while there is room, and `GROUP BY 1, 2` serves for the rest.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from sqlweir_policy.decode.conditions import DATE_PARTS, comparison
from sqlweir_policy.decode.literals import NUMBER, Kind, literal
from sqlweir_policy.decode.places import Place
from sqlweir_policy.decode.rules import Choice, Part, Symbol, once
from sqlweir_policy.decode.scopes import Field, Scope, Words

MAX_ITEMS = 12
MAX_KEYS = 3


class Endings(Struct, frozen=True):
    """Optional parts that every block shares."""

    alias: Part
    direction: Part
    limit: Part


class Aggregates(Struct, frozen=True):
    selected: Part  # a list
    having: Part
    sorted: Part


class Grouping(Struct, frozen=True):
    """One set of terms on which a scope can be aggregated."""

    scope: Scope
    rows: Part  # FROM and WHERE
    protected: frozenset[int]  # the tables whose restricted columns may be aggregated, by position
    narrows: Callable[[Field], bool] | None = None  # whether a column may group
    pinned: frozenset[Field] = frozenset()  # units that WHERE holds to one value


@once
def function(words: Words, *names: str) -> Symbol | None:
    return words.rule((words.token(*names, *map(str.lower, names)), "("))


def unit_of(scope: Scope, field: Field) -> Field | None:
    """None if it is no amount, or if its unit is hidden."""
    unit = scope.columns[field.position].get(field.column.unit or "")
    return Field(field.position, unit) if unit else None


class Groups:
    def __init__(self, grouping: Grouping, endings: Endings) -> None:
        self._grouping = grouping
        self._endings = endings
        self.scope = scope = grouping.scope
        self.words = words = scope.words
        self._group_by = words.rule((grouping.rows, words.gap, "GROUP BY "))
        self._order_by = words.rule((words.gap, "ORDER BY "))
        self._groupable = scope.at(Place.GROUPED, grouping.narrows)
        self.keys = [field for field in self._groupable if Place.SELECTED in field.column.places]
        self._units = {unit_of(scope, field) for field in scope.at(Place.SUMMED) if field.column.unit}
        self._known: dict[frozenset[Field], tuple[Aggregates, Part, Part]] = {}

    def blocks(self, keys: Sequence[Sequence[Field]], row_keys: Sequence[Field]) -> Iterator[Choice]:
        """All after SELECT. `keys` are grouped by name; each of `row_keys` tells its table's rows apart."""
        words, endings = self.words, self._endings
        aggregates, _, ending = self._for(())
        any_keys = words.listed(MAX_KEYS, self.scope.name(self._groupable))
        yield aggregates.selected, words.rule((self._grouping.rows, endings.limit), (self._group_by, any_keys, ending))
        yield words.optional((aggregates.selected, ", ")), words.rule(*map(self._by_name, keys))
        yield from self._by_position()
        yield from (self._by_row(key) for key in row_keys if key in self._groupable)

    def pairs_with_units(self) -> Iterator[tuple[Field, ...]]:
        """An amount can be added up by another key only beside its unit."""
        for unit in (key for key in self.keys if key in self._units):
            yield from (pair for key in self.keys if key != unit for pair in ((key, unit), (unit, key)))

    def _by_name(self, keys: Sequence[Field]) -> Choice:
        words = self.words
        aggregates, middle, ending = self._for(keys)
        names = [self.scope.name([key]) for key in keys]
        written = [part for name in names for part in (", ", name)][1:]
        sortable = self.scope.name(key for key in keys if Place.SORTED in key.column.places)
        by_key = (aggregates.having, self._order_by, sortable, self._endings.direction, self._endings.limit)
        return *written, middle, *written, words.rule(ending, by_key)

    def _by_position(self) -> Iterator[Choice]:
        words, endings = self.words, self._endings
        aggregates, middle, ending = self._for(())
        keys = [field for field in self.keys if Place.SORTED in field.column.places]
        dates = self.scope.name(field for field in keys if field.column.kind is Kind.DATE)
        key = words.rule(
            (words.rule(self.scope.name(keys), (words.rule("DATE(", *DATE_PARTS), dates, ")")), endings.alias)
        )
        rest: Part = None
        for count in range(MAX_KEYS, 0, -1):
            positions = [str(position + 1) for position in range(count)]
            order = words.listed(count, words.rule((words.token(*positions), endings.direction)))
            by_keys = (aggregates.having, self._order_by, order, endings.limit)
            rest = words.rule((middle, ", ".join(positions), words.rule(ending, by_keys)), (", ", key, rest))
        yield key, rest

    def _by_row(self, key: Field) -> Choice:
        """Grouped by a table's key, its other columns have one value too."""
        words, endings = self.words, self._endings
        aggregates, middle, ending = self._for(())
        own = words.listed(
            MAX_ITEMS, self.scope.name(self.scope.at(Place.SELECTED, lambda field: field.position == key.position))
        )
        sortable = self.scope.name(self.scope.at(Place.SORTED, lambda field: field.position == key.position))
        by_column = (aggregates.having, self._order_by, sortable, endings.direction, endings.limit)
        return own, middle, self.scope.name([key]), words.rule(ending, by_column)

    def _for(self, keys: Sequence[Field]) -> tuple[Aggregates, Part, Part]:
        """The aggregates under these keys, what stands between the keys and their repetition, and what follows."""
        units = frozenset(key for key in keys if key in self._units)
        if units not in self._known:
            words, endings = self.words, self._endings
            aggregates = self._aggregates(units | self._grouping.pinned)
            middle = words.rule((words.optional((", ", aggregates.selected)), self._group_by))
            order = words.optional(
                (self._order_by, words.listed(2, words.rule((aggregates.sorted, endings.direction))))
            )
            self._known[units] = aggregates, middle, words.rule((aggregates.having, order, endings.limit))
        return self._known[units]

    def _aggregates(self, fixed: frozenset[Field]) -> Aggregates:
        words, scope = self.words, self.scope
        totals = totals_of(scope, self._grouping.protected, fixed)
        extreme = function(words, "MIN", "MAX")
        selected = words.rule(totals, (extreme, scope.name(scope.at(Place.EXTREME_SELECTED)), ")"))
        numbers = scope.at(Place.EXTREME_TESTED, lambda field: field.column.kind is Kind.NUMBER)
        tested = words.rule(totals, (extreme, scope.name(numbers), ")"))
        test = words.rule((tested, comparison(words), literal(words, NUMBER)))
        return Aggregates(
            words.listed(MAX_ITEMS, words.rule((selected, self._endings.alias))),
            words.optional((words.gap, "HAVING ", words.listed(3, test, words.rule(" AND ", " OR ")))),
            words.rule(totals, (extreme, scope.name(scope.at(Place.EXTREME_SORTED)), ")")),
        )


def totals_of(scope: Scope, protected: frozenset[int] = frozenset(), fixed: frozenset[Field] = frozenset()) -> Part:
    """COUNT, SUM and AVG. An amount is added up only if its unit is among the `fixed` columns."""
    words = scope.words

    def at(place: Place) -> list[Field]:
        return scope.at(place, lambda field: not field.column.restricted or field.position in protected)

    counted = words.rule("*", scope.name(at(Place.COUNTED)), ("DISTINCT ", scope.name(at(Place.COUNTED_DISTINCT))))
    summed = [field for field in at(Place.SUMMED) if not field.column.unit or unit_of(scope, field) in fixed]
    factor = scope.name(field for field in summed if not field.column.restricted and not field.column.unit)
    argument = words.rule(scope.name(summed), (factor, " * ", factor))
    return words.rule((function(words, "COUNT"), counted, ")"), (function(words, "SUM", "AVG"), argument, ")"))
