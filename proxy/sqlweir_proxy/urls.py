"""What the commands accept as the address of an HTTP server."""

import httpx2

from sqlweir_proxy.settings import Address


def http_url(text: str, pasted_ending: str) -> httpx2.URL | None:
    """None if it is malformed or holds a login. `pasted_ending` is a route that people copy with the address."""
    try:
        url = httpx2.URL(text.strip().rstrip("/").removesuffix(pasted_ending))
    except httpx2.InvalidURL:
        return None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or (url.port or 0) > 65535:
        return None
    return url


def is_local(url: httpx2.URL) -> bool:
    return Address(url.host, 0).is_local


def is_in_the_clear(url: httpx2.URL) -> bool:
    return url.scheme == "http" and not is_local(url)
