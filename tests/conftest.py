import pytest
from hypothesis import HealthCheck, settings

from sqlweir_proxy.demo.launcher import run_mysql

pytest.register_assert_rewrite("tests.support")

# A run must repeat, and pass on a loaded machine.
settings.register_profile("seeded", deadline=None, derandomize=True, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mysql():
    """One real MySQL for the whole run. Each test module keeps to databases of its own."""
    with run_mysql("--max-connections=500") as server:
        yield server


@pytest.fixture(scope="session")
def valkey():
    from tests.support.valkey import run_valkey  # only after its assertions are set to be rewritten

    with run_valkey() as server:
        yield server


@pytest.fixture
def root(mysql):
    with mysql.connect() as connection:
        yield connection
