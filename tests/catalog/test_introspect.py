import secrets

import pytest

from sqlweir_policy.catalog.schema import ForeignKeySchema
from sqlweir_proxy.upstream.introspect import read_schema
from tests.support.database import Reader, load

SCRIPT = """
DROP DATABASE IF EXISTS intro_far; CREATE DATABASE intro_far; CREATE TABLE intro_far.t (id INT PRIMARY KEY);
CREATE TABLE parent (
  a INT, b INT, name VARCHAR(9) CHARACTER SET latin1 NOT NULL COMMENT 'who', day DATE,
  lazy INT AS (a + 1), kept INT AS (a + 2) STORED,
  PRIMARY KEY (a, b), KEY by_name (name(3), day DESC), KEY by_sum ((a + b)));
CREATE TABLE child (id INT PRIMARY KEY, a INT, b INT, CONSTRAINT up FOREIGN KEY (a, b) REFERENCES parent (a, b) ON DELETE CASCADE);
CREATE TABLE `we``ird.1` (id INT);
CREATE FUNCTION peek() RETURNS INT DETERMINISTIC RETURN 1;
CREATE VIEW plain AS SELECT a AS x, lazy, kept FROM parent p;
CREATE VIEW stacked AS SELECT x FROM plain;
CREATE VIEW summed AS SELECT a, a + b AS total FROM parent;
CREATE VIEW filtered AS SELECT a FROM parent WHERE EXP(b) > 1;
CREATE VIEW called AS SELECT peek() AS n;
CREATE SQL SECURITY INVOKER VIEW tangled AS
  WITH w AS (SELECT id FROM child)
  SELECT EXTRACT(YEAR FROM p.day) AS y, ' from `no`.`where` ' AS decoy, (SELECT 1 FROM intro_far.t) AS far
  FROM parent p, w LEFT JOIN (`we``ird.1` x JOIN plain ON TRUE) ON TRUE;
"""


@pytest.fixture(scope="module")
def tables(schema_of):
    return schema_of(SCRIPT, "intro").tables


@pytest.fixture
def seen_with(mysql, tables):
    def read(*grants):
        reader = Reader(f"narrow_{secrets.token_hex(4)}", "Narrow-1", mysql.host, mysql.port)
        load(
            mysql,
            f"CREATE USER {reader.user} IDENTIFIED BY 'Narrow-1';"
            + "".join(f"GRANT {g} TO {reader.user};" for g in grants),
        )
        with reader.connect() as connection:
            return read_schema(connection, ["intro"])

    return read


def test_columns_and_keys_are_as_declared(tables):
    parent = tables["intro.parent"]
    name = parent.columns[2]
    assert (name.column_type, name.charset, name.max_length, name.nullable, name.comment) == (
        "varchar(9)",
        "latin1",
        9,
        False,
        "who",
    )
    assert [(index.columns, index.unique) for index in parent.indexes] == [
        (("a", "b"), True),
        (("name", "day"), False),
        ((None,), False),
    ]
    assert (parent.indexes[1].prefix_lengths, parent.indexes[1].descending) == ((3, None), (False, True))
    assert tables["intro.child"].foreign_keys == (
        ForeignKeySchema("up", ("a", "b"), "intro.parent", ("a", "b"), on_delete="CASCADE"),
    )


@pytest.mark.parametrize(
    ("table", "computed"),
    [("parent", ["lazy"]), ("plain", ["lazy"]), ("stacked", ["x"]), ("summed", ["a", "total"]), ("filtered", ["a"])],
)
def test_a_column_is_computed_unless_it_is_known_to_be_stored(tables, table, computed):
    assert [column.name for column in tables[f"intro.{table}"].columns if column.computed] == computed


def test_what_a_view_reads_is_found_in_any_database(tables):
    view = tables["intro.tangled"].view
    assert view.reads == ("intro.child", "intro.parent", "intro.plain", "intro.we`ird.1", "intro_far.t")
    assert "intro_far.t" in tables and not view.definer_rights and tables["intro.plain"].view.definer_rights
    assert tables["intro.called"].view.reads is None


def test_column_grants_are_enough(seen_with):
    schema = seen_with("SELECT (a, b) ON intro.parent", "SELECT (a, b) ON intro.child")
    assert list(schema.tables) == ["intro.child", "intro.parent"]
    assert [column.name for column in schema.tables["intro.parent"].columns] == ["a", "b"]
    assert schema.tables["intro.child"].foreign_keys[0].columns == ("a", "b")
    assert schema.variables["lower_case_table_names"] in "012" and schema.listings["COLLATIONS"]


@pytest.mark.parametrize("column", ["a", "b"])
def test_half_a_foreign_key_is_no_key(seen_with, column):
    schema = seen_with("SELECT (a, b) ON intro.parent", f"SELECT ({column}) ON intro.child")
    assert schema.tables["intro.child"].foreign_keys == ()


def test_half_a_unique_key_stays_half(seen_with):
    assert seen_with("SELECT (a) ON intro.parent").tables["intro.parent"].indexes[0].columns == ("a", "b")


def test_a_view_that_the_account_cannot_see_through_is_in_doubt(seen_with):
    opaque = seen_with("SELECT ON intro.plain").tables["intro.plain"]
    assert opaque.view.reads is None and all(column.computed for column in opaque.columns)
    baseless = seen_with("SELECT, SHOW VIEW ON intro.plain").tables["intro.plain"]
    assert baseless.view.reads == ("intro.parent",) and all(column.computed for column in baseless.columns)
