"""The schema that a caller sees is the one that MySQL reports when it holds nothing else."""

import re

import pytest
from pymysql.constants import COMMAND
from pymysql.protocol import FieldDescriptorPacket

from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.sql.sources import Like
from sqlweir_policy.virtual.layouts import LAYOUTS
from sqlweir_proxy.demo.launcher import run_mysql
from sqlweir_proxy.upstream.introspect import read_schema
from tests.policy.session.conftest import Local
from tests.policy.session.worlds import BASE_TABLES, HIDDEN
from tests.support.database import ask, create_reader, load, rows

# What describes every tenant's data, or how it is stored.
WITHHELD = {
    *("TABLE_ROWS", "AVG_ROW_LENGTH", "DATA_LENGTH", "MAX_DATA_LENGTH", "INDEX_LENGTH", "DATA_FREE", "AUTO_INCREMENT"),
    *("CREATE_TIME", "UPDATE_TIME", "CHECK_TIME", "CARDINALITY", "ROWS"),
}


def quoted(name):
    return "`" + name.replace("`", "``") + "`"


def as_whole(value):
    return value.replace("session_seen", "session_whole") if isinstance(value, str) else value


def expected(twin, sql):
    answer = ask(twin, sql.replace("session_whole", "session_seen"))
    kept = [label.upper() not in WITHHELD for label in answer.labels]
    cells = [
        tuple(as_whole(value) if keep else None for value, keep in zip(row, kept, strict=True)) for row in answer.rows
    ]
    return tuple(map(as_whole, answer.labels)), cells


@pytest.mark.parametrize("table", BASE_TABLES)
@pytest.mark.parametrize(
    "form", ["SHOW CREATE TABLE {}", "SHOW FULL COLUMNS FROM {}", "DESCRIBE {}", "SHOW INDEX FROM {}"]
)
def test_table_is_described_as_mysql_describes_its_visible_part(local, twin, form, table):
    sql = form.format(quoted(table))
    got = local.ask(sql)
    assert (got.labels, got.rows) == expected(twin, sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SHOW TABLES",
        "show full tables from `session_whole`",
        "SHOW TABLES IN session_whole LIKE 'p%'",
        "SHOW TABLES LIKE 'upper'",
        "SHOW TABLES LIKE '%o%e_'",
        r"SHOW TABLES LIKE 'pla\_n'",
        "SHOW TABLES LIKE ''",
        "SHOW FULL TABLES FROM INFORMATION_SCHEMA LIKE 'tables'",
        "SHOW TABLE STATUS",
        "SHOW TABLE STATUS FROM session_whole LIKE 'k%'",
        "SHOW DATABASES LIKE 'session_whole'",
        "SHOW SCHEMAS LIKE 'information%'",
        "SHOW FIELDS IN kinds IN session_whole LIKE 'PLAIN%'",
        "SHOW COLUMNS FROM nowhere.people FROM session_whole",
        "DESC session_whole.kinds 'GRÖßE'",
        "EXPLAIN people NAME",
        "DESCRIBE names",
        "SHOW KEYS IN names",
        "SHOW CREATE DATABASE session_whole",
        "SHOW CREATE SCHEMA IF NOT EXISTS session_whole",
        "SHOW CHARACTER SET",
        "SHOW CHARSET LIKE 'UTF%'",
        "SHOW COLLATION",
        "SHOW ENGINES",
        "SHOW TRIGGERS FROM session_whole",
        "SHOW EXTENDED FULL TABLES",
        "SHOW VARIABLES LIKE 'LOWER_case%'",
        "SHOW GLOBAL VARIABLES LIKE 'time_zone'",
        "SHOW WARNINGS",
        "SHOW COUNT(*) ERRORS",
    ],
)
def test_show_has_the_labels_types_and_rows_of_mysql(local, twin, sql):
    got = local.ask(sql)
    assert (got.labels, got.rows) == expected(twin, sql)
    assert got.types == ask(twin, sql.replace("session_whole", "session_seen")).types
    assert [field.label for field in local.session.fields(local.session.command(sql), local.view)] == list(got.labels)


@pytest.mark.parametrize("sql", ["SHOW PLUGINS", "SHOW CREATE VIEW names", "SHOW STATUS", "SHOW INDEX FROM kinds"])
def test_show_has_the_labels_and_types_of_mysql(local, root, sql):
    root.select_db("session_seen")
    got, theirs = local.ask(sql), ask(root, sql)
    assert (got.labels, got.types) == (theirs.labels, theirs.types)


@pytest.mark.parametrize("sql", ["SHOW EVENTS", "SHOW FUNCTION STATUS", "SHOW PROCEDURE STATUS LIKE '%'"])
def test_stored_programs_are_not_listed(local, root, sql):
    root.select_db("session_seen")
    got = local.ask(sql)
    assert set(got.labels) - {"Language"} == set(ask(root, sql).labels) - {"Language"}  # which MySQL 8.0 lacks
    assert got.rows == []


@pytest.mark.parametrize("setting", ["sql_mode = 'ANSI_QUOTES'", "sql_select_limit = 2"])
@pytest.mark.parametrize("sql", ["SHOW CREATE TABLE kinds", "SHOW TABLES", "SHOW COLUMNS FROM kinds"])
def test_show_follows_the_session(local, twin, setting, sql):
    assert local.ask(f"SET {setting}") == ask(twin, f"SET {setting}")
    assert local.ask(sql).rows == expected(twin, sql)[1]


@pytest.mark.parametrize(
    ("table", "schema_column"),
    [
        *((name, "TABLE_SCHEMA") for name in ("TABLES", "COLUMNS", "STATISTICS", "PARTITIONS", "KEY_COLUMN_USAGE")),
        *(
            (name, "CONSTRAINT_SCHEMA")
            for name in ("TABLE_CONSTRAINTS", "REFERENTIAL_CONSTRAINTS", "CHECK_CONSTRAINTS")
        ),
        ("SCHEMATA", "SCHEMA_NAME"),
    ],
)
def test_information_schema_has_the_rows_of_mysql(local, twin, table, schema_column):
    virtual = local.session.virtual_table(local.view, "INFORMATION_schema", table.lower())
    names = ", ".join(quoted(column.name) for column in virtual.columns)
    labels, theirs = expected(
        twin, f"SELECT {names} FROM information_schema.{table} WHERE {schema_column} = 'session_whole'"
    )
    ours = [row for row in virtual.rows({}) if row[labels.index(schema_column)] == "session_whole"]
    assert sorted(ours, key=repr) == sorted(theirs, key=repr)


@pytest.mark.parametrize("table", LAYOUTS)
def test_information_schema_has_the_columns_of_mysql(local, twin, table):
    columns = local.session.virtual_table(local.view, "information_schema", table).columns
    sql = "SELECT column_name, collation_name FROM information_schema.columns WHERE table_schema = 'information_schema' AND table_name = %s ORDER BY ordinal_position"
    theirs = [row for row in rows(twin, sql, [table]) if row[0] != "SECONDARY_LOAD"]  # which MySQL 9 adds
    assert [(column.name, column.collation) for column in columns] == theirs


def test_no_table_of_information_schema_holds_a_hidden_name(local):
    for name in LAYOUTS:
        cells = local.session.virtual_table(local.view, "information_schema", name).rows({})
        assert not re.search(HIDDEN, str(cells)), name


@pytest.mark.parametrize("sql", ["SHOW CREATE VIEW names", "SHOW CREATE TABLE names", "SHOW GRANTS", "SHOW DATABASES"])
def test_what_mysql_would_fill_with_hidden_names_has_none(local, sql):
    got = local.ask(sql)
    assert got.rows
    assert not re.search(rf"{HIDDEN}|\borg\b|root|session_seen", str(got.rows))


def test_column_that_the_upstream_account_cannot_read_is_not_mentioned(mysql, catalog):
    reader = create_reader(mysql)
    load(mysql, f"GRANT SELECT (org, id, name, login, hint, spare) ON session_whole.people TO {reader.user}")
    policy = {
        "tables": {"session_whole.people": {"tenant": "org"}},
        "roles": {"clerk": {"tables": {"session_whole.people": {"public": ["id", "name", "login", "hint", "spare"]}}}},
    }
    with reader.connect() as connection:
        local = Local(build_catalog(policy, read_schema(connection, ["session_whole"])))
    ddl = local.ask("SHOW CREATE TABLE session_whole.people").rows[0][1]
    assert "`hint` char(2) DEFAULT NULL" in ddl
    assert not re.search("(?i)passcode", ddl)


@pytest.mark.parametrize(
    ("wanted", "tables"),
    [
        ({"TABLE_SCHEMA": {"session_whole"}, "TABLE_NAME": {"plain ", "old", "strongbox"}}, {"plain", "old"}),
        ({"TABLE_NAME": {"TABLES"}}, {"TABLES"}),
        ({"TABLE_SCHEMA": {"session_seen"}}, set()),
    ],
)
def test_rows_are_narrowed_to_the_wanted_tables(local, wanted, tables):
    table = local.session.virtual_table(local.view, "information_schema", "COLUMNS")
    assert {row[2] for row in table.rows(wanted)} == tables


@pytest.mark.parametrize(
    ("form", "hidden", "code"),
    [
        ("USE {}", "session_seen", 1049),
        ("USE {}", "mysql", 1049),
        ("SHOW TABLES FROM {}", "mysql", 1049),
        ("SHOW CREATE DATABASE {}", "mysql", 1049),
        ("DESCRIBE {}.user", "mysql", 1049),
        ("DESCRIBE {}", "strongbox", 1146),
        ("SHOW CREATE TABLE {}", "strongbox", 1146),
        ("SHOW INDEX FROM {}", "strongbox", 1146),
        ("DESCRIBE information_schema.{}", "PROCESSLIST", 1146),
    ],
)
def test_hidden_name_is_refused_like_an_absent_one(local, form, hidden, code):
    absent = hidden[:-1] + "q"
    first, second = local.ask(form.format(hidden)), local.ask(form.format(absent))
    assert first.code == second.code == code
    assert first.message.replace(hidden, absent) == second.message


def test_misspelt_table_gets_a_suggestion_from_the_visible_ones(local):
    assert "Did you mean 'people'?" in local.ask("DESCRIBE peple").message
    assert "strongbox" not in local.ask("DESCRIBE strongbo").message


def test_table_without_a_database_says_so(connect):
    assert [connect().ask(sql).code for sql in ("SHOW TABLES", "DESCRIBE people")] == [1046, 1046]


def test_field_list_is_typed_as_mysql_types_it(local, twin):
    twin._execute_command(COMMAND.COM_FIELD_LIST, b"kinds\0")
    theirs = []
    while not (packet := twin._read_packet()).is_eof_packet():
        theirs.append(FieldDescriptorPacket(packet.get_all_data(), "utf8"))
    meaningful = 1 | 2 | 16 | 32 | 64 | 128 | 256 | 512 | 2048
    assert [
        (f.label, f.type, f.length * (4 if f.textual else 1), f.flags & meaningful, f.decimals, f.textual)
        for f in local.session.field_list(local.view, "kinds", "")
    ] == [(f.name, f.type_code, f.length, f.flags & meaningful, f.scale, f.charsetnr != 63) for f in theirs]


def test_field_list_takes_a_pattern_and_omits_hidden_columns(local):
    assert [field.label for field in local.session.field_list(local.view, "people", "P%")] == ["phone", "pay"]


def test_pattern_cannot_stall_the_matcher(local):
    assert local.ask("SHOW COLLATION LIKE '" + "%_" * 15 + "%!'").rows == []
    assert len(local.ask("SHOW DATABASES LIKE '" + "%" * 500_000 + "'").rows) == 2
    assert local.ask("SHOW DATABASES LIKE '" + "%a" * 200_000 + "'").rows == []


def test_names_fold_where_the_upstream_folds_them():
    with run_mysql("--lower-case-table-names=1") as server:
        load(server, "CREATE TABLE Things (Id INT PRIMARY KEY)", "folded")
        policy = {
            "tables": {"folded.things": {"shared": True}},
            "roles": {"clerk": {"tables": {"folded.things": {"public": ["Id"]}}}},
        }
        with create_reader(server, "folded").connect() as twin:
            local = Local(build_catalog(policy, read_schema(twin, ["folded"])))
            for sql in (
                "USE FOLDED",
                "SHOW TABLES LIKE 'TH%'",
                "SHOW TABLES FROM Folded",
                "DESC THINGS",
                "SHOW CREATE TABLE Folded.Things",
            ):
                assert local.ask(sql) == ask(twin, sql), sql
            assert [(local.session.fact("DATABASE"),)] == rows(twin, "SELECT DATABASE()")
            sql = "SELECT collation_name FROM information_schema.columns WHERE table_name = 'TABLES' ORDER BY ordinal_position"
            columns = local.session.virtual_table(local.view, "information_schema", "tables").columns
            assert [(column.collation,) for column in columns] == rows(twin, sql)


def test_a_pattern_spares_the_rows_of_other_tables(local):
    table = local.session.virtual_table(local.view, "information_schema", "COLUMNS")
    assert {row[2] for row in table.rows({"TABLE_NAME": Like("pl_in")})} == {"plain"}
