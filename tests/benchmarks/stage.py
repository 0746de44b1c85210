"""What the rows share: one MySQL, and whatever a group starts in front of it."""

import os
import pickle
import random
import shutil
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import wraps
from pathlib import Path

from sqlweir_proxy.demo.install import cache_folder
from sqlweir_proxy.demo.launcher import run_mysql
from tests.benchmarks.rows import Unavailable
from tests.support.database import create_reader, rows
from tests.support.proxy import serve

HELD = cache_folder() / "bench-server.pickle"
MYSQL_OPTIONS = (
    "--innodb-buffer-pool-size=3G",
    "--innodb-redo-log-capacity=1G",
    "--innodb-file-per-table=OFF",  # thousands of tables are made much sooner
    "--local-infile",
    "--max-connections=1000",
    "--table-definition-cache=10000",
    "--performance-schema-consumer-events-statements-cpu",
)


class Stage:
    def __init__(self, mysql, options):
        self.mysql = mysql
        self.options = options
        self.started = {}
        self.stack = ExitStack()

    def clear(self):
        """Stops all that the rows have started, but MySQL."""
        self.started.clear()
        self.stack.close()

    def folder(self):
        return Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="sqlweir-bench-")))

    def random(self, purpose):
        return random.Random(f"{self.options.seed}/{purpose}")

    def detail(self, text):
        if self.options.details:
            print(text, file=sys.stderr, flush=True)

    def serve(self, config, *databases, env=None):
        return serve(self.folder(), config, create_reader(self.mysql, *databases), env)

    def load(self, name, fill):
        """Calls `fill` once in the server's life."""
        with self.mysql.connect() as root:
            rows(root, "CREATE DATABASE IF NOT EXISTS bench")
            rows(root, "CREATE TABLE IF NOT EXISTS bench.loaded (name VARCHAR(200) PRIMARY KEY)")
            if not rows(root, "SELECT 1 FROM bench.loaded WHERE name = %s", [name]):
                self.detail(f"Loading {name}")
                fill()
                rows(root, "INSERT INTO bench.loaded VALUES (%s)", [name])


def shared(start):
    """Makes a generator into something that the first row to ask for starts, and that lasts until the group ends."""

    @wraps(start)
    def get(stage, *arguments):
        key = start, arguments
        if key not in stage.started:
            stage.started[key] = stage.stack.enter_context(contextmanager(start)(stage, *arguments))
        return stage.started[key]

    return get


def program(name):
    if path := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        return path
    raise Unavailable(f"needs {name}: apt-get install {name}")


@contextmanager
def server(options):
    if options.held:
        yield pickle.loads(HELD.read_bytes())
        return
    with run_mysql(*MYSQL_OPTIONS) as mysql:
        mysql.run("ALTER INSTANCE DISABLE INNODB REDO_LOG")
        try:
            if options.hold:
                HELD.touch(0o600)
                HELD.write_bytes(pickle.dumps(mysql))
            yield mysql
        finally:
            if options.hold:
                HELD.unlink(missing_ok=True)
