"""The sample shop: its data in shop.sql, and its policy in shop.toml."""

from importlib.resources import files

from sqlweir_proxy.demo.launcher import MySQL

DATABASE = "shop"


def load_shop(mysql: MySQL, database: str = DATABASE) -> None:
    script = files(__package__).joinpath("shop.sql").read_text()
    mysql.run(f"CREATE DATABASE `{database}`; USE `{database}`; {script}")


def shop_policy(database: str = DATABASE) -> str:
    """The tables, roles and users of a configuration file. The users' password is in the file `user.secret`."""
    return files(__package__).joinpath("shop.toml").read_text().replace(f'"{DATABASE}.', f'"{database}.')
