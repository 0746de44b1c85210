"""Slows the guessing of passwords, without ever locking an account.

Failures count against one name from one address, so those of a stranger elsewhere cost the user nothing. Past a few,
each attempt waits before it is checked: were only wrong ones delayed, a guesser would not wait for the answer.
"""

import ipaddress

import trio
from cachetools import TTLCache

from sqlweir_policy.errors import Reason, Refusal

FREE_FAILURES = 5
MOST_FAILURES = 30  # one is forgotten each second
STEP_SECONDS = 0.25  # for each attempt that is waiting
LONGEST_SECONDS = 2.0
MOST_WAITING = 256
_REMEMBERED = 50_000


class Throttle:
    def __init__(self) -> None:
        # A count of failures is kept as the time at which it is back at 0: each failure adds a second.
        self._clear_at: TTLCache[int, float] = TTLCache(_REMEMBERED, MOST_FAILURES, trio.current_time)
        self._waiting: dict[int, int] = {}

    async def wait(self, host: str, user: str) -> None:
        """If there is nothing to wait for, no other task runs before this returns."""
        if not self._clear_at or self._clear_at.get(key := _key(host, user), 0) < trio.current_time() + FREE_FAILURES:
            return
        waiting = self._waiting.get(key, 0) + 1
        if waiting > MOST_WAITING:
            raise Refusal(Reason.BUSY, "Too many logins under this name have failed from your address. Try again.")
        self._waiting[key] = waiting
        try:
            await trio.sleep(min(waiting * STEP_SECONDS, LONGEST_SECONDS))
        finally:
            if left := self._waiting.pop(key) - 1:
                self._waiting[key] = left

    def count(self, host: str, user: str, failures: int) -> None:
        key, now = _key(host, user), trio.current_time()
        self._clear_at[key] = min(max(self._clear_at.get(key, now), now) + failures, now + MOST_FAILURES)


def _key(host: str, user: str) -> int:
    """Of a fixed size, whatever the name. One IPv6 host has a whole /64 to choose from."""
    if ":" in host:
        address = ipaddress.IPv6Address(host)
        host = str(address.ipv4_mapped or int(address) >> 64)
    return hash((host, user))
