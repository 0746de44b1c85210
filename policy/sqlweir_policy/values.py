"""Typed values: the parameters of a prepared statement, and what session variables hold."""

from decimal import Decimal
from typing import Literal

from msgspec import Struct


class Temporal(Struct, frozen=True):
    """A date or time in MySQL's own spelling, since zero dates and times over 24 hours fit no Python type."""

    kind: Literal["DATE", "DATETIME", "TIME"]
    text: str


# Text that is not valid in its character set holds its stray bytes as lone surrogates ("surrogateescape").
Value = None | int | float | Decimal | str | bytes | Temporal
