"""These tests need torch, a model and llama.cpp. `make test-models` runs them, in an environment of their own."""

import subprocess
from contextlib import suppress

import httpx2
import pytest

from sqlweir_proxy.ask.local import LocalModel
from sqlweir_proxy.demo.install import cached, fetch
from sqlweir_proxy.demo.launcher import HOST, free_port
from tests.decoding.conftest import clinic, clinic_schema  # noqa: F401
from tests.models.convert import convert
from tests.support.database import wait_for

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def local():
    return LocalModel(MODEL)


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The URL of llama.cpp's server."""

    def fill(folder):
        folder.mkdir()
        convert(MODEL, folder / "model.gguf")

    model, port = cached("smollm2-135m-gguf", fill) / "model.gguf", free_port()
    options = ["--host", HOST, "--port", str(port), "--ctx-size", "4096", "--parallel", "1", "--threads", "1"]
    log, url = tmp_path_factory.mktemp("llama") / "log", f"http://{HOST}:{port}"
    command = [fetch("llama.cpp * cpu*") / "llama-server", "--model", model, *options]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:

        def is_ready():
            assert server.poll() is None, log.read_text()
            with suppress(httpx2.TransportError):
                return httpx2.get(f"{url}/health", trust_env=False).is_success

        try:
            wait_for(is_ready, seconds=300)
            yield url
        finally:
            server.kill()
