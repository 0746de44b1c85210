"""Print what a model may generate for a user: a grammar of SQL, or the JSON schema of specs.

Lark is for llguidance, GBNF for llama.cpp, and the JSON schema for hosted models. None holds a hidden name.

example:
  sqlweir grammar --user ana --format gbnf --tables shop.customers,shop.orders > ana.gbnf
"""

import argparse
import sys

from sqlweir_policy.decode.export import FORMATS, export, split_names
from sqlweir_policy.errors import Refusal
from sqlweir_proxy.cli.common import CommandError, add_config_argument
from sqlweir_proxy.cli.sessions import session_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--user", required=True, metavar="NAME", help="a user of the file; no password is needed")
    parser.add_argument("--format", choices=FORMATS, default=FORMATS[0], help="default: %(default)s")
    parser.add_argument(
        "--tables", type=split_names, default=[], metavar="A,B", help="or datasets, for json-schema (default: all)"
    )
    parser.add_argument("--question", default="", metavar="TEXT", help="pick the tables that suit these words")


def run(arguments: argparse.Namespace) -> int:
    try:
        config, session = session_of(arguments.config, arguments.user)
        text = export(config.catalog, session, arguments.format, arguments.tables, arguments.question)
    except Refusal as refusal:
        raise CommandError(str(refusal)) from None
    sys.stdout.buffer.write(text.encode())  # UTF-8 whatever the terminal's encoding, since a program reads it
    return 0
