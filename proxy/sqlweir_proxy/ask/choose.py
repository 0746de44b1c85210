"""The options by which a command is given its model."""

import argparse
import os
from typing import TYPE_CHECKING

import httpx2

from sqlweir_proxy.ask.endpoint import EndpointModel
from sqlweir_proxy.ask.model import ModelError
from sqlweir_proxy.urls import http_url, is_in_the_clear, is_local

if TYPE_CHECKING:
    from sqlweir_proxy.ask.local import LocalModel

DEFAULT_MODEL = "Qwen/Qwen2.5-Coder-1.5B-Instruct"
_TIMEOUT = httpx2.Timeout(600, connect=10)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=os.environ.get("SQLWEIR_MODEL") or None,
        metavar="NAME",
        help=f"a Hugging Face name, a folder, or a name at --endpoint (default: $SQLWEIR_MODEL, or {DEFAULT_MODEL})",
    )
    parser.add_argument(
        "--endpoint",
        default=os.environ.get("SQLWEIR_ENDPOINT") or None,
        metavar="URL",
        help="an OpenAI-compatible server, with its key in $SQLWEIR_MODEL_KEY (default: $SQLWEIR_ENDPOINT)",
    )


def local_model(arguments: argparse.Namespace) -> "LocalModel":
    try:
        from sqlweir_proxy.ask.local import LocalModel
    except ModuleNotFoundError as error:
        advice = "Install sqlweir with its extra, as in pip install '.[model]', or give --endpoint."
        raise ModelError(f"A local model needs {error.name}. {advice}") from None
    return LocalModel(arguments.model or DEFAULT_MODEL)


def endpoint_model(arguments: argparse.Namespace) -> EndpointModel:
    if (url := http_url(arguments.endpoint, "/chat/completions")) is None:
        raise ModelError("Write --endpoint like http://127.0.0.1:8080/v1.")
    key = os.environ.get("SQLWEIR_MODEL_KEY", "").strip()
    if key and is_in_the_clear(url):
        raise ModelError(f"{url} would carry SQLWEIR_MODEL_KEY in the clear. Use https://.")
    headers = {b"authorization": b"Bearer " + os.fsencode(key)} if key else {}
    base = url.join("/v1") if url.path == "/" else url
    client = httpx2.Client(base_url=base, headers=headers, timeout=_TIMEOUT, trust_env=not is_local(url))
    return EndpointModel(client, arguments.model)
