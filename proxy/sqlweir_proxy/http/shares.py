"""Keeps one tenant's requests from taking every connection of a small listener."""

from starlette.types import ASGIApp, Receive, Scope, Send

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.identity import lane_of
from sqlweir_proxy.seats import Seats


class Shares:
    """It counts requests, since an idle connection makes room anyway."""

    def __init__(self, app: ASGIApp, capacity: int) -> None:
        self._app = app
        self._seats = Seats(capacity)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "user" not in scope:
            return await self._app(scope, receive, send)
        if not self._seats.take(lane := lane_of(scope["user"])):
            raise Refusal(Reason.BUSY, "Your tenant has too many requests under way. Send it again shortly.")
        try:
            await self._app(scope, receive, send)
        finally:
            self._seats.give_back(lane)
