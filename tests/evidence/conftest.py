import pytest

from tests.evidence import staff
from tests.evidence.logs import Site
from tests.support.database import create_reader, load
from tests.support.proxy import serve


@pytest.fixture
def site(tmp_path, capsys):
    return Site(tmp_path / "site", capsys)


@pytest.fixture(scope="session")
def staff_reader(mysql):
    load(mysql, staff.SCHEMA, "evidence")
    return create_reader(mysql, "evidence")


@pytest.fixture(scope="session")
def watched(staff_reader, tmp_path_factory):
    """A proxy, and the URL of its admin listener."""
    config, admin = staff.with_admin(staff.policy())
    with serve(tmp_path_factory.mktemp("watched"), config, staff_reader) as proxy:
        yield proxy, admin
    assert "internal error" not in proxy.log()
