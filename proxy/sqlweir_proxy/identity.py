"""From a login to a principal."""

import secrets
from collections.abc import Mapping

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import Account, Verifier
from sqlweir_proxy.wire import auth


class Accounts:
    def __init__(self, accounts: Mapping[str, Account]) -> None:
        self._accounts = accounts
        self._decoy = Verifier.of(secrets.token_bytes())

    def authenticate(self, user: str, plugin: bytes, proof: bytes, nonce: bytes) -> Principal:
        """An unknown user, a revoked one and a wrong password take the same steps, and get the same answer."""
        account = self._accounts.get(user)
        verifier = account.verifier if account else self._decoy
        double_hash = verifier.double_sha256 if plugin == auth.SHA2_PLUGIN else verifier.double_sha1
        # Some clients take the NUL that ends an auth switch for a part of its nonce.
        proofs = [auth.is_proof(plugin, proof, salt, double_hash) for salt in (nonce, nonce + b"\0")]
        return self._admit(user, bool(proof) and any(proofs))

    def check_password(self, user: str, password: bytes) -> Principal:
        account = self._accounts.get(user)
        verifier = account.verifier if account else self._decoy
        matches = secrets.compare_digest(Verifier.of(password).double_sha256, verifier.double_sha256)
        return self._admit(user, bool(password) and matches)

    def vouches_for(self, principal: Principal) -> bool:
        """Whether one who logged in earlier, perhaps before a restart, would still be given this principal."""
        account = self._accounts.get(principal.subject)
        return account is not None and not account.revoked and account.principal == principal

    def _admit(self, user: str, is_proven: bool) -> Principal:
        account = self._accounts.get(user)
        if account and is_proven and not account.revoked:
            return account.principal
        # An unknown name is not logged: it may be a password typed into the wrong field.
        log.info("refused a login of %s", user if account else "an unknown user")
        raise Refusal(Reason.ACCESS, "Access denied. Check the user name and the password, or ask the operator.")
