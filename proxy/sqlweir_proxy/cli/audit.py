"""Check the audit log's chain, or sum the log up. Neither needs the database or a running proxy.

Without LOG, they read the log that the file names, and its rotated files beside it.

example:
  sqlweir audit verify
  sqlweir audit report --since 7d
"""

import argparse
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from sqlweir_policy.catalog.findings import Findings
from sqlweir_proxy import keys
from sqlweir_proxy.audit.chain import Position
from sqlweir_proxy.audit.head import head_path, read_head
from sqlweir_proxy.audit.reading import UnreadableLog, files_of, in_order, lines_of, unmoved
from sqlweir_proxy.audit.report import Report, Section
from sqlweir_proxy.audit.verify import Remark, Verification
from sqlweir_proxy.cli.common import CommandError, add_action, counted
from sqlweir_proxy.cli.progress import progress
from sqlweir_proxy.files import read_document, server_of
from sqlweir_proxy.settings import Server, SettingError

_MOST_REMARKS = 50  # of each kind
_MOST_KEY_BYTES = 1 << 16
_UNITS = {"m": "minutes", "h": "hours", "d": "days"}
_HEAD_READS = 3  # a running proxy may be rewriting it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    verify = add_action(
        actions, "verify", "exit 0 only if the chain is whole, or say where it breaks", "sqlweir audit verify"
    )
    report = add_action(
        actions, "report", "sum up refusals, costly queries and suspect aggregates", "sqlweir audit report --since 7d"
    )
    for action, act in ((verify, _verify), (report, _report)):
        action.set_defaults(act=act)
        action.add_argument("logs", nargs="*", type=Path, metavar="LOG", help="other files, or - for standard input")
    verify.add_argument(
        "--key-file",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a signing key to use in place of the file's; repeat it for former keys",
    )
    verify.add_argument(
        "--includes",
        action="append",
        default=[],
        type=_positive,
        metavar="N",
        help="fail unless the record with this number is there; may be repeated",
    )
    verify.add_argument("--excerpt", action="store_true", help="let it begin anywhere, as a collector's export does")
    report.add_argument("--since", type=_moment, metavar="WHEN", help="such as 90m, 24h, 7d or 2027-01-31 (in UTC)")
    report.add_argument("--top", type=_positive, default=10, metavar="N", help="rows in a ranking; default: 10")
    report.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    try:
        status: int = arguments.act(arguments)
    except UnreadableLog as error:
        raise CommandError(str(error)) from None
    except SettingError as error:
        raise CommandError(f"server.{error}") from None
    return status


def _verify(arguments: argparse.Namespace) -> int:
    signing_keys = [key for path in arguments.key_file for key in _read_keys(path)]
    signing_keys = signing_keys or [keys.existing_signing_key(_server(arguments.config))]
    head, remarks = (None, []) if arguments.logs else _head(_server(arguments.config), signing_keys)
    files = _files(arguments)  # after the head, which is then never ahead of them
    verification = Verification(signing_keys, head, excerpt=arguments.excerpt, wanted=arguments.includes)
    told: Counter[str] = Counter()
    with progress("Verifying", lambda: f": {counted(verification.records, 'record')}"):
        for remark in itertools.chain(verification.follow(unmoved(files)), remarks):
            kind = "break" if remark.is_break else "note"
            told[kind] += 1
            if told[kind] <= _MOST_REMARKS:
                print(f"{remark.where}: {kind}: {remark.text}")
    size = f"{counted(verification.records, 'record')} in {counted(len(files), 'file')}"
    if breaks := told["break"]:
        shown = f", of which the first {_MOST_REMARKS} are shown" if breaks > _MOST_REMARKS else ""
        print(f"The chain is broken: {counted(breaks, 'break')}{shown}. Genuine: {size}.")
        return 1
    if not verification.records:
        raise CommandError("There is no audit record to verify.")
    for name, chain in verification.chains.items():
        end = ", where a process stopped" if chain.has_stopped else ""
        print(f"chain {name.decode()}: records {chain.first} to {chain.last.seq}{end}")
    print(f"The chain is whole: {size}.{'' if head else ' Without its head, a cut-off end does not show.'}")
    return 0


def _read_keys(path: Path) -> set[bytes]:
    """The final line break is part of the key if the proxy got this file as a variable, as from a Secret."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_KEY_BYTES)
        return {content, content.strip()}
    except OSError as error:
        raise CommandError(f"Cannot read the key {path}: {error.strerror}.") from None


def _head(server: Server, signing_keys: list[bytes]) -> tuple[Position | None, list[Remark]]:
    path = head_path(server.state, server.audit)
    try:
        with path.open("rb") as file:
            for key in signing_keys * _HEAD_READS:
                if head := read_head(file.fileno(), key):
                    return head.position, []
        problem = "it is damaged, or sealed with another key"
    except OSError as error:
        problem = error.strerror or "it cannot be read"
    advice = "Name the files to verify them without it."
    return None, [Remark(str(path), f"Without this head, a cut-off end would not show: {problem}. {advice}")]


def _report(arguments: argparse.Namespace) -> int:
    report = Report(arguments.since, arguments.top)
    with progress("Reading", lambda: f": {counted(report.statements, 'statement')}"):
        for path in unmoved(_files(arguments)):
            for line in lines_of(path):
                report.add(line)
    if report.unreadable and not report.statements:
        raise CommandError(
            f"No statement was found, and {counted(report.unreadable, 'line')} could not be read as records."
        )
    if arguments.json:
        totals = {"statements": report.statements, "period": report.period, "unreadable_lines": report.unreadable}
        print(msgspec.json.encode(totals | {section.name: section.rows for section in report.sections()}).decode())
        return 0
    period = f" from {_cell(report.period[0])} to {_cell(report.period[1])} UTC" if report.period else ""
    print(f"{counted(report.statements, 'statement')}{period}.")
    if report.unreadable:
        print(f"Skipped, as not audit records: {counted(report.unreadable, 'line')}.")
    for section in report.sections():
        print(f"\n{section.title}", *_table(section), sep="\n  ")
    return 0


def _table(section: Section) -> Iterator[str]:
    if not section.rows:
        yield "none"
        return
    names = list(section.rows[0])
    lines = [[name.replace("_", " ") for name in names], *([*map(_cell, row.values())] for row in section.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [">" if isinstance(value, int | float | None) else "<" for value in section.rows[0].values()]
    for line in lines:
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True)).rstrip()
    if section.left_out:
        yield f"and {section.left_out:,} more"


def _cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.1f}"
        case datetime():
            return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        case tuple():
            return ", ".join(map(_cell, value))
        case dict():
            return ", ".join(f"{_cell(key)} {count:,}" for key, count in value.items())
    return str(value) if str(value).isprintable() else ascii(value)  # a token's subject may hold terminal codes


def _files(arguments: argparse.Namespace) -> list[Path]:
    if arguments.logs:
        return in_order(arguments.logs)
    log = _server(arguments.config).audit
    if log is None:
        raise CommandError("The audit log goes to standard output. Name the files that it was collected in.")
    return files_of(log)


def _server(path: Path) -> Server:
    findings = Findings()
    return server_of(read_document(path, findings), path, findings)


def _moment(text: str) -> datetime:
    with suppress(ValueError, OverflowError):
        if ago := re.fullmatch("([0-9]+)([mhd])", text):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise argparse.ArgumentTypeError("write it like 90m, 24h, 7d, 2027-01-31 or 2027-01-31T09:00+01:00")


def _positive(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)
