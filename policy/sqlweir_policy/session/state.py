"""What a session is made from, and the part of it that SET changes."""

from msgspec import Struct

from sqlweir_policy.settings import Settings


class Client(Struct, frozen=True):
    """What the handshake settled."""

    connection_id: int
    host: str
    collation_id: int
    ignore_space: bool = False
    tls_version: str = ""
    tls_cipher: str = ""


class State(Struct, frozen=True):
    settings: Settings
    autocommit: bool = True
    database_collation: str | None = None
