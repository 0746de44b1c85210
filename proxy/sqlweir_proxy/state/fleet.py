"""One process's membership of the fleet that shares a Valkey.

Ten times a second it says that it lives, learns of revocations and takes its messages. Nothing is pushed to it, so
nothing is missed while it is away. Each member remembers the revocations, and gives them to a store that lost them.
It also keeps them in its state folder, so they outlive a restart of everything, and a move to or from a shared store.
"""

import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic_ns

import msgspec
import trio
from msgspec import Struct

from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import SettingError, SharedState
from sqlweir_proxy.state.folder import RevocationFile
from sqlweir_proxy.state.limits import LEASE_MS, SharedLimits
from sqlweir_proxy.state.revocations import CONFIRM_SECONDS, Listener, Reach, Revocation
from sqlweir_proxy.state.valkey import CALL_SECONDS, Script, Seal, Unreachable, Valkey

BEAT_SECONDS = 0.1
MAX_MEMBERS = 2047  # a member's number is the upper part of its connections' ids
_GATHER_SECONDS = 0.002  # under load, the next statements carry the news of freed slots

# A full store runs a script only if its first write takes no memory. Without beats, no job could ever be deleted.
_BEAT = Script(f"""
local number, member, inbox = ARGV[1], key('member', ARGV[1]), key('inbox', ARGV[1])
if (redis.call('HGET', member, 'owner') or ARGV[2]) ~= ARGV[2] then return false end
local messages = redis.call('LRANGE', inbox, 0, -1)
redis.call('DEL', inbox)
redis.call('HSET', member, 'owner', ARGV[2], 'applied', ARGV[3])
redis.call('PEXPIRE', member, {LEASE_MS})
redis.call('SADD', key('members'), number)
return {{redis.call('HGET', key('revoked'), 'version') or '0', messages, whole(now_us)}}
""")
_LEAVE = Script("redis.call('DEL', key('member', ARGV[1])); redis.call('SREM', key('members'), ARGV[1])")
_SEND = Script(f"""
if redis.call('EXISTS', key('member', ARGV[1])) == 0 then return 0 end
redis.call('RPUSH', key('inbox', ARGV[1]), whole(now_us) .. ' ' .. ARGV[2])
return redis.call('PEXPIRE', key('inbox', ARGV[1]), {LEASE_MS})
""")
# An entry is the version at which it last changed, negative for a restoration. The later of two wins.
_NEXT_VERSION = """
local revoked = key('revoked')
local version = math.max(now_us, (redis.call('HGET', revoked, 'version') or 0) + 1)
"""
_CHANGE = Script(f"""{_NEXT_VERSION}
redis.call('HSET', revoked, ARGV[1], whole(version * ARGV[2]), 'version', whole(version))
return whole(version)
""")
_MERGE = Script(f"""{_NEXT_VERSION}
for at = 1, #ARGV, 2 do
  if math.abs(ARGV[at + 1]) > math.abs(redis.call('HGET', revoked, ARGV[at]) or 0) then
    version = math.max(version, math.abs(ARGV[at + 1]))
    redis.call('HSET', revoked, ARGV[at], ARGV[at + 1], 'version', whole(version))
  end
end
return redis.call('HGETALL', revoked)
""")
_APPLIED = Script("""
local versions = {}
for _, number in ipairs(redis.call('SMEMBERS', key('members'))) do
  local applied = redis.call('HGET', key('member', number), 'applied')
  if applied then table.insert(versions, applied) else redis.call('SREM', key('members'), number) end
end
return versions
""")


class Question(Struct, frozen=True, tag=True):
    id: str
    sender: int
    body: bytes


class Reply(Struct, frozen=True, tag=True):
    id: str
    yes: bool


_decode_message = msgspec.msgpack.Decoder(Question | Reply).decode


class Fleet:
    def __init__(self, settings: SharedState, signing_key: bytes, copy: RevocationFile | None = None) -> None:
        self.valkey = Valkey(settings)
        self.seal = Seal(signing_key)
        self.limits = SharedLimits(self.valkey)
        self.number = _any_number()
        # What this member says to a question, given when it was asked, by this process's monotonic clock.
        self.answer: Callable[[bytes, int], bool] = lambda _, __: False
        self._owner = secrets.token_hex(8)
        self._copy = copy
        self._entries = {msgspec.json.encode(each): time for each, time in (copy.dated() if copy else {}).items()}
        self._applied: int | None = None  # the version of the revocations; None while they are not known
        self._replies: dict[str, trio.MemorySendChannel[bool]] = {}
        self._freed = trio.Event()

    def give_back(self, ticket: str) -> None:
        self.limits.give_back(ticket)
        self._freed.set()

    async def ask(self, number: int, body: bytes) -> bool:
        """Another member's `answer`. One that does not exist says no."""
        question = Question(secrets.token_hex(8), self.number, body)
        self._replies[question.id], replies = trio.open_memory_channel[bool](1)
        try:
            with trio.move_on_after(CALL_SECONDS):
                return await self._send(number, question) and await replies.receive()
        finally:
            del self._replies[question.id]
        raise Unreachable("another member does not answer")

    async def follow(self, listener: Listener, task_status: trio.TaskStatus[None]) -> None:
        """It has started once the listener has the revocations. Failing to get them then is a `SettingError`."""
        has_started = False
        while True:
            try:
                async with self.valkey.connected(), trio.open_nursery() as nursery:
                    await nursery.start(self.limits.run)
                    await self._beat(listener)
                    if has_started:
                        log.info("the state store can be reached again")
                    else:
                        has_started = True
                        task_status.started()
                    nursery.start_soon(self._free_slots)
                    await self._keep_beating(listener)
            except Unreachable as error:
                if not has_started:
                    raise _cannot_use(self.valkey.settings, error) from None
                if self._applied is not None:
                    log.error("refusing every statement: the state store cannot be reached: %s", error.cause)
                    self._applied = None
                    listener(None)
            await trio.sleep(BEAT_SECONDS)

    async def leave(self) -> None:
        """The others need not wait for this member's leases to end."""
        with suppress(Unreachable):
            await self.limits.settle()
            await self.valkey.call(_LEAVE, self.number)

    async def _keep_beating(self, listener: Listener) -> None:
        while True:
            await trio.sleep(BEAT_SECONDS)
            await self._beat(listener)
            await self.limits.settle(renew=True)

    async def _free_slots(self) -> None:
        while True:
            await self._freed.wait()
            await trio.sleep(_GATHER_SECONDS)
            self._freed = trio.Event()
            await self.limits.settle()

    async def _beat(self, listener: Listener) -> None:
        while not (news := await self.valkey.call(_BEAT, self.number, self._owner, self._applied or 0)):
            self.number = _any_number()
        (version, messages, now_us), now = news, monotonic_ns()
        if int(version) != self._applied:
            await self._learn_revocations(listener)
        for sent_us, _, sealed in (message.partition(b" ") for message in messages):
            if content := self.seal.open(f"inbox:{self.number}", sealed):
                await self._take(_decode_message(content), now - 1000 * (int(now_us) - int(sent_us)))

    async def _learn_revocations(self, listener: Listener) -> None:
        self._applied, self._entries = await _merge(self.valkey, self._entries)
        listener(in_force := _in_force(self._entries))
        if self._copy:
            await trio.to_thread.run_sync(self._copy.mirror, in_force, self._applied)

    async def _take(self, message: Question | Reply, sent_at: int) -> None:
        if isinstance(message, Question):
            await self._send(message.sender, Reply(message.id, self.answer(message.body, sent_at)))
        elif waiting := self._replies.get(message.id):
            with suppress(trio.WouldBlock):
                waiting.send_nowait(message.yes)

    async def _send(self, number: int, message: Question | Reply) -> bool:
        sealed = self.seal.close(f"inbox:{number}", msgspec.msgpack.encode(message))
        return bool(await self.valkey.call(_SEND, number, sealed))


async def change(settings: SharedState, revocation: Revocation, *, revoked: bool) -> Reach:
    """Returns when all members have applied it, or have had their time."""
    async with _visit(settings) as valkey:
        version = int(await valkey.call(_CHANGE, msgspec.json.encode(revocation), 1 if revoked else -1))
        deadline = trio.current_time() + CONFIRM_SECONDS
        # Members of a store that has just restarted need a moment to be counted again.
        await trio.sleep(2 * BEAT_SECONDS)
        while True:
            applied = [int(each) >= version for each in await valkey.call(_APPLIED)]
            if all(applied) or trio.current_time() > deadline:
                return Reach(sum(applied), len(applied) - sum(applied))
            await trio.sleep(BEAT_SECONDS / 4)


async def revoked(settings: SharedState) -> frozenset[Revocation]:
    async with _visit(settings) as valkey:
        _, entries = await _merge(valkey, {})
    return _in_force(entries)


@asynccontextmanager
async def _visit(settings: SharedState) -> AsyncIterator[Valkey]:
    """A command's connection, as no member."""
    valkey = Valkey(settings)
    try:
        async with valkey.connected():
            yield valkey
    except Unreachable as error:
        raise _cannot_use(settings, error) from None


async def _merge(valkey: Valkey, known: dict[bytes, int]) -> tuple[int, dict[bytes, int]]:
    """The list's version and its entries, once the store has been told of `known`."""
    merged = await valkey.call(_MERGE, *(part for entry in known.items() for part in entry))
    entries = dict(zip(merged[::2], map(int, merged[1::2]), strict=True))
    return entries.pop(b"version", 0), entries


def _in_force(entries: dict[bytes, int]) -> frozenset[Revocation]:
    return frozenset(msgspec.json.decode(name, type=Revocation) for name, version in entries.items() if version > 0)


def _any_number() -> int:
    return 1 + secrets.randbelow(MAX_MEMBERS)


def _cannot_use(settings: SharedState, error: Unreachable) -> SettingError:
    return SettingError("state", f"Cannot use the store at {settings.address}: {error.cause.rstrip('.')}.")
