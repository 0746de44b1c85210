"""Fill a MySQL, and ask it or the proxy."""

import secrets
import time
from dataclasses import dataclass

import pymysql


@dataclass(frozen=True)
class Answer:
    labels: tuple
    types: tuple  # the protocol's column type codes
    rows: list


@dataclass(frozen=True)
class Failure:
    code: int
    message: str

    @property
    def reason(self):
        """The `column_use` of "[column_use] ...", or None for an error that is not a refusal."""
        return self.message[1:].partition("]")[0] if self.message.startswith("[") else None


@dataclass(frozen=True)
class Reader:
    """An account that may only read."""

    user: str
    password: str
    host: str
    port: int

    @property
    def url(self):
        return f"mysql://{self.user}@{self.host}:{self.port}"

    def connect(self, **options):
        login = {"host": self.host, "port": self.port, "user": self.user, "password": self.password}
        return pymysql.connect(**login | {"autocommit": True} | options)


def ask(connection, sql, parameters=None):
    """The Answer to a statement, or its Failure."""
    try:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            columns = cursor.description or ()
            return Answer(tuple(c[0] for c in columns), tuple(c[1] for c in columns), list(cursor.fetchall()))
    except pymysql.MySQLError as error:
        return Failure(*error.args[:2])


def rows(connection, sql, parameters=None):
    """The rows of a statement that must succeed."""
    answer = ask(connection, sql, parameters)
    assert isinstance(answer, Answer), f"{sql}: {answer}"
    return answer.rows


def load(mysql, script, database=None):
    """Run several statements as root. With `database`, run them in a new database of that name."""
    if database:
        script = f"DROP DATABASE IF EXISTS `{database}`; CREATE DATABASE `{database}`; USE `{database}`; {script}"
    mysql.run(script)


def create_reader(mysql, *databases):
    """A new account with SELECT and SHOW VIEW on these databases."""
    reader = Reader(f"reader_{secrets.token_hex(4)}", secrets.token_hex(16), mysql.host, mysql.port)
    grants = "".join(f"GRANT SELECT, SHOW VIEW ON `{database}`.* TO {reader.user};" for database in databases)
    load(mysql, f"CREATE USER {reader.user} IDENTIFIED BY '{reader.password}'; {grants}")
    return reader


def wait_for(condition, seconds=60):
    """The first true value of `condition()`. The bound is generous because the machine may be loaded."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value
