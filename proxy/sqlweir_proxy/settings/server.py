"""`[server]`: the listeners, the state store and the limits of the proxy as a whole."""

import ipaddress
import os
import re
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote

from msgspec import Meta, Struct

from sqlweir_policy.budget import NotNegative, Positive
from sqlweir_proxy.settings.values import (
    Address,
    SettingError,
    context_trusting,
    existing_file,
    from_environment,
    path_in,
)

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

VALKEY_PORT = 6379
LOCAL_HOST = "localhost"  # the peer of a Unix socket
MIN_SIGNING_KEY_BYTES = 32

_STATE_URL = re.compile(
    r"(?:redis|valkey)(?P<tls>s)?://(?:(?P<user>[^:@/]*)(?P<password>:.*)?@)?"
    r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[0-9]{1,5})?)?"
)


class SharedState(Struct, frozen=True):
    """A Valkey or Redis server."""

    address: Address
    database: int
    user: str | None
    password_env: str | None
    tls: bool
    tls_ca: Path | None

    def password(self) -> str:
        return os.fsdecode(from_environment("state_password_env", self.password_env)) if self.password_env else ""

    def tls_context(self) -> ssl.SSLContext | None:
        return context_trusting("state_tls_ca", self.tls_ca) if self.tls else None


class _PlainKeys(Struct, frozen=True, kw_only=True):
    """The keys that are used just as the file gives them."""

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


class Server(_PlainKeys, frozen=True, kw_only=True):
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
        key = from_environment("signing_key_env", self.signing_key_env)
        if len(key) < MIN_SIGNING_KEY_BYTES:
            raise SettingError("signing_key_env", f"The key needs at least {MIN_SIGNING_KEY_BYTES} characters.")
        return key


class ServerSection(_PlainKeys, frozen=True, kw_only=True, forbid_unknown_fields=True):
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
            socket=None if self.socket is None else path_in("socket", self.socket, folder),
            http=Address.parse("http", self.http),
            admin=None if self.admin is None else Address.parse("admin", self.admin),
            state=_folder(state_key, state, folder),
            valkey=valkey,
            audit=None if self.audit == "stdout" else path_in("audit", self.audit, folder),
            tls_cert=existing_file("tls_cert", self.tls_cert, folder),
            tls_key=existing_file("tls_key", self.tls_key, folder),
            plaintext_from=tuple(map(_network, self.plaintext_from)),
            http_hosts=tuple(map(_host_name, self.http_hosts)),
            **{key: getattr(self, key) for key in _PlainKeys.__struct_fields__},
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
            existing_file("state_tls_ca", self.state_tls_ca, folder),
        )


def may_use_plaintext(host: str, networks: Sequence[Network]) -> bool:
    if host == LOCAL_HOST:
        return True
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or any(address in network for network in networks)


def _folder(key: str, name: str, folder: Path) -> Path:
    if os.path.isfile(path := path_in(key, name, folder)):
        raise SettingError(key, f"{path} is a file. Name a folder.")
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
