"""The one visit that `sqlweir init` pays to a database, with an administrator's login."""

import argparse
import getpass
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote, urlencode, urlsplit, urlunsplit

import pymysql
from msgspec import Struct, structs

from sqlweir_policy.catalog.findings import quoted, suggestion
from sqlweir_policy.catalog.schema import Schema, TableSchema, fold, quote_name
from sqlweir_proxy.cli.common import CommandError
from sqlweir_proxy.cli.progress import progress
from sqlweir_proxy.schemas import SCHEMA_TIMEOUT_SECONDS
from sqlweir_proxy.settings import Address, Secret, SettingError, Source, SourceSection
from sqlweir_proxy.upstream.fitness import unfitness, unsupported_server
from sqlweir_proxy.upstream.introspect import read_schema, user_databases

URL_FORM = "mysql://USER@HOST:PORT/DATABASE"
# A source only takes a password from a variable or a file. This variable is set for this process alone.
_TYPED_PASSWORD = "SQLWEIR_INIT_PASSWORD"


def add_login_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", metavar="URL", help=f"{URL_FORM}; list several databases with commas, or none for all")
    password = parser.add_mutually_exclusive_group()
    password.add_argument("--password-env", metavar="NAME", help="by default, MYSQL_PWD or else a prompt")
    password.add_argument("--password-file", metavar="FILE")
    parser.add_argument("--tls", choices=("verify-identity", "verify-ca", "off"), help="as a source's key tls")
    parser.add_argument("--tls-ca", metavar="FILE", help="the authority that signed the database's certificate")


class Login(Struct):
    source: Source
    section: SourceSection
    databases: list[str]
    typed_password: str  # in the URL or at the prompt

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> Self:
        try:
            parts = urlsplit(arguments.url.encode().decode())  # bytes that are no text end here
            host = parts.netloc.rpartition("@")[2]
            url = urlunsplit((parts.scheme, f"{parts.username or ''}@{host}", "", parts.query, ""))
            variable, file = arguments.password_env, arguments.password_file
            if not (variable or file or parts.password) and "MYSQL_PWD" in os.environ:
                variable = "MYSQL_PWD"
            section = SourceSection(url, variable, file, tls=arguments.tls, tls_ca=arguments.tls_ca)
            source = section.resolve("main", Path.cwd())
        except (ValueError, SettingError) as error:
            if isinstance(error, SettingError) and error.key != "url":
                raise _in_options(error) from None
            raise CommandError(f"Write the URL like {URL_FORM}, with %XX for any @ : / ? # in a password.") from None
        databases = [unquote(name) for name in parts.path.strip("/").split(",") if name]
        return cls(source, section, databases, unquote(parts.password or ""))

    @property
    def user(self) -> str:
        return self.source.user

    def connect(self) -> "pymysql.Connection[Any]":
        """It prompts for a password only if none was given and the server wants one."""
        source = self.source
        if self.typed_password:
            os.environ[_TYPED_PASSWORD] = self.typed_password
            source = structs.replace(source, password=Secret(_TYPED_PASSWORD))
        try:
            with progress(f"Connecting to {source.address}"):
                return source.connect(SCHEMA_TIMEOUT_SECONDS)
        except SettingError as error:
            if error.key != "password_env" or source.password != Secret():
                raise _in_options(error) from None
        with suppress(EOFError):
            self.typed_password = getpass.getpass(f"Password of {source.user}: ") if sys.stdin.isatty() else ""
        if not self.typed_password:
            ways = "Type it at the prompt, or give --password-env or --password-file."
            raise CommandError(f"{source.address} wants a password for {source.user}. {ways}")
        return self.connect()

    def source_keys(self, user: str, folder: Path, *, with_password: bool = True) -> dict[str, str]:
        """This login as the keys of a source, for a file in `folder`."""
        address, password, authority = self.source.address, self.source.password, self.source.tls_ca
        place = f"localhost?{urlencode({'socket': address}, safe='/')}" if isinstance(address, Path) else address
        found = {"url": f"mysql://{quote(user, safe='')}@{place}", "tls": self.section.tls}
        found["tls_ca"] = _seen_from(folder, authority)
        if with_password and not self.typed_password:
            found["password_env"] = password.variable
            found["password_file"] = _seen_from(folder, password.file)
        return {key: value for key, value in found.items() if value}


class Survey(Struct, frozen=True):
    address: Address | Path
    schema: Schema
    tables: list[TableSchema]  # those of the databases that were asked for
    is_fit: bool  # the login may serve as the proxy's account
    hosts: Mapping[str, str]  # of the accounts that the login can see, by user
    host: str  # for a new account
    needs_tls: bool

    def account(self, user: str) -> str:
        return f"{quote_name(user)}@{quote_name(self.hosts.get(user, self.host))}"

    def unused_name(self, user: str) -> str:
        return next(name for n in count(1) if (name := f"{user}{n if n > 1 else ''}") not in self.hosts)

    def create_user(self, user: str, password: str | None) -> str:
        if user in self.hosts:
            return "-- The account exists."
        secret = "RANDOM PASSWORD"
        if password is not None:
            secret = "'" + password.replace("\\", "\\\\").replace("'", "''") + "'"
        requirement = " REQUIRE SSL" if self.needs_tls else ""
        return f"CREATE USER {self.account(user)} IDENTIFIED BY {secret}{requirement};"


def survey(login: Login, databases: Sequence[str], also: Iterable[str] = ()) -> Survey:
    """Without `databases`, all that the login can see. Those in `also` are read, but not proposed."""
    address = login.source.address
    try:
        with login.connect() as connection, connection.cursor() as cursor, progress("Reading the schema"):
            cursor.execute("SELECT VERSION(), @@version_comment, SUBSTRING_INDEX(USER(), '@', -1)")
            version, product, seen_as = cursor.fetchall()[0]
            if problem := unsupported_server(version, product):
                raise CommandError(problem)
            visible = user_databases(connection)
            schema = read_schema(connection, {*(databases or visible), *also})
            cursor.execute("SELECT DISTINCT grantee FROM information_schema.user_privileges ORDER BY 1")
            grantees = (name[1:-1].rpartition("'@'") for (name,) in cursor.fetchall())  # each is 'user'@'host'
            hosts = {user: host for user, _, host in grantees}
            is_fit = not unfitness(connection, ())
    except pymysql.MySQLError as error:
        raise CommandError(f"Reading from {address} failed: {error.args[-1]}") from None
    form = fold if schema.folds_table_names else str
    for name in login.databases:
        if form(name) not in map(form, visible):
            raise CommandError(f"{login.user} sees no database {quoted(name)}.{suggestion(name, visible)}")
    wanted = set(map(form, databases or visible))
    tables = [table for table in schema.tables.values() if form(table.database) in wanted]
    if not tables:
        raise CommandError(f"{login.user} sees no table at {address}. Connect as a user who may read the schema.")
    local = isinstance(address, Path) or address.is_local
    return Survey(address, schema, tables, is_fit, hosts, seen_as if local else "%", login.source.tls != "off")


def _seen_from(folder: Path, file: Path | None) -> str | None:
    if file and file.is_relative_to(folder.absolute()):
        file = file.relative_to(folder.absolute())
    return str(file) if file else None


def _in_options(error: SettingError) -> CommandError:
    """A source's problem, with the options of init in place of the file's keys."""
    problem = re.sub(r'\btls = "([a-z-]+)"', r"--tls \1", error.problem).replace("tls_ca", "--tls-ca")
    return CommandError(problem)
