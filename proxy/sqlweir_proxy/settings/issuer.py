"""`[tokens]`: whose signed tokens are accepted, and what they may claim."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from sqlweir_proxy.settings.values import Address, SettingError, content_of, path_in

Text = Annotated[str, Meta(min_length=1)]


class ClaimNames(Struct, frozen=True, forbid_unknown_fields=True):
    subject: str = "sub"
    tenant: str = "tenant"
    role: str = "role"
    purpose: str = "purpose"
    attributes: str = "attributes"


class Issuer(Struct, frozen=True):
    name: str
    audience: str
    roles: tuple[str, ...]
    key_content: bytes
    jwks_url: str | None
    max_lifetime_seconds: int
    claims: ClaimNames
    scopes: tuple[str, ...]
    attributes: tuple[str, ...]  # those that row rules name
    has_tenants: bool


class TokensSection(Struct, frozen=True, forbid_unknown_fields=True):
    issuer: Text
    audience: Text
    roles: tuple[str, ...]
    key_file: str | None = None
    jwks_url: str | None = None
    max_lifetime_seconds: Annotated[int, Meta(gt=0, le=366 * 86_400)] = 3600
    claims: ClaimNames = ClaimNames()
    scopes: tuple[Text, ...] = ()  # for an MCP host to ask the issuer for
    revoked: tuple[str, ...] = ()  # subjects

    def exposures(self, before: "TokensSection | None") -> Iterator[str]:
        """What it lets in that `before` did not."""
        trust = ("issuer", "audience", "key_file", "jwks_url", "claims")
        if before is None or any(getattr(self, key) != getattr(before, key) for key in trust):
            yield f"other tokens of {self.issuer} can log in, as {', '.join(self.roles)}"
            return
        yield from (f"can log in as {role}" for role in self.roles if role not in before.roles)
        yield from (f"{subject} is no longer revoked" for subject in before.revoked if subject not in self.revoked)
        if self.max_lifetime_seconds > before.max_lifetime_seconds:
            yield f"a longer life (max_lifetime_seconds = {self.max_lifetime_seconds})"

    def resolve(self, folder: Path, attributes: tuple[str, ...], has_tenants: bool) -> Issuer:
        if (self.key_file is None) == (self.jwks_url is None):
            raise SettingError("key_file", "Give exactly one of key_file and jwks_url.")
        if self.jwks_url is not None and not _is_trustworthy(self.jwks_url):
            raise SettingError("jwks_url", "Give an https:// URL. Only a local one may be http://.")
        content = b""
        if self.key_file is not None:
            content = content_of("key_file", path_in("key_file", self.key_file, folder)).removeprefix(codecs.BOM_UTF8)
        return Issuer(
            name=self.issuer,
            audience=self.audience,
            roles=self.roles,
            key_content=content,
            jwks_url=self.jwks_url,
            max_lifetime_seconds=self.max_lifetime_seconds,
            claims=self.claims,
            scopes=self.scopes,
            attributes=attributes,
            has_tenants=has_tenants,
        )


def _is_trustworthy(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = Address(parts.hostname or "", 0).is_local
    return bool(parts.hostname) and (parts.scheme == "https" or (parts.scheme == "http" and is_local))
