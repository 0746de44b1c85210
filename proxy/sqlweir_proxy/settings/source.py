"""`[sources.NAME]`: a database server, and how to reach it."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec import Meta, Struct

from sqlweir_proxy.settings.passwords import Secret
from sqlweir_proxy.settings.values import Address, SettingError, content_of, context_trusting, existing_file, path_in

if TYPE_CHECKING:
    import pymysql


TlsMode = Literal["verify-identity", "verify-ca", "off"]
MYSQL_PORT = 3306
_ACCESS_DENIED, _NO_PLUGIN, _TLS_FAILED, _TLS_DEMANDED = 1045, 1524, 2026, 3159
# Whatever the server's defaults are: a part of a schema, or of an account's grants, would pass for the whole.
_WHOLE_RESULTS = "SET sql_select_limit = 18446744073709551615, sql_big_selects = 1, max_execution_time = 60000"


class Source(Struct, frozen=True):
    name: str
    address: Address | Path  # a path is a Unix socket
    user: str
    password: Secret
    pool_size: int = 16
    tls: TlsMode = "off"
    tls_ca: Path | None = None
    tls_ca_content: bytes = b""  # only compared, so that a reload tells a renewed file from the former one
    lag_query: str | None = None

    def tls_context(self) -> ssl.SSLContext | None:
        if self.tls == "off":
            return None
        context = context_trusting("tls_ca", self.tls_ca)
        context.check_hostname = self.tls == "verify-identity"
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # MySQL's generated certificates lack key identifiers
        return context

    def connect(self, timeout: float = 10) -> "pymysql.Connection[pymysql.cursors.Cursor]":
        """A blocking connection. It raises `SettingError`, with the key that fits, when it cannot be made."""
        import pymysql

        context, address = self.tls_context(), self.address
        try:
            connection = pymysql.connect(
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
        with suppress(pymysql.MySQLError):  # a server that is no MySQL is still to be refused by its name
            connection.query(_WHOLE_RESULTS)
        return connection

    def _diagnose(self, code: object, cause: object) -> SettingError:
        if isinstance(cause, ssl.SSLCertVerificationError):
            problem = f"The certificate of {self.address} was not accepted: {cause.verify_message}"
            if "mismatch" in cause.verify_message:
                return SettingError("tls", f'{problem} For a certificate that MySQL made, set tls = "verify-ca".')
            return SettingError("tls_ca", f"{problem}. Set tls_ca to its authority's file; MySQL's own is ca.pem.")
        if code == _TLS_FAILED:
            return SettingError("tls", f'{self.address} offers no TLS. Turn it on there, or set tls = "off".')
        if code == _TLS_DEMANDED:
            return SettingError("tls", f'{self.address} demands TLS. Set tls = "verify-identity" or "verify-ca".')
        if code == _ACCESS_DENIED:
            key = "password_file" if self.password.file else "password_env"
            problem = f"{self.address} refused the user {self.user} with this password. {self.password.oddity()}"
            return SettingError(key, problem.rstrip())
        if code == _NO_PLUGIN:  # MySQL also says so of some accounts that do not exist
            return SettingError("url", f"{self.address} refused the user {self.user}: {cause}")
        return SettingError("url", f"Cannot connect to {self.address}: {cause}")


class SourceSection(Struct, frozen=True, forbid_unknown_fields=True):
    url: str  # mysql://USER@HOST:PORT, or mysql://USER@localhost?socket=PATH
    password_env: str | None = None
    password_file: str | None = None
    pool_size: Annotated[int, Meta(gt=0, le=10_000)] = 16
    tls: TlsMode | None = None  # by default "off" for a local database, and "verify-identity" for any other
    tls_ca: str | None = None
    lag_query: Annotated[str, Meta(min_length=1)] | None = None  # gives the seconds by which a replica is behind

    def resolve(self, name: str, folder: Path) -> Source:
        user, address = _parse_url(self.url, folder)
        needs_no_tls = isinstance(address, Path) or (address.is_local and self.tls_ca is None)
        tls = self.tls or ("off" if needs_no_tls else "verify-identity")
        if tls == "verify-ca" and self.tls_ca is None:
            raise SettingError("tls_ca", 'tls = "verify-ca" needs the file of the authority to trust.')
        if tls != "off" and isinstance(address, Path):
            raise SettingError("tls", "A Unix socket needs no TLS. Remove this key.")
        password = Secret.locate(self.password_env, self.password_file, folder)
        authority = existing_file("tls_ca", self.tls_ca, folder)
        content = content_of("tls_ca", authority) if authority else b""
        return Source(name, address, user, password, self.pool_size, tls, authority, content, self.lag_query)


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
    address = path_in("url", options["socket"], folder) if options else Address(parts.hostname, port)
    return unquote(parts.username), address
