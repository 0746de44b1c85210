"""A want of descriptors passes without a trace, and a low limit on them is shared fairly."""

import errno
import os
import re
import resource
import signal
import ssl
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx2
import pytest

from sqlweir_policy.principal import Principal
from sqlweir_proxy.answers.desk import Asker
from sqlweir_proxy.mcp import sdk
from sqlweir_proxy.mcp.endpoint import McpEndpoint
from sqlweir_proxy.settings import Address, Secret, SettingError, Source
from tests.operations.world import COUNT, HELD, gauge, held, policy, token, with_tokens
from tests.support.database import wait_for
from tests.support.proxy import serve
from tests.support.valkey import shared_state

PING = {"json": {"jsonrpc": "2.0", "id": 1, "method": "ping"}, "headers": {"accept": "application/json"}}


def none_left(*_):
    raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))


def test_what_is_first_asked_for_amid_a_want_works_after_it(running_reader, tmp_path):
    keeping_open = httpx2.Limits(keepalive_expiry=None)
    with serve(tmp_path, policy(), running_reader) as proxy, proxy.http("ana", limits=keeping_open) as http:
        assert http.get("/healthz").is_success
        usual = resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, (8, usual[1]))
        http.get("/v1/openapi.json")
        assert http.post("/mcp", **PING).status_code == 503
        resource.prlimit(proxy.process.pid, resource.RLIMIT_NOFILE, usual)
        assert http.get("/v1/openapi.json").is_success and http.post("/mcp", **PING).is_success
    assert "internal error" not in proxy.log()


async def test_an_sdk_that_cannot_start_fails_one_request(nursery, monkeypatch):
    endpoint = McpEndpoint(None)
    nursery.start_soon(endpoint.run)

    async def app(scope, receive, send):
        await endpoint.answer(Asker(Principal("ana", "clerk", (1,))), scope | {"state": {}}, receive, send)

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http:
        with monkeypatch.context() as patch, pytest.raises(OSError, match="Too many open files"):
            patch.setattr(sdk.StreamableHTTPSessionManager, "run", none_left)  # it imports more as it starts
            await http.post("/mcp", **PING)
        assert (await http.post("/mcp", **PING)).is_success


def test_one_tenants_requests_leave_http_connections_for_another(running_reader, mysql, tmp_path):
    config = with_tokens(policy(), tmp_path)
    with serve(tmp_path, config, running_reader, under=["prlimit", "--nofile=512"]) as proxy, ExitStack() as stack:
        assert "and 49 HTTP connections" in proxy.log()
        headers = {"authorization": f"Bearer {token(tenant=2)}", "content-type": "application/json"}

        def send():
            http = stack.enter_context(closing(HTTPConnection(proxy.url.removeprefix("http://"), timeout=30)))
            http.request("POST", "/v1/query", f'{{"sql": "{HELD}"}}', headers)
            return http

        with held(mysql):
            flood = [send() for _ in range(45)]
            wait_for(lambda: gauge(proxy, "statements_in_progress") == len(flood))
            assert [send().getresponse().status for _ in range(10)] == [429] * 10
            with proxy.http("ana") as http:
                assert http.post("/v1/query", json={"sql": COUNT}).json()["rows"] == [[2]]
        assert {http.getresponse().status for http in flood} == {200}


def test_a_supervisor_without_a_pipe_replaces_its_worker_later(running_reader, valkey, tmp_path):
    server, env = shared_state(valkey)
    with serve(tmp_path, policy(server | {"workers": 2}), running_reader, env) as proxy:
        pid = proxy.process.pid
        usual, used = resource.prlimit(pid, resource.RLIMIT_NOFILE), set(map(int, os.listdir(f"/proc/{pid}/fd")))
        second_free = sorted(set(range(len(used) + 2)) - used)[1]  # one is enough to read the file and the schema
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (second_free, usual[1]))
        os.kill(int(re.findall(r"started worker (\d+)", proxy.log())[0]), signal.SIGKILL)
        wait_for(lambda: "Too many open files" in proxy.log())
        assert "cannot start a worker yet" in proxy.log()
        resource.prlimit(pid, resource.RLIMIT_NOFILE, usual)
        wait_for(lambda: proxy.log().count("started worker") == 3)


def test_an_authority_that_cannot_be_opened_is_not_called_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", none_left)
    source = Source("main", Address("127.0.0.1", 1), "reader", Secret(), tls="verify-ca", tls_ca=tmp_path / "ca.pem")
    with pytest.raises(SettingError, match="Too many open files"):
        source.tls_context()
