import re

import pytest

from sqlweir_policy.principal import Principal
from sqlweir_proxy.demo.launcher import run_mysql
from tests.proof.guarded import Guarded, outcome, reviewer_for
from tests.proof.statements import ALLOWED, REFUSED
from tests.support.database import Answer, ask, load


@pytest.mark.parametrize("case", ALLOWED, ids=lambda case: case.sql[:100])
def test_answer_is_the_oracles(company, company_oracle, case):
    caller = company.caller(case.role)
    got, expected = caller.ask(case.sql), ask(company_oracle, case.reference.replace("company.", "company_oracle."))
    assert isinstance(expected, Answer)
    assert outcome(got) == outcome(expected)
    if "ORDER BY" in case.sql.rpartition(")")[2]:
        assert got.rows == expected.rows
    if case.notice is not None:
        notices = " ".join(caller.review(case.sql).shape.notices)
        assert case.notice in notices if case.notice else not notices


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case.sql[:100])
def test_refusal_has_its_reason_and_advice(company, case):
    refusal = company.caller(case.role).ask(case.sql)
    assert getattr(refusal, "reason", None) == case.reason, refusal
    assert case.advice in refusal.message
    assert all(word in case.sql for word in re.findall("secret|vault|tenant", refusal.message))


@pytest.mark.parametrize(
    ("statement", "hidden"),
    [
        ("SELECT {} FROM staff", "secret"),
        ("SELECT 1 FROM staff JOIN staff b USING ({})", "secret"),
        ("SELECT MAX(id) FROM staff GROUP BY {}", "tenant"),
        ("SELECT 1 FROM {}", "vault"),
        ("SELECT 1 FROM {}.db", "mysql"),
    ],
)
def test_a_hidden_name_answers_like_an_absent_one(company, statement, hidden):
    absent = hidden[:-1] + "q"
    first, second = (company.caller().ask(statement.format(name)) for name in (hidden, absent))
    assert (first.code, first.message.replace(hidden, absent)) == (second.code, second.message)


def test_a_hidden_column_does_not_capture_a_name(company):
    assert company.caller().ask("SELECT (SELECT secret + 0 FROM staff LIMIT 1) FROM (SELECT 7 secret) d").rows == [(7,)]


def test_table_names_fold_where_the_server_folds_them():
    with run_mysql("--lower-case-table-names=1") as server, server.connect() as connection:
        load(server, "CREATE TABLE Items (tenant INT, Id INT); INSERT INTO Items VALUES (1, 10), (2, 20)", "Store")
        policy = {
            "tables": {"Store.Items": {"tenant": "tenant"}},
            "roles": {"r": {"tables": {"Store.Items": {"public": ["Id"]}}}},
        }
        caller = Guarded(connection, reviewer_for(connection, policy, "Store"), Principal("caller", "r", (1,)), "STORE")
        for sql in (
            "SELECT ITEMS.id FROM store.iTems",
            "SELECT X.id FROM Items x",
            "WITH W AS (TABLE ITEMS) SELECT w.id FROM w",
        ):
            assert caller.ask(sql).rows == [(10,)]
        assert caller.ask("WITH ITEMS AS (SELECT 5 id) SELECT id FROM items").rows == [(5,)]
        assert caller.ask("SELECT 1 FROM items a, items A").reason == "syntax"
