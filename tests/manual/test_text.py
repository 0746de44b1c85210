"""Every example in the manual and in `--help` is accepted by the code that would read it."""

import ast
import json
import re
import shlex
import tomllib
from contextlib import suppress
from itertools import takewhile

import msgspec
import pytest
from msgspec import structs

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.decode import decode
from sqlweir_policy.catalog.findings import Findings
from sqlweir_proxy.cli.main import COMMANDS, parse_arguments
from sqlweir_proxy.files import Document
from sqlweir_proxy.settings import ServerSection
from tests.manual.pages import FENCED, PAGES, ROOT, blocks, commands_of, spans, text_of

CALL = re.compile(r"(?:^|&& |\| |bin/|exec sqlweir )(?:\w+=\S+ )*sqlweir (.*?)(?= && |$)")
ACTIONS = ["user add", "user revoke", "user restore", "audit verify", "audit report"]
each_page = pytest.mark.parametrize("page", PAGES)


@pytest.fixture
def output_of(capsys):
    """What the argument parser prints for these words: nothing if it takes them."""

    def parse(line):
        with suppress(SystemExit):
            parse_arguments(list(takewhile(lambda word: word not in (">", "<", "|"), shlex.split(line, comments=True))))
        return capsys.readouterr()

    return parse


@each_page
def test_command_lines(page, output_of):
    for line, _ in commands_of(page):
        for words in CALL.findall(line):
            assert not output_of(words).err, line
    for words in (words for span in spans(page) for words in CALL.findall(span)):
        complaint = output_of(words).err  # prose may name a command without its arguments
        assert not complaint or "arguments are required" in complaint, words


@pytest.mark.parametrize("command", [*COMMANDS, *ACTIONS])
def test_help_has_examples_that_parse(command, output_of):
    examples = output_of(f"{command} --help").out.partition("\nexample")[2].partition("\n\n")[0]
    found = [words for line in examples.splitlines() for words in CALL.findall(line.strip())]
    assert found and all(words.startswith(command) and not output_of(words).err for words in found)


def test_the_options_and_make_targets_exist(output_of):
    helps = "".join(output_of(f"{command} --help").out for command in [*COMMANDS, *ACTIONS])
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    for page in PAGES:
        for code in [*spans(page), *(line for line, _ in commands_of(page))]:
            if target := re.search(r"^(?:\w+=\S+ )*make ([a-z-]+)", code):
                assert target[1] in targets, (page, code)
        if page != "performance.md":  # its options are the benchmarks'
            assert set(re.findall(r"(?m)^\| `(--[a-z-]+)", text_of(page))) <= set(re.findall("--[a-z-]+", helps)), page


@each_page
def test_configuration_and_programs(page):
    for _, body in blocks(page, "toml"):
        findings = Findings()
        document = tomllib.loads(body)
        for dataset in document.get("datasets", {}).values():  # a later block goes on with an earlier one's dataset
            dataset.update({"table": "shop.refunds", "roles": []} | dataset)
        decode(document, Document, findings)
        assert not list(findings), body
    for language, body in blocks(page, "json", "python"):
        (json.loads if language == "json" else ast.parse)(body)


def test_every_key_of_the_file_is_described():
    described = {word for page in PAGES for span in spans(page) for word in re.findall(r"\w+", span)}
    described |= {word for page in PAGES for _, body in blocks(page, "toml") for word in re.findall(r"\w+", body)}
    sections = msgspec.json.schema(Document)["$defs"].values()
    assert {key for section in sections for key in section.get("properties", ())} <= described


@pytest.mark.parametrize(
    ("page", "heading", "defaults"),
    [("policy.md", "## Budgets", Budget()), ("operations.md", "## `[server]`", ServerSection())],
)
def test_the_defaults_are_the_real_ones(page, heading, defaults):
    section = text_of(page).partition(heading)[2].partition("\n## ")[0]
    shown = dict(re.findall(r"(?m)^\| `(\w+)` \| `?([\d,]+|\"[^\"]*\")`? \|", section))
    assert (
        shown
        and {key: json.loads(value.replace(",", "")) for key, value in shown.items()}.items()
        <= structs.asdict(defaults).items()
    )


@each_page
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)\s]+)\)", text_of(page))):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", target.read_text(encoding="utf-8")))
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
