"""What a statement can read besides the catalog's tables."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.catalog.view import View
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from sqlweir_policy.values import Value

Cell = str | int | None


class Like(Struct, frozen=True):
    pattern: str  # in ASCII, with the backslash as its escape


Wanted = Mapping[str, frozenset[str] | Like]


class VirtualTable(Protocol):
    """A table whose rows the proxy knows. They travel inside the final statement, where MySQL joins and filters."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> Sequence[ColumnSchema]: ...

    @property
    def follows_view(self) -> bool:
        """Whether its columns and rows depend on nothing but the role's view."""

    def rows(self, wanted: Wanted) -> Sequence[Sequence[Cell]]:
        """At least the rows whose named columns equal a wanted text, or match the pattern, under their collation."""

    def few_rows(self, wanted: Wanted) -> Sequence[Sequence[Cell]] | None:
        """`rows`, unless making them would take more than a moment."""


class Caller(Protocol):
    """One client's session, as review sees it."""

    @property
    def principal(self) -> Principal: ...

    @property
    def settings(self) -> Settings: ...

    def variable(self, name: str) -> Value:
        """The value of `@@name`; `name` is as typed, perhaps with its scope: `GLOBAL.time_zone`."""

    def fact(self, function: str) -> Value:
        """The value of DATABASE(), USER(), CURRENT_USER(), CURRENT_ROLE(), VERSION() or CONNECTION_ID()."""

    def virtual_table(self, view: View, database: str, name: str) -> VirtualTable | None: ...
