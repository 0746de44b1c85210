"""Whether a server and an account are fit to stand behind the proxy."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pymysql

    Connection = pymysql.Connection[pymysql.cursors.Cursor]

HARMLESS_PRIVILEGES = frozenset({"USAGE", "SELECT", "SHOW VIEW", "SHOW DATABASES"})

_SUPPORTED_VERSION = re.compile(r"(8\.0|8\.4|9\.[0-9]+)\.[0-9]+")
# These speak MySQL's protocol, often under one of its version numbers, but read or plan statements in their own way.
_OTHER_PRODUCTS = (
    "MariaDB", "TiDB", "Vitess", "PlanetScale", "OceanBase", "SingleStore", "MemSQL", "Dolt", "StarRocks", "Doris",
    "ClickHouse", "Databend", "MatrixOne", "Manticore", "ShardingSphere", "Greptime",
)  # fmt: skip
_QUOTED_NAME = re.compile(r"`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\"|'(?:[^']|'')*'")
_ROLE_GRANT = re.compile(rf"GRANT ((?:(?:{_QUOTED_NAME.pattern})[@,]?)+) TO ")
_LISTED_PRIVILEGES = 8


def unfitness(connection: "Connection", databases: Iterable[str]) -> list[str]:
    """What keeps the proxy from using this connection's server or account."""
    problem = unsupported_server(connection.get_server_info(), "")
    problem = problem or unsupported_server(*_column(connection, "SELECT VERSION() UNION ALL SELECT @@version_comment"))
    if problem:
        return [problem]
    excess = excess_privileges(_grants(connection))
    if not excess:
        return []
    listed = ", ".join(excess[:_LISTED_PRIVILEGES]) + (" and more" if len(excess) > _LISTED_PRIVILEGES else "")
    (account,) = _column(connection, "SELECT CURRENT_USER()")
    return [
        f"The account {account} can do more than read: it holds {listed}. Connect as one that can only read:\n"
        "    CREATE USER 'sqlweir'@'%' IDENTIFIED BY RANDOM PASSWORD;"
        + "".join(f"\n    GRANT SELECT, SHOW VIEW ON {_granted_name(name)}.* TO 'sqlweir'@'%';" for name in databases)
    ]


def unsupported_server(version: str, comment: str) -> str | None:
    product = next((name for name in _OTHER_PRODUCTS if name.lower() in f"{version} {comment}".lower()), None)
    if product is None and _SUPPORTED_VERSION.match(version):
        return None
    return f"The server is {product or 'MySQL'} ({version}). sqlweir supports MySQL 8.0, 8.4 and 9."


def excess_privileges(grants: Iterable[str]) -> list[str]:
    """Of the lines of SHOW GRANTS."""
    held: list[str] = []
    for grant in grants:
        words = re.sub(r" \([^)]*\)", "", _QUOTED_NAME.sub("", grant))  # without names, and lists of columns
        if found := re.match(r"GRANT (.+?) ON ", words):
            held += map(str.strip, found[1].split(","))
        held += re.findall(r"(?<=WITH )(?:GRANT|ADMIN) OPTION", words)
    return [privilege for privilege in dict.fromkeys(held) if privilege not in HARMLESS_PRIVILEGES]


def _grants(connection: "Connection") -> list[str]:
    """With those of every role that the account could turn on."""
    _column(connection, "SET SESSION sql_quote_show_create = 1")
    grants = _column(connection, "SHOW GRANTS")
    roles = [found[1] for grant in grants if (found := _ROLE_GRANT.match(grant))]
    return grants + _column(connection, f"SHOW GRANTS FOR CURRENT_USER() USING {','.join(roles)}") if roles else grants


def _column(connection: "Connection", sql: str) -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return [str(row[0]) for row in cursor.fetchall()]


def _granted_name(database: str) -> str:
    return "`" + database.replace("`", "``") + "`"
