"""A small company with restricted columns, and its oracle: the same, holding only what tenant 1 may see."""

from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from tests.proof.guarded import Guarded, reviewer_for
from tests.support.database import load

NOW = 1_750_000_000  # 2025-06-15

_TABLES = """
CREATE TABLE teams (tenant INT, id INT, title VARCHAR(20), PRIMARY KEY (tenant, id));
CREATE TABLE staff (
  tenant INT, id INT, name VARCHAR(20), team_id INT, boss_id INT, city VARCHAR(20), motto VARCHAR(20), grade INT,
  age INT, badge VARCHAR(10), pay DECIMAL(8,2), bonus INT, secret VARCHAR(10),
  PRIMARY KEY (tenant, id), UNIQUE (tenant, badge),
  FOREIGN KEY (tenant, team_id) REFERENCES teams (tenant, id), FOREIGN KEY (tenant, boss_id) REFERENCES staff (tenant, id));
CREATE TABLE sales (
  tenant INT, id INT, staff_id INT, amount DECIMAL(8,2), currency CHAR(3), sold DATETIME, extra JSON,
  PRIMARY KEY (tenant, id), FOREIGN KEY (tenant, staff_id) REFERENCES staff (tenant, id));
CREATE TABLE visits (
  tenant INT, id INT, badge VARCHAR(10), staff_id INT, door ENUM('side', 'front'), entered DATETIME, PRIMARY KEY (tenant, id),
  FOREIGN KEY (tenant, badge) REFERENCES staff (tenant, badge), FOREIGN KEY (tenant, staff_id) REFERENCES staff (tenant, id));
CREATE TABLE rates (currency CHAR(3) PRIMARY KEY, rate DECIMAL(6,3));
CREATE TABLE numbers (n INT PRIMARY KEY, `_c1` INT, `Größe` INT, `a``b` INT, `order` INT, text VARCHAR(5), odd BIT(1));
CREATE TABLE vault (token VARCHAR(10));
INSERT INTO numbers WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 40)
  SELECT n, -n, n % 3, n % 4, n % 5, CONCAT('t', n), n % 2 FROM s;
INSERT INTO rates VALUES ('EUR', 1), ('JPY', 0.006);
"""
_ROWS = """
INSERT INTO teams SELECT {tenant}, n, CONCAT('team ', n * {tenant}) FROM numbers WHERE n <= 4;
INSERT INTO staff SELECT {tenant}, n, CONCAT('Staff ', n * {tenant}), IF(n <= 2, 3, 1 + n % 2), NULLIF(n DIV 5, 0),
  ELT(1 + n % 3, 'Oslo', 'Köln', '東京'), CONCAT('motto ', n % 2), n % 4, 20 + n, CONCAT('b', n), 100 * n * {tenant} + 0.5,
  IF(n = 9, 77, NULL), 'hush' FROM numbers WHERE n <= 20 ORDER BY n;
INSERT INTO sales SELECT {tenant}, n, 1 + n % 15, n * 2.25 * {tenant}, ELT(1 + n % 2, 'EUR', 'JPY'),
  '2025-01-01' + INTERVAL n * 61 HOUR, JSON_OBJECT('n', n, 'tags', JSON_ARRAY('x', n)) FROM numbers;
INSERT INTO visits SELECT {tenant}, n, CONCAT('b', 1 + n % 6), 1 + n % 6, 1 + n % 2, '2025-06-01' + INTERVAL n DAY FROM numbers;
"""
PUBLIC = {
    "teams": ["id", "title"],
    "staff": ["id", "name", "team_id", "boss_id"],
    "sales": ["id", "staff_id", "amount", "currency", "sold", "extra"],
    "visits": ["id", "staff_id", "door", "entered"],
    "rates": ["currency", "rate"],
    "numbers": ["n", "_c1", "Größe", "a`b", "order", "text", "odd"],
}
_LIMITED = {
    "staff": {
        "condition_only": ["age", "badge"],
        "aggregate_only": ["pay", "bonus"],
        "uses": {"city": ["filter", "group"], "motto": ["display"], "grade": ["sort"]},
    },
    "visits": {"condition_only": ["badge"]},
}


def policy():
    tables = {f"company.{table}": {"tenant": "tenant"} for table in PUBLIC}
    tables |= {"company.rates": {"shared": True}, "company.numbers": {"shared": True}}
    tables["company.sales"]["units"] = {"amount": "currency"}
    tables["company.visits"] |= {"time": "entered", "max_days": 30}
    grants = {f"company.{table}": {"public": public, **_LIMITED.get(table, {})} for table, public in PUBLIC.items()}
    roles = {
        "analyst": {"joins": "any", "tables": grants},
        "declared": {"extends": "analyst", "joins": "declared"},
        "basic": {"extends": "analyst", "sql": "basic"},
        "none": {"extends": "analyst", "sql": "none"},
        "payroll": {
            "extends": "analyst",
            "tables": {"company.staff": {"aggregate_by": ["team_id", "company.teams.title"]}},
        },
        "auditor": {"extends": "analyst", "all_tenants": True},
    }
    return {
        "tables": tables,
        "roles": roles,
        "joins": [{"from": "company.sales(currency)", "to": "company.rates(currency)"}],
    }


def create(mysql):
    load(mysql, _TABLES + _ROWS.format(tenant=1) + _ROWS.format(tenant=2), "company")
    copies = ""
    for table, public in PUBLIC.items():
        limited = [name for names in _LIMITED.get(table, {}).values() for name in names]
        columns = ", ".join(f"`{name.replace('`', '``')}`" for name in public + limited)
        where = "" if table in ("rates", "numbers") else "WHERE tenant = 1"
        copies += f"CREATE TABLE {table} (PRIMARY KEY ({public[0]})) SELECT {columns} FROM company.{table} {where};"
    load(mysql, copies, "company_oracle")


class Company:
    def __init__(self, connection):
        self.connection = connection
        self.catalog = reviewer_for(connection, policy(), "company").catalog
        self.reviewer = self.fresh_reviewer()

    def fresh_reviewer(self):
        return Reviewer(self.catalog, clock=lambda: NOW)

    def caller(self, role="analyst", tenant=1):
        return Guarded(self.connection, self.reviewer, Principal("caller", role, (tenant,)), "company")
