"""Turns one question into a query that the proxy answers. No row of a result is ever shown to the model."""

from collections.abc import Callable
from datetime import date
from http import HTTPStatus
from typing import Any

import httpx2
import msgspec
from msgspec import Struct

from sqlweir_policy.decode.doubt import confidence
from sqlweir_policy.decode.shortlist import narrowed, shortlist
from sqlweir_policy.spec import Overview
from sqlweir_proxy.ask.model import Message, Model, Prompt
from sqlweir_proxy.ask.prompts import query_in, spec_messages, sql_messages, with_refusal
from sqlweir_proxy.client import ProxyError, json_of

MAX_DATASETS = 4
_FORBIDDEN = "The question seems to need data that you may not use, or that is not here."


class Unanswered(Exception):
    """The message is meant for the user."""


class Answered(Struct, frozen=True):
    query: str  # SQL, or a spec
    answer: dict[str, Any]  # as POST /v1/query gave it


class Terms(Struct, frozen=True):
    form: str | None  # "sql" or "spec"; None for whichever fits
    tables: list[str]
    retries: int
    threshold: float
    max_tokens: int


class Asking:
    def __init__(self, proxy: httpx2.Client, question: str, terms: Terms, tell: Callable[[str], None]) -> None:
        """It reads the catalog at once, so that a wrong login shows before any model is loaded."""
        self._proxy, self._question, self._terms, self._tell = proxy, question, terms, tell
        self._everything = self._catalog()
        self._matches = self._catalog(search=question)
        self._only_specs = terms.form == "spec" or self._everything.sql == "none"
        if not (self._everything.datasets if self._only_specs else self._everything.tables):
            raise Unanswered(f"Your role has no {'datasets' if self._only_specs else 'tables'}. Ask the operator.")
        self._tables = list(map(self._table, terms.tables)) or shortlist(self._everything, self._matches)

    def answer(self, model: Model) -> Answered:
        if self._only_specs:
            return self._by_spec(model)
        if not self._terms.form and not self._terms.tables and self._catalog(search=self._question, limit=1).datasets:
            try:
                return self._by_spec(model)
            except Unanswered:
                self._tell("No spec fits the question. Trying SQL.")
        return self._by_sql(model)

    def _by_spec(self, model: Model) -> Answered:
        datasets = list(self._matches.datasets or self._everything.datasets)[:MAX_DATASETS]
        schema = self._grammar("json-schema", [dataset.id for dataset in datasets])
        messages = spec_messages(datasets, self._question, date.today())
        return self._converse(model, "spec", messages, None, schema)

    def _by_sql(self, model: Model) -> Answered:
        databases = {table.name.partition(".")[0] for table in self._everything.tables}
        shown = narrowed(self._everything, self._tables)
        messages = sql_messages(shown, self._question, has_default_database=len(databases) == 1)
        grammar = self._grammar(model.grammar_format, self._tables) if model.grammar_format else None
        return self._converse(model, "sql", messages, grammar, None)

    def _converse(
        self, model: Model, form: str, messages: list[Message], grammar: str | None, schema: str | None
    ) -> Answered:
        for _ in range(1 + self._terms.retries):
            (completion,) = model.complete([Prompt(messages, grammar, schema, self._terms.max_tokens)])
            if (query := query_in(completion.text)) is None:
                raise Unanswered(_FORBIDDEN)
            if confidence(completion.overrules) < self._terms.threshold:
                kept = f"Kept to what you may use, the model wrote this, which may answer another question:\n  {query}"
                raise Unanswered(f"{_FORBIDDEN}\n{kept}\nIt was not run. --threshold 0 runs it.")
            if not completion.finished:
                raise Unanswered(f"The model was cut off, so this was not run. Raise --max-tokens.\n  {query}")
            result = self._send(form, query)
            if not isinstance(result, str):
                return Answered(query, result)
            self._tell(f"{query}\n  {result}")
            messages = with_refusal(messages, completion.text, result)
        raise Unanswered("The model wrote no query that is allowed. Ask in other words, or try a larger model.")

    def _send(self, form: str, query: str) -> dict[str, Any] | str:
        """The answer, or else a refusal that another query could avoid."""
        try:
            body = {form: query if form == "sql" else msgspec.json.decode(query, type=msgspec.Raw)}
        except msgspec.DecodeError as error:
            return f"[spec] {error}."
        headers = {"content-type": "application/json"}
        response = self._proxy.post("/v1/query", content=msgspec.json.encode(body), headers=headers)
        try:
            answer: dict[str, Any] = json_of(response)
        except ProxyError as error:
            if response.status_code != HTTPStatus.UNPROCESSABLE_ENTITY:
                raise
            return str(error)
        return answer

    def _catalog(self, **parameters: str | int) -> Overview:
        try:
            return msgspec.convert(json_of(self._proxy.get("/v1/catalog", params=parameters)), Overview)
        except msgspec.ValidationError:
            raise ProxyError(f"{self._proxy.base_url} does not answer as sqlweir does. Check --url.") from None

    def _grammar(self, form: str, names: list[str]) -> str:
        response = self._proxy.get("/v1/grammar", params={"format": form, "tables": ",".join(names)})
        if not response.is_success:
            json_of(response)  # it raises the refusal
        return response.text

    def _table(self, name: str) -> str:
        found = [each.name for each in self._everything.tables if name in (each.name, each.name.partition(".")[2])]
        if len(found) != 1:
            known = ", ".join(found or shortlist(self._everything, self._catalog(search=name)))
            raise Unanswered(f"--tables: {name} is {'ambiguous' if found else 'not a table'}. Choose from: {known}.")
        return found[0]
