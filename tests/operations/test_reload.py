"""The file and the schema change under a running proxy."""

import shutil
import ssl

import pymysql
import pytest
import tomlkit

from tests.operations.world import (
    CACHED,
    COUNT,
    DATABASE,
    HELD,
    RUNAWAY,
    command,
    editing,
    events,
    held,
    policy,
    reload,
    send,
    waiting,
)
from tests.support.database import ask, create_reader, load, rows, wait_for
from tests.support.proxy import serve

ORDERS = f"{DATABASE}.orders"


@pytest.fixture(scope="module")
def started(running_reader, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("reload"), policy(), running_reader) as proxy:
        yield proxy
    assert "internal error" not in proxy.log()


@pytest.fixture
def proxy(started):
    original = started.config.read_text()
    yield started
    assert reload(started, original) == "reloaded"


def test_a_new_policy_reaches_open_connections_prepared_statements_and_the_cache(proxy, connect):
    client = connect(proxy, "ana")
    prepared = client.prepare("SELECT note FROM orders WHERE id = 10")
    assert client.execute(prepared).rows
    assert client.query(CACHED).cells == [[b"12"]]
    with editing(proxy) as config:
        config["roles"]["clerk"]["tables"][ORDERS]["public"].remove("note")
        config["tables"][f"{DATABASE}.totals"]["rows"] = "total > 100"
    assert client.execute(prepared).code == client.query("SELECT note FROM orders").code == 1054
    assert client.query(CACHED).cells == []
    assert len(client.query("DESCRIBE orders").rows) == 2


def test_a_waiting_statement_is_judged_by_the_new_policy(proxy, connect, mysql, watch):
    with held(mysql):
        first = send(connect(proxy, "in_line"), HELD)
        wait_for(watch.busy)
        hidden, allowed = (send(connect(proxy, "in_line"), f"SELECT {name} FROM orders") for name in ("note", "id"))
        wait_for(lambda: waiting(proxy) == 2)
        with editing(proxy) as config:
            config["roles"]["clerk"]["tables"][ORDERS]["public"].remove("note")
    assert (first.reply().cells, hidden.reply().code, allowed.reply().cells) == ([[b"20000"]], 1054, [[b"30"]])
    versions = {record["policy_version"] for record in proxy.audit() if record["connection"] in (hidden.id, allowed.id)}
    assert versions == {events(proxy, "reloaded")[-1]["policy_version"]}


@pytest.mark.parametrize("damage", ["[roles", "", "\n[users.zed]\nrole = 'none'"])
def test_a_broken_file_changes_nothing_and_is_reported(proxy, connect, damage):
    client, logged = connect(proxy, "ana"), len(proxy.log())
    assert reload(proxy, damage and proxy.config.read_text().replace('"amount", ', "") + damage) == "reload_failed"
    assert "the former policy stays in force:\nfault: " in proxy.log()[logged:]
    assert client.query("SELECT SUM(amount) FROM orders").cells == [[b"12"]]


def test_connections_follow_their_users(proxy, connect):
    moved, removed, rekeyed = (connect(proxy, user) for user in ("ana", "bo", "gil"))
    (proxy.folder / "other.secret").write_text("another password")
    with editing(proxy) as config:
        config["users"]["ana"]["tenant"] = 2
        config["users"]["new"] = config["users"].pop("bo")
        config["users"]["gil"]["password_file"] = "other.secret"
        config["server"]["max_connections"] = 1
    assert moved.query("SELECT id FROM orders").cells == [[b"20"]]
    assert removed.query(COUNT).code == rekeyed.query(COUNT).code == rekeyed.ping().code == 1045
    assert connect(proxy, "new").query(COUNT).rows
    assert "server.max_connections: This change waits for a restart" in proxy.log()


@pytest.mark.parametrize(("section", "name"), [("users", "ana"), ("tenants", "1")])
def test_revoked_in_the_file_stops_what_runs(proxy, connect, watch, section, name):
    client = send(connect(proxy, "ana"), RUNAWAY)
    watch.wait_until_running()
    with editing(proxy) as config:
        config.setdefault(section, {}).setdefault(name, {})["revoked"] = True
    assert client.reply().code == 1045
    assert not watch.busy()
    event = events(proxy, "revoked")[-1]
    assert (event["name"], event["by"], [each["connection"] for each in event["stopped"]]) == (
        name,
        "file",
        [client.id],
    )


def test_a_changed_source_gets_a_new_pool_and_the_old_one_closes(proxy, connect, mysql, watch):
    client, other = connect(proxy, "ana"), create_reader(mysql, DATABASE)
    assert client.query(COUNT).rows
    (proxy.folder / "new.secret").write_text(other.password)
    with editing(proxy) as config:
        config["sources"]["main"] = {"url": other.url, "password_file": "new.secret"}
    assert client.query(COUNT).rows
    wait_for(lambda: not watch.threads())


def test_user_add_gives_a_password_that_the_file_does_not_hold(proxy):
    added = command(
        proxy.folder, "user", "add", "zoë o'hara", "--role", "owner", "--tenant", "1", "--attribute", "user_id=8"
    )
    password = added.stdout.strip()
    assert len(password) == 64
    assert password not in proxy.config.read_text()
    assert reload(proxy, proxy.config.read_text()) == "reloaded"
    with proxy.connect("zoë o'hara", password=password) as connection:
        assert rows(connection, f"SELECT id FROM {ORDERS}") == [(11,)]


def test_user_add_print_leaves_the_file(proxy):
    before = proxy.config.read_text()
    printed = command(
        proxy.folder, "user", "add", "zed", "--role", "clerk", "--tenant", "1", "--tenant", "2", "--print"
    )
    assert proxy.config.read_text() == before
    assert reload(proxy, f"{before}\n{printed.stdout}") == "reloaded"
    with proxy.connect("zed", password=printed.stderr.split()[-1], database=DATABASE) as connection:
        assert rows(connection, COUNT) == [(3,)]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("add ana --role clerk --tenant 1", "already"),
        ("add zed --role clerc --tenant 1", 'Did you mean "clerk"'),
        ("add zed --role clerk --tenant acme", "give an integer"),
        ("add zed --role support --tenant 1", "billing, refunds"),
        ("revoke anna", 'Did you mean "ana"'),
    ],
)
def test_a_mistaken_command_changes_nothing(started, words, complaint):
    before = started.config.read_text()
    done = command(started.folder, "user", *words.split())
    assert (done.returncode, started.config.read_text()) == (1, before)
    assert complaint in done.stderr


def test_a_revocation_outlives_a_restart_and_a_damaged_list_refuses_all(running_reader, connect, tmp_path):
    with serve(tmp_path, policy(), running_reader) as proxy:
        proxy.process.kill()
    said = command(tmp_path, "user", "revoke", "ana").stdout
    assert "No running proxy" in said
    assert "set revoked = true under [users.ana]" in said
    with serve(tmp_path, policy(), running_reader) as proxy:
        with pytest.raises(pymysql.OperationalError, match="1045"):
            proxy.connect("ana")
        client, listed = connect(proxy, "bo"), tmp_path / "state/revoked.json"
        whole = listed.read_text()
        listed.write_text(whole[:20])
        wait_for(lambda: getattr(client.query(COUNT), "reason", None) == "unavailable")
        listed.write_text(whole)
        wait_for(lambda: hasattr(client.query(COUNT), "rows"))


def test_a_watched_config_map_and_a_renewed_certificate(mysql, running_reader, connect, tmp_path):
    def certificate():
        with proxy.connect("ana", ssl={"verify_mode": ssl.CERT_NONE}) as connection:
            return ssl.DER_cert_to_PEM_cert(connection._sock.getpeercert(binary_form=True))

    def install(kind):
        for part in ("key", "cert"):
            shutil.copy(mysql.data / f"{kind}-{part}.pem", tmp_path / part)

    install("server")
    with serve(tmp_path, policy({"reload": "watch", "tls_cert": "cert", "tls_key": "key"}), running_reader) as proxy:
        client, config = connect(proxy, "ana"), tomlkit.loads(proxy.config.read_text())
        for version, tenant in enumerate((2, 3)):  # as the kubelet does it
            config["users"]["ana"]["tenant"] = tenant
            (tmp_path / f"..{version}").mkdir()
            (tmp_path / f"..{version}/sqlweir.toml").write_text(tomlkit.dumps(config))
            for link, target in (("..data", f"..{version}"), ("sqlweir.toml", "..data/sqlweir.toml"))[: 2 - version]:
                (tmp_path / "..link").symlink_to(target)
                (tmp_path / "..link").replace(tmp_path / link)
            wait_for(
                lambda tenant=tenant: (
                    getattr(client.query("SELECT id FROM orders"), "cells", None) == [[b"%d0" % tenant]]
                )
            )
        install("client")
        wait_for(lambda: certificate() in (tmp_path / "cert").read_text())


def test_drift_is_noticed_and_exposes_nothing(mysql, tmp_path):
    load(
        mysql,
        """CREATE TABLE notes (tenant_id INT, id INT PRIMARY KEY, body TEXT, gone INT);
        INSERT INTO notes VALUES (1, 1, 'mine', 0), (2, 2, 'theirs', 0);
        CREATE TABLE tags (note_id INT, tag TEXT); INSERT INTO tags VALUES (1, 'mine'), (2, 'theirs');
        CREATE TABLE colours (name TEXT); INSERT INTO colours VALUES ('red');
        CREATE VIEW names AS SELECT name FROM colours""",
        "drifting",
    )
    via = {"column": "note_id", "references": "drifting.notes.id"}
    tables = {
        "notes": {"tenant": "tenant_id"},
        "tags": {"tenant_via": via},
        "colours": {"shared": True},
        "names": {"shared": True},
    }
    columns = {"notes": ["id", "body", "gone"], "tags": ["tag"], "colours": ["name"], "names": ["name"]}
    grants = {f"drifting.{name}": {"public": names} for name, names in columns.items()}
    config = {
        "server": {"schema_check_ms": 50},
        "tables": {f"drifting.{name}": entry for name, entry in tables.items()},
        "roles": {"clerk": {"tables": grants, "budget": policy()["roles"]["clerk"]["budget"]}},
        "users": {"ana": {"role": "clerk", "tenant": 1}},
    }
    with (
        serve(tmp_path, config, create_reader(mysql, "drifting")) as proxy,
        proxy.connect("ana", database="drifting") as ana,
    ):

        def after(change):
            before = len(events(proxy, "drift"))
            load(mysql, f"USE drifting; {change}")
            wait_for(lambda: len(events(proxy, "drift")) > before)
            assert rows(ana, "SELECT * FROM colours") == [("red",)]
            return {name for (name,) in rows(ana, "SHOW TABLES")} - {"colours"}

        assert after("ALTER TABLE notes DROP gone, ADD secret INT") == {"notes", "tags", "names"}
        assert rows(ana, "SELECT * FROM notes") == [(1, "mine")]
        assert after("ALTER TABLE notes MODIFY tenant_id VARCHAR(9)") == {"names"}
        assert ask(ana, "SELECT * FROM tags").code == 1146
        with editing(proxy) as config:  # the fault that drift has caused holds up no other change
            config["roles"]["clerk"]["min_group_size"] = 7
        assert events(proxy, "reloaded") and ask(ana, "SELECT * FROM notes").code == 1146
        assert "tags" not in after("ALTER TABLE notes MODIFY tenant_id INT, DROP PRIMARY KEY")
        assert "tags" in after("ALTER TABLE notes ADD PRIMARY KEY (id)")
        assert after("ALTER VIEW names AS SELECT body AS name FROM notes") == {"notes", "tags"}
        assert after("ALTER TABLE notes DROP tenant_id") == set()
        assert "drifting.notes" in events(proxy, "drift")[-1]["withdrawn"]
    assert "internal error" not in proxy.log()


def test_a_reload_takes_up_a_sources_new_authority(mysql, running_reader, tmp_path):
    authority, right = tmp_path / "ca.pem", (mysql.data / "ca.pem").read_bytes()
    authority.write_bytes(right)
    config = policy() | {"sources": {"main": {"tls": "verify-ca", "tls_ca": "ca.pem"}}}
    with serve(tmp_path, config, running_reader) as proxy, mysql.connect() as root:
        another = (tmp_path / "state" / "tls.crt").read_bytes()
        with proxy.connect("ana", database=DATABASE) as ana:
            count = rows(ana, COUNT)
            authority.write_bytes(another)
            assert reload(proxy, proxy.config.read_text()) == "reload_failed"
            assert "was not accepted" in proxy.log()

            ours = "SELECT id FROM information_schema.processlist WHERE user = %s"
            before = set(rows(root, ours, [running_reader.user]))
            authority.write_bytes(another + right)
            assert reload(proxy, proxy.config.read_text()) == "reloaded"
            assert rows(ana, COUNT) == count
            wait_for(lambda: before - set(rows(root, ours, [running_reader.user])))
