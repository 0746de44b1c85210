"""The configuration file, joined with the live schemas: all that a proxy runs on."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql
from msgspec import Struct, structs

from sqlweir_policy.authoring.vet import vet
from sqlweir_policy.catalog.document import UserEntry
from sqlweir_policy.catalog.findings import Finding, Findings, Key, Level, PolicyError, quoted, suggestion
from sqlweir_policy.catalog.load import compile_policy
from sqlweir_policy.catalog.schema import Schema
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import attributes_in_rules, principal_of
from sqlweir_policy.sql.edges import edges_of
from sqlweir_proxy.files import Document, included_files, read_document
from sqlweir_proxy.identity import Roster
from sqlweir_proxy.settings import Account, Issuer, Secret, Server, ServerSection, SettingError, Source, Verifier
from sqlweir_proxy.state.folder import stamp_of
from sqlweir_proxy.upstream.fitness import unfitness
from sqlweir_proxy.upstream.introspect import read_schema
from sqlweir_proxy.upstream.marks import Mark, mark_of, mark_statement

SCHEMA_TIMEOUT_SECONDS = 60
GLANCE_SECONDS = 0.5
PASSWORD_KEYS = ("password_env", "password_file", "password_hash")


class Reading(Struct, frozen=True):
    """A source's schema, and the checksum that these databases had just before it was read."""

    schema: Schema
    databases: tuple[str, ...]
    mark: Mark


class Config(Struct, frozen=True):
    server: Server
    sources: Mapping[str, Source]
    roster: Roster
    catalog: Catalog
    findings: tuple[Finding, ...]  # warnings and drift, for the log
    document: Document
    readings: Mapping[str, Reading]
    sound_schemas: Mapping[str, Schema]  # the last that the document fitted without a fault
    path: Path = Path()
    stamps: Mapping[Path, object] = {}


def load_config(path: Path, known: Config | None = None) -> Config:
    """Blocks while it reads the schemas. Raises `PolicyError`, with every fault that it could find.

    `known` is the configuration in force. Its `[server]` stays, and so does each schema that is not seen to differ.
    """
    findings = Findings()
    stamps = stamps_of(path, known.document if known else Document())
    document = read_document(path, findings)
    stamps = {file: stamps.get(file, stamp) for file, stamp in stamps_of(path, document).items()}
    config = assemble(
        document, path.parent, findings, accounts=read_accounts(document, path.parent, findings), known=known
    )
    faults = {finding for finding in findings if finding.level is Level.FAULT}
    if known and faults and faults <= set(known.findings):  # drift has caused them, and the edit has not
        config = _without_changed_tables(config, known.sound_schemas)
    else:
        findings.raise_faults()
    server = known.server if known else config.server
    for name in server.__struct_fields__:
        if getattr(server, name) != getattr(config.server, name):
            findings.warn(("server", "state" if name == "valkey" else name), "This change waits for a restart.")
    return structs.replace(config, server=server, findings=tuple(findings), path=path.absolute(), stamps=stamps)


def assemble(
    document: Document,
    folder: Path,
    findings: Findings,
    *,
    accounts: Mapping[str, Account],
    known: Config | None = None,
) -> Config:
    """Goes on past faults for as long as it can. If `findings` then has one, the result is only fit for more checks."""
    server = ServerSection().resolve(folder.absolute())
    with _settings_of(("server",), findings):
        server = document.server.resolve(folder.absolute())
        server.configured_signing_key()
        if server.valkey:
            server.valkey.password()
            server.valkey.tls_context()
    sources = resolve_sources(document, folder, findings)
    databases = databases_of(document.tables)
    readings = {
        name: (known and _unchanged(source, databases, known)) or _read(source, databases, findings)
        for name, source in sources.items()
    }
    schemas = {name: reading.schema for name, reading in readings.items()}
    catalog = _served_catalog(document, sources, schemas, findings)
    roster = Roster(accounts, _issuer(document, catalog, folder, findings), document.revocations())
    return Config(server, sources, roster, catalog, tuple(findings), document, readings, schemas)


def follow_drift(known: Config, source: str) -> Config:
    """The same document, on the source's present schema. What it no longer fits does not exist for callers."""
    document, sources = known.document, known.sources
    readings = {**known.readings, source: _read(sources[source], databases_of(document.tables), Findings())}
    schemas, findings = {name: reading.schema for name, reading in readings.items()}, Findings()
    catalog = _served_catalog(document, sources, schemas, findings)
    config = structs.replace(known, catalog=catalog, findings=tuple(findings), readings=readings, sound_schemas=schemas)
    return _without_changed_tables(config, known.sound_schemas) if findings.has_fault() else config


def without_source(known: Config, source: str) -> Config:
    """Its schema has changed and cannot be read. No checksum equals the one left, so the next check reads it again."""
    last = known.readings[source]
    unknown = Reading(structs.replace(last.schema, tables={}), last.databases, ())
    return _without_changed_tables(
        structs.replace(known, readings={**known.readings, source: unknown}), known.sound_schemas
    )


def with_revocations_of_file(known: Config) -> Config:
    """Of a file that cannot be served. A revocation only takes away, and must not wait for the rest to be mended."""
    with suppress(PolicyError):
        if added := read_document(known.path, Findings()).revocations() - known.roster.revoked:
            return structs.replace(known, roster=structs.replace(known.roster, revoked=known.roster.revoked | added))
    return known


def _without_changed_tables(config: Config, sound: Mapping[str, Schema]) -> Config:
    schemas, findings = {name: reading.schema for name, reading in config.readings.items()}, Findings()
    sound = {name: sound.get(name, schema) for name, schema in schemas.items()}
    as_before = {name: _common_part(schema, sound[name]) for name, schema in schemas.items()}
    catalog = _served_catalog(config.document, config.sources, as_before, findings)
    if findings.has_fault():
        nothing = {name: structs.replace(schema, tables={}) for name, schema in schemas.items()}
        catalog = _served_catalog(config.document, config.sources, nothing, findings)
    return structs.replace(config, catalog=catalog, sound_schemas=sound)


def stamps_of(path: Path, document: Document) -> dict[Path, object]:
    """Of every file that a reload reads."""
    path = path.absolute()
    names = {user.password_file for user in document.users.values()}
    names |= {source.tls_ca for source in document.sources.values()}
    names |= {document.server.tls_cert, document.server.tls_key, document.tokens.key_file if document.tokens else None}
    files = [path, *included_files(path, document.include, Findings()), *(path.parent / name for name in names if name)]
    return {file: stamp_of(file) for file in files}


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


def _read(source: Source, databases: list[str], findings: Findings) -> Reading:
    with connected(source, findings) as connection:
        for problem in unfitness(connection, databases):
            findings.fault(("sources", source.name, "url"), problem)
        watched = set(databases)
        while True:
            mark, schema = _mark(connection, watched), read_schema(connection, databases)
            found = {table.database for table in schema.tables.values()}  # views lead to further ones
            if found <= watched:
                return Reading(schema, tuple(sorted(watched)), mark)
            watched |= found


def _unchanged(source: Source, databases: list[str], known: Config) -> Reading | None:
    """A database that is away must not hold up a reload, which may be revoking someone. Drift is noticed later."""
    if known.sources.get(source.name) != source or not set(databases) <= set(known.readings[source.name].databases):
        return None
    reading = known.readings[source.name]
    with suppress(SettingError, pymysql.MySQLError), source.connect(GLANCE_SECONDS) as connection:
        return reading if _mark(connection, reading.databases) == reading.mark else None
    return reading


def _mark(connection: "pymysql.Connection[pymysql.cursors.Cursor]", databases: Iterable[str]) -> Mark:
    with connection.cursor() as cursor:
        cursor.execute(mark_statement(databases))
        return mark_of(cursor.fetchall()[0])


def _common_part(schema: Schema, other: Schema) -> Schema:
    return structs.replace(schema, tables={id_: t for id_, t in schema.tables.items() if other.tables.get(id_) == t})


def _served_catalog(
    document: Document, sources: Mapping[str, Source], schemas: Mapping[str, Schema], findings: Findings
) -> Catalog:
    """Its version also says where the tables are, so that no cached result outlives a move to another server."""
    catalog = catalog_of(document, schemas, findings)
    # Or a role's first statement would build its view and its joins, and hold up everybody else's.
    for view in () if findings.has_fault() else catalog.large_views():
        edges_of(view)
    addresses = {name: str(source.address) for name, source in sources.items()}
    version = hashlib.sha256(ascii([catalog.catalog_version, *addresses.items()]).encode()).hexdigest()[:16]
    return structs.replace(catalog, catalog_version=version, addresses=addresses)


def _issuer(document: Document, catalog: Catalog, folder: Path, findings: Findings) -> Issuer | None:
    if (section := document.tokens) is None:
        return None
    from sqlweir_proxy.tokens import read_keys

    for name in section.roles:
        if name not in catalog.roles:
            findings.fault(("tokens", "roles"), f"There is no role {quoted(name)}.{suggestion(name, catalog.roles)}")
        elif catalog.roles[name].all_tenants:
            findings.fault(("tokens", "roles"), f"{name} sees all tenants, which only a user of the file may.")
    with _settings_of(("tokens",), findings):
        issuer = section.resolve(folder.absolute(), attributes_in_rules(document), document.tenancy != "none")
        if issuer.jwks_url is None:
            read_keys(issuer.key_content)
        return issuer
    return None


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
                accounts[name] = Account(principal_of(name, user), _verifier(user, given[0], folder))
                if oddity := Secret.locate(user.password_env, user.password_file, folder).oddity():
                    findings.warn((*key, given[0]), oddity)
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
