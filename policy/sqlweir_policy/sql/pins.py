"""Makes MySQL reject a statement if a column that decides which rows are visible has changed its kind of type.

A migration is noticed only some seconds later. Meanwhile MySQL would compare text with a number by converting it, and
tenant 1 would own the rows of '1x'. COLLATE fits any number or date, but only text of its own character set. MySQL
checks that while it resolves names, and then drops what follows `TRUE OR`, so no plan changes.
"""

from collections.abc import Iterable

from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.schema import ColumnSchema, quote_name
from sqlweir_policy.sql.charsets import CHARSETS

UNUSED_CHARSET = "swe7"  # MySQL's error names it, if a number has become text or text a number


def type_pins(alias: str, columns: Iterable[ColumnSchema]) -> list[str]:
    """At most one conjunct, which is always true."""
    pins = dict.fromkeys(filter(None, (_pin(f"{alias}.{quote_name(column.name)}", column) for column in columns)))
    return [f"(TRUE OR {' OR '.join(pins)})"] if pins else []


def _pin(sql: str, column: ColumnSchema) -> str | None:
    if column.computed:  # its character set need not follow from its type: a stored function's number is in latin1
        return f"{sql} COLLATE latin1_bin" if column.data_type in keys.NUMBERS else None
    if column.data_type in keys.NUMBERS or column.data_type in keys.TIMES:
        return f"{sql} COLLATE {UNUSED_CHARSET}_bin"
    # Text keeps its own character set here, and a number takes the constant's.
    text = f"CONCAT({sql}, _{UNUSED_CHARSET}'')"
    if column.data_type in keys.BINARIES:
        return f"{text} COLLATE `binary`"
    return f"{text} COLLATE {column.charset}_bin" if column.charset in CHARSETS else None
