"""Point a proxy, or a part of one, at a real Valkey."""

import itertools

from sqlweir_proxy.settings import Address, SharedState
from sqlweir_proxy.state.fleet import Fleet

SIGNING_KEY = "a key that the processes of one test share"
_databases = itertools.cycle(range(16))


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
