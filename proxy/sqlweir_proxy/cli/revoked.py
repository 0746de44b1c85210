"""What `sqlweir user revoke` has withdrawn, as other commands need to know it."""

import trio

from sqlweir_proxy.settings import Server
from sqlweir_proxy.state import fleet
from sqlweir_proxy.state.folder import RevocationFile
from sqlweir_proxy.state.revocations import Revocation


def revoked_by_command(server: Server) -> frozenset[Revocation]:
    """A store that cannot be read is a `SettingError`."""
    return trio.run(fleet.revoked, server.valkey) if server.valkey else RevocationFile(server.state).revoked()
