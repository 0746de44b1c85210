from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.operations import world
from tests.serve.shop import Watch
from tests.support.database import create_reader, load
from tests.support.proxy import Proxy, serve
from tests.support.valkey import shared_state


@pytest.fixture(scope="session")
def running_reader(mysql):
    load(mysql, world.SCHEMA, world.DATABASE)
    return create_reader(mysql, world.DATABASE)


@pytest.fixture
def watch(root, running_reader):
    return Watch(root, running_reader)


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda proxy, user: stack.enter_context(world.log_in(proxy, user))


@dataclass(frozen=True)
class Site:
    """Two replicas on Valkey. On the embedded store, `one` and `two` are the same process."""

    one: Proxy
    two: Proxy
    env: dict

    def command(self, *words):
        done = world.command(self.two.folder, *words, env=self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture(scope="module", params=["embedded", "valkey"])
def site(request, running_reader, tmp_path_factory):
    server, env = shared_state(request.getfixturevalue("valkey")) if request.param == "valkey" else ({}, {})
    with ExitStack() as stack:
        replicas = []
        for _ in range(2 if server else 1):
            folder = tmp_path_factory.mktemp(request.param)
            config = world.with_tokens(world.policy(server | {"concurrency": 4}), folder)
            replicas.append(stack.enter_context(serve(folder, config, running_reader, env)))
        yield Site(replicas[0], replicas[-1], env)
    assert all("internal error" not in replica.log() for replica in replicas)
