"""Tenant values and row rules."""

import pytest
from msgspec.structs import replace

from sqlweir_policy.authoring.vet import rule_faults
from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import load

KEY = "0a1b2c3d-0000-4000-8000-00000000abcd"
SCRIPT = f"""
CREATE TABLE t (id INT PRIMARY KEY, number BIGINT, word VARCHAR(9) CHARSET latin1, raw VARBINARY(9), dashed CHAR(36) COLLATE utf8mb4_bin,
  bare CHAR(32), packed BINARY(16), owner VARCHAR(9), doc VARCHAR(20), due DATETIME);
INSERT INTO t VALUES
  (1, 9007199254740993, 'é\\'\\\\', 'a', UPPER('{KEY}'), REPLACE('{KEY}', '-', ''), UUID_TO_BIN('{KEY}'), 'caller', '[1]', '2000-01-01'),
  (2, 9007199254740992, 'E\\'\\\\', 'A', NULL, NULL, UUID_TO_BIN('{KEY}', 1), 'CALLER', 'broken', '2999-01-01'),
  (3, 0, '?', '', '', '', NULL, 'caller ', '[2]', NULL);
"""


@pytest.fixture(scope="module")
def caller(mysql, connection):
    load(mysql, SCRIPT, "rules")

    def make(facts, tenant=1, **attributes):
        policy = {"tables": {"rules.t": facts}, "roles": {"r": {"tables": {"rules.t": {"public": ["id"]}}}}}
        principal = Principal("caller", "r", (tenant,), tuple(attributes.items()))
        return Guarded(connection, reviewer_for(connection, policy, "rules"), principal, "rules")

    return make


def seen(caller):
    answer = caller.ask("SELECT id FROM t ORDER BY id")
    return getattr(answer, "reason", None) or [row[0] for row in answer.rows]


@pytest.mark.parametrize(
    ("facts", "tenant", "expected"),
    [
        ({"tenant": "number"}, 9007199254740993, [1]),
        ({"tenant": "number"}, "9007199254740993", [1]),
        ({"tenant": "number"}, -1, []),
        ({"tenant": "number"}, "acme", "access"),
        ({"tenant": "number"}, "0x", "access"),
        ({"tenant": "word"}, "é'\\", [1]),
        ({"tenant": "word"}, 0, "access"),
        ({"tenant": "word"}, "東", "access"),
        ({"tenant": "raw"}, "a", [1]),
        ({"tenant": "dashed", "tenant_format": "uuid"}, KEY, [1]),
        ({"tenant": "bare", "tenant_format": "uuid"}, KEY.upper(), [1]),
        ({"tenant": "packed", "tenant_format": "uuid"}, KEY, [1]),
        ({"tenant": "packed", "tenant_format": "uuid-swapped"}, KEY, [2]),
        ({"tenant": "packed", "tenant_format": "uuid"}, "acme", "access"),
    ],
)
def test_a_tenant_matches_exactly_or_is_refused(caller, facts, tenant, expected):
    assert seen(caller(facts, tenant)) == expected


@pytest.mark.parametrize(
    ("rule", "attributes", "expected"),
    [
        ("owner = :subject", {}, [1]),
        ("owner = 'caller'", {}, [1, 2]),
        ("id = :user OR t.id = -1.5 OR id > 2", {"user": 2}, [2, 3]),
        ("id = :user AND (id > 0 AND id < 9)", {"user": "2"}, [2]),
        ("id = :user", {"user": "2 OR 1"}, "access"),
        ("owner = :user", {"user": 0}, "access"),
        ("id = :user", {"user": (1, 2)}, "access"),
        ("id = :user", {}, "access"),
        ("owner = :purpose", {}, "access"),
        ("id IN (:teams)", {"teams": (1, 3)}, [1, 3]),
        ("id NOT IN (:teams)", {"teams": ()}, []),
        (":is_admin OR id = 1", {"is_admin": True}, [1, 2, 3]),
        (":is_active", {"is_active": True}, [1, 2, 3]),
        (":is_active AND id = 1", {"is_active": True}, [1]),
        (":is_active AND id = 1", {"is_active": False}, []),
        ("owner = _utf8mb4'caller'", {}, [1, 2]),
        ("id < :level", {"level": 2.5}, [1, 2]),
        ("due < NOW()", {}, [1]),
    ],
)
def test_a_rule_takes_the_callers_values_as_typed(caller, rule, attributes, expected):
    assert seen(caller({"shared": True, "rows": rule}, **attributes)) == expected


def test_a_key_that_holds_a_uuid_tenant_still_allows_grouping_by_the_rest(mysql, connection):
    load(
        mysql,
        f"CREATE TABLE t (tenant CHAR(36), id INT, name TEXT, PRIMARY KEY (tenant, id)); INSERT INTO t VALUES ('{KEY}', 1, 'a')",
        "uuids",
    )
    grant = {"uuids.t": {"public": ["id", "name"]}}
    policy = {"tables": {"uuids.t": {"tenant": "tenant", "tenant_format": "uuid"}}, "roles": {"r": {"tables": grant}}}
    caller = Guarded(connection, reviewer_for(connection, policy, "uuids"), Principal("caller", "r", (KEY,)), "uuids")
    assert caller.ask("SELECT id, name, COUNT(*) FROM t GROUP BY id").rows == [(1, "a", 1)]


def test_a_remembered_review_does_not_put_the_callers_literals_into_a_rule(caller):
    sql = "SELECT id FROM t WHERE id <= {}"
    rule = "id =".ljust(sql.index("{")) + "1"
    limited = caller({"shared": True, "rows": rule})
    assert [limited.ask(sql.format(number)).rows for number in (1, 2)] == [[(1,)], [(1,)]]


def test_a_rule_that_can_fail_never_meets_another_tenants_row(caller):
    assert seen(caller({"tenant": "raw", "rows": "JSON_CONTAINS(doc, '1')"}, "a")) == [1]


def test_a_caller_cannot_move_a_rule_by_its_time_zone(caller):
    by_clock, by_utc = (caller({"shared": True, "rows": f"due < {now}"}) for now in ("NOW()", "UTC_TIMESTAMP()"))
    for each in (by_clock, by_utc):
        each.session.settings = replace(each.session.settings, time_zone="+14:00")
    assert (seen(by_clock), seen(by_utc)) == ("unsupported", [1])


@pytest.mark.parametrize(
    "rule", ["onwer = 1", "id =", "id IN (SELECT 1)", "SLEEP(1)", "owner = USER()", "id = ?", "1; 2", "1) OR (1"]
)
def test_a_rule_that_cannot_be_enforced_is_a_fault(caller, rule):
    broken = caller({"shared": True, "rows": rule})
    assert [(fault.table, fault.key) for fault in rule_faults(broken.reviewer.catalog)] == [("rules.t", "rows")]
    assert isinstance(seen(broken), str)
