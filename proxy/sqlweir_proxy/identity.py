"""From a login to a principal, and whether that principal still has access."""

import hashlib
import secrets
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal, tenant_name
from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import Account, Issuer, Verifier
from sqlweir_proxy.state.revocations import Revocation, revocations_against
from sqlweir_proxy.throttle import Throttle
from sqlweir_proxy.wire import auth

if TYPE_CHECKING:
    from sqlweir_proxy.tokens import Signer, Tokens

NEVER = 1 << 63
_REMEMBERED_PRINCIPALS = 4096
TOKEN_USER = "token"  # stands for any subject, where a token is given as a password

Check = Callable[[Verifier], bool]


class Roster(Struct, frozen=True):
    """Who the file lets in."""

    accounts: Mapping[str, Account] = {}
    issuer: Issuer | None = None
    revoked: frozenset[Revocation] = frozenset()


class Credential(Struct, frozen=True):
    principal: Principal
    verifier: Verifier | None = None  # of the password that was proven
    valid_until: int = NEVER  # in nanoseconds of the monotonic clock
    signer: "Signer | None" = None  # of the token


class Access:
    """Who may log in and who is revoked, as of now. The worker keeps it current."""

    def __init__(self, roster: Roster, catalog: Catalog) -> None:
        self.revoked: frozenset[Revocation] = frozenset()  # by command, as last known
        self.is_current = True  # or the store cannot be read, and anybody may have been revoked since
        self.keys_changed: Callable[[], None] = lambda: None  # the issuer has published others
        self._tokens: Tokens | None = None
        self._throttle = Throttle()
        self._decoy = Verifier.of(secrets.token_bytes())
        self.adopt(roster, catalog)

    def adopt(self, roster: Roster, catalog: Catalog) -> None:
        if roster.issuer is None:
            self._tokens = None
        elif self._tokens is None or self._tokens.issuer != roster.issuer:
            from sqlweir_proxy.tokens import Tokens  # slow to import, and needed only with tokens

            self._tokens = Tokens(roster.issuer, lambda: self.keys_changed(), self._tokens)
        self.roster, self._roles = roster, catalog.roles

    async def try_password(self, host: str, user: str, is_proven: Check) -> Credential | None:
        """An unknown user, a revoked one and a wrong password take the same steps, and get the same answer."""
        await self._throttle.wait(host, user)
        account = self.roster.accounts.get(user)
        if is_proven(account.verifier if account else self._decoy) and account and not self.bars(account.principal):
            return Credential(account.principal, account.verifier)
        if account or user != TOKEN_USER:  # an app's tenants share that name, and it has no password to guess
            self._throttle.count(host, user, 1)
        return None

    async def try_token_instead(self, host: str, user: str, password: bytes) -> Credential | None:
        """After `try_password` has failed: the password may be a token."""
        if self._tokens is None or password.count(b".") != 2 or not password.startswith(b"ey"):
            return None
        credential = await self.check_token(password)
        if user not in (TOKEN_USER, credential.principal.subject):
            raise Refusal(Reason.ACCESS, f"With a token, give its subject as the user name, or `{TOKEN_USER}`.")
        if user not in self.roster.accounts:  # `try_password` took it for a wrong guess, which it was not
            self._throttle.count(host, user, -1)
        return credential

    async def check_token(self, token: bytes) -> Credential:
        if self._tokens is None:
            raise Refusal(Reason.ACCESS, "This proxy takes no tokens. Log in with a user name and a password.")
        principal, expiry, signer = await self._tokens.verify(token)
        if problem := self.bars(principal):
            raise Refusal(Reason.ACCESS, problem)
        return Credential(principal, None, time.monotonic_ns() + int((expiry - time.time()) * 1e9), signer)

    def honours(self, credential: Credential) -> bool:
        """A login ends with its password or its signing key, either of which may have leaked, and when it expires."""
        if credential.signer:
            is_trusted = self._tokens is not None and self._tokens.trusts(credential.signer)
            return is_trusted and time.monotonic_ns() <= credential.valid_until
        account = self.roster.accounts.get(credential.principal.subject)
        return account is not None and account.verifier == credential.verifier

    def denial(self, host: str, user: str) -> Refusal:
        # An unknown name is not logged: it may be a password typed into the wrong field.
        log.info("refused a login of %s from %s", user if user in self.roster.accounts else "an unknown user", host)
        advice = "Access denied. Check the user name and the password, or ask the operator."
        return Refusal(Reason.ACCESS, f"{advice} A token needs TLS." if self._tokens else advice)

    def bars(self, principal: Principal) -> str | None:
        """Why the principal has no access now, or None if it has. A job's may have logged in before a restart."""
        against = revocations_against(principal)
        if not (self.revoked.isdisjoint(against) and self.roster.revoked.isdisjoint(against)):
            return "Your access has been withdrawn. Ask the operator."
        if principal.issuer is not None:
            return self._bars_token(principal)
        account = self.roster.accounts.get(principal.subject)
        if account is None or account.principal != principal:
            return "Your access has been withdrawn or changed. Ask the operator."
        return None

    def _bars_token(self, principal: Principal) -> str | None:
        issuer, role = self.roster.issuer, self._roles.get(principal.role)
        if issuer is None or issuer.name != principal.issuer:
            return "Your token's issuer is no longer trusted. Get a new token."
        if role is None or role.all_tenants or role.name not in issuer.roles:
            return (
                f"Your token's role {principal.role[:64]!r} is not one that tokens may have. Get one with another role."
            )
        if not role.serves(principal.purpose):
            return f"Your role needs a token with one of these purposes: {', '.join(role.purposes or ())}."
        if bool(principal.tenants) != issuer.has_tenants or "" in principal.tenants:
            return "Your token must name a tenant." if issuer.has_tenants else "Your token may name no tenant here."
        return None


def by_password(password: bytes) -> Check:
    given = Verifier.of(password).double_sha256
    return lambda verifier: secrets.compare_digest(given, verifier.double_sha256) and bool(password)


def by_proof(plugin: bytes, proof: bytes, nonce: bytes) -> Check:
    def is_proven(verifier: Verifier) -> bool:
        double_hash = verifier.double_sha256 if plugin == auth.SHA2_PLUGIN else verifier.double_sha1
        # Some clients take the NUL that ends an auth switch for a part of its nonce.
        proofs = [auth.is_proof(plugin, proof, salt, double_hash) for salt in (nonce, nonce + b"\0")]
        return bool(proof) and any(proofs)

    return is_proven


def user_key(principal: Principal) -> str:
    """Names one person. Two tenants of an issuer may each have a user 1."""
    if principal.issuer is None:
        return principal.subject
    return f"token:{_key(principal.issuer, principal.subject, lane_of(principal))}"


@lru_cache(_REMEMBERED_PRINCIPALS)
def lane_of(principal: Principal) -> str:
    """Names those who share slots: a tenant, a list of tenants, or a user who has none."""
    return _key(sorted(map(tenant_name, principal.tenants)) or principal.subject)


def _key(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()
