"""The configuration file, joined with the live schemas: all that a proxy runs on."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, structs

from sqlweir_policy.authoring.vet import vet
from sqlweir_policy.catalog.findings import Finding, Findings, Level, PolicyError
from sqlweir_policy.catalog.load import compile_policy
from sqlweir_policy.catalog.schema import Schema
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.sql.edges import edges_of
from sqlweir_proxy.files import Document, faults_under, included_files, read_document, read_revocations, revocations_of
from sqlweir_proxy.identity import Roster
from sqlweir_proxy.logins import read_accounts, read_issuer
from sqlweir_proxy.schemas import SchemaReading, databases_of, read_source, reading_if_unchanged
from sqlweir_proxy.settings import Account, Server, ServerSection, Source
from sqlweir_proxy.state.folder import stamp_of


class Config(Struct, frozen=True):
    server: Server
    sources: Mapping[str, Source]
    roster: Roster
    catalog: Catalog
    findings: tuple[Finding, ...]  # warnings and drift, for the log
    document: Document
    readings: Mapping[str, SchemaReading]
    sound_schemas: Mapping[str, Schema]  # the last that the document fitted without a fault
    path: Path = Path()
    stamps: Mapping[Path, object] = {}


def load_config(path: Path, known: Config | None = None) -> Config:
    """Blocks while it reads the schemas. Raises `PolicyError`, with every fault that it could find.

    `known` is the configuration in force. Its `[server]` stays, and so does each schema that is not seen to differ.
    """
    findings = Findings()
    # A file that changes while it is read must look changed afterwards, so its earlier stamp counts.
    earlier = stamps_of(path, known.document if known else Document())
    document = read_document(path, findings)
    stamps = {file: earlier.get(file, stamp) for file, stamp in stamps_of(path, document).items()}
    accounts = read_accounts(document, path.parent, findings)
    config = assemble(document, path.parent, findings, accounts=accounts, known=known)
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
    with faults_under(("server",), findings):
        server = document.server.resolve(folder.absolute())
        server.configured_signing_key()  # these are read only to find their faults now
        if server.valkey:
            server.valkey.password()
            server.valkey.tls_context()
    sources = resolve_sources(document, folder, findings)
    databases = databases_of(document.tables)
    readings = {}
    for name, source in sources.items():
        kept = None
        if known and known.sources.get(name) == source:
            kept = reading_if_unchanged(source, databases, known.readings[name])
        readings[name] = kept or read_source(source, databases, findings)
    schemas = _schemas_of(readings)
    catalog = _served_catalog(document, sources, schemas, findings)
    roster = Roster(accounts, read_issuer(document, catalog, folder, findings), revocations_of(document))
    return Config(server, sources, roster, catalog, tuple(findings), document, readings, schemas)


def follow_drift(known: Config, source: str) -> Config:
    """The same document, on the source's present schema. What it no longer fits does not exist for callers."""
    document, sources = known.document, known.sources
    readings = {**known.readings, source: read_source(sources[source], databases_of(document.tables), Findings())}
    schemas, findings = _schemas_of(readings), Findings()
    catalog = _served_catalog(document, sources, schemas, findings)
    config = structs.replace(known, catalog=catalog, findings=tuple(findings), readings=readings, sound_schemas=schemas)
    return _without_changed_tables(config, known.sound_schemas) if findings.has_fault() else config


def without_source(known: Config, source: str) -> Config:
    """For a source whose changed schema cannot be read. Its checksum is left empty, so the next check tries again."""
    last = known.readings[source]
    unknown = SchemaReading(structs.replace(last.schema, tables={}), last.databases, ())
    return _without_changed_tables(
        structs.replace(known, readings={**known.readings, source: unknown}), known.sound_schemas
    )


def with_revocations_of_file(known: Config) -> Config:
    """Takes only the revocations from a file at fault: they must not wait for the rest to be mended."""
    revoked = known.roster.revoked | read_revocations(known.path, known.document.include)
    return structs.replace(known, roster=structs.replace(known.roster, revoked=revoked))


def _without_changed_tables(config: Config, sound: Mapping[str, Schema]) -> Config:
    """Serves only the tables that are as they were in `sound`, or none if the document does not fit even those."""
    schemas, findings = _schemas_of(config.readings), Findings()
    sound = {name: sound.get(name, schema) for name, schema in schemas.items()}
    as_before = {name: _common_part(schema, sound[name]) for name, schema in schemas.items()}
    catalog = _served_catalog(config.document, config.sources, as_before, findings)
    if findings.has_fault():
        nothing = {name: structs.replace(schema, tables={}) for name, schema in schemas.items()}
        catalog = _served_catalog(config.document, config.sources, nothing, findings)
    return structs.replace(config, catalog=catalog, sound_schemas=sound)


def stamps_of(path: Path, document: Document) -> dict[Path, object]:
    """A stamp for each file that a reload reads. It changes when the file does."""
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
        with faults_under(("sources", name), findings):
            sources[name] = section.resolve(name, folder.absolute())
    if not document.sources and not findings.has_fault(("sources",)):
        findings.fault(("sources",), 'Name the database: add [sources.main] with url = "mysql://USER@HOST:PORT".')
    if not sources or len(sources) < len(document.sources):
        raise PolicyError(findings)
    return sources


def _schemas_of(readings: Mapping[str, SchemaReading]) -> dict[str, Schema]:
    return {name: reading.schema for name, reading in readings.items()}


def _common_part(schema: Schema, other: Schema) -> Schema:
    return structs.replace(schema, tables={id_: t for id_, t in schema.tables.items() if other.tables.get(id_) == t})


def _served_catalog(
    document: Document, sources: Mapping[str, Source], schemas: Mapping[str, Schema], findings: Findings
) -> Catalog:
    """Its version also says where the tables are and how their lag is read. No cached result outlives either."""
    catalog = catalog_of(document, schemas, findings)
    # Or a role's first statement would build its view and its joins, and hold up everybody else's.
    for view in () if findings.has_fault() else catalog.large_views():
        edges_of(view)
    addresses = {name: str(source.address) for name, source in sources.items()}
    lags = [(name, source.lag_query) for name, source in sources.items() if source.lag_query]
    version = hashlib.sha256(ascii([catalog.catalog_version, *addresses.items(), *lags]).encode()).hexdigest()[:16]
    return structs.replace(catalog, catalog_version=version, addresses=addresses)


def catalog_of(document: Document, schemas: Mapping[str, Schema], findings: Findings) -> Catalog:
    ceilings = {name: source.budget for name, source in document.sources.items()}
    catalog = compile_policy(document, schemas, ceilings, findings)
    vet(document, catalog, findings)
    return catalog
