"""Who is asking. It is fixed at login, and nothing that a client sends later changes it."""

from msgspec import Struct

Tenant = str | int
Attribute = str | int | float | bool | tuple[str | int, ...]


class Principal(Struct, frozen=True, cache_hash=True):
    subject: str
    role: str
    tenants: tuple[Tenant, ...] = ()
    attributes: tuple[tuple[str, Attribute], ...] = ()
    purpose: str | None = None
