"""The one table of functions that a caller may use. The manual's list is generated from it.

A row has the names, the parameters, the result's type or a function that works it out, and whether it is total.

Parameters in brackets are optional, and `...` repeats the last. Each is a word of `_ACCEPTS` in `leakproof.py`, which
says which arguments convert without a warning. A function is total if, given such arguments, it can neither fail nor
warn. Where in doubt it is not, which costs a guard and never an answer.
"""

import re
from collections.abc import Callable

from msgspec import Struct

from sqlweir_policy.errors import Reason, Refusal, nearest
from sqlweir_policy.sql import results, types
from sqlweir_policy.sql.advice import ARITY_ADVICE, FUNCTION_SPELLINGS
from sqlweir_policy.sql.results import digits, grown, text
from sqlweir_policy.sql.tree import Call
from sqlweir_policy.sql.types import SqlType


class Signature(Struct, frozen=True):
    group: str
    usage: str
    parameters: tuple[str, ...]
    required: int
    repeats: bool
    result: SqlType | Callable[[Call], SqlType]
    total: bool

    @property
    def aggregate(self) -> bool:
        return self.group == AGGREGATE


AGGREGATE, WINDOW, SESSION, CLOCK, DATES = "Aggregate", "Window", "Session", "Clock", "Dates and times"
_TOTAL, _MAY_FAIL = True, False
_Row = tuple[str, str, SqlType | Callable[[Call], SqlType], bool]

_TABLE: dict[str, list[_Row]] = {
    "Control flow": [
        ("IF", "number, any, any", results.one_of_rest, _TOTAL),
        ("IFNULL", "any, any", results.one_of, _TOTAL),
        ("COALESCE", "any, ...", results.one_of, _TOTAL),
        ("NULLIF", "alike, alike", results.nullif, _TOTAL),
        ("GREATEST LEAST", "alike, alike, ...", results.extreme, _TOTAL),
        ("ISNULL", "any", types.BOOLEAN, _TOTAL),
        ("INTERVAL", "number, number, ...", results.SIGNED, _MAY_FAIL),
        ("ROW", "any, any, ...", results.row, _TOTAL),
        ("CAST CONVERT", "any", results.cast, _TOTAL),
    ],
    "Strings": [
        ("LOWER LCASE UPPER UCASE LTRIM RTRIM REVERSE", "text", results.part_of_first, _TOTAL),
        ("LEFT RIGHT", "text, integer", results.part_of_first, _TOTAL),
        ("SUBSTRING SUBSTR MID", "text, integer[, integer]", results.part_of_first, _TOTAL),
        ("SUBSTRING_INDEX", "text, text, integer", results.part_of_first, _TOTAL),
        ("TRIM", "text[, text]", results.trimmed, _TOTAL),
        ("CONCAT", "short, ...", results.concatenation, _TOTAL),
        ("CONCAT_WS", "short, short, ...", results.separated, _TOTAL),
        ("REPLACE", "short, short, short", results.replacement, _TOTAL),
        ("INSERT", "text, integer, integer, text", results.insertion, _MAY_FAIL),
        ("LPAD RPAD", "short, integer, short", results.padding, _MAY_FAIL),
        ("REPEAT", "short, integer", results.repetition, _MAY_FAIL),
        ("SPACE", "integer", results.spaces, _MAY_FAIL),
        ("ELT", "integer, text, ...", results.one_of_rest, _TOTAL),
        ("MAKE_SET", "integer, text, ...", results.chosen_members, _MAY_FAIL),
        ("EXPORT_SET", "integer, text, text[, text, integer]", results.chosen_members, _MAY_FAIL),
        ("LENGTH OCTET_LENGTH CHAR_LENGTH CHARACTER_LENGTH ASCII ORD", "text", digits(10), _TOTAL),
        ("BIT_LENGTH", "text", digits(11), _TOTAL),
        ("LOCATE", "text, text[, integer]", digits(10), _TOTAL),
        ("INSTR POSITION FIND_IN_SET", "text, text", digits(10), _TOTAL),
        ("FIELD", "any, any, ...", digits(6), _MAY_FAIL),
        ("STRCMP", "text, text", results.SIGN, _MAY_FAIL),
        ("FORMAT", "number, integer[, text]", text(512), _MAY_FAIL),
        ("CHAR", "integer, ...", results.characters, _MAY_FAIL),
        ("QUOTE", "text", results.quoted, _MAY_FAIL),
        ("TO_BASE64", "text", grown(2), _MAY_FAIL),
        ("SOUNDEX", "text", results.sound, _MAY_FAIL),
        ("HEX", "any", grown(2), _MAY_FAIL),
        ("UNHEX FROM_BASE64", "text", results.decoded, _MAY_FAIL),
        ("BIN OCT", "integer", text(64), _MAY_FAIL),
        ("CONV", "text, integer, integer", text(65), _MAY_FAIL),
        ("MD5 SHA SHA1", "text", text(40), _MAY_FAIL),
        ("SHA2", "text, integer", text(128), _MAY_FAIL),
        ("CRC32", "text", types.BIGINT, _TOTAL),
        ("CHARSET COLLATION", "text", results.of_text(text(64)), _TOTAL),
        ("COERCIBILITY", "text", results.of_text(digits(1)), _TOTAL),
        ("INET_ATON", "text", types.BIGINT, _MAY_FAIL),
        ("INET_NTOA INET6_NTOA", "any", text(45), _MAY_FAIL),
        ("INET6_ATON", "text", results.SHORT_BINARY, _MAY_FAIL),
        ("IS_IPV4 IS_IPV6 IS_IPV4_COMPAT IS_IPV4_MAPPED IS_UUID", "text", types.BOOLEAN, _MAY_FAIL),
        ("UUID_TO_BIN", "text[, integer]", results.SHORT_BINARY, _MAY_FAIL),
        ("BIN_TO_UUID", "text[, integer]", text(36), _MAY_FAIL),
    ],
    "Regular expressions": [
        ("REGEXP_LIKE", "text, text[, text]", types.BOOLEAN, _MAY_FAIL),
        ("REGEXP_INSTR", "text, text[, integer, integer, integer, text]", digits(10), _MAY_FAIL),
        ("REGEXP_SUBSTR", "text, text[, integer, integer, text]", results.part_of_first, _MAY_FAIL),
        ("REGEXP_REPLACE", "text, text, text[, integer, integer, text]", results.regexp_replacement, _MAY_FAIL),
    ],
    "Numbers": [
        ("ABS", "bounded", results.absolute, _TOTAL),
        ("CEIL CEILING FLOOR", "bounded", results.whole, _TOTAL),
        ("ROUND", "bounded[, places]", results.rounded, _TOTAL),
        ("TRUNCATE", "bounded, places", results.rounded, _TOTAL),
        ("SIGN", "number", results.SIGN, _TOTAL),
        ("MOD", "number, nonzero", results.remainder, _TOTAL),
        ("POW POWER", "number, number", types.DOUBLE, _MAY_FAIL),
        ("SQRT EXP LN LOG2 LOG10 SIN COS TAN COT ASIN ACOS DEGREES RADIANS", "number", types.DOUBLE, _MAY_FAIL),
        ("LOG ATAN ATAN2", "number[, number]", types.DOUBLE, _MAY_FAIL),
        ("PI", "", results.SMALL_DOUBLE, _TOTAL),
        ("RAND", "[integer]", results.SMALL_DOUBLE, _MAY_FAIL),  # each hidden row would advance its sequence
        ("BIT_COUNT", "integer", digits(2), _TOTAL),
    ],
    CLOCK: [
        ("NOW CURRENT_TIMESTAMP LOCALTIME LOCALTIMESTAMP UTC_TIMESTAMP", "[precision]", types.VALID_DATE, _TOTAL),
        ("CURDATE CURRENT_DATE UTC_DATE", "", types.VALID_DATE, _TOTAL),
        ("CURTIME CURRENT_TIME UTC_TIME", "[precision]", types.TIME, _TOTAL),
        ("UNIX_TIMESTAMP", "[valid_date]", results.UNIX_TIME, _TOTAL),
    ],
    DATES: [
        ("DATE", "date", results.same_date, _TOTAL),
        ("LAST_DAY", "valid_date", results.same_date, _TOTAL),
        ("TIMESTAMP", "date[, time]", types.DATE, _MAY_FAIL),
        ("TIME", "any", types.TIME, _MAY_FAIL),
        ("YEAR", "date", results.YEAR, _TOTAL),
        ("QUARTER MONTH DAY DAYOFMONTH", "date", digits(2), _TOTAL),
        ("HOUR MINUTE SECOND", "moment", digits(3), _TOTAL),
        ("MICROSECOND", "moment", digits(6), _TOTAL),
        ("DAYOFWEEK WEEKDAY WEEKOFYEAR", "date", digits(2), _TOTAL),
        ("DAYOFYEAR", "date", digits(3), _TOTAL),
        ("WEEK YEARWEEK", "date[, integer]", digits(10), _TOTAL),
        ("MONTHNAME DAYNAME", "date", text(32), _TOTAL),
        ("EXTRACT", "moment", results.extracted, _TOTAL),
        ("DATE_ADD DATE_SUB ADDDATE SUBDATE", "valid_date, interval", results.shifted, _TOTAL),
        ("TIMESTAMPADD", "interval, valid_date", results.shifted, _TOTAL),
        ("DATEDIFF", "date, date", results.DAY_DIFFERENCE, _TOTAL),
        ("TIMESTAMPDIFF", "date, date", results.time_difference, _TOTAL),
        ("TIMEDIFF", "any, any", types.TIME, _MAY_FAIL),
        ("ADDTIME SUBTIME", "any, any", types.OTHER, _MAY_FAIL),
        ("TO_DAYS", "date", digits(7), _TOTAL),
        ("TO_SECONDS", "date", digits(12), _MAY_FAIL),
        ("TIME_TO_SEC", "moment", results.UNIX_TIME, _MAY_FAIL),
        ("FROM_DAYS", "integer", types.DATE, _MAY_FAIL),
        ("FROM_UNIXTIME", "integer[, text]", results.from_unix_time, _TOTAL),
        ("SEC_TO_TIME", "number", types.TIME, _MAY_FAIL),
        ("MAKEDATE", "integer, integer", types.DATE, _MAY_FAIL),
        ("MAKETIME", "integer, integer, number", types.TIME, _MAY_FAIL),
        ("PERIOD_ADD PERIOD_DIFF", "integer, integer", results.SIGNED, _MAY_FAIL),
        ("CONVERT_TZ", "date, text, text", types.DATE, _MAY_FAIL),
        ("DATE_FORMAT", "date, short", results.formatted, _TOTAL),
        ("TIME_FORMAT", "any, short", results.laid_out, _MAY_FAIL),
        ("STR_TO_DATE", "text, text", results.parsed_date, _MAY_FAIL),
        ("GET_FORMAT", "text", text(32), _TOTAL),
    ],
    "JSON": [
        ("JSON_EXTRACT", "json, path, ...", results.json_part, _TOTAL),
        ("JSON_UNQUOTE", "json", results.unquoted, _TOTAL),
        ("JSON_VALUE", "json", results.json_value, _MAY_FAIL),
        ("JSON_ARRAY JSON_OBJECT", "[any, ...]", results.json_of, _MAY_FAIL),
        ("JSON_KEYS", "json[, path]", results.json_part, _MAY_FAIL),
        ("JSON_LENGTH", "json[, path]", digits(10), _MAY_FAIL),
        ("JSON_DEPTH JSON_STORAGE_SIZE", "json", digits(10), _MAY_FAIL),
        ("JSON_VALID", "any", results.json_validity, _MAY_FAIL),
        ("JSON_TYPE", "json", text(32), _MAY_FAIL),
        ("JSON_QUOTE JSON_PRETTY", "any", grown(6), _MAY_FAIL),
        ("JSON_CONTAINS", "json, json[, path]", types.BOOLEAN, _MAY_FAIL),
        ("JSON_CONTAINS_PATH", "json, text, path, ...", types.BOOLEAN, _MAY_FAIL),
        ("JSON_OVERLAPS", "json, json", types.BOOLEAN, _MAY_FAIL),
        ("JSON_SEARCH", "json, text, text[, text, path, ...]", results.json_of, _MAY_FAIL),
        ("JSON_REMOVE", "json, path, ...", results.json_part, _MAY_FAIL),
        ("JSON_SET JSON_INSERT JSON_REPLACE", "json, path, any, ...", results.json_of, _MAY_FAIL),
        ("JSON_ARRAY_APPEND JSON_ARRAY_INSERT", "json, path, any, ...", results.json_of, _MAY_FAIL),
        ("JSON_MERGE_PATCH JSON_MERGE_PRESERVE", "json, json, ...", results.json_of, _MAY_FAIL),
    ],
    AGGREGATE: [
        ("COUNT", "[any, ...]", results.COUNT, _TOTAL),
        ("SUM", "summable", results.summed, _TOTAL),
        ("AVG", "summable", results.average, _TOTAL),
        ("MIN MAX", "any", results.one_of, _TOTAL),
        ("STD STDDEV STDDEV_POP STDDEV_SAMP VARIANCE VAR_POP VAR_SAMP", "number", types.DOUBLE, _MAY_FAIL),
        ("BIT_AND BIT_OR BIT_XOR", "integer", results.bits, _TOTAL),
        ("GROUP_CONCAT", "text, ...", results.gathered_text, _MAY_FAIL),
        ("JSON_ARRAYAGG", "any", results.GATHERED_JSON, _MAY_FAIL),
        ("JSON_OBJECTAGG", "text, any", results.GATHERED_JSON, _MAY_FAIL),
    ],
    "Grouping": [
        ("ANY_VALUE", "any", results.one_of, _TOTAL),
        ("GROUPING", "any, ...", results.COUNT, _TOTAL),
    ],
    WINDOW: [
        ("ROW_NUMBER RANK DENSE_RANK", "", results.RANK, _TOTAL),
        ("PERCENT_RANK CUME_DIST", "", results.SMALL_DOUBLE, _TOTAL),
        ("NTILE", "integer", results.RANK, _TOTAL),
        ("LAG LEAD", "any[, integer, any]", results.neighbour, _TOTAL),
        ("FIRST_VALUE LAST_VALUE", "any", results.one_of, _TOTAL),
        ("NTH_VALUE", "any, integer", results.neighbour, _TOTAL),
    ],
    SESSION: [
        ("DATABASE SCHEMA USER SESSION_USER SYSTEM_USER CURRENT_USER CURRENT_ROLE VERSION", "", text(288), _TOTAL),
        ("CONNECTION_ID", "", types.BIGINT, _TOTAL),
    ],
}


def _signature(group: str, row: _Row) -> Signature:
    _, usage, result, total = row
    words = re.compile(r"\w+").findall
    return Signature(
        group, usage, tuple(words(usage)), len(words(usage.partition("[")[0])), "..." in usage, result, total
    )


SIGNATURES = {name: _signature(group, row) for group, rows in _TABLE.items() for row in rows for name in row[0].split()}
LOCAL_CLOCKS = {name for name, signature in SIGNATURES.items() if signature.group == CLOCK and "UTC" not in name}


def signature(name: str) -> Signature:
    if found := SIGNATURES.get(name):
        return found
    if spelling := FUNCTION_SPELLINGS.get(name):
        raise Refusal(Reason.FUNCTION, f"{name} is not available. In MySQL, write {spelling}.")
    similar = nearest(name, SIGNATURES)
    advice = f"Did you mean {similar}?" if similar else "Use MySQL's string, number, date, JSON and window functions."
    raise Refusal(Reason.FUNCTION, f"The function {name[:64]} is not allowed. {advice}")


def check_arity(call: Call) -> None:
    expected, given = SIGNATURES[call.name], len(call.args)
    if given < expected.required or (given > len(expected.parameters) and not expected.repeats):
        advice = ARITY_ADVICE.get(call.name, f"Write {call.name}({expected.usage}).")
        raise Refusal(Reason.FUNCTION, f"{call.name} has the wrong number of arguments. {advice}")
