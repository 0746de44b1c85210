"""A schema with hidden parts, and its twin: a database that holds only what the role `clerk` may see of it."""

from tests.support.database import load

# Every kind of column, key and constraint, with nothing hidden.
_KINDS = r"""
CREATE TABLE plain (id INT PRIMARY KEY, a INT NOT NULL, b VARCHAR(20), UNIQUE KEY ab (a, b));
CREATE TABLE kinds (
  id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT,
  words VARCHAR(20) NOT NULL DEFAULT 'it''s \\ a\nb' COMMENT 'c''x\\y\nz é',
  western VARCHAR(5) CHARACTER SET latin1, exact VARCHAR(5) COLLATE utf8mb4_bin, narrow CHAR(3) CHARACTER SET utf8mb3,
  prose TEXT, story MEDIUMTEXT NOT NULL, doc JSON, bytes BLOB, place POINT NOT NULL SRID 4326, outline GEOMETRY,
  choice ENUM('a', 'b''c unsigned') DEFAULT 'a', choices SET('x', 'y'), bits BIT(3) DEFAULT b'101',
  short VARBINARY(4) DEFAULT 'ab', padded BINARY(3) DEFAULT 'a', raw VARBINARY(2) DEFAULT 0xFF01, empty_ VARBINARY(2) DEFAULT '',
  price DECIMAL(10,2) DEFAULT 1.5, whole DECIMAL(5,0) UNSIGNED, single FLOAT, fixed DOUBLE(8,2), wide DOUBLE, born YEAR,
  zeros INT(5) ZEROFILL, flag BOOL DEFAULT TRUE, tiny TINYINT UNSIGNED, small SMALLINT, medium MEDIUMINT UNSIGNED, big BIGINT,
  seen TIMESTAMP NULL, changed TIMESTAMP(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3),
  made DATETIME DEFAULT NOW(), touched DATETIME ON UPDATE NOW(), today DATE DEFAULT (CURDATE()), lap TIME(2),
  joined VARCHAR(40) DEFAULT (CONCAT('a''b`c', words)), listed JSON DEFAULT (JSON_ARRAY()), two INT DEFAULT (1 + 1),
  literal VARCHAR(20) DEFAULT 'CURRENT_TIMESTAMP', blank VARCHAR(3) DEFAULT '', `größe` INT, `a``b c` INT,
  later INT AS (price + `größe` + `a``b c`) VIRTUAL, kept VARCHAR(30) AS (CONCAT(words, 'é東')) STORED NOT NULL,
  unseen INT INVISIBLE DEFAULT 3 COMMENT 'not in *', plain_id INT, plain_a INT, plain_b VARCHAR(20),
  PRIMARY KEY (id), UNIQUE KEY u_nullable (western), UNIQUE KEY u_prefix (story(4)), UNIQUE KEY u_whole (words),
  FULLTEXT KEY a_text (prose), KEY k1 (words(5) DESC, price) COMMENT 'it''s', SPATIAL KEY k2 (place), KEY k3 (born) INVISIBLE,
  KEY k4 (plain_id), KEY k5 (plain_a, plain_b),
  CONSTRAINT to_plain FOREIGN KEY (plain_id) REFERENCES plain (id) ON DELETE CASCADE ON UPDATE RESTRICT,
  FOREIGN KEY (plain_a, plain_b) REFERENCES plain (a, b),
  CHECK (price > 0), CONSTRAINT advice CHECK (words <> 'a''b') NOT ENFORCED
) COMMENT 'one of each''s';
CREATE TABLE old (a VARCHAR(3), b VARCHAR(3) CHARACTER SET utf8mb4, c INT NOT NULL, d INT, e INT, UNIQUE (c), UNIQUE (d, e), KEY (e)) CHARSET latin1;
CREATE TABLE `Upper` (a VARCHAR(3), b VARCHAR(3) COLLATE utf8mb4_0900_ai_ci) COLLATE utf8mb4_unicode_ci;
CREATE TABLE `odd.na``me` (a CHAR(1), KEY (a)) ENGINE MyISAM CHARSET utf8mb3;
"""

_WHOLE = """
CREATE TABLE strongbox (id INT PRIMARY KEY, people_id INT);
CREATE TABLE people (
  org VARCHAR(20) NOT NULL DEFAULT 'rival', id INT NOT NULL AUTO_INCREMENT, passcode VARCHAR(20) DEFAULT 'hunter2',
  name VARCHAR(40) NOT NULL COMMENT 'Shown to staff', login VARCHAR(40) COMMENT 'Goes with PassCode',
  hint CHAR(2) AS (LEFT(passcode, 2)) STORED, spare VARCHAR(20) DEFAULT (REVERSE(passcode)),
  box_id INT COMMENT '见strongbox表', phone VARCHAR(20) COMMENT 'Mobile', pay DECIMAL(8,2), city VARCHAR(20),
  PRIMARY KEY (org, id), KEY (id), KEY a_pair (name, passcode), KEY (login, passcode), KEY (login),
  UNIQUE KEY uq_org_name (org, name(10) DESC) COMMENT 'per org', KEY by_expression ((LENGTH(passcode))),
  CONSTRAINT fk_people_strongbox FOREIGN KEY (box_id) REFERENCES strongbox (id),
  CHECK (passcode <> ''), CHECK (pay > 0), CHECK (org <> 'rival'), CONSTRAINT not_a_passcode CHECK (name <> '')
) AUTO_INCREMENT = 4242 COMMENT 'Keys are in the strongbox';
CREATE TABLE visits (
  id INT NOT NULL, org VARCHAR(20) NOT NULL, box_id INT, person_id INT NOT NULL, PRIMARY KEY (org, id), KEY by_box (box_id),
  KEY by_person (org, person_id), FOREIGN KEY (box_id) REFERENCES strongbox (id), FOREIGN KEY (org, person_id) REFERENCES people (org, id)
);
CREATE TABLE notes (
  passcode INT PRIMARY KEY, org ENUM('ours', 'rival') NOT NULL DEFAULT 'rival', code INT NOT NULL, UNIQUE (code), CHECK (org <> 'rival' OR code > 0));
CREATE TABLE shards (org VARCHAR(20) NOT NULL, n INT)
  PARTITION BY LIST COLUMNS (org) (PARTITION ours VALUES IN ('ours'), PARTITION rival VALUES IN ('rival'));
CREATE VIEW names AS SELECT org, name FROM people WHERE passcode <> 'hunter2';
INSERT INTO people (org, name, pay) VALUES ('ours', 'Ana', 1), ('other', 'Bo', 2);
"""

_SEEN = """
CREATE TABLE people (
  id INT NOT NULL AUTO_INCREMENT, name VARCHAR(40) NOT NULL COMMENT 'Shown to staff', login VARCHAR(40), hint CHAR(2), spare VARCHAR(20), box_id INT,
  phone VARCHAR(20) COMMENT 'Condition only: compare it with a literal in WHERE, or join on it; it cannot be selected. Mobile',
  pay DECIMAL(8,2) COMMENT 'Aggregate only: use it as the bare argument of COUNT, SUM or AVG; it cannot be selected.',
  city VARCHAR(20) COMMENT 'Restricted: may only be used in WHERE, GROUP BY.',
  PRIMARY KEY (id), UNIQUE (name(10) DESC), KEY (box_id), KEY (id), KEY (login), CHECK (pay > 0), CHECK (name <> ''));
CREATE TABLE visits (id INT PRIMARY KEY, box_id INT, person_id INT NOT NULL, KEY by_box (box_id), KEY by_person (person_id), FOREIGN KEY (person_id) REFERENCES people (id));
CREATE TABLE notes (org VARCHAR(255) NOT NULL, code INT NOT NULL, UNIQUE (code));
CREATE TABLE shards (n INT);
CREATE VIEW names AS SELECT name FROM people;
"""

HIDDEN = r"(?i)strongbox|passcode|hunter2|rival|4242"
BASE_TABLES = ["Upper", "kinds", "notes", "odd.na`me", "old", "people", "plain", "shards", "visits"]
_GRANTS = {
    "people": {
        "public": ["id", "name", "login", "hint", "spare", "box_id"],
        "condition_only": ["phone"],
        "aggregate_only": ["pay"],
        "uses": {"city": ["filter", "group"]},
    },
    "visits": {"public": ["id", "box_id", "person_id"]},
    "notes": {"public": ["org", "code"]},
    "shards": {"public": ["n"]},
    "names": {"public": ["name"]},
}


def load_worlds(mysql, whole, seen):
    """Fill the two databases, and return the policy for `whole`."""
    load(mysql, _KINDS + _WHOLE, whole)
    load(mysql, _KINDS + _SEEN, seen)
    tables = {f"{whole}.{name}": {"tenant": "org"} for name in _GRANTS}
    grants = {f"{whole}.{name}": grant for name, grant in _GRANTS.items()}
    with mysql.connect() as connection, connection.cursor() as cursor:
        cursor.execute("SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = %s", [seen])
        for table, column in cursor.fetchall():
            if table not in _GRANTS:
                tables[f"{whole}.{table}"] = {"shared": True}
                grants.setdefault(f"{whole}.{table}", {"public": []})["public"].append(column)
    return {"tables": tables, "roles": {"clerk": {"tables": grants, "joins": "any"}}}
