"""What to write instead, for SQL of other dialects and for MySQL's own statements that are not plain reads."""

from typing import TYPE_CHECKING

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql.keywords import RESERVED
from sqlweir_policy.sql.scan import Kind, Lexeme, syntax_error

if TYPE_CHECKING:
    from sqlweir_policy.sql.cursor import Cursor

_NO_LOCKS = (Reason.NOT_READ_ONLY, "Locking reads are not allowed. Remove the clause.")
_NO_HINTS = (Reason.UNSUPPORTED, "Index hints are not allowed. Remove the hint.")
_USE_LIMIT = (Reason.SYNTAX, "MySQL limits rows with LIMIT: write SELECT ... ORDER BY ... LIMIT 10 OFFSET 20.")
_UNION_OF_JOINS = (Reason.SYNTAX, "MySQL has no FULL JOIN. Write a LEFT JOIN, then UNION it with the RIGHT JOIN.")
_USE_LATERAL = (Reason.SYNTAX, "MySQL has no APPLY. Write JOIN LATERAL (SELECT ...) AS d ON TRUE.")
_USE_ROLLUP = (Reason.SYNTAX, "MySQL has only GROUP BY ... WITH ROLLUP. Write other groupings with UNION ALL.")
_NULL_ORDER = (Reason.SYNTAX, "MySQL has no NULLS FIRST or NULLS LAST. Write ORDER BY x IS NULL, x to put NULLs last.")
_NULL_SAFE = (Reason.SYNTAX, "MySQL has no IS DISTINCT FROM. Write NOT (a <=> b), or a <=> b for its opposite.")
_USE_REGEXP = (Reason.SYNTAX, "MySQL matches patterns with REGEXP: write x REGEXP 'pattern'.")

# By the words that open the construct.
_CONSTRUCTS: dict[tuple[str, ...], tuple[Reason, str]] = {
    ("FOR", "UPDATE"): _NO_LOCKS, ("FOR", "SHARE"): _NO_LOCKS, ("LOCK", "IN"): _NO_LOCKS,
    ("INTO",): (Reason.NOT_READ_ONLY, "SELECT ... INTO is not allowed. Remove INTO and read the result."),
    ("USE", "INDEX"): _NO_HINTS, ("FORCE", "INDEX"): _NO_HINTS, ("IGNORE", "INDEX"): _NO_HINTS,
    ("USE", "KEY"): _NO_HINTS, ("FORCE", "KEY"): _NO_HINTS, ("IGNORE", "KEY"): _NO_HINTS,
    ("PARTITION", "("): (Reason.UNSUPPORTED, "Partitions cannot be named. Filter on the partitioning column."),
    ("SQL_CALC_FOUND_ROWS",): (Reason.UNSUPPORTED, "Remove SQL_CALC_FOUND_ROWS, and run a SELECT COUNT(*) as well."),
    ("HIGH_PRIORITY",): (Reason.UNSUPPORTED, "HIGH_PRIORITY is not allowed. Remove it."),
    ("AGAINST", "("): (Reason.UNSUPPORTED, "Full-text search is not supported. Use LIKE or REGEXP."),
    ("IGNORE", "NULLS"): (Reason.SYNTAX, "MySQL has no IGNORE NULLS. Filter out the NULLs in a derived table."),
    ("ILIKE",): (Reason.SYNTAX, "MySQL has no ILIKE. Write LIKE, which ignores case, or LOWER(x) LIKE 'pattern'."),
    ("NOT", "ILIKE"): (Reason.SYNTAX, "MySQL has no ILIKE. Write NOT LIKE, which ignores case."),
    ("BY", "ALL"): (Reason.SYNTAX, "MySQL has no GROUP BY ALL. List the columns, or their positions."),
    (",", "FROM"): (Reason.SYNTAX, "Remove the comma before FROM."),
    ("DOW", "FROM"): (Reason.SYNTAX, "MySQL has no DOW. Write DAYOFWEEK(x) or WEEKDAY(x)."),
    ("DOY", "FROM"): (Reason.SYNTAX, "MySQL has no DOY. Write DAYOFYEAR(x)."),
    ("EPOCH", "FROM"): (Reason.SYNTAX, "MySQL has no EPOCH. Write UNIX_TIMESTAMP(x), or TIMESTAMPDIFF(SECOND, a, b)."),
    ("SIMILAR", "TO"): _USE_REGEXP, ("GLOB",): _USE_REGEXP, ("~",): _USE_REGEXP,
    ("NULLS", "FIRST"): _NULL_ORDER, ("NULLS", "LAST"): _NULL_ORDER,
    ("IS", "DISTINCT"): _NULL_SAFE, ("IS", "NOT", "DISTINCT"): _NULL_SAFE,
    ("FETCH", "FIRST"): _USE_LIMIT, ("FETCH", "NEXT"): _USE_LIMIT, ("SELECT", "TOP"): _USE_LIMIT,
    ("OFFSET",): _USE_LIMIT,
    ("FULL", "OUTER"): _UNION_OF_JOINS, ("FULL", "JOIN"): _UNION_OF_JOINS,
    ("CROSS", "APPLY"): _USE_LATERAL, ("OUTER", "APPLY"): _USE_LATERAL,
    ("GROUPING", "SETS"): _USE_ROLLUP, ("WITH", "CUBE"): _USE_ROLLUP,
    ("QUALIFY",): (Reason.SYNTAX, "MySQL has no QUALIFY. Compute the window in a derived table, and filter outside."),
    ("DISTINCT", "ON"): (Reason.SYNTAX, "MySQL has no DISTINCT ON. Keep the rows where ROW_NUMBER() OVER (...) is 1."),
    ("FILTER", "("): (Reason.SYNTAX, "MySQL has no FILTER. Write SUM(CASE WHEN condition THEN x END)."),
    ("WITHIN", "GROUP"): (Reason.SYNTAX, "MySQL has no WITHIN GROUP. Use GROUP_CONCAT(x ORDER BY y), or a window."),
    ("TABLESAMPLE",): (Reason.SYNTAX, "MySQL has no TABLESAMPLE. Write WHERE RAND() < 0.01, or use LIMIT."),
    ("AT", "TIME", "ZONE"): (Reason.UNSUPPORTED, "AT TIME ZONE is not supported. Write CONVERT_TZ(x, from, to)."),
    ("MINUS", "SELECT"): (Reason.SYNTAX, "MySQL spells MINUS as EXCEPT."),
    ("=", "="): (Reason.SYNTAX, "MySQL compares with a single `=`."),
    ("INTERVAL",): (Reason.SYNTAX, "Write an interval as date + INTERVAL 7 DAY: the unit is singular and unquoted."),
}  # fmt: skip

WRITES = frozenset(
    """ALTER ANALYZE BINLOG CACHE CALL CHANGE CHECK CHECKSUM CLONE CREATE DEALLOCATE DELETE DO DROP EXECUTE FLUSH
    GRANT HANDLER IMPORT INSERT INSTALL LOAD LOCK MERGE OPTIMIZE PREPARE PURGE RENAME REPAIR REPLACE RESET RESTART
    REVOKE SHUTDOWN START STOP TRUNCATE UNINSTALL UNLOCK UPDATE XA""".split()
)
NOT_READ_ONLY = "This connection only reads. Send a SELECT."

FUNCTION_SPELLINGS = {
    name: spelling
    for names, spelling in {
        "DATE_TRUNC DATETRUNC": "DATE_FORMAT(x, '%Y-%m-01') for a month, or DATE(x) for a day",
        "STRFTIME TO_CHAR FORMAT_DATE": "DATE_FORMAT(x, '%Y-%m-%d')",
        "TO_DATE PARSE_DATE": "STR_TO_DATE(x, '%Y-%m-%d')",
        "TO_TIMESTAMP": "FROM_UNIXTIME(seconds) or STR_TO_DATE(x, format)",
        "DATE_PART DATEPART": "EXTRACT(YEAR FROM x)",
        "DATEADD ADD_MONTHS": "DATE_ADD(x, INTERVAL 1 MONTH)",
        "DATE_DIFF JULIANDAY AGE MONTHS_BETWEEN": "TIMESTAMPDIFF(DAY, earlier, later)",
        "DATETIME": "CAST(x AS DATETIME), NOW(), or x + INTERVAL 1 DAY",
        "GETDATE TODAY": "NOW() or CURDATE()",
        "NVL": "IFNULL(a, b)", "IIF IFF DECODE": "IF(condition, a, b) or CASE", "LEN": "CHAR_LENGTH(x)",
        "TRY_CAST SAFE_CAST TO_NUMBER": "CAST(x AS DECIMAL(20, 4))",
        "STRING_AGG LISTAGG": "GROUP_CONCAT(x SEPARATOR ', ')", "ARRAY_AGG JSON_AGG": "JSON_ARRAYAGG(x)",
        "SPLIT_PART": "SUBSTRING_INDEX(x, delimiter, n)", "STRPOS CHARINDEX": "LOCATE(needle, x)",
        "RANDOM": "RAND()", "TRUNC": "TRUNCATE(x, 0)", "TOTAL": "IFNULL(SUM(x), 0)", "PRINTF": "FORMAT(x, 2) or CONCAT",
        "COUNT_IF COUNTIF": "SUM(condition)", "BOOL_OR BOOL_AND": "MAX(condition) or MIN(condition)",
        "MEDIAN PERCENTILE_CONT PERCENTILE_DISC": "ROW_NUMBER() or PERCENT_RANK() in a derived table",
        "GENERATE_SERIES": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10)",
        "UNNEST JSON_EACH": "JSON_TABLE", "ROLLUP CUBE": "GROUP BY a, b WITH ROLLUP", "MATCH": "LIKE or REGEXP",
        "SYSDATE": "NOW()", "FOUND_ROWS": "SELECT COUNT(*)",
    }.items()
    for name in names.split()
}  # fmt: skip

ARITY_ADVICE = {
    "DATE": "Write DATE(date), or CURDATE() - INTERVAL 7 DAY to move a date.",
    "DATEDIFF": "Write DATEDIFF(later, earlier) for days, or TIMESTAMPDIFF(HOUR, earlier, later).",
    "MIN": "Write LEAST(a, b) to compare two values.",
    "MAX": "Write GREATEST(a, b) to compare two values.",
}


def misplaced(cursor: "Cursor") -> Refusal:
    """The refusal for a statement that cannot go on at the cursor."""
    lexeme = cursor.current
    if lexeme.kind is Kind.USER_VARIABLE:
        return Refusal(Reason.UNSUPPORTED, "User variables are not supported. Use a CTE or a window function.")
    if cursor.key in ("DELETE", "UPDATE", "INSERT", "REPLACE") and cursor.ahead(-1).key in ("(", ")"):
        return Refusal(Reason.NOT_READ_ONLY, NOT_READ_ONLY)
    # A foreign word is first taken for an alias, so the fault may show a few lexemes later.
    for start in (0, -1, -2):
        keys = tuple(cursor.ahead(start + offset).key for offset in range(3))
        for size in (3, 2, 1):
            if found := _CONSTRUCTS.get(keys[:size]):
                return Refusal(*found)
    if lexeme.kind is Kind.STRING and cursor.ahead(-1).key in ("FROM", "JOIN"):
        return syntax_error(cursor.text, lexeme.start, "MySQL puts names in backticks, not in quotes.")
    if cursor.key in RESERVED and cursor.ahead(-1).key in ("AS", ",", "SELECT", "BY", "FROM", "JOIN", ")"):
        return _needs_backticks(cursor.text, lexeme)
    return syntax_error(cursor.text, lexeme.start)


def check_names(text: str, lexemes: list[Lexeme], reserved: frozenset[str]) -> None:
    """For words that the parser takes for names, and that the statement's server reserves."""
    for lexeme in lexemes:
        if lexeme.key in reserved:
            raise _needs_backticks(text, lexeme)


def _needs_backticks(text: str, word: Lexeme) -> Refusal:
    return syntax_error(text, word.start, f"If {word.text} is a name, put it in backticks.")
