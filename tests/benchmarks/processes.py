"""Start a peer, and read what a process has used."""

import socket
import subprocess
from contextlib import contextmanager, suppress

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
    """With its children's, living or not."""
    parent = psutil.Process(process.pid)
    return sum(sum(each.cpu_times()[:4]) for each in [parent, *parent.children(recursive=True)])


def memory(process):
    return psutil.Process(process.pid).memory_info().rss
