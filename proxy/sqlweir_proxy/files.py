"""Reads the configuration file, and those that it includes, into one document."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

from msgspec import Struct, field

from sqlweir_policy.catalog.decode import decode
from sqlweir_policy.catalog.document import Limits, Names, Policy, about
from sqlweir_policy.catalog.findings import Finding, Findings, Key, Level, PolicyError, quoted
from sqlweir_proxy import globs
from sqlweir_proxy.settings import Server, ServerSection, SettingError, SourceSection, TokensSection
from sqlweir_proxy.state.revocations import Revocation

MAX_FILE_BYTES = 64 << 20


class SourceEntry(SourceSection, frozen=True):
    """A database server. Its budget is a ceiling over those of roles and tenants."""

    budget: Limits = Limits()


class Document(Policy, frozen=True):
    """The configuration of sqlweir."""

    include: Annotated[Names, about('More files, such as "policy/*.toml". A key given twice is an error.')] = ()
    server: ServerSection = ServerSection()
    sources: dict[str, SourceEntry] = field(default_factory=dict)
    tokens: Annotated[TokensSection | None, about("Accept signed tokens (JWT) as logins.")] = None


class _Revocable(Struct):
    revoked: bool = False


class _Subjects(Struct):
    revoked: Names = ()


class _Revoking(Struct):
    """The keys of a `Document` that lead to revocations. No fault in the others keeps these from being read."""

    include: Names = ()
    users: dict[str, _Revocable] = {}
    tenants: dict[str, _Revocable] = {}
    tokens: _Subjects | None = None


def revocations_of(document: Document | _Revoking) -> frozenset[Revocation]:
    users = [name for name, user in document.users.items() if user.revoked]
    users += document.tokens.revoked if document.tokens else ()
    tenants = (Revocation.of_tenant(name) for name, tenant in document.tenants.items() if tenant.revoked)
    return frozenset([*(Revocation("user", name) for name in users), *tenants])


def read_revocations(path: Path, patterns: Names) -> frozenset[Revocation]:
    """From each file that is still TOML. `patterns` are the includes in force, in case `path` is not."""
    main = _revoking_part(path)
    parts = map(_revoking_part, included_files(path, (*patterns, *main.include), Findings()))
    return revocations_of(main).union(*map(revocations_of, parts))


def _revoking_part(path: Path) -> _Revoking:
    with suppress(PolicyError):
        return decode(parse(read_text(path), path), _Revoking, Findings())
    return _Revoking()


def read_document(path: Path, findings: Findings) -> Document:
    """Raises `PolicyError` for a file that cannot be read at all. Other faults go to `findings`."""
    merged = parse(read_text(path), path)
    origins: dict[Key, Path] = {(): path}
    patterns = decode({"include": merged.get("include", [])}, Document, findings).include
    for included in included_files(path, patterns, findings):
        part = parse(text := read_text(included), included)
        if not text.strip():
            findings.warn(("include",), f"{included} is empty. If it has lost its content, its rules are gone too.")
        if part.pop("include", None) is not None:
            findings.fault(("include",), f"{included} includes files too. List them all in {path}.")
        _merge(merged, part, (), included, origins, findings)
    return decode(merged, Document, findings)


def server_of(document: Document, path: Path, findings: Findings) -> Server:
    """For commands that a fault elsewhere in the file must not stand in the way of."""
    if findings.has_fault(("server",)):
        raise PolicyError(findings)
    return document.server.resolve(path.parent.absolute())


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            _unreadable(f"{path} is over {MAX_FILE_BYTES >> 20} MiB. Is it the right file?")
        return decoded(data)
    except FileNotFoundError:
        _unreadable(f"There is no file {path}. Name another, or write one with `sqlweir init`.")
    except OSError as error:
        _unreadable(f"Cannot read {path}: {error.strerror}.")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        _unreadable(f"{path} is not UTF-8 at line {line}. Save it as UTF-8.")


def decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data))  # Windows' editors and shells save with a byte order mark


def parse(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        _unreadable(f"{path} nests its values too deeply.")
    except ValueError as error:
        _unreadable(f"{path} is not valid TOML: {error}.{_syntax_advice(text, str(error))}")


def included_files(path: Path, patterns: Names, findings: Findings) -> list[Path]:
    files = {path.resolve(): path}
    for n, pattern in enumerate(patterns):
        matches, failures = globs.matches(path.parent, pattern)
        # A missing file may hold the row rule that protects a table.
        if failures:
            findings.fault(("include", n), f"Cannot read {failures[0].filename}: {failures[0].strerror}.")
        elif not matches:
            hint = " Write paths with /." if "\\" in pattern else ""
            findings.fault(("include", n), f"No file matches {quoted(pattern)} in {path.parent.absolute()}.{hint}")
        for match in matches:
            files.setdefault(match.resolve(), match)
    return list(files.values())[1:]


def _unreadable(problem: str) -> NoReturn:
    raise PolicyError([Finding(Level.FAULT, (), problem)]) from None


def _syntax_advice(text: str, error: str) -> str:
    place = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    if "Cannot overwrite a value" in error and "=" in line:
        return f" {line.partition('=')[0].strip()} is given twice in one section. Keep one."
    if re.search("[“”‘’„]", line):
        return ' The line has typographic quotes. Use plain ones (").'
    if odd := re.search(r"[^\S \t\r]|[\u200b\ufeff]|\r(?!$)", line):
        return f" The line has the invisible character U+{ord(odd[0]):04X}. Type it again without."
    if line.lstrip().startswith("```"):
        return " Remove the ``` lines that came with the pasted text."
    if "\\" in line:
        return " Between double quotes a backslash starts an escape. Write paths with /, or use single quotes."
    return ""


def _merge(
    into: dict[str, Any], part: dict[str, Any], at: Key, file: Path, origins: dict[Key, Path], findings: Findings
) -> None:
    for name, value in part.items():
        key = (*at, name)
        if name not in into:
            into[name] = value
            origins[key] = file
        elif isinstance(value, dict) and isinstance(into[name], dict):
            _merge(into[name], value, key, file, origins, findings)
        elif key == ("joins",) and isinstance(value, list) and isinstance(into[name], list):
            into[name] += value
        else:
            first = next(origins[key[:length]] for length in range(len(key), -1, -1) if key[:length] in origins)
            findings.fault(key, f"This is given in both {first} and {file}. Keep one.")


@contextmanager
def faults_under(section: Key, findings: Findings) -> Iterator[None]:
    """Notes a `SettingError` of the block as a fault of this section, and goes on after the block."""
    try:
        yield
    except SettingError as error:
        findings.fault((*section, error.key), error.problem)
