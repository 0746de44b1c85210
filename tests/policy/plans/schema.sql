SET cte_max_recursion_depth = 60000;
CREATE TABLE numbers (n INT PRIMARY KEY);
INSERT INTO numbers WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 60000) SELECT n FROM up;

CREATE TABLE regions (id INT PRIMARY KEY, label VARCHAR(10));
INSERT INTO regions SELECT n, CONCAT('r', n) FROM numbers WHERE n <= 4;

CREATE TABLE customers (
  id INT PRIMARY KEY, tenant INT NOT NULL, name VARCHAR(20), region INT, referrer INT, KEY (tenant), KEY (referrer));
INSERT INTO customers SELECT n, n % 2, CONCAT('c', n), 1 + n % 4, n DIV 3 FROM numbers WHERE n <= 400;

CREATE TABLE orders (
  id INT PRIMARY KEY, tenant INT NOT NULL, customer INT NOT NULL, amount INT, note VARCHAR(20), day INT NOT NULL,
  KEY (tenant, day), KEY (customer), KEY (amount));
INSERT INTO orders SELECT n, n % 2, 1 + n % 400, n % 1000, CONCAT('o', n), n DIV 10 FROM numbers WHERE n <= 4000;

CREATE TABLE visits (id INT PRIMARY KEY, tenant INT NOT NULL, customer INT NOT NULL, page VARCHAR(20), KEY (customer));
INSERT INTO visits SELECT n, n % 2, 1 + n % 400, CONCAT('p', n % 50) FROM numbers WHERE n <= 12000;

CREATE TABLE events (id INT PRIMARY KEY, tenant INT NOT NULL, at INT NOT NULL, kind VARCHAR(10), KEY (tenant, at));
INSERT INTO events SELECT n, IF(n % 100, 1, 2), n, CONCAT('k', n % 5) FROM numbers;

CREATE TABLE archive (id INT PRIMARY KEY) PARTITION BY RANGE (id) (
  PARTITION old VALUES LESS THAN (10), PARTITION recent VALUES LESS THAN (20));
INSERT INTO archive SELECT n FROM numbers WHERE n < 20;

ANALYZE TABLE numbers, regions, customers, orders, visits, events, archive;
