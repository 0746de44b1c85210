"""What a column's uses permit. Review refuses by these rules, and the decoder's grammar offers by them."""

from sqlweir_policy.catalog.model import Use
from sqlweir_policy.catalog.view import VisibleColumn

# These give back the values that they are given, so the use around them is a use of those values too.
_KEEPS_VALUES = frozenset({"MIN", "MAX", "GROUP_CONCAT", "JSON_ARRAYAGG", "JSON_OBJECTAGG"})
_DISPLAY = Use.DISPLAY
_PROTECTED_AGGREGATES = ("COUNT", "SUM", "AVG")


def permits(column: VisibleColumn, use: Use) -> bool:
    return int.__and__(column.uses, use) != 0  # a Flag's own & is slow


def lacks_display(column: VisibleColumn) -> bool:
    """Such a column is restricted: it may only stand bare, as any expression could display it by a detour."""
    return not permits(column, _DISPLAY)


def argument_uses(aggregate: str, around: Use) -> tuple[Use, ...]:
    """The uses that an aggregate makes of its argument, where its own result is put to the use `around`."""
    return (Use.AGGREGATE, around) if aggregate in _KEEPS_VALUES else (Use.AGGREGATE,)


def protects(aggregate: str, *, distinct: bool) -> bool:
    """Whether the aggregate may take a restricted column. SUM(x) less SUM(DISTINCT x) would be one row's value."""
    return aggregate in _PROTECTED_AGGREGATES and (not distinct or aggregate == "COUNT")
