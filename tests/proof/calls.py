"""A call of every scalar function and operator that the guard allows."""

from sqlweir_policy.sql import functions
from sqlweir_policy.sql.functions import SIGNATURES

TEXT, NUMBER, DATE, JSON, PATH = "'12'", "2", "TIMESTAMP '2025-01-31 10:00:00'", "CAST('[1]' AS JSON)", "'$'"
_ORDINARY = {"text": TEXT, "short": TEXT, "date": DATE, "valid_date": DATE, "moment": DATE, "json": JSON, "path": PATH}

_SPECIAL = {
    "CAST": [f"CAST({{any}} AS {kind})" for kind in ("SIGNED", "UNSIGNED", "DECIMAL(12, 2)", "DOUBLE", "FLOAT", "CHAR", "CHAR(1)", "BINARY", "DATE", "DATETIME", "TIME", "YEAR", "JSON")],
    "CONVERT": ["CONVERT({text} USING latin1)", "CONVERT({any}, SIGNED)"],
    "EXTRACT": ["EXTRACT(YEAR FROM {date})", "EXTRACT(WEEK FROM {date})", "EXTRACT(DAY_SECOND FROM {date})"],
    "TIMESTAMPADD": ["TIMESTAMPADD(DAY, {number}, {date})"],
    "TIMESTAMPDIFF": ["TIMESTAMPDIFF(DAY, {date}, {date})", "TIMESTAMPDIFF(MICROSECOND, {date}, {date})"],
    "DATE_ADD": ["DATE_ADD({date}, INTERVAL {number} DAY)", "{date} + INTERVAL {number} YEAR"],
    "DATE_SUB": ["DATE_SUB({date}, INTERVAL {number} MONTH)", "{date} - INTERVAL {number} SECOND"],
    "GET_FORMAT": ["GET_FORMAT(DATE, {text})"],
    "POSITION": ["POSITION({text} IN {text})"],
    "TRIM": ["TRIM({text})", "TRIM(LEADING {text} FROM {text})"],
    "JSON_VALUE": ["JSON_VALUE({json}, '$[0]' RETURNING SIGNED ERROR ON ERROR)"],
    "JSON_OBJECT": ["JSON_OBJECT({text}, {any})"],
    "ROW": ["ROW({any}, {any}) = ROW({any}, {any})"],
    "LPAD": ["LPAD({text}, LEAST({number}, 9), {text})"],
    "RPAD": ["RPAD({text}, LEAST({number}, 9), {text})"],
    "REPEAT": ["REPEAT({text}, LEAST({number}, 9))"],
    "SPACE": ["SPACE(LEAST({number}, 9))"],
    "GROUPING": [],
}  # fmt: skip
_OPERATORS = [
    *(f"{{any}} {operator} {{any}}" for operator in "+ - * / DIV % | & ^ << >> = <> < <=> AND OR XOR".split()),
    *(f"{{text}} {operator} {{text}}" for operator in ("LIKE", "NOT LIKE", "REGEXP", "SOUNDS LIKE")),
    "-{any}", "~{any}", "NOT {any}", "BINARY {any}", "{any} IS TRUE", "{any} IS NULL", "{any} IN ({any}, {any})",
    "{any} BETWEEN {any} AND {any}", "{text} COLLATE utf8mb4_bin", "{any} MEMBER OF ({json})",
    "CASE WHEN {any} THEN {any} ELSE {any} END", "CASE {any} WHEN {any} THEN {any} END",
]  # fmt: skip


class _Arguments:
    def __init__(self, argument):
        self.argument = argument

    def __getitem__(self, kind):
        return self.argument(_ORDINARY.get(kind, NUMBER))


def forms():
    yield from _OPERATORS
    for name, signature in SIGNATURES.items():
        if name in _SPECIAL:
            yield from _SPECIAL[name]
        elif signature.group not in (functions.AGGREGATE, functions.WINDOW, functions.SESSION):
            parameters = [f"{{{kind}}}" for kind in signature.parameters if kind != "precision"]
            for length in {signature.required, len(parameters)}:
                yield f"{name}({', '.join(parameters[:length])})"


def calls(argument):
    """`argument` turns an ordinary value, as SQL, into the argument to pass."""
    return [form.format_map(_Arguments(argument)) for form in forms()]
