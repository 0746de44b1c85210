"""A login's end reaches everything that was begun under it, and nobody else pays for it."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection, IncompleteRead
from time import monotonic_ns

import pytest
import trio
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec.structs import replace

from sqlweir_proxy.config import load_config, with_revocations_of_file
from sqlweir_proxy.identity import Access
from sqlweir_proxy.state.valkey import Unreachable, Valkey
from sqlweir_proxy.wire.framing import frame_one
from tests.operations import world
from tests.operations.world import COUNT, DATABASE, HELD, RUNAWAY, editing, held, policy, token
from tests.serve.raw import Raw
from tests.support.database import ask, create_reader, load, rows, wait_for
from tests.support.proxy import serve, write_config
from tests.support.shop import UNHURRIED
from tests.support.valkey import join

LARGE = b'{"sql": "SELECT REPEAT(note, 20) FROM events"}'  # 26 MB


@pytest.fixture(scope="module")
def started(running_reader, tmp_path_factory):
    folder = tmp_path_factory.mktemp("endings")
    with serve(
        folder, world.with_tokens(policy({"max_connections": 12, "buffer_bytes": 128 << 20}), folder), running_reader
    ) as proxy:
        yield proxy
    assert "internal error" not in proxy.log()


@pytest.fixture
def proxy(started):
    original = started.config.read_text()
    yield started
    assert world.reload(started, original) == "reloaded"


def post(proxy, stack, text, body=LARGE):
    http = HTTPConnection(proxy.url.removeprefix("http://"))
    stack.callback(http.close)
    http.request("POST", "/v1/query", body, {"authorization": f"Bearer {text}", "content-type": "application/json"})
    return stack.enter_context(http.getresponse())


def test_a_revocation_holds_though_the_rest_of_the_file_is_at_fault(proxy, connect):
    ana, bo = connect(proxy, "ana"), connect(proxy, "bo")
    with editing(proxy) as config:
        config["users"]["ana"]["revoked"] = True
        config["users"]["bo"]["role"] = "none"
    assert (ana.query(COUNT).code, bo.query(COUNT).cells) == (1045, [[b"2"]])


@pytest.mark.parametrize(
    ("main", "included"),
    [
        ("users.ana.revoked = true", "[half a heading"),
        ("[half a heading", "users.ana.revoked = true"),
        ("users.ana = { role = 7, revoked = true }", ""),
        ("users.ana.revoked = false", "users.ana.revoked = true"),
        ("tokens.revoked = ['ana']", ""),
        ("tenants.1 = { revoked = true, budget = 7 }", ""),
    ],
)
def test_a_revocation_is_read_from_each_file_that_is_still_toml(running_reader, tmp_path, main, included):
    (tmp_path / "more.toml").write_text("# nothing yet")
    known = load_config(write_config(tmp_path, policy() | {"include": ["more.toml"]}, running_reader))
    known.path.write_text(f"include = ['more.toml']\n{main}")
    (tmp_path / "more.toml").write_text(included)
    config = with_revocations_of_file(known)
    access, accounts = Access(config.roster, config.catalog), config.roster.accounts
    assert access.bars(accounts["ana"].principal) and not access.bars(accounts["gil"].principal)


def test_an_http_request_ends_with_its_token_or_its_password(proxy, mysql, watch):
    with proxy.http(None, auth=("token", token(exp=time.time() + 3))) as http:
        assert http.post("/v1/query", json={"sql": RUNAWAY}).status_code == 401
    (proxy.folder / "other.secret").write_text("another password")
    with proxy.http("ana") as http, ThreadPoolExecutor() as threads:
        with held(mysql):
            pending = threads.submit(http.post, "/v1/query", json={"sql": HELD})
            wait_for(watch.busy)
            with editing(proxy) as config:
                config["users"]["ana"]["password_file"] = "other.secret"
        assert pending.result().status_code == 401


def test_unread_answers_burden_only_their_tenant_and_are_cut_off_by_a_revocation(proxy):
    with ExitStack() as stack:
        unread = [post(proxy, stack, token()) for _ in range(4)]
        assert [answer.status for answer in unread] == [200, 200, 200, 429]
        assert post(proxy, stack, token(tenant=2), b'{"sql": "SELECT 1"}').status == 200
        with editing(proxy) as config:
            config["tokens"]["revoked"] = ["kim"]
        with pytest.raises((IncompleteRead, ConnectionError)):
            unread[0].read()
    answered = [each["trace_id"] for each in proxy.audit() if each["subject"] == "kim" and each["rows"] == 20000]
    assert sorted(world.events(proxy, "revoked")[-1]["cut_off"]) == sorted(answered[-4:-1])


def test_a_jobs_records_and_its_revocation_name_it(proxy, mysql, watch):
    with proxy.http("gil") as http:
        done = world.submit(http, COUNT)
        wait_for(lambda: http.get(f"/v1/jobs/{done}/result").is_success)
        assert [each["action"] for each in proxy.audit() if each.get("job") == done] == ["job", "query", "job"]
        assert http.post("/v1/query", json={"sql": COUNT}).is_success and "job" not in proxy.audit()[-1]
        with held(mysql):
            stopped = world.submit(http, HELD)
            wait_for(watch.busy)
            with editing(proxy) as config:
                config["users"]["gil"]["revoked"] = True
    assert [each["job"] for each in world.events(proxy, "revoked")[-1]["stopped"]] == [stopped]


def test_a_jobs_result_is_closed_when_its_source_moves(proxy, running_reader):
    with proxy.http("ana") as http:
        result = f"/v1/jobs/{world.submit(http, COUNT)}/result"
        wait_for(lambda: http.get(result).is_success)
        with editing(proxy) as config:
            config["sources"]["main"]["pool_size"] = 9
        assert http.get(result).json()["rows"] == [[2]]
        with editing(proxy) as config:
            config["sources"]["main"]["url"] = running_reader.url.replace(running_reader.host, "localhost")
        assert http.get(result).status_code == 410
        anew = f"/v1/jobs/{world.submit(http, COUNT)}/result"
        wait_for(lambda: http.get(anew).is_success)


@pytest.mark.parametrize("change", [{"key_file": "new.pem"}, {"audience": "another"}])
def test_connections_end_with_the_key_that_signed_their_token(proxy, change):
    key = ec.generate_private_key(ec.SECP256R1()).public_key()
    (proxy.folder / "new.pem").write_bytes(key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    with proxy.connect("token", password=token(), database=DATABASE) as connection:
        with editing(proxy) as config:
            config["tokens"]["max_lifetime_seconds"] = 1000
        assert rows(connection, COUNT) == [(2,)]
        with editing(proxy) as config:
            config["tokens"] |= change
        assert ask(connection, COUNT).code == 1045


def test_long_session_statements_have_a_rate_and_a_deadline(proxy, connect):
    long = "SET " + ", ".join(["autocommit = 1"] * 900)
    slow = connect(proxy, "slow")
    wait_for(lambda: getattr(slow.query(long), "reason", None) == "busy")
    with editing(proxy) as config:
        config["roles"]["clerk"]["budget"]["total_ms"] = 1
    ana = connect(proxy, "ana")
    wait_for(lambda: getattr(ana.query(long), "reason", None) == "timeout")
    record = proxy.audit(ana.id)[-1]
    assert (record["action"], record["reason"]) == ("session", "timeout")
    assert ana.query("SET autocommit = 1") == ana.ping()


def test_silent_and_idle_connections_make_room(proxy, connect):
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(Raw(proxy))
            stack.enter_context(socket.create_connection((proxy.host, int(proxy.url.rpartition(":")[2]))))
        assert connect(proxy, "gil").query(COUNT).cells == [[b"1"]]
        assert post(proxy, stack, token(), b'{"sql": "SELECT 1"}').status == 200


def test_a_command_behind_a_stopped_explain_is_answered(proxy, connect):
    client, statements = connect(proxy, "hasty"), (f"EXPLAIN SELECT * FROM ({RUNAWAY}) x", "SHOW TABLES")
    client.socket.sendall(b"".join(frame_one(b"\x03" + sql.encode()) for sql in statements))
    client.sequence = 1
    assert client.reply().rows
    client.sequence = 1
    assert len(client.reply().rows) == 3


def test_a_job_waits_out_an_outage(proxy, mysql, running_reader, root, watch):
    load(mysql, f"ALTER USER {running_reader.user} ACCOUNT LOCK")
    with proxy.http("ana") as http:
        try:
            wait_for(lambda: not [ask(root, f"KILL {thread}") for thread in watch.threads()])
            records, job = len(proxy.audit()), world.submit(http, COUNT)
            wait_for(lambda: sum(record["reason"] == "unavailable" for record in proxy.audit()[records:]) >= 2)
        finally:
            load(mysql, f"ALTER USER {running_reader.user} ACCOUNT UNLOCK")
        wait_for(lambda: world.job_state(http, job) == "SUCCEEDED")


async def test_a_member_hears_when_it_was_asked_and_survives_a_missing_authority(
    valkey, nursery, monkeypatch, tmp_path
):
    asker = await join(valkey, nursery, monkeypatch)
    asked, delays = await join(valkey, nursery, monkeypatch, asker.valkey.settings.database), []
    asked.answer = lambda _, asked_at: not delays.append(monotonic_ns() - asked_at)
    assert await asker.ask(asked.number, b"a question")
    assert await asker.ask(asked.number, b"another")
    assert 10**6 < max(delays) < 10**10  # it lay in the inbox until the next beat
    with trio.fail_after(60), pytest.raises(Unreachable):
        async with Valkey(replace(asker.valkey.settings, tls=True, tls_ca=tmp_path / "gone")).connected():
            pass


async def test_a_call_that_fails_as_the_proxy_stops_is_no_fault(valkey, nursery, monkeypatch):
    member = await join(valkey, nursery, monkeypatch)

    async def failing_call():
        stopping.cancel()
        raise Unreachable("its connection was closed under it")

    with trio.CancelScope() as stopping:
        async with Valkey(member.valkey.settings).connected(), trio.open_nursery() as calls:
            calls.start_soon(failing_call)
            await trio.sleep_forever()
    assert stopping.cancelled_caught


def test_results_are_closed_when_a_view_behind_them_is_redefined(mysql, tmp_path):
    load(
        mysql,
        """CREATE TABLE notes (id INT PRIMARY KEY, draft BOOL); INSERT INTO notes VALUES (1, FALSE), (2, TRUE);
        CREATE VIEW published AS SELECT id FROM notes; CREATE VIEW front AS SELECT id FROM published""",
        "redefined",
    )
    names = ["redefined.notes", "redefined.front"]
    config = {
        "server": {"schema_check_ms": 50},
        "tables": {name: {"shared": True, "freshness_seconds": 3600} for name in names},
        "roles": {"reader": {"tables": {name: {"public": ["id"]} for name in names}, "budget": UNHURRIED}},
        "users": {"ana": {"role": "reader", "tenant": 1}},
    }
    counts = [f"SELECT COUNT(*) FROM {name}" for name in names]
    with serve(tmp_path, config, create_reader(mysql, "redefined")) as proxy, proxy.http("ana") as http:
        of_table, of_view = (f"/v1/jobs/{world.submit(http, sql)}/result" for sql in counts)
        wait_for(lambda: http.get(of_table).is_success and http.get(of_view).is_success)
        http.post("/v1/query", json={"sql": counts[1]})
        assert http.post("/v1/query", json={"sql": counts[1]}).json()["meta"]["cached"]
        load(mysql, "ALTER VIEW redefined.published AS SELECT id FROM redefined.notes WHERE NOT draft")
        wait_for(lambda: http.get(of_view).status_code == 410)
        assert http.post("/v1/query", json={"sql": counts[1]}).json()["rows"] == [[1]]
        assert http.get(of_table).json()["rows"] == [[2]]
