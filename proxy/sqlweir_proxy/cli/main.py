"""Picks the command, and turns what can go wrong for a user into a message.

A command is the sibling module of its name, imported only when it is run. Its docstring is its help, and it has
`add_arguments(parser)` and `run(arguments) -> int`, which returns the exit status.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from sqlweir_policy.catalog.findings import PolicyError

COMMANDS = {
    "demo": "try it on a private MySQL with a sample shop",
    "init": "write a starter file from a live database",
    "check": "validate the file, or review a change to it",
    "explain": "show why a statement is allowed or refused",
    "serve": "run the proxy",
    "user": "add a user, or revoke or restore access",
    "ask": "have a model answer a question in words, through a running proxy",
    "grammar": "print what a model may generate for a user",
    "evaluate": "compare ways to keep a model within a column policy",
    "mcp": "serve MCP on standard input and output, through a running proxy",
    "audit": "verify the audit log's chain, or sum the log up",
    "schema": "print the file's JSON schema, for editors",
}
EXAMPLE = """example:
  sqlweir init mysql://admin@127.0.0.1:3306/shop
  sqlweir check
  sqlweir serve

`sqlweir COMMAND --help` tells more."""
INTERRUPTED = 130


class CommandError(Exception):
    """Ends the command with this message and the exit status 1."""


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", type=Path, default=Path("sqlweir.toml"), metavar="FILE", help="default: %(default)s"
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no reason to fail
    try:
        arguments = _parse(sys.argv[1:] if words is None else words)
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except (PolicyError, CommandError) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 1
    return status


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="sqlweir",
        description="A MySQL proxy that lets agents and ordinary clients query a multi-tenant database safely.",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if name in words[:1]:
            module = import_module(f"{__package__}.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    if arguments.version:
        print("sqlweir", import_module("importlib.metadata").version("sqlweir"))
        parser.exit()
    if "run" not in arguments:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return arguments
