"""Keeps the last tenth of a small listener's connections for tenants that hold less than a tenth."""

from collections import Counter

from starlette.types import ASGIApp, Receive, Scope, Send

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.identity import lane_of


class Shares:
    """It counts requests, since an idle connection makes room anyway."""

    def __init__(self, app: ASGIApp, capacity: int) -> None:
        self._app = app
        self._capacity = capacity
        self._lanes: Counter[str] = Counter()
        self._taken = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "user" not in scope:
            return await self._app(scope, receive, send)
        lane, tenth = lane_of(scope["user"]), self._capacity // 10
        if self._taken >= self._capacity - tenth and self._lanes[lane] >= tenth:
            raise Refusal(Reason.BUSY, "Your tenant has too many requests under way. Send it again shortly.")
        self._taken += 1
        self._lanes[lane] += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._taken -= 1
            if left := self._lanes.pop(lane) - 1:
                self._lanes[lane] = left
