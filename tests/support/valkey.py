"""Start a real Valkey, and point a proxy, or a part of one, at it."""

import itertools
import os
import subprocess
from contextlib import contextmanager

from sqlweir_proxy.demo.install import fetch
from sqlweir_proxy.demo.launcher import LocalServer, run_server
from sqlweir_proxy.settings import Address, SharedState
from sqlweir_proxy.state.fleet import Fleet

VALKEY_VERSION = "9"
SIGNING_KEY = "a key that the processes of one test share"
_databases = itertools.cycle(range(16))


class Valkey(LocalServer):
    """A running server, which keeps nothing on the disk."""

    @property
    def url(self):
        return f"redis://{self.host}:{self.port}"

    def run(self, *command):
        """What valkey-cli prints for it."""
        line = [str(self.programs / "valkey-cli"), "-h", self.host, "-p", str(self.port), *command]
        environment = os.environ | {"REDISCLI_AUTH": self.password}
        return subprocess.run(line, capture_output=True, env=environment).stdout.decode(errors="replace").strip()

    def is_up(self):
        return (self.folder / "server.pid").exists() and self.run("PING") == "PONG"


@contextmanager
def run_valkey(*options):
    program = fetch(f"valkey-server {VALKEY_VERSION}.*") / "valkey-server"

    def commands(server):
        settings = server.folder / "valkey.conf"
        settings.write_text(f'requirepass {server.password}\npidfile server.pid\nsave ""\n')
        place = ["--dir", str(server.folder), "--bind", server.host, "--port", str(server.port)]
        return [[str(program), str(settings), *place, *options]]

    with run_server(program, Valkey, commands, Valkey.is_up) as server:
        yield server


def empty_database(valkey):
    number = next(_databases)
    assert valkey.run("-n", str(number), "FLUSHDB") == "OK"
    return number


def shared_state(valkey):
    """The keys of `[server]` for an empty store, and the environment that goes with them."""
    server = {
        "state": f"{valkey.url}/{empty_database(valkey)}",
        "state_password_env": "STORE_PASSWORD",
        "signing_key_env": "SIGNING_KEY",
    }
    return server, {"STORE_PASSWORD": valkey.password, "SIGNING_KEY": SIGNING_KEY}


async def join(valkey, nursery, monkeypatch, database=None, key=SIGNING_KEY):
    """A member of a fleet, in this process."""

    monkeypatch.setenv("STORE_PASSWORD", valkey.password)
    database = empty_database(valkey) if database is None else database
    settings = SharedState(Address(valkey.host, valkey.port), database, None, "STORE_PASSWORD", False, None)
    fleet = Fleet(settings, key.encode())
    await nursery.start(fleet.follow, lambda _: None)
    return fleet
