"""Signed tokens as logins, and the throttle on passwords."""

import base64
import hmac
import json
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import mysql.connector as connector
import pymysql
import pytest
import trio
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from mcp.client.auth import utils as oauth

from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.errors import Refusal
from sqlweir_proxy import throttle, tokens
from sqlweir_proxy.identity import Access, Roster, by_password
from sqlweir_proxy.settings import SettingError, TokensSection
from tests.operations import world
from tests.operations.world import COUNT, DATABASE, RUNAWAY, TOKENS, command, editing, job_state, submit, token
from tests.support.database import ask, rows, wait_for
from tests.support.proxy import serve, write_config


@pytest.fixture(scope="module")
def proxy(running_reader, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    with serve(folder, world.with_tokens(world.policy(), folder), running_reader) as started:
        yield started
    assert "internal error" not in started.log()
    assert "eyJ" not in started.log() + (folder / "audit.jsonl").read_text()


def bearing(proxy, text):
    return proxy.http(None, auth=None, headers={"authorization": f"Bearer {text}"})


def answer(proxy, text, sql="SELECT id FROM orders ORDER BY id"):
    with bearing(proxy, text) as http:
        body = http.post("/v1/query", json={"sql": sql}).json()
    return [id_ for (id_,) in body["rows"]] if "rows" in body else body["error"]["message"]


@pytest.mark.parametrize(
    ("claims", "seen"),
    [
        ({}, [10, 11]),
        ({"tenant": "2", "sub": 5}, [20]),
        ({"tenant": [2, 3]}, [20, 30]),
        ({"tenant": 99}, []),
        ({"role": "owner", "user_id": 8}, [11]),
        ({"role": "owner", "attributes": {"user_id": 7}}, [10]),
        ({"role": "support", "purpose": "billing"}, [10, 11]),
        ({"role": ["wiki", "owner", "slow"], "user_id": 8}, [11]),
    ],
)
def test_a_token_says_who_asks(proxy, claims, seen):
    assert answer(proxy, token(**claims)) == seen


@pytest.mark.parametrize(
    ("claims", "complaint"),
    [
        ({"exp": 1}, "expired"),
        ({"exp": None}, "exp"),
        ({"exp": "never"}, "within 3,600 seconds"),
        ({"exp": 2**40}, "within 3,600 seconds"),
        ({"nbf": 2**40}, "not yet valid"),
        ({"aud": "another"}, 'aud must be "sqlweir"'),
        ({"iss": "https://login.example/"}, 'iss must be "https://login.example"'),
        ({"sub": None}, "claim sub"),
        ({"sub": "a\nb"}, "printable"),
        ({"tenant": None}, "must name a tenant"),
        ({"tenant": []}, "must name a tenant"),
        ({"tenant": True}, "claim tenant"),
        ({"tenant": "\ud800"}, "claim tenant"),
        ({"tenant": "1 OR 1"}, "no tenant that fits"),
        ({"tenant": 10**30}, "tenant"),
        ({"role": "slow"}, "'slow' is not one that tokens may have"),
        ({"role": ["slow"]}, "exactly one role that tokens may have, and lists 0"),
        ({"role": ["clerk", "owner"]}, "and lists 2"),
        ({"role": "support"}, "billing, refunds"),
        ({"role": "support", "purpose": "curiosity"}, "billing, refunds"),
        ({"role": "owner"}, ":user_id"),
        ({"role": "owner", "user_id": {"any": 1}}, "claim user_id"),
        ({"key": ec.generate_private_key(ec.SECP256R1())}, "not signed"),
        ({"key": None, "algorithm": "none"}, "not signed"),
    ],
)
def test_a_token_at_fault_is_refused_with_the_cause(proxy, claims, complaint):
    refusal = answer(proxy, token(**claims))
    assert refusal.startswith("[access]")
    assert complaint in refusal


def test_the_public_key_is_no_secret_to_sign_with(proxy):
    def part(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    signed = part(b'{"alg":"HS256"}') + b"." + token().split(".")[1].encode()
    signature = hmac.digest((proxy.folder / "tokens.pem").read_bytes(), signed, "sha256")
    assert "not signed" in answer(proxy, (signed + b"." + part(signature)).decode())
    assert "not a JWT" in answer(proxy, "eyJ.x")


def test_a_token_is_a_password_over_tls_only(proxy, mysql):
    login = {"host": proxy.host, "port": proxy.port, "password": token(), "database": DATABASE}
    for user in ("kim", "token"):
        with pymysql.connect(user=user, **login) as connection:
            assert rows(connection, "SELECT CURRENT_USER(), COUNT(*) FROM orders") == [("kim@%", 2)]
    for options in ({}, {"use_pure": True}, {"auth_plugin": "mysql_native_password", "use_pure": True}):
        with connector.connect(user="kim", **login, **options) as connection:
            assert connection.is_connected()
    cli = [
        mysql.programs / "mysql",
        "--no-defaults",
        "-Nh",
        proxy.host,
        "-P",
        str(proxy.port),
        "-ukim",
        DATABASE,
        "-e",
        COUNT,
    ]
    assert (
        subprocess.run(cli, env=os.environ | {"MYSQL_PWD": token()}, capture_output=True, check=True).stdout == b"2\n"
    )
    with pytest.raises(pymysql.OperationalError, match="needs TLS"):
        pymysql.connect(user="kim", ssl_disabled=True, **login)
    with pytest.raises(pymysql.OperationalError, match="give its subject"):
        pymysql.connect(user="ana", **login)


def test_known_and_unknown_users_fail_alike(proxy):
    failures = set()
    for user in ("gil", "nobody"):
        with pytest.raises(pymysql.OperationalError) as failure:
            proxy.connect(user, password="wrong")
        failures.add(failure.value.args)
    assert [code for code, _ in failures] == [1045]


def test_expiry_ends_an_open_connection_and_its_statement(proxy, watch):
    with proxy.connect("kim", password=token(exp=time.time() + 3), database=DATABASE) as connection:
        assert "expired" in ask(connection, RUNAWAY).message
        assert not watch.busy()
        assert ask(connection, COUNT).code == ask(connection, "SHOW TABLES").code == 1045
        with pytest.raises(pymysql.OperationalError, match="1045"):
            connection.ping()


def test_one_subject_in_two_tenants_is_two_people(proxy):
    with proxy.connect("kim", password=token()) as first, proxy.connect("kim", password=token(tenant=2)) as second:
        assert ask(second, f"KILL {first.thread_id()}").code == 1094
        assert len(rows(second, "SHOW PROCESSLIST")) == 1
    with (
        bearing(proxy, token(jti="a")) as old,
        bearing(proxy, token(jti="b")) as new,
        bearing(proxy, token(tenant=2)) as other,
    ):
        job = submit(old, COUNT)
        wait_for(lambda: job_state(new, job) == "SUCCEEDED")
        assert other.get(f"/v1/jobs/{job}").status_code == 404


def test_the_file_takes_a_role_or_a_subject_from_tokens(proxy):
    original = proxy.config.read_text()
    logins = token(role="support", purpose="billing"), token(sub="lee")
    with proxy.connect("token", password=logins[0]) as support, proxy.connect("token", password=logins[1]) as lee:
        with editing(proxy) as config:
            config["tokens"] |= {"roles": ["clerk"], "revoked": ["lee"]}
        assert ask(support, "SELECT 1").code == ask(lee, "SELECT 1").code == 1045
        assert answer(proxy, token()) == [10, 11]
    world.reload(proxy, original)


async def test_an_mcp_host_finds_the_issuer_if_the_audience_is_a_url(proxy):
    original, resource = proxy.config.read_text(), f"{proxy.url}/mcp"
    with proxy.http(None, auth=None) as http:
        assert oauth.extract_resource_metadata_from_www_auth(http.post(resource)) is None
        assert http.get("/.well-known/oauth-protected-resource").status_code == 401
        with editing(proxy) as config:
            config["tokens"].update(audience=resource, scopes=["sql"])
        refused = http.post(resource)
        assert refused.status_code == 401 and "Basic" in refused.headers["www-authenticate"]
        named = oauth.extract_resource_metadata_from_www_auth(refused)
        assert named
        for url in oauth.build_protected_resource_metadata_discovery_urls(named, resource):
            metadata = await oauth.handle_protected_resource_response(http.get(url))
            assert str(metadata.resource) == resource
            assert oauth.get_client_metadata_scopes(None, metadata) == "sql"
            assert [str(server).rstrip("/") for server in metadata.authorization_servers] == [TOKENS["issuer"]]
    assert answer(proxy, token(aud=resource)) == [10, 11]
    world.reload(proxy, original)


def test_revoking_a_name_that_the_file_lacks_says_so(proxy):
    said = command(proxy.folder, "user", "revoke", "gill")
    assert said.returncode == 0
    assert 'no user "gill". Did you mean "gil"? This concerns only tokens whose sub is exactly that.' in said.stderr
    assert "withdrawn" in answer(proxy, token(sub="gill"))
    assert command(proxy.folder, "user", "restore", "gill").stderr == ""


def test_check_names_what_tokens_may_not_have(running_reader, tmp_path):
    config = world.policy() | {"tokens": TOKENS | {"roles": ["admin", "clerc"], "key_file": "user.secret"}}
    config["roles"]["admin"] = {"all_tenants": True}
    write_config(tmp_path, config, running_reader)
    said = command(tmp_path, "check").stdout
    assert all(
        text in said for text in ("admin sees all tenants", 'Did you mean "clerk"', "tokens.key_file: It must hold")
    )


def jwk(key, **fields):
    algorithm = jwt.get_algorithm_by_name("RS256" if isinstance(key, rsa.RSAPrivateKey) else "EdDSA")
    return algorithm.to_jwk(key.public_key(), as_dict=True) | fields


@contextmanager
def publishing(keys):
    """The URL of a JWKS, and the list of its requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200 if keys else 503)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": keys}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/keys", requests
        server.shutdown()


async def test_a_private_key_is_no_key_to_trust(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    key = ec.generate_private_key(ec.SECP256R1())
    keys = [jwt.get_algorithm_by_name("ES256").to_jwk(key, as_dict=True)]
    with pytest.raises(SettingError, match="no private key"):
        tokens.read_keys(json.dumps({"keys": keys}).encode())
    with publishing(keys) as (url, _), pytest.raises(Refusal, match="not signed"):
        verifier = tokens.Tokens(TokensSection(**TOKENS, jwks_url=url).resolve(tmp_path, (), True), lambda: None)
        await verifier.verify(token(key).encode())


async def test_published_keys_are_followed_but_not_at_a_strangers_pace(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    old, new = rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()
    keys = [jwk(old, kid="old"), {"kty": "oct", "kid": "open", "k": "A" * 44}]
    with publishing(keys) as (url, requests):
        verifier = tokens.Tokens(TokensSection(**TOKENS, jwks_url=url).resolve(tmp_path, (), True), lambda: None)

        async def outcome(key, algorithm, kid):
            try:
                return (await verifier.verify(token(key, algorithm, {"kid": kid}).encode()))[0].subject
            except Refusal as refusal:
                return refusal.reason

        monkeypatch.setattr(tokens, "RETRY_SECONDS", 1000)
        assert [await outcome(old, "RS256", "old"), await outcome(bytes(33), "HS256", "open")] == ["kim", "access"]
        keys[:] = [jwk(new, kid="new")]
        assert (await outcome(new, "EdDSA", "new"), len(requests)) == ("access", 1)
        monkeypatch.setattr(tokens, "RETRY_SECONDS", 0)
        assert [await outcome(new, "EdDSA", "new"), await outcome(old, "RS256", "old")] == ["kim", "access"]
        keys.clear()
        monkeypatch.setattr(tokens, "REFRESH_SECONDS", 0)
        assert await outcome(new, "EdDSA", "new") == "kim"
        monkeypatch.setattr(tokens, "TRUST_SECONDS", 0)
        assert await outcome(new, "EdDSA", "new") == "unavailable"


def test_weak_keys_and_plain_urls_are_refused(tmp_path):
    assert tokens.read_keys(json.dumps({"keys": [{"kty": "oct", "k": "A" * 44}]}).encode())[0].algorithms == ("HS256",)
    for keys in ([{"kty": "oct", "k": "AAAA"}], [jwk(rsa.generate_private_key(65537, 1024))], [], 7):
        with pytest.raises(SettingError, match="key_file"):
            tokens.read_keys(json.dumps({"keys": keys}).encode())
    with pytest.raises(SettingError, match="https"):
        TokensSection(**TOKENS, jwks_url="http://login.example/keys").resolve(tmp_path, (), True)


async def test_failures_slow_one_name_at_one_address_for_a_while(autojump_clock):
    limiter = throttle.Throttle()

    async def pause(host, user):
        started = trio.current_time()
        await limiter.wait(host, user)
        return trio.current_time() - started

    for number in range(1000):
        limiter.count(f"2001:db8::{number:x}", "ana", 1)
    assert [await pause("2001:db8::ffff", "ana"), await pause("2001:db8::1", "bo"), await pause("10.0.0.1", "ana")] == [
        0.25,
        0,
        0,
    ]
    await trio.sleep(throttle.MOST_FAILURES)
    assert await pause("2001:db8::1", "ana") == 0


def test_a_guesser_is_slowed_and_the_user_still_gets_in(proxy):
    def guess(number):
        with pytest.raises(pymysql.OperationalError, match="1045"):
            proxy.connect("bo", password=f"ey.{number}.x", ssl_disabled=number % 2)  # it passes for a token

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(guess, range(18)))
    started = time.monotonic()
    with proxy.connect("bo", ssl_disabled=True) as connection, proxy.http("bo") as http:
        assert time.monotonic() - started >= throttle.STEP_SECONDS
        assert rows(connection, "SELECT 1") == [(1,)]
        assert http.get("/v1/catalog").is_success


async def test_the_name_that_tokens_share_is_never_slowed(autojump_clock):
    access = Access(Roster(), Catalog({}, (), {}, {}, {}, "", ""))
    for user, is_slowed in (("token", False), ("ana", True)):
        started = trio.current_time()
        for _ in range(9):
            assert await access.try_password("10.0.0.1", user, by_password(b"wrong")) is None
        assert (trio.current_time() > started) == is_slowed
