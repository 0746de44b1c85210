"""`sqlweir grammar` and GET /v1/grammar."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from sqlweir_policy.decode.export import FORMATS
from tests.decoding.walking import Language
from tests.support.proxy import SQLWEIR


def command(clinic, *words):
    return subprocess.run([SQLWEIR, "grammar", "-c", clinic.config, *words], capture_output=True, text=True)


def fetch(clinic, user="ana", **parameters):
    with clinic.http(user) as http:
        return http.get("/v1/grammar", params=parameters)


@pytest.mark.parametrize("form", FORMATS)
def test_the_command_and_the_route_agree(clinic, form):
    printed = command(clinic, "--user", "ana", "--format", form)
    assert (printed.returncode, printed.stdout) == (0, fetch(clinic, format=form).text)


def test_tables_are_read_as_they_are_typed(clinic):
    language = Language(fetch(clinic, tables=" clinic.wards, wards ,").text)
    assert "SELECT label FROM wards" in language
    assert "SELECT name FROM doctors" not in language


def test_the_json_schema_holds_specs_to_the_caller_s_names(clinic):
    validator = jsonschema.Draft202012Validator(fetch(clinic, "bea", format="json-schema").json())
    assert validator.is_valid({"dataset": "billing", "metrics": ["revenue"], "dimensions": ["currency"]})
    assert not validator.is_valid({"dataset": "billing", "metrics": ["salary"]})


@pytest.mark.parametrize(
    ("user", "parameters", "message"),
    [
        ("ana", {"format": "ebnf"}, "Choose one of lark, gbnf, json-schema."),
        ("ana", {"tables": "wardz"}, "Did you mean wards?"),
        ("ana", {"format": "json-schema", "tables": "doctors"}, "billing"),
        ("bea", {}, "Ask for the format json-schema."),
    ],
)
def test_the_route_refuses_with_a_fix(clinic, user, parameters, message):
    response = fetch(clinic, user, **parameters)
    assert response.status_code == 422
    assert message in response.json()["error"]["message"]


def test_the_route_needs_a_login(clinic):
    with clinic.http("ana", auth=None) as http:
        assert http.get("/v1/grammar").status_code == 401


def test_grammars_that_are_asked_for_at_once_all_come(clinic):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: fetch(clinic, tables="wards"), range(4)))
    assert {(each.status_code, each.text) for each in answers} == {(200, answers[0].text)}


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--user", "anna"], "Did you mean"), (["--user", "ana", "--tables", "x"], "'x' is not a table")],
)
def test_the_command_names_a_mistake(clinic, words, message):
    printed = command(clinic, *words)
    assert (printed.returncode, printed.stdout) == (1, "")
    assert message in printed.stderr
