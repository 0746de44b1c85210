"""The condition by which a tenant column admits a caller's rows. It is exact, whatever the column's collation."""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from sqlweir_policy.catalog.model import ByColumn
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Tenant
from sqlweir_policy.sql.charsets import CODECS
from sqlweir_policy.sql.collations import form_in
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.types import Family, column_type

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")


def tenant_problem(owner: ByColumn, tenant: Tenant) -> str | None:
    """Why the tenant cannot be compared with the column. MySQL would convert it instead, and match the wrong rows."""
    column, family = owner.column, column_type(owner.column).family
    if isinstance(tenant, bool) or tenant == "":
        return "a tenant is an integer, or text that is not empty"
    if owner.format:
        if family not in (Family.TEXT, Family.BINARY):
            return f"{column.name} is {column.column_type}, which cannot hold a UUID"
        return None if _UUID.fullmatch(str(tenant)) else f"{column.name} holds UUIDs, and the tenant is not one"
    if family is Family.INTEGER or (family is Family.DECIMAL and not column.scale):
        return None if _INTEGER.fullmatch(str(tenant)) else f"{column.name} is {column.column_type}, so give an integer"
    if family not in (Family.TEXT, Family.BINARY):
        return f"{column.name} is {column.column_type}; a tenant column holds integers, text or UUIDs"
    if not isinstance(tenant, str):
        return f"{column.name} is {column.column_type}, so give the tenant in quotes"
    with suppress(UnicodeEncodeError):
        tenant.encode(CODECS.get(column.charset or "", "utf-8"))
        return None
    return f"{column.name} is in {column.charset}, which cannot hold the tenant's characters"


def stored_forms(owner: ByColumn, tenants: Sequence[Tenant]) -> list[int | str | bytes]:
    """Every value of the column that stands for one of the tenants."""
    if any(tenant_problem(owner, tenant) for tenant in tenants) or not tenants:
        raise Refusal(Reason.ACCESS, "Your login has no tenant that fits this table. Ask the operator to check it.")
    return list(dict.fromkeys(form for tenant in tenants for form in _forms(owner, tenant)))


def _forms(owner: ByColumn, tenant: Tenant) -> list[int | str | bytes]:
    family = column_type(owner.column).family
    if not owner.format and family is Family.BINARY:  # BINARY(n) pads what it stores
        width = owner.column.max_length if owner.column.data_type == "binary" else 0
        return [str(tenant).encode().ljust(width or 0, b"\0")]
    if not owner.format:
        return [tenant if family is Family.TEXT else int(tenant)]
    identifier = uuid.UUID(str(tenant))
    if family is Family.BINARY and owner.column.max_length not in (32, 36):
        plain = identifier.bytes
        return [plain[6:8] + plain[4:6] + plain[:4] + plain[8:] if owner.format == "uuid-swapped" else plain]
    lower = identifier.hex if owner.column.max_length == 32 else str(identifier)
    return [form.encode() if family is Family.BINARY else form for form in (lower, lower.upper())]


@lru_cache(maxsize=4096)
def tenant_tests(owner: ByColumn, column: str, tenants: tuple[Tenant, ...] | None, is_usable: bool) -> Sequence[str]:
    """Conjuncts over `column`, which is already SQL. `tenants` is None for a caller who sees every tenant.

    Only if the column `is_usable` by the caller can they set another constant against the tenant.
    """
    if tenants is None:
        return [] if owner.null_is_shared or not owner.column.nullable else [f"({column} IS NOT NULL)"]
    values = [constant(form).sql for form in stored_forms(owner, tenants)]
    membership = f"= {values[0]}" if len(values) == 1 else f"IN ({', '.join(values)})"
    tests = [f"({column} {membership})"]
    if collation := owner.column.collation:
        if is_usable and len(values) == 1:
            tests = [f"({column} = {values[0].join(form_in(collation))})"]
        # The first test finds the rows by index; this one drops those that only the collation calls equal.
        converted = f"CONVERT({column} USING utf8mb4)"
        folded = f"LOWER({converted})" if owner.format else converted
        tests.append(f"(({folded} COLLATE utf8mb4_0900_bin) {membership})")
    return [f"({test} OR ({column} IS NULL))" for test in tests] if owner.null_is_shared else tests
