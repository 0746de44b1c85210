"""A model in this process, through transformers."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import torch
from llguidance import LLMatcher
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from sqlweir_policy.decode.mask import GrammarError
from sqlweir_policy.decode.processor import GrammarProcessor, vocabulary_of
from sqlweir_proxy.ask.model import Completion, ModelError, Prompt

# With free white space, a model can fill its whole allowance with it.
_ONE_LINE_JSON: Any = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}


class LocalModel:
    grammar_format: Literal["lark"] = "lark"

    def __init__(self, name: str) -> None:
        """A Hugging Face name, which is downloaded once with a progress bar, or a folder."""
        name = os.path.expanduser(name)
        try:
            self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
            self.network: Any = AutoModelForCausalLM.from_pretrained(name, dtype="auto")
            ends = self.network.generation_config.eos_token_id
            self.ends: list[int] = list(
                {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
            )
            self._vocabulary = vocabulary_of(
                self.tokenizer, self.network.config.get_text_config().vocab_size, self.ends
            )
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise ModelError(f"Cannot load {name}: {cause}\nGive --model a Hugging Face name or a folder.") from None
        if not self.tokenizer.chat_template:
            raise ModelError(f"{name} has no chat template. Choose a model that is tuned for instructions.")
        self.network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        # A model's own settings may sample, or penalise repeats, which GROUP BY consists of.
        self.network.generation_config = GenerationConfig(eos_token_id=self.ends, pad_token_id=self.ends[0])

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        try:
            return [self._generate(prompt) for prompt in prompts]
        except GrammarError as error:
            raise ModelError(f"The grammar failed: {error}") from None

    def tokens_of(self, prompt: Prompt) -> list[int]:
        text = self.tokenizer.apply_chat_template(prompt.messages, add_generation_prompt=True, tokenize=False)
        tokens: list[int] = self.tokenizer(text, add_special_tokens=False).input_ids
        room = getattr(self.network.config.get_text_config(), "max_position_embeddings", None)
        if room and len(tokens) + prompt.max_tokens > room:
            raise ModelError(f"The prompt has {len(tokens):,} tokens, too many for this model. Give --tables.")
        return tokens

    def processor_for(self, prompt: Prompt) -> GrammarProcessor | None:
        grammar = prompt.json_schema and LLMatcher.grammar_from_json_schema(prompt.json_schema, _ONE_LINE_JSON)
        return GrammarProcessor(self._vocabulary, text) if (text := grammar or prompt.grammar) else None

    def completion(self, prompt_tokens: int, output: list[int], processor: GrammarProcessor | None) -> Completion:
        text = self.tokenizer.decode(output, skip_special_tokens=True)
        overrules = tuple(processor.overrules[0]) if processor else ()
        return Completion(text, output[-1] in self.ends, prompt_tokens, len(output), overrules)

    def _generate(self, prompt: Prompt) -> Completion:
        tokens, processor = self.tokens_of(prompt), self.processor_for(prompt)
        given = torch.tensor([tokens], device=self.network.device)
        output = self.network.generate(
            given,
            attention_mask=torch.ones_like(given),
            max_new_tokens=prompt.max_tokens,
            logits_processor=[processor] if processor else [],
        )
        return self.completion(len(tokens), output[0, len(tokens) :].tolist(), processor)
