"""What the name of a table or column suggests. These are guesses, so each may only hide something, or warn."""

import re
from functools import lru_cache

import inflection

from sqlweir_policy.catalog.keys import INTEGERS, TIMES
from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema

SECRET = "looks like a secret"
PERSONAL = "looks personal"


def _pattern(anywhere: str, whole_words: str) -> re.Pattern[str]:
    """Matches names in snake case. Short words must stand alone: "pin" is no part of "shipping"."""
    return re.compile(rf"{'|'.join(anywhere.split())}|(?<![a-z])({'|'.join(whole_words.split())})s?(?![a-z])")


_SENSITIVE = {
    SECRET: _pattern(
        "passw passphrase passcode secret(?!ar) token credential encrypt crypted cipher digest signature cookie "
        "webhook authoriz session_?(id|data) "
        "(api|access|private|auth|license|licence|signing|session|ssh|stream|app|master)_?key "
        "(recovery|backup|reset|verification|confirmation|invite|invitation|activation|access|auth|security)_?"
        "(code|key|answer)",
        "pass pw pwd pin salt hash hashed otp totp mfa 2fa jwt oauth auth nonce dsn ^key cert certificate",
    ),
    "looks financial": _pattern(
        "salar payroll compensation income credit_?card card_?(number|num|no|holder) bank_?acc account_?(number|no$) "
        "routing_?n sort_?code credit_?score",
        "iban bic swift cvv cvc pan cc ccn wage bonus",
    ),
    PERSONAL: _pattern(
        "e_?mail phone mobile birth passport social_?sec national_?id nationality tax_?(id|number|no) driver.?_?licen "
        "address street post(al)?_?code zip_?code latitude longitude user_?agent gender ethnic religio diagnos medical "
        "disabilit biometric fingerprint maiden",
        "ssn sin nino tin dob fax tel cell addr zip ip lat lng lon sex race$",
    ),
    "may hold anything": _pattern("payload metadata settings preferences config object_changes", "raw headers params"),
}
_MARKED = re.compile(r"\b(pii|phi|sensitive|secret|confidential|private|encrypted|gdpr)\b", re.IGNORECASE)
_OPAQUE_TYPES = re.compile("blob|geom|point|polygon|linestring")
_PERSON_NAMES = re.compile(r"(first|last|full|given|family|sur|user|nick|display)_?name")
_PEOPLE = _pattern("address profile", "user person people customer contact member employee staff patient author")
_PRIVATE_TABLES = _pattern(
    "passw secret token credential oauth api_?key access_?key migration internal_metadata",
    "session vault ^key ^version audit audit_log identity identities",
)


@lru_cache(maxsize=1 << 16)
def words(name: str) -> tuple[str, ...]:
    """`GasStationID` and `gas_station_id` both give gas, station, id."""
    return tuple(re.findall(r"[^\W_]+", inflection.underscore(name)))


@lru_cache(maxsize=1 << 16)
def singular(word: str) -> str:
    return inflection.singularize(word)


def letters(name: str) -> str:
    return "".join(words(name))


def sensitivity(column: ColumnSchema) -> str | None:
    """Why a column had better stay hidden until a person has looked at it."""
    name = "_".join(words(column.name))
    if _MARKED.search(column.comment):
        return "its comment marks it"
    if _OPAQUE_TYPES.search(column.data_type):
        return f"a {column.data_type} may hold anything"
    if column.data_type in TIMES and name.endswith(("_at", "_on")) and not re.search("birth|born", name):
        return None  # when a password was changed is not the password
    if column.data_type in INTEGERS and re.search(r"(address|email|phone|race)_id$|_count$", name):
        return None
    return next((why for why, pattern in _SENSITIVE.items() if pattern.search(name)), None)


def looks_personal(table: TableSchema) -> bool:
    return bool(_PEOPLE.search("_".join(words(table.name)[-1:]))) or any(
        sensitivity(column) in (PERSONAL, SECRET) or _PERSON_NAMES.fullmatch("_".join(words(column.name)))
        for column in table.columns
    )


def looks_private(table: TableSchema) -> bool:
    """Logins, secrets, copies of other rows and a framework's own records are of no use to an analyst."""
    return bool(_PRIVATE_TABLES.search("_".join(words(table.name))) or _MARKED.search(table.comment))
