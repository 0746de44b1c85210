"""Reads SHOW."""

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session.commands import (
    Diagnostics,
    Listing,
    ProcessList,
    Show,
    ShowCreate,
    ShowCreateDatabase,
    ShowGrants,
)
from sqlweir_policy.session.reader import Reader
from sqlweir_policy.sql.scan import Kind

# Each way to write a listing, and its topic. EXTENDED adds only InnoDB's internal columns and tables.
_OF_TABLE = {
    **{
        f"{more}{full}{word}": f"{full}COLUMNS"
        for more in ("", "EXTENDED ")
        for full in ("", "FULL ")
        for word in ("COLUMNS", "FIELDS")
    },
    **{f"{more}{word}": "INDEX" for more in ("", "EXTENDED ") for word in ("INDEX", "INDEXES", "KEYS")},
}
_OF_DATABASE = {
    **{topic: topic for topic in ("TABLES", "FULL TABLES", "TABLE STATUS", "TRIGGERS", "EVENTS")},
    **{f"EXTENDED {topic}": topic for topic in ("TABLES", "FULL TABLES")},
    "FULL TRIGGERS": "TRIGGERS",
}
_OF_SERVER = {
    **{topic: topic for topic in ("COLLATION", "PLUGINS", "GLOBAL VARIABLES", "GLOBAL STATUS")},
    **dict.fromkeys(("DATABASES", "SCHEMAS"), "DATABASES"),
    **dict.fromkeys(("CHARACTER SET", "CHAR SET", "CHARSET"), "CHARACTER SET"),
    **dict.fromkeys(("ENGINES", "STORAGE ENGINES"), "ENGINES"),
    **dict.fromkeys(("PROCEDURE STATUS", "FUNCTION STATUS"), "ROUTINES"),
    **dict.fromkeys(("VARIABLES", "SESSION VARIABLES", "LOCAL VARIABLES"), "VARIABLES"),
    **dict.fromkeys(("STATUS", "SESSION STATUS", "LOCAL STATUS"), "STATUS"),
}


def read_show(reader: Reader) -> Show | Diagnostics | ProcessList:
    if reader.accept("CREATE"):
        return _create(reader)
    if kind := reader.accept("WARNINGS", "ERRORS"):
        return Diagnostics(kind == "ERRORS", False, *_limit(reader))
    if reader.accept("COUNT ( * )"):
        return Diagnostics(reader.expect("WARNINGS", "ERRORS") == "ERRORS", count=True)
    if kind := reader.accept("PROCESSLIST", "FULL PROCESSLIST"):
        return ProcessList(full=kind != "PROCESSLIST")
    if reader.accept("GRANTS"):
        return ShowGrants(_account(reader) if reader.accept("FOR") else None)
    return _listing(reader)


def _listing(reader: Reader) -> Listing:
    database = table = None
    if phrase := reader.accept(*_OF_DATABASE):
        topic, database = _OF_DATABASE[phrase], _database(reader)
    elif phrase := reader.accept(*_OF_TABLE):
        reader.expect("FROM", "IN")
        database, table = reader.table()
        topic, database = _OF_TABLE[phrase], _database(reader) or database
    elif phrase := reader.accept(*_OF_SERVER):
        topic = _OF_SERVER[phrase]
    else:
        raise _unsupported()
    if topic != "INDEX" and reader.accept("LIKE"):
        return Listing(topic, database, table, like=reader.text())
    return Listing(topic, database, table, where=reader.rest() if reader.accept("WHERE") else None)


def _database(reader: Reader) -> str | None:
    return reader.name() if reader.accept("FROM", "IN") else None


def _create(reader: Reader) -> Show:
    if reader.accept("TABLE"):
        return ShowCreate("TABLE", *reader.table())
    if reader.accept("VIEW"):
        return ShowCreate("VIEW", *reader.table())
    if reader.accept("DATABASE", "SCHEMA"):
        if_not_exists = bool(reader.accept("IF NOT EXISTS"))
        return ShowCreateDatabase(reader.name(), if_not_exists)
    raise _unsupported()


def _limit(reader: Reader) -> tuple[int, int | None]:
    """The offset and the count."""
    if not reader.accept("LIMIT"):
        return 0, None
    first = reader.integer()
    if reader.accept(","):
        return first, reader.integer()
    return reader.integer() if reader.accept("OFFSET") else 0, first


def _account(reader: Reader) -> str | None:
    if reader.accept("CURRENT_USER ( )", "CURRENT_USER"):
        return None
    user = reader.name_or_text()
    if reader.peek().kind is Kind.USER_VARIABLE and not reader.take().text:  # `@host`, or `@` before a quoted host
        reader.name_or_text()
    return user


def _unsupported() -> Refusal:
    return Refusal(
        Reason.UNSUPPORTED,
        "That SHOW is not available. These are: DATABASES, TABLES, TABLE STATUS, COLUMNS, INDEX, CREATE TABLE, "
        "GRANTS, VARIABLES, WARNINGS and PROCESSLIST.",
    )
