import pytest

from tests.deploy.shipped import DATABASE, DEPLOY
from tests.support.database import create_reader, load


@pytest.fixture(scope="session")
def shop_reader(mysql):
    _, *statements, _ = (DEPLOY / "compose/shop.sql").read_text().splitlines()  # but for CREATE DATABASE and GRANT
    load(mysql, "\n".join(statements).replace("shop.", ""), DATABASE)
    return create_reader(mysql, DATABASE)
