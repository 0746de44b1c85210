"""What a front must do to answer a command."""

from collections.abc import Callable

from msgspec import Struct

from sqlweir_policy.session.commands import Explain, ProcessList
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.virtual.fields import Rows


class Ok(Struct, frozen=True):
    pass


class Query(Struct, frozen=True):
    """Run this through the pipeline as `caller`, with the command's parameters."""

    text: str
    caller: Caller


class SpecCall(Struct, frozen=True):
    """Run this spec through the pipeline. It is not decoded yet, so that a bad one is audited as bad SQL is."""

    spec: str | bytes


class Trial(Struct, frozen=True):
    """Only the database knows its time zones. Call `adopt` if it takes on these settings."""

    settings: Settings
    adopt: Callable[[], None]


class Kill(Struct, frozen=True):
    connection_id: int
    query_only: bool


Outcome = Ok | Rows | Query | SpecCall | Trial | Explain | Kill | ProcessList
