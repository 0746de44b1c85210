"""The session settings that change a statement's meaning or its answer."""

from functools import lru_cache

from msgspec import Struct

DEFAULT_SQL_MODE = (
    "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,"
    "ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION"
)

# Under these modes MySQL would read emitted SQL, or compare a tenant, differently from how it was reviewed.
# No session has them, and no upstream connection runs with them.
UNSUPPORTED_SQL_MODES = frozenset(
    {"NO_BACKSLASH_ESCAPES", "PIPES_AS_CONCAT", "HIGH_NOT_PRECEDENCE", "PAD_CHAR_TO_FULL_LENGTH", "ANSI"}
)


class Settings(Struct, frozen=True, cache_hash=True):
    """Emitted SQL is always UTF-8; the upstream takes on the other settings before it runs a statement."""

    database: str | None = None
    client_charset: str = "utf8mb4"
    results_charset: str | None = "utf8mb4"
    collation: str = "utf8mb4_0900_ai_ci"
    time_zone: str = "SYSTEM"
    sql_mode: str = DEFAULT_SQL_MODE
    select_limit: int | None = None  # review applies it, as a LIMIT
    group_concat_max_len: int | None = None  # None: as long as the budget's `max_value_bytes`

    def has_mode(self, mode: str) -> bool:
        return mode in self.sql_mode.split(",")


@lru_cache(1024)
def interned(settings: Settings) -> Settings:
    """Settings are part of several keys, and one object is quicker to compare with itself than with its equal."""
    return settings
