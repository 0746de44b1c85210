"""The tokens that may come next, by llguidance. It comes with the extra `decode`."""

from collections.abc import Sequence

import numpy
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from numpy.typing import NDArray

from sqlweir_policy.decode.literals import TEXT_CHARACTER

# Inside a string nearly every token is allowed. With this, llguidance allows them in bulk.
SLICES = [f"{TEXT_CHARACTER}{{1,30}}"]
# Here every FROM clause is still possible, and the lexer's first visit takes milliseconds.
_OPENINGS = ("SELECT", "SELECT `", "SELECT DISTINCT")


class GrammarError(Exception):
    """The grammar cannot be compiled, or the tokens have left it."""


class Mask:
    """Follows one text. `grammar` is Lark, or what `LLMatcher.grammar_from_json_schema` gives."""

    def __init__(self, tokenizer: LLTokenizer, grammar: str) -> None:
        limits = LLParserLimits(precompute_large_lexemes=False, verbose_errors=False)
        self._matcher = LLMatcher(tokenizer, grammar, log_level=0, limits=limits)
        self._size = tokenizer.vocab_size
        self._tokens: list[int] = []
        for opening in _OPENINGS:
            self._matcher.try_consume_tokens(tokenizer.tokenize_str(opening))
            self._matcher.compute_bitmask()
            self._check()
            self._matcher.reset()

    def allowed(self, tokens: Sequence[int]) -> NDArray[numpy.bool_]:
        """For each token of the vocabulary, whether it may follow these. Only what is new in them is parsed."""
        differing = (index for index, pair in enumerate(zip(tokens, self._tokens, strict=False)) if pair[0] != pair[1])
        kept = next(differing, min(len(tokens), len(self._tokens)))
        if kept < len(self._tokens):
            self._matcher.rollback(len(self._tokens) - kept)
        self._tokens = list(tokens)
        self._matcher.consume_tokens(self._tokens[kept:])
        bits = numpy.frombuffer(self._matcher.compute_bitmask(), numpy.uint8)
        self._check()
        return numpy.unpackbits(bits, count=self._size, bitorder="little").view(numpy.bool_)

    def _check(self) -> None:
        if self._matcher.is_error():
            raise GrammarError(self._matcher.get_error().partition("\n")[0])
