"""How a log ends, which is where a writer must go on from."""

import os

from msgspec import Struct

from sqlweir_proxy.audit.chain import MAX_LINE_BYTES, TORN, Claim, Sealer, is_fragment

_FIRST_LOOK = 2048


class Tail(Struct, frozen=True):
    last: Claim | None  # the last genuine record
    torn: list[bytes]  # the lines after it that were never finished, as they read once they are closed
    closing: bytes  # what must be written before another line can begin


def read_tail(descriptor: int, size: int, sealer: Sealer) -> Tail:
    length = _FIRST_LOOK
    while True:
        start = max(size - length, 0)
        tail = tail_of(os.pread(descriptor, size - start, start), sealer)
        if tail.last or start == 0 or length >= MAX_LINE_BYTES:
            return tail
        length *= 8


def tail_of(data: bytes, sealer: Sealer) -> Tail:
    lines, closing = data.split(b"\n"), b""
    if unfinished := lines.pop():
        closing = TORN + b"\n" if is_fragment(unfinished) else b"\n"
        lines.append(unfinished + closing[:-1])
    torn: list[bytes] = []
    for line in reversed(lines):
        if last := sealer.genuine(line.removesuffix(b"\r")):
            return Tail(last, torn[::-1], closing)
        if line.endswith(TORN):
            torn.append(line)
    return Tail(None, torn[::-1], closing)
