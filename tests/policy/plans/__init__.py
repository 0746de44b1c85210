"""Statements with their expected verdicts, and the plans that real servers gave for them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.database import ask, load, rows

FOLDER = Path(__file__).parent
DATABASE = "plans"


@dataclass(frozen=True)
class Case:
    sql: str
    outcome: str
    excess: frozenset
    facts: frozenset


def cases():
    found = re.findall(r"^-- (allow|probe|reject)\b:?([^;\n]*)(.*)\n(.+)", (FOLDER / "cases.sql").read_text(), re.M)
    return [
        Case(sql, outcome, frozenset(excess.split()), frozenset(facts.split("; ")[1:]))
        for outcome, excess, facts, sql in found
    ]


def explain_cases(mysql):
    """The server's version, and its plan for each case."""
    load(mysql, (FOLDER / "schema.sql").read_text(), database=DATABASE)
    with mysql.connect(database=DATABASE) as connection:
        ask(connection, "SET explain_json_format_version = 1")  # 8.0 has no other
        plans = {case.sql: rows(connection, f"EXPLAIN FORMAT=JSON {case.sql}")[0][0] for case in cases()}
        return rows(connection, "SELECT VERSION()")[0][0], plans


def recordings():
    """The plans of each recorded version, by statement."""
    return {
        path.stem: {sql: json.dumps(plan) for sql, plan in map(json.loads, path.read_text().splitlines())}
        for path in sorted(FOLDER.glob("mysql-*.jsonl"))
    }
