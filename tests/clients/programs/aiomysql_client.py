import asyncio
import ssl
from os import environ

import aiomysql


async def visit():
    login = {key: environ[f"DB_{key.upper()}"] for key in ("host", "user", "password")}
    tls = ssl.create_default_context(cafile=environ["DB_CA"]) if "DB_CA" in environ else None
    pool = aiomysql.create_pool(**login, ssl=tls, port=int(environ["DB_PORT"]), db=environ["DB_DATABASE"])
    async with pool as connections, connections.acquire() as connection, connection.cursor() as cursor:
        await cursor.execute("SHOW TABLES")
        print("tables", *(name for (name,) in await cursor.fetchall()), sep="\t")

        await cursor.execute(environ["QUERY"].replace("?", "%s"), (environ["TEXT"], 1, 7))
        for row in await cursor.fetchall():
            print("row", *row, sep="\t")

        try:
            await cursor.execute(environ["REFUSED"])
        except aiomysql.ProgrammingError as error:
            print("refusal", *error.args, sep="\t")

        # This leaves columns out, with a notice, which aiomysql fetches with SHOW WARNINGS.
        await cursor.execute("SELECT * FROM customers LIMIT 1")

        await cursor.execute(environ["COUNT"])
        print("count", *await cursor.fetchone(), sep="\t")

        await cursor.execute(environ["TLS_STATUS"])
        print("tls", (await cursor.fetchone())[1], sep="\t")


asyncio.run(visit())
