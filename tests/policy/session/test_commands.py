"""Telling commands from queries; transactions, diagnostics, KILL and EXPLAIN."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlweir_policy.checked import Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session import Explain, Kill, Process, ProcessList, Query, explanation, process_list
from sqlweir_policy.session.savepoints import MAX_SAVEPOINTS
from tests.support.database import ask

IN_TRANSACTION, AUTOCOMMIT = 1, 2


def shape(**facts):
    return Shape("fingerprint", "main", (), {}, **facts)


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 1",
        "/* SET */ SELECT 1",
        "-- SHOW\nSELECT 1",
        "--\nSELECT 1",
        "(SELECT 1)",
        "settings",
        "ſet a = 1",
        "show_x",
        "DELETE FROM t",
        "",
        "/* open SET",
    ],
)
def test_anything_but_a_command_is_left_to_the_pipeline(local, text):
    assert local.session.command(text) is None


@pytest.mark.parametrize(
    "text", ["commit", " \n\tCommit;", "/* a */ /* b\n*/COMMIT", "-- a\n# b\nCOMMIT", "--\nCOMMIT", "USE`shop`"]
)
def test_command_is_found_behind_comments(local, text):
    assert local.session.command(text) is not None


@pytest.mark.parametrize(
    "script",
    [
        "BEGIN; COMMIT; BEGIN WORK; ROLLBACK WORK; START TRANSACTION READ ONLY; COMMIT AND CHAIN; COMMIT AND NO CHAIN NO RELEASE",
        "SAVEPOINT a; ROLLBACK TO a; RELEASE SAVEPOINT a",
        "BEGIN; SAVEPOINT a; SAVEPOINT `b`; ROLLBACK TO A; RELEASE SAVEPOINT b; ROLLBACK WORK TO SAVEPOINT a; RELEASE SAVEPOINT a; ROLLBACK TO a",
        "BEGIN; SAVEPOINT a; SAVEPOINT b; SAVEPOINT a; RELEASE SAVEPOINT b; ROLLBACK TO a",
        "BEGIN; SAVEPOINT a; BEGIN; ROLLBACK TO a",
        "BEGIN; SAVEPOINT savepoint; ROLLBACK TO savepoint",
        "SET autocommit = 0; SAVEPOINT a; RELEASE SAVEPOINT a; SAVEPOINT a; COMMIT; RELEASE SAVEPOINT a",
        "SET autocommit = 0; BEGIN; SET autocommit = 1; BEGIN; SET autocommit = 1; SET autocommit = 0",
        "BEGIN; SET TRANSACTION READ ONLY; SET SESSION TRANSACTION READ ONLY",
        "START TRANSACTION READ ONLY, READ WRITE; START TRANSACTION READ ONLY,; START; BEGIN NOT ATOMIC; RELEASE a; COMMIT a",
    ],
)
def test_transactions_succeed_fail_and_set_flags_as_in_mysql(local, twin, script):
    for sql in script.split(";"):
        got, theirs = local.ask(sql), ask(twin, sql)
        assert getattr(got, "code", None) == getattr(theirs, "code", None), sql
        assert local.session.status & 3 == twin.server_status & 3, sql


def test_without_autocommit_reading_a_table_opens_a_transaction(local):
    local.session.succeeded(shape(tables=("a.b",)))
    assert local.session.status == AUTOCOMMIT
    local.ask("SET autocommit = 0")
    local.session.succeeded(shape())
    assert local.session.status == 0
    local.session.succeeded(shape(tables=("a.b",)))
    assert local.session.status & 3 == IN_TRANSACTION


def test_savepoints_are_bounded(local):
    local.ask("BEGIN")
    for number in range(MAX_SAVEPOINTS):
        local.outcome(f"SAVEPOINT s{number}")
    assert local.ask("SAVEPOINT one_more").reason == "limit"
    assert local.ask("RELEASE SAVEPOINT s5").rows == local.ask("SAVEPOINT one_more").rows == []


def test_notices_last_until_the_next_statement(local):
    local.session.succeeded(shape(notices=("one", "two")))
    assert local.session.warning_count == local.session.variable("warning_count") == 2
    assert [row[2] for row in local.ask("SHOW WARNINGS").rows] == ["one", "two"]
    assert [row[2] for row in local.ask("SHOW WARNINGS LIMIT 1, 5").rows] == ["two"]
    assert local.ask("SHOW COUNT(*) WARNINGS").rows == [(2,)]
    assert local.ask("SHOW ERRORS").rows == []
    local.ask("COMMIT")
    assert local.ask("SHOW WARNINGS").rows == []


def test_refusal_is_listed_as_an_error(local):
    refusal = local.ask("USE nowhere")
    assert local.ask("SHOW WARNINGS").rows == local.ask("SHOW ERRORS").rows == [("Error", 1049, refusal.message)]


@pytest.mark.parametrize(
    ("sql", "parameters", "outcome"),
    [
        ("KILL 5", (), Kill(5, query_only=False)),
        ("kill connection '5'", (), Kill(5, query_only=False)),
        ("KILL QUERY ?", (5,), Kill(5, query_only=True)),
        ("SHOW FULL PROCESSLIST", (), ProcessList(full=True)),
        ("EXPLAIN SELECT ';' -- why\n;", (), Explain("SELECT ';'")),
        ("DESC FORMAT=JSON (SELECT ?)", (1,), Explain("(SELECT ?)")),
        ("EXPLAIN DELETE FROM people", (), Explain("DELETE FROM people")),
    ],
)
def test_command_that_needs_the_proxy_is_handed_on(local, sql, parameters, outcome):
    assert local.outcome(sql, *parameters) == outcome
    assert local.session.command(sql).parameter_count == len(parameters)


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("EXPLAIN ANALYZE SELECT 1", "unsupported"),
        ("EXPLAIN FOR CONNECTION 1", "unsupported"),
        ("SHOW ENGINE INNODB STATUS", "unsupported"),
        ("SHOW BINARY LOGS", "unsupported"),
        ("SHOW CREATE USER root", "unsupported"),
        ("SHOW GRANTS FOR 'root'@'localhost'", "unsupported"),
        ("COMMIT RELEASE", "unsupported"),
        ("START REPLICA", "not_read_only"),
        ("KILL everyone", "syntax"),
        ("SHOW TABLES WHERE 1) UNION (SELECT 1", "syntax"),
        ("SHOW TABLES WHERE", "syntax"),
        ("USE.x", "syntax"),
    ],
)
def test_command_is_refused(local, sql, reason):
    assert local.ask(sql).reason == reason


def test_where_of_a_show_is_left_to_the_pipeline(local):
    query = local.outcome("SHOW TABLES WHERE Tables_in_session_whole = ? -- note", "old")
    assert isinstance(query, Query) and query.text.endswith("WHERE (Tables_in_session_whole = ?)")
    assert ("old",) in query.caller.virtual_table(local.view, "information_schema", "SHOWN").rows({})
    assert local.session.virtual_table(local.view, "information_schema", "SHOWN") is None


def test_own_grants_can_be_asked_for_in_each_way(local):
    forms = ["", "FOR CURRENT_USER", "FOR CURRENT_USER()", "FOR cleo", "FOR 'cleo'@'%'", "FOR cleo@localhost"]
    for form in forms:
        assert ("GRANT SELECT ON `session_whole`.`people` TO `cleo`@`%`",) in local.ask(f"SHOW GRANTS {form}").rows


def test_process_list_is_laid_out_as_in_mysql(twin):
    listed = process_list(
        [Process(1, "cleo", "h", None, 2, "x" * 200), Process(2, "cleo", "h", "db", 0, None)], full=False
    )
    theirs = ask(twin, "SHOW PROCESSLIST")
    assert [(field.label, field.type) for field in listed.fields] == list(zip(theirs.labels, theirs.types, strict=True))
    assert listed.rows == [
        (1, "cleo", "h", None, "Query", 2, "executing", "x" * 100),
        (2, "cleo", "h", "db", "Sleep", 0, "", None),
    ]


def test_explanation_is_the_verdict_and_the_notices():
    assert explanation(None, ["mind"]).rows == [("allowed", None), ("notice", "mind")]
    assert explanation(Refusal(Reason.PLAN, "Narrow it."), []).rows == [("refused", "[plan] Narrow it.")]


WORDS = st.sampled_from(
    "NAMES COLLATE SESSION TRANSACTION FULL TABLES COLUMNS CREATE TABLE FROM LIKE WHERE TO LIMIT WARNINGS GRANTS FOR DEFAULT NULL "
    "CONCAT( REPLACE( sql_mode= time_zone= character_set_results= autocommit= people `` '' '\\\\' '\udcff' @@ @@. @@sql_mode @ ? "
    "= , . ( ) * - 0 -1 1.5 1e9 0x41 99999999999999999999 ;".split()
)


@settings(max_examples=500)
@given(st.sampled_from(["SET", "SHOW", "USE", "KILL", "DESC", "ROLLBACK", "START"]), st.lists(WORDS, max_size=7))
def test_any_command_ends_in_an_outcome_or_a_refusal(local, verb, words):
    assert local.outcome(" ".join([verb, *words]), "x") is not None
