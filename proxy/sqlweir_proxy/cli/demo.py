"""Start a private MySQL with a sample shop, put the proxy in front, show a short tour, and serve until Ctrl-C.

The first run fetches MySQL from conda-forge (about 55 MB). The database is deleted when the demo ends.

environment:
  SQLWEIR_MYSQLD         an installed mysqld to use instead
  SQLWEIR_MYSQL_VERSION  the version to fetch: 8.0, 8.4 (the default) or 9
  SQLWEIR_CACHE          where to keep it (default: ~/.cache/sqlweir)

example:
  sqlweir demo --port 3307
"""

import argparse
import sys
import threading

from sqlweir_proxy import supervisor
from sqlweir_proxy.cli.common import CommandError
from sqlweir_proxy.config import load_config
from sqlweir_proxy.demo.install import LaunchError
from sqlweir_proxy.demo.launcher import MySQL, is_free, run_mysql
from sqlweir_proxy.demo.shop import load_shop, write_config
from sqlweir_proxy.demo.tour import show_around
from sqlweir_proxy.settings import Address, SettingError

USUAL_PORT = 6033
ANY_PORT = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help=f"the proxy's port (default: {USUAL_PORT}, or any if that is taken)")


def run(arguments: argparse.Namespace) -> int:
    if arguments.port is not None and not is_free(arguments.port):
        raise CommandError(f"Cannot listen on port {arguments.port}. Give another --port, or none.")
    print("Starting MySQL", file=sys.stderr)
    try:
        with run_mysql() as mysql:
            print("Loading the shop", file=sys.stderr)
            load_shop(mysql)
            usual = USUAL_PORT if is_free(USUAL_PORT) else ANY_PORT
            _serve(mysql, usual if arguments.port is None else arguments.port)
    except LaunchError as error:
        raise CommandError(str(error)) from None
    return 0


def _serve(mysql: MySQL, port: int) -> None:
    path = write_config(mysql, port)

    def start_tour(address: Address) -> None:
        # The tour is an ordinary, blocking client of the proxy that this thread runs.
        threading.Thread(target=show_around, args=(address, path, mysql.programs), daemon=True).start()

    try:
        supervisor.serve(load_config(path), start_tour, hangup_stops=True)
    except SettingError as error:
        raise CommandError(error.problem) from None
