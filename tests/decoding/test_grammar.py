import re

import pytest
from msgspec.structs import replace

from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.decode.export import FORMATS, export
from sqlweir_policy.decode.formats import lark
from sqlweir_policy.decode.literals import DAY, whole_number
from sqlweir_policy.decode.rules import Rules
from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_proxy.upstream.introspect import read_schema
from tests.decoding.sentences import ACCEPTED, REFUSED
from tests.decoding.walking import Language
from tests.decoding.world import policy
from tests.proof.guarded import Guarded
from tests.support.database import Answer, Failure, load

ANA = Principal("ana", "clerk", (1,))


def clerk(connection, schema, document):
    return Guarded(connection, Reviewer(build_catalog(document, schema)), ANA, "clinic")


def grammar(caller, form="lark", *names):
    return export(caller.reviewer.catalog, caller.session, form, names)


@pytest.fixture
def ana(root, clinic_schema):
    return clerk(root, clinic_schema, policy())


def test_it_takes_what_may_be_asked(ana):
    language = Language(grammar(ana))
    assert [sql for sql in ACCEPTED if sql not in language] == []
    assert [(sql, answer) for sql in ACCEPTED if not isinstance(answer := ana.ask(sql), Answer)] == []


def test_it_bars_what_would_be_refused(ana):
    language = Language(grammar(ana))
    assert [sql for sql in REFUSED if sql in language] == []
    assert [sql for sql in REFUSED if not isinstance(ana.ask(sql), Failure)] == []


def test_columns_are_named_since_a_star_may_stand_for_hidden_ones(ana):
    assert "SELECT * FROM wards" not in Language(grammar(ana))


def test_an_enum_is_compared_with_its_own_values(ana):
    assert "SELECT id FROM visits WHERE status = 'void'" not in Language(grammar(ana))


def test_a_basic_role_has_one_block_with_inner_joins(root, clinic_schema):
    language = Language(grammar(clerk(root, clinic_schema, policy(sql="basic"))))
    for sql in ACCEPTED:
        assert (sql in language) == (not re.search(r"LEFT|\(SELECT|UNION|EXCEPT", sql)), sql


def test_aggregate_by_limits_what_groups_and_filters(root, clinic_schema):
    document = policy()
    document["roles"]["clerk"]["tables"]["clinic.doctors"]["aggregate_by"] = ["team"]
    language = Language(grammar(clerk(root, clinic_schema, document)))
    assert "SELECT team, AVG(salary) FROM doctors WHERE team != 'x' GROUP BY team" in language
    assert "SELECT name, COUNT(*) FROM doctors WHERE id > 1 GROUP BY name" in language
    assert "SELECT name, AVG(salary) FROM doctors GROUP BY name" not in language
    assert "SELECT AVG(salary) FROM doctors WHERE id > 1" not in language


def test_a_key_that_cannot_be_selected_is_looked_up_with_exists(root, clinic_schema):
    document = policy()
    grants = document["roles"]["clerk"]["tables"]
    grants["clinic.doctors"] = {"public": ["name"], "condition_only": ["id"]}
    grants["clinic.visits"] = {"public": ["fee", "status", "currency"], "condition_only": ["doctor_id"]}
    caller = clerk(root, clinic_schema, document)
    sql = "SELECT name FROM doctors WHERE NOT EXISTS (SELECT 1 FROM visits WHERE visits.doctor_id = doctors.id AND status = 'open')"
    assert sql in Language(grammar(caller))
    assert list(caller.ask(sql).rows) == [("Zoë",)]


def test_only_the_named_tables_are_covered(ana):
    language = Language(grammar(ana, "lark", "wards", "clinic.pulses"))
    assert "SELECT label FROM wards" in language
    assert "SELECT name FROM doctors" not in language


def test_with_two_databases_a_table_is_named_with_its_own(mysql, root, clinic_schema):
    load(mysql, "CREATE TABLE wards (id INT PRIMARY KEY, annex INT)", "clinic_annex")
    document = policy()
    document["tables"]["clinic_annex.wards"] = {"shared": True}
    document["joins"] = [{"from": "clinic_annex.wards(id)", "to": "clinic.wards(id)"}]
    document["roles"]["clerk"]["tables"]["clinic_annex.wards"] = {"public": ["id", "annex"]}
    caller = clerk(root, read_schema(root, ["clinic", "clinic_annex"]), document)
    language = Language(grammar(caller))
    joined = "SELECT T1.annex, T2.label FROM clinic_annex.wards T1 JOIN clinic.wards T2 ON T1.id = T2.id"
    assert joined in language
    assert isinstance(caller.ask(joined), Answer)
    assert "SELECT name FROM doctors" not in language
    with pytest.raises(Refusal, match=r"ambiguous\. Did you mean clinic\.wards or clinic_annex\.wards"):
        grammar(caller, "lark", "wards")


@pytest.mark.parametrize("form", FORMATS)
def test_what_is_hidden_leaves_no_trace(root, clinic_schema, ana, form):
    doctors = clinic_schema.tables["clinic.doctors"]
    renamed = tuple(replace(c, name="total") if c.name == "secret_note" else c for c in doctors.columns)
    other = replace(clinic_schema, tables={**clinic_schema.tables, doctors.id: replace(doctors, columns=renamed)})
    assert "secret" not in grammar(ana, form)
    assert grammar(ana, form) == grammar(clerk(root, other, policy()), form)


def test_a_hidden_table_is_refused_like_one_that_is_not_there(ana):
    def refusal(name):
        with pytest.raises(Refusal) as caught:
            grammar(ana, "lark", name)
        return str(caught.value).replace(name, "")

    assert refusal("secret_vault") == refusal("secret_vaulx")
    assert "Did you mean doctors?" in refusal("doctros")


@pytest.mark.parametrize("most", [0, 7, 10, 31, 100, 366, 1000, 1099])
def test_whole_numbers_up_to_a_bound(most):
    language = Language(lark(whole_number(Rules(), most)))
    assert [number for number in range(1200) if str(number) in language] == list(range(most + 1))


@pytest.mark.parametrize(("year", "days"), [(1900, 365), (2000, 366), (2023, 365), (2024, 366)])
def test_dates_are_those_of_the_calendar(year, days):
    language = Language(lark(Rules().pattern(DAY)))
    assert sum(f"'{year}-{month:02}-{day:02}'" in language for month in range(14) for day in range(33)) == days
