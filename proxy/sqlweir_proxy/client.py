"""What the commands that are clients of a running proxy share: their login, and their words for its failures."""

import argparse
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2

from sqlweir_proxy.settings import Secret, ServerSection, SettingError
from sqlweir_proxy.urls import http_url, is_in_the_clear, is_local

_CONNECT_SECONDS = 10


class ProxyError(Exception):
    """The proxy cannot be asked, or has refused. The message is meant for the user."""


def add_login_arguments(parser: argparse.ArgumentParser) -> None:
    url = os.environ.get("SQLWEIR_URL") or f"http://{ServerSection().http}"
    parser.add_argument("--url", default=url, help="the proxy's HTTP address (default: $SQLWEIR_URL, or %(default)s)")
    parser.add_argument("--user", default=os.environ.get("SQLWEIR_USER"), help="default: $SQLWEIR_USER")
    parser.add_argument("--password-file", type=Path, metavar="FILE", help="default: the password in $SQLWEIR_PASSWORD")
    parser.add_argument("--ca", type=Path, metavar="FILE", help="a certificate to trust, such as the proxy's tls.crt")
    parser.add_argument("--plaintext", action="store_true", help="allow http:// to another host")


def client_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """For an httpx2 client, plain or async. The proxy keeps the deadlines, so a read has none here."""
    if (url := http_url(arguments.url, "/mcp")) is None:
        raise ProxyError("Write --url like http://127.0.0.1:6080, without a user or a password.")
    if is_in_the_clear(url) and not arguments.plaintext:
        raise ProxyError(f"{url} would carry your password in the clear. Use https://, or give --plaintext.")
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    options = {"base_url": url, "timeout": timeout, "trust_env": not is_local(url)} | _credentials(arguments)
    if arguments.ca:
        try:
            options["verify"] = ssl.create_default_context(cafile=arguments.ca)
        except OSError as error:
            cause = "it holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
            raise ProxyError(f"Cannot use {arguments.ca}: {cause}.") from None
    return options


@contextmanager
def reaching(url: httpx2.URL) -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPError as error:
        advice = "Is `sqlweir serve` running, with that as its HTTP address? By default the port is 6080."
        if "CERTIFICATE" in (cause := _cause_of(error)):
            advice = "Give its certificate as --ca, and in --url a host that the certificate names."
        raise ProxyError(f"Cannot reach the proxy at {url}: {cause}. {advice}") from None


def _cause_of(error: BaseException) -> str:
    """On trio, a failure of TLS comes wrapped in errors that have no text."""
    while not str(error) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error) or type(error).__name__


def json_of(response: httpx2.Response) -> Any:
    """The body of an answer. A refusal is raised, in the proxy's own words."""
    try:
        body = response.json()
        if response.is_success:
            return body
        message = body["error"]["message"]
    except (ValueError, LookupError, TypeError):
        message = f"{response.url} answered {response.status_code}, and not as sqlweir does. Check --url."
    raise ProxyError(message)


def _credentials(arguments: argparse.Namespace) -> dict[str, Any]:
    if not arguments.user and (token := os.environ.get("SQLWEIR_TOKEN", "").strip()):
        return {"headers": {"authorization": b"Bearer " + os.fsencode(token)}}
    if not arguments.user:
        raise ProxyError("Say who you are: give --user, or set SQLWEIR_USER or SQLWEIR_TOKEN.")
    file = arguments.password_file and arguments.password_file.absolute()  # an MCP host picks the working folder
    try:
        password = Secret("SQLWEIR_PASSWORD", file).read()
    except SettingError as error:
        raise ProxyError(error.problem + ("" if file else " Or give --password-file.")) from None
    return {"auth": (os.fsencode(arguments.user), password)}
