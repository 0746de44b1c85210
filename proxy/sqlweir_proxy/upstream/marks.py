"""A mark is a checksum of some databases' schemas. One cheap statement tells whether they must be read again."""

from collections.abc import Iterable, Sequence

from sqlweir_proxy.upstream.connection import Connection

Mark = tuple[str, ...]

_PARTS = {
    "columns": "ordinal_position column_name column_type is_nullable collation_name extra generation_expression"
    " column_default column_comment",
    "statistics": "index_name seq_in_index column_name non_unique sub_part is_visible",
    "key_column_usage": "constraint_name column_name referenced_table_name referenced_column_name",
    "views": "view_definition security_type",
}
# A large schema can take more than the server allows an ordinary query.
_OWN_LIMITS = "/*+ MAX_EXECUTION_TIME(60000) SET_VAR(sql_big_selects = 1) */"


def mark_statement(databases: Iterable[str]) -> str:
    """It reads the same under every sql_mode."""
    names = ", ".join(f"_utf8mb4 X'{name.encode().hex()}'" for name in databases) or "NULL"
    sums = []
    for table, columns in _PARTS.items():
        row = ", ".join(f"CAST({column} AS BINARY)" for column in ("table_schema", "table_name", *columns.split()))
        checksum = f"COALESCE(SUM(CRC32(CONCAT_WS(X'00', {row}))), 0)"
        sums.append(f"(SELECT {checksum} FROM information_schema.{table} WHERE table_schema IN ({names}))")
    server = "CRC32(CONCAT(@@version, @@GLOBAL.time_zone, @@GLOBAL.sql_mode))"
    return f"SELECT {_OWN_LIMITS} {', '.join(sums)}, {server}"


def mark_of(row: Sequence[object]) -> Mark:
    return tuple(cell.decode() if isinstance(cell, bytes) else str(cell) for cell in row)


async def read_mark(connection: Connection, databases: Iterable[str]) -> Mark:
    return mark_of((await connection.ask(mark_statement(databases).encode()))[0])
