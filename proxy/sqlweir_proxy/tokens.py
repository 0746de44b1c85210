"""From a signed token to a principal. PyJWT checks the signature, and the key, never the token, names the algorithm."""

import math
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import jwt
import msgspec
import trio
from cachetools import TTLCache
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from msgspec import Struct

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Attribute, Principal, Tenant
from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import Issuer, SettingError

MAX_TOKEN_BYTES = 16_384
MAX_SUBJECT_CHARACTERS = 255
CLOCK_SKEW_SECONDS = 60  # for a token that starts in the future; its end is exact
REFRESH_SECONDS = 300
RETRY_SECONDS = 5  # anybody can send a token that names an unknown key
TRUST_SECONDS = 3600  # how long keys serve while the issuer cannot be reached
_FETCH_SECONDS = 4
_REMEMBERED_BYTES = 8 << 20
_REMEMBERED_SECONDS = 60
_PEM = re.compile(rb"-----BEGIN ([A-Z ]+)-----.+?-----END \1-----", re.DOTALL)
_PEM_ALGORITHMS: dict[Any, tuple[str, ...]] = {
    rsa.RSAPublicKey: ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ec.EllipticCurvePublicKey: ("ES256", "ES384", "ES512"),
    ed25519.Ed25519PublicKey: ("EdDSA",),
    ed448.Ed448PublicKey: ("EdDSA",),
}
_PUBLIC_KEYS = tuple(_PEM_ALGORITHMS)


class Key(Struct, frozen=True):
    id: str | None
    material: Any
    algorithms: tuple[str, ...]


class Signer(Struct, frozen=True):
    """What a token was accepted on."""

    key: Key
    audience: str


class _Verified(Struct, frozen=True):
    principal: Principal
    expiry: float
    signer: Signer
    size: int  # about what it and its token take in memory


class Tokens:
    def __init__(self, issuer: Issuer, keys_changed: Callable[[], None], former: "Tokens | None" = None) -> None:
        self.issuer = issuer
        self._keys_changed = keys_changed
        self._keys = read_keys(issuer.key_content) if issuer.jwks_url is None else []
        self._fetched_at = self._tried_at = -math.inf
        if former and issuer.jwks_url and former.issuer.jwks_url == issuer.jwks_url:
            self._keys, self._fetched_at = former._keys, former._fetched_at
        self._fetching = trio.Lock()
        self._verified: TTLCache[bytes, _Verified] = TTLCache(
            _REMEMBERED_BYTES, _REMEMBERED_SECONDS, getsizeof=lambda verified: verified.size
        )

    def trusts(self, signer: Signer) -> bool:
        return signer.audience == self.issuer.audience and signer.key in self._keys

    async def verify(self, token: bytes) -> tuple[Principal, float, Signer]:
        """Who it stands for, and until when by the wall clock."""
        known = self._verified.get(token)
        if known is None or not self.trusts(known.signer):
            claims, key = await self._signed_claims(token)
            signer = Signer(key, self.issuer.audience)
            known = self._verified[token] = _Verified(
                self._principal(claims), self._expiry(claims), signer, 3 * len(token)
            )
        if time.time() >= known.expiry:
            raise _refused("It has expired.")
        return known.principal, known.expiry, known.signer

    async def _signed_claims(self, token: bytes) -> tuple[dict[str, Any], Key]:
        if len(token) > MAX_TOKEN_BYTES:
            raise _refused(f"It is over {MAX_TOKEN_BYTES:,} bytes.")
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
        except (jwt.PyJWTError, RecursionError):
            raise _refused("It is not a JWT.") from None
        if self.issuer.jwks_url is not None:
            await self._refresh(self.issuer.jwks_url, key_id)
        for key in self._keys:
            if None in (key.id, key_id) or key.id == key_id:
                with suppress(jwt.InvalidSignatureError, jwt.InvalidAlgorithmError, jwt.InvalidKeyError):
                    return self._decode(token, key), key
        raise _refused("It is not signed by a key that the proxy trusts.")

    def _decode(self, token: bytes, key: Key) -> dict[str, Any]:
        try:
            return jwt.decode(
                token,
                key.material,
                key.algorithms,
                {"require": ["exp"], "verify_exp": False, "verify_sub": False, "enforce_minimum_key_length": True},
                audience=self.issuer.audience,
                issuer=self.issuer.name,
                leeway=CLOCK_SKEW_SECONDS,
            )
        except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
            raise
        except jwt.InvalidIssuerError:
            raise _refused(f'Its iss must be "{self.issuer.name}", letter for letter.') from None
        except jwt.InvalidAudienceError:
            raise _refused(f'Its aud must be "{self.issuer.audience}", letter for letter.') from None
        except jwt.InvalidTokenError as error:
            raise _refused(f"{error}.") from None

    def _expiry(self, claims: Mapping[str, Any]) -> float:
        expiry, longest = claims["exp"], self.issuer.max_lifetime_seconds
        if not isinstance(expiry, int | float) or not 0 < expiry <= time.time() + longest + CLOCK_SKEW_SECONDS:
            raise _refused(f"Its exp must be a time within {longest:,} seconds.")
        return expiry

    def _principal(self, claims: Mapping[str, Any]) -> Principal:
        names = self.issuer.claims
        subject = str(_claim(claims, names.subject, str | int))
        if not 0 < len(subject) <= MAX_SUBJECT_CHARACTERS or not subject.isprintable():
            raise _refused(f"Its {names.subject} must be 1 to {MAX_SUBJECT_CHARACTERS} printable characters.")
        tenant = _claim(claims, names.tenant, Tenant | tuple[Tenant, ...] | None)
        tenants = tenant if isinstance(tenant, tuple) else () if tenant is None else (tenant,)
        # Only what rules name is kept, so that two tokens of one caller give one principal.
        offered = {**claims, **(_claim(claims, names.attributes, dict[str, Any] | None) or {})}
        named = [name for name in self.issuer.attributes if offered.get(name) is not None]
        attributes = tuple((name, _claim(offered, name, Attribute)) for name in named)
        if any(isinstance(value, float) and not math.isfinite(value) for _, value in attributes):
            raise _refused("One of its attributes is a number that MySQL does not have.")
        role, purpose = self._role(claims), _claim(claims, names.purpose, str | None)
        return Principal(subject, role, tuple(dict.fromkeys(tenants)), attributes, purpose, self.issuer.name)

    def _role(self, claims: Mapping[str, Any]) -> str:
        """Most issuers list all of a person's roles, also those in other services."""
        name = self.issuer.claims.role
        claimed: str | list[str] = _claim(claims, name, str | list[str])
        if isinstance(claimed, str):
            return claimed
        if len(ours := set(claimed) & set(self.issuer.roles)) != 1:
            raise _refused(f"Its claim {name} must list exactly one role that tokens may have, and lists {len(ours)}.")
        return ours.pop()

    async def _refresh(self, url: str, key_id: object) -> None:
        """Fetches the keys if they are old or lack this one. While another task does, usable ones serve on."""
        is_known = bool(self._keys) and (key_id is None or any(key.id == key_id for key in self._keys))
        age = time.monotonic() - self._fetched_at
        can_go_on = is_known and age < TRUST_SECONDS
        if can_go_on and (age < REFRESH_SECONDS or self._fetching.locked()):
            return
        async with self._fetching:
            if time.monotonic() - self._tried_at > RETRY_SECONDS:
                await self._fetch(url)
        if time.monotonic() - self._fetched_at > TRUST_SECONDS:
            raise Refusal(Reason.UNAVAILABLE, "The keys that sign tokens cannot be fetched. Try again shortly.")

    async def _fetch(self, url: str) -> None:
        try:
            client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=_FETCH_SECONDS)
            with trio.fail_after(_FETCH_SECONDS):
                found = await trio.to_thread.run_sync(client.get_jwk_set, abandon_on_cancel=True)
        except Exception as error:
            log.error("cannot fetch the keys of tokens: %s", str(error) or type(error).__name__)
        else:
            before = self._keys
            # A symmetric or private key that is published would let anybody sign.
            self._keys = [key for key in _signing_keys(found) if isinstance(key.material, _PUBLIC_KEYS)]
            self._fetched_at = time.monotonic()
            if self._keys != before:
                self._keys_changed()
        finally:
            self._tried_at = time.monotonic()


def read_keys(content: bytes) -> list[Key]:
    """Public keys or certificates in PEM format, or a JWKS."""
    try:
        keys = [_pem_key(found[0]) for found in _PEM.finditer(content)]
        keys = keys or _signing_keys(jwt.PyJWKSet(msgspec.json.decode(content, type=dict).get("keys", [])))
    except (ValueError, TypeError, AttributeError, UnsupportedAlgorithm, jwt.PyJWTError):
        keys = []
    if not keys or not all(isinstance(key.material, (bytes, *_PUBLIC_KEYS)) for key in keys):
        problem = "It must hold public keys or certificates in PEM format, or a JWKS, and no private key."
        raise SettingError("key_file", problem)
    for key in keys:
        if weakness := jwt.get_algorithm_by_name(key.algorithms[0]).check_key_length(key.material):
            raise SettingError("key_file", weakness)
    return keys


def _pem_key(block: bytes) -> Key:
    is_certificate = block.startswith(b"-----BEGIN CERTIFICATE")
    key = x509.load_pem_x509_certificate(block).public_key() if is_certificate else load_pem_public_key(block)
    return Key(None, key, next((names for kind, names in _PEM_ALGORITHMS.items() if isinstance(key, kind)), ()))


def _signing_keys(found: jwt.PyJWKSet) -> list[Key]:
    return [Key(key.key_id, key.key, (key.algorithm_name,)) for key in found.keys if key.public_key_use != "enc"]


def _claim(claims: Mapping[str, Any], name: str, kind: Any) -> Any:
    try:
        value = msgspec.convert(claims.get(name), kind)
        msgspec.json.encode(value)  # half of a surrogate pair could go into no audit record
    except ValueError:
        raise _refused(f"Its claim {name} is missing, or is of the wrong type.") from None
    return value


def _refused(why: str) -> Refusal:
    return Refusal(Reason.ACCESS, f"The token was not accepted. {why} Get a new one.")
