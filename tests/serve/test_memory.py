"""What one client's statements leave behind in the proxy is bounded."""

import os
import re
import signal
from pathlib import Path

import pytest
from msgspec.structs import replace

from sqlweir_policy.by_shape import ByShape
from sqlweir_policy.checked import ResultColumn, Shape
from tests.serve import shop
from tests.support.database import wait_for
from tests.support.proxy import serve

MIB = 1 << 20
# Each instance holds a reference to its class, also one that the garbage collector does not see.
COUNTS_RUNS = """
import gc, signal, sys

def count(*_):
    gc.collect()
    print("runs:", sys.getrefcount(sys.modules["sqlweir_proxy.gateway.runs"].Run), flush=True)

signal.signal(signal.SIGWINCH, count)
"""
ENDINGS = [
    ("ana", "SELECT id FROM regions", None),
    ("ana", "SHOW TABLES", None),
    ("ana", "SHOW nonsense", "unsupported"),
    ("ana", "SELECT secret FROM customers", "unknown_column"),
    ("ana", "SELECT (SELECT id FROM regions)", "sql_error"),
    ("few_rows", "SELECT id FROM regions", "limit"),
    ("frugal", shop.RUNAWAY, "plan"),
    ("frugal", f"EXPLAIN {shop.RUNAWAY}", None),
    ("prober", "SELECT id FROM events WHERE SHA2(SHA2(SHA2(note, 512), 512), 512) = 'none' LIMIT 1", "plan"),
    ("hasty", shop.RUNAWAY, "timeout"),
]


@pytest.fixture
def fresh(served_reader, tmp_path):
    with serve(tmp_path, shop.policy(), served_reader) as started:
        yield started


def resident(proxy):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{proxy.process.pid}/status").read_text())[1]) << 10


def growth(proxy, step, count):
    """The most, once a few steps have taken what each needs while it runs."""
    for _ in range(3):
        step()
    before = resident(proxy)
    return max(resident(proxy) for _ in range(count) if step()) - before


@pytest.mark.parametrize("lead", [b"SELECT ", b"SET "])
def test_a_refused_statement_is_freed_at_once(fresh, connect, lead):
    client = connect("ana", fresh)
    assert growth(fresh, lambda: client.query(lead + b"x" * (8 * MIB)).reason == "limit", 30) < 40 * MIB


def test_no_ending_leaves_its_run_in_a_cycle(served_reader, tmp_path, connect):
    (tmp_path / "sitecustomize.py").write_text(COUNTS_RUNS)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with serve(tmp_path, shop.policy(), served_reader, {"PYTHONPATH": path}) as proxy:

        def runs_after(rounds):
            for user, sql, reason in ENDINGS * rounds:
                with proxy.http(user) as http:
                    http.post("/v1/query", json={"sql": sql})
                with connect(user, proxy) as client:
                    assert getattr(client.query(sql), "reason", None) == reason, sql
            known = proxy.log().count("runs:")
            proxy.process.send_signal(signal.SIGWINCH)
            return int(wait_for(lambda: re.findall(r"runs: (\d+)\n", proxy.log())[known:])[0])

        before = runs_after(1)
        assert runs_after(4) - before < 4  # a task's variables may hold the last one or two


def test_wide_statements_are_not_all_remembered(fresh, connect):
    client = connect("ana", fresh)
    items = ", ".join(f"id {'a' * 240}{number}" for number in range(3000))
    sql = f"SELECT {items} FROM regions WHERE id = 1"
    assert growth(fresh, lambda: client.query(sql).rows, 35) < 55 * MIB


@pytest.mark.parametrize(("columns", "most"), [(5, 1000), (4000, 3)])
def test_a_large_shape_counts_as_several(columns, most):
    shape, remembered = Shape("f", "main", (ResultColumn("a" * 255),) * columns, {}), ByShape(1000)
    assert max(len(remembered) for _ in range(1001) if remembered.keep((replace(shape),), True)) == most
