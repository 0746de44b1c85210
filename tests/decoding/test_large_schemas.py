import random

import pytest

from sqlweir_policy.decode.export import MAX_TABLES, export
from sqlweir_policy.decode.shortlist import SHORTLIST, shortlist
from sqlweir_policy.errors import Refusal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.spec import overview
from tests.decoding.large import large_catalog
from tests.decoding.walking import Language


@pytest.fixture(scope="module")
def large(mysql):
    with mysql.connect() as connection:
        return large_catalog(connection)


def picked(large, question):
    catalog, session = large
    return shortlist(overview(catalog, session.principal), overview(catalog, session.principal, question))


def test_the_table_that_is_asked_about_comes_first(large):
    tables = picked(large, "How many fleet permits are there?")
    assert tables[0] == "big.fleet_permits"
    assert len(tables) == SHORTLIST


def test_the_table_between_two_matches_is_taken_along(large):
    parents = {edge.child: edge.parent for edge in large[0].edges}
    child = next(table for table in reversed(parents) if parents[table] in parents)
    between = parents[child]
    catalog, session = large
    matches = overview(catalog, session.principal, child, 1)
    others = overview(catalog, session.principal, parents[between], 1)
    both = type(matches)("full", (), matches.tables + others.tables, ())
    assert shortlist(overview(catalog, session.principal), both)[:3] == [child, parents[between], between]


def test_a_question_that_matches_nothing_still_gets_tables(large):
    assert len(picked(large, "¿?")) == SHORTLIST


def test_a_question_picks_the_grammar(large):
    language = Language(export(*large, "lark", question="fleet permits"))
    assert "SELECT AVG(fleet_permit_1) FROM fleet_permits" in language
    assert "SELECT id FROM store_bookings" not in language


def test_too_many_tables_are_refused_with_the_way_out(large):
    with pytest.raises(Refusal, match=r"at most 24 tables, not 200\. Name the tables"):
        export(*large, "lark")


@pytest.mark.parametrize(("count", "width"), [(MAX_TABLES, 30), (3, 600)])
def test_the_largest_grammars_stay_within_the_engine_s_limits(root, count, width):
    catalog, session = large_catalog(root, count, width)
    language, chance = Language(export(catalog, session, "lark")), random.Random(0)
    assert "SELECT id, COUNT(*) FROM sales_parcels GROUP BY 1" in language
    for _ in range(20):
        assert Reviewer(catalog).review(language.sentence(chance), session).shape.tables
