"""Sessions and the schema through a running proxy, whose one upstream connection all clients share."""

import datetime
import re

import mysql.connector as connector
import pytest

from tests.policy.session.worlds import HIDDEN, load_worlds
from tests.support.connector import in_c_and_pure
from tests.support.database import Answer, ask, create_reader, load, rows
from tests.support.proxy import PASSWORD, serve
from tests.support.shop import UNHURRIED

WHOLE, SEEN = "served_whole", "served_seen"
ZONE = "Served/Plus7"


@pytest.fixture(scope="module")
def proxy(mysql, tmp_path_factory):
    config = load_worlds(mysql, WHOLE, SEEN)
    config["roles"]["clerk"]["budget"] = UNHURRIED
    config |= {"users": {"cleo": {"role": "clerk", "tenant": "ours"}}, "sources": {"main": {"pool_size": 1}}}
    load(
        mysql,
        f"""INSERT INTO mysql.time_zone (Use_leap_seconds) VALUES ('N'); SET @id = LAST_INSERT_ID();
        INSERT INTO mysql.time_zone_name VALUES ('{ZONE}', @id);
        INSERT INTO mysql.time_zone_transition_type VALUES (@id, 0, 25200, 0, 'P7')""",
    )
    with serve(tmp_path_factory.mktemp("served"), config, create_reader(mysql, WHOLE)) as proxy:
        yield proxy


@pytest.fixture
def cleo(proxy):
    with proxy.connect("cleo", database=WHOLE) as connection:
        yield connection


@pytest.fixture
def other(proxy):
    with proxy.connect("cleo", database=WHOLE) as connection:
        yield connection


@pytest.fixture
def twin(mysql, proxy):
    with create_reader(mysql, SEEN).connect(database=SEEN) as connection:
        yield connection


@pytest.fixture
def prepared(proxy, pure):
    with connector.connect(
        host=proxy.host, port=proxy.port, user="cleo", password=PASSWORD, database=WHOLE, use_pure=pure
    ) as connection:
        yield connection.cursor(prepared=True)


@pytest.mark.parametrize(
    "sql",
    [
        "select table_name, table_type, table_comment from information_schema.tables where table_schema = database() order by table_name",
        "SELECT * FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() ORDER BY TABLE_NAME, ORDINAL_POSITION",
        "SELECT * FROM information_schema.KEY_COLUMN_USAGE WHERE table_schema = DATABASE() ORDER BY table_name, constraint_name, ordinal_position",
        "SELECT * FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE() ORDER BY constraint_name",
        "SELECT * FROM information_schema.schemata WHERE schema_name = DATABASE()",
        "SELECT * FROM information_schema.routines WHERE routine_schema = DATABASE()",
        "SELECT * FROM information_schema.collations WHERE id < 12 ORDER BY id",
        "SELECT word FROM INFORMATION_SCHEMA.KEYWORDS WHERE reserved = 1 ORDER BY word",
        "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'people' ORDER BY column_name",
        "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name IN ('upper', 'plain ', 'old') ORDER BY 1",
        "SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE() AND column_name = 'ID' AND is_nullable = 'no' ORDER BY 1",
        "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND (table_name = 'old' OR table_type = 'VIEW') ORDER BY 1",
        "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND NOT table_name = 'old' ORDER BY 1",
        "SELECT table_name, COUNT(*), MAX(ordinal_position), SUM(is_nullable = 'YES') FROM information_schema.columns WHERE table_schema = DATABASE() GROUP BY 1 ORDER BY 1",
        "SELECT table_name, index_name, GROUP_CONCAT(column_name ORDER BY seq_in_index) FROM information_schema.statistics WHERE table_schema = DATABASE() GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT column_key, column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'kinds' ORDER BY column_key, column_name",
        "SELECT t.table_name, s.index_name FROM information_schema.tables t LEFT JOIN information_schema.statistics s ON s.table_schema = t.table_schema AND s.table_name = t.table_name AND s.index_name = 'PRIMARY' WHERE t.table_schema = DATABASE() ORDER BY 1",
        "SELECT t.table_name FROM information_schema.tables t LEFT JOIN information_schema.columns c ON t.table_name = 'old' AND c.table_name = 'plain' AND c.table_schema = t.table_schema WHERE t.table_schema = DATABASE() ORDER BY 1",
        "SELECT k.table_name, k.column_name, c.constraint_type FROM information_schema.key_column_usage k JOIN information_schema.table_constraints c USING (constraint_schema, constraint_name, table_name) WHERE k.table_schema = DATABASE() ORDER BY 1, 2, 3",
        "SELECT table_name FROM information_schema.tables t WHERE table_schema = DATABASE() AND NOT EXISTS (SELECT 1 FROM information_schema.statistics s WHERE s.table_schema = t.table_schema AND s.table_name = t.table_name) ORDER BY 1",
        "SELECT CONCAT(table_name, '.', column_name), UPPER(data_type), IFNULL(character_maximum_length, -1) FROM information_schema.columns WHERE table_schema = DATABASE() AND column_type LIKE 'varchar%' ORDER BY table_name, column_name",
        "SELECT x.table_name FROM (SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE()) x ORDER BY 1",
        "SELECT COUNT(*) FROM information_schema.tables WHERE table_name = 'strongbox'",
        "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_collation = @@collation_database ORDER BY 1",
        *(
            f"SELECT table_name FROM information_schema.tables WHERE table_schema LIKE DATABASE() AND table_name {test} ORDER BY 1"
            for test in (
                "LIKE 'p%'",
                "LIKE '%%'",
                "LIKE ''",
                "LIKE 'upper'",
                "LIKE 'U_p%r'",
                "LIKE 'plain '",
                "LIKE 'pl\\\\ain'",
                "LIKE 'odd.na_me'",
                "LIKE 'pl|ain' ESCAPE '|'",
                "NOT LIKE 'p%'",
                "LIKE 'PLAÍN' COLLATE utf8mb4_0900_ai_ci",
                "LIKE 'p%' AND table_name IN ('plain', 'old')",
            )
        ),
        "SHOW FULL TABLES WHERE Table_type != 'VIEW'",
        f"SHOW TABLES FROM {WHOLE} WHERE `Tables_in_{WHOLE}` LIKE 'p%' OR Tables_in_{WHOLE} = 'old'",
        "SHOW DATABASES WHERE `Database` = DATABASE()",
        "SHOW FULL COLUMNS FROM kinds WHERE `Null` = 'NO' AND Field <> 'id'",
        "SHOW COLUMNS FROM people WHERE Field IN ('passcode', 'NAME')",
        "SHOW COLLATION WHERE Charset = 'latin1' AND `Default` = 'Yes'",
        "SHOW VARIABLES WHERE Variable_name IN ('TIME_ZONE', 'lower_case_table_names') OR Variable_name LIKE 'net\\_w%'",
        "/* driver */ SELECT VERSION(), @@version_comment, @@session.autocommit AS a, @@GLOBAL.time_zone, @@max_allowed_packet, DATABASE()",
    ],
)
def test_schema_question_gets_the_answer_of_mysql(cleo, twin, sql):
    got, theirs = ask(cleo, sql), ask(twin, sql.replace(WHOLE, SEEN))
    assert isinstance(got, Answer), got
    assert repr(got.labels) == repr(theirs.labels).replace(SEEN, WHOLE)
    assert list(map(repr, got.rows)) == [repr(row).replace(SEEN, WHOLE) for row in theirs.rows]


def test_shows_with_the_same_where_do_not_share_an_answer(cleo):
    asked = [f"SHOW COLUMNS FROM {table} WHERE `Key` = 'PRI'" for table in ("plain", "old", "plain")]
    assert [[row[0] for row in rows(cleo, sql)] for sql in asked] == [["id"], ["c"], ["id"]]


def test_where_of_a_show_is_governed_like_any_query(cleo):
    assert ask(cleo, "SHOW TABLES WHERE EXISTS (SELECT 1 FROM strongbox)").reason == "unknown_table"
    assert ask(cleo, "SHOW TABLES WHERE (SELECT MAX(pay) FROM people) > 1").reason == "column_use"
    assert rows(cleo, "SHOW TABLES WHERE EXISTS (SELECT 1 FROM people WHERE name = 'Bo')") == []


def test_information_schema_can_be_the_default_database(cleo):
    cleo.select_db("INFORMATION_SCHEMA")
    assert rows(cleo, "SELECT DATABASE(), COUNT(*) FROM schemata") == [("information_schema", 2)]


def test_no_metadata_mentions_what_is_hidden(cleo):
    tables = [name for (name,) in rows(cleo, "SHOW TABLES FROM information_schema")]
    asked = [f"SELECT * FROM information_schema.{name}" for name in tables]
    asked += ["SHOW FULL PROCESSLIST", "SHOW VARIABLES", "SHOW GLOBAL STATUS", "SHOW CREATE TABLE people"]
    for sql in asked:
        assert not re.search(rf"{HIDDEN}|reader_|/tmp|{SEEN}", str(rows(cleo, sql))), sql


def test_database_of_the_login_and_of_use_behave_alike(proxy):
    for database in ("nope", SEEN):
        with pytest.raises(Exception, match=r"1049.*Unknown database"):
            proxy.connect("cleo", database=database)
    with proxy.connect("cleo") as connection:
        assert ask(connection, f"USE {SEEN}").code == 1049
        assert rows(connection, "SELECT DATABASE()") == [(None,)]
        rows(connection, f"USE {WHOLE}")
        assert rows(connection, "SELECT DATABASE(), name FROM people") == [(WHOLE, "Ana")]


@pytest.mark.parametrize(
    ("setting", "sql"),
    [
        ("time_zone = '+05:00'", "SELECT FROM_UNIXTIME(0), @@time_zone"),
        (f"time_zone = '{ZONE}'", "SELECT FROM_UNIXTIME(0), @@time_zone"),
        ("NAMES utf8mb4 COLLATE utf8mb4_bin", "SELECT 'a' = 'A', @@collation_connection"),
        ("character_set_results = NULL", "SELECT @@character_set_results"),
        ("sql_mode = 'NO_UNSIGNED_SUBTRACTION'", "SELECT CAST(0 AS UNSIGNED) - 1"),
        ("sql_mode = 'ANSI_QUOTES'", 'SELECT "a" FROM (SELECT 1 AS a) t'),
        ("sql_select_limit = 1", "SELECT 1 UNION SELECT 2"),
        ("autocommit = 0", "SELECT @@autocommit"),
    ],
)
def test_setting_is_honoured_and_reaches_no_other_client(cleo, other, twin, setting, sql):
    def outcome(connection):
        answer = ask(connection, sql)
        return answer.rows if isinstance(answer, Answer) else answer.code

    before = outcome(twin)
    rows(cleo, f"SET {setting}")
    rows(twin, f"SET {setting}")
    after = outcome(twin)
    assert after != before
    assert [outcome(connection) for connection in (cleo, other) * 2] == [after, before] * 2


def test_unknown_time_zone_fails_the_whole_set(cleo):
    assert ask(cleo, "SET autocommit = 0, time_zone = 'Mars/Olympus'").code == 1298
    assert rows(cleo, "SELECT @@autocommit, @@time_zone") == [(1, "SYSTEM")]


def test_ansi_quotes_do_not_reach_a_hidden_column(cleo):
    rows(cleo, "SET autocommit=1, NAMES utf8mb4;")
    assert rows(cleo, 'SELECT "passcode" FROM people') == [("passcode",)]
    rows(cleo, "SET sql_mode = 'ANSI_QUOTES'")
    assert ask(cleo, 'SELECT "passcode" FROM people').code == 1054


@in_c_and_pure
def test_prepared_set_is_tracked(prepared, other):
    prepared.execute("SET time_zone = ?", ("+05:00",))
    rows(other, "SET time_zone = '+00:00'")
    prepared.execute("SELECT FROM_UNIXTIME(0)")
    assert prepared.fetchall() == [(datetime.datetime(1970, 1, 1, 5),)]
    assert rows(other, "SELECT FROM_UNIXTIME(0)") == [(datetime.datetime(1970, 1, 1),)]


@pytest.mark.parametrize(
    ("sql", "parameters"),
    [
        ("SHOW TABLES", ()),
        ("SHOW INDEX FROM kinds", ()),
        ("SHOW TABLE STATUS", ()),
        ("SHOW FULL TABLES WHERE Table_type = ?", ("VIEW",)),
        (
            "SELECT column_name, ordinal_position FROM information_schema.columns WHERE table_name = ? ORDER BY 2",
            ("plain",),
        ),
        ("EXPLAIN SELECT name FROM people WHERE id = ?", (1,)),
    ],
)
@in_c_and_pure
def test_prepared_schema_question_is_answered_like_its_text(prepared, cleo, sql, parameters):
    prepared.execute(sql, parameters)
    assert prepared.fetchall() == rows(cleo, sql.replace("?", "%s"), parameters or None) != []


def test_each_statement_of_a_transaction_reads_its_own_snapshot(mysql, cleo):
    rows(cleo, "START TRANSACTION WITH CONSISTENT SNAPSHOT")
    assert rows(cleo, "SELECT COUNT(*), @@transaction_isolation FROM shards") == [(0, "READ-COMMITTED")]
    load(mysql, f"INSERT INTO {WHOLE}.shards VALUES ('ours', 1)")
    assert rows(cleo, "SELECT COUNT(*) FROM shards") == [(1,)]


def test_explain_gives_the_verdict_and_the_notices_without_a_plan(cleo):
    verdict, notice = rows(cleo, "EXPLAIN SELECT * FROM people")
    assert verdict == ("allowed", None) and notice[0] == "notice" and "phone" in notice[1]
    assert ask(cleo, "EXPLAIN SELECT phone FROM people").reason == "column_use"
    assert ask(cleo, "EXPLAIN DELETE FROM people").reason == "not_read_only"


def test_warnings_are_the_proxys_own(cleo):
    rows(cleo, "SELECT name + 0 FROM people")
    assert rows(cleo, "SHOW WARNINGS") == []
    rows(cleo, "SELECT * FROM people")
    assert "phone" in rows(cleo, "SHOW WARNINGS")[0][2]


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO plain VALUES (1, 1, '')",
        "DROP TABLE plain",
        "LOCK TABLES plain READ",
        "FLUSH TABLES",
        "XA START 'x'",
        "SET GLOBAL read_only = 0",
    ],
)
def test_writes_and_administration_are_refused(cleo, sql):
    assert ask(cleo, sql).reason == "not_read_only"


@pytest.mark.parametrize("charset", ["latin1", "utf8mb3", "binary", "gbk", "ascii"])
@pytest.mark.parametrize(
    "sql",
    [
        "SHOW FULL COLUMNS FROM kinds",
        "SHOW FULL COLUMNS FROM kinds WHERE Comment <> ''",
        "SELECT column_name, generation_expression, LENGTH(column_name) FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'kinds' ORDER BY ordinal_position",
    ],
)
def test_schema_is_sent_in_the_clients_character_set(cleo, twin, charset, sql):
    for connection in (cleo, twin):
        rows(connection, f"SET NAMES {charset}")
        connection.use_unicode = False
    assert rows(cleo, sql) == rows(twin, sql)


@pytest.mark.parametrize(
    "sql",
    [
        b"SHOW TABLES LIKE '\xff'",
        b"SET time_zone = '\xff'",
        b"USE `\xff`",
        b"SHOW TABLES WHERE '\xff'",
        b"SAVEPOINT `\xff`",
    ],
)
def test_stray_bytes_leave_the_connection_usable(proxy, cleo, sql):
    cleo.encoding = "latin-1"  # so that the client can read whatever comes back
    ask(cleo, sql)
    rows(cleo, "SHOW WARNINGS")
    assert rows(cleo, "SELECT 1") == [(1,)]
    assert "Traceback" not in proxy.log()


@pytest.mark.parametrize(
    ("source", "may_be_null"),
    [
        ("information_schema.tables AS t", False),
        ("(SELECT 1) AS one LEFT JOIN information_schema.tables AS t ON FALSE", True),
        ("information_schema.tables AS t GROUP BY t.table_name WITH ROLLUP", True),
    ],
)
def test_a_schemas_column_says_whether_it_can_be_null(cleo, source, may_be_null):
    with cleo.cursor() as cursor:
        cursor.execute(f"SELECT t.table_name FROM {source}")
        assert cursor.description[0][6] == may_be_null == ((None,) in cursor.fetchall())


def test_no_column_of_the_schema_holds_a_null_that_it_denies(cleo):
    for (table,) in rows(cleo, "SHOW TABLES FROM information_schema"):
        with cleo.cursor() as cursor:
            cursor.execute(f"SELECT * FROM information_schema.{table}")
            for column, values in zip(cursor.description, zip(*cursor.fetchall(), strict=True), strict=False):
                assert column[6] or None not in values, (table, column[0])
