"""The only thing that the executor runs: a reviewed and admitted statement, sealed with all that it was judged on.

Inside one process the tag catches mistakes, such as a statement that was changed or kept after its approval.
"""

from functools import lru_cache
from hashlib import blake2b
from hmac import compare_digest
from typing import Self

from msgspec import Struct, msgpack

from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from sqlweir_policy.values import Value, spelled

_REMEMBERED_GRANTS = 4096
_pack = msgpack.Encoder().encode


class Grant(Struct, frozen=True, cache_hash=True):
    """The part of an approval that statements of one shape, from one session, have in common."""

    principal: Principal
    source: str
    scope: tuple[str, ...]  # the tables that it reads
    settings: Settings
    budget: Budget
    policy_version: str
    catalog_version: str
    fingerprint: str

    @classmethod
    def of(cls, query: CheckedQuery) -> Self:
        shape, versions = query.shape, (query.policy_version, query.catalog_version)
        return cls(
            query.principal, shape.source, shape.tables, query.settings, query.budget, *versions, shape.fingerprint
        )


class ApprovedQuery(Struct, frozen=True, gc=False):
    id: str
    sql: bytes
    parameters: tuple[Value, ...]
    grant: Grant
    expires_at: int  # on the clock of whoever verifies it
    tag: bytes


class Approver:
    def __init__(self, key: bytes) -> None:
        self._key = blake2b(key, person=b"sqlweir approval").digest()
        self._secret_of = lru_cache(_REMEMBERED_GRANTS)(self._derive_secret)

    def approve(self, query: CheckedQuery, grant: Grant, approval_id: str, expires_at: int) -> ApprovedQuery:
        sql = query.sql.encode("utf-8", "surrogateescape")
        tag = self._tag(approval_id, sql, query.parameters, grant, expires_at)
        return ApprovedQuery(approval_id, sql, query.parameters, grant, expires_at, tag)

    def verify(self, approved: ApprovedQuery, source: str, versions: tuple[str, str], now: int) -> Grant:
        """Raises unless `approved` is untouched, meant for `source`, of the current versions, and in time."""
        grant = approved.grant
        tag = self._tag(approved.id, approved.sql, approved.parameters, grant, approved.expires_at)
        if not compare_digest(tag, approved.tag) or grant.source != source:
            raise Refusal(Reason.UNAVAILABLE, "The statement's approval is not valid. Tell the operator.")
        if (grant.policy_version, grant.catalog_version) != versions:
            raise Refusal(Reason.UNAVAILABLE, "The policy changed while the statement waited. Send it again.")
        if now > approved.expires_at:
            raise Refusal(Reason.TIMEOUT, "The statement's time ran out before it could start. Send it again.")
        return grant

    def _derive_secret(self, grant: Grant) -> bytes:
        return blake2b(ascii(grant).encode(), key=self._key, digest_size=32).digest()

    def _tag(self, approval_id: str, sql: bytes, parameters: tuple[Value, ...], grant: Grant, expiry: int) -> bytes:
        # With BLAKE2, a secret that leads the message serves as a key, and it spares a block.
        fields = [self._secret_of(grant), approval_id, expiry, sql]
        for value in parameters:
            fields.append(value if type(value) is int else spelled(value))
        return blake2b(_pack(fields)).digest()
