"""The configuration file, joined with the live schemas: all that a proxy runs on."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pymysql
from msgspec import Struct

from sqlweir_policy.authoring.vet import vet
from sqlweir_policy.catalog.document import UserEntry
from sqlweir_policy.catalog.findings import Finding, Findings, Key, PolicyError
from sqlweir_policy.catalog.load import compile_policy
from sqlweir_policy.catalog.schema import Schema
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of
from sqlweir_proxy.files import Document, read_document
from sqlweir_proxy.settings import Account, Secret, Server, ServerSection, SettingError, Source, Verifier
from sqlweir_proxy.upstream.fitness import unfitness
from sqlweir_proxy.upstream.introspect import read_schema

SCHEMA_TIMEOUT_SECONDS = 60
PASSWORD_KEYS = ("password_env", "password_file", "password_hash")


class Config(Struct, frozen=True):
    server: Server
    sources: Mapping[str, Source]
    accounts: Mapping[str, Account]
    catalog: Catalog
    findings: tuple[Finding, ...] = ()  # warnings and drift, for the log


def load_config(path: Path) -> Config:
    """Blocks while it reads the schemas. Raises `PolicyError`, with every fault that it could find."""
    findings = Findings()
    document = read_document(path, findings)
    config = assemble(document, path.parent, findings, accounts=read_accounts(document, path.parent, findings))
    findings.raise_faults()
    return config


def assemble(document: Document, folder: Path, findings: Findings, *, accounts: Mapping[str, Account]) -> Config:
    """Goes on past faults for as long as it can. If `findings` then has one, the result is only fit for more checks."""
    server = ServerSection().resolve(folder.absolute())
    with _settings_of(("server",), findings):
        server = document.server.resolve(folder.absolute())
        server.configured_signing_key()
    sources = resolve_sources(document, folder, findings)
    catalog = catalog_of(document, read_schemas(sources, document.tables, findings), findings)
    return Config(server, sources, accounts, catalog, tuple(findings))


def resolve_sources(document: Document, folder: Path, findings: Findings) -> dict[str, Source]:
    """Raises `PolicyError` unless all can be used: without its schemas, little more can be said about a file."""
    sources = {}
    for name, section in document.sources.items():
        with _settings_of(("sources", name), findings):
            sources[name] = section.resolve(name, folder.absolute())
    if not document.sources and not findings.has_fault(("sources",)):
        findings.fault(("sources",), 'Name the database: add [sources.main] with url = "mysql://USER@HOST:PORT".')
    if not sources or len(sources) < len(document.sources):
        raise PolicyError(findings)
    return sources


def read_schemas(sources: Mapping[str, Source], tables: Iterable[str], findings: Findings) -> dict[str, Schema]:
    """The schemas of the databases that these "db.table" names lie in. Raises `PolicyError` unless all can be read."""
    databases = databases_of(tables)
    schemas = {}
    for name, source in sources.items():
        with connected(source, findings) as connection:
            for problem in unfitness(connection, databases):
                findings.fault(("sources", name, "url"), problem)
            schemas[name] = read_schema(connection, databases)
    return schemas


def catalog_of(document: Document, schemas: Mapping[str, Schema], findings: Findings) -> Catalog:
    ceilings = {name: source.budget for name, source in document.sources.items()}
    catalog = compile_policy(document, schemas, ceilings, findings)
    vet(document, catalog, findings)
    return catalog


def databases_of(tables: Iterable[str]) -> list[str]:
    """A name with several dots could be split at any of them."""
    return sorted({name[:at] for name in tables for at, letter in enumerate(name) if letter == "."})


@contextmanager
def connected(source: Source, findings: Findings) -> Iterator["pymysql.Connection[pymysql.cursors.Cursor]"]:
    """Any failure of the connection ends in a `PolicyError` that names the source."""
    key = ("sources", source.name)
    try:
        with source.connect(SCHEMA_TIMEOUT_SECONDS) as connection:
            yield connection
        return
    except SettingError as error:
        findings.fault((*key, error.key), error.problem)
    except pymysql.MySQLError as error:
        findings.fault(key, f"Reading from {source.address} failed: {error.args[-1]}")
    raise PolicyError(findings)


@contextmanager
def _settings_of(section: Key, findings: Findings) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        findings.fault((*section, error.key), error.problem)


def read_accounts(document: Document, folder: Path, findings: Findings) -> dict[str, Account]:
    accounts = {}
    for name, user in document.users.items():
        key = ("users", name)
        given = [option for option in PASSWORD_KEYS if getattr(user, option) is not None]
        if len(given) == 1:
            with _settings_of(key, findings):
                accounts[name] = Account(principal_of(name, user), _verifier(user, given[0], folder), user.revoked)
        elif given or not findings.has_fault(key):
            findings.fault(key, f"Give exactly one of {', '.join(PASSWORD_KEYS)}.")
    return accounts


def _verifier(user: UserEntry, option: str, folder: Path) -> Verifier:
    if user.password_hash is not None:
        return Verifier.parse(user.password_hash)
    password = Secret.locate(user.password_env, user.password_file, folder).read()
    if not password:
        raise SettingError(option, "The password is empty, and an empty password never logs in.")
    return Verifier.of(password)
