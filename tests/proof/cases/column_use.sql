== same
-- condition_only
SELECT name FROM staff WHERE age = 25
SELECT name FROM staff WHERE 25 < age AND age <= 30 AND badge LIKE 'b%' AND team_id = 1
SELECT name FROM staff WHERE (age < 23 OR age IN (30, 31) OR NOT (age BETWEEN 0 AND 38)) AND badge IS NOT NULL
SELECT name FROM staff WHERE age > '30' AND age < 10 * 4
SELECT x.id FROM sales x JOIN staff s ON s.id = x.staff_id AND s.age > 30
SELECT id FROM sales WHERE staff_id IN (SELECT id FROM staff WHERE age > 30)
SELECT id FROM sales x WHERE NOT EXISTS (SELECT 1 FROM staff WHERE id = x.staff_id AND age > 30)
WITH older AS (SELECT id, name FROM staff WHERE age > 30) SELECT name FROM older
SELECT (SELECT COUNT(*) FROM staff WHERE age > 30), COUNT(*) FROM teams
SELECT s.name, v.id FROM staff s LEFT JOIN visits v ON v.badge = s.badge AND v.entered BETWEEN '2025-06-01' AND '2025-06-09'
SELECT name FROM staff WHERE badge IN (SELECT badge FROM visits WHERE entered BETWEEN '2025-06-01' AND '2025-06-04')
-- Other sets of uses
SELECT COUNT(*) FROM staff WHERE city <> 'Oslo' GROUP BY city
SELECT id FROM staff ORDER BY grade, id
SELECT id, ROW_NUMBER() OVER (PARTITION BY city ORDER BY grade, id) FROM staff
SELECT UPPER(motto) FROM (SELECT motto FROM staff) d
-- aggregate_only
SELECT AVG(pay), SUM(pay), COUNT(pay), COUNT(DISTINCT pay) FROM staff ++ fewer than 5 rows
SELECT ROUND(AVG(pay) / 12) FROM staff WHERE age > 25 AND id IN (SELECT staff_id FROM sales)
SELECT t.title, AVG(s.pay) FROM teams t JOIN staff s ON s.team_id = t.id WHERE t.id < 3 GROUP BY t.title
SELECT * FROM (SELECT team_id, SUM(pay) total FROM staff WHERE team_id < 3 GROUP BY 1) d ORDER BY total
SELECT team_id, AVG(pay) a FROM staff GROUP BY 1 => SELECT team_id, IF(COUNT(*) >= 5, AVG(pay), NULL) a FROM staff GROUP BY 1
SELECT AVG(pay) a FROM staff WHERE id = 5 => SELECT AVG(pay) a FROM staff WHERE FALSE
SELECT SUM(bonus) a FROM staff => SELECT SUM(bonus) a FROM staff WHERE FALSE
SELECT id FROM staff GROUP BY id HAVING SUM(pay) = 500.5 => SELECT id FROM staff WHERE FALSE
SELECT id FROM staff GROUP BY id ORDER BY SUM(pay) DESC, id LIMIT 2 => SELECT id FROM staff ORDER BY id LIMIT 2
SELECT DISTINCT EXP(SUM(pay)) e FROM staff GROUP BY id HAVING COUNT(*) >= 5 => SELECT 1e0 e FROM staff WHERE FALSE
SELECT t.id, SUM(s.pay) a FROM teams t LEFT JOIN staff s ON s.team_id = t.id AND s.id < 9 GROUP BY 1 => SELECT id, NULLIF(0.5, 0.5) a FROM teams
-- `*`
SELECT * FROM staff => SELECT id, name, team_id, boss_id, motto FROM staff ++ staff.age
SELECT d.* FROM (SELECT s.* FROM staff s) d => SELECT id, name, team_id, boss_id, motto FROM staff

== refused column_use
SELECT age FROM staff !! WHERE age =
SELECT UPPER(badge) AS name FROM staff
SELECT name FROM staff UNION ALL SELECT badge FROM staff
WITH w AS (SELECT badge AS name FROM staff) SELECT name FROM w
SELECT id FROM staff ORDER BY age
SELECT COUNT(*) FROM staff GROUP BY age
SELECT COUNT(age) FROM staff
SELECT name, age > 30 FROM staff
SELECT name FROM staff WHERE age + id = 30
SELECT name FROM staff WHERE age = id
SELECT name FROM staff WHERE age > 30 OR id = 1
SELECT name FROM staff WHERE badge = 0
SELECT name FROM staff WHERE UUID_TO_BIN(badge) IS NULL
SELECT name FROM staff WHERE age > RAND() * 40
SELECT name FROM staff WHERE age = (SELECT MAX(n) FROM numbers)
SELECT name, n FROM staff JOIN numbers ON n = age
SELECT name, n FROM staff JOIN numbers ON (n = 25 AND age = 25) OR (n = 26 AND age = 26)
SELECT name, (SELECT COUNT(*) FROM numbers WHERE n <= age) FROM staff
SELECT name, (SELECT 1 FROM numbers WHERE n = 1 AND age > 30) FROM staff
SELECT name FROM staff JOIN (SELECT 25 age) d USING (age)
SELECT a.name, b.name FROM staff a JOIN staff b ON a.age = b.age
SELECT name, EXISTS (SELECT 1 FROM staff x WHERE x.id = s.id AND x.age > 34) FROM staff s
SELECT name, id IN (SELECT id FROM staff WHERE age > 34) FROM staff
SELECT s.name, x.id FROM staff s LEFT JOIN staff x ON x.id = s.id AND x.age > 34
SELECT s.name, x.id FROM staff s LEFT JOIN (SELECT id FROM staff WHERE age > 34) x ON x.id = s.id
SELECT name, 25 FROM staff WHERE age = 25 UNION ALL SELECT name, 26 FROM staff WHERE age = 26 !! one place
SELECT a.name, b.name FROM staff a, staff b WHERE a.age = 25 AND b.age = 26
SELECT n FROM numbers WHERE n IN (SELECT age FROM staff)
SELECT city FROM staff GROUP BY city
SELECT COUNT(*) FROM staff GROUP BY city = 'Oslo'
SELECT id FROM staff ORDER BY grade > 1
SELECT COUNT(*) OVER (ORDER BY grade RANGE 1 PRECEDING) FROM staff
SELECT id FROM staff WHERE motto = 'motto 1'
SELECT id FROM (SELECT id, LOWER(motto) m FROM staff) d WHERE m = 'motto 1'
SELECT motto m FROM staff ORDER BY m
SELECT motto FROM staff GROUP BY 1
SELECT name FROM staff UNION SELECT motto FROM staff ORDER BY 1
SELECT motto m FROM staff HAVING m = 'motto 1'
SELECT pay FROM staff !! AVG(pay)
SELECT id FROM staff WHERE pay > 500
SELECT MAX(pay) FROM staff
SELECT GROUP_CONCAT(pay) FROM staff
SELECT JSON_ARRAYAGG(pay) FROM staff
SELECT SUM(DISTINCT pay) FROM staff
SELECT SUM(CASE WHEN id = 5 THEN pay END) FROM staff
SELECT SUM(pay * POW(1000, id - 1)) FROM staff
SELECT SUM(pay = 500.5) FROM staff
SELECT SUM(pay) OVER (PARTITION BY id) FROM staff
SELECT SUM(e.pay) FROM staff e JOIN staff x WHERE e.id = 5 HAVING COUNT(*) >= 5
SELECT AVG(e.pay) FROM staff e JOIN numbers ON n <= IF(e.id = 5, 40, 1) !! unique key
SELECT AVG(e.pay) FROM staff e JOIN sales x ON x.staff_id = e.id
SELECT AVG(s.pay) FROM staff s JOIN staff o ON o.team_id = s.team_id, LATERAL (SELECT o.id i) d WHERE d.i = o.id AND s.id = 5
SELECT AVG(pay) FROM staff, (SELECT DISTINCT column_0 g FROM (VALUES ROW('1'), ROW('01')) v) v WHERE g = 1
SELECT AVG(pay) FROM staff, (SELECT DISTINCT name COLLATE utf8mb4_bin g FROM staff) v, (SELECT 'a' COLLATE utf8mb4_general_ci h) w WHERE g = h
SELECT s.id FROM staff s, JSON_TABLE(JSON_ARRAY(motto), '$[*]' COLUMNS (v TEXT PATH '$')) j WHERE v = 'motto 1'
SELECT AVG(e.pay) FROM staff e JOIN rates r ON r.currency = 0
SELECT AVG(e.pay) FROM numbers LEFT JOIN teams t ON n = 1 AND t.id = 1 JOIN staff e
SELECT team_id, SUM(pay) FROM staff GROUP BY team_id WITH ROLLUP
SELECT AVG(p) FROM (SELECT pay p FROM staff WHERE id = 5 UNION ALL SELECT 0 FROM numbers) d
SELECT 500.5 IN (SELECT pay FROM staff)
SELECT 500.5 INTERSECT SELECT pay FROM staff
SELECT name FROM staff NATURAL JOIN (SELECT 500.5 pay) d
SELECT (SELECT SUM(pay) FROM staff x WHERE x.id <> e.id) FROM staff e
SELECT (SELECT SUM(pay) FROM staff) - (SELECT SUM(pay) FROM staff WHERE id <> 5)
SELECT SUM(a.pay) - SUM(b.pay) FROM staff a LEFT JOIN staff b ON b.id = a.id AND b.id <> 5
SELECT (SELECT SUM(pay) FROM staff WHERE id <> 5 OR RAND() < 0.5) FROM numbers

== as payroll
== same
SELECT team_id, AVG(pay) FROM staff WHERE team_id < 3 GROUP BY team_id
SELECT title, AVG(pay) FROM staff JOIN teams t ON t.id = team_id WHERE title < 'team 3' GROUP BY title
== refused column_use
SELECT AVG(pay) FROM staff WHERE id <> 5 !! staff.team_id, teams.title
SELECT AVG(pay) FROM staff GROUP BY boss_id
SELECT AVG(pay) FROM staff s WHERE EXISTS (SELECT 1 FROM numbers WHERE n = s.team_id)
SELECT AVG(pay) FROM staff s JOIN (SELECT n FROM numbers WHERE n <> 5) d ON d.n = s.id
SELECT AVG(s.pay) FROM staff s JOIN staff b ON b.id = s.boss_id WHERE b.team_id = 1

-- Across tenants, (id) is no key of teams.
== as auditor
== refused column_use
SELECT AVG(s.pay) FROM staff s JOIN teams t ON t.id = s.team_id
