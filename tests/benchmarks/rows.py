"""The rows of the benchmark's table. A row is a function from the Stage to a Figure, and its module is its group."""

from collections.abc import Callable
from dataclasses import dataclass

ROWS = {}


class Unavailable(Exception):
    """The row needs a program or data that is not here. The message says how to get it."""


@dataclass(frozen=True)
class Figure:
    """Costs, so lower is better: seconds, or bytes."""

    ours: float
    peer: float | None = None
    ratios: tuple = ()  # ours / peer, in each round or for each statement
    ratio: float | None = None  # the one that stands for them
    unit: str = "s"
    note: str = ""


@dataclass(frozen=True)
class Bar:
    """`kind` is "speed" for the peer's cost over ours, "cost" for ours over the peer's, or "within" for ours alone."""

    kind: str
    must: float | None = None
    aim: float | None = None

    def value(self, figure):
        return figure.ours if self.kind == "within" else self.turn(figure.ratio)

    def turn(self, ratio):
        return 1 / ratio if self.kind == "speed" else ratio

    def margin(self, figure, limit):
        """1 or more if the figure meets the limit."""
        value = self.value(figure)
        return value / limit if self.kind == "speed" else limit / max(value, 1e-12)

    def verdict(self, figure):
        if self.must is None:
            return ""
        if self.margin(figure, self.must) < 1:
            return "MISSED"
        return "aim" if self.aim is not None and self.margin(figure, self.aim) >= 1 else "must"


def speed(must=None, aim=None):
    return Bar("speed", must, aim)


def cost(must=None, aim=None):
    return Bar("cost", must, aim)


def within(must=None, aim=None):
    return Bar("within", must, aim)


@dataclass(frozen=True)
class Row:
    name: str
    group: str
    title: str
    beside: str
    bar: Bar
    measure: Callable


def add(name, title, beside, bar, measure, *arguments):
    assert name not in ROWS, name
    group = measure.__module__.rpartition(".")[2]
    ROWS[name] = Row(name, group, title, beside, bar, lambda stage: measure(stage, *arguments))


def row(title, beside, bar):
    def register(measure):
        add(measure.__name__, title, beside, bar, measure)
        return measure

    return register


TENFOLD = cost(15)  # for ten times the input, with room for noise
FLAT = cost(1.2)
