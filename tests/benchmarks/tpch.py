"""TPC-H's tables for 20 tenants, in three layouts, and statements with the tenant conditions written in."""

import subprocess
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from sqlweir_proxy.demo.install import cached
from tests.clients.installs import environment_with
from tests.support.database import load, rows
from tests.support.shop import UNHURRIED

TENANTS = 20
SCALE = "0.01"  # for each tenant: 15,000 orders of 60,175 items
MONEY = "DECIMAL(15,2)"
COLUMNS = {
    "region": "r_regionkey BIGINT, r_name CHAR(25), r_comment VARCHAR(152)",
    "nation": "n_nationkey BIGINT, n_name CHAR(25), n_regionkey BIGINT, n_comment VARCHAR(152)",
    "supplier": f"s_suppkey BIGINT, s_name CHAR(25), s_address VARCHAR(40), s_nationkey BIGINT, s_phone CHAR(15), s_acctbal {MONEY}, s_comment VARCHAR(101)",
    "customer": f"c_custkey BIGINT, c_name VARCHAR(25), c_address VARCHAR(40), c_nationkey BIGINT, c_phone CHAR(15), c_acctbal {MONEY}, c_mktsegment CHAR(10), c_comment VARCHAR(117)",
    "part": f"p_partkey BIGINT, p_name VARCHAR(55), p_mfgr CHAR(25), p_brand CHAR(10), p_type VARCHAR(25), p_size BIGINT, p_container CHAR(10), p_retailprice {MONEY}, p_comment VARCHAR(23)",
    "partsupp": f"ps_partkey BIGINT, ps_suppkey BIGINT, ps_availqty BIGINT, ps_supplycost {MONEY}, ps_comment VARCHAR(199)",
    "orders": f"o_orderkey BIGINT, o_custkey BIGINT, o_orderstatus CHAR(1), o_totalprice {MONEY}, o_orderdate DATE, o_orderpriority CHAR(15), o_clerk CHAR(15), o_shippriority BIGINT, o_comment VARCHAR(79)",
    "lineitem": f"l_orderkey BIGINT, l_partkey BIGINT, l_suppkey BIGINT, l_linenumber BIGINT, l_quantity {MONEY}, l_extendedprice {MONEY}, l_discount {MONEY}, l_tax {MONEY}, l_returnflag CHAR(1), l_linestatus CHAR(1), l_shipdate DATE, l_commitdate DATE, l_receiptdate DATE, l_shipinstruct CHAR(25), l_shipmode CHAR(10), l_comment VARCHAR(44)",
}
KEYS = {  # the primary one first
    "region": ["r_regionkey"],
    "nation": ["n_nationkey", "n_regionkey"],
    "supplier": ["s_suppkey", "s_nationkey"],
    "customer": ["c_custkey", "c_nationkey", "c_name"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey, ps_suppkey", "ps_suppkey"],
    "orders": ["o_orderkey", "o_custkey", "o_orderdate"],
    "lineitem": ["l_orderkey, l_linenumber", "l_partkey, l_suppkey"],
}
SHARED = ("region", "nation")
PARENTS = {"lineitem": ("l_orderkey", "orders", "o_orderkey"), "partsupp": ("ps_partkey", "part", "p_partkey")}
OWN_IDS = ("suppkey", "custkey", "partkey", "orderkey")


@dataclass(frozen=True)
class Layout:
    """Without `via` every key starts with the tenant. With it ids are global, and the child tables have no tenant."""

    name: str
    title: str
    tenant_type: str
    via: bool = False

    @property
    def database(self):
        return f"tpch_{self.name}"

    def tenant(self, number):
        return number if self.tenant_type == "INT" else f"tenant-{number:02}"

    def first_id(self, number):
        return number * 100_000 if self.via else 0

    def parent(self, table):
        return PARENTS.get(table) if self.via else None


LAYOUTS = (
    Layout("integer", "integer tenant", "INT"),
    Layout("string", "string tenant", "VARCHAR(20)"),
    Layout("via", "`tenant_via`", "INT", via=True),
)


def names(table):
    return [column.split()[0] for column in COLUMNS[table].split(", ")]


def config(layout, number):
    def owner(table):
        if parent := layout.parent(table):
            return {"tenant_via": {"column": parent[0], "references": f"{layout.database}.{parent[1]}.{parent[2]}"}}
        return {"shared": True} if table in SHARED else {"tenant": "tenant"}

    # Whether a statement is admitted is another matter than its plan.
    budget = UNHURRIED | {"max_examined_rows": 10**15, "max_scan_rows": 10**15, "max_rows": 10**6}
    grants = {f"{layout.database}.{table}": {"public": names(table)} for table in COLUMNS}
    return {
        "tables": {f"{layout.database}.{table}": owner(table) for table in COLUMNS},
        "roles": {"analyst": {"joins": "any", "tables": grants, "budget": budget}},
        "users": {"ana": {"role": "analyst", "tenant": layout.tenant(number)}},
    }


def create(stage, layout):
    stage.load("tpch", lambda: _load_one_tenant(stage.mysql))
    script = "".join(_table(layout, table) for table in COLUMNS)
    stage.load(layout.database, lambda: load(stage.mysql, script, layout.database))


def _load_one_tenant(mysql):
    def generate(folder):
        generator = environment_with("tpchgen-cli==4.0.0") / "tpchgen-cli"
        subprocess.run([generator, "--quiet", "--scale-factor", SCALE, "--output-dir", folder], check=True)

    folder = cached(f"tpch-{SCALE}", generate)
    load(mysql, "".join(f"CREATE TABLE {table} ({COLUMNS[table]});" for table in COLUMNS), "tpch_one")
    with mysql.connect(database="tpch_one", local_infile=True) as root:
        for table in COLUMNS:
            ends = r"FIELDS TERMINATED BY '|' LINES TERMINATED BY '|\n'"
            rows(root, f"LOAD DATA LOCAL INFILE %s INTO TABLE {table} {ends}", [str(folder / f"{table}.tbl")])


def _table(layout, table):
    has_tenant = table not in SHARED and not layout.parent(table)
    columns = [*COLUMNS[table].split(", "), *[f"tenant {layout.tenant_type}"] * has_tenant]
    primary, *others = KEYS[table]
    if has_tenant and layout.via:
        others = ["tenant", *(key if key.endswith(OWN_IDS) else f"tenant, {key}" for key in others)]
    elif has_tenant:
        primary, *others = (f"tenant, {key}" for key in KEYS[table])

    script = f"CREATE TABLE {table} ({', '.join(f'{column} NOT NULL' for column in columns)}, PRIMARY KEY ({primary})) STATS_SAMPLE_PAGES = 200, STATS_AUTO_RECALC = 0;"
    for number in range(1, 2 if table in SHARED else TENANTS + 1):
        values = [f"{name} + {layout.first_id(number)}" if name.endswith(OWN_IDS) else name for name in names(table)]
        values += [repr(layout.tenant(number))] * has_tenant
        script += f"INSERT INTO {table} SELECT {', '.join(values)} FROM tpch_one.{table};"
    if others:
        script += f"ALTER TABLE {table} {', '.join(f'ADD KEY ({key})' for key in others)};"
    return f"{script} ANALYZE TABLE {table};"


def written_in(sql, layout, number):
    """As a careful person would scope it: a child table that is already joined to its parent gets no condition."""
    query = sqlglot.parse_one(sql, "mysql")
    tenant = repr(layout.tenant(number))
    edits = []
    for select in query.find_all(exp.Select):
        for table in select.find_all(exp.Table):
            if table.parent_select is not select or table.name not in COLUMNS or table.name in SHARED:
                continue
            alias = table.alias_or_name
            if not (parent := layout.parent(table.name)):
                edits.append((table, f"{alias}.tenant = {tenant}"))
            elif not _joins(select, alias, parent[0], parent[2]):
                owners = f"SELECT owner.{parent[2]} FROM {parent[1]} owner WHERE owner.tenant = {tenant}"
                edits.append((table, f"{alias}.{parent[0]} IN ({owners})"))
    for table, condition in edits:
        outer = table.find_ancestor(exp.Join, exp.Select)
        while isinstance(outer, exp.Join) and not outer.side:  # the table may be in parentheses, among inner joins
            outer = outer.find_ancestor(exp.Join, exp.Select)
        if isinstance(outer, exp.Join) and outer.side == "LEFT":
            outer.on(condition, dialect="mysql", copy=False)
        else:
            table.parent_select.where(condition, dialect="mysql", copy=False)
    return query.sql("mysql")


def _joins(select, alias, column, key):
    return any(
        equality.parent_select is select
        and child.name == column
        and child.text("table") in ("", alias)
        and parent.name == key
        for equality in select.find_all(exp.EQ)
        for child, parent in [(equality.left, equality.right), (equality.right, equality.left)]
    )
