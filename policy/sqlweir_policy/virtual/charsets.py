"""The character sets and collations that the upstream has."""

from functools import lru_cache

from sqlweir_policy.catalog.schema import Schema
from sqlweir_policy.sql.sources import Cell


class Charsets:
    def __init__(self, collations: tuple[tuple[Cell, ...], ...]) -> None:
        """From the rows of information_schema.COLLATIONS."""
        self.charset_of = {str(name): str(charset) for name, charset, *_ in collations}
        self.collation_by_id = {number: str(name) for name, _, number, *_ in collations}
        self.default_collation = {str(charset): str(name) for name, charset, _, default, *_ in collations if default}


def charsets_of(schema: Schema) -> Charsets:
    return _charsets(schema.listings["COLLATIONS"])


_charsets = lru_cache(maxsize=16)(Charsets)
