"""Results about the session and the user's own connections."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.errors import Refusal
from sqlweir_policy.session.commands import Diagnostics
from sqlweir_policy.virtual.fields import Rows, field, fields

_NOTICE_CODE = 1105  # MySQL's code for what has none of its own
_BRIEF_STATEMENT = 100
_BRIEF_INFO = field("Info", f"varchar({_BRIEF_STATEMENT})?")
_FULL_INFO = replace(field("Info", "mediumtext?"), type=251)  # a LONG_BLOB, as no table's column is
_DIAGNOSTICS = fields(Level="varchar(7)", Code="int unsigned", Message="varchar(512)")
_EXPLANATION = fields(verdict="varchar(7)", message="varchar(1024)?")
_PROCESSES = fields(
    Id="bigint",
    User="varchar(32)",
    Host="varchar(255)",
    db="varchar(64)?",
    Command="varchar(16)",
    Time="int",
    State="varchar(30)?",
)


class Process(Struct, frozen=True):
    id: int
    user: str
    host: str
    database: str | None
    seconds: int
    statement: str | None  # None while it is idle


def process_list(processes: Iterable[Process], full: bool) -> Rows:
    rows = [
        (
            process.id,
            process.user,
            process.host,
            process.database,
            "Query" if process.statement else "Sleep",
            process.seconds,
            "executing" if process.statement else "",
            process.statement and process.statement[: None if full else _BRIEF_STATEMENT],
        )
        for process in processes
    ]
    return Rows((*_PROCESSES, _FULL_INFO if full else _BRIEF_INFO), rows)


def explanation(refusal: Refusal | None, notices: Sequence[str]) -> Rows:
    """A caller's EXPLAIN. A plan describes every tenant's data, so this is only the verdict and the notices."""
    verdict = ("refused", str(refusal)) if refusal else ("allowed", None)
    return Rows(_EXPLANATION, [verdict, *(("notice", notice) for notice in notices)])


def diagnostics(show: Diagnostics, notices: Sequence[str], error: tuple[int, str] | None) -> Rows:
    rows = [] if show.errors_only else [("Note", _NOTICE_CODE, notice) for notice in notices]
    if error:
        rows.append(("Error", *error))
    if show.count:
        label = "@@session.error_count" if show.errors_only else "@@session.warning_count"
        return Rows((field(label, "bigint unsigned?"),), [(len(rows),)])
    return Rows(_DIAGNOSTICS, rows[show.offset :][: show.limit])
