"""The closed set of statements that are not queries."""

from typing import Literal

from msgspec import Struct

from sqlweir_policy.session.expressions import Expression


class Assignment(Struct, frozen=True):
    variable: str  # in lower case
    value: Expression | None  # None is DEFAULT


class Names(Struct, frozen=True):
    """SET NAMES, or with `connection` false, SET CHARACTER SET."""

    charset: str | None  # None is DEFAULT
    collation: str | None = None
    connection: bool = True


class Set(Struct, frozen=True):
    items: tuple[Assignment | Names, ...]
    next_transaction: bool = False  # SET TRANSACTION without SESSION


class Comment(Struct, frozen=True):
    """A text that has nothing but comments."""


class Use(Struct, frozen=True):
    database: str


class Begin(Struct, frozen=True):
    read_write: bool = False
    snapshot: bool = False


class End(Struct, frozen=True):
    """COMMIT or ROLLBACK, which are the same where nothing is written."""

    chain: bool


class Savepoint(Struct, frozen=True):
    action: Literal["SET", "ROLLBACK", "RELEASE"]
    name: str


class KillConnection(Struct, frozen=True):
    connection_id: Expression
    query_only: bool


class Explain(Struct, frozen=True):
    text: str


class CallQuery(Struct, frozen=True):
    """CALL sqlweir.query(spec)."""

    spec: Expression


class ProcessList(Struct, frozen=True):
    full: bool


class Diagnostics(Struct, frozen=True):
    """SHOW WARNINGS or SHOW ERRORS."""

    errors_only: bool
    count: bool = False
    offset: int = 0
    limit: int | None = None


class Listing(Struct, frozen=True):
    """A SHOW that lists things, and can be filtered."""

    topic: str  # "FULL TABLES", "GLOBAL VARIABLES"
    database: str | None = None
    table: str | None = None
    like: str | None = None
    where: str | None = None  # the caller's own text


class ShowCreate(Struct, frozen=True):
    kind: Literal["TABLE", "VIEW"]
    database: str | None
    table: str


class ShowCreateDatabase(Struct, frozen=True):
    database: str
    if_not_exists: bool


class ShowGrants(Struct, frozen=True):
    user: str | None


Show = Listing | ShowCreate | ShowCreateDatabase | ShowGrants
Transacting = Begin | End | Savepoint
Statement = Comment | Set | Use | Transacting | KillConnection | Explain | CallQuery | ProcessList | Diagnostics | Show


class Command(Struct, frozen=True):
    statement: Statement
    parameter_count: int
