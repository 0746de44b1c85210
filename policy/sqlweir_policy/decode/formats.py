"""Writes a grammar as Lark, for llguidance, and as GBNF, for llama.cpp. Both describe the same sentences."""

import json
import re
from collections.abc import Callable
from functools import lru_cache

from sqlweir_policy.decode.rules import Symbol, reachable

# llguidance's lexer is greedy: given "SELECT " and "SELECT DISTINCT ", it would bar every column that starts with D.
_ATOM = re.compile(r"\w+|[<>=!]+|.", re.DOTALL)
_QUOTED_OR_CLASS = re.compile(r'"[^"]*"|(\[[^]]*\])')


def lark(start: Symbol) -> str:
    def name(symbol: Symbol) -> str:
        return f"{'T' if symbol.is_token else 'r'}{symbol.number}"

    def body(symbol: Symbol) -> str:
        if symbol.pattern:
            return _QUOTED_OR_CLASS.sub(lambda found: f"/{found[1]}/" if found[1] else found[0], symbol.pattern)
        return _choices(symbol, name, _quoted if symbol.is_token else _atoms)

    return "".join([f"start: {name(start)}\n", *(f"{name(each)}: {body(each)}\n" for each in reachable(start))])


def gbnf(start: Symbol) -> str:
    def name(symbol: Symbol) -> str:
        return f"r{symbol.number}"

    lines = (f"{name(each)} ::= {each.pattern or _choices(each, name, _quoted)}\n" for each in reachable(start))
    return "".join([f"root ::= {name(start)}\n", *lines])


def _choices(symbol: Symbol, name: Callable[[Symbol], str], text: Callable[[str], str]) -> str:
    written = " | ".join(
        " ".join([text(part) if isinstance(part, str) else name(part) for part in choice if part]) or '""'
        for choice in symbol.choices
    )
    if symbol.most:
        return f"({written})?" if symbol.most == 1 else f"({written}){{0,{symbol.most}}}"
    return written


@lru_cache(maxsize=4096)
def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


@lru_cache(maxsize=4096)
def _atoms(text: str) -> str:
    return " ".join(map(_quoted, _ATOM.findall(text)))
