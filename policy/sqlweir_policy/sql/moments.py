"""Fixes how a DATETIME or TIME parameter reads as text.

MySQL shows `.000000` at a prepared statement's first execution, and not later. The pool shares its statements between
clients, so that would depend on the others. A cast leaves it to the value, which has a fraction if it is to show one.
"""

from collections.abc import Iterable

from sqlweir_policy.sql import types
from sqlweir_policy.sql.functions import SIGNATURES
from sqlweir_policy.sql.tree import Call, Literal, Query
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import expressions, walk
from sqlweir_policy.values import Temporal

_TEXT_OPERATORS = frozenset({"LIKE", "NOT LIKE", "REGEXP", "NOT REGEXP"})
# These give the parameter a type themselves, or look at its character set, which a cast would change.
_LEFT_ALONE = frozenset({"CAST", "CONVERT", "BINARY", "CHARSET", "COLLATION", "COERCIBILITY", "JSON_OBJECTAGG"})


def fix_fractions(queries: Iterable[Query]) -> None:
    calls = (
        expr
        for query in queries
        for expr in walk(*expressions(query))
        if type(expr) is Call and expr.name not in _LEFT_ALONE
    )
    for call in calls:
        for index, arg in enumerate(call.args):
            is_moment = arg.type.family in (Family.DATE, Family.TIME)
            if is_moment and type(arg) is Literal and arg.parameter is not None and _reads_as_text(call, index):
                _cast(arg)


def _cast(parameter: Literal) -> None:
    if isinstance(value := parameter.reveal(), Temporal) and value.kind != "DATE":
        parameter.sql = f"CAST(? AS {value.kind}({6 if '.' in value.text else 0}))"


def _reads_as_text(call: Call, index: int) -> bool:
    if call.name in _TEXT_OPERATORS:
        return True
    signature = SIGNATURES.get(call.name)
    wanted = signature.parameters[min(index, len(signature.parameters) - 1)] if signature else "any"
    if wanted == "alike":
        return any(arg.type.family in types.STRINGS for arg in call.args)
    return wanted in ("text", "short") or (wanted == "any" and call.type.family in types.STRINGS)
