"""The clients that are connected. Each user sees, and can kill, only their own."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from time import monotonic_ns

import msgspec
import trio

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.session import Kill, Process, Session
from sqlweir_proxy.buffers import Buffers, Holding
from sqlweir_proxy.gateway.faults import login_has_ended
from sqlweir_proxy.gateway.running import Running
from sqlweir_proxy.identity import NEVER, Access, Credential, lane_of
from sqlweir_proxy.seats import Seats
from sqlweir_proxy.state.fleet import MAX_MEMBERS, Fleet

_ID_BITS = 31  # some drivers keep it in a signed integer
_OWN_BITS = _ID_BITS - MAX_MEMBERS.bit_length()  # in a fleet, the bits above them are the member's number


@dataclass(eq=False, slots=True)
class Peer:
    id: int  # the greeting's and CONNECTION_ID()'s. It is the proxy's own, and never goes to the database.
    host: str
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)  # cancelling it closes the connection
    since: int = field(default_factory=monotonic_ns)  # when its last command came
    answering: bool = False
    # They go on through a reset and a change of user, so that an old id never names a new statement.
    statement_numbers: Iterator[int] = field(default_factory=count)
    # Once it has logged in:
    session: Session | None = None
    lane: str | None = None
    credential: Credential | None = None
    valid_until: int = NEVER
    successor: Principal | None = None  # what a reload has made of its user, from its next command on


class Peers:
    def __init__(self, running: Running, capacity: int, buffer_bytes: int, fleet: Fleet | None) -> None:
        self._buffers = Buffers(buffer_bytes)
        self._running = running
        self._capacity = min(capacity, (1 << _OWN_BITS) - 1)
        self._fleet = fleet
        self._peers: dict[int, Peer] = {}
        self._strangers: dict[int, Peer] = {}  # those that have yet to log in, the oldest first
        self._seats = Seats(self._capacity)  # of those that have logged in
        self._last_id = 0
        if fleet:
            fleet.answer = self._kill_for_another

    def __iter__(self) -> Iterator[Peer]:
        return iter(self._peers.values())

    @property
    def answering(self) -> bool:
        return any(peer.answering for peer in self._peers.values())

    def add(self, host: str) -> Peer | None:
        if self._seats.taken + len(self._strangers) >= self._capacity:
            if not self._strangers:
                return None
            self._strangers.pop(next(iter(self._strangers))).scope.cancel()  # or silent sockets could keep users out
        bits, prefix = (_OWN_BITS, self._fleet.number << _OWN_BITS) if self._fleet else (_ID_BITS, 0)
        while True:
            self._last_id = self._last_id % ((1 << bits) - 1) + 1
            if (new_id := prefix | self._last_id) not in self._peers:
                peer = self._peers[new_id] = self._strangers[new_id] = Peer(new_id, host)
                return peer

    def log_in(self, peer: Peer, credential: Credential, session: Session) -> None:
        if not self._seats.take(lane := lane_of(credential.principal)):
            raise too_many_connections()
        self._strangers.pop(peer.id, None)
        peer.session, peer.lane, peer.successor = session, lane, None
        peer.credential, peer.valid_until = credential, credential.valid_until

    def holding(self, peer: Peer) -> Holding:
        return Holding(self._buffers, peer.lane or "")

    def log_out(self, peer: Peer) -> None:
        self._strangers[peer.id] = peer
        if peer.lane is not None:
            self._seats.give_back(peer.lane)
        peer.session = peer.lane = peer.credential = None

    def remove(self, peer: Peer) -> None:
        self.log_out(peer)
        del self._peers[peer.id], self._strangers[peer.id]

    def follow(self, access: Access) -> None:
        """A connection takes on its user's new role and tenants, unless its login has ended."""
        for peer in self._peers.values():
            if peer.credential and not access.honours(peer.credential):
                peer.valid_until = 0
                if run := self._running.of(peer.id):
                    run.stop(login_has_ended())
            elif peer.credential and peer.credential.verifier:
                peer.successor = access.roster.accounts[peer.credential.principal.subject].principal

    def processes(self, principal: Principal, asker: Peer, question: str) -> list[Process]:
        now = monotonic_ns()
        processes = []
        for peer in self._peers.values():
            if peer.session and _is_of(peer, principal):
                run = self._running.of(peer.id)
                statement = question if peer is asker else run.request.text if run else None
                seconds, database = (now - peer.since) // 1_000_000_000, peer.session.settings.database
                processes.append(Process(peer.id, principal.subject, peer.host, database, seconds, statement))
        return processes

    async def kill(self, principal: Principal, kill: Kill) -> None:
        member = kill.connection_id >> _OWN_BITS
        if self._fleet and kill.connection_id not in self._peers and 0 < member <= MAX_MEMBERS:
            found = await self._fleet.ask(member, msgspec.msgpack.encode((principal, kill)))
        else:
            found = self._kill_here(principal, kill, monotonic_ns())
        if not found:
            advice = "You have no connection with that id. SHOW PROCESSLIST lists yours."
            raise Refusal(Reason.SQL_ERROR, advice, 1094, "HY000")

    def _kill_for_another(self, question: bytes, asked_at: int) -> bool:
        principal, kill = msgspec.msgpack.decode(question, type=tuple[Principal, Kill])
        return self._kill_here(principal, kill, asked_at)

    def _kill_here(self, principal: Principal, kill: Kill, asked_at: int) -> bool:
        peer = self._peers.get(kill.connection_id)
        if not peer or not _is_of(peer, principal):
            return False
        if (run := self._running.of(peer.id)) and run.started <= asked_at:
            run.stop(Refusal(Reason.CANCELLED, "The statement was stopped by KILL."))
        if not kill.query_only:
            peer.scope.cancel()
        return True


def too_many_connections() -> Refusal:
    return Refusal(Reason.BUSY, "The proxy has too many connections. Close some, or try again shortly.", 1040, "08004")


def _is_of(peer: Peer, principal: Principal) -> bool:
    """A subject alone does not say who it is: two tenants' tokens may have the same."""
    return peer.session is not None and (peer.successor or peer.session.principal) == principal
