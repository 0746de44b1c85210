"""A position among a statement's lexemes."""

from collections.abc import Callable, Container
from typing import TypeVar

from sqlweir_policy.sql.advice import misplaced
from sqlweir_policy.sql.charsets import CHARSETS
from sqlweir_policy.sql.keywords import RESERVED
from sqlweir_policy.sql.scan import MAX_NAME_CHARACTERS, Kind, Lexeme, syntax_error

Item = TypeVar("Item")

_END, _NAME, _WORD = Kind.END, Kind.NAME, Kind.WORD
_STRINGS = (Kind.STRING, Kind.NATIONAL_STRING)
_TEMPORAL = ("DATE", "TIME", "TIMESTAMP")
_NOT_CONSTANTS = (Kind.NAME, Kind.SYMBOL, Kind.USER_VARIABLE, Kind.END)
INTRODUCERS = frozenset(f"_{charset.upper()}" for charset in CHARSETS)
_NOT_NAMES = RESERVED | INTRODUCERS
_CONSTANT_WORDS = INTRODUCERS | {"NULL", "TRUE", "FALSE"}


# Nothing looks or skips further than this past a statement's end.
_PADDING = 8


class Cursor:
    __slots__ = ("current", "key", "lexemes", "position", "text")

    def __init__(self, text: str, lexemes: list[Lexeme]) -> None:
        self.text = text
        self.lexemes = lexemes + lexemes[-1:] * _PADDING
        self.position = 0
        self.skip(0)

    def move_to(self, position: int) -> None:
        self.skip(position - self.position)

    def skip(self, count: int = 1) -> None:
        position = self.position = self.position + count
        current = self.current = self.lexemes[position]
        self.key = current.key

    def ahead(self, count: int) -> Lexeme:
        return self.lexemes[self.position + count]

    def take(self) -> Lexeme:
        lexeme = self.current
        if lexeme.kind is _END:
            raise misplaced(self)
        self.skip()
        return lexeme

    def accept(self, key: str) -> bool:
        if self.key != key:
            return False
        self.skip()
        return True

    def expect(self, *keys: str) -> None:
        for key in keys:
            if self.key != key:
                raise misplaced(self)
            self.skip()

    def expect_end(self) -> None:
        if self.current.kind is not _END:
            raise misplaced(self)

    def one_of(self, keys: Container[str]) -> str:
        if self.key not in keys:
            raise misplaced(self)
        return self.take().key

    def take_kind(self, *kinds: Kind) -> str:
        if self.current.kind not in kinds:
            raise misplaced(self)
        return self.take().text

    def at_name(self) -> bool:
        kind = self.current.kind
        return kind is _NAME or (kind is _WORD and self.key not in _NOT_NAMES)

    def name(self) -> str:
        lexeme = self.current
        if lexeme.kind is not _NAME and (lexeme.kind is not _WORD or lexeme.key in _NOT_NAMES):
            raise misplaced(self)
        self.skip()
        return lexeme.text

    def short_name(self) -> str:
        """Of a table or a column. An alias may be longer."""
        if len(self.current.text) > MAX_NAME_CHARACTERS:
            raise syntax_error(self.text, self.current.start, f"A name has at most {MAX_NAME_CHARACTERS} characters.")
        return self.name()

    def name_or_text(self) -> str:
        return self.take().text if self.current.kind is Kind.STRING else self.name()

    def listed(self, read: Callable[[], Item]) -> list[Item]:
        """`(item, item, ...)`"""
        self.expect("(")
        items = [read()]
        while self.accept(","):
            items.append(read())
        self.expect(")")
        return items

    def at_literal(self) -> bool:
        if self.current.kind is not _WORD:
            return self.current.kind not in _NOT_CONSTANTS
        if self.key in _TEMPORAL:
            return self.ahead(1).kind is Kind.STRING
        return self.key in _CONSTANT_WORDS

    def skip_literal(self) -> None:
        first = self.take()
        last = self.take() if first.key in INTRODUCERS or first.key in _TEMPORAL else first
        if last.kind in _STRINGS and first.key not in _TEMPORAL:
            while self.current.kind is Kind.STRING:
                self.skip()

    def skip_to_closing_parenthesis(self, *, or_comma: bool = False) -> None:
        depth = 0
        while self.current.kind is not Kind.END and (depth or not (self.key == ")" or (or_comma and self.key == ","))):
            depth += (self.key == "(") - (self.key == ")")
            self.skip()

    def skip_parentheses(self) -> None:
        self.expect("(")
        self.skip_to_closing_parenthesis()
        self.expect(")")

    def at_interval_function(self) -> bool:
        """Tells `INTERVAL(n, 1, 10)` from `INTERVAL (n + 1) DAY`."""
        if self.ahead(1).key != "(":
            return False
        start = self.position
        self.skip(2)
        self.skip_to_closing_parenthesis(or_comma=True)
        found = self.key == ","
        self.move_to(start)
        return found
