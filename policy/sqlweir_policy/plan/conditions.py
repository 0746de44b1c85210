"""What a condition, as a plan prints it, says about a step: is it a filter, or a join, and on an equality?

The numbers of a plan do not tell a hash join on equal keys from one that compares every pair of rows.
"""

import re
from collections.abc import Container, Iterator
from enum import Enum, auto

_STRING = r"'(?:[^'\\]|\\.)*'"
_NAME = r"`((?:[^`]|``)*)`"
_COLUMN = rf"(?:`(?:[^`]|``)*`\.)?{_NAME}\.{_NAME}"
_ANTIJOIN = r"found_match\(\w+\), \([^()']+ is null\)"
# MySQL adds `is not null` for each column that it looks up in the next table.
_COLUMNS = re.compile(rf"{_STRING}|{_ANTIJOIN}|{_COLUMN}( is not null)?", re.DOTALL)
_TOKENS = re.compile(rf"{_STRING}|{_COLUMN}|{_NAME}|(\w?\(|\)| = | <=> | or | xor |case )", re.DOTALL)


class Role(Enum):
    """The most telling thing that a step's condition does."""

    SCOPE = auto()  # nothing that needs a guess
    FILTER = auto()  # tests other columns of its own table
    JOIN = auto()  # compares with an earlier table


def role_of(condition: str, alias: str, settled: Container[str | None]) -> Role:
    """Tests of the `settled` columns are no filter: the tenant column, and those that the chosen key has counted."""
    found = Role.SCOPE
    for table, column, only_not_null in _COLUMNS.findall(condition):
        if not table:
            continue
        if table != alias:
            return Role.JOIN
        if column not in settled and not only_not_null:
            found = Role.FILTER
    return found


def is_equijoin(condition: str, alias: str) -> bool:
    """Whether some conjunct equates an expression over `alias` with one over other tables."""
    groups = [_Group(conjunct=True)]
    for table, mark in _tokens(condition):
        group = groups[-1]
        if table:
            group.sides[-1].add(table)
        elif mark.endswith("("):
            groups.append(_Group(conjunct=mark == "("))
        elif mark == ")" and len(groups) > 1:
            groups.pop()
            groups[-1].sides[-1].update(*group.sides)
            groups[-1].equates |= group.conjunct and (group.equates or group.is_key(alias))
        elif mark in (" = ", " <=> "):
            group.sides.append(set())
        else:
            group.conjunct = False
    return groups[0].equates


class _Group:
    """The inside of a pair of parentheses."""

    def __init__(self, conjunct: bool) -> None:
        self.conjunct = conjunct  # not a function's arguments, an OR or a CASE
        self.sides: list[set[str]] = [set()]  # the tables on each side of an equals sign
        self.equates = False

    def is_key(self, alias: str) -> bool:
        return {alias} in self.sides and any(side and alias not in side for side in self.sides)


def _tokens(condition: str) -> Iterator[tuple[str, str]]:
    return ((table, mark) for table, _, _, mark in _TOKENS.findall(condition) if table or mark)
