"""The text of SHOW CREATE. SQLAlchemy and JDBC drivers read it line by line, so its layout is exactly MySQL's."""

import re
from collections.abc import Iterable
from contextlib import suppress

from sqlweir_policy.catalog.schema import (
    CheckSchema,
    ColumnSchema,
    ForeignKeySchema,
    IndexSchema,
    TableSchema,
    fold,
    quote_name,
    split_id,
)
from sqlweir_policy.virtual.charsets import Charsets

_ESCAPES = str.maketrans({"\0": "\\0", "\n": "\\n", "\r": "\\r", "\\": "\\\\", "'": "''"})
_UNESCAPES = {"0": "\0", "n": "\n", "r": "\r", "Z": "\x1a"}
_GENERATED = re.compile(r"(VIRTUAL|STORED) GENERATED")
_ON_UPDATE = re.compile(r"on update (\S+)")
_TEXT_OR_NAME = re.compile(r"'(?:[^'\\]|\\.)*+'|`((?:[^`]|``)++)`", re.DOTALL)
_NOW = re.compile(r"CURRENT_TIMESTAMP(\(\d\))?")


def columns_in(expression: str) -> set[str]:
    """The folded names that an expression reads. MySQL prints each in backticks."""
    return {fold(name.replace("``", "`")) for name in _TEXT_OR_NAME.findall(_unescape(expression)) if name}


def _unescape(expression: str) -> str:
    """An expression's own text. information_schema escapes it once more, and reads its UTF-8 as Latin-1."""
    text = re.sub(r"\\(.)", lambda escape: _UNESCAPES.get(escape[1], escape[1]), expression, flags=re.DOTALL)
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


class Ddl:
    def __init__(self, charsets: Charsets, *, ansi_quotes: bool) -> None:
        self._charsets = charsets
        self._quote = '"' if ansi_quotes else "`"

    def database(self, name: str, collation: str, *, if_not_exists: bool) -> str:
        condition = "/*!32312 IF NOT EXISTS*/ " if if_not_exists else ""
        charset = self._charsets.charset_of[collation]
        collate = f" COLLATE {collation}" if self._is_spelled_out(collation) else ""
        return (
            f"CREATE DATABASE {condition}{self._name(name)} /*!40100 DEFAULT CHARACTER SET {charset}{collate} */"
            " /*!80016 DEFAULT ENCRYPTION='N' */"
        )

    def view(self, view: TableSchema) -> str:
        """A view's definition names what lies beneath it, so this one only has the same column names."""
        columns = ",".join(f"NULL AS {self._name(column.name)}" for column in view.columns)
        return f"CREATE ALGORITHM=UNDEFINED SQL SECURITY DEFINER VIEW {self._name(view.name)} AS select {columns}"

    def table(self, table: TableSchema) -> str:
        lines = [
            *(self._column(column, table) for column in table.columns),
            *(self._index(index) for index in table.indexes),
            *(self._foreign_key(key, table) for key in table.foreign_keys),
            *(self._check(check) for check in table.checks),
        ]
        body = ",\n  ".join(lines)
        return f"CREATE TABLE {self._name(table.name)} (\n  {body}\n) {self._options(table)}"

    def _name(self, name: str) -> str:
        return quote_name(name, self._quote)

    def _names(self, names: Iterable[str]) -> str:
        return ", ".join(map(self._name, names))

    def _is_spelled_out(self, collation: str) -> bool:
        # The default collation of utf8mb4 can be changed, so MySQL always names it.
        charset = self._charsets.charset_of[collation]
        return charset == "utf8mb4" or self._charsets.default_collation[charset] != collation

    def _column(self, column: ColumnSchema, table: TableSchema) -> str:
        words = [self._name(column.name), column.column_type]
        if column.collation and column.collation != table.collation:
            words.append(f"CHARACTER SET {column.charset} COLLATE {column.collation}")
        elif column.collation and column.collation != self._charsets.default_collation[column.charset or ""]:
            words.append(f"COLLATE {column.collation}")
        if generated := _GENERATED.search(column.extra):
            words.append(f"GENERATED ALWAYS AS ({_unescape(column.generation)}) {generated[1]}")
        if not column.nullable:
            words.append("NOT NULL")
        elif column.data_type == "timestamp":
            words.append("NULL")
        if column.srs_id is not None:
            words.append(f"/*!80003 SRID {column.srs_id} */")
        if not generated and (default := self._default(column)):
            words.append(f"DEFAULT {default}")
        if on_update := _ON_UPDATE.search(column.extra):
            words.append(f"ON UPDATE {on_update[1]}")
        if "auto_increment" in column.extra:
            words.append("AUTO_INCREMENT")
        if "INVISIBLE" in column.extra:
            words.append("/*!80023 INVISIBLE */")
        if column.comment:
            words.append(f"COMMENT {_literal(column.comment)}")
        return " ".join(words)

    def _default(self, column: ColumnSchema) -> str | None:
        default = column.default
        if default is None:
            return "NULL" if column.nullable and not column.data_type.endswith(("text", "blob")) else None
        if "DEFAULT_GENERATED" in column.extra:
            return default if _NOW.fullmatch(default) else f"({_unescape(default)})"
        if column.data_type in ("binary", "varbinary"):
            value = bytes.fromhex(default[2:]) if default.startswith("0x") else default.encode()
            return _bytes_literal(value.ljust(column.max_length or 0, b"\0") if column.data_type == "binary" else value)
        return default if column.data_type == "bit" else _literal(default)

    def _index(self, index: IndexSchema) -> str:
        parts = ",".join(
            self._name(name or "")
            + (f"({length})" if length and index.kind != "SPATIAL" else "")
            + " DESC" * descending
            for name, length, descending in zip(index.columns, index.prefix_lengths, index.descending, strict=True)
        )
        kind = "UNIQUE " if index.unique else f"{index.kind} " if index.kind in ("FULLTEXT", "SPATIAL") else ""
        words = ["PRIMARY KEY" if index.name == "PRIMARY" else f"{kind}KEY {self._name(index.name)}", f"({parts})"]
        if index.comment:
            words.append(f"COMMENT {_literal(index.comment)}")
        if not index.visible:
            words.append("/*!80000 INVISIBLE */")
        return " ".join(words)

    def _foreign_key(self, key: ForeignKeySchema, table: TableSchema) -> str:
        database, name = split_id(key.target, table.database)
        target = self._name(name) if database == table.database else f"{self._name(database)}.{self._name(name)}"
        rules = (("DELETE", key.on_delete), ("UPDATE", key.on_update))
        return (
            f"CONSTRAINT {self._name(key.name)} FOREIGN KEY ({self._names(key.columns)})"
            f" REFERENCES {target} ({self._names(key.target_columns)})"
        ) + "".join(f" ON {event} {rule}" for event, rule in rules if rule != "NO ACTION")

    def _check(self, check: CheckSchema) -> str:
        enforcement = "" if check.enforced else " /*!80016 NOT ENFORCED */"
        return f"CONSTRAINT {self._name(check.name)} CHECK ({_unescape(check.clause)}){enforcement}"

    def _options(self, table: TableSchema) -> str:
        words = [f"ENGINE={table.engine}"]
        if table.collation:
            words.append(f"DEFAULT CHARSET={self._charsets.charset_of[table.collation]}")
            if self._is_spelled_out(table.collation):
                words.append(f"COLLATE={table.collation}")
        if table.comment:
            words.append(f"COMMENT={_literal(table.comment)}")
        return " ".join(words)


def _literal(text: str) -> str:
    return f"'{text.translate(_ESCAPES)}'"


def _bytes_literal(value: bytes) -> str:
    try:
        return _literal(value.decode())
    except UnicodeDecodeError:
        return f"0x{value.hex().upper()}"
