"""What one client's statements leave behind in the proxy is bounded."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from sqlweir_policy.by_shape import ByShape
from sqlweir_policy.checked import ResultColumn, Shape
from tests.serve import shop
from tests.support.proxy import serve

MIB = 1 << 20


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


def test_wide_statements_are_not_all_remembered(fresh, connect):
    client = connect("ana", fresh)
    items = ", ".join(f"id {'a' * 240}{number}" for number in range(3000))
    sql = f"SELECT {items} FROM regions WHERE id = 1"
    assert growth(fresh, lambda: client.query(sql).rows, 35) < 55 * MIB


@pytest.mark.parametrize(("columns", "most"), [(5, 1000), (4000, 3)])
def test_a_large_shape_counts_as_several(columns, most):
    shape, remembered = Shape("f", "main", (ResultColumn("a" * 255),) * columns, {}), ByShape(1000)
    assert max(len(remembered) for _ in range(1001) if remembered.keep((replace(shape),), True)) == most
