"""The options by which a command is given its model."""

import argparse
import os
from typing import TYPE_CHECKING

import httpx2

from sqlweir_proxy.ask.endpoint import EndpointModel
from sqlweir_proxy.ask.model import ModelError
from sqlweir_proxy.settings import Address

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
    malformed = ModelError("Write --endpoint like http://127.0.0.1:8080/v1.")
    try:
        url = httpx2.URL(arguments.endpoint.strip().rstrip("/").removesuffix("/chat/completions"))
    except httpx2.InvalidURL:
        raise malformed from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or (url.port or 0) > 65535:
        raise malformed
    is_local, key = Address(url.host, 0).is_local, os.environ.get("SQLWEIR_MODEL_KEY", "").strip()
    if key and url.scheme == "http" and not is_local:
        raise ModelError(f"{url} would carry SQLWEIR_MODEL_KEY in the clear. Use https://.")
    headers = {b"authorization": b"Bearer " + os.fsencode(key)} if key else {}
    base = url.join("/v1") if url.path == "/" else url
    client = httpx2.Client(base_url=base, headers=headers, timeout=_TIMEOUT, trust_env=not is_local)
    return EndpointModel(client, arguments.model)
