import json
from datetime import UTC, datetime, timedelta

import pytest

from sqlweir_policy.plan.admit import Estimate
from sqlweir_proxy.audit import Protected, Timings
from tests.evidence.logs import record

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
SALARY = "shop.staff.salary"


def report(site, records, *words):
    site.run(records)
    status, printed = site.command("report", "--json", *words)
    assert status == 0, printed
    return json.loads(printed)


def timed(milliseconds, scan=0, examined=0, **fields):
    return record(microseconds=Timings(execute=milliseconds * 1000), estimate=Estimate(scan, examined), **fields)


def total(variant, minute=0, others=None, **fields):
    uses = {SALARY: ("aggregate",)} | {f"shop.staff.{name}": (use,) for name, use in (others or {}).items()}
    time = NOON + timedelta(minutes=minute)
    return record(protected=Protected((SALARY,), variant), uses=uses, time=time, **fields)


def test_refusals_are_counted_by_reason_and_by_user(site):
    refused = [("ana", "plan")] * 3 + [("bo", "plan"), ("bo", "join"), ("ana", None), ("cy", None)]
    found = report(site, [record(subject=subject, reason=reason) for subject, reason in refused], "--top", 1)
    assert found["refusals_by_reason"] == [
        {"reason": "plan", "refused": 4, "users": 2, "most_of_all": {"ana": 3, "bo": 1}},
        {"reason": "join", "refused": 1, "users": 1, "most_of_all": {"bo": 1}},
    ]
    assert found["refusals_by_user"] == [{"user": "ana", "refused": 3, "sent": 4, "reasons": {"plan": 3}}]
    assert "and 1 more" in site.command("report", "--top", 1)[1]


def test_one_subject_in_two_tenants_is_two_users(site):
    found = report(site, [total(f"v{tenant}", tenants=(tenant,), reason="limit") for tenant in (1, 2, "2")])
    assert [(row["user"], row["sent"]) for row in found["refusals_by_user"]] == [("ana (2)", 2), ("ana (1)", 1)]
    assert found["differencing"] == []


def test_shapes_are_ranked_by_their_time_in_the_database(site):
    records = [timed(30, scan=70, fingerprint="often")] * 4 + [timed(31, fingerprint="often", trace_id="worst")]
    records += [timed(100, fingerprint="once", reason="timeout"), timed(900, fingerprint="kept", freshness="cached")]
    often, once = report(site, records)["shapes"]
    assert list(often.values()) == ["often", 151, 5, 0, 31, 70, "worst", ["shop.staff"]]
    assert (once["fingerprint"], once["refused"]) == ("once", 1)


def test_estimates_stand_beside_times(site):
    records = [timed(ms, scan=9, examined=1000) for ms in range(1, 101)]
    records += [timed(250, examined=1001, reason="plan"), timed(0, examined=10**7, reason="plan"), timed(7, scan=5)]
    found = report(site, records)
    assert [list(row.values()) for row in found["examined_rows"]] == [
        [1000, 100, 50, 95, 100, 0, 0],
        [10_000, 1, 250, 250, 250, 1, 0],
        [10**7, 0, None, None, None, 0, 1],
    ]
    assert [list(row.values()) for row in found["scan_rows"]] == [[10, 1, 7, 7, 7, 0, 0]]


@pytest.mark.parametrize(
    ("records", "distinct"),
    [
        ([total("all"), total("but one", 1, {"id": "filter"})], [2]),
        ([total(str(n), n * 9, {"id": "filter"}) for n in range(5)], [5]),
        ([total("all"), total("by dept", 1, {"dept": "group"})], [2]),
        ([total("a"), total("other", 1, {"dept": "group", "city": "group"}), total("b", 2)], [2]),
        ([total("a"), total("b", 1), total("c", 30), total("d", 31), total("e", 32)], [3, 2]),
        ([total("a dashboard", n) for n in range(9)], []),
        ([total("a"), total("b", 11)], []),
        ([total("a"), total("b", 1, subject="bo")], []),
        ([total("a"), total("b", 1, reason="busy", rows=0), total("c", 1, action="explain")], []),
    ],
)
def test_differencing_is_a_run_of_distinct_but_similar_aggregates(site, records, distinct):
    assert [run["distinct"] for run in report(site, records)["differencing"]] == distinct


def test_since_leaves_out_what_is_older(site):
    records = [record(time=NOON), record()]
    assert report(site, records, "--since", "24h")["statements"] == 1
    assert report(site, [], "--since", "2026-03-01T13:00+01:00")["statements"] == 2
    with pytest.raises(SystemExit):
        site.command("report", "--since", "9" * 30 + "d")


def test_the_text_has_every_part_and_no_terminal_code(site):
    site.run([timed(5, scan=3, subject="e\x1b[2Jve", reason="timeout"), total("a"), total("b")])
    site.log.write_bytes(site.log.read_bytes() + b'\xff\n{"time": 1}\n\n')
    status, printed = site.command("report")
    assert status == 0 and "\x1b" not in printed and r"e\x1b[2Jve" in printed
    assert printed.startswith("3 statements from 2026-03-01 12:00:00 to ")
    assert "not audit records: 2 lines" in printed
    assert all(part in printed for part in ("by reason", "by user", "Costliest", "max_scan_rows", SALARY))


def test_a_file_without_records_is_an_error(site):
    site.log.write_text("no log\n")
    assert site.command("report") == (1, "No statement was found, and 1 line could not be read as records.\n")
