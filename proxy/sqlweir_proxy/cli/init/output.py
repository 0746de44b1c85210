"""SQL goes to standard output, so that it can be piped to a client, and all else to standard error."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlweir_proxy.cli.common import CommandError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from None


def print_sql(*statements: str) -> None:
    script = "\n".join(statements)
    with suppress(OSError):
        if "IDENTIFIED BY '" in script and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)  # the shell has made the file readable by all
    print(script if script.isascii() else f"SET NAMES utf8mb4;\n{script}")  # the mysql client may assume latin1


def tell(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr, flush=True)
