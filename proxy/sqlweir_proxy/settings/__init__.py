"""The proxy's own settings, as opposed to the policy.

A `…Section` is what the file says. Its `resolve` checks it, and gives what the running proxy uses.
"""

from sqlweir_proxy.settings.issuer import Issuer, TokensSection
from sqlweir_proxy.settings.passwords import Account, Secret, Verifier
from sqlweir_proxy.settings.server import (
    LOCAL_HOST,
    MIN_SIGNING_KEY_BYTES,
    Network,
    Server,
    ServerSection,
    SharedState,
    may_use_plaintext,
)
from sqlweir_proxy.settings.source import Source, SourceSection
from sqlweir_proxy.settings.values import Address, SettingError

__all__ = [
    "LOCAL_HOST",
    "MIN_SIGNING_KEY_BYTES",
    "Account",
    "Address",
    "Issuer",
    "Network",
    "Secret",
    "Server",
    "ServerSection",
    "SettingError",
    "SharedState",
    "Source",
    "SourceSection",
    "TokensSection",
    "Verifier",
    "may_use_plaintext",
]
