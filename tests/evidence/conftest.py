import pytest

from tests.evidence.logs import Site


@pytest.fixture
def site(tmp_path, capsys):
    return Site(tmp_path / "site", capsys)
