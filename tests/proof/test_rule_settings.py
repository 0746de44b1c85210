"""Neither a caller's settings nor the caller's own conditions change which rows a rule admits."""

import pytest
from msgspec.structs import replace

from sqlweir_policy.authoring.grants import grant_statements
from sqlweir_policy.authoring.vet import rule_faults
from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.settings import DEFAULT_SQL_MODE
from sqlweir_proxy.upstream.introspect import read_schema
from tests.proof.calls import calls
from tests.proof.guarded import Guarded
from tests.support.database import Answer, ask, load

DATABASE = "rule_settings"
SCRIPT = """
    SET time_zone = '+00:00';
    CREATE TABLE t (id INT PRIMARY KEY, team VARCHAR(9), amount DECIMAL(5, 2), day DATETIME, stamp TIMESTAMP,
      iso VARCHAR(30), doc JSON, zip INT(5) ZEROFILL,
      local DATE AS (DATE(stamp)), parsed DATE AS (iso), unset INT AS (stamp IS NULL),
      label VARCHAR(9) AS (doc->>'$.a'), yr YEAR, lead_by VARCHAR(9) AS (doc->>'$.by'),
      KEY (team), KEY (yr), KEY (lead_by));
    INSERT INTO t (id, team, amount, day, stamp, iso, doc, yr) VALUES
      (1, 'red', 1, '2020-01-04', '2020-01-01 12:00', '2020-01-01T12:00:00+00:00', '{"a": "x", "by": "red"}', 0),
      (2, 'RED', 2, '2020-01-01 20:00', '2020-01-05', '2020-01-05', '{"a": "y", "by": "RED"}', 2020);
"""
ZONE, LENIENT = ("time_zone", "+14:00"), ("sql_mode", "")
TRUNCATING = ("sql_mode", f"{DEFAULT_SQL_MODE},TIME_TRUNCATE_FRACTIONAL")
BINARY, LATIN1 = ("collation", "utf8mb4_bin"), ("collation", "latin1_bin")


@pytest.fixture(scope="module")
def caller(mysql, connection):
    load(mysql, SCRIPT, DATABASE)
    schema = read_schema(connection, [DATABASE])

    def under(rule):
        role = {"joins": "any", "tables": {f"{DATABASE}.t": {"public": ["id", "team", "amount", "lead_by"]}}}
        policy = {"tables": {f"{DATABASE}.t": {"shared": True, "rows": rule}}, "roles": {"reader": role}}
        principal = Principal("red", "reader", (1,), (("teams", ("red", "blue")),))
        return Guarded(connection, Reviewer(build_catalog(policy, schema)), principal, DATABASE)

    return under


def seen(caller, setting=None):
    """The answer in a session with that setting, which the connection takes on too."""
    if not setting:
        return caller.ask("SELECT id FROM t ORDER BY id")
    name, value = setting
    variable, usual = name.replace("collation", "collation_connection"), caller.session.settings
    caller.session.settings = replace(usual, **{name: value})
    ask(caller.connection, f"SET @usual = @@{variable}, {variable} = %s", [value])
    try:
        return seen(caller)
    finally:
        caller.session.settings = usual
        ask(caller.connection, f"SET {variable} = @usual")


@pytest.mark.parametrize(
    ("rule", "setting"),
    [
        ("CAST(team AS CHAR) <> 'red'", BINARY),
        ("DAYNAME(day) <> 'saturday'", BINARY),
        ("CAST(id AS CHAR) <> team", BINARY),
        ("CAST(team AS CHAR) <> :subject", LATIN1),
        ("JSON_VALUE(doc, '$.b' DEFAULT '東' ON EMPTY) <> '東'", LATIN1),
        ("day < '2020-01-01 12:00:00+00:00'", ZONE),
        ("CAST(iso AS DATETIME) > '2020-01-02'", ZONE),
        ("local > '2020-01-01'", ZONE),
        ("parsed > '2020-01-01'", ZONE),
        ("COALESCE(iso, day) > UTC_DATE()", ZONE),
        ("day > UTC_TIME()", ZONE),
        ("day > CAST('2020-00-00' AS DATE)", LENIENT),
        ("day > CAST(20200000 AS DATE)", LENIENT),
        ("day > CAST(DATE_FORMAT(UTC_DATE(), '%Y-%m-00') AS DATE)", LENIENT),
        ("DATE(stamp) < '2021-01-01'", LENIENT),
        ("day >= CAST('2020-01-01 20:00:00.6' AS DATETIME)", TRUNCATING),
        ("TIME(day) >= CONVERT('20:00:00.06', TIME(1))", TRUNCATING),
    ],
)
def test_a_session_that_would_move_a_rule_is_refused(caller, rule, setting):
    ana = caller(rule)
    assert seen(ana, setting).reason == "unsupported"
    assert isinstance(seen(ana), Answer)


@pytest.mark.parametrize(
    ("rule", "advised"),
    [
        ("CAST(amount AS REAL) > 1", "CAST(amount AS DOUBLE) > 1"),
        ("LEFT(zip, 2) <> '01'", "LEFT(LPAD(zip + 0, 5, '0'), 2) <> '01'"),
    ],
)
def test_a_rule_that_a_caller_could_always_move_is_a_fault(caller, rule, advised):
    assert [len(rule_faults(caller(each).reviewer.catalog)) for each in (rule, advised)] == [1, 0]


@pytest.mark.parametrize(
    "rule",
    [
        "LOWER(team) = 'red' AND CONCAT(team, id) LIKE '%1'",
        "CAST(id AS CHAR) <> :subject AND team <> SHA2(:subject, 256) AND id = 1",
        "CONVERT(DAYNAME(day) USING utf8mb4) = 'saturday'",
        "CAST(team AS CHAR CHARACTER SET utf8mb4) = 'red' AND id = 1",
        "JSON_VALUE(doc, '$.a') = 'x'",
        "label = 'x' AND NOT unset",
        "day > '2020-01-02 10:00:00'",
        "day > CAST('2020-01-02 10:00:00.123' AS DATETIME(3))",
        "JSON_CONTAINS('[1, 3]', CAST(id AS CHAR))",
    ],
)
def test_other_rules_serve_every_session(caller, rule):
    for setting in (None, ZONE, LENIENT, BINARY, LATIN1):
        assert seen(caller(rule), setting).rows == [(1,)], setting


def test_a_date_with_a_default_serves_every_time_zone(caller):
    assert seen(caller("COALESCE(day, '9999-12-31') < UTC_DATE()"), ZONE).rows == [(1,), (2,)]


def test_utc_by_another_name_is_the_servers_zone(caller):
    ana = caller("stamp > '2020-01-02'")
    variables = ana.reviewer.catalog.schemas["main"].variables
    answer = seen(ana, ("time_zone", "+00:00"))
    assert isinstance(answer, Answer) == (variables["system_time_zone"] == "UTC")


def test_no_call_brings_the_connections_collation_into_a_rule(caller):
    refused = 0
    for column in ("team", "id", "day", "doc"):
        for call in calls(lambda _, column=column: column):
            answer = seen(caller(f"COLLATION({call}) = 'latin1_bin' AND COERCIBILITY({call}) < 5"), LATIN1)
            refused += "collation" in getattr(answer, "message", "")
            assert not getattr(answer, "rows", None), call
    assert refused > 40


def test_the_proposed_grants_show_what_a_rules_virtual_column_reads(caller):
    catalog = caller("local > '2020-01-01'").reviewer.catalog
    assert "`stamp`" in "".join(grant_statements(catalog, next(iter(catalog.schemas)), "proxy"))


@pytest.mark.parametrize(
    ("rule", "test", "expected"),
    [
        ("team IN (:teams)", "team = 'RED'", [(1,)]),
        ("team NOT IN (:teams)", "team = 'red'", [(2,)]),
        ("team IN (:teams) OR id > 5", "team = 'RED'", [(1,)]),
        ("team = X'726564'", "team = 'RED'", [(1,), (2,)]),
        ("RIGHT(amount, 4) <> '1.00'", "amount = 1.0", []),
        ("doc->>'$.by' = :subject", "lead_by = 'RED'", [(1,)]),
        ("doc->>'$.by' IN (:teams)", "lead_by = 'RED'", [(1,)]),
    ],
)
def test_the_callers_constant_does_not_stand_for_a_rules_column(caller, rule, test, expected):
    assert caller(rule).ask(f"SELECT id FROM t WHERE {test}").rows == expected


@pytest.mark.parametrize("rule", ["yr < 100", "yr <= '1900'", "yr BETWEEN 0 AND 999"])
def test_an_index_loses_no_year_zero(caller, rule):
    assert seen(caller(rule)).rows == [(1,)]


@pytest.mark.parametrize("rule", ["yr BETWEEN 2000 AND 9999", "yr BETWEEN '2000' AND '2156'"])
def test_an_index_loses_no_year_to_a_late_bound(caller, rule):
    assert caller(rule).ask("SELECT id FROM t").rows == [(2,)]


@pytest.mark.parametrize(
    ("rule", "index"),
    [
        (":subject = team", "team"),
        ("team IN (:teams) OR team IS NULL", "team"),
        ("team = BINARY :subject", "team"),
        ("doc->>'$.by' = :subject", "lead_by"),
        ("(team, amount) = ('red', 1)", "team"),
        ("yr < 2000", "yr"),
    ],
)
def test_an_index_still_finds_a_rules_rows(caller, connection, rule, index):
    plan = ask(connection, f"EXPLAIN FORMAT=TRADITIONAL {caller(rule).review('SELECT amount FROM t').sql}")
    assert plan.rows[0][plan.labels.index("possible_keys")] == index
