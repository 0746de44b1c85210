"""Several sources, and a source or a schema for each tenant."""

import secrets
from dataclasses import replace

import pytest
import tomlkit

from sqlweir_policy.catalog.findings import PolicyError
from sqlweir_policy.catalog.load import build_catalog
from sqlweir_proxy.demo.launcher import run_mysql
from sqlweir_proxy.upstream.introspect import read_schema
from tests.operations import world
from tests.operations.world import command, token
from tests.serve.forwarder import Forwarder
from tests.support.database import ask, create_reader, load, rows, wait_for
from tests.support.proxy import serve

NOTES = "SELECT body FROM app.notes"
TABLES = {
    "app.notes": {"isolated": True, "source": "main"},
    "app.recent": {"isolated": True, "source": "main"},
    "app.bills": {"tenant": "tenant", "source": "main"},
    "common.plans": {"shared": True, "source": "main"},
}


def copy(mysql, database, owner):
    script = f"""CREATE TABLE notes (id INT PRIMARY KEY, body VARCHAR(20)); INSERT INTO notes VALUES (1, 'of {owner}');
        CREATE VIEW recent AS SELECT body FROM notes;
        CREATE TABLE bills (tenant VARCHAR(20), total INT); INSERT INTO bills VALUES ('{owner}', 1), ('stranger', 2)"""
    load(mysql, script, database)


@pytest.fixture(scope="module")
def copies(mysql):
    for database, owner in (
        ("app", "the model"),
        ("app_acme", "acme"),
        ("app_b-2", "b-2"),
        ("app_own", "named"),
        ("app_odd", "odd"),
    ):
        copy(mysql, database, owner)
    load(mysql, "CREATE TABLE plans (name TEXT); INSERT INTO plans VALUES ('basic')", "common")
    return create_reader(mysql, "app%", "common")


@pytest.fixture(scope="module")
def far_path():
    with run_mysql() as far, Forwarder(far) as path:
        copy(far, "app", "far")
        load(far, "CREATE TABLE rates (rate INT); INSERT INTO rates VALUES (3), (4)", "ledger")
        path.reader = replace(create_reader(far, "app", "ledger"), port=path.port)
        yield path


@pytest.fixture(scope="module")
def proxy(copies, far_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    (folder / "far.secret").write_text(far_path.reader.password)
    columns = {
        "app.notes": "body",
        "app.recent": "body",
        "app.bills": "total",
        "common.plans": "name",
        "ledger.rates": "rate",
    }
    budget = world.policy()["roles"]["clerk"]["budget"]
    clerk = {"joins": "any", "tables": {table: {"public": [name]} for table, name in columns.items()}, "budget": budget}
    config = {
        "server": {"schema_check_ms": 100},
        "sources": {
            "main": {},
            "far": {
                "url": far_path.reader.url,
                "password_file": "far.secret",
                "budget": {"max_rows": 1, "queries_per_second": 5},
            },
        },
        "tables": TABLES | {"ledger.rates": {"shared": True, "source": "far"}},
        "databases": {"app": {"others": "app_{tenant}"}},
        "tenants": {"far": {"source": "far"}, "named": {"databases": {"app": "app_own"}, "budget": {"max_joins": 0}}},
        "roles": {"clerk": clerk, "owner": {}, "support": {}, "admin": {"extends": "clerk", "all_tenants": True}},
        "users": {"admin": {"role": "admin"}},
    }
    with serve(folder, world.with_tokens(config, folder), copies) as started:
        yield started
    assert "internal error" not in started.log()


def as_tenant(proxy, tenant, sql=NOTES):
    with proxy.connect("token", password=token(tenant=tenant, sub=secrets.token_hex(4))) as connection:
        answer = ask(connection, sql)
    return getattr(answer, "rows", None) or answer.reason


@pytest.mark.parametrize("tenant", ["acme", "b-2", "named", "far"])
def test_each_tenant_reads_its_own_copy_under_the_models_name(proxy, tenant):
    assert as_tenant(proxy, tenant) == as_tenant(proxy, tenant, "SELECT * FROM app.recent") == [(f"of {tenant}",)]
    assert as_tenant(proxy, tenant, "SELECT total FROM app.bills") == [(1,)]
    assert as_tenant(proxy, tenant, "SELECT name FROM common.plans") == [("basic",)]
    assert as_tenant(proxy, tenant, "SELECT body FROM app_acme.notes") == "unknown_table"
    assert [record["source"] for record in proxy.audit() if record["source"]][-2:] == [
        "far" if tenant == "far" else "main",
        "main",
    ]


@pytest.mark.parametrize(
    ("tenant", "reason"),
    [
        ("nobody", "unavailable"),
        ("own", "access"),
        ("ACME", "access"),
        ("acme`.x", "access"),
        (["acme", "b-2"], "unsupported"),
    ],
)
def test_nothing_stands_in_for_a_missing_copy(proxy, tenant, reason):
    assert as_tenant(proxy, tenant) == reason


def test_a_statement_reads_one_server_and_one_copy(proxy):
    join = f"{NOTES} JOIN common.plans"
    assert (as_tenant(proxy, "acme", join), as_tenant(proxy, "far", join)) == ([("of acme",)], "unsupported")
    with proxy.connect("admin") as admin:
        assert (ask(admin, NOTES).reason, len(rows(admin, "SELECT * FROM common.plans"))) == ("unsupported", 1)


def test_a_tenant_and_a_source_have_budgets(proxy):
    assert as_tenant(proxy, "named", f"{NOTES} JOIN common.plans") == "limit"
    assert as_tenant(proxy, "acme", "SELECT rate FROM ledger.rates") == "limit"
    assert as_tenant(proxy, "acme", "SELECT MAX(rate) FROM ledger.rates") == [(4,)]


def test_a_sources_rate_holds_only_there(proxy):
    with proxy.connect("token", password=token(tenant="acme", sub="eager")) as connection:
        wait_for(lambda: getattr(ask(connection, "SELECT MAX(rate) FROM ledger.rates"), "reason", None) == "busy")
        assert all(rows(connection, NOTES) for _ in range(20))


def test_against_names_what_tokens_and_copies_newly_expose(proxy):
    old = tomlkit.loads(proxy.config.read_text()).unwrap()
    old["tables"]["app.bills"] = {"isolated": True, "source": "main"}
    old["tenants"] |= {"named": {"databases": {"app": "app_odd"}}, "acme": {"revoked": True}}
    old["databases"]["app"] = {}
    old["tokens"] |= {"roles": ["owner"], "revoked": ["lee"]}
    old["roles"]["clerk"] |= {"purposes": ["billing"], "protected_per_hour": 9}
    (proxy.folder / "old.toml").write_text(tomlkit.dumps(old))
    said = command(proxy.folder, "check", "--against", proxy.folder / "old.toml").stdout
    for line in (
        "was in the tenant's own copy",
        "other purposes than billing",
        "more than 9 protected",
        "acme is no longer revoked",
        "named reads app in app_own on main",
        "without an entry read app in app_{tenant}",
        "can log in as clerk",
        "lee is no longer revoked",
    ):
        assert line in said


def test_a_source_that_is_down_has_no_fallback_and_holds_up_no_reload(proxy, far_path):
    far, far_path.target = far_path.target, None
    far_path.cut()
    assert (as_tenant(proxy, "far"), as_tenant(proxy, "acme")) == ("unavailable", [("of acme",)])
    assert world.reload(proxy, proxy.config.read_text()) == "reloaded"
    far_path.target = far
    wait_for(lambda: as_tenant(proxy, "far") == [("of far",)])


@pytest.mark.parametrize(
    ("change", "table"),
    [
        ("ALTER TABLE bills MODIFY tenant VARBINARY(20)", "bills"),
        ("ALTER TABLE notes DROP PRIMARY KEY", "notes"),
        ("ALTER VIEW recent AS SELECT body FROM app_acme.notes", "recent"),
    ],
)
def test_a_copy_that_departs_from_its_model_is_not_read(proxy, mysql, change, table):
    sql = f"SELECT COUNT(*) FROM app.{table}"
    copy(mysql, "app_odd", "odd")
    load(mysql, f"ALTER TABLE app_odd.{'bills' if table == 'recent' else table} ADD harmless INT")
    wait_for(lambda: as_tenant(proxy, "odd", sql) == [(1,)])
    load(mysql, f"USE app_odd; {change}")
    wait_for(lambda: as_tenant(proxy, "odd", sql) == "unavailable")
    assert f"not serving app.{table} from app_odd" in proxy.log()


def test_check_reads_the_copies_that_the_file_names(proxy, mysql):
    assert command(proxy.folder, "check").returncode == 0
    load(mysql, "ALTER TABLE app_own.bills MODIFY total BIGINT")
    try:
        done = command(proxy.folder, "check")
    finally:
        copy(mysql, "app_own", "named")
    assert done.returncode == 1
    assert "tenants.named: app.bills cannot be read in app_own: its column total is of another kind" in done.stdout


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({}, "Say where each tenant's copy is"),
        ({"databases": {"app": {"others": "app"}}}, "would share rows"),
        ({"databases": {"app": {}}, "tenants": {t: {"databases": {"app": "x"}} for t in "ab"}}, 'also that of "a"'),
        ({"databases": {"app": {}}, "tenants": {"a": {"source": "mian"}}}, 'Did you mean "main"'),
        ({"databases": {"app": {}}, "tenants": {"a": {"databases": {"common": "x"}}}}, "even if empty"),
        ({"databases": {"app": {}, "ap": {}}}, "cannot be found"),
    ],
)
def test_a_placement_that_could_mix_tenants_is_a_fault(copies, changes, complaint):
    with copies.connect() as connection, pytest.raises(PolicyError, match=complaint):
        build_catalog({"tables": TABLES} | changes, read_schema(connection, ["app", "common"]))
