"""A model behind an OpenAI-compatible endpoint."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import httpx2
import msgspec
from msgspec import Raw, Struct

from sqlweir_policy.decode.doubt import Overrule
from sqlweir_proxy.ask.model import Completion, Message, ModelError, Prompt

_PROBE_REPLY = "zq7"


class _Candidate(Struct):
    token: str
    logprob: float | None  # None stands for minus infinity
    top_logprobs: "list[_Candidate]" = []


class _Logprobs(Struct):
    content: list[_Candidate] | None = None


class _Said(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Said
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Reply(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class EndpointModel:
    def __init__(self, client: httpx2.Client, name: str | None) -> None:
        """Asks once for a reply that only a grammar could bring about, since servers ignore what they do not know."""
        self._client = client
        self._name = name
        self._rejected: set[str] = set()
        self._dispensable = {"temperature", "grammar", "response_format", "logprobs", "top_logprobs"}
        probe = Prompt([Message(role="user", content="Say hello.")], f'root ::= "{_PROBE_REPLY}"', max_tokens=16)
        self.grammar_format: Literal["gbnf"] | None = "gbnf" if self._complete(probe).text == _PROBE_REPLY else None
        self._dispensable.remove("grammar")  # from now on, a complaint about one is a fault

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        return list(map(self._complete, prompts))

    def _complete(self, prompt: Prompt) -> Completion:
        body: dict[str, Any] = {
            "messages": prompt.messages,
            "max_completion_tokens": prompt.max_tokens,
            "temperature": 0,
        }
        if self._name:
            body["model"] = self._name
        if prompt.json_schema:
            schema = {"name": "spec", "schema": Raw(prompt.json_schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if prompt.grammar:
            body["grammar"] = prompt.grammar
        if prompt.grammar or (prompt.json_schema and self.grammar_format):
            body |= {"logprobs": True, "top_logprobs": 1}
        reply = self._post(body)
        choice, usage = reply.choices[0], reply.usage or _Usage()
        overrules = tuple(_overrules((choice.logprobs and choice.logprobs.content) or []))
        text, finished = choice.message.content or "", choice.finish_reason != "length"
        return Completion(text, finished, usage.prompt_tokens, usage.completion_tokens, overrules)

    def _post(self, body: dict[str, Any]) -> _Reply:
        """A setting that the server names in a complaint is left out from then on."""
        url = self._client.base_url
        sent = {key: value for key, value in body.items() if key not in self._rejected}
        try:
            headers = {"content-type": "application/json"}
            response = self._client.post("chat/completions", content=msgspec.json.encode(sent), headers=headers)
        except httpx2.HTTPError as error:
            raise ModelError(f"Cannot reach the model at {url}: {str(error) or type(error).__name__}.") from None
        named = {key for key in self._dispensable if key in sent and key in response.text}
        if response.status_code in (400, 422) and named:
            self._rejected |= named | ({"top_logprobs"} if "logprobs" in named else set())
            return self._post(body)
        if not response.is_success:
            advice = " Set SQLWEIR_MODEL_KEY." if response.status_code == 401 else ""
            raise ModelError(f"The model at {url} answered {response.status_code}: {response.text[:300]!r}.{advice}")
        try:
            if (reply := msgspec.json.decode(response.text, type=_Reply)).choices:
                return reply
        except msgspec.DecodeError:
            pass
        raise ModelError(f"{url} gave no chat completion. Give --endpoint a URL such as http://127.0.0.1:8080/v1.")


def _overrules(steps: list[_Candidate]) -> Iterator[Overrule]:
    """llama.cpp reports the probabilities from before its grammar is applied."""
    before = ""
    for step in steps:
        if step.top_logprobs and step.top_logprobs[0].token != step.token:
            probability = 0.0 if step.logprob is None else math.exp(step.logprob)
            yield Overrule(before, step.top_logprobs[0].token, probability)
        before += step.token
