"""Remembers what follows from a statement's shape. A caller decides how large a shape is, so its size counts."""

from typing import Any, TypeVar

from sqlweir_policy.checked import Shape

T = TypeVar("T")
Key = tuple[Shape, *tuple[Any, ...]]

# About what these take in memory, with what is derived from them.
_ENTRY_BYTES, _PART_BYTES = 8192, 250


class ByShape(dict[Key, T]):
    """A large shape counts as several. Forgetting everything at once keeps a hit free of bookkeeping."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._taken = 0

    def keep(self, key: Key, value: T) -> T:
        if self._taken >= self._capacity:
            self.clear()
            self._taken = 0
        self._taken += 1 + _size(key[0]) // _ENTRY_BYTES
        self[key] = value
        return value


def _size(shape: Shape) -> int:
    parts = len(shape.columns) + len(shape.reads) + len(shape.uses) + len(shape.joins) + len(shape.notices)
    return _PART_BYTES * parts + 2 * sum([len(column.label) + len(column.table_alias) for column in shape.columns])
