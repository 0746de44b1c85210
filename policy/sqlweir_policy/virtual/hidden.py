"""Finds the names of hidden tables and columns in comments and in the names of keys."""

import re
from collections.abc import Iterable, Iterator

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.view import View, VisibleTable, kept_with_view
from sqlweir_policy.virtual.ddl import columns_in

# `api_key`, `ApiKey` and "API key" have the same words. Other scripts may not mark words, so there each letter is one.
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_]")
_LONGEST_NAME = 64


class HiddenNames:
    """What one table's description must not mention: hidden tables, and hidden columns of it and of its parents."""

    def __init__(self, view: View, visible: VisibleTable) -> None:
        parents = (view.tables.get(view.table_key(key.target)) for key in visible.table.schema.foreign_keys)
        self._own = _hidden_columns(visible)
        self._shown = _squashed(visible.columns)
        of_parents = _squashed(name for parent in parents if parent for name in _hidden_columns(parent))
        self._columns = _squashed(self._own) | (of_parents - self._shown)
        self._tables = _hidden_tables(view)

    def inside(self, name: str) -> bool:
        return any(column in fold(name) for column in self._own) or self._mentioned(name)

    def comment(self, text: str) -> str:
        return "" if self._mentioned(text) else text

    def _mentioned(self, text: str) -> bool:
        return any(
            phrase in self._columns or (phrase in self._tables and phrase not in self._shown)
            for phrase in _phrases(text)
        )


def _hidden_columns(visible: VisibleTable) -> set[str]:
    """A key or an expression can name a column that the upstream account itself may not see."""
    schema = visible.table.schema
    names = {fold(column.name) for column in schema.columns}
    names.update(fold(name) for index in schema.indexes for name in index.columns if name)
    names.update(*(columns_in(check.clause) for check in schema.checks))
    names.update(*(columns_in(column.generation) for column in schema.columns if column.generation))
    return names - visible.columns.keys()


@kept_with_view
def _hidden_tables(view: View) -> set[str]:
    return _squashed(view.hidden_tables) - _squashed(visible.table.schema.name for visible in view.tables.values())


def _squashed(names: Iterable[str]) -> set[str]:
    return {fold("".join(WORD.findall(name))) for name in names}


def _phrases(text: str) -> Iterator[str]:
    """Each run of words that is short enough to be a name, squashed."""
    words = [fold(word) for word in WORD.findall(text)]
    for start in range(len(words)):
        phrase = ""
        for word in words[start : start + _LONGEST_NAME]:
            phrase += word
            if len(phrase) > _LONGEST_NAME:
                break
            yield phrase
