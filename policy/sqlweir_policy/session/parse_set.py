"""Reads SET."""

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session.commands import Assignment, Names, Set
from sqlweir_policy.session.expressions import Constant, read_expression
from sqlweir_policy.session.reader import Reader, not_read_only
from sqlweir_policy.sql.scan import Kind

_SERVER_SCOPES = ("GLOBAL", "PERSIST", "PERSIST_ONLY")
_SESSION_SCOPES = ("SESSION", "LOCAL")
_ISOLATION_LEVELS = ("READ UNCOMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE")


def read_set(reader: Reader) -> Set:
    if administration := reader.accept("PASSWORD", "DEFAULT ROLE", "RESOURCE GROUP"):
        raise not_read_only(f"SET {administration}")
    if reader.accept("ROLE"):
        raise Refusal(
            Reason.UNSUPPORTED, "The role is fixed at login. Log in as a user who has the role that you need."
        )
    opening = reader.accept("TRANSACTION", "SESSION TRANSACTION", "LOCAL TRANSACTION")
    read = _characteristic if opening else _item
    items = [read(reader)]
    while reader.accept(","):
        items.append(read(reader))
    return Set(tuple(items), next_transaction=opening == "TRANSACTION")


def _characteristic(reader: Reader) -> Assignment:
    kind = reader.expect("ISOLATION LEVEL", "READ ONLY", "READ WRITE")
    if kind == "ISOLATION LEVEL":
        return Assignment("transaction_isolation", Constant(reader.expect(*_ISOLATION_LEVELS).replace(" ", "-")))
    return Assignment("transaction_read_only", Constant(int(kind == "READ ONLY")))


def _item(reader: Reader) -> Assignment | Names:
    if reader.accept("NAMES"):
        charset = _name_or_default(reader)
        return Names(charset, reader.name_or_text() if reader.accept("COLLATE") else None)
    if reader.accept("CHARACTER SET", "CHAR SET", "CHARSET"):
        return Names(_name_or_default(reader), connection=False)
    variable = _variable(reader)
    reader.expect("=", ":=")
    return Assignment(variable, None if reader.accept("DEFAULT") else read_expression(reader))


def _name_or_default(reader: Reader) -> str | None:
    return None if reader.accept("DEFAULT") else reader.name_or_text()


def _variable(reader: Reader) -> str:
    if reader.peek().kind is Kind.USER_VARIABLE:
        raise Refusal(
            Reason.UNSUPPORTED, "User variables are not supported. Write the value in the query, or use WITH."
        )
    if reader.peek().kind is Kind.SYSTEM_VARIABLE:
        scope, _, name = reader.take().text.rpartition(".")
        scope, name = scope.upper(), name or reader.name()
    else:
        scope, name = reader.accept(*_SERVER_SCOPES, *_SESSION_SCOPES) or "", reader.name()
    if scope in _SERVER_SCOPES:
        raise not_read_only(f"SET {scope}")
    return (name if scope in ("", *_SESSION_SCOPES) else f"{scope}.{name}").lower()
