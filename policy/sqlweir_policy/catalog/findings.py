"""What is wrong with a policy file, key by key."""

import json
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from sqlweir_policy.errors import nearest

Key = tuple[str | int, ...]  # a number is a position in a list, counted from 0


class Level(StrEnum):
    FAULT = "fault"  # the file cannot be served
    DRIFT = "drift"  # a table has lost what its entry relies on; the file is served without that table
    WARNING = "warning"


class Finding(Struct, frozen=True):
    level: Level
    key: Key
    problem: str  # with its fix

    def __str__(self) -> str:
        return f"{self.level}: {spell(self.key)}: {self.problem}" if self.key else f"{self.level}: {self.problem}"


class PolicyError(Exception):
    """A file with at least one fault. It carries all that was found, so that one round of edits can fix it."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


class Unusable(Exception):
    """An entry of the file is left out of the catalog. The cause is already among the findings."""


class Findings:
    """Collects findings in order, each once."""

    def __init__(self) -> None:
        self._found: dict[Finding, None] = {}
        self._faulty: set[Key] = set()

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._found)

    def fault(self, key: Key, problem: str) -> None:
        self._found[Finding(Level.FAULT, key, problem)] = None
        self._faulty.update(key[:length] for length in range(len(key) + 1))

    def drift(self, key: Key, problem: str) -> None:
        self._found[Finding(Level.DRIFT, key, problem)] = None

    def warn(self, key: Key, problem: str) -> None:
        self._found[Finding(Level.WARNING, key, problem)] = None

    def has_fault(self, under: Key = ()) -> bool:
        """At this key or any beneath it."""
        return under in self._faulty

    def raise_faults(self) -> None:
        if self.has_fault():
            raise PolicyError(self)


def spell(key: Key) -> str:
    """A key as TOML writes it, such as `tables."shop.orders".tenant`. The first of the `[[joins]]` is `joins[1]`."""
    parts = (
        f"[{part + 1}]"
        if isinstance(part, int)
        else f".{part if re.fullmatch(r'[A-Za-z0-9_-]+', part) else quoted(part)}"
        for part in key
    )
    return "".join(parts).removeprefix(".")


def quoted(text: str) -> str:
    """Text as a TOML string."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append, or nothing."""
    match = nearest(name, known)
    return f" Did you mean {quoted(match)}?" if match else ""
