"""sql_mode, in MySQL's own spelling and order."""

from collections.abc import Collection

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.settings import UNSUPPORTED_SQL_MODES

_BITS = {
    "REAL_AS_FLOAT": 0,
    "PIPES_AS_CONCAT": 1,
    "ANSI_QUOTES": 2,
    "IGNORE_SPACE": 3,
    "ONLY_FULL_GROUP_BY": 5,
    "NO_UNSIGNED_SUBTRACTION": 6,
    "NO_DIR_IN_CREATE": 7,
    "ANSI": 18,
    "NO_AUTO_VALUE_ON_ZERO": 19,
    "NO_BACKSLASH_ESCAPES": 20,
    "STRICT_TRANS_TABLES": 21,
    "STRICT_ALL_TABLES": 22,
    "NO_ZERO_IN_DATE": 23,
    "NO_ZERO_DATE": 24,
    "ALLOW_INVALID_DATES": 25,
    "ERROR_FOR_DIVISION_BY_ZERO": 26,
    "TRADITIONAL": 27,
    "HIGH_NOT_PRECEDENCE": 29,
    "NO_ENGINE_SUBSTITUTION": 30,
    "PAD_CHAR_TO_FULL_LENGTH": 31,
    "TIME_TRUNCATE_FRACTIONAL": 32,
}
_TRADITIONAL = {
    "STRICT_TRANS_TABLES",
    "STRICT_ALL_TABLES",
    "NO_ZERO_IN_DATE",
    "NO_ZERO_DATE",
    "ERROR_FOR_DIVISION_BY_ZERO",
    "NO_ENGINE_SUBSTITUTION",
}


def supported_part(sql_mode: str) -> str:
    """What a session keeps of the upstream's default."""
    return _spell(set(sql_mode.split(",")) - UNSUPPORTED_SQL_MODES)


def chosen_mode(value: str | int) -> str:
    if isinstance(value, int):
        modes = {mode for mode, bit in _BITS.items() if value >> bit & 1}
        unknown = set() if value == sum(1 << _BITS[mode] for mode in modes) else {str(value)}
    else:
        modes = {mode.upper() if mode.isascii() else mode for mode in value.rstrip(" ").split(",") if mode}
        unknown = modes - _BITS.keys()
    if unknown:
        advice = f"sql_mode has no mode '{min(unknown)[:64]}'. List MySQL 8's modes with commas and no spaces."
        raise Refusal(Reason.SQL_ERROR, advice, 1231, "42000")
    if refused := _spell(modes & UNSUPPORTED_SQL_MODES):
        raise Refusal(Reason.UNSUPPORTED, f"sql_mode cannot include {refused} here. Set it without that.")
    return _spell(modes | _TRADITIONAL if "TRADITIONAL" in modes else modes)


def _spell(modes: Collection[str]) -> str:
    return ",".join(mode for mode in _BITS if mode in modes)
