"""The messages of the connection phase."""

import struct
from typing import Self

from msgspec import Struct

from sqlweir_proxy.wire.constants import EOF_MARK, STATUS_AUTOCOMMIT, Capability
from sqlweir_proxy.wire.primitives import ProtocolError, Reader, counted

PROTOCOL_VERSION = 10
NONCE_BYTES = 20
_LOGIN_PREFIX = struct.Struct("<IIB23x")
_MAX_PACKET = 1 << 30


class Greeting(Struct, frozen=True):
    version: bytes
    connection_id: int
    nonce: bytes
    capabilities: Capability
    collation: int
    plugin: bytes

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        reader = Reader(payload)
        if reader.integer(1) != PROTOCOL_VERSION:
            raise ProtocolError("the greeting is not MySQL's")
        version, connection_id, nonce = reader.terminated(), reader.integer(4), reader.take(8)
        low, collation, _, high, nonce_length = struct.unpack("<xHBHHB10x", reader.take(19))
        nonce += reader.take(max(13, nonce_length - 8))
        capabilities = Capability(low | high << 16)
        return cls(version, connection_id, nonce[:NONCE_BYTES], capabilities, collation, reader.terminated())

    def encode(self) -> bytes:
        high, low = divmod(self.capabilities, 1 << 16)
        fields = (self.connection_id, self.nonce[:8], low, self.collation, STATUS_AUTOCOMMIT, high, NONCE_BYTES + 1)
        middle = struct.pack("<xI8sxHBHHB10x", *fields)
        return bytes((PROTOCOL_VERSION,)) + self.version + middle + self.nonce[8:] + b"\0" + self.plugin + b"\0"


class Login(Struct, frozen=True):
    """A client's answer to the greeting, or its COM_CHANGE_USER."""

    capabilities: Capability
    collation: int
    user: bytes
    proof: bytes
    plugin: bytes = b""
    database: bytes = b""

    @classmethod
    def decode(cls, payload: bytes, offered: Capability) -> Self:
        reader = Reader(payload)
        claimed, _, collation = _LOGIN_PREFIX.unpack(reader.take(_LOGIN_PREFIX.size))
        # Most clients claim more than was offered, and then behave as if they had not.
        capabilities = offered & claimed
        if Capability.PROTOCOL_41 not in capabilities:
            raise ProtocolError("the client is older than MySQL 4.1")
        user = reader.terminated()
        proof = reader.take(
            reader.length() if Capability.PLUGIN_AUTH_LENENC_DATA in capabilities else reader.integer(1)
        )
        database = reader.terminated() if Capability.CONNECT_WITH_DB in capabilities else b""
        plugin = reader.terminated() if Capability.PLUGIN_AUTH in capabilities else b""
        return cls(capabilities, collation, user, proof, plugin, database)

    @classmethod
    def decode_change_user(cls, payload: bytes, earlier: "Login") -> Self:
        reader = Reader(payload, 1)
        user, proof, database = reader.terminated(), reader.take(reader.integer(1)), reader.terminated()
        collation = earlier.collation if reader.at_end else reader.integer(2)
        plugin = reader.terminated() if Capability.PLUGIN_AUTH in earlier.capabilities else b""
        return cls(earlier.capabilities, collation, user, proof, plugin, database)

    def encode(self) -> bytes:
        database = self.database + b"\0" if Capability.CONNECT_WITH_DB in self.capabilities else b""
        prefix = tls_request(self.capabilities, self.collation)
        return prefix + self.user + b"\0" + counted(self.proof) + database + self.plugin + b"\0"


def tls_request(capabilities: Capability, collation: int) -> bytes:
    return _LOGIN_PREFIX.pack(capabilities, _MAX_PACKET, collation)


def asks_for_tls(payload: bytes) -> bool:
    return bool(Reader(payload).integer(2) & Capability.SSL)


class AuthSwitch(Struct, frozen=True):
    plugin: bytes
    nonce: bytes

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        reader = Reader(payload, 1)
        return cls(reader.terminated(), reader.rest()[:NONCE_BYTES])

    def encode(self) -> bytes:
        return bytes((EOF_MARK,)) + self.plugin + b"\0" + self.nonce + b"\0"
