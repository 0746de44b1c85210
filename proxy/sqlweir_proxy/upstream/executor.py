"""Runs approved statements, and nothing else. It cannot import the parser."""

from time import monotonic_ns
from typing import Protocol

from sqlweir_policy.approval import ApprovedQuery, Approver
from sqlweir_policy.checked import Shape
from sqlweir_proxy.upstream.connection import Connection
from sqlweir_proxy.upstream.lease import Lease
from sqlweir_proxy.upstream.pinned import session_state
from sqlweir_proxy.wire.results import ResultReader


class Sink(Protocol):
    """Takes a result as it arrives. Whether it is whole is only known when the statement has ended."""

    def expect(self, shape: Shape) -> int:
        """Comes first, since a result's own header has only generated names. Returns the first row's sequence id."""

    def add(self, result: ResultReader, packets: bytearray) -> None:
        """The next rows, undecoded; `result` has their header, and counts them already."""

    async def flush(self) -> None:
        """More is to come. No more is read from the database until this returns."""


class Executor:
    """For one version of the policy and the catalog."""

    def __init__(self, approver: Approver, versions: tuple[str, str]) -> None:
        self._approver = approver
        self._versions = versions

    async def execute(self, approved: ApprovedQuery, lease: Lease, result: ResultReader, sink: Sink) -> None:
        """Returns when the result has ended, or has exceeded a cap; the statement may then still be running."""
        grant = self._approver.verify(approved, lease.source, self._versions, monotonic_ns())
        connection = lease.held_connection(approved.id)
        if connection.state != session_state(grant.settings, grant.budget):
            raise RuntimeError("the connection's settings are not those that were approved")
        await connection.start(approved.sql, approved.parameters, result)
        transport = connection.transport
        while True:
            await transport.readable()
            packets = connection.advance(result, transport.receive_now())
            if result.failed and not result.exceeded:
                raise result.error()
            if result.header:
                sink.add(result, packets)
            if result.finished or result.exceeded:
                return
            await sink.flush()


async def warning_codes(connection: Connection) -> list[int]:
    """Of the last statement. MySQL keeps only the first so many."""
    return [int(code or 0) for _, code, _ in await connection.ask(b"SHOW WARNINGS")]
