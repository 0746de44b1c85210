"""Refusals, and the closed list of their reasons."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    SYNTAX = "syntax"
    UNSUPPORTED = "unsupported"
    NOT_READ_ONLY = "not_read_only"
    FUNCTION = "function"
    COLUMN_USE = "column_use"
    JOIN = "join"
    UNITS = "units"
    SPEC = "spec"
    PLAN = "plan"
    LIMIT = "limit"
    UNKNOWN_TABLE = "unknown_table"
    UNKNOWN_COLUMN = "unknown_column"
    SQL_ERROR = "sql_error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    BUSY = "busy"
    ACCESS = "access"
    UNAVAILABLE = "unavailable"


# Clients survive 1064 and show its text; they abort on, or hide, the codes for denied privileges.
_SYNTAX_ERROR = (1064, "42000")
_MYSQL_ERRORS = {
    Reason.UNKNOWN_TABLE: (1146, "42S02"),
    Reason.UNKNOWN_COLUMN: (1054, "42S22"),
    Reason.TIMEOUT: (3024, "HY000"),
    Reason.CANCELLED: (1317, "70100"),
    Reason.BUSY: (1226, "42000"),
    Reason.ACCESS: (1045, "28000"),
    Reason.UNAVAILABLE: (1105, "HY000"),
}


class Refusal(Exception):
    """An answer of no. The advice says how to go on, and names only what the caller may see."""

    def __init__(self, reason: Reason, advice: str, code: int | None = None, sqlstate: str | None = None) -> None:
        super().__init__(reason, advice, code, sqlstate)
        usual_code, usual_sqlstate = _MYSQL_ERRORS.get(reason, _SYNTAX_ERROR)
        self.reason = reason
        self.advice = advice
        self.code = code or usual_code
        self.sqlstate = sqlstate or usual_sqlstate

    def __str__(self) -> str:
        return f"[{self.reason}] {self.advice}"

    def copy(self) -> Self:
        """Without a traceback or a context, which keep all that their frames hold."""
        twin = type(self).__new__(type(self), *self.args)
        vars(twin).update(vars(self))
        return twin


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    spellings = {candidate.lower(): candidate for candidate in known}
    matches = get_close_matches(name[:64].lower(), spellings, n=1, cutoff=0.7)
    return spellings[matches[0]] if matches else None
