"""A logits processor for transformers. It comes with the extra `model`; the proxy never imports it."""

from collections.abc import Sequence

import torch
from llguidance import LLTokenizer
from llguidance.hf import from_tokenizer
from transformers import LogitsProcessor, PreTrainedTokenizerFast

from sqlweir_policy.decode.doubt import Overrule
from sqlweir_policy.decode.mask import SLICES, Mask


def vocabulary_of(tokenizer: PreTrainedTokenizerFast, size: int, ends: Sequence[int] = ()) -> LLTokenizer:
    """`size` is the width of the model's logits. This takes about a second, so keep it for all grammars."""
    return from_tokenizer(tokenizer, max(size, len(tokenizer)), list(ends) or None, SLICES)


class GrammarProcessor(LogitsProcessor):  # type: ignore[misc]
    """For one call of `generate`. Afterwards, `overrules` holds for each row what the mask kept the model from."""

    def __init__(self, vocabulary: LLTokenizer, grammar: str) -> None:
        self._vocabulary = vocabulary
        self._grammar = grammar
        self._masks: list[Mask] = []
        self._start = 0
        self.overrules: list[list[Overrule]] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        if not self._masks:
            self._start = input_ids.shape[1]
            self._masks = [Mask(self._vocabulary, self._grammar) for _ in input_ids]
            self.overrules = [[] for _ in input_ids]
        rows = input_ids[:, self._start :].tolist()
        return torch.stack([self._masked(row, tokens, scores[row]) for row, tokens in enumerate(rows)])

    def _masked(self, row: int, tokens: list[int], scores: torch.Tensor) -> torch.Tensor:
        if set(tokens) & set(self._vocabulary.eos_tokens):  # the row has ended, and is being padded
            return scores
        allowed = torch.from_numpy(self._masks[row].allowed(tokens))[: len(scores)].to(scores.device)
        masked = scores.masked_fill(~allowed, -torch.inf)
        if not allowed[wanted := int(scores.argmax())]:
            probability = float((masked.max().float() - scores.float().logsumexp(0)).exp())
            text = self._vocabulary.decode_str
            self.overrules[row].append(Overrule(text(tokens), text([wanted]), probability))
        return masked
