"""The sample shop: its data in shop.sql, and its policy in shop.toml."""

import secrets
from importlib.resources import files
from pathlib import Path

from sqlweir_proxy.demo.launcher import HOST, MySQL, free_port, is_free

HTTP_PORT = 6080
DATABASE = "shop"
PASSWORD = "demo"  # It opens only sample data, for reading, on loopback.


def load_shop(mysql: MySQL, database: str = DATABASE) -> None:
    script = files(__package__).joinpath("shop.sql").read_text()
    mysql.run(f"CREATE DATABASE `{database}`; USE `{database}`; {script}")


def shop_policy(database: str = DATABASE) -> str:
    """The tables, roles and users of a configuration file. The users' password is in the file `user.secret`."""
    return files(__package__).joinpath("shop.toml").read_text().replace(f'"{DATABASE}.', f'"{database}.')


def write_config(mysql: MySQL, port: int) -> Path:
    """A whole configuration, with a read-only account. It lies in the server's folder, and goes when that does."""
    secret = secrets.token_hex(16)
    mysql.run(f"CREATE USER reader IDENTIFIED BY '{secret}'; GRANT SELECT ON {DATABASE}.* TO reader")
    (mysql.folder / "reader.secret").write_text(secret)
    (mysql.folder / "user.secret").write_text(PASSWORD)
    path = mysql.folder / "sqlweir.toml"
    path.write_text(f"""\
[server]
listen = "{HOST}:{port}"
http = "{HOST}:{HTTP_PORT if is_free(HTTP_PORT) else free_port()}"

[sources.main]
url = "mysql://reader@{mysql.host}:{mysql.port}"
password_file = "reader.secret"

{shop_policy()}""")
    return path
