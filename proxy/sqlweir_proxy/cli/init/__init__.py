"""Write a commented starter file from a live schema, and print the SQL for the least-privilege account.

Only the schema is read, never a row. Whatever is in doubt stays hidden, as a comment that lists the choices.
The SQL goes to standard output and all else to standard error.

examples:
  sqlweir init mysql://admin@127.0.0.1:3306/shop --user ana=42 > account.sql
  sqlweir init mysql://admin@127.0.0.1:3306/shop --update
"""

import argparse

from sqlweir_proxy.cli.common import add_config_argument
from sqlweir_proxy.cli.init.create import create_file
from sqlweir_proxy.cli.init.survey import Login, add_login_arguments
from sqlweir_proxy.cli.init.update import update_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_login_arguments(parser)
    add_config_argument(parser)
    parser.add_argument(
        "--update",
        action="store_true",
        help="note new tables and columns in the file, hidden, and print the grants that it now needs",
    )
    tenancy = parser.add_mutually_exclusive_group()
    tenancy.add_argument("--tenant-column", metavar="NAME", help="by default, found by its name, such as account_id")
    tenancy.add_argument("--no-tenants", action="store_true", help="every user may see every row")
    parser.add_argument(
        "--user",
        action="append",
        default=[],
        metavar="NAME=TENANT",
        help="add a user, with a generated password in NAME.password; with --no-tenants, give only NAME",
    )


def run(arguments: argparse.Namespace) -> int:
    act = update_file if arguments.update else create_file
    act(arguments, arguments.config, Login.of(arguments))
    return 0
