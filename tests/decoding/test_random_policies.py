"""Whatever the policy, the guard refuses no sentence of its grammar, and MySQL runs them all."""

import os
import random
import re
from collections import Counter

import pytest

from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.decode.export import export
from sqlweir_policy.errors import Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_proxy.upstream.introspect import read_schema
from tests.decoding.walking import Language
from tests.proof.guarded import Guarded
from tests.support.database import Failure, load

POLICIES = int(os.environ.get("SQLWEIR_POLICIES", "40"))
SENTENCES = 40
OUT_OF_RANGE = 1690  # a product of two columns may overflow

SCHEMA = """
CREATE TABLE regions (id INT PRIMARY KEY, label VARCHAR(20) CHARACTER SET latin1, `order` INT, `Größe m²` DOUBLE, `a``b "c"` INT);
CREATE TABLE people (
  org INT NOT NULL, id INT NOT NULL, name VARCHAR(40) NOT NULL, nick VARCHAR(9) CHARACTER SET ascii, region_id INT,
  boss_id INT, salary DECIMAL(10,2), born DATE, grade ENUM('low', 'it''s high'), total_pay INT, n BIGINT UNSIGNED,
  twice INT AS (region_id * 2), PRIMARY KEY (org, id),
  FOREIGN KEY (region_id) REFERENCES regions (id), FOREIGN KEY (org, boss_id) REFERENCES people (org, id));
CREATE TABLE orders (
  id INT PRIMARY KEY, org INT NOT NULL, buyer_id INT, seller_id INT, amount DECIMAL(10,2), currency CHAR(3),
  placed_at DATETIME NOT NULL, opens TIME, extra JSON, count INT, Description TEXT CHARACTER SET utf8mb3,
  FOREIGN KEY (org, buyer_id) REFERENCES people (org, id), FOREIGN KEY (org, seller_id) REFERENCES people (org, id));
CREATE TABLE `lines` (
  order_id INT NOT NULL, line INT NOT NULL, quantity INT, digest VARBINARY(8), PRIMARY KEY (order_id, line),
  FOREIGN KEY (order_id) REFERENCES orders (id));
CREATE TABLE order_returns (
  id INT PRIMARY KEY, org INT NOT NULL, order_id INT, line INT, fee FLOAT,
  FOREIGN KEY (order_id, line) REFERENCES `lines` (order_id, line));
INSERT INTO regions VALUES (1, 'north', 1, 2.5, 3);
INSERT INTO people VALUES (1, 1, 'Zoë', 'z', 1, NULL, 10, '1990-01-01', 'low', 5, 6, DEFAULT),
  (1, 2, 'Al', NULL, 1, 1, 20, NULL, NULL, 7, 8, DEFAULT), (2, 1, 'Bo', 'b', 1, NULL, 30, NULL, 'low', 9, 1, DEFAULT);
INSERT INTO orders VALUES (1, 1, 1, 2, 9.5, 'EUR', NOW(), '09:00', '{}', 2, 'first');
INSERT INTO `lines` VALUES (1, 1, 4, 'x');
INSERT INTO order_returns VALUES (1, 1, 1, 1, 0.5);
"""
USES = ["display", "filter", "join", "group", "sort", "aggregate"]
PRESETS = {"public": USES, "condition_only": ["filter", "join"], "aggregate_only": ["aggregate"]}
FEATURES = (
    r"JOIN", r"LEFT JOIN", r" AS ", r"T2`?\.", r"GROUP BY \D", r"GROUP BY 1, 2", r"HAVING", r"ORDER BY", r"LIMIT", r"OFFSET",
    r"SELECT DISTINCT", r"\(DISTINCT", r"IN \(SELECT", r"[=<>] \(SELECT", r"EXISTS", r"UNION", r"INTERSECT", r"EXCEPT",
    r"INTERVAL", r"`order`", r"Größe", r"a``b", r"(?i)(SUM|AVG)\([\w.`]*amount", r"(?i)(SUM|AVG)\([\w.`]*salary",
)  # fmt: skip


@pytest.fixture(scope="module")
def schema(mysql):
    load(mysql, SCHEMA, database="walks")
    with mysql.connect() as connection:
        return read_schema(connection, ["walks"])


def random_policy(chance, schema):
    tables = {
        "walks.regions": {"shared": True},
        "walks.people": {"tenant": "org"},
        "walks.orders": {"tenant": "org"},
        "walks.lines": {"tenant_via": {"column": "order_id", "references": "walks.orders.id"}},
        "walks.order_returns": {"tenant": "org"},
    }
    if chance.random() < 0.6:
        tables["walks.orders"]["units"] = {"amount": "currency"}
    if chance.random() < 0.3:
        tables["walks.orders"] |= {"time": "placed_at", "max_days": chance.choice([1, 31, 400])}
    keys = chance.choice([USES, USES, PRESETS["condition_only"], None])
    shown = chance.sample(sorted(tables), chance.randint(2, len(tables)))
    role = {
        "tables": {name: random_grant(chance, schema.tables[name], keys) for name in shown},
        "sql": chance.choice(["full", "full", "full", "basic"]),
        "joins": chance.choice(["declared", "any"]),
        "budget": {"max_joins": chance.choice([0, 1, 2, 8, 8, 8]), "max_offset": chance.choice([0, 250, 10_000])},
    }
    return {"tables": tables, "roles": {"walker": role}}


def random_grant(chance, table, key_uses):
    uses = {}
    for name in (column.name for column in table.columns):
        if key_uses and (name.endswith("id") or name == "line"):
            uses[name] = key_uses
        elif chance.random() < (0.15 if name == "org" else 0.85):
            uses[name] = chance.choice([USES, *PRESETS.values(), chance.sample(USES, chance.randint(1, 5))])
    grant = {"uses": uses}
    if PRESETS["aggregate_only"] in uses.values() and chance.random() < 0.4:
        grant["aggregate_by"] = chance.sample(sorted(uses), min(2, len(uses)))
    return grant


def test_no_sentence_is_refused(schema, root):
    faults, features, walked = [], Counter(), 0
    for seed in range(POLICIES):
        chance = random.Random(seed)
        catalog = build_catalog(random_policy(chance, schema), schema)
        principal = Principal("w", "walker", chance.choice([(1,), (1,), (1, 2)]))
        caller = Guarded(root, Reviewer(catalog), principal, "walks")
        try:
            language = Language(export(catalog, caller.session, "lark"))
        except Refusal as refusal:
            faults.append((seed, "no grammar", refusal))
            continue
        for sql in (language.sentence(chance) for _ in range(SENTENCES)):
            walked += 1
            features.update(feature for feature in FEATURES if re.search(feature, sql))
            if isinstance(answer := caller.ask(sql), Failure) and answer.code != OUT_OF_RANGE:
                faults.append((seed, sql, answer))
    assert not faults, "\n".join(map(str, [f"{len(faults)} of {walked}", *faults[:20]]))
    assert set(features) == set(FEATURES)
