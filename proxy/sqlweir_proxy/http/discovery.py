"""Tells an MCP host where to get a token: OAuth's protected resource metadata (RFC 9728).

A host asks the issuer for a token whose audience is the resource's URL. So there is something to tell only if
`[tokens]` gives both as URLs.
"""

import re

from msgspec import Struct

from sqlweir_proxy.settings import Issuer

WELL_KNOWN = "/.well-known/oauth-protected-resource"
_URL = re.compile(r"(?P<origin>https?://[\w.:\[\]-]+)(?P<path>/[\w./~-]*)?", re.ASCII)


class Discovery(Struct, frozen=True):
    paths: tuple[str, ...]
    challenge: str  # Bearer leads it, since some hosts read only the first of a header's challenges
    metadata: dict[str, object]


def discovery_of(issuer: Issuer | None) -> Discovery | None:
    if issuer and issuer.name.startswith(("https://", "http://")) and (resource := _URL.fullmatch(issuer.audience)):
        path = WELL_KNOWN + (resource["path"] or "").removesuffix("/")
        return Discovery(
            (path, WELL_KNOWN),
            f'Bearer realm="sqlweir", resource_metadata="{resource["origin"]}{path}"',
            {
                "resource": issuer.audience,
                "authorization_servers": [issuer.name],
                "bearer_methods_supported": ["header"],
                "resource_name": "sqlweir",
                **({"scopes_supported": issuer.scopes} if issuer.scopes else {}),
            },
        )
    return None
