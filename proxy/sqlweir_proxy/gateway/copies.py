"""Holds a tenant's copy of a database against its model, before a statement that was reviewed on the model reads it.

There may be thousands of copies, so each is read when it is first used, and again only when its checksum has changed.
"""

import math
from collections.abc import Mapping
from time import monotonic

import pymysql
import trio
from cachetools import LRUCache
from msgspec import Struct, field

from sqlweir_policy.catalog.places import Place, difference
from sqlweir_policy.catalog.schema import TableSchema
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.checked import Shape
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_proxy.logs import log
from sqlweir_proxy.settings import SettingError, Source
from sqlweir_proxy.upstream.connection import Connection
from sqlweir_proxy.upstream.introspect import read_tables
from sqlweir_proxy.upstream.marks import Mark, read_mark
from sqlweir_proxy.upstream.pool import unreachable

_REMEMBERED = 20_000
_READERS = 4


class _Copy(Struct):
    mark: Mark = ()
    checked_at: float = -math.inf
    unfit: Mapping[str, str] = {}
    turn: trio.Lock = field(default_factory=trio.Lock)


class Copies:
    """For one catalog."""

    def __init__(self, catalog: Catalog, trusted_seconds: float) -> None:
        self._catalog = catalog
        self._trusted_seconds = trusted_seconds
        self._copies: LRUCache[tuple[str, Place], _Copy] = LRUCache(_REMEMBERED)
        self._readers = trio.CapacityLimiter(_READERS)

    async def check(self, shape: Shape, source: Source, connection: Connection) -> None:
        for table_id, database in shape.copies:
            model, place = self._catalog.tables[table_id].schema.database, Place(source.name, database)
            copy = self._copies.get((model, place)) or self._copies.setdefault((model, place), _Copy())
            if monotonic() - copy.checked_at > self._trusted_seconds:
                async with copy.turn:
                    await self._refresh(copy, model, source, database, connection)
            if table_id in copy.unfit:
                raise Refusal(
                    Reason.UNAVAILABLE, "Your tenant's tables are not as the policy has them. Tell the operator."
                )

    async def _refresh(self, copy: _Copy, model: str, source: Source, database: str, connection: Connection) -> None:
        if (now := monotonic()) - copy.checked_at <= self._trusted_seconds:
            return
        if (mark := await read_mark(connection, [database])) != copy.mark:
            tables = await trio.to_thread.run_sync(
                _read, source, database, abandon_on_cancel=True, limiter=self._readers
            )
            copy.mark, copy.unfit = mark, unfit_tables(self._catalog, model, database, tables)
            if copy.unfit:
                table_id, problem = next(iter(copy.unfit.items()))  # one is enough to lead the operator there
                log.warning("not serving %s from %s on %s: %s", table_id, database, source.name, problem)
        copy.checked_at = now


def unfit_tables(catalog: Catalog, model: str, database: str, found: Mapping[str, TableSchema]) -> dict[str, str]:
    """The tables of `model` that cannot be read in its copy `database`, each with the reason."""
    copies = {table.name: table for table in found.values() if table.database.lower() == database.lower()}
    models = (table.schema for table in catalog.tables.values() if table.schema.database == model)
    return {table.id: problem for table in models if (problem := difference(table, copies.get(table.name)))}


def _read(source: Source, database: str) -> Mapping[str, TableSchema]:
    try:
        with source.connect() as connection:
            return read_tables(connection, [database])
    except (SettingError, pymysql.MySQLError):
        raise unreachable() from None
