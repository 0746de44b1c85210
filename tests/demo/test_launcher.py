import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pymysql
import pytest

from sqlweir_proxy.demo import install, launcher
from sqlweir_proxy.demo.install import LaunchError
from sqlweir_proxy.demo.launcher import find_mysqld, run_mysql
from tests.support.database import rows, wait_for
from tests.support.processes import is_running

OWNER = """
import time
from sqlweir_proxy.demo.launcher import run_mysql
with run_mysql() as server:
    print(server.pid, server.folder, flush=True)
    time.sleep(600)
"""


def test_a_taken_port_is_replaced_and_options_reach_the_server(monkeypatch):
    with socket.create_server((launcher.HOST, 0)) as taken:
        ports = iter([taken.getsockname()[1], launcher.free_port(), launcher.free_port()])
        monkeypatch.setattr(launcher, "free_port", lambda: next(ports))
        with run_mysql("--max-connections=77") as server, server.connect() as root:
            assert rows(root, "SELECT @@max_connections, @@bind_address, @@port") == [(77, "127.0.0.1", server.port)]
            pid = server.pid
    assert not is_running(pid)
    assert not server.folder.exists()


def test_root_needs_its_password(mysql):
    with pytest.raises(pymysql.OperationalError, match="Access denied"):
        pymysql.connect(host=mysql.host, port=mysql.port, user="root")


def test_the_server_does_not_outlive_a_killed_owner():
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE, start_new_session=True) as owner:
        try:
            pid, folder = owner.stdout.readline().decode().split(maxsplit=1)
            assert is_running(int(pid))
        finally:
            os.killpg(owner.pid, signal.SIGKILL)
    wait_for(lambda: not is_running(int(pid)) and not Path(folder.strip()).exists())


def test_a_server_that_does_not_start_is_quoted():
    with pytest.raises(LaunchError, match="unknown variable 'no-such-option=1'"), run_mysql("--no-such-option=1"):
        pass


def test_a_setting_names_an_installed_server(monkeypatch, mysql, tmp_path):
    monkeypatch.setenv("SQLWEIR_CACHE", str(tmp_path))
    monkeypatch.setenv("SQLWEIR_MYSQLD", str(mysql.programs / "mysqld"))
    assert find_mysqld() == mysql.programs / "mysqld"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("SQLWEIR_MYSQLD", "/no/such/mysqld", "not a program"),
        ("SQLWEIR_MYSQL_VERSION", "latest", "such as 8.0, 8.4 or 9"),
        ("SQLWEIR_CACHE", f"{__file__}/cache", "Set SQLWEIR_CACHE"),
    ],
)
def test_a_wrong_setting_is_explained(monkeypatch, name, value, message):
    monkeypatch.delenv("SQLWEIR_MYSQLD", raising=False)
    monkeypatch.setenv(name, value)
    with pytest.raises(LaunchError, match=message):
        find_mysqld()


def test_a_folder_is_filled_once_however_many_ask(monkeypatch, tmp_path):
    monkeypatch.setenv("SQLWEIR_CACHE", str(tmp_path))
    fills = []

    def fill(folder):
        fills.append(folder)
        folder.mkdir()

    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: install.cached("sample", fill), range(8)))
    assert fills == list(folders) == [tmp_path / "sample"]


def test_an_interrupted_fill_is_done_again(monkeypatch, tmp_path):
    monkeypatch.setenv("SQLWEIR_CACHE", str(tmp_path))

    def interrupted(folder):
        (folder / "half").mkdir(parents=True)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install.cached("sample", interrupted)
    assert not (install.cached("sample", Path.mkdir) / "half").exists()
