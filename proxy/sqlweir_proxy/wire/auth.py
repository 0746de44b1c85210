"""Password proofs. A client masks the hash of its password with what only it and the server can compute."""

import hashlib
import hmac
import secrets
from itertools import cycle

from sqlweir_proxy.wire.handshake import NONCE_BYTES
from sqlweir_proxy.wire.primitives import ProtocolError

SHA2_PLUGIN = b"caching_sha2_password"
NATIVE_PLUGIN = b"mysql_native_password"
CLEAR_PLUGINS = (b"mysql_clear_password", b"sha256_password")  # over TLS, these take the password itself
PROOF_BYTES = {SHA2_PLUGIN: 32, NATIVE_PLUGIN: 20}

FAST_AUTH_SUCCEEDED = b"\x01\x03"
FULL_AUTH_NEEDED = b"\x01\x04"
PUBLIC_KEY_REQUEST = b"\x02"

# Clients handle a nonce as C text, or as ASCII.
_NONCE_ALPHABET = bytes(ord("0") + byte % 64 for byte in range(256))


def new_nonce() -> bytes:
    return secrets.token_bytes(NONCE_BYTES).translate(_NONCE_ALPHABET)


def prove(plugin: bytes, password: bytes, nonce: bytes) -> bytes:
    if not password:
        return b""
    hashed = _hash(plugin, password)
    return _xor(hashed, _mask(plugin, _hash(plugin, hashed), nonce))


def is_proof(plugin: bytes, proof: bytes, nonce: bytes, double_hash: bytes) -> bool:
    hashed = _xor(proof, _mask(plugin, double_hash, nonce))
    return hmac.compare_digest(_hash(plugin, hashed), double_hash)


def encrypt_password(password: bytes, nonce: bytes, public_key_pem: bytes) -> bytes:
    """For a full login without TLS."""
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    try:
        key = serialization.load_pem_public_key(public_key_pem)
        if not isinstance(key, rsa.RSAPublicKey):
            raise ProtocolError("the server's public key is not for RSA")
        return key.encrypt(
            _xor(password + b"\0", nonce), padding.OAEP(padding.MGF1(hashes.SHA1()), hashes.SHA1(), None)
        )
    except ValueError:
        raise ProtocolError("the server's public key cannot encrypt the password") from None


def _hash(plugin: bytes, data: bytes) -> bytes:
    return (hashlib.sha256 if plugin == SHA2_PLUGIN else hashlib.sha1)(data).digest()


def _mask(plugin: bytes, double_hash: bytes, nonce: bytes) -> bytes:
    return _hash(plugin, double_hash + nonce if plugin == SHA2_PLUGIN else nonce + double_hash)


def _xor(data: bytes, mask: bytes) -> bytes:
    return bytes(ours ^ theirs for ours, theirs in zip(data, cycle(mask)))
