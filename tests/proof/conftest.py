from dataclasses import dataclass

import pytest

from tests.proof import worlds
from tests.proof.company import Company, create
from tests.proof.guarded import Guarded
from tests.support.database import ask


@dataclass
class Worlds:
    name: str
    a: Guarded
    b: Guarded
    mysql: object


@pytest.fixture(scope="package")
def connection(mysql):
    with mysql.connect(collation="utf8mb4_0900_ai_ci") as connection:
        yield connection


@pytest.fixture(scope="package")
def oracle(mysql):
    with mysql.connect(
        database=worlds.create(mysql, worlds.LAYOUTS[1], "oracle"), collation="utf8mb4_0900_ai_ci"
    ) as oracle:
        ask(
            oracle, "SET optimizer_switch = 'semijoin=off'"
        )  # MySQL's semijoins give a few generated queries wrong rows
        ask(oracle, "SET optimizer_switch = 'hash_set_operations=off'")  # so does this, from 8.2 on
        yield oracle


@pytest.fixture(scope="package")
def every_layout(mysql, connection):
    return [
        Worlds(layout.name, *(worlds.guarded(mysql, connection, layout, world) for world in "ab"), mysql)
        for layout in worlds.LAYOUTS
    ]


@pytest.fixture(params=range(len(worlds.LAYOUTS)), ids=[layout.name for layout in worlds.LAYOUTS])
def pair(every_layout, request):
    return every_layout[request.param]


@pytest.fixture(scope="package")
def company(mysql, connection):
    create(mysql)
    return Company(connection)


@pytest.fixture(scope="package")
def company_oracle(mysql, company):
    with mysql.connect(database="company_oracle", collation="utf8mb4_0900_ai_ci") as oracle:
        yield oracle
