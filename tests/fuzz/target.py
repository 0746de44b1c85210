"""What a target is, and the mutations that keep an input well formed enough to reach past its parser."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

_WORD = re.compile(rb"\s*(?:\w+|'[^']*'|\S)")
_EDGES = [
    None,
    True,
    0,
    -1,
    0.5,
    2**53 + 1,
    2**64,
    1e30,
    1e308,
    1e-320,
    "",
    "\0",
    "\ud800",
    "'\\%_",
    "😀",
    "NaN",
    [],
    {},
]


@dataclass(frozen=True)
class Target:
    check: Callable[[bytes], None]  # raises only on a fault
    seeds: list[bytes]
    splice: Callable[[bytes, bytes, Random], bytes] | None = None  # puts a part of a seed into an input


def splice_words(data, seed, chance):
    words, given = _WORD.findall(data), _WORD.findall(seed)
    place, start = chance.randint(0, len(words)), chance.randint(0, len(given))
    words[place : place + chance.choice((0, 1, 1, 2, 4))] = given[start : start + chance.choice((0, 1, 1, 2, 3, 9))]
    return b"".join(words)


def splice_json(data, seed, chance):
    try:
        document = [json.loads(data)]
    except (ValueError, RecursionError):
        return seed
    holder, key = chance.choice(list(_places(document)))
    members = [(name, part[name]) for part, name in _places([json.loads(seed)])]
    name, value = chance.choice(members)
    match chance.randrange(5):
        case 0:
            holder[key] = chance.choice(_EDGES)
        case 1 if holder is not document:
            del holder[key]
        case 2 if isinstance(holder, dict):
            holder[str(name)] = value
        case 2 if holder is not document:
            holder.append(value)
        case _:
            holder[key] = chance.choice([value for name, value in members if name == key] or [value])
    return json.dumps(document[0]).encode()


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
