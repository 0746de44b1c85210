"""The places in a statement where a column can stand, and which of them its uses open to it."""

from collections.abc import Iterator
from enum import StrEnum, auto

from msgspec import Struct

from sqlweir_policy.catalog.model import Use
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.view import VisibleColumn, VisibleTable
from sqlweir_policy.decode.literals import Constants, Kind, constants_of
from sqlweir_policy.sql.uses import argument_uses, lacks_display, permits, protects


class Place(StrEnum):
    SELECTED = auto()
    GROUPED = auto()
    SORTED = auto()
    TESTED = auto()  # in any condition
    TESTED_BARE = auto()  # in a condition of its own, against constants
    COUNTED = auto()
    COUNTED_DISTINCT = auto()
    SUMMED = auto()
    EXTREME_SELECTED = auto()  # in MIN or MAX
    EXTREME_TESTED = auto()
    EXTREME_SORTED = auto()


_AGGREGATES = {
    Place.COUNTED: ("COUNT", False, Use.DISPLAY),
    Place.COUNTED_DISTINCT: ("COUNT", True, Use.DISPLAY),
    Place.SUMMED: ("SUM", False, Use.DISPLAY),
    Place.EXTREME_SELECTED: ("MAX", False, Use.DISPLAY),
    Place.EXTREME_TESTED: ("MAX", False, Use.FILTER),
    Place.EXTREME_SORTED: ("MAX", False, Use.SORT),
}


class Column(Struct, frozen=True, eq=False):
    name: str
    id: str  # "db.table.column"
    constants: Constants
    places: frozenset[Place]
    restricted: bool
    computed: bool
    unit: str | None  # the folded name of the column that names this amount's unit

    @property
    def kind(self) -> Kind:
        return self.constants.kind


def columns_of(table: VisibleTable) -> dict[str, Column]:
    """By folded name."""
    return {
        folded: Column(
            visible.schema.name,
            f"{table.id}.{visible.schema.name}",
            constants_of(visible.schema),
            frozenset(_places(visible)),
            lacks_display(visible),
            visible.schema.computed,
            fold(table.table.units.get(visible.schema.name, "")) or None,
        )
        for folded, visible in table.columns.items()
    }


def _places(column: VisibleColumn) -> Iterator[Place]:
    kind, restricted = constants_of(column.schema).kind, lacks_display(column)
    if permits(column, Use.DISPLAY):
        yield Place.SELECTED
    if permits(column, Use.FILTER) and not (restricted and column.schema.computed):  # its expression could fail
        yield Place.TESTED_BARE if restricted else Place.TESTED
    ordered = {Place.GROUPED: Use.GROUP, Place.SORTED: Use.SORT} if kind is not Kind.OTHER else {}
    yield from (place for place, use in ordered.items() if permits(column, use))
    for place, (aggregate, distinct, around) in _AGGREGATES.items():
        typed = kind is Kind.NUMBER if place is Place.SUMMED else kind is not Kind.OTHER or place is Place.COUNTED
        in_form = not restricted or protects(aggregate, distinct=distinct)
        if typed and in_form and all(permits(column, use) for use in argument_uses(aggregate, around)):
            yield place
