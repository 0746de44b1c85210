"""The system variables that a caller can read. None of them tells of a host, a path or an account."""

from sqlweir_policy.budget import Budget
from sqlweir_policy.catalog.schema import Schema
from sqlweir_policy.errors import Reason, Refusal, nearest
from sqlweir_policy.session.modes import supported_part
from sqlweir_policy.session.state import State
from sqlweir_policy.settings import Settings
from sqlweir_policy.virtual.charsets import charsets_of

Setting = str | int | bool | None
NO_LIMIT = 2**64 - 1

# The upstream's own values. Those of the server have no value for a session.
_OF_SERVER = frozenset({
    "character_set_system", "default_authentication_plugin", "ft_max_word_len", "ft_min_word_len",
    "innodb_ft_max_token_size", "innodb_ft_min_token_size", "innodb_read_only", "innodb_version", "license",
    "lower_case_file_system", "lower_case_table_names", "max_prepared_stmt_count", "ngram_token_size",
    "partial_revokes", "performance_schema", "protocol_version", "read_only", "super_read_only", "system_time_zone",
    "version", "version_comment", "version_compile_machine", "version_compile_os",
})  # fmt: skip
_OF_UPSTREAM = _OF_SERVER | frozenset({
    "auto_increment_increment", "auto_increment_offset", "big_tables", "block_encryption_mode",
    "character_set_filesystem", "character_set_server", "collation_server", "default_collation_for_utf8mb4",
    "default_storage_engine", "default_tmp_storage_engine", "default_week_format", "div_precision_increment",
    "explicit_defaults_for_timestamp", "foreign_key_checks", "innodb_lock_wait_timeout", "innodb_strict_mode",
    "interactive_timeout", "lc_messages", "lc_time_names", "lock_wait_timeout", "max_allowed_packet", "max_error_count",
    "max_sort_length", "net_buffer_length", "net_read_timeout", "net_write_timeout",
    "sql_buffer_result", "sql_notes", "sql_require_primary_key", "sql_warnings", "unique_checks", "wait_timeout",
    "windowing_use_high_precision",
})  # fmt: skip
# What holds for every session of the proxy, whatever the upstream has.
_FIXED: dict[str, Setting] = {
    "completion_type": "NO_CHAIN",
    "max_join_size": NO_LIMIT,
    "profiling": False,
    "sql_auto_is_null": False,
    "sql_big_selects": True,
    "sql_quote_show_create": True,
    "sql_safe_updates": False,
    "transaction_isolation": "READ-COMMITTED",
    "transaction_read_only": True,
}
_FIXED_FOR_SERVER: dict[str, Setting] = {"init_connect": "", "local_infile": False}
GLOBAL_ONLY = _OF_SERVER | _FIXED_FOR_SERVER.keys()
_SWITCH = {"ON": True, "OFF": False}


class Variables:
    def __init__(self, upstream: Schema, budget: Budget) -> None:
        self.charsets = charsets_of(upstream)
        self._upstream = upstream.variables
        self._budget = budget
        collation = self._upstream["collation_server"]
        charset = self.charsets.charset_of[collation]
        sql_mode = supported_part(self._upstream["sql_mode"])
        self.defaults = State(Settings(None, charset, charset, collation, self._upstream["time_zone"], sql_mode))

    def get(self, name: str, state: State) -> Setting:
        """`name` is in lower case. With `self.defaults` as the state, this is its global value."""
        if name in _OF_UPSTREAM and name in self._upstream:
            return _typed(self._upstream[name])
        own = self._own(state)
        if name not in own:
            raise _unknown(name, self.all(state))
        return own[name]

    def all(self, state: State) -> dict[str, Setting]:
        upstream = {name: _typed(self._upstream[name]) for name in _OF_UPSTREAM if name in self._upstream}
        return upstream | self._own(state)

    def _own(self, state: State) -> dict[str, Setting]:
        settings, charset_of = state.settings, self.charsets.charset_of
        database_collation = state.database_collation or self.defaults.settings.collation
        return {
            **_FIXED,
            **_FIXED_FOR_SERVER,
            "autocommit": state.autocommit,
            "character_set_client": settings.client_charset,
            "character_set_connection": charset_of[settings.collation],
            "character_set_database": charset_of[database_collation],
            "character_set_results": settings.results_charset,
            "collation_connection": settings.collation,
            "collation_database": database_collation,
            "cte_max_recursion_depth": self._budget.max_recursion,
            "group_concat_max_len": settings.group_concat_max_len or self._budget.max_value_bytes,
            "max_execution_time": self._budget.execute_ms,
            "sql_mode": settings.sql_mode,
            "sql_select_limit": NO_LIMIT if settings.select_limit is None else settings.select_limit,
            "time_zone": settings.time_zone,
        }


def spell(value: Setting) -> str:
    """As SHOW VARIABLES gives it."""
    if isinstance(value, bool):
        return "ON" if value else "OFF"
    return "" if value is None else str(value)


def _unknown(name: str, known: dict[str, Setting]) -> Refusal:
    similar = nearest(name, known)
    advice = f"Did you mean {similar}?" if similar else "SHOW VARIABLES lists those that are."
    return Refusal(Reason.UNSUPPORTED, f"The variable {name[:64]} is not available. {advice}")


def _typed(text: str) -> Setting:
    return int(text) if text.isascii() and text.isdigit() else _SWITCH.get(text, text)
