from decimal import Decimal

import pytest
from msgspec.structs import replace

from sqlweir_policy.approval import Approver, Grant
from sqlweir_policy.budget import Budget
from sqlweir_policy.checked import CheckedQuery, Shape
from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings

SHAPE = Shape("fingerprint", "main", (), {}, tables=("shop.orders",))
QUERY = CheckedQuery(SHAPE, "SELECT ?, '\udcff'", (1,), Principal("ana", "r", (1,)), Settings(), Budget(), "p1", "c1")
APPROVER = Approver(b"a key")
APPROVED = APPROVER.approve(QUERY, Grant.of(QUERY), "trace", expires_at=100)


def reason(approved, approver=APPROVER, source="main", versions=("p1", "c1"), now=100):
    try:
        approver.verify(approved, source, versions, now)
    except Refusal as refusal:
        return refusal.reason
    return None


def test_an_approval_holds_for_its_key_source_versions_and_time():
    assert APPROVED.sql == b"SELECT ?, '\xff'"
    assert reason(APPROVED) is reason(APPROVED, Approver(b"a key")) is None
    assert reason(APPROVED, Approver(b"another")) == reason(APPROVED, source="replica") == "unavailable"
    assert reason(APPROVED, versions=("p2", "c1")) == reason(APPROVED, versions=("p1", "c2")) == "unavailable"
    assert reason(APPROVED, now=101) == "timeout"


@pytest.mark.parametrize(
    "change",
    [{"id": "other"}, {"sql": b"SELECT 2"}, {"expires_at": 101}, {"tag": b""}]
    + [{"parameters": values} for values in [(), (2,), (1.0,), ("1",), (b"1",), (Decimal(1),), (1, None)]],
)
def test_any_change_breaks_the_tag(change):
    assert reason(replace(APPROVED, **change)) == "unavailable"


@pytest.mark.parametrize(
    "change",
    [
        {"principal": Principal("ana", "r", (2,))},
        {"principal": Principal("ana", "r", ("1",))},
        {"scope": ()},
        {"settings": Settings(time_zone="+01:00")},
        {"budget": Budget(max_rows=10_001)},
        {"fingerprint": "other"},
    ],
)
def test_any_change_of_the_grant_breaks_the_tag(change):
    assert reason(replace(APPROVED, grant=replace(APPROVED.grant, **change))) == "unavailable"


def test_a_change_to_a_long_parameter_breaks_the_tag():
    long = "x" * (2 << 20)
    approved = APPROVER.approve(replace(QUERY, parameters=(long,)), Grant.of(QUERY), "id", 100)
    assert reason(replace(approved, parameters=("x" * len(long),))) is None
    for other in (long.encode(), f"{long[:-1]}y"):
        assert reason(replace(approved, parameters=(other,))) == "unavailable"
