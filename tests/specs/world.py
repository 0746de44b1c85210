"""Sales of two tenants, held both in MySQL and in Python: with fan-out, NULLs, equal ids, and times at zone edges."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from tests.support.database import load
from tests.support.shop import UNHURRIED

DATABASE = "specs"
TENANTS = ("acme", "globex")
BERLIN = ZoneInfo("Europe/Berlin")
# In 2018 Sao Paulo skipped a midnight, Havana showed one twice, and Lord Howe moved by half an hour.
ZONES = ("America/New_York", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe", "Europe/Berlin", "+05:45")
EDGES = [
    datetime(2018, month, day, tzinfo=UTC)
    for month, day in [(1, 1), (2, 18), (3, 11), (3, 25), (4, 1), (7, 1), (10, 1), (10, 7), (10, 28), (11, 4), (12, 31)]
]
TIMES = {"at_utc": "+00:00", "at_berlin": "Europe/Berlin", "at_stamp": None, "on_day": None}
AWKWARD = ["o'neil", "50%_off!", "back\\slash", "x' OR '1'='1", "東京"]

SCHEMA = """
CREATE TABLE regions (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL);
CREATE TABLE rates (currency CHAR(3), day DATE, usd DECIMAL(12, 6) NOT NULL, PRIMARY KEY (currency, day));
CREATE TABLE products (id INT PRIMARY KEY, category VARCHAR(20));
CREATE TABLE customers (
  tenant_id VARCHAR(20), id INT, tier ENUM('gold', 'o''dd', 'plain'), region_id INT, mentor_id INT, phone VARCHAR(20),
  salary DECIMAL(10, 2), secret VARCHAR(20), PRIMARY KEY (tenant_id, id),
  FOREIGN KEY (region_id) REFERENCES regions (id), FOREIGN KEY (tenant_id, mentor_id) REFERENCES customers (tenant_id, id));
CREATE TABLE sales (
  tenant_id VARCHAR(20), id INT, customer_id INT, status VARCHAR(10), channel VARCHAR(20), rush TINYINT(1), is_test INT NOT NULL,
  currency CHAR(3), amount DECIMAL(10, 2), weight DECIMAL(6, 2), at_utc DATETIME(3), at_berlin DATETIME, at_stamp TIMESTAMP NULL,
  on_day DATE, PRIMARY KEY (tenant_id, id), KEY by_utc (tenant_id, at_utc), KEY by_berlin (tenant_id, at_berlin),
  KEY by_stamp (tenant_id, at_stamp), KEY by_day (tenant_id, on_day),
  FOREIGN KEY (tenant_id, customer_id) REFERENCES customers (tenant_id, id));
CREATE TABLE items (
  tenant_id VARCHAR(20), id INT, sale_id INT NOT NULL, product_id INT, quantity INT, PRIMARY KEY (tenant_id, id),
  FOREIGN KEY (tenant_id, sale_id) REFERENCES sales (tenant_id, id), FOREIGN KEY (product_id) REFERENCES products (id));
CREATE TABLE tags (
  tenant_id VARCHAR(20), id INT, customer_id INT NOT NULL, tag VARCHAR(10), PRIMARY KEY (tenant_id, id),
  FOREIGN KEY (tenant_id, customer_id) REFERENCES customers (tenant_id, id));
"""


def _rows():
    chance = random.Random(7)
    pick = chance.choice

    def money(most):
        return None if chance.random() < 0.1 else Decimal(chance.randrange(-most // 10, most)).scaleb(-2)

    days = [date(2017, 12, 20) + timedelta(n) for n in range(400)]
    tables = {
        "regions": [{"id": n, "name": name} for n, name in enumerate(["east", "north", "west"])],
        "rates": [
            {"currency": currency, "day": day, "usd": Decimal(chance.randrange(5_000, 1_500_000)).scaleb(-6)}
            for currency in ("EUR", "JPY")
            for day in days
            if (currency, day) != ("JPY", date(2018, 7, 1))
        ],
        "products": [{"id": n, "category": pick(["books", "games", "tools", None])} for n in range(8)],
        **{name: [] for name in ("customers", "sales", "items", "tags")},
    }

    def add(table, tenant, **values):
        number = sum(row["tenant_id"] == tenant for row in tables[table])
        tables[table].append({"tenant_id": tenant, "id": number, **values})

    for tenant in TENANTS:
        for n in range(20):
            tier, region, mentor = pick(["gold", "o'dd", "plain", None]), pick([0, 1, 2, None]), pick([None, *range(n)])
            private = {"phone": f"p-{n}", "salary": Decimal(1000 + chance.randrange(999)), "secret": "hush"}
            add("customers", tenant, tier=tier, region_id=region, mentor_id=mentor, **private)
            for _ in range(pick([0, 1, 3])):
                add("tags", tenant, customer_id=n, tag=pick(["new", "vip", None]))
        for n in range(500):
            # On a quarter of an hour, where every zone's days and changes begin, or a moment to either side.
            moment = pick(EDGES) + timedelta(minutes=15 * chance.randrange(-60, 130), milliseconds=pick([0, 0, -1, 1]))
            second = moment.replace(microsecond=0)
            times = [each.replace(tzinfo=None, fold=0) for each in (moment, second.astimezone(BERLIN), second)]
            add(
                "sales",
                tenant,
                customer_id=pick([None, *range(18)]),
                status=pick(["paid", "paid", "void", None]),
                channel=pick(["web", "web", "shop", None, *AWKWARD]),
                rush=pick([0, 1, 2, None]),
                is_test=int(chance.random() < 0.05),
                currency=pick(["USD", "EUR", "JPY"]),
                amount=money(50_000),
                weight=money(900),
                **dict(zip(TIMES, [None] * 4 if n % 100 == 99 else [*times, moment.date()], strict=True)),
            )
            for _ in range(pick([0, 1, 2, 4])):
                add("items", tenant, sale_id=n, product_id=pick([None, *range(8)]), quantity=pick([1, 2, 3, None]))
    return tables


ROWS = _rows()


def fill(mysql):
    load(mysql, SCHEMA, DATABASE)
    with mysql.connect(database=DATABASE, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("SET time_zone = '+00:00'")
        for table, rows in ROWS.items():
            places = ", ".join(f"%({name})s" for name in rows[0])
            cursor.executemany(f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES ({places})", rows)
            cursor.execute(f"ANALYZE TABLE {table}")


def metric(aggregate, column=None, **more):
    return {
        "description": f"The {aggregate}.",
        "aggregate": aggregate,
        **({"column": column} if column else {}),
        **more,
    }


def converted(aggregate, on, rounding, **more):
    rates = {"rates": "specs.rates", "from_column": "currency", "date_column": "day", "rate_column": "usd"}
    return metric(
        aggregate, "amount", convert={"to": "USD", **rates, "on": on, "round": rounding, "decimals": 2}, **more
    )


def sales_dataset(time="at_utc", zone="America/New_York"):
    paid = "status = 'paid'"
    return {
        "table": "specs.sales",
        "roles": ["analyst", "agent", "staff"],
        "where": "is_test = 0 OR is_test = 7 -- neither this nor the OR may swallow what follows",
        "time": time,
        **({"stored_timezone": TIMES[time]} if TIMES[time] else {}),
        "business_timezone": zone,
        "week_start": "sunday" if zone == "America/Havana" else "monday",
        "dimensions": {
            **{name: {} for name in ("status", "channel", "rush", "currency", "weight")},
            "tier": {"column": "specs.customers.tier"},
            "region": {"column": "specs.regions.name"},
            "mentor_tier": {"column": "specs.customers.tier", "via": ["customer_id", "specs.customers.mentor_id"]},
            "tag": {"column": "specs.tags.tag"},
            "category": {"column": "specs.products.category"},
            "quantity": {"column": "specs.items.quantity"},
        },
        "metrics": {
            "sales": metric("count", unit="sales"),
            "paid_sales": metric("count", where=paid),
            "priced": metric("count", "amount"),
            "buyers": metric("count_distinct", "customer_id", where=paid),
            "revenue": metric("sum", "amount", where=paid, version=3, caveats=["Before fees."]),
            "euros": metric("sum", "amount", where=f"currency = 'EUR' AND {paid}"),
            "mean_weight": metric("avg", "weight", where="status <> 'void' OR rush", decimals=3),
            "paid_share": metric("ratio", numerator="paid_sales", denominator="sales"),
            "web_basket": metric(
                "ratio", numerator="revenue", denominator="buyers", where="channel = 'web'", decimals=2
            ),
            "usd": converted("sum", "row_date", "row", where=paid),
            "usd_at_end": converted("sum", "range_end", "total"),
            "mean_usd": converted("avg", "2018-06-30", "total"),
        },
    }


def policy():
    def grants(*hidden):
        public = {table: [name for name in rows[0] if name not in hidden] for table, rows in ROWS.items()}
        tables = {f"specs.{table}": {"public": names} for table, names in public.items()}
        tables["specs.customers"] |= {"condition_only": ["phone"], "aggregate_only": ["salary"]}
        return tables

    tables = {
        f"specs.{t}": {"tenant": "tenant_id"} if "tenant_id" in r[0] else {"shared": True} for t, r in ROWS.items()
    }
    tables["specs.sales"]["units"] = {"amount": "currency"}
    private = ("phone", "salary", "secret")
    people = {
        "table": "specs.customers",
        "roles": ["analyst", "agent"],
        "description": "Those who buy.",
        "dimensions": {
            "tier": {},
            "phone": {"uses": ["filter"], "roles": ["analyst"], "sensitivity": "restricted"},
            "status": {"column": "specs.sales.status", "values": ["paid", "void"]},
        },
        "metrics": {
            "people": metric("count"),
            "golden": metric("count", where="tier = 'gold'"),
            "payroll": metric("sum", "salary", roles=["analyst"], sensitivity="confidential"),
            "golden_payroll": metric("sum", "salary", where="tier = 'gold'", roles=["analyst"]),
        },
    }
    return {
        "tables": tables,
        "roles": {
            "analyst": {"tables": grants("tenant_id", *private), "budget": dict(UNHURRIED)},
            "agent": {"extends": "analyst", "sql": "none", "budget": {"max_rows": 5}},
            "staff": {"tables": grants(*private), "all_tenants": True, "budget": dict(UNHURRIED)},
            "outsider": {"extends": "analyst"},
        },
        "users": {
            "ana": {"role": "analyst", "tenant": "acme"},
            "gil": {"role": "analyst", "tenant": "globex"},
            "bot": {"role": "agent", "tenant": "acme"},
            "boss": {"role": "staff"},
        },
        "datasets": {"sales": sales_dataset(), "people": people},
    }
