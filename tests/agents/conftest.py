from contextlib import ExitStack

import pytest

from tests.agents import shop
from tests.serve.shop import Watch
from tests.support.database import create_reader, load
from tests.support.proxy import serve


@pytest.fixture(scope="session")
def agents_reader(mysql):
    load(mysql, shop.SCHEMA, shop.DATABASE)
    return create_reader(mysql, shop.DATABASE)


@pytest.fixture(scope="session")
def door(agents_reader, tmp_path_factory):
    policy = shop.policy({"http_hosts": ["Proxy.internal"]})
    with serve(tmp_path_factory.mktemp("door"), policy, agents_reader) as started:
        yield started
    assert "internal error" not in started.log()
    assert "Traceback" not in started.log()


@pytest.fixture
def http(door):
    """Makes clients, and closes them after the test."""
    with ExitStack() as stack:
        yield lambda user="ana", proxy=door, **options: stack.enter_context(proxy.http(user, **options))


@pytest.fixture
def ana(http):
    return http()


@pytest.fixture
def database(root, agents_reader):
    return Watch(root, agents_reader)
