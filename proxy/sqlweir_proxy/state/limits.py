"""The rates and slots of a fleet. A slot is a short lease that its holder renews, so those of a dead process expire.

One call is on its way at a time, and carries all that was asked meanwhile. So the store hears of things in order.
"""

from contextlib import suppress
from typing import Literal

import msgspec
import trio
from msgspec import Struct

from sqlweir_proxy.state.valkey import Script, Unreachable, Valkey

LEASE_MS = 3000

Shortage = Literal["rate", "tenant", "all"]


class Charge(Struct, frozen=True, array_like=True):
    """One statement against its user's rate."""

    user: str
    cost_us: int
    longest_pause_us: int


class Claim(Struct, frozen=True, array_like=True):
    """A request for a slot."""

    ticket: str
    lane: str
    limit: int  # of the lane
    size: int  # of all lanes together


# `charge` is `Quotas.charge` in microseconds, and `claim` is `Slots.take_now`.
_EXCHANGE = Script(f"""
local freed, held, questions = unpack(cjson.decode(ARGV[1]))
local all, now, lease_end = key('slots'), whole(now_ms), whole(now_ms + {LEASE_MS})
local counts, leased, answers = {{}}, {{}}, {{}}

local function charge(user, cost, longest_pause)
  local name = key('rate', user)
  local paid_until = math.max(tonumber(redis.call('GET', name) or 0), now_us) + cost
  local pause = math.max(0, paid_until - 1000000 - now_us)
  if pause > longest_pause then return 'rate' end
  redis.call('SET', name, whole(paid_until), 'PX', whole((paid_until - now_us) / 1000 + 1))
  return pause
end

local function count(name)
  if not counts[name] then
    redis.call('ZREMRANGEBYSCORE', name, '-inf', now)
    counts[name] = redis.call('ZCARD', name)
  end
  return counts[name]
end

local function claim(ticket, lane, limit, size)
  local own = key('slots', lane)
  if count(own) >= limit then return 'tenant' end
  if count(all) + math.min(count(own), 1) >= size then return 'all' end
  for _, name in ipairs({{all, own}}) do
    counts[name], leased[name] = counts[name] + redis.call('ZADD', name, lease_end, ticket), true
  end
  return 0
end

for ticket, lane in pairs(freed) do
  redis.call('ZREM', all, ticket)
  redis.call('ZREM', key('slots', lane), ticket)
end
for ticket, lane in pairs(held) do
  for _, name in ipairs({{all, key('slots', lane)}}) do
    redis.call('ZADD', name, 'XX', lease_end, ticket)
    leased[name] = true
  end
end
for at, question in ipairs(questions) do
  local answer = question[1] and charge(unpack(question[1])) or 0
  answers[at] = answer == 0 and question[2] and claim(unpack(question[2])) or answer
end
for name in pairs(leased) do redis.call('PEXPIRE', name, {LEASE_MS}) end
return answers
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
_SHORTAGES: dict[bytes, Shortage] = {b"rate": "rate", b"tenant": "tenant", b"all": "all"}
_encode = msgspec.json.Encoder().encode


class _Batch:
    """The questions of one call, each under a key of its asker's."""

    def __init__(self) -> None:
        self.questions: dict[object, msgspec.Raw] = {}
        self.renews = False
        self.answers: dict[object, int | bytes] = {}
        self.failure = "not connected"
        self.ended = trio.Event()


class SharedLimits:
    """`run` must be running, or everything is refused."""

    def __init__(self, valkey: Valkey) -> None:
        self._valkey = valkey
        self._held: dict[str, str] = {}  # each ticket's lane
        self._freed: dict[str, str] = {}  # until the store has heard of it
        self._next = _Batch()
        self._next.ended.set()
        self._idle = trio.lowlevel.ParkingLot()

    async def ask(self, charge: Charge | None, claim: Claim | None) -> int | Shortage:
        """The microseconds that the rate asks to wait, or what is lacking. The slot is taken only if this is 0.

        However a claim ends, `give_back` must follow.
        """
        batch, question = self._next, msgspec.Raw(_encode((charge or False, claim or False)))
        if claim:
            self._held[claim.ticket] = claim.lane
        batch.questions[key := object()] = question
        self._idle.unpark_all()
        try:
            await batch.ended.wait()
        finally:
            del batch.questions[key]  # if it has not gone yet, it must not follow the news that its slot is free
        if (answer := batch.answers.get(key)) is None:
            raise Unreachable(batch.failure)
        return answer if isinstance(answer, int) else _SHORTAGES[answer]

    async def count(self, user: str, cap: int, window_seconds: int, ticket: str) -> float:
        """0 if it was counted, or else the seconds until there is room."""
        wait_ms: int = await self._valkey.call(_COUNT, user, cap, window_seconds * 1000, ticket)
        return wait_ms / 1000

    def give_back(self, ticket: str) -> None:
        """The store hears of it with the next call."""
        if lane := self._held.pop(ticket, None):
            self._freed[ticket] = lane

    async def settle(self, *, renew: bool = False) -> None:
        """Frees the slots that were given back, and renews those that are held."""
        if self._freed or (renew and self._held):
            self._next.renews |= renew
            # A full store may refuse this, and must still be able to delete. The heartbeat finds out if it is gone.
            with suppress(Unreachable):
                await self.ask(None, None)

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        batch = self._next = _Batch()
        try:
            task_status.started()
            while True:
                while not self._next.questions:
                    await self._idle.park()
                batch, self._next = self._next, _Batch()
                await self._exchange(batch)
                batch.ended.set()
        finally:
            batch.ended.set()
            self._next.ended.set()

    async def _exchange(self, batch: _Batch) -> None:
        keys, freed, self._freed = list(batch.questions), self._freed, {}
        news = _encode((freed, self._held if batch.renews else {}, list(batch.questions.values())))
        try:
            batch.answers = dict(zip(keys, await self._valkey.call(_EXCHANGE, news), strict=True))
        except Unreachable as error:
            batch.failure = error.cause
        finally:
            if not batch.answers:
                self._freed |= freed
