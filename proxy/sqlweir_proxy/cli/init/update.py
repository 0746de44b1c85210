"""`init --update`: notes new tables and columns in an existing file, as comments."""

import argparse
import json
import os
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from sqlweir_policy.authoring import starter
from sqlweir_policy.authoring.advice import some
from sqlweir_policy.authoring.grants import grant_statements
from sqlweir_policy.authoring.propose import Proposal, Proposer
from sqlweir_policy.catalog.findings import Findings
from sqlweir_policy.catalog.model import ByColumn
from sqlweir_policy.catalog.names import Names
from sqlweir_policy.catalog.schema import Schema, fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_proxy.cli.common import CommandError, counted
from sqlweir_proxy.cli.init.create import choose_tenant
from sqlweir_proxy.cli.init.output import print_sql, tell, writing
from sqlweir_proxy.cli.init.survey import Login, Survey, survey
from sqlweir_proxy.config import catalog_of, resolve_sources
from sqlweir_proxy.files import Document, included_files, read_document, read_text
from sqlweir_proxy.schemas import databases_of
from sqlweir_proxy.settings import SettingError, Source


def update_file(arguments: argparse.Namespace, path: Path, login: Login) -> None:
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
    tenant = arguments.tenant_column or _usual_tenant_column(catalog) or choose_tenant(arguments, found.schema)[0]
    change = _additions(path, document, schemas, found, tenant, source.name if len(sources) > 1 else None)
    if change.tables or change.columns:
        _replace(path, change.text)
        added = f"{counted(len(change.tables), 'table')} and {counted(len(change.columns), 'column')}"
        tell(f"Noted {added} in {path}, hidden: {some(change.tables + change.columns, 10)}.")
    else:
        tell(f"The database has no table or column that is new to {path}.")
    tell("Run the printed SQL as an administrator. It grants what the file needs.")
    grants = grant_statements(catalog, source.name, found.account(source.user))
    print_sql(found.create_user(source.user, _known_password(source)), *grants)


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
    proposals = [_hidden(proposal, source) for proposal in proposer.proposals()]
    others = map(read_text, included_files(path, document.include, Findings()))
    tables = {str(each.key[1]): each.schema for each in listed}
    return starter.update(read_text(path), others, document, tables, proposals, proposer.references)


def _hidden(proposal: Proposal, source: str | None) -> Proposal:
    """An update shows nothing by itself, so even a sure entry is only offered as a choice."""
    choices = (proposal.entry,) if proposal.entry else proposal.choices
    return structs.replace(proposal, entry=None, choices=tuple(structs.replace(c, source=source) for c in choices))


def _replace(path: Path, text: str) -> None:
    """In the file's own encoding, and in one step, so that a failure loses nothing."""
    target = path.resolve()
    with writing(path), tempfile.TemporaryDirectory(dir=target.parent) as folder:
        fresh = Path(folder, target.name)
        fresh.write_bytes(text.encode(json.detect_encoding(target.read_bytes())))
        status = target.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):  # the proxy may read it as either
            with suppress(PermissionError):
                os.chown(fresh, owner, group)
        shutil.copymode(target, fresh)
        fresh.replace(target)
