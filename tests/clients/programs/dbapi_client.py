"""Usage: dbapi_client.py MODULE [JSON of connect options] [JSON of cursor options]"""

import importlib
import json
import sys
from os import environ


def visit(module, connect_options="{}", cursor_options="{}"):
    driver = importlib.import_module(module)
    login = {key: environ[f"DB_{key.upper()}"] for key in ("host", "user", "password", "database")}
    connection = driver.connect(**login, port=int(environ["DB_PORT"]), **json.loads(connect_options))
    cursor = connection.cursor(**json.loads(cursor_options))

    cursor.execute("SHOW TABLES")
    print("tables", *(name for (name,) in cursor.fetchall()), sep="\t")

    cursor.execute(environ["QUERY"].replace("?", "%s"), (environ["TEXT"], 1, 7))
    for row in cursor.fetchall():
        print("row", *row, sep="\t")

    try:
        cursor.execute(environ["REFUSED"])
    except driver.ProgrammingError as error:
        print("refusal", *error.args[:2], sep="\t")

    connection.rollback()
    cursor.execute(environ["COUNT"])
    print("count", *cursor.fetchall()[0], sep="\t")

    cursor.execute(environ["TLS_STATUS"])
    print("tls", cursor.fetchall()[0][1], sep="\t")
    connection.close()


visit(*sys.argv[1:])
