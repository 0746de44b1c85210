"""How names are written."""

import re

from sqlweir_policy.catalog.schema import SOMETIMES_RESERVED, quote_name
from sqlweir_policy.sql.keywords import RESERVED

_NEVER_BARE = RESERVED | SOMETIMES_RESERVED
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


def is_plain(name: str) -> bool:
    return bool(_PLAIN.fullmatch(name)) and name.upper() not in _NEVER_BARE


def spelled(name: str) -> str:
    return name if is_plain(name) else quote_name(name)
