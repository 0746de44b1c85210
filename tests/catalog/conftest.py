import itertools
from dataclasses import dataclass
from pathlib import Path

import pytest

from sqlweir_proxy.cli.main import main
from sqlweir_proxy.upstream.introspect import read_schema
from tests.support.database import create_reader, load

HERE = Path(__file__).parent
NUMBERS = itertools.count()


@dataclass
class Done:
    status: int
    out: str
    err: str


@pytest.fixture
def sqlweir(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MYSQL_PWD", raising=False)

    def run(*words):
        status = main([str(word) for word in words])
        return Done(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def schema_of(mysql):
    """The Schema that a script makes, in a new database or in the one named."""

    def make(script, database=None):
        database = database or f"catalog_{next(NUMBERS)}"
        load(mysql, script, database)
        with mysql.connect() as connection:
            return read_schema(connection, [database])

    return make


@pytest.fixture(scope="session")
def helpdesk(mysql):
    load(mysql, (HERE / "helpdesk.sql").read_text(), "helpdesk")
    return create_reader(mysql, "helpdesk")


@pytest.fixture(scope="session")
def sakila(mysql):
    load(mysql, (HERE / "stores.sql").read_text(), "sakila")
    return create_reader(mysql, "sakila")
