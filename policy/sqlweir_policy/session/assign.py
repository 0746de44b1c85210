"""Works out the state that a SET leads to. A setting is honoured or refused; a listed few only earn a notice."""

import re

from msgspec.structs import replace

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session.commands import Names
from sqlweir_policy.session.modes import chosen_mode
from sqlweir_policy.session.state import State
from sqlweir_policy.session.variables import GLOBAL_ONLY, NO_LIMIT, Setting, Variables, spell
from sqlweir_policy.sql.charsets import CODECS
from sqlweir_policy.values import Value

SNAPSHOT_NOTICE = "Each statement reads its own snapshot: the isolation level is always READ COMMITTED."
READ_ONLY_NOTICE = "This connection can only read, whatever the transaction's access mode."
_TIMEOUTS = ("net_read_timeout", "net_write_timeout", "wait_timeout", "interactive_timeout")
# Drivers cannot do without these.
_NOTICES = {
    "transaction_isolation": SNAPSHOT_NOTICE,
    "transaction_read_only": READ_ONLY_NOTICE,
    "sql_safe_updates": "sql_safe_updates has no effect: this connection can only read.",
    "max_join_size": "max_join_size has no effect: the role's budget limits each query.",
    **{name: f"{name} has no effect: the proxy keeps its own network timeouts." for name in _TIMEOUTS},
}
_ISOLATION_LEVELS = ("READ-UNCOMMITTED", "READ-COMMITTED", "REPEATABLE-READ", "SERIALIZABLE")
_SWITCH: dict[Value, bool] = {"ON": True, "OFF": False, 1: True, 0: False}
_OFFSET = re.compile(r"(?=.{4})([-+])0*([0-9]{0,2}):0*([0-9]{1,2})")
_ZONE_NAME = re.compile(r"[A-Za-z][-+/\w]{0,63}", re.ASCII)
_MIN_GROUP_CONCAT = 4


class Draft:
    """A state in the making. The session takes it on whole or not at all."""

    def __init__(self, state: State, variables: Variables) -> None:
        self.state = state
        self.notices: dict[str, None] = {}
        self._variables = variables
        self._charsets = variables.charsets

    def set_names(self, names: Names) -> None:
        default = self._variables.defaults.settings
        charset = usable(self._charset(default.client_charset if names.charset is None else names.charset))
        if not names.connection:
            collation = self.state.database_collation or default.collation
        elif names.collation is None:
            collation = default.collation if names.charset is None else self._charsets.default_collation[charset]
        elif self._charsets.charset_of[collation := self._collation(names.collation)] != charset:
            advice = f"The collation {collation} does not belong to {charset}. SHOW COLLATION lists those that do."
            raise Refusal(Reason.SQL_ERROR, advice, 1253, "42000")
        usable(self._charsets.charset_of[collation])
        self._change(client_charset=charset, results_charset=charset, collation=collation)

    def restore(self, name: str) -> None:
        """SET name = DEFAULT."""
        if name == "group_concat_max_len":
            self._change(group_concat_max_len=None)
        else:
            default = self._variables.get(name, self._variables.defaults)
            self.set(name, int(default) if isinstance(default, bool) else default)

    def set(self, name: str, value: Value) -> None:
        match name:
            case "autocommit":
                self.state = replace(self.state, autocommit=_switch(name, value))
            case "sql_mode":
                self._change(sql_mode=chosen_mode(_text_or_number(name, value)))
            case "time_zone":
                self._change(time_zone=_time_zone(value))
            case "sql_select_limit":
                limit = _number(name, value)
                self._change(select_limit=None if limit == NO_LIMIT else limit)
            case "group_concat_max_len":
                self._change(group_concat_max_len=max(_number(name, value), _MIN_GROUP_CONCAT))
            case "character_set_client":
                self._change(client_charset=usable(self._charset(_text_or_number(name, value))))
            case "character_set_results":
                charset = None if value is None else self._charset(_text_or_number(name, value))
                self._change(results_charset=charset if charset is None or charset == "binary" else usable(charset))
            case "character_set_connection":
                charset = usable(self._charset(_text_or_number(name, value)))
                self._change(collation=self._charsets.default_collation[charset])
            case "collation_connection":
                collation = self._collation(_text_or_number(name, value))
                usable(self._charsets.charset_of[collation])
                self._change(collation=collation)
            case _:
                self._keep(name, value)

    def _change(self, **changes: str | int | None) -> None:
        self.state = replace(self.state, settings=replace(self.state.settings, **changes))

    def _keep(self, name: str, value: Value) -> None:
        """A variable that cannot change may still be set to the value that it has."""
        present = self._variables.get(name, self.state)
        if name in GLOBAL_ONLY:
            raise Refusal(Reason.NOT_READ_ONLY, f"{name} belongs to the server, and this connection can only read.")
        if spell(_typed_as(present, name, value)).upper() == spell(present).upper():
            return
        if name not in _NOTICES:
            raise Refusal(Reason.UNSUPPORTED, f"{name} is fixed at {spell(present)} here. Leave this setting out.")
        self.notices[_NOTICES[name]] = None

    def _charset(self, value: str | int) -> str:
        if isinstance(value, int):
            return self._charsets.charset_of[self._collation(value)]
        if (charset := _modern(value)) not in self._charsets.default_collation:
            advice = f"Unknown character set '{value[:64]}'. Use utf8mb4."
            raise Refusal(Reason.SQL_ERROR, advice, 1115, "42000")
        return charset

    def _collation(self, value: str | int) -> str:
        collation = self._charsets.collation_by_id.get(value, "") if isinstance(value, int) else _modern(value)
        if collation not in self._charsets.charset_of:
            advice = f"Unknown collation '{str(value)[:64]}'. SHOW COLLATION lists them."
            raise Refusal(Reason.SQL_ERROR, advice, 1273, "HY000")
        return collation


def usable(charset: str) -> str:
    if charset not in CODECS:
        raise Refusal(Reason.UNSUPPORTED, f"A connection cannot use the character set {charset}. Use utf8mb4.")
    return charset


def is_named_zone(time_zone: str) -> bool:
    return time_zone != "SYSTEM" and not time_zone.startswith(("+", "-"))


def _modern(name: str) -> str:
    return re.sub(r"^utf8(?=_|$)", "utf8mb3", name.lower())


def _typed_as(present: Setting, name: str, value: Value) -> Setting:
    """`value`, checked against the type of the variable's present value."""
    if isinstance(present, bool):
        return _switch(name, value)
    if isinstance(present, int):
        return _number(name, value)
    value = _text_or_number(name, value)
    if name != "transaction_isolation":
        return value
    for number, level in enumerate(_ISOLATION_LEVELS):
        if value == number or str(value).upper() == level:
            return level
    raise _wrong_value(name, value, "Use 'READ-COMMITTED'.")


def _text_or_number(name: str, value: Value) -> str | int:
    if value is None:
        raise _wrong_value(name, "NULL", "Give it a value, or DEFAULT.")
    if not isinstance(value, str | int):
        raise _wrong_type(name, "text or a whole number")
    return value


def _switch(name: str, value: Value) -> bool:
    value = _text_or_number(name, value)
    key = value.upper() if isinstance(value, str) else value
    if key not in _SWITCH:
        raise _wrong_value(name, value, "Use ON or OFF.")
    return _SWITCH[key]


def _number(name: str, value: Value) -> int:
    if not isinstance(value, int) or value > NO_LIMIT:
        raise _wrong_type(name, "a whole number, without quotes")
    return max(value, 0)


def _time_zone(value: Value) -> str:
    zone = _text_or_number("time_zone", value)
    if isinstance(zone, int):
        raise _wrong_type("time_zone", "text, such as '+00:00'")
    if _ZONE_NAME.fullmatch(zone):
        return "SYSTEM" if zone.upper() == "SYSTEM" else zone
    if (offset := _OFFSET.fullmatch(zone)) and int(offset[3]) < 60:
        minutes = int(offset[1] + "1") * (int(offset[2] or 0) * 60 + int(offset[3]))
        if -14 * 60 < minutes <= 14 * 60:
            return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    advice = f"Unknown or incorrect time zone '{zone[:64]}'. Use an offset from '-13:59' to '+14:00', or a zone's name."
    raise Refusal(Reason.SQL_ERROR, advice, 1298, "HY000")


def _wrong_value(name: str, value: str | int, advice: str) -> Refusal:
    return Refusal(Reason.SQL_ERROR, f"{name} cannot be set to '{str(value)[:64]}'. {advice}", 1231, "42000")


def _wrong_type(name: str, expected: str) -> Refusal:
    return Refusal(Reason.SQL_ERROR, f"{name} takes {expected}.", 1232, "42000")
