"""The session of one of the file's users, without a login or a running proxy."""

import sys
from pathlib import Path

from sqlweir_policy.catalog.findings import Findings, quoted, suggestion
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.session import Client, Session
from sqlweir_proxy.cli.common import CommandError
from sqlweir_proxy.cli.progress import progress
from sqlweir_proxy.cli.revoked import revoked_by_command
from sqlweir_proxy.config import Config, assemble
from sqlweir_proxy.files import read_document
from sqlweir_proxy.settings import SettingError
from sqlweir_proxy.state.revocations import Revocation, revocations_against
from sqlweir_proxy.wire.constants import UTF8MB4_COLLATION


def session_of(path: Path, name: str, database: str | None = None) -> tuple[Config, Session]:
    """The file, and a session of one of its users."""
    findings = Findings()
    document = read_document(path, findings)
    with progress(f"Checking {path} against the database"):
        config = assemble(document, path.parent, findings, accounts={})
    findings.raise_faults()
    for finding in findings:
        print(finding, file=sys.stderr)  # drift is often why a table or column is unknown
    if (user := document.users.get(name)) is None:
        raise CommandError(f"There is no user {quoted(name)}.{suggestion(name, document.users)}")
    principal = principal_of(name, user)
    _refuse_if_revoked(principal, config)
    return config, _session(principal, config.catalog, database)


def _refuse_if_revoked(principal: Principal, config: Config) -> None:
    by_command: frozenset[Revocation] = frozenset()
    try:
        by_command = revoked_by_command(config.server)
    except SettingError as error:
        print(f"Cannot tell whether `sqlweir user revoke` has barred this user. {error.problem}", file=sys.stderr)
    for each in revocations_against(principal):
        if each in config.roster.revoked or each in by_command:
            where = "in the file" if each in config.roster.revoked else "until `sqlweir user restore`"
            raise Refusal(Reason.ACCESS, f"The {each.kind} {each.name} is revoked {where}.")


def _session(principal: Principal, catalog: Catalog, database: str | None) -> Session:
    source, schema = next(iter(catalog.schemas.items()))
    session = Session(principal, schema, Client(0, "localhost", UTF8MB4_COLLATION), catalog.budget(principal, source))
    view = catalog.view(principal.role)
    if database or len(view.databases) == 1:
        session.use(database or view.databases[0], view)
    return session
