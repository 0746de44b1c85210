"""A context-free grammar, built from the leaves up. Equal rules are one rule.

None is the language without sentences: a sequence that holds it is dropped, and a choice of nothing is None again.
So a clause for which the policy leaves no column disappears, with all that depends on it.
"""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

from msgspec import Struct


class Symbol(Struct, frozen=True, eq=False):
    """One of its choices or, if `most` is set, up to that many of them in a row."""

    number: int
    choices: "tuple[tuple[Symbol | str, ...], ...]"
    is_token: bool = False  # a lexer reads it whole
    most: int = 0
    pattern: str = ""  # in place of choices: a regular expression in GBNF's notation


Part: TypeAlias = Symbol | str | None
Choice: TypeAlias = Part | tuple[Part, ...]
_Builder = TypeVar("_Builder", bound=Callable[..., Any])


class Rules:
    def __init__(self) -> None:
        self._known: dict[object, Symbol] = {}
        self.built: dict[object, Any] = {}

    def __len__(self) -> int:
        return len(self._known)

    def rule(self, *choices: Choice) -> Symbol | None:
        return self._symbol(choices, False, 0)

    def token(self, *choices: Choice) -> Symbol | None:
        """A name or a literal. What follows a token must not be able to continue it, as lexers do not go back."""
        return self._symbol(choices, True, 0)

    def optional(self, *choices: Choice) -> Symbol | str:
        return self.up_to(1, *choices)

    def up_to(self, most: int, *choices: Choice) -> Symbol | str:
        return self._symbol(choices, False, most) or ""

    def listed(self, most: int, item: Part, separator: Part = ", ") -> Symbol | None:
        return self.rule((item, self.up_to(most - 1, (separator, item))))

    def pattern(self, pattern: str) -> Symbol:
        return self._known.setdefault(pattern, Symbol(len(self._known), (), True, 0, pattern))

    def _symbol(self, choices: Iterable[Choice], is_token: bool, most: int) -> Symbol | None:
        sequences = (choice if isinstance(choice, tuple) else (choice,) for choice in choices)
        kept: tuple[tuple[Symbol | str, ...], ...]
        kept = tuple(dict.fromkeys(each for each in sequences if None not in each))  # type: ignore[misc]
        if not kept:
            return None
        if len(kept) == len(kept[0]) == 1 and not most and isinstance(kept[0][0], Symbol):
            return kept[0][0]
        key = kept, is_token, most
        if key not in self._known:
            self._known[key] = Symbol(len(self._known), kept, is_token, most)
        return self._known[key]


def once(build: _Builder) -> _Builder:
    """Remembers what a function of the rules gave, for as long as those rules live."""

    @wraps(build)
    def remembered(rules: Rules, *arguments: object) -> object:
        key = build, arguments
        if key not in rules.built:
            rules.built[key] = build(rules, *arguments)
        return rules.built[key]

    return cast(_Builder, remembered)


def reachable(start: Symbol) -> list[Symbol]:
    found, seen = [start], {start}
    for symbol in found:
        for choice in symbol.choices:
            for part in choice:
                if isinstance(part, Symbol) and part not in seen:
                    seen.add(part)
                    found.append(part)
    return found
