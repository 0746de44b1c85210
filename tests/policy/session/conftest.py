import pytest

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.session import Client, Ok, Rows, Session
from sqlweir_proxy.upstream.introspect import read_schema
from tests.policy.session.worlds import load_worlds
from tests.support.database import Answer, Failure, create_reader

UTF8MB4 = 255


class Local:
    """A session, driven as a front would drive it."""

    def __init__(self, catalog, collation_id=UTF8MB4, **handshake):
        (schema,) = catalog.schemas.values()
        client = Client(7, "10.1.2.3", collation_id, **handshake)
        self.session = Session(Principal("cleo", "clerk", ("ours",)), schema, client, Budget())
        self.view = catalog.view("clerk")

    def outcome(self, sql, *parameters):
        try:
            return self.session.execute(self.session.command(sql), self.view, parameters)
        except Refusal as refusal:
            self.session.failed(refusal)
            return Failure(refusal.code, str(refusal))

    def ask(self, sql, *parameters):
        match outcome := self.outcome(sql, *parameters):
            case Ok():
                return Answer((), (), [])
            case Rows(fields, rows):
                return Answer(tuple(f.label for f in fields), tuple(f.type for f in fields), list(rows))
        return outcome


@pytest.fixture(scope="package")
def catalog(mysql):
    policy = load_worlds(mysql, "session_whole", "session_seen")
    with create_reader(mysql, "session_whole").connect() as connection:
        return build_catalog(policy, read_schema(connection, ["session_whole"]))


@pytest.fixture
def connect(catalog):
    return lambda **handshake: Local(catalog, **handshake)


@pytest.fixture
def local(connect):
    local = connect()
    local.session.use("session_whole", local.view)
    return local


@pytest.fixture(scope="package")
def twin_reader(mysql, catalog):
    return create_reader(mysql, "session_seen")


@pytest.fixture
def twin(twin_reader):
    """MySQL itself, holding only what the session's role may see."""
    with twin_reader.connect(database="session_seen", collation="utf8mb4_0900_ai_ci") as connection:
        yield connection
