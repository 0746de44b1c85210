"""The clients that are connected. Each user sees, and can kill, only their own."""

from time import monotonic_ns

import trio
from msgspec import Struct, field

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session import Kill, Process, Session
from sqlweir_proxy.gateway.running import Running

_MAX_ID = (1 << 31) - 1  # some drivers keep it in a signed integer


class Peer(Struct, eq=False):
    id: int  # the greeting's and CONNECTION_ID()'s. It is the proxy's own, and never goes to the database.
    host: str
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)  # cancelling it closes the connection
    session: Session | None = None  # once it has logged in
    since: int = field(default_factory=monotonic_ns)  # when its last command came
    answering: bool = False


class Peers:
    def __init__(self, running: Running) -> None:
        self._running = running
        self._peers: dict[int, Peer] = {}
        self._last_id = 0

    def __len__(self) -> int:
        return len(self._peers)

    @property
    def answering(self) -> bool:
        return any(peer.answering for peer in self._peers.values())

    def add(self, host: str) -> Peer:
        self._last_id = self._last_id % _MAX_ID + 1
        while self._last_id in self._peers:
            self._last_id += 1
        peer = self._peers[self._last_id] = Peer(self._last_id, host)
        return peer

    def remove(self, peer: Peer) -> None:
        del self._peers[peer.id]

    def processes(self, subject: str, asker: Peer, question: str) -> list[Process]:
        now = monotonic_ns()
        processes = []
        for peer in self._peers.values():
            if peer.session and peer.session.principal.subject == subject:
                run = self._running.of(peer.id)
                statement = question if peer is asker else run.request.text if run else None
                seconds = (now - peer.since) // 1_000_000_000
                processes.append(
                    Process(peer.id, subject, peer.host, peer.session.settings.database, seconds, statement)
                )
        return processes

    def kill(self, subject: str, kill: Kill) -> None:
        peer = self._peers.get(kill.connection_id)
        if not peer or not peer.session or peer.session.principal.subject != subject:
            advice = "You have no connection with that id. SHOW PROCESSLIST lists yours."
            raise Refusal(Reason.SQL_ERROR, advice, 1094, "HY000")
        if run := self._running.of(peer.id):
            run.stop(Refusal(Reason.CANCELLED, "The statement was stopped by KILL."))
        if not kill.query_only:
            peer.scope.cancel()
