-- A shop platform with three tenants: acme, globex and initech. Values derive from the row's id, so every load gives
-- the same data, except that dates count back from today.

CREATE TABLE regions (
  id INT PRIMARY KEY,
  name VARCHAR(20) NOT NULL UNIQUE,
  currency CHAR(3) NOT NULL
);

CREATE TABLE customers (
  id INT PRIMARY KEY,
  tenant_id VARCHAR(20) NOT NULL,
  name VARCHAR(60) NOT NULL,
  region_id INT NOT NULL,
  phone VARCHAR(20) NOT NULL,
  credit_limit DECIMAL(10, 2) NOT NULL,
  card_token CHAR(12) NOT NULL,
  joined_on DATE NOT NULL,
  KEY by_tenant (tenant_id),
  FOREIGN KEY (region_id) REFERENCES regions (id)
) COMMENT 'People and companies who buy from a tenant';

CREATE TABLE products (
  id INT PRIMARY KEY,
  tenant_id VARCHAR(20) NOT NULL,
  name VARCHAR(60) NOT NULL,
  price DECIMAL(10, 2) NOT NULL,
  attributes JSON NOT NULL,
  KEY by_tenant (tenant_id)
);

CREATE TABLE orders (
  id INT PRIMARY KEY,
  tenant_id VARCHAR(20) NOT NULL,
  customer_id INT NOT NULL,
  status ENUM ('placed', 'shipped', 'delivered', 'cancelled') NOT NULL DEFAULT 'placed',
  total DECIMAL(10, 2) NOT NULL COMMENT 'In the order''s currency',
  currency CHAR(3) NOT NULL,
  placed_at DATETIME NOT NULL COMMENT 'UTC',
  KEY by_tenant_and_time (tenant_id, placed_at),
  FOREIGN KEY (customer_id) REFERENCES customers (id)
);

-- No tenant column: an item belongs to whoever owns its order.
CREATE TABLE order_items (
  order_id INT NOT NULL,
  line INT NOT NULL,
  product_id INT NOT NULL,
  quantity INT NOT NULL,
  PRIMARY KEY (order_id, line),
  FOREIGN KEY (order_id) REFERENCES orders (id),
  FOREIGN KEY (product_id) REFERENCES products (id)
);

CREATE TABLE refunds (
  id INT PRIMARY KEY,
  tenant_id VARCHAR(20) NOT NULL,
  order_id INT NOT NULL,
  region VARCHAR(20) NOT NULL,
  status ENUM ('PENDING', 'SUCCESS', 'FAILED') NOT NULL,
  amount DECIMAL(10, 2) NOT NULL COMMENT 'In the refund''s currency',
  currency CHAR(3) NOT NULL,
  refunded_at DATETIME NOT NULL COMMENT 'UTC',
  KEY by_tenant_and_time (tenant_id, refunded_at),
  FOREIGN KEY (order_id) REFERENCES orders (id)
);

-- The policy does not list this table, so callers cannot tell that it exists.
CREATE TABLE api_keys (
  tenant_id VARCHAR(20) PRIMARY KEY,
  api_key CHAR(12) NOT NULL
);

SET SESSION cte_max_recursion_depth = 24000;
CREATE TEMPORARY TABLE numbers (n INT PRIMARY KEY)
WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 24000) SELECT n FROM up;

INSERT INTO regions VALUES (1, 'North America', 'USD'), (2, 'Europe', 'EUR'), (3, 'Britain', 'GBP'), (4, 'Oceania', 'AUD');

-- Of every six customers and products, three are acme's, two globex's and one initech's.
INSERT INTO customers
SELECT n, ELT(1 + (n - 1) % 6, 'acme', 'acme', 'acme', 'globex', 'globex', 'initech'), CONCAT('Customer ', n),
  1 + CRC32(CONCAT('region', n)) % 4, CONCAT('555-', LPAD(n, 4, '0')), 500 * (1 + CRC32(CONCAT('limit', n)) % 20),
  CONCAT('tok_', LPAD(HEX(CRC32(n)), 8, '0')), UTC_DATE() - INTERVAL 400 + n DAY
FROM numbers WHERE n <= 600;

INSERT INTO products
SELECT n, ELT(1 + (n - 1) % 6, 'acme', 'acme', 'acme', 'globex', 'globex', 'initech'), CONCAT('Product ', n),
  4.99 + CRC32(CONCAT('price', n)) % 90,
  JSON_OBJECT('colour', ELT(1 + n % 5, 'red', 'green', 'blue', 'black', 'white'), 'grams', 50 * n)
FROM numbers WHERE n <= 60;

INSERT INTO orders
SELECT n, c.tenant_id, c.id,
  ELT(1 + CRC32(CONCAT('status', n)) % 8, 'placed', 'shipped', 'shipped', 'cancelled', 'delivered', 'delivered', 'delivered', 'delivered'),
  0, r.currency, UTC_DATE() - INTERVAL 1300 * (24001 - n) SECOND
FROM numbers
JOIN customers c ON c.id = 1 + CRC32(CONCAT('customer', n)) % 600
JOIN regions r ON r.id = c.region_id;

-- A product's id and its buyer's agree modulo six, so they have the same tenant.
INSERT INTO order_items
SELECT o.id, n, 1 + (o.customer_id - 1) % 6 + 6 * (CRC32(CONCAT('product', o.id, n)) % 10), 1 + CRC32(CONCAT('quantity', o.id, n)) % 3
FROM orders o JOIN numbers ON n <= 2 AND n <= 1 + o.id % 2;

UPDATE orders o
SET total = (SELECT SUM(i.quantity * p.price) FROM order_items i JOIN products p ON p.id = i.product_id WHERE i.order_id = o.id);

INSERT INTO refunds
SELECT o.id DIV 10, o.tenant_id, o.id, r.name,
  ELT(1 + CRC32(CONCAT('refund', o.id)) % 6, 'PENDING', 'FAILED', 'SUCCESS', 'SUCCESS', 'SUCCESS', 'SUCCESS'),
  o.total, o.currency, LEAST(o.placed_at + INTERVAL 2 DAY, UTC_DATE())
FROM orders o JOIN customers c ON c.id = o.customer_id JOIN regions r ON r.id = c.region_id
WHERE o.id % 10 = 0;

INSERT INTO api_keys SELECT DISTINCT tenant_id, CONCAT('key_', LPAD(HEX(CRC32(tenant_id)), 8, '0')) FROM customers;

ANALYZE TABLE regions, customers, products, orders, order_items, refunds;
