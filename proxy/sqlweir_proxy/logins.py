"""Who may log in, from the file: its users with their passwords, and the issuer of tokens."""

from pathlib import Path

from sqlweir_policy.catalog.document import UserEntry
from sqlweir_policy.catalog.findings import Findings, quoted, suggestion
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import attributes_in_rules, principal_of
from sqlweir_proxy.files import Document, faults_under
from sqlweir_proxy.settings import Account, Issuer, Secret, SettingError, Verifier

_PASSWORD_KEYS = ("password_env", "password_file", "password_hash")


def read_accounts(document: Document, folder: Path, findings: Findings) -> dict[str, Account]:
    accounts = {}
    for name, user in document.users.items():
        key = ("users", name)
        given = [option for option in _PASSWORD_KEYS if getattr(user, option) is not None]
        if len(given) == 1:
            with faults_under(key, findings):
                accounts[name] = Account(principal_of(name, user), _verifier(user, given[0], folder))
                if oddity := Secret.locate(user.password_env, user.password_file, folder).oddity():
                    findings.warn((*key, given[0]), oddity)
        elif given or not findings.has_fault(key):
            findings.fault(key, f"Give exactly one of {', '.join(_PASSWORD_KEYS)}.")
    return accounts


def _verifier(user: UserEntry, option: str, folder: Path) -> Verifier:
    if user.password_hash is not None:
        return Verifier.parse(user.password_hash)
    password = Secret.locate(user.password_env, user.password_file, folder).read()
    if not password:
        raise SettingError(option, "The password is empty, and an empty password never logs in.")
    return Verifier.of(password)


def read_issuer(document: Document, catalog: Catalog, folder: Path, findings: Findings) -> Issuer | None:
    if (section := document.tokens) is None:
        return None
    from sqlweir_proxy.tokens import read_keys  # slow to import, and needed only with tokens

    for name in section.roles:
        if name not in catalog.roles:
            findings.fault(("tokens", "roles"), f"There is no role {quoted(name)}.{suggestion(name, catalog.roles)}")
        elif catalog.roles[name].all_tenants:
            findings.fault(("tokens", "roles"), f"{name} sees all tenants, which only a user of the file may.")
    with faults_under(("tokens",), findings):
        issuer = section.resolve(folder.absolute(), attributes_in_rules(document), document.tenancy != "none")
        if issuer.jwks_url is None:
            read_keys(issuer.key_content)
        return issuer
    return None
