"""The database and the policy of these tests, and what an operator does to a running proxy."""

import fcntl
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import jwt
import tomlkit
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.serve.raw import OK, Raw
from tests.support.database import wait_for
from tests.support.proxy import SQLWEIR

DATABASE = "running"
SCHEMA = """
SET cte_max_recursion_depth = 30000;
CREATE TABLE orders (tenant_id INT NOT NULL, id INT, owner INT, amount INT, note TEXT, PRIMARY KEY (tenant_id, id));
INSERT INTO orders VALUES (1, 10, 7, 5, 'a'), (1, 11, 8, 7, 'b'), (2, 20, 7, 500, 'c'), (3, 30, 7, 9, 'd');
CREATE TABLE totals (tenant_id INT PRIMARY KEY, total INT);
INSERT INTO totals VALUES (1, 12), (2, 500), (3, 9);
CREATE TABLE events (id INT PRIMARY KEY, note CHAR(64) NOT NULL);
INSERT INTO events WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
  SELECT i, SHA2(i, 256) FROM n;
ANALYZE TABLE events;
"""
COUNT = "SELECT COUNT(*) FROM orders"
CACHED = "SELECT total FROM totals"
HELD = "SELECT COUNT(*) FROM events"  # it waits, at no cost, for as long as `held` lasts
ENDLESS_ROWS = "SELECT a.note FROM events a JOIN events b"
RUNAWAY = "SELECT COUNT(*) FROM events a JOIN events b ON a.note < b.note JOIN events c ON b.note < c.note"

_PATIENT = dict.fromkeys(("queue_ms", "connect_ms", "plan_ms", "execute_ms", "total_ms"), 60_000)
_ROOMY = {"queries_per_second": 10**6, "max_examined_rows": 10**18, "max_rows": 10**9, "max_bytes": 2**40}
_KEY = ec.generate_private_key(ec.SECP256R1())
TOKENS = {"issuer": "https://login.example", "audience": "sqlweir", "roles": ["clerk", "owner", "support"]}


def policy(server=(), **source):
    def like_clerk(**budget):
        return {"extends": "clerk", "budget": budget}

    columns = {"orders": ["id", "amount", "note"], "totals": ["total"], "events": ["id", "note"]}
    grants = {f"{DATABASE}.{table}": {"public": names} for table, names in columns.items()}
    roles = {
        "clerk": {"joins": "any", "tables": grants, "budget": _PATIENT | _ROOMY},
        "in_line": like_clerk(concurrency=1),
        "alone": like_clerk(concurrency=1, queue_ms=20),
        "slow": like_clerk(queries_per_second=2),
        "hasty": like_clerk(concurrency=1, **dict.fromkeys(("connect_ms", "plan_ms", "execute_ms"), 700)),
        "owner": {"extends": "clerk", "tables": {f"{DATABASE}.orders": {"rows": "owner = :user_id"}}},
        "support": {"extends": "clerk", "purposes": ["billing", "refunds"]},
        "prying": {
            "extends": "clerk",
            "protected_per_hour": 3,
            "min_group_size": 1,
            "tables": {f"{DATABASE}.orders": {"aggregate_only": ["amount"]}},
        },
    }
    users = {"ana": ("clerk", 1), "bo": ("clerk", 1), "gil": ("clerk", 2), "slow": ("slow", 1), "hasty": ("hasty", 2)}
    users |= {"in_line": ("in_line", 3), "alone": ("alone", 3), "pry": ("prying", 1), "pry_too": ("prying", 1)}
    return {
        "server": dict(server),
        "sources": {"main": source},
        "tables": {
            f"{DATABASE}.orders": {"tenant": "tenant_id"},
            f"{DATABASE}.totals": {"tenant": "tenant_id", "freshness_seconds": 3600},
            f"{DATABASE}.events": {"shared": True},
        },
        "roles": roles,
        "users": {name: {"role": role, "tenant": tenant} for name, (role, tenant) in users.items()},
    }


def with_tokens(config, folder):
    (folder / "tokens.pem").write_bytes(_KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    return config | {"tokens": TOKENS | {"key_file": "tokens.pem"}}


def token(key=_KEY, algorithm="ES256", headers=None, **changes):
    """A claim that is given as None is left out."""
    claims = {
        "iss": TOKENS["issuer"],
        "aud": "sqlweir",
        "exp": time.time() + 900,
        "sub": "kim",
        "role": "clerk",
        "tenant": 1,
    }
    return jwt.encode(
        {name: value for name, value in (claims | changes).items() if value is not None}, key, algorithm, headers
    )


def log_in(proxy, user):
    client = Raw(proxy)
    assert client.log_in(user, database=DATABASE) == OK
    return client


def send(client, sql):
    client.send(b"\x03" + sql.encode())
    return client


@contextmanager
def held(mysql):
    with mysql.connect() as locker:
        locker.query(f"LOCK TABLES {DATABASE}.events WRITE")
        yield


@contextmanager
def frozen(pid):
    try:
        stop(pid)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def stop(pid):
    """A signal takes a moment to reach each thread."""
    os.kill(pid, signal.SIGSTOP)

    def has_stopped():
        with suppress(FileNotFoundError, ProcessLookupError):
            states = [file.read_text().rpartition(") ")[2][0] for file in Path(f"/proc/{pid}/task").glob("*/stat")]
            return set(states) == {"T"}

    wait_for(has_stopped)


@contextmanager
def audit_turn(proxy, flags=0):
    """The lock that a worker holds while it writes to the audit log."""
    (path,) = (proxy.folder / "state").glob("*.turn")
    with path.open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX | flags)
        yield


@contextmanager
def frozen_between_turns(proxy, worker):
    with ExitStack() as stack:
        with audit_turn(proxy):
            stack.enter_context(frozen(worker))
        yield


@contextmanager
def full_disk(proxy):
    """No file of the process can grow past the audit log's present size."""
    usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE)
    size = (proxy.folder / "audit.jsonl").stat().st_size
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (size + 10, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, usual)


def command(folder, *words, env=None):
    line = [sys.executable, SQLWEIR, *words, "-c", folder / "sqlweir.toml"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120, env=os.environ | (env or {}))
    assert "Traceback" not in done.stderr, done.stderr
    return done


def events(proxy, *names):
    return [event for event in proxy.events() if event["event"] in names]


@contextmanager
def editing(proxy, *, hang_up=True):
    """The file as a dict. When the block has ended, the proxy has reloaded it or refused to."""
    config = tomlkit.loads(proxy.config.read_text()).unwrap()
    yield config
    reload(proxy, tomlkit.dumps(config), hang_up=hang_up)


def reload(proxy, text, *, hang_up=True):
    before = len(events(proxy, "reloaded", "reload_failed"))
    proxy.config.write_text(text)
    if hang_up:
        proxy.process.send_signal(signal.SIGHUP)
    return wait_for(lambda: events(proxy, "reloaded", "reload_failed")[before:])[0]["event"]


def gauge(proxy, series):
    """The sum of the series whose names and labels start like this."""
    with proxy.http("ana") as http:
        lines = http.get("/metrics").text.splitlines()
    return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"sqlweir_{series}"))


def waiting(proxy, phase="queue"):
    return gauge(proxy, f'statements_in_progress{{phase="{phase}"')


def job_state(http, job):
    return http.get(f"/v1/jobs/{job}").json()["state"]


def submit(http, sql):
    response = http.post("/v1/jobs", json={"sql": sql})
    assert response.status_code == 202, response.text
    return response.json()["id"]


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
