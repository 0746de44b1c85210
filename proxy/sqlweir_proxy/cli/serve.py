"""Run the proxy. SIGHUP reloads the file.

SIGTERM lets running statements finish, for up to `drain_ms`; SIGINT stops them at once.

example:
  sqlweir serve -c sqlweir.toml
"""

import argparse
import logging
import os
import signal

from sqlweir_proxy.cli.common import CommandError, add_config_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    # A reload that is asked for during the start waits for it. The imports are much of that time.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    from sqlweir_proxy import supervisor
    from sqlweir_proxy.config import load_config
    from sqlweir_proxy.logs import log
    from sqlweir_proxy.settings import Address, SettingError

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    log.info("checking %s against the database", arguments.config)
    config = load_config(arguments.config)
    for finding in config.findings:
        log.warning("%s", finding)

    def announce(address: Address) -> None:
        log.info("listening on %s for MySQL clients; `kill -HUP %d` reloads the file", address, os.getpid())

    try:
        supervisor.serve(config, announce)
    except SettingError as error:
        raise CommandError(f"server.{error}") from None
    return 0
