"""At the command line, a mistake ends in a message that names the cause, and long work shows progress."""

import gzip
import os
import signal
import socket
import subprocess
import sys

import pexpect
import pytest

from sqlweir_policy.catalog.findings import PolicyError
from sqlweir_proxy.cli.main import INTERRUPTED, main
from sqlweir_proxy.config import load_config
from sqlweir_proxy.demo.shop import load_shop
from tests.support.database import create_reader, rows, wait_for
from tests.support.proxy import SQLWEIR, write_config
from tests.support.shop import shop_config

COUNT = "SELECT COUNT(*) FROM orders"


@pytest.fixture(scope="module")
def reader(mysql):
    load_shop(mysql, "mistakes")
    return create_reader(mysql, "mistakes")


@pytest.fixture
def configure(reader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MYSQL_PWD", raising=False)
    write_config(tmp_path, shop_config("mistakes"), reader)
    return lambda **sections: write_config(tmp_path, shop_config("mistakes") | sections, reader)


@pytest.fixture
def said(configure, capsys):
    """The exit status and all output of a command in this process."""

    def run(*words):
        try:
            status = main(words)
        except SystemExit as end:
            status = end.code
        return status, "".join(capsys.readouterr())

    return run


def shell(line):
    done = subprocess.run(["sh", "-c", f'"$0" "$1" {line}', sys.executable, SQLWEIR], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_named():
    assert shell("schema > /dev/full") == (1, "Cannot go on: No space left on device.\n")


def test_a_closed_output_fails_and_a_closed_input_is_empty(configure):
    assert shell("schema >&-") == (1, "Cannot go on: Bad file descriptor.\n")
    assert "The statement is empty" in shell("explain --user acme - <&-")[1]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-c x.toml check", "put the command first"),
        ("check x.toml", "usage: sqlweir check"),
        ("user restore acne", 'Did you mean "acme"?'),
        ("init mysql://root@127.0.0.1:{port}/\udcff -c new.toml", "Write the URL like"),
        ("init mysql://root@127.0.0.1:{port} -c new.toml --user a=1 --user a=2", "each --user once"),
        ("explain --user acme TABLE/**/api_keys", "only what sqlweir.toml lists"),
    ],
)
def test_the_cause_is_named(said, mysql, words, cause):
    status, text = said(*words.format(port=mysql.port).split())
    assert status and cause in text


def test_an_end_of_input_at_the_password_prompt(configure, mysql):
    words = [str(SQLWEIR), "init", f"mysql://root@{mysql.host}:{mysql.port}", "-c", "new.toml"]
    with pexpect.spawn(sys.executable, words, encoding="utf-8", timeout=120) as terminal:
        terminal.expect("Password of root")
        terminal.sendeof()
        assert "wants a password for root" in terminal.read()


def test_ctrl_c_while_the_database_keeps_it_waiting(configure, root, reader):
    waiting = "SELECT 1 FROM information_schema.processlist WHERE user = %s AND info LIKE 'EXPLAIN%%'"
    line = [sys.executable, SQLWEIR, "explain", "--user", "acme", COUNT]
    rows(root, "LOCK TABLES mistakes.orders WRITE")
    with subprocess.Popen(
        line, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_for(lambda: rows(root, waiting, [reader.user]))
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", INTERRUPTED)


def test_the_file_with_the_new_accounts_password_is_private(configure, mysql, tmp_path):
    assert shell(f"init mysql://root:{mysql.password}@{mysql.host}:{mysql.port}/mistakes -c new.toml > a.sql")[0] == 0
    assert "IDENTIFIED BY" in (tmp_path / "a.sql").read_text() and (tmp_path / "a.sql").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("store", ["folder", "valkey"])
def test_other_commands_know_of_a_revocation(said, configure, store, request, monkeypatch):
    server = {}
    if store == "valkey":
        valkey = request.getfixturevalue("valkey")
        monkeypatch.setenv("STORE_PASSWORD", valkey.password)
        server = {
            "state": f"{valkey.url}/15",
            "state_password_env": "STORE_PASSWORD",
            "signing_key_env": "STORE_PASSWORD",
        }
    configure(server=server)
    assert said("user", "revoke", "acme")[0] == 0
    assert "The user acme is revoked until" in said("explain", "--user", "acme", COUNT)[1]
    configure(server=server, users={})
    assert "still revoked" in said("user", "add", "acme", "--tenant", "acme")[1]
    assert "HTTP Basic cannot" in said("user", "add", "team:ana", "--tenant", "acme")[1]
    assert said("user", "revoke", "--tenant", "acme")[0] == 0
    assert "The tenant acme is still revoked." in said("user", "restore", "acme")[1]
    assert "still revoked" not in said("user", "restore", "--tenant", "acme")[1]
    assert "final SQL" in said("explain", "--user", "acme", f"EXPLAIN {COUNT}")[1]


def test_a_user_whose_entry_has_a_fault_can_be_revoked(said, configure, tmp_path):
    configure(users={"acme": {"rol": "analyst", "tenant": "acme"}})
    status, text = said("user", "revoke", "acme")
    assert status == 0 and "could not be checked" in text and "acme" in (tmp_path / "state/revoked.json").read_text()


def test_a_store_that_never_answers_is_given_up_on(said, configure, monkeypatch):
    monkeypatch.setattr("sqlweir_proxy.state.valkey.CONNECT_SECONDS", 0.2)
    monkeypatch.setenv("KEY", "k" * 32)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(server={"state": f"redis://127.0.0.1:{silent.getsockname()[1]}", "signing_key_env": "KEY"})
        status, text = said("user", "revoke", "acme")
    assert status == 1 and "Cannot use the store at" in text


def test_explain_reads_a_statement_that_windows_saved(configure, tmp_path):
    (tmp_path / "query.sql").write_text(COUNT, "utf-16")
    assert shell("explain --user acme - < query.sql")[0] == 0


@pytest.mark.parametrize(
    ("sections", "cause"),
    [
        ({"server": {"tls_cert": "user.secret", "tls_key": "user.secret"}}, "server.tls_cert: Cannot use"),
        ({"server": {"state": "user.secret"}}, "Name a folder"),
        ({"server": {"state": "~/state"}}, "Only a shell knows ~"),
        ({"server": {"audit": "a\0b"}}, "U+0000"),
        ({"server": {"tls_cert": "a\0b", "tls_key": "a\0b"}}, "U+0000"),
        ({"sources": {"main": {"url": "mysql://reader@localhost?socket=~/mysql.sock"}}}, "Only a shell knows ~"),
        ({"tokens": {"issuer": "i", "audience": "a", "roles": [], "key_file": "a\0b"}}, "U+0000"),
        ({"sources": {"main": {"url": "mysql://reader@a..b"}}}, "not a host's name"),
        ({"sources": {"main": {"password_file": "pasted"}}}, "pasted starts or ends with a space"),
    ],
)
def test_check_finds_what_serve_could_not_use(said, configure, reader, tmp_path, sections, cause):
    (tmp_path / "pasted").write_text(f"{reader.password} \n")
    configure(**sections)
    status, text = said("check")
    assert status == 1 and cause in text


def test_serve_names_a_path_that_no_file_can_have(configure):
    path = configure(users={"acme": {"role": "analyst", "tenant": "acme", "password_file": "a\0b"}})
    with pytest.raises(PolicyError, match=r"U\+0000"):
        load_config(path)


def test_check_points_out_a_password_that_nobody_would_type(said, tmp_path):
    (tmp_path / "user.secret").write_text("secret\n# for acme\n")
    status, text = said("check")
    assert status == 0 and "user.secret has several lines" in text


def test_check_reads_a_rotated_log(said, tmp_path):
    record = (
        b'{"subject": "gone", "verdict": "allowed", "fingerprint": "f", "trace_id": "t", "tables": ["mistakes.orders"]}'
    )
    (tmp_path / "audit.jsonl.1.gz").write_bytes(gzip.compress(record))
    assert "1 of 1 allowed reads" in said("check", "--audit", "audit.jsonl.1.gz")[1]


def test_a_terminal_shows_what_takes_long_and_a_file_gets_only_the_result(configure, root, tmp_path):
    line = ["-c", '"$0" "$1" check --data > result', sys.executable, str(SQLWEIR)]
    rows(root, "LOCK TABLES mistakes.order_items WRITE")
    with pexpect.spawn("sh", line, encoding="utf-8", timeout=120, env=os.environ | {"TERM": "xterm"}) as terminal:
        terminal.expect(r"\[[1-9]\d* s\] Count \d+ of \d+")
        rows(root, "UNLOCK TABLES")
        terminal.expect(pexpect.EOF)
    assert (tmp_path / "result").read_text().startswith("sqlweir.toml is valid")
