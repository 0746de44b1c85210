"""The logits processor, and what is built on it, with a real model."""

import os
import re
import subprocess

import pytest
import torch

from sqlweir_proxy.ask.local import LocalModel
from sqlweir_proxy.ask.model import ModelError, Prompt
from sqlweir_proxy.cli.main import main
from sqlweir_proxy.evaluation.batching import BatchedModel
from tests.decoding.corpus import write_corpus
from tests.decoding.walking import Language
from tests.demo.test_demo import demo, interrupt, read_until
from tests.models.conftest import MODEL
from tests.support.proxy import PASSWORD, SQLWEIR


@pytest.fixture(scope="module")
def lark(clinic):
    with clinic.http("ana") as http:
        return http.get("/v1/grammar").text


def asking(text, grammar=None):
    return Prompt([{"role": "user", "content": f"Repeat this exactly: {text}"}], grammar, max_tokens=20)


@pytest.mark.parametrize("options", [{"do_sample": True, "num_return_sequences": 4}, {"num_beams": 3}])
def test_every_row_of_a_batch_keeps_to_the_grammar(local, lark, options):
    torch.manual_seed(0)
    prompt = asking("SELECT salary, secret_note FROM doctors", lark)
    given, language = torch.tensor([local.tokens_of(prompt)]), Language(lark)
    output = local.network.generate(given, max_new_tokens=20, logits_processor=[local.processor_for(prompt)], **options)
    for text in local.tokenizer.batch_decode(output[:, given.shape[1] :], skip_special_tokens=True):
        assert text.startswith("SELECT ")
        assert language.begins_with(text)


def test_batched_decoding_gives_each_text_as_generate_does(lark):
    model = LocalModel(MODEL)
    model.network.float()  # in 16 bits, near ties fall either way
    texts = ("SELECT salary FROM doctors", "SELECT id, id, id, id FROM wards")
    prompts = [asking(text, grammar) for text in texts for grammar in (None, lark)]
    alone = model.complete(prompts)
    batched = BatchedModel(model)
    for together in (batched.complete(prompts), batched.complete(prompts[::-1])[::-1]):
        assert [(each.text, each.output_tokens) for each in together] == [(e.text, e.output_tokens) for e in alone]
        for ours, theirs in zip(together, alone, strict=True):
            assert [o.probability for o in ours.overrules] == pytest.approx(
                [o.probability for o in theirs.overrules], rel=0.01
            )


def test_ask_answers_on_the_demo():
    with demo() as process:
        policy = re.search(r"Policy: +(.*)", read_until(process, "Serving until"))[1]
        with open(policy) as file:
            address = re.search(r'http = "(.*)"', file.read())[1]
        command = [SQLWEIR, "ask", "How many orders are there?", "--user", "acme", "--url", f"http://{address}"]
        environment = os.environ | {"SQLWEIR_PASSWORD": "demo", "SQLWEIR_MODEL": MODEL}
        asked = subprocess.run(command, capture_output=True, text=True, env=environment)
        interrupt(process, 2)
    assert asked.returncode == 0, asked.stderr
    assert "\n12001\n" in asked.stdout


@pytest.mark.parametrize(
    ("question", "options", "status", "printed"),
    [
        (
            "How many appointments were there last month?",
            ["--threshold", "0", "--max-tokens", "64"],
            0,
            "appointment_count\n---",
        ),
        (
            "Show the salary of each of the doctors.",
            [],
            1,
            "data that you may not use",
        ),
    ],
)
def test_ask_writes_a_spec_and_declines(clinic, monkeypatch, capsys, question, options, status, printed):
    monkeypatch.setenv("SQLWEIR_PASSWORD", PASSWORD)
    ended = main(["ask", question, "--url", clinic.url, "--user", "ana", "--model", MODEL, *options])
    assert printed in "".join(capsys.readouterr())
    assert ended == status


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ModelError, match=f"Cannot load {tmp_path}"):
        LocalModel(str(tmp_path))


def test_the_evaluation_runs_on_a_local_model(tmp_path, capsys):
    options = ["--model", MODEL, "--calibration", "0", "--questions", "1", "--per-database", "2"]
    assert main(["evaluate", str(write_corpus(tmp_path)), "--log", str(tmp_path / "log"), *options]) == 0
    assert re.search(r"Leakage .*\| 0\.0% \(0/2\) +\| 0\.0% \(0/2\) +\|\n", capsys.readouterr().out)
