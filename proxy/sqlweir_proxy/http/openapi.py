"""The OpenAPI description. Its schemas are made from the types that the routes decode and encode."""

from functools import cache
from typing import Any

import msgspec

from sqlweir_policy.decode.export import FORMATS
from sqlweir_policy.spec import Overview
from sqlweir_proxy.answers.bodies import Answer, Refused
from sqlweir_proxy.answers.questions import Question
from sqlweir_proxy.answers.version import VERSION
from sqlweir_proxy.jobs.service import MAX_KEY_CHARACTERS, Page, Status

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_TEXT, _COUNT = {"type": "string"}, {"type": "integer", "minimum": 1, "maximum": 999_999_999}
_REFUSALS = (
    "401: the login failed. 403: a web page, or no TLS. 404: no such job. 409: cancelled, not ready, or in conflict. "
    "410: expired. 413: too large. 415: not JSON. 422: change the question. 429: busy. 503: unavailable. 504: timeout."
)


@cache
def description() -> Json:
    types = Question, Answer, Overview, Status, Page, Refused
    _, schemas = msgspec.json.schema_components(types, ref_template=_REFERENCE)
    return {
        "openapi": "3.1.0",
        "info": {"title": "sqlweir", "version": VERSION},
        "security": [{"basic": []}, {"bearer": []}],
        "paths": _paths(),
        "components": {
            "schemas": schemas,
            "securitySchemes": {name: {"type": "http", "scheme": name} for name in ("basic", "bearer")},
        },
    }


def _paths() -> Json:
    job = _parameter("id", "path", _TEXT, "The job's id.") | {"required": True}
    search = _parameter("search", "query", _TEXT, "Words to look for in names and descriptions.")
    limit = _parameter("limit", "query", _COUNT, "How many tables and datasets to describe in full.")
    page = _parameter("page", "query", _COUNT, "1 by default.")
    key_schema = _TEXT | {"minLength": 1, "maxLength": MAX_KEY_CHARACTERS}
    key = _parameter("Idempotency-Key", "header", key_schema, "The same key and question give the same job.")
    body = {"requestBody": {"required": True, "content": _content(Question, example={"sql": "SELECT 1"})}}
    submit: Json = _operation("submitJob", "Accept a longer question.", Status, key, status="202") | body
    submit["responses"]["202"]["links"] = {
        name: {"operationId": name, "parameters": {"id": "$response.body#/id"}}
        for name in ("getJob", "getResult", "cancelJob")
    }
    return {
        "/v1/query": {"post": _operation("query", "Answer a query or a spec.", Answer) | body},
        "/v1/catalog": {"get": _operation("catalog", "Describe what the caller may ask for.", Overview, search, limit)},
        "/v1/grammar": {"get": _grammar_operation()},
        "/v1/jobs": {"post": submit},
        "/v1/jobs/{id}": {
            "get": _operation("getJob", "Tell a job's state.", Status, job),
            "delete": _operation("cancelJob", "Cancel a job, or delete its result.", Status, job),
        },
        "/v1/jobs/{id}/result": {"get": _operation("getResult", "Give a page of a job's result.", Page, job, page)},
    }


def _grammar_operation() -> Json:
    form = _parameter("format", "query", {"enum": FORMATS}, f"{FORMATS[0]} by default.")
    tables = _parameter("tables", "query", _TEXT, "The tables or datasets to cover, with commas between them.")
    question = _parameter("question", "query", _TEXT, "Words by which to pick the tables.")
    operation = _operation("grammar", "Give what a model may generate for the caller.", Refused, form, tables, question)
    forms = {"text/plain": {"schema": _TEXT}, "application/schema+json": {"schema": {"type": "object"}}}
    operation["responses"]["200"]["content"] = forms
    return operation


def _operation(name: str, summary: str, answer: type, *parameters: Json, status: str = "200") -> Json:
    responses = {
        status: {"description": summary, "content": _content(answer)},
        "default": {"description": _REFUSALS, "content": _content(Refused)},
    }
    return {"operationId": name, "summary": summary, "parameters": parameters, "responses": responses}


def _parameter(name: str, place: str, schema: Json, about: str) -> Json:
    return {"name": name, "in": place, "schema": schema, "description": about}


def _content(kind: type, **more: Json) -> Json:
    return {"application/json": {"schema": _schema(kind), **more}}


def _schema(kind: type) -> Json:
    return {"$ref": _REFERENCE.format(name=kind.__name__)}
