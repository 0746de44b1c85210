"""A migration that keeps every name shows no other tenant's rows, even before the proxy has noticed it."""

import pytest

from tests.operations.world import events, gauge, policy, reload
from tests.support.database import ask, create_reader, load, rows, wait_for
from tests.support.proxy import serve

BIG = 2**53 + 1
UUID = "31aaaaaa-aaaa-4aaa-8aaa-aaaaaaaaaaaa"  # its bytes read as the number 1


def via(parent):
    return {"tenant_via": {"column": "k", "references": f"migrating.{parent}.k"}}


def ruled(name):
    return {"shared": True, "rows": f"k = :{name}"}


BY_K, BY_ORG = {"tenant": "k"}, {"tenant": "org"}
# Each table's entry, the type of its column k, and that column's value in the one row.
TABLES = {
    "number": (BY_K, "INT", 1),
    "for_ascii": (BY_K, "INT", 1),
    "for_enum": (BY_K, "INT", 1),
    "for_bytes": (BY_K, "DECIMAL(20)", 1),
    "big": (BY_K, "BIGINT", BIG),
    "uuid": (BY_K | {"tenant_format": "uuid"}, "BINARY(16)", f"UUID_TO_BIN('{UUID}')"),
    "parent": (BY_ORG, "INT", 1),
    "child": (via("parent"), "INT", 1),
    "old_parent": (BY_ORG, "INT", 1),
    "steady_child": (via("old_parent"), "INT", 1),
    "named_parent": (BY_ORG, "VARCHAR(9) CHARSET latin1", "'2x'"),
    "named_child": (via("named_parent"), "VARCHAR(9) CHARSET latin1", "'2x'"),
    "member": ({"tenant_referenced_by": ["migrating.parent.k"]}, "INT", 1),
    "by_number": (ruled("number"), "INT", 1),
    "by_text": (ruled("text"), "VARCHAR(9) CHARSET ascii", "'2x'"),
}
# Who reads which table, after which table's k has taken which type, with somebody else's value.
MIGRATIONS = [
    ("ana", "number", "number", "VARCHAR(9)", "'1x'"),
    ("ana", "for_ascii", "for_ascii", "CHAR(36) CHARSET ascii", "'1f0e'"),
    ("ana", "for_enum", "for_enum", "ENUM('2', '1')", "'2'"),
    ("ana", "for_bytes", "for_bytes", "BINARY(2)", "'1x'"),
    ("big", "big", "big", "VARCHAR(20)", f"'{BIG - 1}'"),
    ("uuid", "uuid", "uuid", "INT", 1),
    ("ana", "child", "child", "VARCHAR(9)", "'1x'"),
    ("ana", "steady_child", "old_parent", "VARCHAR(9)", "'1x'"),
    ("ana", "named_child", "named_child", "INT", 2),
    ("ana", "member", "member", "VARCHAR(9)", "'1x'"),
    ("ana", "by_number", "by_number", "VARCHAR(9)", "'1x'"),
    ("ana", "by_text", "by_text", "INT", 2),
]


def config_for(mysql, tables):
    """The periodic check of the schema never comes."""
    script = "".join(
        f"CREATE TABLE {name} (k {kind} PRIMARY KEY, org INT, n INT); INSERT INTO {name} VALUES ({value}, 1, 7);"
        for name, (_, kind, value) in tables.items()
    )
    load(mysql, script, "migrating")

    def role(*names):
        grants = {f"migrating.{name}": {"public": ["n"]} for name in names if name in tables}
        return {"tables": grants, "budget": policy()["roles"]["clerk"]["budget"]}

    return {
        "server": {"schema_check_ms": 3_600_000},
        "tables": {f"migrating.{name}": entry for name, (entry, _, _) in tables.items()},
        "roles": {"usual": role(*tables.keys() - {"big", "uuid"}), "big": role("big"), "uuid": role("uuid")},
        "users": {
            "ana": {"role": "usual", "tenant": 1, "attributes": {"number": 1, "text": "2x"}},
            "big": {"role": "big", "tenant": BIG},
            "uuid": {"role": "uuid", "tenant": UUID},
        },
    }


def migration(table, kind, value):
    return f"TRUNCATE {table}; ALTER TABLE {table} MODIFY k {kind}; INSERT INTO {table} VALUES ({value}, 1, 7);"


def test_a_column_that_decides_what_is_visible_keeps_its_kind_of_type(mysql, tmp_path):
    config, reader = config_for(mysql, TABLES), create_reader(mysql, "migrating")

    def answers():
        for user, table, *_ in MIGRATIONS:
            with proxy.connect(user, database="migrating") as connection:
                yield table, ask(connection, f"SELECT n FROM {table}")

    with serve(tmp_path, config, reader) as proxy:
        assert {table: answer.rows for table, answer in answers()} == {each[1]: [(7,)] for each in MIGRATIONS}
        # The pooled connection lives on, but the proxy can open none to read the schema with.
        load(mysql, f"ALTER USER {reader.user} ACCOUNT LOCK")
        load(mysql, "USE migrating;" + "".join(migration(*each[2:]) for each in MIGRATIONS))
        for table, answer in answers():
            assert "definition has just changed" in getattr(answer, "message", ""), (table, answer)


def test_an_unchanged_column_of_any_type_passes(mysql, root, tmp_path):
    kinds = [f"VARCHAR(9) CHARSET {name}" for name, *_ in rows(root, "SHOW CHARACTER SET")]
    kinds += ["DOUBLE", "DECIMAL(5, 2)", "DATE", "TIMESTAMP", "TIME", "YEAR", "BIT(3)", "JSON", "BLOB", "TEXT", "POINT"]
    kinds += ["ENUM('a')", "SET('a')", "ENUM('a') CHARSET binary", "INT AS (n + NULL)", "INT AS (n + NULL) STORED"]
    rule = " AND ".join(f"c{number} IS NULL" for number in range(len(kinds)))
    config = config_for(mysql, {"wide": ({"shared": True, "rows": rule}, "INT", 1)})
    config["tables"]["migrating.viewed"] = config["tables"]["migrating.wide"]
    config["roles"]["usual"]["tables"]["migrating.viewed"] = {"public": ["n"]}
    additions = ", ".join(f"ADD c{number} {kind}" for number, kind in enumerate(kinds))
    load(mysql, f"USE migrating; ALTER TABLE wide {additions}; CREATE VIEW viewed AS SELECT * FROM wide")
    with serve(tmp_path, config, create_reader(mysql, "migrating")) as proxy, proxy.connect("ana") as ana:
        assert rows(ana, "SELECT n FROM migrating.wide UNION ALL SELECT n FROM migrating.viewed") == [(7,), (7,)]


@pytest.mark.parametrize("tenant", ["a.k", "same(a.k)"])
def test_a_views_tenant_column_is_held_to_its_type_too(mysql, tmp_path, tenant):
    config = config_for(mysql, {"number": TABLES["number"]})
    load(
        mysql,
        f"""USE migrating; CREATE FUNCTION same(k INT) RETURNS INT DETERMINISTIC RETURN k;
        CREATE VIEW joined AS SELECT {tenant} AS k, b.n FROM number a JOIN number b USING (org)""",
    )
    config["tables"]["migrating.joined"] = BY_K
    config["roles"]["usual"]["tables"]["migrating.joined"] = {"public": ["n"]}
    reader = create_reader(mysql, "migrating")
    with serve(tmp_path, config, reader) as proxy, proxy.connect("ana", database="migrating") as ana:
        assert rows(ana, "SELECT n FROM joined") == [(7,)]
        load(
            mysql, f"USE migrating; ALTER USER {reader.user} ACCOUNT LOCK;" + migration("number", "VARCHAR(9)", "'1x'")
        )
        assert ask(ana, "SELECT n FROM joined").reason == "sql_error"


def test_a_changed_type_has_the_schema_read_at_once(mysql, tmp_path):
    config = config_for(mysql, {"by_number": TABLES["by_number"]})
    with serve(tmp_path, config, create_reader(mysql, "migrating")) as proxy, proxy.connect("ana") as ana:
        assert rows(ana, "SELECT n FROM migrating.by_number") == [(7,)]
        load(mysql, "USE migrating;" + migration("by_number", "VARCHAR(9)", "'1x'"))
        wait_for(lambda: ask(ana, "SELECT n FROM migrating.by_number").code and events(proxy, "drift"))


def test_a_schema_that_has_changed_and_cannot_be_read_is_not_served(mysql, tmp_path):
    config, reader = config_for(mysql, {"number": TABLES["number"]}), create_reader(mysql, "migrating")
    with serve(tmp_path, config | {"server": {"schema_check_ms": 50}}, reader) as proxy, proxy.connect("ana") as ana:
        load(mysql, "ALTER TABLE migrating.number ADD one INT")
        wait_for(lambda: events(proxy, "drift"))  # so the check has its connection
        load(mysql, f"ALTER USER {reader.user} ACCOUNT LOCK; ALTER TABLE migrating.number ADD two INT")
        wait_for(lambda: events(proxy, "drift")[-1]["withdrawn"])
        assert ask(ana, "SELECT n FROM migrating.number").code == 1146
        load(mysql, f"ALTER TABLE migrating.number DROP two; ALTER USER {reader.user} ACCOUNT UNLOCK")
        assert wait_for(lambda: getattr(ask(ana, "SELECT n FROM migrating.number"), "rows", None)) == [(7,)]


def test_a_schema_that_cannot_be_checked_is_not_served(mysql, root, tmp_path):
    config, reader = config_for(mysql, {"number": TABLES["number"]}), create_reader(mysql, "migrating")
    with serve(tmp_path, config | {"server": {"schema_check_ms": 1000}}, reader) as proxy, proxy.connect("ana") as ana:
        count = "SELECT COUNT(*) FROM migrating.number"
        assert rows(ana, count) == [(1,)]
        checks = f"""SELECT processlist_id FROM performance_schema.threads
            JOIN performance_schema.events_statements_current USING (thread_id)
            WHERE processlist_user = '{reader.user}' AND sql_text LIKE '%CRC32%'"""
        ((thread,),) = wait_for(lambda: rows(root, checks))
        load(mysql, f"ALTER USER {reader.user} ACCOUNT LOCK; KILL {thread}")
        load(mysql, "ALTER TABLE migrating.number DROP PRIMARY KEY")

        def is_refused_despite_reloads():
            assert reload(proxy, proxy.config.read_text()) == "reloaded"
            return "a check of its tables" in getattr(ask(ana, count), "message", "")

        wait_for(is_refused_despite_reloads)
        assert "cannot check the schema of main" in proxy.log() and "refusing statements on main" in proxy.log()
        assert gauge(proxy, "pool_failing") == 1
        with proxy.http("ana") as http:
            assert http.get("/readyz").status_code == 503

        load(mysql, f"ALTER USER {reader.user} ACCOUNT UNLOCK")
        assert wait_for(lambda: getattr(ask(ana, count), "rows", None)) == [(1,)]
        assert events(proxy, "drift") and "has been checked again" in proxy.log()
