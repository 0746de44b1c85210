"""LIKE, for names."""

import re
from collections.abc import Callable

_PIECE = re.compile(r"%+|\\.|.", re.DOTALL)
_MAX_NAME = 64


def like(pattern: str, *, ignore_case: bool) -> Callable[[str], object]:
    """A test of names. Each run between two `%` takes its first fit and keeps it, so nothing backtracks."""
    runs: list[list[str]] = [[]]
    for piece in _PIECE.finditer(pattern):
        if piece[0][0] == "%":
            runs.append([])
        else:
            runs[-1].append("." if piece[0] == "_" else re.escape(piece[0][-1]))
        if sum(map(len, runs)) > _MAX_NAME:
            return lambda name: False
    first, *others = map("".join, runs)
    expression = first + "".join(f"(?>.*?{run})" for run in others[:-1]) + "".join(f".*{run}" for run in others[-1:])
    return re.compile(expression, re.DOTALL | (re.IGNORECASE if ignore_case else 0)).fullmatch
