"""Start a private server, such as MySQL, on a free loopback port."""

import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeVar

import pymysql
from pymysql.constants import CLIENT

from sqlweir_proxy.demo import keeper
from sqlweir_proxy.demo.install import LaunchError, fetch

HOST = "127.0.0.1"
DEFAULT_VERSION = "8.4"
START_SECONDS = 180
PORT_ATTEMPTS = 3


@dataclass(frozen=True)
class LocalServer:
    programs: Path
    folder: Path
    port: int
    password: str = field(repr=False)
    host: str = HOST

    @property
    def pid(self) -> int:
        return int((self.folder / "server.pid").read_text())

    def crash(self) -> None:
        """Kills it. It starts again at once, on the same port and folder."""
        (self.folder / keeper.RESTART).touch()
        os.kill(self.pid, signal.SIGKILL)


S = TypeVar("S", bound=LocalServer)


class MySQL(LocalServer):
    """A running server. `password` is root's."""

    @property
    def socket(self) -> Path:
        return self.folder / "mysql.sock"

    @property
    def data(self) -> Path:
        """The data folder, which also holds the generated certificates, such as ca.pem."""
        return self.folder / "data"

    def is_up(self) -> bool:
        with suppress(pymysql.OperationalError), self.connect(read_timeout=START_SECONDS):
            return True
        return False

    def connect(self, **options: Any) -> "pymysql.Connection[Any]":
        """A connection as root, in autocommit mode. Options are PyMySQL's."""
        options.setdefault("autocommit", True)
        return pymysql.connect(unix_socket=str(self.socket), user="root", password=self.password, **options)

    def run(self, script: str) -> None:
        """Run several statements as root."""
        with self.connect(client_flag=CLIENT.MULTI_STATEMENTS) as connection, connection.cursor() as cursor:
            cursor.execute(script.strip())
            while cursor.nextset():
                pass


_recent_ports: deque[int] = deque(maxlen=100)


def free_port() -> int:
    """The system may offer a port again before its first taker has bound it."""
    while True:
        with socket.create_server((HOST, 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _recent_ports:
            _recent_ports.append(port)
            return port


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError):
        return False
    return True


def find_mysqld() -> Path:
    """The server that SQLWEIR_MYSQLD names, or else conda-forge's build of SQLWEIR_MYSQL_VERSION."""
    if chosen := os.environ.get("SQLWEIR_MYSQLD"):
        if found := shutil.which(os.path.expanduser(chosen)):
            return Path(found).absolute()
        raise LaunchError(f"SQLWEIR_MYSQLD is {chosen!r}, which is not a program. Give the path of mysqld.")
    version = os.environ.get("SQLWEIR_MYSQL_VERSION") or DEFAULT_VERSION
    if not re.fullmatch(r"\d+(\.\d+){0,2}", version):
        raise LaunchError(f"SQLWEIR_MYSQL_VERSION is {version!r}. Give a version such as 8.0, 8.4 or 9.")
    try:
        return fetch(f"mysql-server {version}.*", f"mysql-client {version}.*") / "mysqld"
    except LaunchError as error:
        raise LaunchError(f"{error}\nTo use a MySQL that is installed, set SQLWEIR_MYSQLD to its mysqld.") from error


@contextmanager
def run_mysql(*options: str) -> Iterator[MySQL]:
    """An empty server, with these extra mysqld options. It and its data are gone when the block ends."""
    mysqld = find_mysqld()

    def commands(server: MySQL) -> list[list[str]]:
        command = _command(mysqld, server, options)
        return [[*command, "--initialize-insecure"], command]

    with run_server(mysqld, MySQL, commands, MySQL.is_up) as server:
        yield server


@contextmanager
def run_server(
    program: Path, kind: type[S], commands: Callable[[S], list[list[str]]], is_up: Callable[[S], bool]
) -> Iterator[S]:
    """The last of `commands` is the server, and those before it prepare its folder."""
    for _ in range(PORT_ATTEMPTS):
        folder = Path(tempfile.mkdtemp(prefix=f"sqlweir-{kind.__name__.lower()}-"))
        server = kind(program.parent, folder, free_port(), secrets.token_hex(16))
        with tempfile.TemporaryFile() as log, _kept(folder, commands(server), log) as process:
            deadline = time.monotonic() + START_SECONDS
            while process.poll() is None and time.monotonic() < deadline:
                if is_up(server):
                    yield server
                    return
                time.sleep(0.05)
            log.seek(0)
            lines = log.read().decode(errors="replace").splitlines()
        # Between our choice of a port and the server's bind, someone else may take it.
        if not any("Address already in use" in line for line in lines):
            break
    causes = [line for line in lines if "[ERROR]" in line] or lines[-5:]
    raise LaunchError("\n  ".join([f"{program} did not start.", *causes]))


def _command(mysqld: Path, server: MySQL, options: Sequence[str]) -> list[str]:
    # Other users of this machine can reach the port, so root has a password before it opens.
    first_statements = server.folder / "init.sql"
    first_statements.write_text(f"ALTER USER root@localhost IDENTIFIED BY '{server.password}';\n")
    return [
        str(mysqld),
        "--no-defaults",
        *(["--user=root"] if os.geteuid() == 0 else []),
        f"--datadir={server.data}",
        f"--socket={server.socket}",
        f"--pid-file={server.folder / 'server.pid'}",
        f"--tmpdir={server.folder}",
        f"--init-file={first_statements}",
        f"--bind-address={server.host}",
        f"--port={server.port}",
        "--mysqlx=OFF",
        "--character-set-server=utf8mb4",
        "--skip-log-bin",
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-flush-method=nosync",
        "--innodb-doublewrite=OFF",
        *options,
    ]


@contextmanager
def _kept(folder: Path, commands: Sequence[Sequence[str]], log: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(
        [sys.executable, "-I", keeper.__file__, folder, json.dumps(commands)],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,  # Ctrl-C is for the owner, who may still need the server to shut down in order.
    )
    try:
        yield process
    finally:
        process.communicate()  # Closes the keeper's pipe, and waits until it has cleaned up.
