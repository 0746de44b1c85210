"""A want of descriptors passes without a trace, and a low limit on them is shared fairly."""

import errno
import os
import resource

import httpx2
import pytest

from sqlweir_policy.catalog.findings import Findings
from sqlweir_policy.principal import Principal
from sqlweir_proxy.answers.desk import Asker
from sqlweir_proxy.files import read_document
from sqlweir_proxy.mcp import sdk
from sqlweir_proxy.mcp.endpoint import McpEndpoint
from tests.operations.world import policy
from tests.support.proxy import serve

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


@pytest.mark.parametrize("pattern", ["*/*.toml", "**/rules.toml"])
def test_a_folder_that_cannot_be_listed_loses_no_rule_unseen(tmp_path, monkeypatch, pattern):
    def failing_in_b(listing):
        return lambda folder: (none_left if os.path.basename(os.path.normpath(folder)) == "b" else listing)(folder)

    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "rules.toml").write_text("# a row rule")
    (tmp_path / "main.toml").write_text(f"include = ['{pattern}']")
    for name in ("scandir", "listdir"):
        monkeypatch.setattr(os, name, failing_in_b(getattr(os, name)))
    read_document(tmp_path / "main.toml", findings := Findings())
    assert findings.has_fault() and "Too many open files" in str(*findings)
