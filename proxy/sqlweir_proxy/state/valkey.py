"""The connection to Valkey. Each call is one Lua script with a deadline, and any failure is a refusal."""

import hashlib
import logging
import math
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

import trio

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.settings import SharedState

if TYPE_CHECKING:
    from coredis.connection import BaseConnection

CALL_SECONDS = 2
CONNECT_SECONDS = 6  # a resolver asks again after 5
_NONCE_BYTES = 12
# Times come from the store's clock, since those of replicas differ. Lua would print large numbers rounded.
_PRELUDE = """
local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now_ms = math.floor(now_us / 1000)
local function whole(number) return string.format('%.0f', number) end
local function key(...) return 'sqlweir:' .. table.concat({...}, ':') end
"""

Argument = str | bytes | int | float


class Unreachable(Refusal):
    """The caller is not told `cause`."""

    def __init__(self, cause: str) -> None:
        super().__init__(Reason.UNAVAILABLE, "The proxy's state store cannot be reached. Try again shortly.")
        self.cause = cause


class Script:
    def __init__(self, body: str) -> None:
        self.text = _PRELUDE + body
        self.sha = hashlib.sha1(self.text.encode(), usedforsecurity=False).hexdigest()


class Valkey:
    def __init__(self, settings: SharedState) -> None:
        self.settings = settings
        self._connection: BaseConnection | None = None
        self._failure = "not connected"

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """After one failed call all are refused, until the block is entered again with a new connection."""
        from coredis import Redis
        from coredis.retry import NoRetryPolicy

        logging.getLogger("coredis").setLevel(logging.CRITICAL)  # the fleet tells of a lost store, once
        settings = self.settings
        try:
            client = Redis(
                settings.address.host,
                settings.address.port,
                settings.database,
                username=settings.user,
                password=settings.password() or None,
                ssl_context=settings.tls_context(),
                retry_policy=NoRetryPolicy(),
            )
            with trio.move_on_after(CONNECT_SECONDS) as opening:
                # A request on the connection itself costs half of what a command of the client does.
                async with client, client.connection_pool.acquire() as connection:
                    opening.deadline = math.inf
                    await trio.lowlevel.checkpoint_if_cancelled()
                    self._connection = connection
                    yield
            if opening.cancelled_caught:
                raise Unreachable(f"no answer within {CONNECT_SECONDS} s")
        except* Exception as errors:
            cause = _cause_of(errors)  # raised here, it would be grouped with a cancellation that came with it
        else:
            return
        finally:
            self._connection = None
        raise Unreachable(cause)

    async def call(self, script: Script, *arguments: Argument) -> Any:
        from coredis.exceptions import NoScriptError, ResponseError

        await trio.lowlevel.checkpoint_if_cancelled()
        if (connection := self._connection) is None:
            raise Unreachable(self._failure)
        try:
            # Calls share the connection, so one that was abandoned half-way could fail the others.
            with trio.fail_after(CALL_SECONDS, shield=True):
                try:
                    return await connection.create_request(b"EVALSHA", script.sha, 0, *arguments)
                except NoScriptError:
                    return await connection.create_request(b"EVAL", script.text, 0, *arguments)
        except ResponseError as error:  # it answers, but may be full, or loading
            raise Unreachable(_cause_of(error)) from None
        except Exception as error:
            if self._connection is connection:
                self._connection, self._failure = None, _cause_of(error)
            raise Unreachable(self._failure) from None


class Seal:
    """Encrypts what holds rows or statements, and binds it to its name, so the store can neither read nor move it."""

    def __init__(self, signing_key: bytes) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

        self._cipher = ChaCha20Poly1305(hashlib.blake2b(signing_key, digest_size=32, person=b"sqlweir store").digest())

    def close(self, name: str, content: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, content, name.encode())

    def open(self, name: str, sealed: bytes | None) -> bytes | None:
        """None for anything that this key did not seal under this name."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], name.encode()) if sealed else None
        except (InvalidTag, ValueError):
            return None


def _cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Unreachable):
        return error.cause
    if isinstance(error, trio.TooSlowError):
        return f"no answer within {CALL_SECONDS} s"
    return str(error) or type(error).__name__
