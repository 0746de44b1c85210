"""A catalog of any size, whose tables no database holds. Each table references an earlier one."""

import random

from msgspec.structs import replace

from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.catalog.schema import ColumnSchema, ForeignKeySchema, IndexSchema, TableSchema
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_proxy.upstream.introspect import read_schema
from tests.proof.guarded import session_for

AREAS = "sales stock staff fleet legal media trade audit field store".split()
THINGS = """order invoice parcel ticket vendor budget permit lease claim shift route batch asset coupon review survey
    meeting license payout booking""".split()
NAMES = [f"{area}_{thing}s" for area in AREAS for thing in THINGS]
TYPES = (("int", None), ("varchar", "utf8mb4_0900_ai_ci"), ("datetime", None))


def large_catalog(connection, count=200, width=12):
    """Returns it with a caller's session."""
    chance = random.Random(0)
    tables = [_table(name, chance.choice(NAMES[:index] or [None]), width) for index, name in enumerate(NAMES[:count])]
    grants = {}
    for table in tables:
        *public, tested, summed = (column.name for column in table.columns)
        grants[table.id] = {"public": public, "condition_only": [tested], "aggregate_only": [summed]}
    document = {"tenancy": "none", "tables": {name: {} for name in grants}, "roles": {"all": {"tables": grants}}}
    catalog = build_catalog(
        document, replace(read_schema(connection, ["big"]), tables={each.id: each for each in tables})
    )
    return catalog, session_for(Reviewer(catalog), Principal("u", "all"), "big")


def _table(name, parent, width):
    columns = [ColumnSchema("id", "int", "int", nullable=False), ColumnSchema("parent_id", "int", "int")]
    for number in range(width - 2, 0, -1):
        kind, collation = TYPES[(number - 1) % 3]
        charset = collation and "utf8mb4"
        columns.append(ColumnSchema(f"{name[:-1]}_{number}", kind, kind, charset=charset, collation=collation))
    references = (ForeignKeySchema("up", ("parent_id",), f"big.{parent}", ("id",)),) if parent else ()
    return TableSchema("big", name, tuple(columns), (IndexSchema("PRIMARY", ("id",), True),), references)
