"""Validate the file against the live database, and list every fault with its key and its fix.

The exit status is 1 for a fault, or for drift that has hidden a table. Warnings alone give 0.

examples:
  sqlweir check
  sqlweir check --data
  sqlweir check -c new.toml --against sqlweir.toml --audit audit.jsonl
"""

import argparse
from collections import Counter
from functools import cache, partial
from pathlib import Path

import pymysql

from sqlweir_policy.authoring.advice import advise, some
from sqlweir_policy.authoring.census import Count, counts
from sqlweir_policy.authoring.changes import exposures
from sqlweir_policy.authoring.replay import Replay
from sqlweir_policy.catalog.findings import Finding, Findings, Level, PolicyError
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_proxy import keys
from sqlweir_proxy.audit.reading import UnreadableLog, lines_of
from sqlweir_proxy.cli.common import CommandError, add_config_argument, counted
from sqlweir_proxy.cli.progress import progress
from sqlweir_proxy.config import Config, assemble, catalog_of
from sqlweir_proxy.files import Document, included_files, read_document
from sqlweir_proxy.gateway.copies import unfit_tables
from sqlweir_proxy.logins import read_accounts
from sqlweir_proxy.schemas import SCHEMA_TIMEOUT_SECONDS, connected
from sqlweir_proxy.settings import Server, SettingError, Source
from sqlweir_proxy.upstream.introspect import read_tables
from sqlweir_proxy.upstream.lag import LAG_SESSION, seconds_behind

COUNT_SECONDS = SCHEMA_TIMEOUT_SECONDS // 2  # MySQL must stop a count before the connection gives up on it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument(
        "--data",
        action="store_true",
        help=f"count orphans and references that cross tenants; each count may scan a table for {COUNT_SECONDS} s",
    )
    parser.add_argument("--against", type=Path, metavar="OLD", help="list what the file shows that OLD did not")
    parser.add_argument("--audit", type=Path, metavar="LOG", help="list the recorded statements that it would refuse")


def run(arguments: argparse.Namespace) -> int:
    path, findings = arguments.config, Findings()
    try:
        document = read_document(path, findings)
        with progress(f"Checking {path} against the database"):
            config = assemble(document, path.parent, findings, accounts=read_accounts(document, path.parent, findings))
            advise(document, config.catalog, findings)
            _check_certificate(config.server, findings)
            findings.raise_faults()
            _check_copies(config, findings)
            _check_lags(config, findings)
        if arguments.data:
            _count(config, findings)
    except PolicyError as error:
        return _report(path, list(error.findings), None)
    status = _report(path, list(findings), _size(document, config.catalog))
    if arguments.against:
        _compare(arguments.against, path, document, config.catalog)
    if arguments.audit:
        _replay(arguments.audit, Replay(document, config.catalog))
    return status


def _size(document: Document, catalog: Catalog) -> str:
    sizes = {"table": catalog.tables, "role": catalog.roles, "user": document.users}
    sizes |= {"dataset": catalog.datasets} if catalog.datasets else {}
    return ", ".join(counted(len(items), noun) for noun, items in sizes.items())


def _report(path: Path, findings: list[Finding], size: str | None) -> int:
    for finding in sorted(findings, key=lambda finding: list(Level).index(finding.level)):
        print(finding)
    levels = Counter(finding.level for finding in findings)
    faults, warnings = levels.total() - levels[Level.WARNING], counted(levels[Level.WARNING], "warning")
    print(
        f"{path} has {counted(faults, 'fault')} and {warnings}." if faults else f"{path} is valid: {size}, {warnings}."
    )
    if any("account may read" in finding.problem for finding in findings):
        print(f"If a grant is missing, `sqlweir init ADMIN_URL -c {path} --update` prints the grants that it needs.")
    if any("refused the user" in finding.problem for finding in findings):
        print(f"If the account has not been made, `sqlweir init ADMIN_URL -c {path} --update` prints the SQL for it.")
    return int(faults > 0)


def _check_certificate(server: Server, findings: Findings) -> None:
    try:
        if server.tls_cert:  # one that is generated is for the proxy to make
            keys.tls_context(server)
    except SettingError as error:
        findings.fault(("server", error.key), error.problem)


def _check_copies(config: Config, findings: Findings) -> None:
    for model, copies in config.catalog.placement.copies.items():
        for tenant, place in copies.listed.items():
            with connected(config.sources[place.source], findings) as connection:
                found = read_tables(connection, [place.database])
            for table, problem in unfit_tables(config.catalog, model, place.database, found).items():
                findings.drift(("tenants", tenant), f"{table} cannot be read in {place.database}: {problem}.")


def _check_lags(config: Config, findings: Findings) -> None:
    tables, datasets = config.document.tables.values(), config.document.datasets.values()
    is_declared = any(each.freshness_seconds for each in tables) or any(each.freshness_seconds for each in datasets)
    for source in config.sources.values():
        if source.lag_query or is_declared:
            with connected(source, findings) as connection, connection.cursor() as cursor:
                _check_lag(cursor, source, findings)


def _check_lag(cursor: pymysql.cursors.Cursor, source: Source, findings: Findings) -> None:
    key = ("sources", source.name, "lag_query")
    try:
        cursor.execute(LAG_SESSION.decode())
        cursor.execute(source.lag_query or "SELECT @@read_only")
        if source.lag_query:
            seconds_behind(cursor.fetchall())
        elif cursor.fetchall()[0][0]:
            findings.warn(
                key, "The server is read-only. If it is a replica, set this, or freshness leaves out its lag."
            )
    except SettingError as error:
        findings.fault(key, error.problem)
    except pymysql.MySQLError as error:
        findings.fault(key, f"It failed: {error.args[-1]}")


def _count(config: Config, findings: Findings) -> None:
    wanted = list(counts(config.catalog))
    for name, source in config.sources.items():
        with connected(source, findings) as connection, connection.cursor() as cursor:
            # Row rules are written for MySQL's default quoting, whatever the server's own mode is.
            cursor.execute(
                f"SET transaction_read_only = ON, sql_mode = '', max_execution_time = {COUNT_SECONDS * 1000}"
            )
            outcome_of = cache(partial(_run_count, cursor))  # the views of one table share a scan of it
            for number, count in enumerate(wanted, 1):
                if count.source == name:
                    with progress(f"Count {number} of {len(wanted)}: {count.what}"):
                        _tell_count(count, outcome_of(count.sql), findings)


def _run_count(cursor: pymysql.cursors.Cursor, sql: str) -> int | pymysql.MySQLError:
    try:
        cursor.execute(sql)
    except pymysql.MySQLError as error:
        if not cursor.connection.open:
            raise
        return error
    return int(cursor.fetchall()[0][0] or 0)


def _tell_count(count: Count, outcome: int | pymysql.MySQLError, findings: Findings) -> None:
    if isinstance(outcome, pymysql.MySQLError):
        findings.warn(count.key, f"Could not count {count.what}: {outcome.args[-1]} {count.if_failed}".rstrip())
    elif outcome:
        findings.warn(count.key, f"{count.what[0].upper()}{count.what[1:]}: {outcome:,}. {count.effect}")


def _compare(old_path: Path, path: Path, document: Document, catalog: Catalog) -> None:
    old_findings = Findings()
    old = read_document(old_path, old_findings)
    # The old file only has to say what it showed. Whatever of it no longer loads counts as not shown.
    found = exposures(old, catalog_of(old, catalog.schemas, old_findings), document, catalog)
    if document.tokens and (let_in := list(document.tokens.exposures(old.tokens))):
        found["tokens"] = let_in
    print(f"\nNewly exposed since {old_path}:" if found else f"\nNothing is newly exposed since {old_path}.")
    for heading, lines in found.items():
        print(f"  {heading}", *(f"    {line}" for line in lines), sep="\n")
    if old_findings.has_fault():
        print(f"{old_path} has faults of its own, so this may be incomplete. `sqlweir check -c {old_path}` lists them.")
    old_parts, parts = (
        {file.resolve() for file in included_files(main, each.include, Findings())}
        for main, each in ((old_path, old), (path, document))
    )
    if common := old_parts & parts:
        print(
            f"Both include {some(map(str, common))}, where a change cannot show. Compare with a copy of the old folder."
        )


def _replay(log: Path, replay: Replay) -> None:
    try:
        with progress(f"Reading {log}", lambda: f": {counted(replay.records, 'record')}"):
            for line in lines_of(log):
                replay.add(line)
    except UnreadableLog as error:
        raise CommandError(str(error)) from None
    if replay.unreadable and not replay.records:
        raise CommandError(f"{log} holds no audit record. Name the file that [server] audit names.")
    refused = sum(refusal.count for refusals in replay.refused.values() for refusal in refusals.values())
    print(f"\n{refused:,} of {replay.allowed:,} allowed reads in {log} would now be refused.")
    for subject, refusals in sorted(replay.refused.items()):
        print(f"  user {subject}")
        for fingerprint, refusal in sorted(refusals.items(), key=lambda item: -item[1].count):
            print(f"    {refusal.count:,} x {fingerprint} (last trace {refusal.trace_id}): {refusal.why}")
    if replay.unreadable:
        print(f"Skipped, as not audit records: {counted(replay.unreadable, 'line')}.")
