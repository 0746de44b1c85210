"""Show why a statement is allowed or refused for a user: each column's use, the final SQL and the plan.

The statement is reviewed and planned as the proxy would, but not run or audited. What this prints can describe
other tenants, so it is for operators only. The exit status is 1 if the statement is refused.

example:
  sqlweir explain --user ana "SELECT status, COUNT(*) FROM orders GROUP BY status"
"""

import argparse
import sys
from collections.abc import Iterator

from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.plan.admit import Admission, Verdict
from sqlweir_policy.session import CallQuery, Explain, SpecCall
from sqlweir_proxy.cli.common import CommandError, add_config_argument
from sqlweir_proxy.cli.dry_run import dry_run
from sqlweir_proxy.cli.sessions import session_of
from sqlweir_proxy.files import decoded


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
        query, admission = dry_run(config, session, text, spec)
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
