import select
import socket
from contextlib import ExitStack, closing

import pytest

from sqlweir_proxy.transport import Transport
from tests.serve import shop
from tests.serve.raw import OK, Raw
from tests.support.database import create_reader, load
from tests.support.proxy import serve


@pytest.fixture(scope="session")
def served_reader(mysql):
    load(mysql, shop.SCHEMA, shop.DATABASE)
    return create_reader(mysql, shop.DATABASE)


@pytest.fixture(scope="session")
def proxy(served_reader, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("proxy"), shop.policy(), served_reader) as started:
        yield started
    assert "internal error" not in started.log()


@pytest.fixture(scope="session")
def narrow(served_reader, tmp_path_factory):
    """A proxy whose clients all share one connection to the database."""
    with serve(tmp_path_factory.mktemp("narrow"), shop.policy(pool_size=1), served_reader) as started:
        yield started
    assert "internal error" not in started.log()


@pytest.fixture
def watch(root, served_reader):
    return shop.Watch(root, served_reader)


@pytest.fixture
def connect(proxy):
    """Logs a raw client in, to the proxy or to another server, and closes it after the test."""
    with ExitStack() as stack:

        def connect(user="ana", server=proxy, flags=0, collation=255, **login):
            client = stack.enter_context(Raw(server, flags, collation))
            assert client.log_in(user, database=shop.DATABASE, **login) == OK
            return client

        yield connect


@pytest.fixture
def direct(connect, served_reader):
    def direct(**options):
        served_reader.connect().close()  # after a full login, MySQL takes the fast path
        return connect(served_reader.user, served_reader, password=served_reader.password, **options)

    return direct


@pytest.fixture(params=["with epoll", "without"])
async def ends(request, monkeypatch):
    if request.param == "without":
        monkeypatch.delattr(select, "epoll", raising=False)
    ours, theirs = socket.socketpair()
    with closing(Transport(ours, 100)) as transport, theirs:
        yield transport, theirs
