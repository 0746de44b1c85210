"""Three databases with the same visible rows: two that differ in what is hidden, and an oracle that hides nothing.

Every table has the same columns and another shape of ownership, so that any query can be tried on each.
"""

import json
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

from pymysql.converters import escape_item

from sqlweir_policy.principal import Principal
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import load, rows

COLUMNS = {
    "id": "INT NOT NULL",
    "ref": "INT",
    "k": "INT",
    "amount": "DECIMAL(8,2)",
    "tag": "VARCHAR(30)",
    "day": "DATETIME",
    "doc": "JSON",
}
VISIBLE_ROWS = 40
# What sets apart the one hidden row that only the second world has.
HIDDEN_ID, HIDDEN_K, HIDDEN_TAG = 900, 7, "mark/hidden"
SUBJECT = "caller"

_UUIDS = [str(uuid.UUID(int=(0xABCDEF << 100) + 0xFACE * n)) for n in (1, 2, 3)]


@dataclass(frozen=True)
class Layout:
    name: str
    tenant_type: str
    own: tuple  # the caller's tenants; () for a caller who sees them all
    foreign: object
    keys: str
    tenant_keys: str = ""
    tenant_format: str | None = None

    def stored(self, tenant):
        if tenant is None or "BINARY" not in self.tenant_type:
            return escape_item(tenant, "utf8")
        return f"UUID_TO_BIN('{tenant}', {int(self.tenant_format == 'uuid-swapped')})"


_SECONDARY = "PRIMARY KEY (id), KEY (tag), KEY (k), KEY (ref), KEY (day)"
_COMPOSITE = "PRIMARY KEY (id), KEY (tag, k, ref), KEY (k, tag), KEY (ref, tag)"
LAYOUTS = [
    Layout("integer", "INT", (1,), 2, "PRIMARY KEY (id)"),
    Layout("folding", "VARCHAR(20)", ("acme",), "ÁCME", _SECONDARY),
    Layout("padding", "VARCHAR(20) COLLATE utf8mb3_bin", ("acme",), "acme ", _COMPOSITE, ", KEY (tenant, k)"),
    Layout("several", "BIGINT", (1, 3), 2, _SECONDARY, ", KEY (tenant)"),
    Layout("uuid", "BINARY(16)", (_UUIDS[0].upper(),), _UUIDS[1], _COMPOSITE, tenant_format="uuid-swapped"),
    Layout("everyone", "VARCHAR(20) COLLATE latin1_swedish_ci", (), None, _SECONDARY),
]

WITH_TENANT = ("direct", "sibling", "defaults", "ruled")
TABLES = (*WITH_TENANT, "common", "child", "grandchild", "poly", "member", "ruled_child", "lens")
SCOPED = tuple(table for table in TABLES if table != "common")


def policy(database, layout):
    def via(parent, **more):
        return {"tenant_via": {"column": "ref", "references": f"{database}.{parent}.id", **more}}

    by_column = {"tenant": "tenant"} | ({"tenant_format": layout.tenant_format} if layout.tenant_format else {})
    owners = {
        "direct": by_column,
        "sibling": by_column,
        "lens": by_column,
        "defaults": by_column | {"null_tenant": "shared"},
        "ruled": by_column | {"rows": "kind <> 'deleted'"},
        "common": {"shared": True},
        "child": via("direct"),
        "grandchild": via("child"),
        "poly": via("direct", when="kind = 'direct'"),
        "ruled_child": via("ruled"),
        "member": {"tenant_referenced_by": [f"{database}.sibling.ref", f"{database}.child.ref"]},
    }
    grants = {f"{database}.{table}": {"public": list(COLUMNS)} for table in owners}
    grants[f"{database}.ruled"]["rows"] = "secret = :subject"
    role = {"joins": "any", "all_tenants": not layout.own, "tables": grants, "budget": {"max_joins": 30}}
    return {"tables": {f"{database}.{table}": owner for table, owner in owners.items()}, "roles": {"reader": role}}


def _visible(number, salt):
    def unless_null(period, value):
        return None if (number + salt) % period == 0 else value

    return {
        "id": number,
        "ref": 1 + (number + salt) % VISIBLE_ROWS,
        "k": unless_null(11, 10 + (number * 3 + salt) % 9),
        "amount": unless_null(7, (number * 137 + salt * 31) % 2000 / 4 - 50),
        "tag": unless_null(13, f"{('alpha', 'beta', 'main', 'süd')[(number + salt) % 4]}{number % 5}"),
        "day": unless_null(9, f"2025-{1 + number % 12:02}-{1 + number * 5 % 28:02} {number % 24:02}:30:00"),
        "doc": unless_null(6, json.dumps({"n": number % 4, "list": [number, salt]})),
    }


def _hidden(world):
    """Both worlds hide as many rows, so that their statistics stay alike."""
    alike = [_visible(number, 0) | {"id": number, "ref": number, "k": 30, "tag": "zeta"} for number in range(500, 512)]
    if world == "b":
        return [*alike, alike[0] | {"id": HIDDEN_ID, "ref": HIDDEN_ID, "k": HIDDEN_K, "tag": HIDDEN_TAG}]
    return [*alike, alike[0] | {"id": 800, "ref": 800}]


def _rows(table, layout, world):
    """Each row with the values of its hidden columns: tenant, kind and secret."""
    own = layout.own or ("one", "two")
    for number in range(1, VISIBLE_ROWS + 1):
        tenant = None if table == "defaults" and number % 3 == 0 else own[number % len(own)]
        secret = SUBJECT if table == "ruled" else world
        yield _visible(number, TABLES.index(table)), (tenant, "direct", secret)
    if table == "common" or (table == "defaults" and not layout.own):
        return
    for row in _hidden(world):
        if table == "ruled":  # hidden by the role's rule, by the table's, and by the tenant, in turn
            hiding = [
                (own[0], "direct", SUBJECT.upper()),
                (own[0], "deleted", SUBJECT),
                (layout.foreign, "direct", SUBJECT),
            ]
            yield row, hiding[row["ref"] % 100 % 3]
        elif table == "poly":  # its reference would be visible, were it of that kind
            yield row | {"ref": 1}, (None, "other", world)
        else:
            yield row, (layout.foreign, "direct", world)


def _table(table, layout, world):
    columns = [f"{name} {kind}" for name, kind in COLUMNS.items()]
    values = []
    for row, (tenant, kind, secret) in _rows(table, layout, world):
        cells = [escape_item(value, "utf8") for value in row.values()]
        if world != "oracle":
            values.append([*cells, f"'{kind}'", f"'{secret}'", *[layout.stored(tenant)] * (table in WITH_TENANT)])
        elif row["id"] <= VISIBLE_ROWS:
            values.append(cells)
    keys = layout.keys
    if world != "oracle":
        columns += [
            "kind VARCHAR(10)",
            "secret VARCHAR(10)",
            *[f"tenant {layout.tenant_type}"] * (table in WITH_TENANT),
        ]
        keys += layout.tenant_keys * (table in WITH_TENANT)
    inserted = ", ".join(f"({', '.join(cells)})" for cells in values)
    return f"CREATE TABLE {table} ({', '.join(columns)}, {keys}) STATS_AUTO_RECALC = 0; INSERT INTO {table} VALUES {inserted}; ANALYZE TABLE {table};"


def create(mysql, layout, world):
    database = f"worlds_{layout.name}_{world}"
    script = "".join(_table(table, layout, world) for table in TABLES if table != "lens")
    # A view, with one column that fails on the hidden row.
    computed = f"amount * IF(EXP(1000 * (tag <=> '{HIDDEN_TAG}')) > 0, 1, 0) AS amount"
    columns = f"id, ref, k, {computed}, tag, day, doc" + ", tenant" * (world != "oracle")
    load(mysql, f"{script} CREATE VIEW lens AS SELECT {columns} FROM direct", database)
    return database


def guarded(mysql, connection, layout, world):
    database = create(mysql, layout, world)
    reviewer = reviewer_for(connection, policy(database, layout), database)
    return Guarded(connection, reviewer, Principal(SUBJECT, "reader", layout.own), database)


@contextmanager
def only_counted(mysql, world):
    """Within this, a world's hidden rows shape its statistics as before, but nothing can read them.

    They are uncommitted. MySQL would still test a pushed-down condition on their index entries, so it pushes none.
    """
    stored = [table for table in TABLES if table != "lens"]
    with mysql.connect(database=world.session.settings.database) as writer:
        for table in stored:
            rows(writer, f"CREATE TEMPORARY TABLE kept_{table} AS SELECT * FROM {table} WHERE id > {VISIBLE_ROWS}")
            rows(writer, f"DELETE FROM {table} WHERE id > {VISIBLE_ROWS}")
        rows(writer, "BEGIN")
        for table in stored:
            rows(writer, f"INSERT INTO {table} SELECT * FROM kept_{table}")
        rows(world.connection, "SET optimizer_switch = 'index_condition_pushdown=off'")
        try:
            yield
        finally:
            rows(writer, "COMMIT")
            rows(world.connection, "SET optimizer_switch = 'index_condition_pushdown=default'")
