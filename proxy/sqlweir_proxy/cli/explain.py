"""Show why a statement is allowed or refused for a user: each column's use, the final SQL and the plan.

The statement is reviewed and planned as the proxy would, but not run or audited. What this prints can describe
other tenants, so it is for operators only. The exit status is 1 if the statement is refused.

example:
  sqlweir explain --user ana "SELECT status, COUNT(*) FROM orders GROUP BY status"
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from sqlweir_policy.catalog.findings import Findings, quoted, suggestion
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.plan.admit import Admission, Verdict
from sqlweir_policy.principal import Principal
from sqlweir_policy.session import CallQuery, Client, Explain, Session, SpecCall
from sqlweir_proxy import worker
from sqlweir_proxy.cli.main import CommandError, add_config_argument
from sqlweir_proxy.cli.progress import progress
from sqlweir_proxy.cli.revoked import revoked_by_command
from sqlweir_proxy.config import Config, assemble
from sqlweir_proxy.files import decoded, read_document
from sqlweir_proxy.settings import SettingError
from sqlweir_proxy.state.revocations import Revocation, revocations_against

UTF8MB4_0900_AI_CI = 255


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sql", metavar="SQL", help="a statement or a spec's JSON, or - to read it from standard input")
    add_config_argument(parser)
    parser.add_argument("--user", required=True, metavar="NAME", help="a user of the file; no password is needed")
    parser.add_argument("--database", metavar="NAME", help="the default database; by default the user's only one")


def run(arguments: argparse.Namespace) -> int:
    text = _standard_input() if arguments.sql == "-" else arguments.sql
    try:
        config, session = session_of(arguments.config, arguments.user, arguments.database)
        command, spec = session.command(text), text if text.lstrip().startswith("{") else None
        if command and isinstance(command.statement, CallQuery):
            call = session.execute(command, config.catalog.view(session.principal.role))
            assert isinstance(call, SpecCall) and isinstance(call.spec, str)
            spec = call.spec
        elif command and isinstance(command.statement, Explain):
            text = command.statement.text
        elif command:
            _show([("verdict", "no query: the proxy answers this itself, and nothing reaches the database")])
            return 0
        query, admission = worker.explain(config, session, text, spec)
    except Refusal as refusal:
        _show([("verdict", "refused"), ("why", str(refusal))])
        if refusal.reason in (Reason.UNKNOWN_TABLE, Reason.UNKNOWN_COLUMN):
            _show([("note", f"For {arguments.user}, only what {arguments.config} lists under their role exists.")])
        return 1
    _show(list(_facts(query, admission)))
    return int(admission.verdict is not Verdict.ALLOW)


def _standard_input() -> str:
    try:
        return decoded(sys.stdin.buffer.read())
    except UnicodeDecodeError:
        raise CommandError("The statement is not UTF-8. Save it as UTF-8.") from None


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
    session = Session(principal, schema, Client(0, "localhost", UTF8MB4_0900_AI_CI), catalog.budget(principal, source))
    view = catalog.view(principal.role)
    if database or len(view.databases) == 1:
        session.use(database or view.databases[0], view)
    return session


def _facts(query: CheckedQuery, admission: Admission) -> Iterator[tuple[str, str]]:
    shape = query.shape
    if admission.verdict is not Verdict.ALLOW:
        yield from [("verdict", "refused"), ("why", str(admission.refusal))]
    elif admission.probe:
        yield "verdict", f"allowed, if it ends within probe_ms = {query.budget.probe_ms}"
    else:
        yield "verdict", "allowed"
    yield from (("use", f"{column}: {', '.join(uses)}") for column, uses in shape.uses.items())
    yield from (("join", join) for join in shape.joins)
    yield from (("notice", notice) for notice in shape.notices)
    yield from [("plan", admission.summary), ("final SQL", query.sql), ("fingerprint", shape.fingerprint)]


def _show(facts: list[tuple[str, str]]) -> None:
    for label, text in facts:
        print(f"{label + ':':<13}{text}")
