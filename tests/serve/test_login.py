import ipaddress
import random
import socket
from contextlib import suppress

import pymysql
import pytest

from sqlweir_proxy.settings import may_use_plaintext
from tests.serve.raw import DEPRECATE_EOF, NATIVE, OK, PLUGIN_AUTH, QUERY_ATTRIBUTES, SHA2, SSL, Raw, integer
from tests.support.database import rows

COUNT = "SELECT COUNT(*) FROM served.orders"


def test_the_greeting_has_the_databases_version_and_the_connections_id(connect, root):
    client = connect()
    answer = client.query(
        "/* driver */ SELECT VERSION(), CONNECTION_ID(), @@transaction_isolation, @@max_allowed_packet"
    )
    assert answer.cells[0][:2] == [client.version, b"%d" % client.id]
    assert rows(root, "SELECT VERSION()") == [(client.version.decode(),)]


@pytest.mark.parametrize("plugin", [SHA2, NATIVE, b"sha256_password", b"mysql_clear_password"])
@pytest.mark.parametrize("flags", [0, SSL, SSL | DEPRECATE_EOF])
def test_only_the_right_password_logs_in_whatever_the_client_starts_with(proxy, connect, plugin, flags):
    for _ in range(2):
        assert connect(flags=flags, plugin=plugin).query(COUNT).cells == [[b"2"]]
    for wrong in ("wrong", ""):
        with Raw(proxy, flags) as client:
            assert client.log_in("ana", wrong, plugin=plugin).code == 1045
            assert client.is_closed()


def test_a_client_without_plugins_logs_in(proxy):
    with Raw(proxy) as client:
        client.flags &= ~PLUGIN_AUTH
        assert client.log_in("ana", plugin=NATIVE) == OK


def test_an_unknown_and_a_revoked_user_are_answered_like_a_wrong_password(proxy):
    answers = set()
    for login in [("ana", "wrong"), ("typed-a-password-here",), ("former",)]:
        with Raw(proxy) as client:
            answers.add(client.log_in(*login))
    assert [(answer.code, answer.reason) for answer in answers] == [(1045, "access")]
    assert "typed-a-password-here" not in proxy.log()


def test_the_database_is_chosen_alike_at_login_by_use_and_by_command(proxy):
    for choose in (
        lambda client, name: client.query(f"USE {name}"),
        lambda c, name: c.command(b"\x02" + name.encode()),
    ):
        with Raw(proxy) as client:
            assert client.log_in("ana") == OK
            assert client.query("SELECT DATABASE()").cells == [[None]]
            assert choose(client, "served") == OK
            assert choose(client, "nope").code == choose(client, "mysql").code == 1049
            assert client.query("SELECT DATABASE()").cells == [[b"served"]]
    with proxy.connect("ana", database="served") as connection:
        assert rows(connection, "SELECT DATABASE()") == [("served",)]
    with pytest.raises(pymysql.OperationalError, match="1049"):
        proxy.connect("ana", database="nope")


def test_capabilities_that_were_not_offered_are_ignored(connect):
    client = connect(flags=QUERY_ATTRIBUTES | 1 << 5 | 1 << 7 | 1 << 16 | 1 << 23 | 1 << 25)
    assert not client.offered & QUERY_ATTRIBUTES
    assert client.query(COUNT).cells == [[b"2"]]
    tenant_attribute = b"\x01\x01\x00\x01\xfe\x00\x09tenant_id\x012"
    assert client.query(tenant_attribute + COUNT.encode()).code == 1064
    assert client.query(COUNT).cells == [[b"2"]]


def test_a_change_of_user_starts_afresh(connect):
    client = connect()
    statement = client.prepare("SELECT ?")
    assert client.query("SET time_zone = '+05:00'") == OK
    assert client.change_user("gil", database="served") == OK
    assert client.query("SELECT COUNT(*), @@time_zone, CONNECTION_ID() FROM orders").cells == [
        [b"3", b"SYSTEM", b"%d" % client.id]
    ]
    assert client.prepare("SELECT ? + 1").id != statement.id
    assert client.execute(statement, integer(1)).code == 1243
    assert client.change_user("ana", "wrong").code == 1045
    assert client.is_closed()


def test_a_character_set_that_cannot_be_read_is_refused_at_login(proxy):
    with Raw(proxy, collation=54) as client:
        assert "utf16" in client.log_in("ana").message


@pytest.mark.parametrize(
    ("host", "allowed"),
    [("127.0.0.1", True), ("::1", True), ("::ffff:127.0.0.1", True), ("localhost", True), ("10.1.2.3", True),
     ("::ffff:10.1.2.3", True), ("192.0.2.1", False), ("2001:db8::1", False), ("fe80::1%eth0", False)],
)  # fmt: skip
def test_only_local_and_listed_peers_may_do_without_tls(host, allowed):
    assert may_use_plaintext(host, [ipaddress.ip_network("10.0.0.0/8")]) == allowed


def test_the_generated_certificate_can_be_verified(proxy, tmp_path):
    with proxy.connect("ana", ssl_ca=str(proxy.folder / "state" / "tls.crt"), ssl_verify_identity=True) as connection:
        assert rows(connection, "SHOW STATUS LIKE 'Ssl_version'") == [("Ssl_version", "TLSv1.3")]
    assert not (proxy.folder / "state" / "tls.pem").stat().st_mode & 0o077


def test_noise_harms_only_its_own_connection(proxy, connect):
    bystander, noise = connect(), random.Random(7)
    for _ in range(200):
        size = noise.randrange(80)
        header = noise.choice([b"", size.to_bytes(3, "little") + b"\x01"])
        with socket.create_connection((proxy.host, proxy.port)) as peer, suppress(OSError):
            peer.sendall(header + noise.randbytes(size))
    for _ in range(100):
        client = connect()
        client.prepare("SELECT ?, ?")
        client.send(
            bytes([noise.choice(b"\x02\x03\x04\x11\x16\x17\x17\x17\x18\x19\x1a\x1b")])
            + noise.choice([b"", b"\x01\0\0\0"])
            + noise.randbytes(noise.randrange(30))
        )
        client.send(b"\x01")
        assert client.is_closed()
    assert bystander.query(COUNT).cells == [[b"2"]]
    assert "internal error" not in proxy.log()


def test_a_packet_out_of_order_closes_its_connection(connect):
    client = connect()
    client.socket.sendall(b"\x01\0\0\x07\x0e")
    assert b"The protocol was broken" in client.input.read()
