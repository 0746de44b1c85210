"""The signing key and the listener's certificate. What the file does not give is generated into the state folder."""

import ipaddress
import os
import secrets
import socket
import ssl
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlweir_proxy.settings import MIN_SIGNING_KEY_BYTES, Server, SettingError
from sqlweir_proxy.settings.values import is_file

_CERTIFICATE_LIFE = timedelta(days=3650)
_SIGNING_KEY = "signing.key"
_PRIVATE_PART = b"-----BEGIN PRIVATE"


def signing_key(server: Server) -> bytes:
    if configured := server.configured_signing_key():
        return configured
    path = server.state / _SIGNING_KEY
    key = _read_or_create(path, lambda: secrets.token_hex(MIN_SIGNING_KEY_BYTES).encode()).strip()
    if len(key) < MIN_SIGNING_KEY_BYTES:
        raise SettingError("state", f"{path} is damaged. Restore it, or delete it to have a new key made.")
    return key


def existing_signing_key(server: Server) -> bytes:
    """For checking what was sealed, which a new key could not."""
    if server.signing_key_env is None and not is_file("state", server.state / _SIGNING_KEY):
        raise SettingError("state", f"Cannot read {server.state / _SIGNING_KEY}, which the proxy makes when it starts.")
    return signing_key(server)


def tls_context(server: Server) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.num_tickets = 1  # clients do not resume; but with none, one that uses Nagle's algorithm waits 40 ms
    _load_certificate(context, server)
    return context


def renew_certificate(context: ssl.SSLContext, server: Server) -> None:
    tls_context(server)  # a pair that fails half-way would leave `context` unusable
    _load_certificate(context, server)


def _load_certificate(context: ssl.SSLContext, server: Server) -> None:
    certificate = server.tls_cert or server.state / "tls.pem"
    if server.tls_cert is None:
        public_part = _read_or_create(certificate, _self_signed).partition(_PRIVATE_PART)[0]
        _read_or_create(server.state / "tls.crt", lambda: public_part)  # to hand to clients
    try:
        context.load_cert_chain(certificate, server.tls_key, password="")
    except OSError as error:
        if server.tls_cert is None:
            raise SettingError(
                "state", f"{certificate} is damaged. Delete it and tls.crt to have them made anew."
            ) from None
        cause = "they must be a matching pair, in PEM format, without a passphrase"
        if not isinstance(error, ssl.SSLError):
            cause = error.strerror or cause
        raise SettingError("tls_cert", f"Cannot use {certificate} with {server.tls_key}: {cause}.") from None


def _read_or_create(path: Path, make: Callable[[], bytes]) -> bytes:
    """The file appears whole or not at all, and only its owner may read it."""
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
                draft.write(make())
                draft.flush()
                os.fsync(draft.fileno())
                with suppress(FileExistsError):  # another process was first
                    os.link(draft.name, path)
        return path.read_bytes()
    except OSError as error:
        raise SettingError("state", f"Cannot read or create {path}: {error.strerror}.") from None


def _self_signed() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "sqlweir")])
    hosts = [x509.DNSName(host) for host in ("localhost", socket.gethostname()) if host.isascii()]
    addresses = [x509.IPAddress(ipaddress.ip_address(address)) for address in ("127.0.0.1", "::1")]
    start = datetime.now(UTC) - timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _CERTIFICATE_LIFE)
        .add_extension(x509.SubjectAlternativeName([*hosts, *addresses]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(Encoding.PEM) + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
