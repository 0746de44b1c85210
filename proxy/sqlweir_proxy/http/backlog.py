"""An answer is held whole until its client has read it, so one user may leave only so much unread."""

from collections import Counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.identity import user_key

MAX_UNREAD_BYTES = 64 << 20


class Backlog:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._unread: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "user" not in scope:
            return await self._app(scope, receive, send)
        user = user_key(scope["user"])
        if self._unread[user] > MAX_UNREAD_BYTES:
            raise Refusal(Reason.BUSY, "Your earlier answers are still unread. Read them, or close their connections.")

        async def counted(message: Message) -> None:
            size = len(message.get("body", b""))
            self._unread[user] += size
            try:
                await send(message)
            finally:
                self._unread[user] -= size
                if not self._unread[user]:
                    del self._unread[user]

        await self._app(scope, receive, counted)
