"""Which row rules would admit other rows in a connection with another collation."""

from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.charsets import charset_of
from sqlweir_policy.sql.lookups import COMPARING
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr
from sqlweir_policy.sql.types import STRINGS, Family
from sqlweir_policy.sql.walks import is_duration, walk

RULE_COLLATION = Settings().collation  # that of a rule's constants
_CASTS = ("CAST", "CONVERT")
_READING_JSON = ("JSON_CONTAINS", "JSON_OVERLAPS")
# These keep the collation of any argument that has one, and those that of their first.
_MERGING = frozenset({"CASE", "CASE OF", *"COALESCE CONCAT CONCAT_WS ELT GREATEST IF IFNULL LEAST".split()})
_KEEPING = frozenset(
    "INSERT LCASE LEFT LOWER LPAD LTRIM MID NULLIF REGEXP_REPLACE REGEXP_SUBSTR REPEAT REPLACE REVERSE RIGHT RPAD RTRIM"
    " SUBSTR SUBSTRING SUBSTRING_INDEX TRIM UCASE UPPER ANY_VALUE GROUP_CONCAT MAX MIN".split()
)


def form_in(collation: str) -> tuple[str, str]:
    """What stands around a constant of ours, so that it has the collation of the column that it is compared with.

    Of `team = 'red' AND team = 'RED'`, MySQL would else compare the constants by their own collations, and then drop
    one test or all rows.
    """
    return "(CONVERT(", f" USING {charset_of(collation)}) COLLATE {collation})"


def follows_collation(rule: Expr) -> bool:
    calls = [each for each in walk(rule) if isinstance(each, Call)]
    overruled = [arg for call in calls for arg in call.args if _is_overruled(arg, call)]
    # A string within a form, such as JSON_VALUE's default, is converted to the connection's character set.
    return any(
        (_takes_connections(call) and call not in overruled) or not "".join(call.form or ()).isascii() for call in calls
    )


def _takes_connections(call: Call) -> bool:
    if call.type.family not in (Family.TEXT, Family.OTHER) or call.name.startswith("JSON_") or _names_its_own(call):
        return False
    deciding = call.args if call.name in _MERGING else call.args[:1] if call.name in _KEEPING else []
    return not is_duration(call) and not any(arg.type.family in (Family.TEXT, Family.JSON) for arg in deciding)


def _names_its_own(expr: Expr) -> bool:
    form = "".join(expr.form or ()) if isinstance(expr, Call) else ""
    return any(words in form for words in (" COLLATE ", " USING ", " CHARACTER SET "))


def _is_overruled(operand: Expr, call: Call) -> bool:
    """Whether the call takes the operand in a way that its collation does not change."""
    is_cast = isinstance(operand, Call) and operand.name in _CASTS
    if is_cast and not operand.type.ascii:  # it may have lost characters by then
        return False
    if call.name not in COMPARING:
        return _names_its_own(call) or (is_cast and call.name in _READING_JSON)
    return all(
        other.type.family not in (*STRINGS, Family.NULL)
        or (isinstance(other, Call) and other.name == "COLLATE")
        or (isinstance(other, ColumnRef) and not is_cast)  # a cast's collation is as firm as a column's
        for other in call.args
        if other is not operand
    )
