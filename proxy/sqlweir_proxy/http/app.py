"""The routes. A route finds its caller in `request.user`, and refuses by raising."""

import re
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from sqlweir_policy.decode.export import FORMATS, JSON_SCHEMA, split_names
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.answers.bodies import Declined
from sqlweir_proxy.answers.desk import Asker, Desk
from sqlweir_proxy.answers.questions import decode_question
from sqlweir_proxy.http.health import health_routes
from sqlweir_proxy.http.link import link_of
from sqlweir_proxy.http.openapi import description
from sqlweir_proxy.http.replies import refusal_reply, reply, text_reply
from sqlweir_proxy.jobs.service import Jobs
from sqlweir_proxy.mcp.endpoint import McpEndpoint
from sqlweir_proxy.monitor import Monitor


def build_app(desk: Desk, jobs: Jobs, mcp: McpEndpoint, monitor: Monitor) -> ASGIApp:
    api = _Api(desk, jobs)
    routes = [
        Route("/v1/query", api.query, methods=["POST"]),
        Route("/mcp", _Mcp(mcp)),
        Route("/v1/catalog", api.catalog),
        Route("/v1/grammar", api.grammar),
        Route("/v1/jobs", api.submit, methods=["POST"]),
        Route("/v1/jobs/{id}", api.job, methods=["GET", "DELETE"]),
        Route("/v1/jobs/{id}/result", api.result),
        Route("/v1/openapi.json", _openapi),
        *health_routes(monitor),
    ]
    router = Router(routes, redirect_slashes=False)
    handled = ExceptionMiddleware(router, {HTTPException: _no_route})

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = router  # with this the router raises, rather than answers in plain text
        await handled(scope, receive, send)

    return app


def asker_of(scope: Scope) -> Asker:
    return Asker(scope["user"], link_of(scope).has_left, scope["valid_until"], scope["given"])


class _Api:
    def __init__(self, desk: Desk, jobs: Jobs) -> None:
        self._desk = desk
        self._jobs = jobs

    async def query(self, request: Request) -> Response:
        return reply(await self._desk.ask(asker_of(request.scope), decode_question(await request.body())))

    async def catalog(self, request: Request) -> Response:
        search, limit = request.query_params.get("search", ""), _number(request, "limit")
        return reply(await self._desk.catalog(asker_of(request.scope), search, limit))

    async def grammar(self, request: Request) -> Response:
        given = request.query_params.get
        form, names = given("format", FORMATS[0]), split_names(given("tables", ""))
        text = await self._desk.grammar(asker_of(request.scope), form, names, given("question", ""))
        return text_reply(text, "application/schema+json" if form == JSON_SCHEMA else "text/plain")

    async def submit(self, request: Request) -> Response:
        question, key = decode_question(await request.body()), request.headers.get("idempotency-key")
        status = await self._jobs.submit(asker_of(request.scope), question, key)
        return reply(status, HTTPStatus.ACCEPTED, location=f"/v1/jobs/{status.id}")

    async def job(self, request: Request) -> Response:
        act = self._jobs.cancel if request.method == "DELETE" else self._jobs.status
        return reply(await act(request.user, request.path_params["id"]))

    async def result(self, request: Request) -> Response:
        number = _number(request, "page") or 1
        return reply(await self._jobs.page(asker_of(request.scope), request.path_params["id"], number))


class _Mcp:
    def __init__(self, endpoint: McpEndpoint) -> None:
        self._endpoint = endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._endpoint.answer(asker_of(scope), scope, receive, send)


async def _openapi(_: Request) -> Response:
    return reply(description())


async def _no_route(_: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    headers = error.headers or {}
    problem = f"This path takes only {headers['Allow']}." if "Allow" in headers else "There is no such path."
    advice = f"{problem} GET /v1/openapi.json lists the calls."
    return refusal_reply(Declined(HTTPStatus(error.status_code), "not_found", advice), **headers)


def _number(request: Request, name: str) -> int | None:
    text = request.query_params.get(name)
    if text is not None and not re.fullmatch("[1-9][0-9]{0,8}", text):
        raise Refusal(Reason.SYNTAX, f"The parameter {name} must be a whole number from 1. Try {name}=1.")
    return None if text is None else int(text)
