"""A FROM clause with names for its tables, and the words by which its columns are then known."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.view import VisibleTable
from sqlweir_policy.decode.places import Column, Place
from sqlweir_policy.decode.rules import Choice, Part, Rules, Symbol, once
from sqlweir_policy.decode.sources import Link, Source
from sqlweir_policy.decode.spelling import is_plain


class Field(NamedTuple):
    position: int  # of its table in the source
    column: Column


class Words(Rules):
    """Rules, with the words that all parts of one grammar share."""

    def __init__(self, columns: Mapping[VisibleTable, Mapping[str, Column]], *, has_default_database: bool) -> None:
        super().__init__()
        self.columns = columns
        self.gap = self.pattern(r"[ \n]")  # before a clause
        self._has_default_database = has_default_database

    @once
    def names(self, *names: str) -> Symbol | None:
        """Any of these, in backticks or, where MySQL allows it, without."""
        plain = self.token(*filter(is_plain, names))
        others = self.token(*(name.replace("`", "``") for name in names if not is_plain(name)))
        return self.token(plain, ("`", self.token(plain, others), "`"))

    @once
    def column_names(self, *names: str) -> Symbol | None:
        """Their case does not matter to MySQL, and models like to write them small."""
        return self.names(*names, *(name.lower() for name in names if is_plain(name) and not name.islower()))

    def table(self, table: VisibleTable) -> Symbol | None:
        database, name = self.names(table.table.schema.database), self.names(table.table.schema.name)
        return self.token(name if self._has_default_database else None, (database, ".", name))


class Scope:
    def __init__(self, words: Words, source: Source, aliases: tuple[str, ...] = ()) -> None:
        self.words = words
        self.source = source
        self.aliases = aliases
        self.columns = [words.columns[table] for table in source.tables]
        self.fields = [Field(at, column) for at, each in enumerate(self.columns) for column in each.values()]
        self.qualifiers = aliases or tuple(table.table.schema.name for table in source.tables)
        self._qualifiers = [words.names(name) for name in self.qualifiers]
        owners = Counter(name for each in self.columns for name in each)
        self._unambiguous = {column for each in self.columns for name, column in each.items() if owners[name] == 1}

    def field(self, position: int, name: str) -> Field:
        return Field(position, self.columns[position][fold(name)])

    def at(self, place: Place, test: Callable[[Field], bool] | None = None) -> list[Field]:
        return [field for field in self.fields if place in field.column.places and (not test or test(field))]

    def name(self, fields: Iterable[Field]) -> Symbol | None:
        """Any of these columns. With aliases, it is qualified: that tells early which scope a model is in."""
        by_table: dict[int, list[Column]] = {}
        for position, column in fields:
            by_table.setdefault(position, []).append(column)
        choices: list[Choice] = []
        for position, columns in by_table.items():
            choices.append((self._qualifiers[position], ".", self.words.column_names(*[each.name for each in columns])))
            if not self.aliases:
                choices.append(self.words.column_names(*[each.name for each in columns if each in self._unambiguous]))
        return self.words.token(*choices)

    def qualified(self, field: Field) -> Symbol | None:
        return self.words.token((self._qualifiers[field.position], ".", self.words.column_names(field.column.name)))

    def from_clause(self, *, outer_joins: bool) -> Symbol | None:
        words, links = self.words, self.source.links
        join = words.rule((words.gap, words.optional("INNER ", "LEFT " if outer_joins else None), "JOIN "))
        first, *rest = map(self._table, range(len(self.source.tables)))
        ons = list(map(self._on, links))
        joined = [words.rule((join, table, on)) for table, on in zip(rest, ons, strict=True)]
        orders: list[Choice] = [(first, *joined), (first, *joined[::-1])]
        for index, table in enumerate(rest):
            orders.append((table, join, first, ons[index], *joined[:index], *joined[index + 1 :]))
        return words.rule((words.gap, "FROM ", words.rule(*orders)))

    def _table(self, position: int) -> Part:
        table = self.words.table(self.source.tables[position])
        if not self.aliases:
            return table
        return self.words.rule((table, " ", self.words.optional("AS "), self._qualifiers[position]))

    def _on(self, link: Link) -> Symbol | None:
        parts: list[Part] = []
        for ours, theirs in link.pairs:
            child, parent = self.name([self.field(link.child, ours)]), self.name([self.field(link.parent, theirs)])
            parts += [" AND " if parts else " ON ", self.words.rule((child, " = ", parent), (parent, " = ", child))]
        return self.words.rule(tuple(parts))


def named_scope(words: Words, source: Source) -> Scope:
    """The tables go by their own names, unless two have the same."""
    names = {fold(table.table.schema.name) for table in source.tables}
    return Scope(words, source, () if len(names) == len(source.tables) else _numbered(source))


def initialled_scope(words: Words, source: Source) -> Scope | None:
    initials = tuple(_initials(table.table.schema.name) for table in source.tables)
    usable = len(set(initials)) == len(initials) and all(map(is_plain, initials))
    return Scope(words, source, initials) if usable else None


def numbered_scopes(words: Words, source: Source) -> Iterator[Scope]:
    """T1 and T2, either way round."""
    if len(source.tables) == 2:
        yield Scope(words, source, _numbered(source))
        yield Scope(words, source, _numbered(source)[::-1])


def _numbered(source: Source) -> tuple[str, ...]:
    return tuple(f"T{position + 1}" for position in range(len(source.tables)))


def _initials(name: str) -> str:
    return "".join(word[0] for word in re.findall("[A-Za-z]+", name)).lower()
