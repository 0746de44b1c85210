"""Finds a log's rotated files, and reads them line by line."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from sqlweir_proxy.audit.chain import MAX_LINE_BYTES, claim_of

STANDARD_INPUT = Path("-")

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_LINES_TO_DATE_BY = 100


class UnreadableLog(Exception):
    pass


class _Dated(msgspec.Struct):
    time: datetime


def files_of(log: Path) -> list[Path]:
    """The log and what rotation has made of it: audit.jsonl.1, audit.jsonl-20270101.gz, audit-2027-01-01.jsonl."""
    stem, suffix, stamp = re.escape(log.stem), re.escape(log.suffix), r"[.-][0-9][0-9T_:.-]*"
    rotated = re.compile(rf"{stem}({suffix}{stamp}|{stamp}{suffix})(\.(gz|bz2|xz|zst))?")
    try:
        files = in_order([path for path in log.parent.iterdir() if rotated.fullmatch(path.name)])
    except OSError as error:
        raise UnreadableLog(f"Cannot list {log.parent}: {error.strerror}.") from None
    return [*files, log] if log.exists() or not files else files


def in_order(files: Sequence[Path]) -> list[Path]:
    """Oldest first, whatever their names. Within a chain its numbers decide, since a clock can be set back."""
    if len(files) == 1 or not all(path.is_file() for path in files):
        return list(files)  # a pipe can be read only once
    beginnings = {path: _beginning(path) for path in files}
    born: dict[bytes, float] = {}
    for chain, _, time in beginnings.values():
        born[chain] = min(time, born.get(chain, time))
    return sorted(beginnings, key=lambda path: (born[beginnings[path][0]], beginnings[path]))


def unmoved(files: Sequence[Path]) -> Iterator[Path]:
    """A rotation gives each name to another file, so that reading on would miss records and repeat others."""
    for path, inode in [(path, _inode(path)) for path in files]:
        if _inode(path) != inode:
            raise UnreadableLog(f"{path} was rotated while the log was being read. Run the command again.")
        yield path


def lines_of(path: Path) -> Generator[bytes, None, None]:
    """With their line breaks. A line over `MAX_LINE_BYTES`, which is no record, comes in pieces."""
    if path.suffix == ".zst":
        raise UnreadableLog(f"{path} is compressed with zstd. Unpack it, or use gzip, bzip2 or xz.")
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else _OPENERS.get(path.suffix, open)(path, "rb") as file:
            yield from iter(partial(file.readline, MAX_LINE_BYTES), b"")
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise UnreadableLog(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


def _beginning(path: Path) -> tuple[bytes, int, float]:
    with closing(lines_of(path)) as lines:
        for line in islice(lines, _LINES_TO_DATE_BY):
            if claim := claim_of(line.rstrip()):
                try:
                    return claim.chain, claim.seq, msgspec.json.decode(line, type=_Dated).time.timestamp()
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    continue
    return b"", 0, 0
