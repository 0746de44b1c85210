"""Print the JSON schema of the configuration file, so that an editor can complete and check it.

example:
  sqlweir schema > sqlweir.schema.json

Editors with Taplo or Even Better TOML use it when the file's first line is
  #:schema ./sqlweir.schema.json
"""

import argparse
import json
from typing import Any

import msgspec

from sqlweir_proxy.files import Document


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> int:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Document)}
    print(json.dumps(json.loads(json.dumps(schema), object_hook=_without_null), indent=2))
    return 0


def _without_null(node: dict[str, Any]) -> dict[str, Any]:
    """TOML has no null: a key is simply left out."""
    if node.get("default", ...) is None:
        del node["default"]
    if "anyOf" in node:
        options = [option for option in node.pop("anyOf") if option != {"type": "null"}]
        return options[0] | node if len(options) == 1 else node | {"anyOf": options}
    return node
