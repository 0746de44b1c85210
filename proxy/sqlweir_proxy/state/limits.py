"""The rates and slots of a fleet. A slot is a short lease that its holder renews, so those of a dead process expire."""

from itertools import chain
from typing import Literal

from sqlweir_proxy.state.valkey import Script, Valkey

LEASE_MS = 3000

Shortage = Literal["tenant", "all"]

# As `Quotas.charge`, in microseconds.
_CHARGE = Script("""
local name, cost, longest_pause = key('rate', ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local paid_until = math.max(tonumber(redis.call('GET', name) or 0), now_us) + cost
local pause = math.max(0, paid_until - 1000000 - now_us)
if pause > longest_pause then return -1 end
redis.call('SET', name, whole(paid_until), 'PX', whole((paid_until - now_us) / 1000 + 1))
return pause
""")
_COUNT = Script("""
local name, cap, window_ms = key('hourly', ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
redis.call('ZREMRANGEBYSCORE', name, '-inf', whole(now_ms - window_ms))
if redis.call('ZCARD', name) >= cap then
  return redis.call('ZRANGE', name, 0, 0, 'WITHSCORES')[2] + window_ms - now_ms
end
redis.call('ZADD', name, whole(now_ms), ARGV[4])
redis.call('PEXPIRE', name, window_ms)
return 0
""")
_FREE = """
local function free(first)
  for at = first, #ARGV, 2 do
    redis.call('ZREM', key('slots'), ARGV[at])
    redis.call('ZREM', key('slots', ARGV[at + 1]), ARGV[at])
  end
end
"""
# As `Slots.take_now`.
_TAKE = Script(f"""{_FREE}
local ticket, all, own = ARGV[1], key('slots'), key('slots', ARGV[2])
free(5)
for _, name in ipairs({{all, own}}) do redis.call('ZREMRANGEBYSCORE', name, '-inf', whole(now_ms)) end
local held = redis.call('ZCARD', own)
if held >= tonumber(ARGV[3]) then return 'tenant' end
if redis.call('ZCARD', all) + math.min(held, 1) >= tonumber(ARGV[4]) then return 'all' end
for _, name in ipairs({{all, own}}) do
  redis.call('ZADD', name, whole(now_ms + {LEASE_MS}), ticket)
  redis.call('PEXPIRE', name, {LEASE_MS})
end
""")
_SETTLE = Script(f"""{_FREE}
local last_held = 1 + 2 * ARGV[1]
for at = 2, last_held, 2 do
  for _, name in ipairs({{key('slots'), key('slots', ARGV[at + 1])}}) do
    redis.call('ZADD', name, 'XX', whole(now_ms + {LEASE_MS}), ARGV[at])
    redis.call('PEXPIRE', name, {LEASE_MS})
  end
end
free(last_held + 1)
""")


class SharedLimits:
    def __init__(self, valkey: Valkey) -> None:
        self._valkey = valkey
        self._held: dict[str, str] = {}  # each ticket's lane
        self._freed: dict[str, str] = {}  # until the store has heard of it

    async def charge(self, user: str, cost_us: int, longest_pause_us: int) -> int | None:
        """The microseconds to wait, or None if that would be too long."""
        pause: int = await self._valkey.call(_CHARGE, user, cost_us, longest_pause_us)
        return None if pause < 0 else pause

    async def count(self, user: str, cap: int, window_seconds: int, ticket: str) -> float:
        """0 if it was counted, or else the seconds until there is room."""
        wait_ms: int = await self._valkey.call(_COUNT, user, cap, window_seconds * 1000, ticket)
        return wait_ms / 1000

    async def take(self, ticket: str, lane: str, limit: int, size: int) -> Shortage | None:
        """However this ends, `give_back` must follow."""
        self._held[ticket] = lane
        freed = dict(self._freed)
        shortage = await self._valkey.call(_TAKE, ticket, lane, limit, size, *chain(*freed.items()))
        self._forget(freed)
        return None if shortage is None else "tenant" if shortage == b"tenant" else "all"

    def give_back(self, ticket: str) -> None:
        """The store hears of it with the next `take` or `settle`."""
        if lane := self._held.pop(ticket, None):
            self._freed[ticket] = lane

    async def settle(self) -> None:
        """Renews the slots that are held, and frees the others."""
        held, freed = self._held, dict(self._freed)
        if held or freed:
            await self._valkey.call(_SETTLE, len(held), *chain(*held.items(), *freed.items()))
            self._forget(freed)

    def _forget(self, freed: dict[str, str]) -> None:
        for ticket in freed:
            self._freed.pop(ticket, None)
