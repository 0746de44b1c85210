"""SET and @@variables, beside MySQL itself."""

from decimal import Decimal

import pytest

from sqlweir_policy.errors import Refusal
from sqlweir_policy.session import Trial
from tests.support.database import Answer, Failure, ask, rows

HONOURED = [
    *("autocommit", "sql_mode", "time_zone", "sql_select_limit", "collation_connection"),
    *("character_set_client", "character_set_connection", "character_set_results"),
]
OK = Answer((), (), [])


def settings(local):
    return tuple(map(local.session.variable, HONOURED))


@pytest.mark.parametrize(
    "sql",
    [
        "SET NAMES utf8mb4",
        "set names 'utf8mb4' collate 'utf8mb4_unicode_ci';",
        "SET NAMES utf8",
        "SET NAMES `UTF8` COLLATE utf8_bin",
        "SET NAMES binary",
        "SET NAMES DEFAULT",
        "SET NAMES latin1 COLLATE utf8mb4_bin",
        "SET NAMES klingon",
        "SET NAMES ''",
        "SET NAMES utf8mb4 COLLATE klingon",
        "SET CHARACTER SET latin1",
        "SET CHARSET DEFAULT",
        "SET character_set_results = NULL",
        "SET character_set_results = binary",
        "SET character_set_client = 8, collation_connection = 33",
        "SET character_set_client = NULL",
        "SET character_set_connection = latin1",
        "SET collation_connection = @@collation_database",
        "SET collation_connection = 9999",
        "SET autocommit=0, NAMES latin1;",
        "/* driver */ SET @@session.autocommit = OFF -- done",
        "# note\nSET LOCAL autocommit := FALSE",
        "SET @@LOCAL.`autocommit` = 'off'",
        "SET autocommit = DEFAULT",
        "SET autocommit = 2",
        "SET autocommit = '1'",
        "SET autocommit = 1.0",
        "SET autocommit = 0, time_zone = '+25:00'",
        "SET sql_mode = 'TRADITIONAL'",
        "SET sql_mode = traditional",
        "SET sql_mode = ''",
        "SET sql_mode = 36",
        "SET sql_mode = ',ansi_quotes,,real_as_float '",
        "SET sql_mode = 'ANSI_QUOTES, REAL_AS_FLOAT'",
        "SET sql_mode = 'NO_AUTO_CREATE_USER'",
        "SET sql_mode = NULL",
        "SET sql_mode = _utf8mb4'IGNORE_SPACE'",
        "SET sql_mode = 'IGNORE_' \"SPACE\"",
        "set autocommit=1, sql_mode = concat(@@sql_mode,',STRICT_TRANS_TABLES')",
        "SET @@SESSION.sql_mode = CONCAT(CONCAT(@@sql_mode, ',STRICT_ALL_TABLES'), ',NO_AUTO_VALUE_ON_ZERO')",
        "SET SESSION sql_mode = (SELECT REPLACE(@@sql_mode, 'ONLY_FULL_GROUP_BY', ''))",
        "SET sql_mode = '', sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')",
        "SET sql_mode = '', sql_mode = DEFAULT",
        "SET sql_mode = @@GLOBAL.sql_mode",
        "SET time_zone = '+5:3'",
        "SET time_zone = '-0:00'",
        "SET time_zone = '-13:59'",
        "SET time_zone = '-14:00'",
        "SET time_zone = '+14:00'",
        "SET time_zone = '+14:01'",
        "SET time_zone = '+01:60'",
        "SET time_zone = '05:00'",
        "SET time_zone = system",
        "SET time_zone = 5",
        "SET time_zone = ''",
        "SET time_zone = 'UTC''; DROP TABLE t'",
        "set @@SQL_SELECT_LIMIT=2",
        "SET sql_select_limit = 4 * 1024",
        "SET sql_select_limit = -1",
        "SET sql_select_limit = 3, sql_select_limit = DEFAULT",
        "SET sql_select_limit = '5'",
        "SET SQL_SAFE_UPDATES=1,SQL_SELECT_LIMIT=1000,MAX_JOIN_SIZE=1000000",
        "SET net_write_timeout = 600, wait_timeout = 2147483",
        "SET net_write_timeout = 'long'",
        "SET sql_auto_is_null = 0, foreign_key_checks = ON, lc_time_names = 'en_US'",
        "SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE, READ WRITE",
        "SET transaction_isolation = 'repeatable-read'",
        "SET transaction_isolation = 'SNAPSHOT'",
        "SET TRANSACTION ISOLATION LEVEL SNAPSHOT",
        "SET",
        "SET autocommit",
        "SET autocommit =",
        "SET autocommit = 0,",
        "SET autocommit = 0 1",
    ],
)
def test_set_has_the_effect_or_the_error_that_it_has_in_mysql(local, twin, sql):
    got, theirs = local.ask(sql), ask(twin, sql)
    assert getattr(got, "code", None) == getattr(theirs, "code", None), got
    (values,) = rows(twin, "SELECT " + ", ".join(f"@@{name}" for name in HONOURED) + " LIMIT 1")
    assert settings(local) == tuple(value.decode() if isinstance(value, bytes) else value for value in values)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SET sql_mode = 'NO_BACKSLASH_ESCAPES'", "unsupported"),
        ("SET sql_mode = 'ANSI'", "unsupported"),
        ("SET sql_mode = 2", "unsupported"),
        ("SET autocommit = 0, sql_mode = CONCAT(@@sql_mode, ',pad_char_to_full_length')", "unsupported"),
        ("SET NAMES utf16", "unsupported"),
        ("SET character_set_results = utf32", "unsupported"),
        ("SET max_execution_time = 0", "unsupported"),
        ("SET div_precision_increment = 10", "unsupported"),
        ("SET lc_time_names = 'de_DE'", "unsupported"),
        ("SET optimizer_switch = 'derived_merge=off'", "unsupported"),
        ("SET timestamp = 1", "unsupported"),
        ("SET @tenant = 'rival'", "unsupported"),
        ("SET ROLE 'admin'", "unsupported"),
        ("SET time_zone = (SELECT passcode FROM people)", "unsupported"),
        ("SET time_zone = LOAD_FILE('x')", "unsupported"),
        ("SET time_zone = @@datadir", "unsupported"),
        ("SET autocommit = 0; DROP TABLE people", "unsupported"),
        ("SET /*!40101 autocommit = 0 */", "unsupported"),
        ("SET GLOBAL autocommit = 0", "not_read_only"),
        ("SET autocommit = 0, @@persist.max_connections = 1", "not_read_only"),
        ("SET GLOBAL TRANSACTION READ WRITE", "not_read_only"),
        ("SET read_only = 0", "not_read_only"),
        ("SET PASSWORD = 'x'", "not_read_only"),
        ("SET time_zone = ?", "syntax"),
        pytest.param("SET sql_select_limit = " + "9" * 5000, "syntax", id="long number"),
        pytest.param("SET sql_mode = " + "(" * 5000 + "''" + ")" * 5000, "limit", id="deep nesting"),
        pytest.param("SET sql_mode = " + "REPLACE(" * 20 + "'a'" + ", 'a', 'aaaaaaaa')" * 20, "limit", id="blow-up"),
    ],
)
def test_setting_that_cannot_be_honoured_is_refused_and_changes_nothing(local, sql, reason):
    before = settings(local)
    assert local.ask(sql).reason == reason
    assert settings(local) == before


@pytest.mark.parametrize(
    ("sql", "notice"),
    [
        ("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "always READ COMMITTED"),
        ("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", "its own snapshot"),
        ("SET SESSION TRANSACTION READ WRITE", "can only read"),
        ("START TRANSACTION READ WRITE", "can only read"),
        ("SET sql_safe_updates = 1", "sql_safe_updates has no effect"),
        ("SET max_join_size = 10", "max_join_size has no effect"),
        ("SET net_write_timeout = 600", "net_write_timeout has no effect"),
    ],
)
def test_setting_that_drivers_need_is_accepted_with_a_notice(local, sql, notice):
    before = local.ask("SHOW VARIABLES")
    assert local.ask(sql) == OK
    assert local.session.warning_count == 1
    ((level, _, message),) = local.ask("SHOW WARNINGS").rows
    assert level == "Note" and notice in message
    assert local.ask("SHOW VARIABLES") == before


def test_asking_for_what_already_holds_gives_no_notice(local):
    assert local.ask("SET TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY") == OK
    assert local.session.warning_count == 0
    assert local.session.variable("transaction_isolation") == "READ-COMMITTED"


def test_prepared_set_takes_typed_values(local):
    sql = "SET time_zone = ?, sql_select_limit = ?, sql_mode = CONCAT(?, '_QUOTES')"
    assert local.session.command(sql).parameter_count == 3
    assert local.ask(sql, "+05:00", 3, b"ANSI") == OK
    now = local.session.settings
    assert (now.time_zone, now.select_limit, now.sql_mode) == ("+05:00", 3, "ANSI_QUOTES")
    assert local.ask(sql, "+06:00", Decimal("3.5"), "ANSI").code == 1232
    assert local.session.settings == now


def test_named_time_zone_waits_for_the_database_to_accept_it(local):
    before = local.session.settings
    trial = local.outcome("SET autocommit = 0, time_zone = 'Europe/Paris'")
    assert isinstance(trial, Trial) and trial.settings.time_zone == "Europe/Paris"
    assert (local.session.settings, local.session.variable("autocommit")) == (before, 1)
    trial.adopt()
    assert (local.session.settings, local.session.variable("autocommit")) == (trial.settings, 0)


def test_group_concat_max_len_defaults_to_the_budget(local):
    assert local.ask("SET group_concat_max_len = 1") == OK
    assert local.session.settings.group_concat_max_len == local.session.variable("group_concat_max_len") == 4
    assert local.ask("SET group_concat_max_len = DEFAULT") == OK
    assert (local.session.settings.group_concat_max_len, local.session.variable("group_concat_max_len")) == (
        None,
        65_536,
    )


def test_every_variable_has_the_value_and_type_that_mysql_gives_it(local, twin):
    own = {"transaction_isolation", "transaction_read_only", "group_concat_max_len", "max_execution_time"}
    theirs = dict(rows(twin, "SHOW VARIABLES"))
    for name, spelled in local.ask("SHOW VARIABLES").rows:
        if name not in own:
            assert spelled == theirs[name], name
            assert repr(local.session.variable(name.upper())) == repr(rows(twin, f"SELECT @@{name}")[0][0]), name


@pytest.mark.parametrize(
    "name",
    ["datadir", "hostname", "port", "socket", "GLOBAL.report_host", "server_uuid", "ssl_key", "nope", "x.version"],
)
def test_variable_that_tells_of_the_server_is_not_available(local, name):
    with pytest.raises(Refusal, match="is not available"):
        local.session.variable(name)


def test_global_value_ignores_the_session(local):
    local.ask("SET time_zone = '+05:00'")
    assert [local.session.variable(name) for name in ("SESSION.time_zone", "GLOBAL.time_zone")] == ["+05:00", "SYSTEM"]


def test_unsupported_modes_of_the_upstream_are_dropped(catalog, connect, monkeypatch):
    (schema,) = catalog.schemas.values()
    monkeypatch.setitem(
        schema.variables, "sql_mode", "REAL_AS_FLOAT,PIPES_AS_CONCAT,ANSI_QUOTES,ANSI,NO_BACKSLASH_ESCAPES"
    )
    local = connect()
    assert local.session.settings.sql_mode == local.session.variable("global.sql_mode") == "REAL_AS_FLOAT,ANSI_QUOTES"


@pytest.mark.parametrize(
    ("collation_id", "charset", "collation"),
    [
        (8, "latin1", "latin1_swedish_ci"),
        (33, "utf8mb3", "utf8mb3_general_ci"),
        (224, "utf8mb4", "utf8mb4_unicode_ci"),
        (0, "utf8mb4", "utf8mb4_0900_ai_ci"),
    ],
)
def test_handshake_sets_the_character_set(connect, collation_id, charset, collation):
    now = connect(collation_id=collation_id).session.settings
    assert (now.client_charset, now.results_charset, now.collation) == (charset, charset, collation)


def test_handshake_in_a_character_set_that_cannot_be_read_is_refused(connect):
    with pytest.raises(Refusal, match="utf16"):
        connect(collation_id=54)


def test_reset_restores_the_handshake_and_keeps_the_database(connect):
    local = connect(collation_id=8, ignore_space=True)
    local.ask("USE session_whole")
    before = local.session.settings, local.session.status
    assert before[0].has_mode("IGNORE_SPACE")
    for sql in ("SET NAMES utf8mb4, autocommit = 0, sql_mode = '', time_zone = '+01:00'", "BEGIN", "SAVEPOINT a"):
        assert local.ask(sql) == OK
    local.session.reset()
    assert (local.session.settings, local.session.status) == before
    assert isinstance(local.ask("ROLLBACK TO a"), Failure)
