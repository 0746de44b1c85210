"""Start a peer, and read what a process has used."""

import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sqlweir_proxy.demo.launcher import HOST
from tests.support.database import wait_for


@contextmanager
def serving(stage, command, port):
    folder = stage.folder()
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:

        def listens():
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
                return True

        try:
            wait_for(listens)
            yield process
        finally:
            process.kill()


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def cpu_seconds(process):
    """With its workers'. Linux counts this to the nanosecond, and psutil's only in ticks."""
    family = [process.pid, *(child.pid for child in psutil.Process(process.pid).children())]
    return sum(map(main_thread_seconds, family))


def main_thread_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def memory(process):
    return psutil.Process(process.pid).memory_info().rss
