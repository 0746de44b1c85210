"""From failures to refusals. MySQL's own texts can quote other tenants' data, so only their codes are used."""

import trio

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.pins import UNUSED_CHARSET
from sqlweir_proxy.logs import log, log_fault
from sqlweir_proxy.transport import Disconnected
from sqlweir_proxy.wire.primitives import ProtocolError
from sqlweir_proxy.wire.responses import ServerError

_GROUPING = "Add it to GROUP BY, or wrap it in an aggregate such as MAX or ANY_VALUE."
_COLLATIONS = "Texts of different collations meet. Give one side a COLLATE clause, or CONVERT(... USING utf8mb4)."
_BAD_JSON = "A JSON function got a value that is not valid JSON. Keep such rows out with JSON_VALID."
_REGEXP = "A regular expression is not valid. Check its brackets, repetitions and backslashes."
_FRAME = "A window's frame is not valid. Check its bounds; RANGE needs exactly one numeric or date ORDER BY expression."
_PRECISION = "A precision or scale is out of range. DECIMAL takes up to (65, 30), and times up to 6."
_TOO_MUCH_WORK = "The statement needs more memory or space than MySQL gives it. Sort or group fewer, narrower rows."
_DRIFT = "The database's tables or grants are no longer those that the proxy read. Tell the operator."

_MEMORY_LIMITS = (4081, 4082)

_ADVICE = {
    **dict.fromkeys((1037, 1038, 1041, 1104, 1114, 1206, 3170, *_MEMORY_LIMITS), _TOO_MUCH_WORK),
    **dict.fromkeys((1044, 1049, 1142, 1143, 1146, 1345, 1356, 1370, 1449), _DRIFT),
    **dict.fromkeys((1205, 1213, 1412, 1615), "A table's definition is being changed. Try again shortly."),
    **dict.fromkeys((1436, 1473), "The statement is nested too deeply for MySQL. Flatten it."),
    **dict.fromkeys((1267, 1270, 1271), _COLLATIONS),
    **dict.fromkeys((1425, 1426, 1427, 1439), _PRECISION),
    **dict.fromkeys((3140, 3141, 3144, 3146), _BAD_JSON),
    **dict.fromkeys((3584, 3585, 3586, 3587, 3588, 3589, 3590), _FRAME),
    **dict.fromkeys((3685, 3688, 3689, 3690, 3691, 3692, 3693, 3694, 3695, 3696, 3697, 3887, 3900), _REGEXP),
    1052: "A column name is ambiguous. Put its table's name or alias before it.",
    1054: "A name cannot be used where it stands. In HAVING, name only selected or grouped columns.",
    1055: f"A selected or sorted column is neither grouped nor aggregated. {_GROUPING}",
    1056: "GROUP BY names an aggregate or a window function. Group by plain expressions.",
    1060: "A derived table has two columns of one name. Give each an alias of its own.",
    1064: "MySQL cannot read the statement. Check that this version of MySQL has its syntax.",
    1111: "An aggregate stands where none may. Move it from WHERE to HAVING, and do not nest aggregates.",
    1115: "A character set is unknown. See SHOW CHARACTER SET.",
    1116: "The statement joins more tables than MySQL can. Split it.",
    1117: "The statement has more columns than MySQL allows. Select fewer.",
    1140: f"The statement mixes aggregates with a plain column, and has no GROUP BY. {_GROUPING}",
    1153: "The statement or its parameters are larger than MySQL takes. Send less at once.",
    1210: "A function, LIMIT or ESCAPE got an argument that it cannot take. Check the arguments' types and ranges.",
    1221: "Two parts of the statement cannot be used together. Move one into a derived table.",
    1222: "The sides of a UNION, INTERSECT or EXCEPT have different numbers of columns. Make them equal.",
    1235: "MySQL does not support this, as with LIMIT in an IN subquery. Move that part into a derived table.",
    1241: "An operand has the wrong number of columns. A subquery that stands for a value must select one column.",
    1242: "A subquery that stands for one value gave several rows. Use IN, an aggregate, or LIMIT 1.",
    1247: "An alias is used before it is defined, or an aggregate's alias where none may be. Repeat the expression.",
    1253: "A collation does not belong to its text's character set. CONVERT the text first.",
    1273: "A collation is unknown. See SHOW COLLATION.",
    1292: "A value does not fit its type. Check the dates and numbers that are compared or cast.",
    1298: "The time zone is unknown to the database. Give an offset, such as '+01:00'.",
    1300: "A text is not valid in its character set. Send bytes as X'...'.",
    1305: "This version of MySQL lacks one of the functions. Use another.",
    1390: "The statement has more placeholders than MySQL allows. Send fewer.",
    1406: "A recursive query outgrew a column of its first row. CAST that column to a wider type.",
    1411: "A function got a value in the wrong format. Keep such rows out with a condition.",
    1463: f"HAVING names a column that is not grouped. {_GROUPING}",
    1525: "A date or time is not valid. Write it like '2024-01-31 12:00:00'.",
    1582: "A function has the wrong number of arguments. Check them against MySQL's manual.",
    1690: "A calculation left the range of its type. CAST an operand to DECIMAL or SIGNED, or narrow the rows.",
    3020: "A logarithm got a value that is not positive. Keep such rows out with a condition.",
    3028: "The ORDER BY of a UNION holds an aggregate. Select it, and sort by its alias.",
    3029: "ORDER BY holds an aggregate, but the query has none. Add GROUP BY.",
    3065: "With DISTINCT, ORDER BY may only use selected expressions. Select them too, or use GROUP BY.",
    3143: "A JSON path is not valid. Write it like '$.key[0]', with double quotes around unusual keys.",
    3149: "This JSON function takes no wildcard or range in its path. Name one element.",
    3156: "A JSON value cannot be cast to that type. Take its text with ->> first.",
    3157: "A JSON value is nested too deeply. Build a flatter one.",
    3158: "A JSON object's key is NULL. Keep such rows out, or use COALESCE.",
    3513: "A bit operation got binary strings of different lengths. CAST them to UNSIGNED.",
    3573: "A recursive CTE needs a UNION. Give it a first part that does not name itself.",
    3574: "A recursive CTE must start with a part that does not name itself. Put that part first.",
    3575: "The recursive part of a CTE cannot aggregate or use windows. Do that in the outer query.",
    3577: "The recursive part of a CTE may name it only once, and in no subquery. Join to it instead.",
    3579: "A window's name is not defined. Add it to the WINDOW clause.",
    3593: "A window function stands where none may. Compute it in a derived table, and filter outside.",
    3594: "A window function's alias is used where it cannot be. Compute it in a derived table.",
    3602: "GROUPING names an expression that is not in GROUP BY. Make them match.",
    3636: "A recursive CTE went deeper than the limit. Give its recursive part a condition that ends it sooner.",
    3686: "A position is outside its text, in a regular expression function. Start at 1.",
    3698: "A regular expression needs too much memory. Simplify it.",
    3699: "A regular expression takes too long. Simplify it, or use LIKE.",
    3854: "A text cannot be converted to the other side's character set. CONVERT both USING utf8mb4.",
    3988: "A parameter cannot be converted to its column's character set. Leave out the characters that it lacks.",
    3995: "A regular expression meets a binary string. CONVERT it USING utf8mb4.",
}
_UNKNOWN = "MySQL rejected the statement with error {}. Look that up in its manual, and change the statement."

_TIMED_OUT, _INTERRUPTED, _TOO_MANY_PREPARED, _UNKNOWN_COLUMN, _WRONG_CHARSET = 3024, 1317, 1461, 1054, 1253
# Clients take these for the end of their own connection, which lives on.
_FATAL_CODES = frozenset({1053, 1290, 1792, 1836, 1927, 3169, 4031})
_CONNECTION_STATES = "08"
_OF_DRIFT = {_UNKNOWN_COLUMN, _WRONG_CHARSET, *(code for code, advice in _ADVICE.items() if advice == _DRIFT)}


class Unconfirmed(Refusal):
    """The database has not confirmed the stop, so the statement may still be running there."""


class NotStarted(Refusal):
    """Something was unavailable before the statement reached the database, so it is safe to send again."""


def ends_connection(error: BaseException) -> bool:
    """Whether MySQL may hang up after this error. It may do so too late for the next borrower to notice."""
    return isinstance(error, ServerError) and (
        error.sqlstate.startswith(_CONNECTION_STATES) or error.code in _FATAL_CODES or error.code in _MEMORY_LIMITS
    )


def is_cancellation(error: BaseException) -> bool:
    """It comes as a group where it has passed through a nursery, as in opening a TCP connection."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    return isinstance(error, trio.Cancelled)


class Doubts:
    """Wakes the schema check early, after an error that a change of the schema would explain."""

    def __init__(self) -> None:
        self._next = trio.Event()

    def next(self) -> trio.Event:
        return self._next

    def consider(self, error: BaseException) -> None:
        if isinstance(error, ServerError) and error.code in _OF_DRIFT:
            self._next.set()
            self._next = trio.Event()


def refusal_for(error: BaseException) -> Refusal:
    match error:
        case Refusal():
            return error
        case ServerError() if error.code == _WRONG_CHARSET and UNUSED_CHARSET.encode() in error.text:
            return Refusal(Reason.UNAVAILABLE, "A table's definition has just changed. Try again shortly.")
        case ServerError():
            return _reword(error.code, error.sqlstate)
        case Disconnected() | ProtocolError():
            log.warning("lost a connection to the database: %s", error)
            return _lost()
        case Exception():
            log_fault("answering a statement", error)
            return Refusal(Reason.UNAVAILABLE, "The proxy failed on this statement. Tell the operator, or rephrase it.")
        case _:
            return Refusal(Reason.CANCELLED, "The statement was stopped, because its connection is closing.")


def _reword(code: int, sqlstate: str) -> Refusal:
    if code == _TIMED_OUT:
        return Refusal(
            Reason.TIMEOUT, "The statement ran out of time. Narrow it with a condition on an indexed column."
        )
    if code == _INTERRUPTED:
        return Refusal(Reason.CANCELLED, "The statement was stopped in the database. Ask the operator why.")
    if code == _TOO_MANY_PREPARED:
        return Refusal(Reason.BUSY, "The database holds too many prepared statements. Try again, or send it as text.")
    if sqlstate.startswith(_CONNECTION_STATES) and code in _ADVICE:
        return Refusal(Reason.LIMIT, _ADVICE[code])
    if code in _FATAL_CODES or sqlstate.startswith(_CONNECTION_STATES):
        return _lost()
    return Refusal(Reason.SQL_ERROR, _ADVICE.get(code) or _UNKNOWN.format(code), code, sqlstate)


def _lost() -> Refusal:
    return Refusal(Reason.UNAVAILABLE, "The connection to the database was lost. Send the statement again.")


def login_has_ended() -> Refusal:
    return Refusal(Reason.ACCESS, "Your token has expired, or your password or its key has changed. Log in again.")


def client_has_left() -> Refusal:
    return Refusal(Reason.CANCELLED, "The statement was stopped, because its client has left.")
