"""Run `sqlweir serve` as a real process."""

import copy
import json
import os
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import pymysql
import tomlkit

from sqlweir_proxy.demo.launcher import HOST, free_port
from tests.support.database import wait_for

SQLWEIR = Path(sysconfig.get_path("scripts")) / "sqlweir"
PASSWORD = "a password for tests"


@dataclass(frozen=True)
class Proxy:
    process: subprocess.Popen
    folder: Path
    host: str
    port: int
    url: str

    @property
    def config(self):
        return self.folder / "sqlweir.toml"

    def connect(self, user, **options):
        login = {"host": self.host, "port": self.port, "user": user, "password": PASSWORD}
        return pymysql.connect(**login | {"autocommit": True} | options)

    def http(self, user, **options):
        login = {"base_url": self.url, "auth": (user, PASSWORD), "timeout": 120, "trust_env": False}
        return httpx2.Client(**login | options)

    def log(self):
        """What the process has printed so far."""
        return (self.folder / "serve.log").read_text()

    def audit(self, connection=None):
        """The statements' records. On a shared proxy, an earlier test's client may still add to those of all."""
        records = (record for record in self._records() if "event" not in record)
        return [record for record in records if connection in (None, record["connection"])]

    def events(self):
        return [record for record in self._records() if "event" in record]

    def _records(self):
        *lines, _being_written = (self.folder / "audit.jsonl").read_bytes().split(b"\n")
        return list(map(json.loads, lines))


def write_config(folder, config, reader=None):
    """Write `folder/sqlweir.toml` from a dict, and return its path.

    What the dict leaves out is filled in: free ports, an audit file, `reader` as the source "main", and PASSWORD
    for each user.
    """
    config = copy.deepcopy(config)
    listeners = {"listen": f"{HOST}:{free_port()}", "http": f"{HOST}:{free_port()}"}
    config["server"] = listeners | {"audit": "audit.jsonl"} | config.get("server", {})
    if reader:
        (folder / "reader.secret").write_text(reader.password)
        sources = config.setdefault("sources", {})
        sources["main"] = {"url": reader.url, "password_file": "reader.secret"} | sources.get("main", {})
    (folder / "user.secret").write_text(PASSWORD)
    for user in config.get("users", {}).values():
        if not any(key.startswith("password") for key in user):
            user["password_file"] = "user.secret"
    path = folder / "sqlweir.toml"
    path.write_text(tomlkit.dumps(config))
    return path


@contextmanager
def serve(folder, config, reader=None, env=None, under=()):
    """A Proxy that accepts connections, on the file that `write_config` makes. Stopped when the block ends.

    `under` is a command that runs it, such as `prlimit`.
    """
    path = write_config(folder, config, reader)
    server = tomlkit.loads(path.read_text())["server"]
    host, _, port = server["listen"].rpartition(":")
    with (folder / "serve.log").open("w") as log:
        command = [*under, sys.executable, SQLWEIR, "serve", "-c", path]
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))
    proxy = Proxy(process, folder, host.strip("[]"), int(port), f"http://{server['http']}")
    try:
        wait_for(lambda: _listens(proxy), seconds=120)
        yield proxy
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def _listens(proxy):
    assert proxy.process.poll() is None, f"sqlweir serve ended:\n{proxy.log()}"
    return "listening on" in proxy.log()  # a port opens earlier: before the other ports, and the other workers
