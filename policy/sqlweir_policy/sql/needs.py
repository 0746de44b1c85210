"""The settings that a session must leave alone, where they could change which rows a rule or a view admits."""

from collections.abc import Mapping
from enum import Flag, auto

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.settings import DEFAULT_SQL_MODE, Settings
from sqlweir_policy.sql.collations import RULE_COLLATION
from sqlweir_policy.sql.date_modes import differing_date_modes

_UTC_NAMES = ("+00:00", "UTC", "Etc/UTC")


class Needs(Flag):
    NOTHING = 0
    TIME_ZONE = auto()
    DATE_MODES = auto()
    COLLATION = auto()
    CONCAT_LENGTH = auto()
    UNKNOWN = TIME_ZONE | DATE_MODES | COLLATION | CONCAT_LENGTH


def server_zone(server: Mapping[str, str]) -> str:
    return server.get("time_zone", "SYSTEM")


def is_utc(zone: str, server: Mapping[str, str]) -> bool:
    return (server.get("system_time_zone") if zone == "SYSTEM" else zone) in _UTC_NAMES


def unmet(settings: Settings, server: Mapping[str, str]) -> Needs:
    """What could be needed, and the session has changed."""
    found, zones = Needs.NOTHING, {settings.time_zone, server_zone(server)}
    if len(zones) > 1 and not all(is_utc(zone, server) for zone in zones):
        found |= Needs.TIME_ZONE
    if _other_modes(settings, server):
        found |= Needs.DATE_MODES
    if settings.group_concat_max_len is not None:
        found |= Needs.CONCAT_LENGTH
    return found if settings.collation == RULE_COLLATION else found | Needs.COLLATION


def refuse_if(lacking: Needs, settings: Settings, server: Mapping[str, str]) -> None:
    if Needs.DATE_MODES in lacking:
        modes = ", ".join(_other_modes(settings, server))
        cause = f"the server's sql_mode. Set {modes} as the server does, or run SET sql_mode = DEFAULT."
    elif Needs.TIME_ZONE in lacking:
        cause = "the server's time zone. Run SET time_zone = DEFAULT first."
    elif Needs.COLLATION in lacking:
        cause = f"a collation. Run SET NAMES utf8mb4 COLLATE {RULE_COLLATION} first."
    elif Needs.CONCAT_LENGTH in lacking:
        cause = "a GROUP_CONCAT. Run SET group_concat_max_len = DEFAULT first."
    else:
        return
    raise Refusal(Reason.UNSUPPORTED, f"Which rows you see here depends on {cause}")


def _other_modes(settings: Settings, server: Mapping[str, str]) -> list[str]:
    return differing_date_modes(settings.sql_mode, server.get("sql_mode", DEFAULT_SQL_MODE))
