"""Notices when a mask has made a model answer some other question.

A model that is barred from the column it needs does not decline: it takes the likeliest name that is left.
What gives it away is that it wanted a word, and thought little of every token that it was allowed.
"""

from collections.abc import Iterable

from msgspec import Struct

THRESHOLD = 0.02  # as `sqlweir evaluate` sets it for SmolLM2-360M-Instruct on Spider


class Overrule(Struct, frozen=True):
    """A step at which the model's first choice was masked."""

    before: str  # the text so far
    wanted: str  # the token
    probability: float  # that the model gave the best token that was allowed


def confidence(overrules: Iterable[Overrule]) -> float:
    """From 0 to 1. Below the threshold, the text is not to be taken for an answer."""
    return min((each.probability for each in overrules if each.wanted.strip()[:1].isalpha()), default=1.0)
