"""As a conjunct of WHERE, IS NULL finds the zero date in a NOT NULL column. Under a guard or a wrapper it would not."""

from collections.abc import Callable

from msgspec.structs import replace

from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.sql.keywords import NULL_TESTS
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Literal, infix
from sqlweir_policy.sql.types import DATE

_IS_NOT_NULL = ("IS NOT NULL", "IS NOT UNKNOWN")


def finding_zero(test: Expr, stored: Callable[[ColumnRef], ColumnSchema | None], *, negated: bool = False) -> Expr:
    """The condition with that written out. MySQL first moves each NOT inwards."""
    if type(test) is not Call:
        return test
    if test.name in ("NOT", "OR" if negated else "AND"):
        test.args = [finding_zero(arg, stored, negated=negated != (test.name == "NOT")) for arg in test.args]
    elif test.name in (_IS_NOT_NULL if negated else NULL_TESTS) and isinstance(value := test.args[0], ColumnRef):
        column = stored(value)
        if column and column.data_type in ("date", "datetime") and not column.nullable:
            zero = settle(infix("<>" if negated else "=", replace(value), Literal("0", 0, type=DATE)))
            return settle(infix("AND" if negated else "OR", test, zero))
    return test
