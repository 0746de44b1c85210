"""A review of a query on information_schema is remembered without its rows, which each execution chooses anew."""

import pytest
from msgspec.structs import asdict

from sqlweir_policy.review import Reviewer
from sqlweir_policy.virtual import information_schema

COLUMNS = "SELECT column_name, column_comment FROM information_schema.columns"
NAMES = ["people", "plain", "kinds", "Upper", "upper", "p%", "pl_in", "%", "", "plain ", "é", "{0}", "it's", "pl\\ain", "strongbox"]  # fmt: skip


def facts(query):
    return query.sql, query.parameters, query.bounded, asdict(query.shape)


@pytest.mark.parametrize(
    "form",
    [
        f"{COLUMNS} WHERE table_schema = DATABASE() AND table_name = ?",
        f"{COLUMNS} WHERE table_name LIKE ? AND 'session_whole' = table_schema",
        f"{COLUMNS} WHERE table_name IN (?, 'old') LIMIT 3",
        f"SELECT ({COLUMNS.replace('column_name, ', '')} WHERE table_name = ? LIMIT 1)",
        f"{COLUMNS} JOIN information_schema.tables t USING (table_name) WHERE t.table_name = ?",
        "SELECT name FROM people JOIN information_schema.tables ON table_name = name WHERE table_name = ?",
    ],
)
def test_a_remembered_review_is_the_same_as_a_fresh_one(catalog, local, form):
    remembering, session, hits = Reviewer(catalog), local.session, 0
    for name in NAMES:
        written = "'{}'".format(name.replace("\\", "\\\\").replace("'", "''"))
        for sql, parameters in ((form.replace("?", written), None), (form, [name]), (form, [len(name)])):
            fresh = facts(Reviewer(catalog).review(sql, session, parameters))
            if recalled := remembering.recall(sql, session, parameters):
                hits += parameters is None
                assert facts(recalled) == fresh
            assert facts(remembering.review(sql, session, parameters)) == fresh
    assert hits > 3 or form.startswith("SELECT (")  # there the name is part of a label


def test_another_database_is_another_review(catalog, local):
    reviewer, sql = Reviewer(catalog), f"{COLUMNS} WHERE table_schema = DATABASE() AND table_name = 'plain'"
    assert '"id"' in reviewer.review(sql, local.session).sql
    local.session.use("information_schema", local.view)
    assert '"id"' not in reviewer.review(sql, local.session).sql


def test_many_rows_are_not_made_in_passing(catalog, local, monkeypatch):
    monkeypatch.setattr(information_schema, "_FEW_COLUMNS", 10)
    reviewer, form = Reviewer(catalog), f"{COLUMNS} WHERE table_name = '{{}}'"
    reviewer.review(form.format("old"), local.session)
    assert reviewer.recall(form.format("plain"), local.session, None)
    assert reviewer.recall(form.format("kinds"), local.session, None) is None


@pytest.mark.parametrize(
    ("sql", "bounded"),
    [
        (f"{COLUMNS} WHERE table_name = 'kinds'", True),
        ("SELECT 1 FROM information_schema.columns a, information_schema.columns b WHERE a.table_name = 'old'", False),
        ("SELECT 1 FROM people, information_schema.tables WHERE table_name = 'old'", False),
        (f"WITH c AS ({COLUMNS} WHERE table_name = 'kinds') SELECT 1 FROM c, c d, c e", False),
    ],
)
def test_only_few_rows_of_nothing_else_bound_the_work(catalog, local, sql, bounded):
    assert Reviewer(catalog).review(sql, local.session).bounded is bounded
