"""Picks the command, and turns what can go wrong for a user into a message.

A command is the module or package of its name, imported only when it is run. Its docstring is its help, and it has
`add_arguments(parser)` and `run(arguments) -> int`, which returns the exit status.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from sqlweir_policy.catalog.findings import PolicyError
from sqlweir_proxy.cli.common import CommandError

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


def main(words: Sequence[str] | None = None) -> int:
    _prepare_streams()
    status = 1
    try:
        status = _run(sys.argv[1:] if words is None else words)
    except* KeyboardInterrupt:  # trio's nurseries wrap it in a group
        status = INTERRUPTED
    except* (PolicyError, CommandError, OSError) as errors:
        _complain(errors)
    return status


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed by whoever started us
            # Output must still fail: it may be the audit log.
            flags = os.O_WRONLY if name == "stderr" else os.O_RDONLY
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no reason to fail


def _run(words: Sequence[str]) -> int:
    arguments = parse_arguments(words)
    status: int = arguments.run(arguments)
    sys.stdout.flush()
    return status


def _complain(error: BaseException) -> None:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
    if not isinstance(error, OSError):
        print(error, file=sys.stderr)
    elif not isinstance(error, BrokenPipeError):  # the reader has seen enough
        doing = f"use {error.filename}" if error.filename else "go on"
        print(f"Cannot {doing}: {error.strerror or error}.", file=sys.stderr)


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="sqlweir",
        description="A MySQL proxy that lets agents and ordinary clients query a multi-tenant database safely.",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    chosen = parser
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if name in words[:1]:
            module = import_module(f"{__package__}.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
            chosen = command
    if chosen is parser and not {"-h", "--help"} & set(words) and (late := [w for w in words if w in COMMANDS]):
        parser.error(f"put the command first, as in: sqlweir {late[0]} --help")
    arguments, extra = parser.parse_known_args(words)
    if extra:
        chosen.error(f"unrecognized arguments: {' '.join(extra)}")  # with the command's own usage
    if arguments.version:
        print("sqlweir", import_module("importlib.metadata").version("sqlweir"))
        parser.exit()
    if "run" not in arguments:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return arguments
