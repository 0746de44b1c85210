"""Add a user with a generated password, or withdraw and restore access on the running proxy.

`revoke` stops what the user has queued or running, and closes their cached and job results. It lasts until `restore`,
across restarts. NAME is a user of the file or a token's subject or, with --tenant, a tenant.

examples:
  sqlweir user add ana --role analyst --tenant acme
  sqlweir user add ana --role analyst --tenant acme --print > ana.toml
  sqlweir user revoke ana
  sqlweir user restore --tenant acme
"""

import argparse
import fcntl
import json
import secrets
import sys
import tomllib
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import trio
from msgspec import structs

from sqlweir_policy.catalog.document import UserEntry
from sqlweir_policy.catalog.findings import Findings, Level, PolicyError, quoted, spell, suggestion
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.principal import Attribute
from sqlweir_proxy.cli.common import CommandError, add_action
from sqlweir_proxy.cli.progress import progress
from sqlweir_proxy.cli.revoked import revoked_by_command
from sqlweir_proxy.files import Document, read_document, revocations_of, server_of
from sqlweir_proxy.settings import Server, SettingError, Verifier
from sqlweir_proxy.state import fleet
from sqlweir_proxy.state.folder import RevocationFile
from sqlweir_proxy.state.revocations import Reach, Revocation, revocations_against

_SECRET_BYTES = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = add_action(
        actions, "add", "generate a password, and add the user to the file", "sqlweir user add ana --tenant acme"
    )
    add.add_argument("name", metavar="NAME", help="the name to log in with")
    add.add_argument("--role", help="default: the file's only role")
    add.add_argument("--tenant", action="append", default=[], help="whose rows the user sees; repeat it for several")
    add.add_argument("--purpose", help="for a role that has `purposes`, and for row rules")
    add.add_argument("--attribute", action="append", default=[], metavar="NAME=VALUE", help="for row rules")
    add.add_argument("--print", action="store_true", help="print the entry, and leave the file as it is")
    for name, summary in (("revoke", "withdraw access at once"), ("restore", "give access back")):
        change = add_action(actions, name, summary, f"sqlweir user {name} ana")
        change.add_argument("name", metavar="NAME", help="a user of the file, or a token's subject")
        change.add_argument("--tenant", action="store_true", help="NAME is a tenant")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.name or not arguments.name.isprintable():
        raise CommandError("NAME must be printable text.")
    findings = Findings()
    document = read_document(arguments.config, findings)
    if arguments.action == "add":
        findings.raise_faults()
        return _add(arguments, document)
    try:
        return _change(arguments, document, findings)
    except SettingError as error:
        raise CommandError(f"server.{error}\nIf it cannot be mended, edit `revoked` in the file and reload.") from None


def _add(arguments: argparse.Namespace, document: Document) -> int:
    name, path, password = arguments.name, arguments.config, secrets.token_hex(_SECRET_BYTES)
    if name in document.users:
        raise CommandError(f"There is a user {quoted(name)} already. For a new password, remove the entry first.")
    if arguments.role is None and len(document.roles) != 1:
        raise CommandError(f"Give --role. The file has: {', '.join(document.roles) or 'none yet'}.")
    if not all(text.isprintable() for text in (*arguments.tenant, *arguments.attribute, arguments.purpose or "")):
        raise CommandError("A tenant, a purpose and an attribute must be printable text.")
    # In quotes, a number fits a column of integers and one of text.
    tenant = arguments.tenant[0] if len(arguments.tenant) == 1 else tuple(arguments.tenant) or None
    user = UserEntry(
        arguments.role or next(iter(document.roles)),
        tenant,
        dict(map(_attribute, arguments.attribute)),
        arguments.purpose,
        password_hash=Verifier.of(password.encode()).password_hash,
    )
    _vet(name, user, document, path.parent)
    entry = "".join(f"{key} = {_toml(value)}\n" for key, value in msgspec.to_builtins(user).items())
    entry = f"[{spell(('users', name))}]\n{entry}"
    if arguments.print:
        print(entry, end="")
        print(f"Add that to the file. The password is shown only this once:\n{password}", file=sys.stderr)
    else:
        _append(path, entry)
        print(f"Added {name} to {path}. A running proxy needs a reload (SIGHUP).", file=sys.stderr)
        print("The password is shown only this once:", file=sys.stderr)
        print(password)
    if ":" in name:
        print("HTTP Basic cannot carry a name with a colon, so only MySQL clients can log in with it.", file=sys.stderr)
    with suppress(SettingError):  # a new password is often the step after a revocation, which goes by the name
        server = document.server.resolve(path.parent.absolute())
        _tell_what_still_holds(revocations_against(principal_of(name, user)), document, server)
    return 0


def _attribute(text: str) -> tuple[str, Attribute]:
    name, equals, value = text.partition("=")
    if not equals:
        raise CommandError(f"Write --attribute as NAME=VALUE, such as user_id=7, not {quoted(text)}.")
    with suppress(ValueError, RecursionError):
        return name.strip(), msgspec.convert(tomllib.loads(f"value = {value}")["value"], Attribute)
    return name.strip(), value


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{spell((name,))} = {_toml(each)}' for name, each in value.items())} }}"
    return json.dumps(value, ensure_ascii=False)


def _vet(name: str, user: UserEntry, document: Document, folder: Path) -> None:
    """An entry at fault would keep the proxy from starting."""
    from sqlweir_policy.catalog.schema import Schema
    from sqlweir_proxy.config import assemble, catalog_of

    document, findings = structs.replace(document, users={name: user}), Findings()
    try:
        with progress("Checking the entry against the database"):
            assemble(document, folder, findings, accounts={})
    except PolicyError:
        print("The database cannot be read from here, so run `sqlweir check` where it can.", file=sys.stderr)
        catalog_of(document, {source: Schema({}, {}) for source in document.sources or ["main"]}, findings)
    if faults := [each for each in findings if each.level is Level.FAULT and each.key[:1] == ("users",)]:
        raise PolicyError(faults)


def _append(path: Path, entry: str) -> None:
    instead = "Give --print, and put the entry where the file is kept."
    try:
        with path.open("r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            old = file.readall()
            addition = f"\n{entry}".replace("\n", "\r\n" if b"\r\n" in old else "\n").encode()
            tomllib.loads((old + addition).decode("utf-8-sig"))
            if file.write(addition) != len(addition):
                file.truncate(len(old))
                raise CommandError(f"Cannot write {path}: the disk is full. {instead}")
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}. {instead}") from None
    except ValueError:
        raise CommandError(f"{path} is not UTF-8, or its users are one inline table. {instead}") from None


def _change(arguments: argparse.Namespace, document: Document, findings: Findings) -> int:
    name, revoked = arguments.name, arguments.action == "revoke"
    server = server_of(document, arguments.config, findings)
    revocation = Revocation.of_tenant(name) if arguments.tenant else Revocation("user", name)
    # With tokens, any name may come. A name that is revoked may have left the file since.
    if (unknown := _unknown(revocation, document)) and (revoked or revocation not in revoked_by_command(server)):
        if findings.has_fault():  # an entry at fault is left out, and the running proxy may still have it
            print(f"The file has faults, so the name {quoted(name)} could not be checked.", file=sys.stderr)
        elif document.tokens is None:
            raise CommandError(unknown)
        else:
            claim = document.tokens.claims.tenant if arguments.tenant else document.tokens.claims.subject
            print(f"{unknown} This concerns only tokens whose {claim} is exactly that.", file=sys.stderr)
    if server.valkey:
        reach = trio.run(partial(fleet.change, server.valkey, revocation, revoked=revoked))
    else:
        reach = RevocationFile(server.state).change(revocation, revoked=revoked)
    print(f"{'Revoked' if revoked else 'Restored'} the {revocation.kind} {name}. {_extent(reach, server)}")
    if revoked and not server.valkey:
        print("If other proxies serve this file, or that folder is temporary, also")
        print(f"{_edit_for(revocation, name, document)} in the file and reload.")
    if not revoked:
        user = None if arguments.tenant else document.users.get(name)
        _tell_what_still_holds(
            revocations_against(principal_of(name, user)) if user else [revocation], document, server
        )
    return int(reach.silent > 0)


def _tell_what_still_holds(revocations: list[Revocation], document: Document, server: Server) -> None:
    by_command, by_file = revoked_by_command(server), revocations_of(document)
    for each in revocations:
        problem = f"The {each.kind} {each.name} is still revoked"
        if each in by_command:
            option = "--tenant " * (each.kind == "tenant")
            print(f"{problem}. `sqlweir user restore {option}{each.name}` lets it in.", file=sys.stderr)
        if each in by_file:
            print(f"{problem} in the file. Remove that, and reload.", file=sys.stderr)


def _unknown(revocation: Revocation, document: Document) -> str | None:
    known = set(document.users)
    if revocation.kind == "tenant":
        tenants = (tenant for name, user in document.users.items() for tenant in principal_of(name, user).tenants)
        known = {Revocation.of_tenant(tenant).name for tenant in (*tenants, *document.tenants)}
    if revocation.name in known:
        return None
    return f"The file has no {revocation.kind} {quoted(revocation.name)}.{suggestion(revocation.name, known)}"


def _extent(reach: Reach, server: Server) -> str:
    store = f"the store at {server.valkey.address}" if server.valkey else str(server.state)
    if reach.silent:
        return f"Of the processes that use {store}, {reach.confirmed} confirmed it and {reach.silent} did not answer."
    if not reach.confirmed:
        return f"No running proxy uses {store}; one that starts will apply it."
    return f"Confirmed by every running process that uses {store}: {reach.confirmed}."


def _edit_for(revocation: Revocation, name: str, document: Document) -> str:
    if revocation.kind == "user" and name not in document.users:
        return f"add {quoted(name)} to tokens.revoked"
    return f"set revoked = true under [{spell((f'{revocation.kind}s', name))}]"
