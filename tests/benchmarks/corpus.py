"""Queries from outside the project. docs/performance.md gives the format of a folder."""

import json


def queries(folder):
    """The records of `folder` and of the folders in it."""
    files = sorted([*folder.glob("queries.jsonl"), *folder.glob("*/queries.jsonl")])
    records = (json.loads(line) for file in files for line in file.read_bytes().splitlines() if line.strip())
    return [record for record in records if record.get("mysql_ok", True)]


def dumps(folder):
    files = [*folder.glob("db/*.sql.gz"), *folder.glob("*/db/*.sql.gz")]
    return {file.name.removesuffix(".sql.gz"): file for file in files}
