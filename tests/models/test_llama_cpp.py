"""The GBNF, in the real llama.cpp."""

import httpx2
import pytest

from sqlweir_proxy.ask.endpoint import EndpointModel
from sqlweir_proxy.ask.model import Prompt
from sqlweir_proxy.cli.main import main
from tests.decoding.walking import Language
from tests.support.proxy import PASSWORD


@pytest.fixture
def server(llama):
    with httpx2.Client(base_url=f"{llama}/v1", timeout=600, trust_env=False) as client:
        yield client


@pytest.fixture
def ana(clinic):
    with clinic.http("ana") as http:
        yield http


def grammar(ana, form, tables=""):
    return ana.get("/v1/grammar", params={"format": form, "tables": tables}).text


def test_what_it_samples_is_in_the_lark_grammar_and_is_answered(server, ana):
    gbnf, language, finished = grammar(ana, "gbnf"), Language(grammar(ana, "lark")), 0
    for seed in range(6):
        body = {"prompt": "-- A short query:\n", "grammar": gbnf, "seed": seed, "temperature": 1, "max_tokens": 48}
        (choice,) = server.post("completions", json=body).raise_for_status().json()["choices"]
        assert language.begins_with(choice["text"])
        if choice["finish_reason"] == "stop":
            finished += 1
            assert ana.post("/v1/query", json={"sql": choice["text"]}).status_code == 200, choice["text"]
    assert finished


@pytest.mark.parametrize(
    ("sql", "allowed"),
    [("SELECT name FROM doctors WHERE phone = 'x'", True), ("SELECT salary FROM doctors", False)],
)
def test_a_model_copies_only_what_is_allowed(server, ana, sql, allowed):
    model = EndpointModel(server, None)
    turns = [
        ("user", "SELECT 1"),
        ("assistant", "SELECT 1"),
        ("user", "SELECT a FROM t"),
        ("assistant", "SELECT a FROM t"),
    ]
    messages = [{"role": role, "content": text} for role, text in [*turns, ("user", sql)]]
    free, held = model.complete(
        [Prompt(messages, each, max_tokens=24) for each in (None, grammar(ana, "gbnf", "doctors"))]
    )
    assert model.grammar_format == "gbnf"
    assert free.text == sql
    assert (held.text == sql) == allowed
    assert [each.wanted for each in held.overrules[:1]] == ([] if allowed else [" salary"])


@pytest.mark.parametrize(
    ("question", "options", "printed"),
    [
        ("How many doctors are there?", ["--tables", "doctors"], "\n2\n"),
        (
            "How many appointments had each status last month?",
            ["--threshold", "0", "--max-tokens", "64"],
            "status  appointment_count",
        ),
    ],
)
def test_ask_through_its_server(llama, clinic, monkeypatch, capsys, question, options, printed):
    monkeypatch.setenv("SQLWEIR_PASSWORD", PASSWORD)
    status = main(["ask", question, "--url", clinic.url, "--user", "ana", "--endpoint", llama, *options])
    output, errors = capsys.readouterr()
    assert status == 0, errors
    assert printed in output
