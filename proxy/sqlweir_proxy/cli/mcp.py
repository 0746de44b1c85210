"""Serve MCP on standard input and output, for a host that starts its servers as programs.

It is a client of a running proxy, and logs in there as one of its users. It holds no database credentials.

example:
  SQLWEIR_PASSWORD=... sqlweir mcp --user ana
"""

import argparse
import signal
import sys

import trio

from sqlweir_proxy.cli.common import CommandError
from sqlweir_proxy.client import ProxyError, add_login_arguments, client_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_login_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        options = client_options(arguments)
    except ProxyError as error:
        raise CommandError(str(error)) from None

    from sqlweir_proxy.mcp.bridge import bridge

    if sys.stdin.isatty():
        print("Waiting for MCP messages. This command is for an MCP host to start; Ctrl-D ends it.", file=sys.stderr)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the SDK's read of standard input cannot be cancelled
    trio.run(bridge, options)
    return 0
