import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from sqlweir_proxy.demo.launcher import HOST, is_free
from tests.support.database import wait_for
from tests.support.processes import is_running
from tests.support.proxy import SQLWEIR

README = Path(__file__).parents[2] / "README.md"


def heed_ctrl_c():
    """A shell starts background jobs, which the tests may be, with this signal ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def demo():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    as_in_a_terminal = {"start_new_session": True, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen([SQLWEIR, "demo", "--port=0"], **pipes, **as_in_a_terminal) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(process, text):
    output = ""
    while text not in output:
        line = process.stdout.readline()
        assert line, output
        output += line
    return output


def interrupt(process, number):
    """As a terminal does it: to the whole process group."""
    os.killpg(process.pid, number)
    rest, _ = process.communicate(timeout=120)
    assert "Traceback" not in rest
    return process.returncode


@pytest.fixture
def server_folders(monkeypatch):
    """What the demo has created and not removed."""
    with tempfile.TemporaryDirectory() as folder:  # pytest's own can be too long for a socket's path.
        monkeypatch.setenv("TMPDIR", folder)
        yield lambda: list(Path(folder).iterdir())


def test_the_tour_and_the_ways_to_connect(mysql, server_folders):
    with demo() as process:
        output = read_until(process, "Serving until")
        assert re.findall(r"^ +(\d+) +(\d+)$", output, re.MULTILINE) == [("12001", "300"), ("7874", "200")]
        assert re.findall(r"ERROR \d+: \[(\w+)\]", output) == ["column_use", "plan", "timeout"]
        refunds = re.findall(r"^ +([A-Za-z ]+?) +([A-Z]{3}) +\d+\.\d\d$", output, re.MULTILINE)
        assert refunds == [("Britain", "GBP"), ("Europe", "EUR"), ("North America", "USD"), ("Oceania", "AUD")]

        transcript = re.search(r"```text\n(.*?)```", README.read_text(), re.DOTALL)[1]
        assert transcript in output

        _, *login = shlex.split(re.search(r".*mysql -h .*", output)[0])
        line = [mysql.programs / "mysql", "--no-defaults", *login, "-Ne", "SELECT COUNT(*) FROM customers"]
        assert subprocess.check_output(line, text=True) == "300\n"
        snippet = re.search(r"import pymysql.*?\n\n", output, re.DOTALL)[0]
        assert subprocess.check_output([sys.executable, "-c", snippet], text=True).count("Decimal") == 3

        [folder] = server_folders()
        mysqld = int((folder / "server.pid").read_text())
        assert interrupt(process, signal.SIGINT) == 0
    assert not is_running(mysqld)
    assert not server_folders()
    assert is_free(int(login[login.index("-P") + 1]))


def test_ctrl_c_while_mysql_starts_leaves_nothing(server_folders):
    with demo() as process:
        wait_for(lambda: any((folder / "data").exists() for folder in server_folders()))
        assert interrupt(process, signal.SIGINT) == 130
    assert not server_folders()


def test_a_closed_terminal_ends_it_in_the_middle_of_a_query(server_folders):
    with demo() as process:
        read_until(process, "SHA2")
        assert interrupt(process, signal.SIGHUP) == 0
    assert not server_folders()


def test_a_taken_port_is_reported_before_mysql_starts():
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        done = subprocess.run([SQLWEIR, "demo", f"--port={port}"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f"Cannot listen on port {port}. Give another --port, or none.\n")
