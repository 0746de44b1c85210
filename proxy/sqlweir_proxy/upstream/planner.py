"""Asks MySQL about a reviewed statement, without running it."""

from msgspec import Struct

from sqlweir_policy.checked import CheckedQuery
from sqlweir_proxy.upstream.connection import Connection
from sqlweir_proxy.wire.framing import unframe
from sqlweir_proxy.wire.responses import Column
from sqlweir_proxy.wire.results import ResultReader


class _PlanCaps(Struct, frozen=True):
    max_rows: int = 1
    max_bytes: int = 1 << 25
    max_value_bytes: int = 1 << 25


_CAPS = _PlanCaps()


async def explain(connection: Connection, query: CheckedQuery, *, prepared: bool) -> bytes:
    """The plan as JSON, or nothing if it is too large to read."""
    result = ResultReader(_CAPS, prepared)
    sql = b"EXPLAIN FORMAT=JSON " + query.sql.encode("utf-8", "surrogateescape")
    await connection.start(sql, query.parameters, result)
    packets = bytearray()
    while not result.finished:
        packets += connection.advance(result, await connection.transport.receive())
    if result.failed:
        raise result.error()
    return b"".join(cell or b"" for row in unframe(packets) for cell in result.cells(row))


async def describe(connection: Connection, query: CheckedQuery) -> tuple[Column, ...]:
    """The columns of its result, before any parameter is known."""
    return (await connection.prepare(query.sql.encode("utf-8", "surrogateescape"), None)).columns
