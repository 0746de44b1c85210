"""Remembers reviews, so that a statement which differs from an earlier one only in its literals costs microseconds.

A remembered review is found under everything that its verdict depended on: the caller, the session's settings, the
text around the literals, each literal's type, and the value of each literal that a pass asked for. The catalog is
not in the key, as each catalog has its own templates.
"""

import re
from collections.abc import Hashable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.sql.emit import SLOT_MARK
from sqlweir_policy.sql.literals import value_type
from sqlweir_policy.sql.scan import LETTER
from sqlweir_policy.sql.tree import Literal
from sqlweir_policy.sql.types import number_type, text_type
from sqlweir_policy.values import Value

MAX_TEXT_LENGTH = 16_384
MAX_REMEMBERED_CHARACTERS = 8_000_000
_OVERHEAD_CHARACTERS = 1000

# Literals whose text is already their emitted spelling. This also matches inside comments and quoted names, which
# does no harm: a match becomes a slot only where the scanner found the very same literal, and else stays in the key.
# It begins with a set of characters and then looks back, since `re` finds such a beginning fastest.
_LITERAL = re.compile(
    rf"""(['0-9] (?<![{LETTER}'.].) (?:
        (?<=') [^'\\\x00\x1a]*+'(?!')
      | (?:(?<=[1-9])[0-9]{{0,17}}+|(?<=0)) (?:\.[0-9]{{1,18}}+)?+ (?![{LETTER}.'])
    ))""",
    re.VERBOSE,
)


# A range of this many keys is read within any budget.
NARROW_RANGE = 1000


class Split(Struct, gc=False):
    """A statement, cut around its literals."""

    key: Hashable
    pieces: list[str]  # text and literals by turns
    literals: list[str]
    parameters: Sequence[Value]


class Template(Struct):
    query: CheckedQuery  # its SQL has `{n}` for the text's nth literal
    parameter_order: tuple[int, ...]
    key_range: tuple[int, ...]  # the places of its two ends among the literals and then the parameters, if it has one

    def fill(self, literals: Sequence[str], parameters: Sequence[Value]) -> CheckedQuery:
        query = self.query
        return replace(
            query,
            sql=query.sql.format(*literals),
            parameters=tuple([parameters[index] for index in self.parameter_order]) if parameters else (),
            bounded=self._is_narrow([*literals, *parameters]) if self.key_range else query.bounded,
        )

    def _is_narrow(self, values: Sequence[Value]) -> bool:
        low, high = values[self.key_range[0]], values[self.key_range[1]]
        return isinstance(low, (str, int)) and isinstance(high, (str, int)) and int(high) - int(low) < NARROW_RANGE


def split(text: str, context: Hashable, parameters: Sequence[Value] | None) -> Split:
    pieces = _LITERAL.split(text) if len(text) <= MAX_TEXT_LENGTH else [text]
    literals = pieces[1::2]
    key = [context, parameters is None, *pieces[::2]]
    for literal in literals:
        key.append(_literal_class(literal))
    for value in parameters or ():
        key.append(len(str(value)) if type(value) is int and value > 0 else value_type(value))
    return Split(tuple(key), pieces, literals, parameters or ())


def _literal_class(literal: str) -> Hashable:
    if literal[0] == "'":
        return text_type(literal[1:-1])
    return number_type(literal) if "." in literal or literal == "0" else len(literal)


def build(
    statement: Split,
    slots: list[Literal],
    spans: list[tuple[int, int]],
    key_range: Sequence[Literal],
    query: CheckedQuery,
) -> tuple[Template, "Pins"]:
    """`query` has marks in place of its `slots`. `spans` are the parts of the text that count as they stand."""
    places, position = {}, 0
    for index, piece in enumerate(statement.pieces):
        if index % 2 and not any(start <= position < end for start, end in spans):
            places[position] = index // 2
        position += len(piece)
    parts = query.sql.replace("{", "{{").replace("}", "}}").split(SLOT_MARK)
    free, order = set(), []
    for index in range(1, len(parts), 2):
        literal = slots[int(parts[index])]
        place = None if literal.revealed or literal.start is None else places.get(literal.start)
        if literal.parameter is not None:
            order.append(literal.parameter)
        if place is not None and statement.literals[place] == literal.sql:
            free.add(place)
            parts[index] = f"{{{place}}}"
        else:
            parts[index] = literal.sql.replace("{", "{{").replace("}", "}}")
    free_parameters = {slot.parameter for slot in slots if not slot.revealed}
    pins = Pins(
        tuple(place for place in range(len(statement.literals)) if place not in free),
        tuple(place for place in range(len(statement.parameters)) if place not in free_parameters),
    )
    ends = [
        places.get(end.start or -1) if end.parameter is None else len(statement.literals) + end.parameter
        for end in key_range
    ]
    known_ends = tuple(end for end in ends if end is not None and None not in ends)
    return Template(replace(query, sql="".join(parts)), tuple(order), known_ends), pins


class Pins(Struct, frozen=True):
    """The places of the literals and parameters whose values a review depended on."""

    literals: tuple[int, ...]
    parameters: tuple[int, ...]

    def values(self, statement: Split) -> Hashable:
        literals = [statement.literals[place] for place in self.literals]
        return (*literals, *[repr(statement.parameters[place]) for place in self.parameters])


class Templates:
    def __init__(self) -> None:
        self._families: dict[Hashable, Template | tuple[Pins, dict[Hashable, Template]]] = {}  # one, if it has no pins
        self._size = 0

    def find(self, statement: Split) -> Template | None:
        family = self._families.get(statement.key)
        return family[1].get(family[0].values(statement)) if isinstance(family, tuple) else family

    def remember(self, statement: Split, template: Template, pins: Pins) -> None:
        length = sum(map(len, statement.pieces)) + sum(
            len(repr(statement.parameters[place])) for place in pins.parameters
        )
        if length > MAX_TEXT_LENGTH:
            return
        # Forgetting everything at once keeps a hit free of bookkeeping; what is in use returns with its next review.
        if self._size > MAX_REMEMBERED_CHARACTERS:
            self._families, self._size = {}, 0
        self._size += length + len(template.query.sql) + _OVERHEAD_CHARACTERS
        if not pins.literals and not pins.parameters:
            self._families[statement.key] = template
            return
        family = self._families.get(statement.key)
        if not isinstance(family, tuple) or family[0] != pins:
            family = self._families[statement.key] = (pins, {})
        family[1][pins.values(statement)] = template
