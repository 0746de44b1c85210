"""Shares out the limit on open files, so that clients cannot take those that the proxy needs itself."""

import logging
import resource
from contextlib import suppress

from msgspec import Struct

from sqlweir_proxy.config import Config

_OWN = 100  # for listeners, the audit log, the state, and a file that is being read
_BESIDE_A_POOL = 4  # for kills, the schema, the lag and readiness
_MOST_FOR_ADMIN = 1024


class Capacity(Struct, frozen=True):
    """How many connections each listener of a process takes."""

    mysql: int
    http: int
    admin: int


def allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS reports a limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    logging.getLogger("trio.serve_listeners").addFilter(_without_traceback)


def capacity_for(config: Config) -> Capacity:
    """Where descriptors are short, HTTP yields first: its idle connections can be closed without harm."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    own = _OWN + sum(source.pool_size + _BESIDE_A_POOL for source in config.sources.values())
    left, wanted = limit - min(own, limit // 2), config.server.max_connections
    admin = min(_MOST_FOR_ADMIN, left // 16) if config.server.admin else 0
    mysql = min(wanted, (left - admin) * 7 // 8)
    return Capacity(mysql, min(wanted, left - admin - mysql), admin)


def _without_traceback(record: logging.LogRecord) -> bool:
    """trio's line says all that there is to say: that the process is out of descriptors or memory."""
    record.exc_info = None
    return True
