"""Tells commands from queries, and reads them."""

import re
from collections.abc import Callable

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session.commands import (
    Begin,
    CallQuery,
    Command,
    Comment,
    End,
    Explain,
    KillConnection,
    Listing,
    Savepoint,
    Statement,
    Use,
)
from sqlweir_policy.session.expressions import read_expression
from sqlweir_policy.session.parse_set import read_set
from sqlweir_policy.session.parse_show import read_show
from sqlweir_policy.session.reader import Reader, not_read_only
from sqlweir_policy.sql.scan import LETTER, MAX_NAME_CHARACTERS, MAX_STATEMENT_CHARACTERS, Kind

_MAX_LEXEMES = 4000  # of a command that the session itself works out
_CALL_FORM = "write CALL sqlweir.query('<json>'), or pass the JSON as a parameter."
_EXPLAINABLE = frozenset({"SELECT", "WITH", "TABLE", "VALUES", "(", "INSERT", "REPLACE", "UPDATE", "DELETE"})


def parse(text: str, *, ansi_quotes: bool) -> Command:
    """Read a text that `is_command`."""
    reader = Reader(text, ansi_quotes=ansi_quotes)
    if reader.at_end:
        return Command(Comment(), 0)
    read = _READERS.get(reader.peek().key)
    if not read:
        raise reader.error("Put a space after the first word.")
    reader.take()
    statement = read(reader)
    if not reader.at_end:
        raise reader.error("The statement should end there.")
    if reader.position > _MAX_LEXEMES and not isinstance(statement, Explain | Listing):
        raise Refusal(Reason.LIMIT, f"The statement has over {_MAX_LEXEMES:,} words and signs. Send less at once.")
    return Command(statement, reader.placeholders)


def _begin(reader: Reader) -> Begin:
    reader.accept("WORK")
    return Begin()


def _start(reader: Reader) -> Begin:
    if reader.accept("REPLICA", "SLAVE", "GROUP_REPLICATION"):
        raise not_read_only("Starting replication")
    reader.expect("TRANSACTION")
    options: set[str] = set()
    while not reader.at_end and (not options or reader.accept(",")):
        options.add(reader.expect("READ ONLY", "READ WRITE", "WITH CONSISTENT SNAPSHOT"))
    if {"READ ONLY", "READ WRITE"} <= options:
        raise reader.error("Give READ ONLY or READ WRITE, not both.")
    return Begin("READ WRITE" in options, "WITH CONSISTENT SNAPSHOT" in options)


def _end(reader: Reader) -> End:
    reader.accept("WORK")
    chain = reader.accept("AND CHAIN", "AND NO CHAIN") == "AND CHAIN"
    if reader.accept("RELEASE", "NO RELEASE") == "RELEASE":
        raise Refusal(Reason.UNSUPPORTED, "RELEASE is not supported. End the transaction, then close the connection.")
    return End(chain)


def _rollback(reader: Reader) -> End | Savepoint:
    if not reader.accept("WORK TO", "TO"):
        return _end(reader)
    reader.accept("SAVEPOINT")
    return Savepoint("ROLLBACK", _savepoint_name(reader))


def _release(reader: Reader) -> Savepoint:
    reader.expect("SAVEPOINT")
    return Savepoint("RELEASE", _savepoint_name(reader))


def _savepoint_name(reader: Reader) -> str:
    if len(reader.peek().text) > MAX_NAME_CHARACTERS:
        raise reader.error(f"A savepoint's name has at most {MAX_NAME_CHARACTERS} characters.")
    return reader.name()


def _kill(reader: Reader) -> KillConnection:
    query_only = reader.accept("QUERY", "CONNECTION") == "QUERY"
    return KillConnection(read_expression(reader), query_only)


def _call(reader: Reader) -> CallQuery:
    database, procedure = reader.table()
    if (database and database.lower(), procedure.lower()) != ("sqlweir", "query"):
        advice = f"A stored procedure could write, and this connection can only read. To send a spec, {_CALL_FORM}"
        raise Refusal(Reason.NOT_READ_ONLY, advice)
    if reader.accept("(") and reader.peek().kind not in (Kind.SYMBOL, Kind.END):
        spec = read_expression(reader)
        if reader.accept(")"):
            return CallQuery(spec)
    raise reader.error(f"The spec is one argument: {_CALL_FORM}")


def _describe(reader: Reader) -> Explain | Listing:
    if reader.accept("ANALYZE", "FOR", "INTO"):
        raise Refusal(Reason.UNSUPPORTED, "Plans are not shown. Plain EXPLAIN SELECT ... tells whether it would run.")
    if formatted := reader.accept("FORMAT ="):
        reader.name_or_text()
    if formatted or reader.peek().key in _EXPLAINABLE:
        return Explain(reader.rest())
    database, table = reader.table()
    return Listing("COLUMNS", database, table, like=None if reader.at_end else reader.name_or_text())


_READERS: dict[str, Callable[[Reader], Statement]] = {
    "SET": read_set,
    "SHOW": read_show,
    "USE": lambda reader: Use(reader.name()),
    "BEGIN": _begin,
    "START": _start,
    "COMMIT": _end,
    "ROLLBACK": _rollback,
    "SAVEPOINT": lambda reader: Savepoint("SET", _savepoint_name(reader)),
    "RELEASE": _release,
    "KILL": _kill,
    "CALL": _call,
    "DESCRIBE": _describe,
    "DESC": _describe,
    "EXPLAIN": _describe,
}

_SPACES = r"[ \t\n\r\f\v]*+"
_COMMENT = rf"(?:/\*.*?\*/|(?:#|--(?=[\x00-\x20\x7f]|\Z))[^\n]*+){_SPACES}"
_FIRST_WORD = rf"(?ai:{'|'.join(_READERS)})(?![{LETTER}])"
# Every query passes through this, so it looks no further than the first word. Neither answer can let anything through:
# a command is scanned in full, and whatever else is not a query is refused by review.
_starts_command = re.compile(
    rf"{_SPACES}(?:{_FIRST_WORD}|(?:{_COMMENT})++(?:{_FIRST_WORD}|[;\s\x00]*+\Z))", re.DOTALL
).match
_USUAL_QUERIES = ("SELECT ", "select ")


def is_command(text: str) -> bool:
    return not text.startswith(_USUAL_QUERIES) and _starts_command(text, 0, MAX_STATEMENT_CHARACTERS) is not None
