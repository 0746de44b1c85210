import pytest

from sqlweir_proxy.upstream.introspect import read_schema
from tests.decoding import world
from tests.support.database import create_reader, load
from tests.support.proxy import serve


@pytest.fixture(scope="session")
def clinic_schema(mysql):
    load(mysql, world.SCHEMA, world.DATABASE)
    with mysql.connect() as connection:
        return read_schema(connection, [world.DATABASE])


@pytest.fixture(scope="session")
def clinic(mysql, clinic_schema, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("clinic"), world.policy(), create_reader(mysql, world.DATABASE)) as proxy:
        yield proxy
    assert "Traceback" not in proxy.log()
