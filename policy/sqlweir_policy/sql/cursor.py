"""A position among a statement's lexemes."""

from collections.abc import Callable, Container
from typing import TypeVar

from sqlweir_policy.sql.advice import misplaced
from sqlweir_policy.sql.charsets import CHARSETS
from sqlweir_policy.sql.keywords import RESERVED
from sqlweir_policy.sql.scan import Kind, Lexeme

Item = TypeVar("Item")

_NOT_CONSTANTS = (Kind.NAME, Kind.SYMBOL, Kind.USER_VARIABLE, Kind.END)
_INTRODUCERS = frozenset(f"_{charset.upper()}" for charset in CHARSETS)
_NOT_NAMES = RESERVED | _INTRODUCERS


class Cursor:
    def __init__(self, text: str, lexemes: list[Lexeme]) -> None:
        self.text = text
        self.lexemes = lexemes
        self._last = len(lexemes) - 1
        self.move_to(0)

    def move_to(self, position: int) -> None:
        self.position = position if position < self._last else self._last
        self.current = self.lexemes[self.position]
        self.key = self.current.key

    def skip(self, count: int = 1) -> None:
        self.move_to(self.position + count)

    def ahead(self, count: int) -> Lexeme:
        position = self.position + count
        return self.lexemes[position if 0 <= position < self._last else self._last]

    def take(self) -> Lexeme:
        lexeme = self.current
        self.move_to(self.position + 1)
        return lexeme

    def accept(self, key: str) -> bool:
        if self.key != key:
            return False
        self.move_to(self.position + 1)
        return True

    def expect(self, *keys: str) -> None:
        for key in keys:
            if not self.accept(key):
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
        return self.current.kind is Kind.NAME or (self.current.kind is Kind.WORD and self.key not in _NOT_NAMES)

    def name(self) -> str:
        if not self.at_name():
            raise misplaced(self)
        return self.take().text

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
        if self.current.kind is not Kind.WORD:
            return self.current.kind not in _NOT_CONSTANTS
        if self.key in ("DATE", "TIME", "TIMESTAMP"):
            return self.ahead(1).kind is Kind.STRING
        return self.key in ("NULL", "TRUE", "FALSE") or self.key in _INTRODUCERS

    def skip_literal(self) -> None:
        first = self.take()
        last = self.take() if first.key in _INTRODUCERS or first.key in ("DATE", "TIME", "TIMESTAMP") else first
        if last.kind in (Kind.STRING, Kind.NATIONAL_STRING) and first.key not in ("DATE", "TIME", "TIMESTAMP"):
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
