"""The command-line clients, at a terminal as a person uses them, and in batch mode."""

import os
from contextlib import contextmanager

import pexpect
import pytest

from tests.clients import installs
from tests.clients.shop import COUNT, DATABASE, ENDLESS, ORDERS, REFUSAL, REFUSED, TABLES, TLS_STATUS
from tests.support.database import wait_for
from tests.support.proxy import PASSWORD

PROMPT = "ready>"
COMMANDS = {
    "mysql": lambda: [installs.mysql_cli(), "--no-defaults"],
    "mariadb": lambda: ["mariadb", "--no-defaults"],
    "mycli": lambda: [installs.mycli()],
}


@pytest.fixture(
    params=[
        pytest.param("mysql", marks=pytest.mark.system_client),
        pytest.param("mariadb", marks=pytest.mark.system_client),
        "mycli",
    ]
)
def client(request):
    return request.param


@pytest.fixture
def home(tmp_path):
    """An environment in which the client finds none of the user's settings, and writes none."""
    (tmp_path / ".myclirc").write_text("[main]\nenable_pager = False\n")
    return {
        "HOME": str(tmp_path),
        "XDG_CONFIG_HOME": str(tmp_path),
        "TERM": "dumb",
        "LC_ALL": "C.UTF-8",
    }


def command_line(shop, client, user="acme"):
    login = [f"--host={shop.proxy.host}", f"--port={shop.proxy.port}", f"--user={user}", f"--password={PASSWORD}"]
    return [*map(str, COMMANDS[client]()), *login, f"--database={DATABASE}"]


@contextmanager
def terminal(shop, client, home, user="acme"):
    program, *arguments = [*command_line(shop, client, user), f"--prompt={PROMPT}"]
    with pexpect.spawn(
        program, arguments, env=os.environ | home, encoding="utf-8", timeout=120, dimensions=(200, 250)
    ) as screen:
        screen.expect_exact(PROMPT)
        yield screen


def enter(screen, line, *expected):
    screen.sendline(line)
    for text in (*expected, PROMPT):
        screen.expect_exact(text)


def test_a_session(shop, client, home):
    with terminal(shop, client, home) as screen:
        enter(screen, "SHOW TABLES;", *TABLES, "6 rows in set")
        enter(screen, "DESCRIBE customers;", "credit_limit", "decimal(10,2)", "6 rows in set")
        enter(screen, "SELECT id, total FROM orders WHERE id IN (1, 7);", "102.98", "1 row in set")
        enter(screen, f"{REFUSED};", "1064", REFUSAL)
        enter(screen, f"USE {DATABASE};")
        enter(screen, "status", DATABASE, "acme@", "Server version")
        enter(screen, f"{COUNT};", str(ORDERS))


def test_ctrl_c_stops_the_query_in_mysql(shop, client, home):
    with terminal(shop, client, home, user="patient") as screen:
        screen.sendline(f"{ENDLESS};")
        wait_for(shop.is_busy)
        screen.sendintr()
        screen.expect(r"\[cancelled\]|Query cancelled")
        shop.wait_until_idle()
        screen.expect_exact(PROMPT)
        enter(screen, f"{COUNT};", str(ORDERS))


def test_batch_mode(shop, client, home):
    output = shop.run(*command_line(shop, client), "--execute", f"SELECT 'é€' AS word; {COUNT}", env=home)
    assert output.split() == ["word", "é€", "COUNT(*)", str(ORDERS)]


def test_tls_with_the_proxys_identity_verified(shop, client, home):
    verify = "--ssl-mode=VERIFY_IDENTITY" if client == "mysql" else "--ssl-verify-server-cert"
    line = [*command_line(shop, client), f"--ssl-ca={shop.certificate}", verify, "--execute", TLS_STATUS]
    assert "TLSv1" in shop.run(*line, env=home)


def test_mycli_runs_a_saved_query_with_parameters(shop, home):
    with terminal(shop, "mycli", home) as screen:
        enter(screen, r"\fs totals SELECT total FROM orders WHERE id IN ($1, $2)", "Saved")
        enter(screen, r"\f totals 1 7", "102.98")
