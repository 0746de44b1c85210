"""Shows an answer on a terminal. Whatever came from the database or a model is shown, never obeyed."""

import json
import re
from collections.abc import Iterator
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WIDEST_PADDING = 60


def printable(text: str) -> str:
    """Line breaks stay."""
    return "\n".join(map(_escaped, text.split("\n")))


def answer_lines(answer: dict[str, Any]) -> Iterator[str]:
    header = [_escaped(column["name"]) for column in answer["columns"]]
    rows = [list(map(_cell, row)) for row in answer["rows"]]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    meta = answer["meta"]
    yield f"({len(rows):,} row{'' if len(rows) == 1 else 's'}{', and there are more' if answer['truncated'] else ''})"
    if span := meta.get("time_range"):
        yield _escaped(f"Note: From {span['start']} until before {span['end_exclusive']}, in {span['timezone']}.")
    for metric, facts in meta.get("metrics", {}).items():
        if facts.get("unit"):
            yield _escaped(f"Note: {metric} is in {facts['unit']}.")
    yield from (_escaped(f"Note: {notice}") for notice in (*meta["notices"], *meta.get("caveats", ())))


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    return _escaped(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _escaped(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
