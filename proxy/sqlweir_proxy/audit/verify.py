"""Follows the chains of a log. Its memory does not grow with the log's length."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from sqlweir_proxy.audit.chain import (
    FORMAT,
    MAX_LINE_BYTES,
    TORN,
    Claim,
    Position,
    Sealer,
    claim_of,
    digest_of_torn,
    is_fragment,
)
from sqlweir_proxy.audit.reading import lines_of


class Remark(Struct, frozen=True):
    where: str
    text: str
    is_break: bool = True


class Chain(Struct):
    first: int
    last: Position
    has_stopped: bool = False


class _Event(Struct):
    torn: str | None = None
    head_lost: bool = False
    unrecorded: int = 0


class Verification:
    """With a `head` the files are one proxy's own, and must reach it. Each chain of an `excerpt` may begin anywhere."""

    def __init__(self, keys: Iterable[bytes], head: Position | None, *, excerpt: bool, wanted: Iterable[int]) -> None:
        self.records = 0
        self.chains: dict[bytes, Chain] = {}
        self._sealers = {sealer.key_id: sealer for sealer in map(Sealer, keys)}
        self._head = head
        self._excerpt = excerpt
        self._wanted = set(wanted)
        self._foreign_key = b""
        self._path, self._line = Path(), 0
        self._previous: Claim | None = None  # in this file
        # Since the last genuine record:
        self._bad_lines = 0
        self._torn: list[bytes] = []
        self._torn_at = ""
        self._ends_torn = False

    def follow(self, files: Iterable[Path]) -> Iterator[Remark]:
        for path in files:
            self._path, self._line, self._previous = path, 0, None
            for line in lines_of(path):
                self._line += 1
                yield from self._judge(line)
            yield from self._settle_torn(None)
        yield from self._judge_end()

    def _judge(self, ended: bytes) -> Iterable[Remark]:
        line = ended.rstrip(b"\r\n")
        claim = claim_of(line)
        sealer = self._sealers.get(claim.key_id) if claim else None
        if claim and sealer and sealer.confirms(claim):
            return self._accept(claim, line)
        if not line:
            return ()
        if not ended.endswith(b"\n") and len(ended) < MAX_LINE_BYTES and is_fragment(line):
            self._ends_torn = True
            return [self._remark("The last line is torn, as a crash leaves it. It counts as no record.", False)]
        if line.endswith(TORN) and sum(map(len, self._torn)) < MAX_LINE_BYTES:
            self._torn_at = self._torn_at if self._torn else self._where()
            self._torn.append(line)
            return ()
        self._bad_lines += 1
        return self._reject(claim, has_key=sealer is not None)

    def _reject(self, claim: Claim | None, *, has_key: bool) -> Iterator[Remark]:
        if claim is None:
            yield self._remark("This line has no seal: it was inserted or damaged.")
        elif claim.format > FORMAT:
            yield self._remark(f"This line has format {claim.format}: it was changed, or needs a later sqlweir.")
        elif has_key:
            yield self._remark(f"This line claims to be record {claim.seq}, but it was changed or forged.")
        elif claim.key_id != self._foreign_key:
            self._foreign_key = claim.key_id  # a run of them is told once
            yield self._remark("From here, records are forged or sealed with another key. Give that with --key-file.")

    def _accept(self, claim: Claim, line: bytes) -> list[Remark]:
        name = claim.event
        remarks = list(self._judge_event(line)) if name else list(self._settle_torn(None)) if self._torn else []
        chain = self.chains.get(claim.chain)
        if chain is None:
            remarks += self._judge_beginning(claim)
            chain = self.chains[claim.chain] = Chain(claim.seq, claim.position)
        elif claim.prev != chain.last.mac:
            remarks += self._judge_jump(claim, chain.last.seq)
        chain.last, chain.has_stopped = claim.position, name == "stopped"
        if self._head and claim.seq == self._head.seq and claim.chain == self._head.chain and chain.last != self._head:
            remarks.append(self._remark(f"Record {claim.seq} is not the one that the head in the state folder names."))
        self._wanted.discard(claim.seq)
        self.records += 1
        self._previous, self._bad_lines, self._ends_torn = claim, 0, False
        return remarks

    def _judge_event(self, line: bytes) -> Iterator[Remark]:
        event = msgspec.json.decode(line, type=_Event)
        yield from self._settle_torn(event.torn)
        if event.head_lost:
            yield self._remark("The proxy started without its head, so a cut just before here would not show.", False)
        if event.unrecorded:
            text = f"The log could not be written for a time. Statements refused without a record: {event.unrecorded}."
            yield self._remark(text, False)

    def _settle_torn(self, vouched: str | None) -> Iterator[Remark]:
        if self._torn and vouched == digest_of_torn(self._torn):
            yield Remark(self._torn_at, "A crash or a full disk tore this line, and the proxy closed it.", False)
        elif self._torn:
            yield Remark(
                self._torn_at, "This line is marked as torn, but not by the proxy: it was inserted or changed."
            )
        self._torn = []

    def _judge_beginning(self, claim: Claim) -> Iterator[Remark]:
        if self._head and self._previous and self._previous.key_id == claim.key_id:
            yield self._remark(f"Record {claim.seq} belongs to another log: it was inserted.")
        elif claim.seq - 1 <= self._bad_lines:
            return
        elif claim.event == "continued" or self._excerpt:
            yield self._remark(f"The files begin here. Not in them: {_records(1, claim.seq - 1)}.", False)
        else:
            yield self._remark(f"The beginning is cut off: record {claim.seq} is not the first of a file.")

    def _judge_jump(self, claim: Claim, last: int) -> Iterator[Remark]:
        missing = claim.seq - last - 1
        if missing < 0:
            yield self._remark(f"Record {claim.seq} comes after record {last}: it was moved or repeated.")
        elif missing == 0:
            yield self._remark(f"Record {claim.seq} does not follow from this record {last}: one was replaced.")
        elif missing > self._bad_lines:  # or else they are the lines that were just reported
            yield self._remark(f"Removed or moved from before this line: {_records(last + 1, claim.seq - 1)}.")

    def _judge_end(self) -> Iterator[Remark]:
        if head := self._head:
            reached = self.chains[head.chain].last.seq if head.chain in self.chains else 0
            if head.seq - reached > self._bad_lines + self._ends_torn:
                yield Remark(str(self._path), f"The end is cut off. Missing: {_records(reached + 1, head.seq)}.")
        for seq in sorted(self._wanted):
            yield Remark(str(self._path), f"Record {seq} is not in the log.")

    def _remark(self, text: str, is_break: bool = True) -> Remark:
        return Remark(self._where(), text, is_break)

    def _where(self) -> str:
        return f"{self._path}:{self._line}"


def _records(first: int, last: int) -> str:
    return f"record {first}" if first == last else f"records {first} to {last}"
