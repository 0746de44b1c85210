"""Whose access has been withdrawn, and how far word of it has got."""

import re
from collections.abc import Callable
from typing import Literal, Self

from msgspec import Struct

from sqlweir_policy.principal import Principal, Tenant

CONFIRM_SECONDS = 3  # how long a command waits for the running processes

_UUID = re.compile(r"[0-9A-Fa-f]{8}(-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}")


class Revocation(Struct, frozen=True, order=True, forbid_unknown_fields=True):
    kind: Literal["user", "tenant"]  # a user of the file and a token's subject are both users
    name: str

    @classmethod
    def of_tenant(cls, tenant: Tenant) -> Self:
        """Every spelling of a UUID that would find the tenant's rows is that tenant."""
        name = str(tenant)
        return cls("tenant", name.lower().replace("-", "") if _UUID.fullmatch(name) else name)


class Reach(Struct, frozen=True):
    """Of the running processes, how many have applied a change and how many have not said so."""

    confirmed: int
    silent: int


# Hears every change of the list. None means that it cannot be known now.
Listener = Callable[[frozenset[Revocation] | None], None]


def revocations_against(principal: Principal) -> list[Revocation]:
    return [Revocation("user", principal.subject), *map(Revocation.of_tenant, principal.tenants)]
