"""What is asked of a model, wherever it runs."""

from collections.abc import Sequence
from typing import Literal, Protocol, TypedDict

from msgspec import Struct

from sqlweir_policy.decode.doubt import Overrule

MAX_NEW_TOKENS = 256


class Message(TypedDict):
    role: str
    content: str


class Prompt(Struct, frozen=True):
    messages: list[Message]
    grammar: str | None = None  # in the model's `grammar_format`
    json_schema: str | None = None
    max_tokens: int = MAX_NEW_TOKENS


class Completion(Struct, frozen=True):
    text: str
    finished: bool  # or it was cut off at `max_tokens`
    prompt_tokens: int
    output_tokens: int
    overrules: tuple[Overrule, ...] = ()


class Model(Protocol):
    @property
    def grammar_format(self) -> Literal["lark", "gbnf"] | None:
        """None if it takes no grammar."""

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Always the likeliest token, so that the same question gives the same query."""


class ModelError(Exception):
    """The model cannot be loaded or asked. The message is meant for the user."""
