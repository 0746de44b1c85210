"""Answers and refusals as HTTP responses."""

from http import HTTPStatus

import msgspec
from starlette.responses import Response

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.answers.bodies import Declined, Refused, problem_of

STATUSES = {
    Reason.TIMEOUT: HTTPStatus.GATEWAY_TIMEOUT,
    Reason.CANCELLED: HTTPStatus.CONFLICT,
    Reason.BUSY: HTTPStatus.TOO_MANY_REQUESTS,
    Reason.ACCESS: HTTPStatus.UNAUTHORIZED,
    Reason.UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
}
_ALWAYS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
BASIC = 'Basic realm="sqlweir", charset="UTF-8"'
_BY_STATUS = {
    HTTPStatus.UNAUTHORIZED: {"www-authenticate": f'{BASIC}, Bearer realm="sqlweir"'},
    HTTPStatus.TOO_MANY_REQUESTS: {"retry-after": "1"},
}


def reply(body: object, status: HTTPStatus = HTTPStatus.OK, **headers: str) -> Response:
    headers |= _ALWAYS | _BY_STATUS.get(status, {})
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def text_reply(text: str, media_type: str) -> Response:
    return Response(text, HTTPStatus.OK, _ALWAYS, media_type)


def refusal_reply(error: Refusal | Declined, **headers: str) -> Response:
    usual = HTTPStatus.UNPROCESSABLE_ENTITY
    status = error.status if isinstance(error, Declined) else STATUSES.get(error.reason, usual)
    return reply(Refused(problem_of(error)), status, **headers)
