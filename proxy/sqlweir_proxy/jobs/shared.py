"""Jobs in Valkey. Each is one hash, whose record and pages are sealed."""

from collections.abc import Sequence

import msgspec

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.identity import user_key
from sqlweir_proxy.jobs.model import Job
from sqlweir_proxy.jobs.store import Load
from sqlweir_proxy.state.fleet import Fleet
from sqlweir_proxy.state.valkey import Argument, Script

# ARGV is the id, the subject, the revision that must be stored, and then the new revision, due time, load and record.
_STORE = """
local id, job, load = ARGV[1], key('job', ARGV[1]), key('job-load', ARGV[2])
local function store(has_pages)
  if has_pages then redis.call('DEL', job) end
  redis.call('HSET', job, 'revision', ARGV[4], 'record', ARGV[7])
  for at = 9, #ARGV do redis.call('HSET', job, 'page:' .. (at - 9), ARGV[at]) end
  redis.call('ZADD', key('jobs-due'), ARGV[5], id)
  redis.call('HSET', load, id, ARGV[6])
end
"""
_ADD = Script(f"""{_STORE}
if redis.call('EXISTS', job) == 0 then store(true) end
return redis.call('HGET', job, 'record')
""")
_SWAP = Script(f"""{_STORE}
if redis.call('HGET', job, 'revision') ~= ARGV[3] then return 0 end
store(ARGV[8] == '1')
return 1
""")
_REMOVE = Script(f"""{_STORE}
if redis.call('HGET', job, 'revision') ~= ARGV[3] then return end
redis.call('DEL', job)
redis.call('ZREM', key('jobs-due'), id)
redis.call('HDEL', load, id)
""")
_GET = Script("""
local record = redis.call('HGET', key('job', ARGV[1]), 'record')
if not record then redis.call('ZREM', key('jobs-due'), ARGV[1]) end
return record
""")
_PAGE = Script("return redis.call('HGET', key('job', ARGV[1]), 'page:' .. ARGV[2])")
# For a job that is sealed with another key. A replica that still has that key gets an hour to act on it.
_DISCARD = Script("""
local job, due_at = key('job', ARGV[1]), redis.call('ZSCORE', key('jobs-due'), ARGV[1])
if due_at and due_at + 3600 < now_ms / 1000 then
  redis.call('DEL', job)
  redis.call('ZREM', key('jobs-due'), ARGV[1])
end
""")
_DUE = Script("return table.concat(redis.call('ZRANGEBYSCORE', key('jobs-due'), '-inf', ARGV[1]), ' ')")
_LOAD = Script("""
local load = key('job-load', ARGV[1])
for _, id in ipairs(redis.call('HKEYS', load)) do
  if redis.call('EXISTS', key('job', id)) == 0 then redis.call('HDEL', load, id) end
end
return redis.call('HVALS', load)
""")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Job).decode


class SharedJobs:
    def __init__(self, fleet: Fleet) -> None:
        self._call, self._seal = fleet.valkey.call, fleet.seal

    async def add(self, job: Job, question: bytes) -> Job:
        stored = self._job(job.id, await self._call(_ADD, *self._arguments(job, job, [question])))
        if stored is None:
            raise Refusal(Reason.UNAVAILABLE, "A job with this key cannot be read. Use another Idempotency-Key.")
        return stored

    async def get(self, job_id: str) -> Job | None:
        sealed = await self._call(_GET, job_id)
        if (job := self._job(job_id, sealed)) is None and sealed:
            await self._call(_DISCARD, job_id)
        return job

    async def swap(self, old: Job, new: Job, pages: Sequence[bytes] | None = None) -> bool:
        return bool(await self._call(_SWAP, *self._arguments(old, new, pages)))

    async def remove(self, job: Job) -> None:
        await self._call(_REMOVE, job.id, user_key(job.principal), job.revision)

    async def page(self, job_id: str, number: int) -> bytes | None:
        return self._seal.open(f"page:{job_id}:{number}", await self._call(_PAGE, job_id, number))

    async def due(self, now: float) -> list[str]:
        ids: bytes = await self._call(_DUE, now)
        return ids.decode().split()

    async def load(self, subject: str) -> Load:
        loads = [each.split() for each in await self._call(_LOAD, subject)]
        return Load(sum(int(unfinished) for unfinished, _ in loads), sum(int(size) for _, size in loads))

    def _arguments(self, old: Job, new: Job, pages: Sequence[bytes] | None) -> list[Argument]:
        record = self._seal.close(f"job:{old.id}", _encode(new))
        sealed = (self._seal.close(f"page:{old.id}:{number}", page) for number, page in enumerate(pages or ()))
        changes = new.revision, new.due_at, f"{new.is_unfinished:d} {new.size}", record, int(pages is not None)
        return [old.id, user_key(old.principal), old.revision, *changes, *sealed]

    def _job(self, job_id: str, sealed: bytes | None) -> Job | None:
        record = self._seal.open(f"job:{job_id}", sealed)
        return _decode(record) if record else None
