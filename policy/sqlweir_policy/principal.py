"""Who is asking. It is fixed at login, and nothing that a client sends later changes it."""

import re

from msgspec import Struct

Tenant = str | int
Attribute = str | int | float | bool | tuple[str | int, ...]

_UUID = re.compile(r"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}")


class Principal(Struct, frozen=True, cache_hash=True):
    subject: str
    role: str
    tenants: tuple[Tenant, ...] = ()
    attributes: tuple[tuple[str, Attribute], ...] = ()
    purpose: str | None = None
    issuer: str | None = None  # of the token that vouches for all this; None for a user of the file


def tenant_name(tenant: Tenant) -> str:
    """The name under `[tenants]`. A UUID is one tenant in either letter case; any other text is exact."""
    name = str(tenant)
    return name.lower() if len(name) == 36 and _UUID.fullmatch(name) else name
