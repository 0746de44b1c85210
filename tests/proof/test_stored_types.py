"""An aggregate or a cast gives a column's values as MySQL does, though it sees the column through a wrapper."""

import pytest

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import ask, load, rows

DATABASE = "stored_types"
SCRIPT = """
    CREATE TABLE t (id INT PRIMARY KEY, tenant INT, k INT, weight FLOAT, bits BIT(12), padded INT(5) ZEROFILL,
      size ENUM('1', 'gro"ß') CHARACTER SET latin1, tags SET('a', 'b'));
    INSERT INTO t VALUES (1, 1, 1, 1.1, 49, 7, '1', ''), (2, 1, 1, 0.3, 300, 12, 'gro"ß', 'a,b'),
      (3, 1, 2, NULL, NULL, NULL, NULL, NULL);
"""


def reader_of(mysql, connection, column):
    load(mysql, SCRIPT, DATABASE)
    role = {"tables": {f"{DATABASE}.t": {"public": ["id", "k", column]}}}
    reviewer = reviewer_for(
        connection, {"tables": {f"{DATABASE}.t": {"tenant": "tenant"}}, "roles": {"r": role}}, DATABASE
    )
    return Guarded(connection, reviewer, Principal("ana", "r", (1,)), DATABASE)


@pytest.mark.parametrize("column", ["size", "tags"])
def test_a_member_is_cast_to_a_json_string(mysql, connection, column):
    ana = reader_of(mysql, connection, column)
    for sql in (
        f"SELECT CAST({column} AS JSON) FROM {DATABASE}.t ORDER BY id",
        f"SELECT CONVERT({column}, JSON) FROM {DATABASE}.t GROUP BY id ORDER BY id",
        f"SELECT id FROM {DATABASE}.t WHERE JSON_TYPE(CAST({column} AS JSON)) = 'STRING' ORDER BY id",
    ):
        assert ana.ask(sql) == ask(connection, sql), sql


@pytest.mark.parametrize("column", ["weight", "bits", "padded"])
def test_aggregates_keep_the_columns_form(mysql, connection, column):
    ana = reader_of(mysql, connection, column)
    for sql in (
        f"SELECT k, CONCAT(MIN({column})), MAX({column}) FROM {DATABASE}.t GROUP BY k ORDER BY k",
        f"SELECT CONCAT(m), m FROM (SELECT MAX({column}) AS m FROM {DATABASE}.t) d",
        f"SELECT CONCAT(MAX({column})), MAX({column}), MIN({column}) + 0 FROM {DATABASE}.t",
        f"SELECT * FROM (SELECT CONCAT(MAX({column})) FROM {DATABASE}.t) d",
        f"SELECT MIN({column}) FROM {DATABASE}.t UNION ALL SELECT MAX({column}) FROM {DATABASE}.t",
        f"SELECT GROUP_CONCAT({column} ORDER BY {column}) FROM {DATABASE}.t",
    ):
        assert ana.ask(sql).rows == rows(connection, sql), sql
    sql = f"SELECT (SELECT CONCAT(MAX(b.{column})) FROM {DATABASE}.t b WHERE b.id = a.id) FROM {DATABASE}.t a"
    assert ana.ask(sql).rows == rows(connection, sql)
    assert "NO_MERGE" not in ana.review(sql).sql
