import pytest

from sqlweir_proxy.demo.shop import load_shop
from tests.clients.shop import DATABASE, Shop
from tests.support.database import create_reader
from tests.support.proxy import serve
from tests.support.shop import shop_config


@pytest.fixture(scope="session")
def shop(mysql, tmp_path_factory):
    load_shop(mysql, DATABASE)
    config = shop_config(DATABASE)
    config["roles"]["patient"] = {"extends": "analyst", "joins": "any", "budget": {"max_examined_rows": 10**18}}
    config["users"]["patient"] = {"role": "patient", "tenant": "acme"}
    reader = create_reader(mysql, DATABASE)
    with serve(tmp_path_factory.mktemp("clients"), config, reader) as proxy:
        yield Shop(mysql, reader, proxy)
        assert "Traceback" not in proxy.log()
