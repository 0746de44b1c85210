"""The constants that a column can be compared with: those of its own type, which MySQL takes without a warning."""

from enum import Enum, auto

from msgspec import Struct

from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.decode.rules import Rules, Symbol, once
from sqlweir_policy.sql.types import NUMBERS, STRINGS, Family, column_type


class Kind(Enum):
    NUMBER = auto()
    TEXT = auto()
    DATE = auto()
    TIME = auto()
    OTHER = auto()  # it can only be tested for NULL


_KINDS = {
    **dict.fromkeys(NUMBERS, Kind.NUMBER),
    **dict.fromkeys(STRINGS, Kind.TEXT),
    Family.DATE: Kind.DATE,
    Family.TIME: Kind.TIME,
}
TEXT_CHARACTER = r"[^'\\\x00-\x1F]"
_ASCII = r"\x20-\x26\x28-\x5B\x5D-\x7E"
_REPERTOIRES = {
    "ascii": f"[{_ASCII}]",
    "latin1": rf"[{_ASCII}\u00A0-\u00FF]",
    "utf8mb3": rf"[{_ASCII}\u00A0-\uD7FF\uE000-\uFFFF]",
}
YEAR = '("19" | "20") [0-9] [0-9]'
_DAY = (
    f'({YEAR} "-" (("0" [1-9] | "1" [0-2]) "-" ("0" [1-9] | "1" [0-9] | "2" [0-8])'
    ' | ("0" [13-9] | "1" [0-2]) "-" ("29" | "30") | ("0" [13578] | "1" [02]) "-31")'
    ' | (("19" | "20") ("0" [48] | [2468] [048] | [13579] [26]) | "2000") "-02-29")'
)
_CLOCK = '([01] [0-9] | "2" [0-3]) ":" [0-5] [0-9] (":" [0-5] [0-9])?'
DAY = f'"\'" {_DAY} "\'"'
_PATTERNS = {
    Kind.NUMBER: '"-"? [0-9]{1,19} ("." [0-9]{1,9})?',
    Kind.DATE: f'"\'" {_DAY} (" " {_CLOCK})? "\'"',
    Kind.TIME: f'"\'" {_CLOCK} "\'"',
}


class Constants(Struct, frozen=True):
    kind: Kind
    members: tuple[str, ...] = ()  # an ENUM's values, as SQL
    charset: str | None = None


NUMBER = Constants(Kind.NUMBER)


def constants_of(column: ColumnSchema) -> Constants:
    listable = column.data_type == "enum" and "\\" not in column.column_type  # a backslash depends on sql_mode
    members = column.quoted_members() if listable else ()
    return Constants(_KINDS.get(column_type(column).family, Kind.OTHER), members, column.charset)


def literal(rules: Rules, constants: Constants) -> Symbol | None:
    if constants.members:
        return rules.token(*constants.members)
    if constants.kind is Kind.TEXT:
        character = _REPERTOIRES.get(constants.charset or "ascii", TEXT_CHARACTER)  # bytes have no character set
        return rules.pattern(f'"\'" ({character} | "\'\'"){{0,100}} "\'"')
    return rules.pattern(_PATTERNS[constants.kind]) if constants.kind in _PATTERNS else None


@once
def whole_number(rules: Rules, most: int) -> Symbol:
    """0 to `most`."""
    digits = str(most)
    shorter = ["[0-9]" if size == 1 else "[1-9]" + " [0-9]" * (size - 1) for size in range(1, len(digits))]
    lower = [
        " ".join([*(f'"{each}"' for each in digits[:index]), f"[{least}-{int(digit) - 1}]"])
        + " [0-9]" * (len(digits) - index - 1)
        for index, digit in enumerate(digits)
        if int(digit) > (least := int(index == 0 and len(digits) > 1))
    ]
    return rules.pattern(" | ".join([*shorter, *lower, f'"{digits}"']))
