"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, *languages):
    return [(language, body) for language, body in FENCED.findall(text_of(page)) if language in languages]


def spans(page):
    """What the prose has in backticks."""
    return [" ".join(span.split()) for _, span in re.findall(r"(`+)(.+?)\1", FENCED.sub("", text_of(page)), re.DOTALL)]


def commands(language, body):
    """Each command of a block, with the lines that the block shows as its output."""
    body = body.replace("\\\n", "")
    if language == "sh":
        return [(line, []) for line in body.splitlines()]
    return [(part.splitlines()[0], part.splitlines()[1:]) for part in re.split(r"(?m)^\$ ", body)[1:]]


def commands_of(page):
    return [command for block in blocks(page, "sh", "console") for command in commands(*block)]
