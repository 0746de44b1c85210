"""Decodes many prompts at once on a CPU, where a pass over the weights costs the same for one token as for twenty.

All texts are paths in one tree of tokens, and a token attends to its ancestors. So whatever two texts share is
computed once: a schema, a masked answer up to its first overrule, a retry's earlier turns. Where a text seems to
repeat itself, the repetition is computed ahead. Each text is what greedy decoding gives it alone, up to rounding.
"""

from collections.abc import Generator, Sequence
from typing import Any, Literal

import torch
from transformers import AttentionInterface

from sqlweir_proxy.ask.local import LocalModel
from sqlweir_proxy.ask.model import Completion, ModelError, Prompt

_PASS_TOKENS = 256
_ROOT = -1


class BatchedModel:
    grammar_format: Literal["lark"] = "lark"

    def __init__(self, local: LocalModel) -> None:
        self._local = local
        local.network.set_attn_implementation("tree")
        self._tree = _Tree(local.network)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        running, done = dict(enumerate(map(self._decode, prompts))), {}
        while running:
            for index, decoding in list(running.items()):
                try:
                    next(decoding)
                except StopIteration as end:
                    done[index] = end.value
                    del running[index]
            with torch.inference_mode():
                self._tree.compute()
        return [done[index] for index in range(len(prompts))]

    def _decode(self, prompt: Prompt) -> Generator[None, None, Completion]:
        """Yields whenever it needs logits that the tree has yet to compute."""
        local, tree = self._local, self._tree
        tokens, processor = local.tokens_of(prompt), local.processor_for(prompt)
        start, node = len(tokens), tree.path(_ROOT, tokens[:-1], wanted=False)
        while len(tokens) == start or (tokens[-1] not in local.ends and len(tokens) - start < prompt.max_tokens):
            node = tree.path(node, tokens[-1:], wanted=True)
            if node not in tree.logits:
                tree.path(node, _repetition(tokens), wanted=True)
                yield
            scores = tree.logits[node][None]
            tokens.append(int((processor(torch.tensor([tokens]), scores) if processor else scores).argmax()))
        return local.completion(start, tokens[start:], processor)


def _repetition(tokens: list[int]) -> list[int]:
    """What followed the last time that the text ended as it does now. The longer the match, the more of it."""
    for length in (12, 6, 3):
        ending = tokens[-length:]
        for end in range(len(tokens) - 1, length, -1):
            if tokens[end - 1] == ending[-1] and tokens[end - length : end] == ending:
                return tokens[end : end + length - 1]
    return []


class _Tree:
    def __init__(self, network: Any) -> None:
        self.logits: dict[int, torch.Tensor] = {}
        self._network = network
        self._children: dict[tuple[int, int], int] = {}
        self._nodes: list[tuple[int, int, int]] = []  # parent, token, depth
        self._wanted: set[int] = set()
        self._computed = 0
        self._sees = torch.zeros(0, 0, dtype=torch.bool)
        self._memory: dict[int, torch.Tensor] = {}  # keys and values, by layer

    def path(self, node: int, tokens: Sequence[int], *, wanted: bool) -> int:
        for token in tokens:
            key = node, token
            known = self._children.get(key, _ROOT)
            if known == _ROOT or (wanted and known < self._computed and known not in self.logits):
                self._children[key] = len(self._nodes)
                self._nodes.append((node, token, 0 if node == _ROOT else self._nodes[node][2] + 1))
            node = self._children[key]
            if wanted:
                self._wanted.add(node)
        return node

    def compute(self) -> None:
        self._sees = _grown(_grown(self._sees, 0, len(self._nodes)), 1, len(self._nodes))
        for start in range(self._computed, len(self._nodes), _PASS_TOKENS):
            parents, tokens, depths = zip(*self._nodes[start : start + _PASS_TOKENS], strict=True)
            end = start + len(tokens)
            for node, parent in enumerate(parents, start):
                self._sees[node] = self._sees[parent] if parent != _ROOT else False
                self._sees[node, node] = True
            wanted = [node for node in range(start, end) if node in self._wanted]
            seen = self._sees[start:end, :end].any(0).nonzero()[:, 0]  # ended texts and wrong guesses drop out
            device, hidden = self._network.device, ~self._sees[start:end, seen]
            bias = torch.zeros(hidden.shape, dtype=self._network.dtype).masked_fill(hidden, -torch.inf)
            output = self._network(
                torch.tensor([tokens], device=device),
                position_ids=torch.tensor([depths], device=device),
                logits_to_keep=torch.tensor(wanted, dtype=torch.long, device=device) - start,
                use_cache=False,
                tree=(self._memory, start, seen.to(device), bias.to(device), max(depths)),
            )
            self.logits.update(zip(wanted, output.logits[0], strict=True))
        self._computed = len(self._nodes)


def _grown(tensor: torch.Tensor, dimension: int, size: int) -> torch.Tensor:
    if tensor.shape[dimension] >= size:
        return tensor
    shape = list(tensor.shape)
    shape[dimension] = size * 3 // 2 - shape[dimension]
    return torch.cat([tensor, tensor.new_zeros(shape)], dimension)


def _attend(
    layer: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, _: object, **options: Any
) -> tuple[torch.Tensor, None]:
    memory, start, seen, bias, depth = options["tree"]
    if options.get("softcap") or depth >= (options.get("sliding_window") or depth + 1):
        raise ModelError("This model's attention is not plain. Serve it with llama.cpp, and give --endpoint.")
    fresh, end = torch.stack([key, value])[:, 0].permute(2, 0, 1, 3), start + key.shape[2]  # token, kind, head, width
    stored = memory[layer.layer_idx] = _grown(memory.get(layer.layer_idx, fresh.contiguous()), 0, end)
    stored[start:end] = fresh
    keys, values = stored.index_select(0, seen).permute(1, 2, 0, 3)[:, None]
    # The heads that share a key become more rows of one head, so that no key is copied.
    rows = query.reshape(1, key.shape[1], -1, query.shape[3])
    bias = bias.repeat(query.shape[1] // key.shape[1], 1)
    mixed = torch.nn.functional.scaled_dot_product_attention(rows, keys, values, bias, scale=options["scaling"])
    return mixed.reshape(query.shape).transpose(1, 2), None


AttentionInterface.register("tree", _attend)
