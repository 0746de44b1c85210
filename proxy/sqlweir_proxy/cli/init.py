"""Write a commented starter file from a live schema, and print the SQL for the least-privilege account.

Only the schema is read, never a row. Whatever is in doubt stays hidden, as a comment that lists the choices.
The SQL goes to standard output and all else to standard error.

examples:
  sqlweir init mysql://admin@127.0.0.1:3306/shop --user ana=42 > account.sql
  sqlweir init mysql://admin@127.0.0.1:3306/shop --update
"""

import argparse
import json
import os
import re
import secrets
import shutil
import stat
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import structs

from sqlweir_policy.authoring import starter
from sqlweir_policy.authoring.advice import some
from sqlweir_policy.authoring.grants import grant_statements
from sqlweir_policy.authoring.propose import Proposal, Proposer, tenant_candidates
from sqlweir_policy.authoring.starter import ROLE, comment, value_text
from sqlweir_policy.catalog import keys
from sqlweir_policy.catalog.decode import decode
from sqlweir_policy.catalog.findings import Findings, quoted, spell, suggestion
from sqlweir_policy.catalog.model import ByColumn
from sqlweir_policy.catalog.names import Names
from sqlweir_policy.catalog.schema import Schema, fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_proxy.cli.main import CommandError, add_config_argument, counted
from sqlweir_proxy.cli.survey import Login, Survey, add_login_arguments, survey
from sqlweir_proxy.config import catalog_of, resolve_sources
from sqlweir_proxy.files import Document, included_files, parse, read_document, read_text
from sqlweir_proxy.schemas import databases_of
from sqlweir_proxy.settings import SettingError, Source

ACCOUNT = "sqlweir"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_login_arguments(parser)
    add_config_argument(parser)
    parser.add_argument(
        "--update",
        action="store_true",
        help="note new tables and columns in the file, hidden, and print the grants that it now needs",
    )
    tenancy = parser.add_mutually_exclusive_group()
    tenancy.add_argument("--tenant-column", metavar="NAME", help="by default, found by its name, such as account_id")
    tenancy.add_argument("--no-tenants", action="store_true", help="every user may see every row")
    parser.add_argument(
        "--user",
        action="append",
        default=[],
        metavar="NAME=TENANT",
        help="add a user, with a generated password in NAME.password; with --no-tenants, give only NAME",
    )


def run(arguments: argparse.Namespace) -> int:
    (_update if arguments.update else _create)(arguments, arguments.config, Login.of(arguments))
    return 0


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from None


def _create(arguments: argparse.Namespace, path: Path, login: Login) -> None:
    if path.exists():
        raise CommandError(f"{path} exists. Add what is new to it with --update, or name another file with -c.")
    users = dict(_parse_user(text, arguments.no_tenants) for text in arguments.user)
    if len(users) < len(arguments.user):
        raise CommandError("Give each --user once. For several tenants, list them in the file: tenant = [1, 2].")
    found = survey(login, login.databases)
    tenant, tenancy = _choose_tenant(arguments, found.schema)
    proposer = Proposer(found.tables, tenant, tenanted=not arguments.no_tenants, listed={})
    proposals = proposer.proposals()
    passwords = {f"{name}.password": _password_in(path.parent / f"{name}.password") for name in users}
    source, account_sql, account = _source(login, found, path, passwords)
    text = "\n".join(
        [
            _header(tenancy, source, no_tenants=arguments.no_tenants),
            _users(users, proposals, no_tenants=arguments.no_tenants),
            starter.tables_text(proposals, proposer.references),
        ]
    )
    findings = Findings()
    catalog = catalog_of(decode(parse(text, path), Document, findings), {"main": found.schema}, findings)
    findings.raise_faults()
    with _writing(path):
        for name, password in passwords.items():
            _write_secret(path.parent / name, password)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    _tell(*_summary(path, tenancy, proposals, users, found, no_tenants=arguments.no_tenants))
    _print_sql(account_sql, *grant_statements(catalog, "main", account))


def _parse_user(text: str, no_tenants: bool) -> tuple[str, str]:
    name, _, tenant = text.partition("=")
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise CommandError(f"--user {text}: use letters, digits and _ . @ - for the name.")
    if bool(tenant) == no_tenants or not tenant.isprintable():
        raise CommandError(f"--user {text}: write it as {name if no_tenants else f'{name}=TENANT'}.")
    return name, tenant


def _choose_tenant(arguments: argparse.Namespace, schema: Schema) -> tuple[str | None, str]:
    """The tenant column, and a sentence about it."""
    if arguments.no_tenants:
        return None, "There are no tenants: every user sees every row."
    if chosen := arguments.tenant_column:
        names = {column.name for table in schema.tables.values() for column in table.columns}
        if fold(chosen) not in map(fold, names):
            raise CommandError(f"No table has a column {quoted(chosen)}.{suggestion(chosen, names)}")
        return chosen, f"The tenant is {chosen}."
    again = "delete the file and run init again with --tenant-column NAME"
    match tenant_candidates(schema.tables.values()):
        case [first, *others]:
            rivals = f" (it could be {some(others)})" if others else ""
            return first, f"The tenant is taken to be {first}. If it is not{rivals}, {again}."
        case _:
            return None, f"No tenant column was found. To name one, {again}; if there is none, with --no-tenants."


def _source(login: Login, found: Survey, path: Path, passwords: dict[str, str]) -> tuple[dict[str, str], str, str]:
    """The keys of `[sources.main]`, the SQL that makes the proxy's account, and that account. Adds to `passwords`."""
    secret = f"{path.stem}.db-password"
    known = (path.parent / secret).exists() and not found.is_fit  # an earlier run may have made the account
    user = ACCOUNT if known else found.unused_name(ACCOUNT)
    if found.is_fit:
        section, password = login.source_keys(login.user, path.parent), None
        if login.typed_password:
            section["password_file"], passwords[secret] = secret, login.typed_password
    else:
        password = passwords[secret] = _password_in(path.parent / secret)
        section = login.source_keys(user, path.parent, with_password=False) | {"password_file": secret}
    return section, found.create_user(user, password), found.account(user)


def _password_in(file: Path) -> str:
    # The ending satisfies servers that demand each class of character.
    return read_text(file).rstrip("\r\n") if file.exists() else f"{secrets.token_urlsafe(24)}-Zz9"


def _write_secret(file: Path, password: str) -> None:
    if not file.exists():
        with open(file, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as opened:
            opened.write(f"{password}\n")
    elif _password_in(file) != password:
        raise CommandError(f"{file} holds another password. Move it away, or name another file with -c.")


def _header(tenancy: str, source: dict[str, str], *, no_tenants: bool) -> str:
    lines = [
        "# Proposed by `sqlweir init` from names and keys alone. Read it before you serve it.",
        "# A table or column that is not listed does not exist for callers. `sqlweir check` validates each edit.",
        comment(tenancy),
        *['tenancy = "none"'] * no_tenants,
        "",
        "[server]",
        'listen = "127.0.0.1:6033"',
        "",
        "[sources.main]",
        *(f"{key} = {quoted(value)}" for key, value in source.items()),
        "",
        f"[roles.{ROLE}]",
        'joins = "declared"  # along foreign keys and the [[joins]] below, which names suggested; or "any"',
    ]
    return "\n".join(lines) + "\n"


def _users(users: dict[str, str], proposals: list[Proposal], *, no_tenants: bool) -> str:
    columns = (c for p in proposals for c in p.table.columns if p.entry and c.name == p.entry.tenant)
    integers = any(column.data_type in keys.INTEGERS for column in columns)
    blocks = []
    for name, tenant in (users or {"ana": "1" if integers else "acme"}).items():
        value = int(tenant) if integers and re.fullmatch("-?[0-9]{1,20}", tenant) else tenant
        lines = [f"[{spell(('users', name))}]", f"role = {quoted(ROLE)}"]
        lines += [f"tenant = {value_text(value)}"] * (not no_tenants) + [f'password_file = "{name}.password"']
        blocks.append("".join(f"{line}\n" if users else f"# {line}\n" for line in lines))
    return "\n".join(blocks)


def _summary(
    path: Path, tenancy: str, proposals: list[Proposal], users: dict[str, str], found: Survey, *, no_tenants: bool
) -> list[str]:
    hidden = [proposal.table.name for proposal in proposals if not proposal.entry]
    option = "" if path == Path("sqlweir.toml") else f" -c {path}"
    steps = [
        "The file uses your account, which can only read. The printed SQL makes a narrower one, if you want it."
        if found.is_fit
        else "Run the printed SQL as an administrator. It makes the account that the file uses.",
        f"Read {path}. If you show more tables or columns, run init again with --update for their grants.",
        *[f"sqlweir user add NAME{'' if no_tenants else ' --tenant TENANT'}{option}"] * (not users),
        f"sqlweir check{option} && sqlweir serve{option}",
    ]
    return [
        f"Wrote {path}: {counted(len(proposals) - len(hidden), 'table')} shown, {len(hidden)} hidden"
        + (f" ({some(hidden)})." if hidden else "."),
        tenancy,
        *(f"The password of {name} is in {path.parent / f'{name}.password'}." for name in users),
        "Next:",
        *(f"  {number}. {step}" for number, step in enumerate(steps, 1)),
    ]


def _update(arguments: argparse.Namespace, path: Path, login: Login) -> None:
    if arguments.user or arguments.no_tenants:
        raise CommandError("--update only adds comments. Edit the file to add users or change its tenancy.")
    findings = Findings()
    document = read_document(path, findings)
    sources = resolve_sources(document, path.parent, findings)
    found = survey(login, login.databases or databases_of(document.tables), also=databases_of(document.tables))
    matching = [each for each in sources.values() if len(sources) == 1 or each.address == found.address]
    if len(matching) != 1:
        raise CommandError(f"The file has several sources. Give the address of just one: {', '.join(sources)}.")
    source = matching[0]
    schemas = {name: found.schema if name == source.name else Schema({}, {}) for name in sources}
    catalog = catalog_of(document, schemas, findings)
    findings.raise_faults()
    tenant = arguments.tenant_column or _usual_tenant_column(catalog) or _choose_tenant(arguments, found.schema)[0]
    change = _additions(path, document, schemas, found, tenant, source.name if len(sources) > 1 else None)
    if change.tables or change.columns:
        _replace(path, change.text)
        added = f"{counted(len(change.tables), 'table')} and {counted(len(change.columns), 'column')}"
        _tell(f"Noted {added} in {path}, hidden: {some(change.tables + change.columns, 10)}.")
    else:
        _tell(f"The database has no table or column that is new to {path}.")
    _tell("Run the printed SQL as an administrator. It grants what the file needs.")
    grants = grant_statements(catalog, source.name, found.account(source.user))
    _print_sql(found.create_user(source.user, _known_password(source)), *grants)


def _known_password(source: Source) -> str | None:
    with suppress(SettingError, UnicodeDecodeError):
        return source.password.read().decode() or None
    return None


def _usual_tenant_column(catalog: Catalog) -> str | None:
    owners = (table.owner for table in catalog.tables.values())
    names = Counter(owner.column.name for owner in owners if isinstance(owner, ByColumn))
    return next((name for name, _ in names.most_common() if fold(name) not in ("id", "uuid")), None)


def _additions(
    path: Path, document: Document, schemas: dict[str, Schema], found: Survey, tenant: str | None, source: str | None
) -> starter.Update:
    listed = Names(document.tables, schemas, Findings()).listed.values()
    entries = {each.id: each.entry for each in listed}
    proposer = Proposer(found.tables, tenant, tenanted=document.tenancy is None, listed=entries)
    proposals = [
        structs.replace(each, entry=None, choices=tuple(structs.replace(choice, source=source) for choice in choices))
        for each in proposer.proposals()
        for choices in [(each.entry,) if each.entry else each.choices]
    ]
    others = map(read_text, included_files(path, document.include, Findings()))
    tables = {str(each.key[1]): each.schema for each in listed}
    return starter.update(read_text(path), others, document, tables, proposals, proposer.references)


def _replace(path: Path, text: str) -> None:
    """In the file's own encoding, and in one step, so that a failure loses nothing."""
    target = path.resolve()
    with _writing(path), tempfile.TemporaryDirectory(dir=target.parent) as folder:
        fresh = Path(folder, target.name)
        fresh.write_bytes(text.encode(json.detect_encoding(target.read_bytes())))
        status = target.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):  # the proxy may read it as either
            with suppress(PermissionError):
                os.chown(fresh, owner, group)
        shutil.copymode(target, fresh)
        fresh.replace(target)


def _print_sql(*statements: str) -> None:
    script = "\n".join(statements)
    with suppress(OSError):
        if "IDENTIFIED BY '" in script and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)  # the shell has made the file readable by all
    print(script if script.isascii() else f"SET NAMES utf8mb4;\n{script}")  # the mysql client may assume latin1


def _tell(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr, flush=True)
