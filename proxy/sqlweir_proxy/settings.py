"""The proxy's own settings: `[server]`, `[sources.NAME]` and each user's account.

A `…Section` is what the file says. Its `resolve` checks it, and gives what the running proxy uses.
"""

import hashlib
import ipaddress
import os
import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Meta, Struct

from sqlweir_policy.budget import NotNegative, Positive
from sqlweir_policy.principal import Principal

if TYPE_CHECKING:
    import pymysql

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
TlsMode = Literal["verify-identity", "verify-ca", "off"]

MYSQL_PORT = 3306
VALKEY_PORT = 6379
LOCAL_HOST = "localhost"  # the peer of a Unix socket
MIN_SIGNING_KEY_BYTES = 32

_STATE_URL = re.compile(
    r"(?:redis|valkey)(?P<tls>s)?://(?:(?P<user>[^:@/]*)(?P<password>:.*)?@)?"
    r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[0-9]{1,5})?)?"
)


class SettingError(Exception):
    """A setting that cannot be used. `key` is relative to its section."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class Address(Struct, frozen=True):
    host: str
    port: int

    @classmethod
    def parse(cls, key: str, text: str) -> Self:
        found = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\[\]/\s]+)):([0-9]{1,5})", text)
        if not found or int(found[3]) > 65535:
            raise SettingError(key, f'"{text}" is not HOST:PORT. Write it like "127.0.0.1:6033" or "[::1]:6033".')
        return cls(found[1] or found[2], int(found[3]))

    @property
    def is_local(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Secret(Struct, frozen=True):
    """Where a password is kept. It is read anew for each use, so that it can be rotated."""

    variable: str | None = None
    file: Path | None = None

    @classmethod
    def locate(cls, password_env: str | None, password_file: str | None, folder: Path) -> Self:
        if password_env is not None and password_file is not None:
            raise SettingError("password_file", "Give password_env or password_file, not both.")
        return cls(password_env, None if password_file is None else _path("password_file", password_file, folder))

    def read(self) -> bytes:
        if self.file is not None:
            try:
                return self.file.read_text("utf-8-sig").rstrip("\r\n").encode()
            except OSError as error:
                raise SettingError("password_file", f"Cannot read {self.file}: {error.strerror}.") from None
            except UnicodeDecodeError:
                raise SettingError("password_file", f"{self.file} is not UTF-8 text.") from None
        return b"" if self.variable is None else _from_environment("password_env", self.variable)

    def oddity(self) -> str:
        """A sentence on what may have got into the password unseen, or nothing."""
        password = self.read()
        odd = (
            "has several lines" if b"\n" in password else "starts or ends with a space" * (password != password.strip())
        )
        return odd and f"The password in {self.file or self.variable} {odd}, and all of it counts."


class Verifier(Struct, frozen=True):
    """What checks a password in each of MySQL's two logins, without being enough to log in."""

    double_sha256: bytes
    double_sha1: bytes

    @classmethod
    def of(cls, password: bytes) -> Self:
        sha256, sha1 = hashlib.sha256, hashlib.sha1
        return cls(sha256(sha256(password).digest()).digest(), sha1(sha1(password).digest()).digest())

    @classmethod
    def parse(cls, password_hash: str) -> Self:
        found = re.fullmatch(r"mysql:([0-9a-f]{64}):([0-9a-f]{40})", password_hash)
        if not found:
            raise SettingError("password_hash", "This is not a hash that sqlweir made.")
        return cls(bytes.fromhex(found[1]), bytes.fromhex(found[2]))

    @property
    def password_hash(self) -> str:
        return f"mysql:{self.double_sha256.hex()}:{self.double_sha1.hex()}"


class Account(Struct, frozen=True):
    principal: Principal  # its subject is the login name
    verifier: Verifier


class SharedState(Struct, frozen=True):
    """A Valkey or Redis server."""

    address: Address
    database: int
    user: str | None
    password_env: str | None
    tls: bool
    tls_ca: Path | None

    def password(self) -> str:
        return os.fsdecode(_from_environment("state_password_env", self.password_env)) if self.password_env else ""

    def tls_context(self) -> ssl.SSLContext | None:
        try:
            return ssl.create_default_context(cafile=self.tls_ca) if self.tls else None
        except OSError:
            raise SettingError("state_tls_ca", f"{self.tls_ca} holds no certificate in PEM format.") from None


class _AsWritten(Struct, frozen=True, kw_only=True):
    """The keys of `[server]` that need no resolving."""

    signing_key_env: str | None = None
    max_connections: Positive = 10_000
    drain_ms: NotNegative = 5000
    workers: Annotated[int, Meta(gt=0, le=256)] = 1
    concurrency: Positive = 128
    max_queue: NotNegative = 2000
    reload: Literal["signal", "watch"] = "signal"
    schema_check_ms: Annotated[int, Meta(ge=10, le=3_600_000)] = 5000
    cache_bytes: Positive = 64 << 20
    buffer_bytes: Positive = 256 << 20
    job_retention_seconds: Annotated[int, Meta(gt=0, le=366 * 86_400)] = 3600


class Server(_AsWritten, frozen=True, kw_only=True):
    listen: Address
    socket: Path | None
    http: Address
    admin: Address | None
    state: Path  # a local folder, also beside `valkey`
    valkey: SharedState | None
    audit: Path | None  # None stands for standard output
    tls_cert: Path | None
    tls_key: Path | None
    plaintext_from: tuple[Network, ...]
    http_hosts: tuple[str, ...]

    def configured_signing_key(self) -> bytes | None:
        if self.signing_key_env is None:
            return None
        key = _from_environment("signing_key_env", self.signing_key_env)
        if len(key) < MIN_SIGNING_KEY_BYTES:
            raise SettingError("signing_key_env", f"The key needs at least {MIN_SIGNING_KEY_BYTES} characters.")
        return key


class ServerSection(_AsWritten, frozen=True, kw_only=True, forbid_unknown_fields=True):
    listen: str = "127.0.0.1:6033"
    socket: str | None = None
    http: str = "127.0.0.1:6080"
    admin: str | None = None
    state: str = "state"
    state_folder: str | None = None
    state_password_env: str | None = None
    state_tls_ca: str | None = None
    audit: str = "audit.jsonl"
    tls_cert: str | None = None
    tls_key: str | None = None
    plaintext_from: tuple[str, ...] = ()
    http_hosts: tuple[str, ...] = ()

    def resolve(self, folder: Path) -> Server:
        valkey = self._shared_state(folder)
        if (self.tls_cert is None) != (self.tls_key is None):
            raise SettingError("tls_key" if self.tls_key is None else "tls_cert", "Give both tls_cert and tls_key.")
        state_key, state = ("state_folder", self.state_folder or "state") if valkey else ("state", self.state)
        return Server(
            listen=Address.parse("listen", self.listen),
            socket=None if self.socket is None else _path("socket", self.socket, folder),
            http=Address.parse("http", self.http),
            admin=None if self.admin is None else Address.parse("admin", self.admin),
            state=_folder(state_key, state, folder),
            valkey=valkey,
            audit=None if self.audit == "stdout" else _path("audit", self.audit, folder),
            tls_cert=_existing_file("tls_cert", self.tls_cert, folder),
            tls_key=_existing_file("tls_key", self.tls_key, folder),
            plaintext_from=tuple(map(_network, self.plaintext_from)),
            http_hosts=tuple(map(_host_name, self.http_hosts)),
            **{key: getattr(self, key) for key in _AsWritten.__struct_fields__},
        )

    def _shared_state(self, folder: Path) -> SharedState | None:
        if "://" not in self.state:
            if self.workers > 1:
                problem = 'Each worker would have every limit to itself. Let them share: state = "redis://HOST:PORT".'
                raise SettingError("workers", problem)
            for key in ("state_folder", "state_password_env", "state_tls_ca"):
                if getattr(self, key) is not None:
                    raise SettingError(key, 'This goes with state = "redis://HOST:PORT". Remove it.')
            return None
        # The URL may hold a password, so no message repeats it.
        found = _STATE_URL.fullmatch(self.state)
        if not found or int(found["port"] or 0) > 65535:
            raise SettingError("state", 'Give a folder, or a URL like "redis://127.0.0.1:6379/0"; rediss:// is TLS.')
        if found["password"]:
            raise SettingError("state", "Take the password out of the URL, and give it as state_password_env.")
        if self.signing_key_env is None:
            problem = "Processes that share a store need one key. Name a variable that holds 32 or more characters."
            raise SettingError("signing_key_env", problem)
        if self.state_tls_ca is not None and not found["tls"]:
            raise SettingError("state_tls_ca", "This needs a URL that starts with rediss://.")
        return SharedState(
            Address(found["host"].strip("[]"), int(found["port"] or VALKEY_PORT)),
            int(found["database"] or 0),
            unquote(found["user"] or "") or None,
            self.state_password_env,
            bool(found["tls"]),
            _existing_file("state_tls_ca", self.state_tls_ca, folder),
        )


class Source(Struct, frozen=True):
    name: str
    address: Address | Path  # a path is a Unix socket
    user: str
    password: Secret
    pool_size: int = 16
    tls: TlsMode = "off"
    tls_ca: Path | None = None

    def tls_context(self) -> ssl.SSLContext | None:
        if self.tls == "off":
            return None
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
        except OSError:
            raise SettingError("tls_ca", f"{self.tls_ca} holds no certificate in PEM format.") from None
        context.check_hostname = self.tls == "verify-identity"
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's generated certificates lack key identifiers
        return context

    def connect(self, timeout: float = 10) -> "pymysql.Connection[pymysql.cursors.Cursor]":
        """A blocking connection. It raises `SettingError`, with the key that fits, when it cannot be made."""
        import pymysql

        context, address = self.tls_context(), self.address
        try:
            return pymysql.connect(
                host=address.host if isinstance(address, Address) else None,
                port=address.port if isinstance(address, Address) else 0,
                unix_socket=str(address) if isinstance(address, Path) else None,
                user=self.user,
                password=self.password.read(),
                ssl=context,
                ssl_disabled=context is None,
                autocommit=True,
                connect_timeout=timeout,
                read_timeout=timeout,
                write_timeout=timeout,
            )
        except pymysql.MySQLError as error:
            cause = getattr(error, "original_exception", None)
            raise self._diagnose(error.args[0], cause or error.args[-1]) from None
        except UnicodeError:
            raise SettingError("url", f"Cannot connect to {address}: that is not a host's name.") from None

    def _diagnose(self, code: object, cause: object) -> SettingError:
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"The certificate of {self.address} was not accepted: {cause.verify_message}"
            if "mismatch" in cause.verify_message:
                return SettingError("tls", f'{problem} For a certificate that MySQL made, set tls = "verify-ca".')
            return SettingError("tls_ca", f"{problem}. Set tls_ca to its authority's file; MySQL's own is ca.pem.")
        if code == 2026:
            return SettingError("tls", f'{self.address} offers no TLS. Turn it on there, or set tls = "off".')
        if code == 3159:
            return SettingError("tls", f'{self.address} demands TLS. Set tls = "verify-identity" or "verify-ca".')
        if code == 1045:
            key = "password_file" if self.password.file else "password_env"
            problem = f"{self.address} refused the user {self.user} with this password. {self.password.oddity()}"
            return SettingError(key, problem.rstrip())
        return SettingError("url", f"Cannot connect to {self.address}: {cause}")


class SourceSection(Struct, frozen=True, forbid_unknown_fields=True):
    url: str  # mysql://USER@HOST:PORT, or mysql://USER@localhost?socket=PATH
    password_env: str | None = None
    password_file: str | None = None
    pool_size: Annotated[int, Meta(gt=0, le=10_000)] = 16
    tls: TlsMode | None = None  # by default "off" for a local database, and "verify-identity" for any other
    tls_ca: str | None = None

    def resolve(self, name: str, folder: Path) -> Source:
        user, address = _parse_url(self.url, folder)
        trusted_path = isinstance(address, Path) or (address.is_local and self.tls_ca is None)
        tls = self.tls or ("off" if trusted_path else "verify-identity")
        if tls == "verify-ca" and self.tls_ca is None:
            raise SettingError("tls_ca", 'tls = "verify-ca" needs the file of the authority to trust.')
        if tls != "off" and isinstance(address, Path):
            raise SettingError("tls", "A Unix socket needs no TLS. Remove this key.")
        password = Secret.locate(self.password_env, self.password_file, folder)
        return Source(name, address, user, password, self.pool_size, tls, _existing_file("tls_ca", self.tls_ca, folder))


def may_use_plaintext(host: str, networks: Sequence[Network]) -> bool:
    if host == LOCAL_HOST:
        return True
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or any(address in network for network in networks)


def _parse_url(url: str, folder: Path) -> tuple[str, Address | Path]:
    # The URL may hold a password, so no message repeats it.
    malformed = SettingError("url", 'Write it like "mysql://reader@127.0.0.1:3306".')
    try:
        parts = urlsplit(url)
        port = parts.port or MYSQL_PORT
    except ValueError:
        raise malformed from None
    if parts.scheme != "mysql" or not parts.username or not parts.hostname:
        raise malformed
    if parts.password is not None:
        raise SettingError("url", "Take the password out of the URL, and give it as password_env or password_file.")
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    if options.keys() - {"socket"}:
        raise SettingError("url", "The only option of the URL is socket=PATH. TLS is set by the keys tls and tls_ca.")
    return unquote(parts.username), folder / options["socket"] if options else Address(parts.hostname, port)


def _from_environment(key: str, variable: str) -> bytes:
    if variable not in os.environ:
        raise SettingError(key, f"The environment variable {variable} is not set.")
    return os.fsencode(os.environ[variable])


def _path(key: str, name: str, folder: Path) -> Path:
    if "\0" in name:
        raise SettingError(key, "A path cannot hold the character U+0000.")
    if name.startswith("~/") and not os.path.isdir(folder / "~"):  # or a folder of that name would be made
        raise SettingError(key, "Only a shell knows ~. Write the whole path, or one that starts at this file's folder.")
    return folder / name


def _folder(key: str, name: str, folder: Path) -> Path:
    if os.path.isfile(path := _path(key, name, folder)):
        raise SettingError(key, f"{path} is a file. Name a folder.")
    return path


def _existing_file(key: str, name: str | None, folder: Path) -> Path | None:
    if name is None:
        return None
    if not os.path.isfile(path := _path(key, name, folder)):
        raise SettingError(key, f"There is no file {path}.")
    return path


def _host_name(text: str) -> str:
    if not re.fullmatch(r"[0-9A-Za-z_.-]+", text):
        raise SettingError(
            "http_hosts", f'"{text}" is not a host name. Write it like "sqlweir.internal", without a port.'
        )
    return text


def _network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise SettingError("plaintext_from", f'"{text}" is not a network. Write it like "10.0.0.0/8".') from None
