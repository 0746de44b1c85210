"""For the structures whose fields every statement sets."""

from typing import TypeVar

from msgspec import Struct

S = TypeVar("S", bound=type[Struct])


def often_set(kind: S) -> S:
    """Gives it Python's own setter. msgspec's takes several times as long, and only serves the garbage collector."""
    assert not kind.__struct_config__.gc
    for method in "__setattr__", "__delattr__":
        setattr(kind, method, getattr(object, method))
    return kind
