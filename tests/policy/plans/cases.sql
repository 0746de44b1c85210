-- Each case is a verdict (allow, probe or reject), the kinds of work that are over the budget, facts that review
-- would supply, and a statement. The budget is 20,000 rows for a scan, and 10,000 for each other kind of work.
-- The tables have 4 (regions), 400 (customers), 4,000 (orders), 12,000 (visits) and 60,000 (events, numbers) rows.

-- Plans that are only a message

-- allow
SELECT 1
-- allow
SELECT id FROM events WHERE FALSE
-- allow
SELECT id FROM events LIMIT 0
-- allow
SELECT MAX(id) FROM events
-- allow
SELECT MAX(id) FROM events WHERE id < 0
-- allow
SELECT id FROM events WHERE id = 0 AND at = (SELECT COUNT(*) FROM numbers WHERE n + 1 > 0)
-- allow
SELECT id FROM events WHERE id = 1 AND tenant = 2
-- allow
SELECT kind FROM events GROUP BY kind HAVING FALSE
-- allow
SELECT id FROM events WHERE id = 1 HAVING id = 2
-- allow
SELECT id FROM archive WHERE id > 50
-- allow
SELECT * FROM (SELECT id FROM orders WHERE FALSE LIMIT 3) d
-- allow
SELECT * FROM (SELECT 1) a, (SELECT 1 LIMIT 0) b
-- allow
SELECT (SELECT id FROM orders o WHERE id = (SELECT MAX(name) FROM customers c)) FROM regions r WHERE FALSE
-- reject: scan
SELECT (SELECT COUNT(*) FROM events WHERE kind = 'k1')

-- Scans

-- allow
SELECT kind FROM events WHERE id = 5
-- allow
SELECT id FROM archive WHERE id > 5
-- allow
SELECT COUNT(*) FROM visits WHERE tenant = 1
-- allow
SELECT COUNT(*) FROM events WHERE tenant = 2
-- reject: scan
SELECT COUNT(*) FROM events WHERE tenant = 1
-- allow
SELECT kind FROM events WHERE tenant = 1 AND at > 59000
-- allow
SELECT note FROM orders WHERE customer = 1 OR amount = 4
-- allow
SELECT note FROM orders WHERE amount = 4 OR amount IS NULL
-- allow
SELECT DISTINCT tenant FROM events
-- allow
SELECT tenant, day FROM orders WHERE day = 7

-- First looks

-- allow; first look
SELECT n FROM numbers LIMIT 5
-- allow; first look
SELECT id, at FROM events WHERE tenant = 1 LIMIT 5
-- allow; first look
SELECT kind FROM events WHERE tenant = 1 ORDER BY at DESC LIMIT 10
-- probe: scan; first look
SELECT kind FROM events WHERE tenant = 1 ORDER BY id DESC LIMIT 10
-- probe: scan; first look
SELECT kind FROM events WHERE tenant + 0 = 1 LIMIT 5
-- probe: scan; first look; filtered
SELECT id FROM events WHERE tenant = 1 AND kind = 'none' ORDER BY at LIMIT 5
-- probe: scan sort; first look
SELECT id FROM events WHERE tenant = 1 ORDER BY kind LIMIT 5
-- reject: scan temporary
SELECT kind, COUNT(*) FROM events WHERE tenant = 1 GROUP BY kind LIMIT 1

-- Other statements that may stop early

-- probe: scan join; limited
SELECT e.kind, c.name FROM events e STRAIGHT_JOIN customers c ON c.id = e.at LIMIT 5
-- probe: scan; limited
SELECT * FROM (SELECT kind FROM events LIMIT 5) d
-- reject: scan join temporary sort; limited
SELECT e.id FROM events e LEFT JOIN customers c ON c.id = e.at ORDER BY e.kind, c.name LIMIT 5
-- probe: subquery; limited
SELECT (SELECT COUNT(*) FROM orders inside WHERE inside.note = c.name) FROM customers c ORDER BY c.name LIMIT 1

-- Joins

-- allow
SELECT c.name, o.note FROM customers c JOIN orders o ON o.customer = c.id JOIN regions r ON r.id = c.region
-- allow
SELECT c.name FROM customers c LEFT JOIN orders o ON o.id = 0 LEFT JOIN regions r ON FALSE WHERE c.id = 1
-- allow
SELECT c.name, r.label FROM customers c, regions r
-- reject: join
SELECT COUNT(c.name < o.note) FROM customers c, orders o
-- reject: join
SELECT COUNT(*) FROM customers c JOIN orders o ON c.name < o.note
-- reject: join
SELECT COUNT(*) FROM customers c JOIN orders o ON c.name = o.note OR c.region = o.day
-- reject: join
SELECT COUNT(*) FROM customers c JOIN orders o ON CASE WHEN c.tenant = 1 THEN c.name = o.note END
-- reject: join
SELECT COUNT(*) FROM orders o JOIN orders inside ON o.id < inside.id AND o.note < inside.note
-- reject: join
SELECT COUNT(*) FROM customers c JOIN orders o FORCE INDEX (tenant) ON c.name = o.note WHERE c.tenant = 1 AND o.tenant = 1
-- reject: join
SELECT COUNT(*) FROM customers c JOIN orders o ON c.name < o.note WHERE c.id < 200 AND o.id < 500
-- probe: join
SELECT COUNT(*) FROM customers c JOIN orders o ON c.name = o.note
-- probe: join
SELECT COUNT(*) FROM customers c LEFT JOIN orders o ON LOWER(c.name) = o.note
-- probe: join
SELECT v.page FROM customers c STRAIGHT_JOIN visits v ON v.customer = c.id WHERE LOWER(c.name) = 'c7'
-- reject: join
SELECT v.page, c.name FROM customers c STRAIGHT_JOIN visits v ON v.customer = c.id
-- allow; owned through customers
SELECT COUNT(*) FROM customers c STRAIGHT_JOIN visits v ON v.customer = c.id WHERE c.tenant IN (0, 1)

-- Semijoins and antijoins

-- probe: join
SELECT id FROM orders o WHERE note IN (SELECT name FROM customers c)
-- allow
SELECT id FROM orders o WHERE NOT EXISTS (SELECT 1 FROM customers c WHERE c.name = o.note)
-- allow
SELECT note FROM orders o WHERE id IN (SELECT region FROM customers c WHERE name LIKE 'c1%')
-- allow
SELECT name FROM customers c WHERE id IN (SELECT /*+ SEMIJOIN(FIRSTMATCH) */ customer FROM visits v)
-- allow
SELECT name FROM customers c WHERE id IN (SELECT /*+ SEMIJOIN(LOOSESCAN) */ customer FROM orders o)
-- allow
SELECT name FROM customers c WHERE id IN (SELECT /*+ SEMIJOIN(DUPSWEEDOUT) */ customer FROM orders o WHERE amount < 5)
-- allow
SELECT /*+ JOIN_PREFIX(r) */ c.name FROM regions r, customers c WHERE r.id = c.region AND c.id IN (SELECT /*+ SEMIJOIN(DUPSWEEDOUT) */ customer FROM orders o WHERE amount < 5)
-- allow
SELECT c.id FROM customers c LEFT JOIN visits v ON v.customer = c.id WHERE v.id IS NULL
-- allow
SELECT DISTINCT c.name FROM customers c STRAIGHT_JOIN visits v ON v.customer = c.id
-- probe: join
SELECT id FROM orders o WHERE EXISTS (SELECT /*+ SEMIJOIN(FIRSTMATCH) */ 1 FROM customers c WHERE c.name < o.note)
-- reject: join temporary
SELECT id FROM orders o WHERE EXISTS (SELECT /*+ SEMIJOIN(DUPSWEEDOUT) */ 1 FROM customers c WHERE c.name < o.note)

-- Temporary tables and sorts

-- allow
SELECT note, COUNT(*) FROM orders GROUP BY note ORDER BY 2 DESC
-- allow
SELECT tenant, amount, COUNT(*) FROM orders GROUP BY tenant, amount WITH ROLLUP ORDER BY 3
-- allow
SELECT customer, COUNT(*) FROM visits GROUP BY customer ORDER BY 2 DESC
-- allow
SELECT ROW_NUMBER() OVER (ORDER BY name), SUM(region) OVER (ORDER BY id ROWS 3 PRECEDING) FROM customers
-- allow
SELECT RANK() OVER (ORDER BY c.name, r.label) FROM customers c JOIN regions r ON r.id = c.region
-- reject: temporary
SELECT page, COUNT(*) FROM visits GROUP BY page
-- reject: temporary
SELECT DISTINCT page FROM visits
-- reject: sort
SELECT id FROM visits ORDER BY page
-- reject: sort
SELECT ROW_NUMBER() OVER (ORDER BY page) FROM visits

-- Set operations

-- allow
(SELECT id FROM customers ORDER BY name LIMIT 3) UNION SELECT id FROM regions INTERSECT SELECT region FROM customers c ORDER BY 1
-- allow
SELECT id FROM customers EXCEPT SELECT customer FROM orders
-- allow
((SELECT id FROM customers ORDER BY name LIMIT 3) ORDER BY id LIMIT 2) ORDER BY id DESC
-- allow
SELECT 1 UNION SELECT 2 ORDER BY (SELECT MAX(name) FROM customers)
-- allow
SELECT page FROM visits UNION ALL SELECT name FROM customers
-- reject: temporary
SELECT page FROM visits UNION SELECT name FROM customers
-- reject: join
SELECT 1 UNION ALL SELECT COUNT(*) FROM customers c JOIN orders o ON c.name < o.note LIMIT 1

-- Subqueries

-- allow
SELECT (SELECT SUM(amount) FROM orders o WHERE o.customer = c.id) FROM customers c
-- allow
SELECT id FROM orders o WHERE note NOT IN (SELECT name FROM customers c)
-- allow
SELECT id FROM orders o WHERE amount = (SELECT MAX(region) FROM customers c)
-- allow
SELECT id FROM customers c WHERE id > ALL (SELECT amount FROM orders o)
-- allow
SELECT id FROM customers c WHERE id = 1 OR region NOT IN (SELECT amount FROM orders o WHERE o.note = c.name)
-- allow
SELECT id FROM customers c WHERE name = 'c1' OR region IN (SELECT id FROM orders o WHERE o.note = c.name)
-- allow
SELECT id FROM customers c WHERE region IN (SELECT id FROM orders o UNION SELECT id FROM regions r)
-- reject: subquery
SELECT (SELECT COUNT(*) FROM orders o WHERE o.note < c.name) FROM customers c
-- reject: subquery
SELECT id FROM customers c WHERE region < (SELECT COUNT(*) FROM orders o WHERE o.note < c.name)
-- reject: subquery
SELECT id FROM customers c ORDER BY (SELECT COUNT(*) FROM orders o WHERE o.note < c.name)
-- reject: subquery
SELECT (SELECT COUNT(*) FROM orders o WHERE amount < RAND()) FROM customers c
-- reject: subquery
SELECT (SELECT SUM((SELECT COUNT(*) FROM customers inside WHERE inside.name < c.name)) FROM customers c WHERE c.name > r.label) FROM regions r
-- probe: subquery
SELECT region FROM customers c GROUP BY region HAVING COUNT(*) > (SELECT COUNT(*) FROM orders o WHERE o.day + 0 = c.region)
-- probe: subquery
SELECT COUNT(*) FROM customers c GROUP BY (SELECT COUNT(*) FROM orders o WHERE o.note < c.name)

-- Derived tables and CTEs

-- allow
SELECT c.name, d.n FROM customers c JOIN (SELECT customer, COUNT(*) n FROM orders o GROUP BY customer) d ON d.customer = c.id
-- allow
SELECT * FROM (SELECT COUNT(*) FROM visits v) d, customers c
-- allow
SELECT * FROM (SELECT note FROM orders o ORDER BY note LIMIT 3) d, customers c
-- allow
SELECT d.note FROM customers c, LATERAL (SELECT note FROM orders o WHERE o.customer = c.id LIMIT 2) d
-- reject: subquery
SELECT d.n FROM customers c, LATERAL (SELECT COUNT(*) n FROM orders o WHERE o.note < c.name) d
-- allow
WITH w AS (SELECT note, COUNT(*) n FROM orders o GROUP BY note) SELECT (SELECT MAX(n) FROM w), a.n FROM w a UNION ALL SELECT 1, n FROM w b
-- probe: subquery
WITH w AS (SELECT tenant + 0 t, COUNT(*) n FROM orders o GROUP BY 1) SELECT (SELECT SUM(n) FROM w b WHERE b.t <= a.t) FROM w a
-- reject: join
SELECT COUNT(d.column_0 < o.note) FROM (VALUES ROW(1), ROW(2), ROW(3), ROW(4)) d, orders o

-- Recursion and table functions

-- allow
WITH RECURSIVE rec (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rec WHERE n < 30) SELECT n FROM rec
-- allow
WITH RECURSIVE rec (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rec WHERE n < (SELECT MAX(note) FROM orders o)) SELECT n FROM rec
-- allow
WITH RECURSIVE rec (n) AS (SELECT 9 UNION SELECT referrer FROM rec JOIN customers c ON c.id = n) SELECT n FROM rec
-- probe: recursion temporary scan
WITH RECURSIVE rec (n) AS (SELECT 1 UNION ALL SELECT id FROM rec JOIN customers c ON referrer = n) SELECT n FROM rec
-- probe: recursion temporary scan
WITH RECURSIVE rec (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rec WHERE n < 50 UNION ALL SELECT n + 2 FROM rec WHERE n < 50) SELECT n FROM rec
-- probe: join
WITH RECURSIVE rec (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rec WHERE n < 999) SELECT COUNT(*) FROM rec a, rec b, rec d
-- reject: recursion
WITH RECURSIVE rec (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM rec WHERE n < (SELECT COUNT(*) FROM events e WHERE e.kind > rec.n)) SELECT n FROM rec
-- allow
SELECT j.n FROM regions r, JSON_TABLE(r.label, '$[*]' COLUMNS (n INT PATH '$')) j
-- probe: join
SELECT j.n FROM customers c, JSON_TABLE(c.name, '$[*]' COLUMNS (n INT PATH '$')) j
