-- Units
== same
SELECT currency, SUM(amount), AVG(amount) FROM sales GROUP BY 1
SELECT SUM(amount * 2) FROM sales WHERE currency = 'EUR'
SELECT COUNT(amount), MAX(amount), SUM(amount > 5) FROM sales
SELECT SUM(CASE WHEN currency = 'EUR' THEN amount ELSE 0 END), SUM(IF(currency = 'JPY', amount, 0)) FROM sales
SELECT SUM(CASE currency WHEN 'EUR' THEN amount WHEN 'JPY' THEN amount * 0.006 END) FROM sales
SELECT SUM(amount * rate) FROM sales JOIN rates USING (currency)
SELECT r.currency, SUM(amount) FROM sales s JOIN rates r ON r.currency = s.currency GROUP BY r.currency
SELECT SUM(amount) OVER w FROM sales WINDOW w AS (PARTITION BY currency)
SELECT unit, SUM(total) FROM (SELECT currency unit, staff_id, SUM(amount) total FROM sales GROUP BY 1, 2) d GROUP BY unit
WITH euros AS (SELECT amount FROM sales WHERE currency = 'EUR') SELECT SUM(amount) FROM euros
SELECT currency, (SELECT SUM(amount) FROM sales s WHERE s.currency = r.currency) FROM rates r
SELECT amount - LAG(amount) OVER (PARTITION BY currency ORDER BY id), amount + 1 FROM sales
SELECT SUM(IF(currency = 'EUR', amount, amount * 0.006)), SUM(amount * (currency = 'EUR')) FROM sales
SELECT amount - (SELECT AVG(amount) FROM sales x WHERE x.currency = s.currency) FROM sales s
SELECT MAX(amount) - MIN(amount) FROM sales GROUP BY currency
== refused units
SELECT SUM(amount) FROM sales !! GROUP BY
SELECT staff_id FROM sales GROUP BY staff_id ORDER BY AVG(ROUND(amount))
SELECT SUM(amount) FROM sales WHERE currency IN ('EUR', 'JPY')
SELECT SUM(amount) FROM sales WHERE currency = 'EUR' OR id > 3
SELECT SUM(amount) FROM sales LEFT JOIN rates r ON sales.currency = 'EUR'
SELECT SUM(amount * id) FROM sales
SELECT currency, SUM(amount) FROM sales GROUP BY currency WITH ROLLUP
SELECT SUM(amount) OVER (ORDER BY id) FROM sales !! PARTITION BY
SELECT SUM(total) FROM (SELECT currency, SUM(amount) total FROM sales GROUP BY 1) d
SELECT SUM(amount) FROM (SELECT amount FROM sales WHERE currency = 'EUR' UNION ALL SELECT amount FROM sales WHERE currency = 'JPY') d
SELECT SUM(IF(currency = 'EUR', amount, 0)) + SUM(IF(currency = 'JPY', amount, 0)) FROM sales
SELECT a.amount + b.amount FROM sales a JOIN sales b ON b.id = a.id + 1
SELECT SUM(amount) FROM sales s, LATERAL (SELECT s.currency c) d WHERE d.c = s.currency
SELECT SUM((SELECT MAX(amount) FROM sales x WHERE x.staff_id = s.id)) FROM staff s
SELECT amount + LAG(amount) OVER (ORDER BY id) FROM sales
SELECT MAX(amount) + MIN(amount) FROM sales
SELECT STDDEV(amount) FROM sales
SELECT SUM(amount * (currency <> '')) FROM sales

-- Sums across joins
== same
SELECT SUM(s.team_id) FROM staff s JOIN sales x ON x.staff_id = s.id ++ staff.id = sales.staff_id
SELECT SUM(x.id), COUNT(s.id), MAX(s.id) FROM staff s JOIN sales x ON x.staff_id = s.id ++
WITH j AS (SELECT s.team_id FROM staff s JOIN sales x ON x.staff_id = s.id) SELECT SUM(team_id) FROM j ++ staff.id = sales.staff_id
SELECT SUM(s.team_id - COALESCE(x.id, 0)) FROM staff s LEFT JOIN sales x ON x.staff_id = s.id ++ staff.team_id
SELECT SUM(IF(x.id > 1, s.team_id, 0)) OVER () FROM staff s JOIN sales x ON x.staff_id = s.id ++ staff.team_id
SELECT SUM(n) FROM (SELECT team_id, COUNT(*) n FROM staff GROUP BY 1) d JOIN staff USING (team_id) ++ d.n
WITH j AS (SELECT s.id, title FROM staff s JOIN teams t ON t.id = team_id) SELECT SUM(x.id * j.id) FROM sales x JOIN j ON j.id = staff_id ++
WITH j AS (SELECT s.id, title FROM staff s JOIN teams t ON t.id = team_id) SELECT SUM(x.id) FROM sales x JOIN j ON j.id = staff_id ++
SELECT SUM(s.id) FROM staff s JOIN (SELECT staff_id FROM sales GROUP BY 1) x ON x.staff_id = s.id ++

-- Time ranges; the clock reads 2025-06-15.
SELECT id FROM visits WHERE entered >= '2025-06-01' AND entered < '2025-07-01'
SELECT id FROM visits WHERE '2025-06-10' < entered
SELECT id FROM visits WHERE DATE(entered) = '2025-06-05'
SELECT id FROM visits WHERE entered BETWEEN FROM_UNIXTIME(1749000000) AND DATE '2025-06-05' + INTERVAL 1 WEEK
SELECT id FROM visits WHERE entered > NOW() - INTERVAL 30 DAY
SELECT id FROM visits WHERE entered BETWEEN CURDATE() - INTERVAL 30 DAY AND NOW()
SELECT id FROM visits WHERE entered >= CURDATE() - INTERVAL WEEKDAY(CURDATE()) DAY
SELECT id FROM visits WHERE YEAR(entered) = 2025 AND MONTH(entered) = 6
SELECT id FROM visits WHERE CAST(entered AS DATE) IN ('2025-06-09', '2025-06-05')
SELECT id FROM visits WHERE entered BETWEEN '2025-06-01 00:00:00+00:00' AND '2025-06-09T00:00:00Z'
SELECT id FROM visits WHERE entered >= DATE_FORMAT(CURDATE(), '%Y-%m-01')
SELECT * FROM visits LIMIT 0 => SELECT id, staff_id, door, entered FROM visits LIMIT 0
== refused limit
SELECT id FROM visits !! entered >= NOW() - INTERVAL
SELECT id FROM visits WHERE entered < '2025-06-05'
SELECT id FROM visits WHERE entered >= '2025-01-01'
SELECT id FROM visits WHERE entered BETWEEN '2025-06-01' AND '2025-07-02'
SELECT id FROM visits WHERE entered > NOW() - INTERVAL 2 MONTH
SELECT id FROM visits WHERE entered > '2025-06-10' OR id > 0
SELECT id FROM visits WHERE YEAR(entered) = 2025
SELECT id FROM visits WHERE entered BETWEEN '2024-06-01' AND DATE '2024-06-02' + INTERVAL 0.5 YEAR
SELECT id FROM visits WHERE DATE(entered) IN ('2025-06-09', '2024-06-05')
SELECT id FROM visits WHERE MONTH(entered) = 6
SELECT v.id FROM visits v LEFT JOIN teams ON v.entered > '2025-06-10'
SELECT id FROM staff WHERE id IN (SELECT staff_id FROM visits)

== as declared
== same
SELECT COUNT(*) FROM sales x JOIN staff s ON s.id = x.staff_id, teams t WHERE s.team_id = t.id AND x.id > t.id
SELECT COUNT(*) FROM sales JOIN rates USING (currency)
SELECT COUNT(*) FROM sales a JOIN sales b ON a.staff_id = b.staff_id
SELECT COUNT(*) FROM staff a JOIN staff b ON a.id = b.boss_id OR a.boss_id = b.id
WITH w AS (SELECT staff_id who, COUNT(*) n FROM sales GROUP BY 1) SELECT name, n FROM (SELECT * FROM w) d JOIN staff ON who = id
SELECT id, n FROM teams, (SELECT COUNT(*) n FROM sales) total
SELECT id FROM staff s WHERE EXISTS (SELECT 1 FROM sales WHERE staff_id = s.id) AND team_id IN (SELECT id FROM teams)
SELECT id FROM sales a WHERE id > (SELECT AVG(id) FROM sales b WHERE b.sold < a.sold)
SELECT t.id, k FROM teams t, LATERAL (SELECT id k FROM staff WHERE team_id = t.id) l
WITH m AS (SELECT MONTH(sold) m, COUNT(*) n FROM sales GROUP BY 1) SELECT a.m, a.n - b.n FROM m a LEFT JOIN m b ON b.m = a.m - 1
SELECT id FROM sales JOIN (SELECT DATE(sold) d, MAX(id) top FROM sales GROUP BY 1) x ON x.d = DATE(sold)
WITH RECURSIVE days(d) AS (SELECT MIN(sold) FROM sales UNION ALL SELECT d + INTERVAL 1 DAY FROM days WHERE d < '2025-01-09') SELECT d, id FROM days LEFT JOIN sales ON DATE(sold) = d
WITH latest AS (SELECT MAX(sold) s FROM sales), since AS (SELECT s - INTERVAL 9 DAY v FROM latest) SELECT id FROM sales, since WHERE sold > v
SELECT s.id, x.id FROM staff s JOIN sales x ON x.id = (SELECT MAX(id) FROM sales WHERE staff_id = s.id)
SELECT (SELECT COUNT(*) FROM sales b WHERE b.sold BETWEEN a.sold - INTERVAL 7 DAY AND a.sold) FROM sales a
SELECT COUNT(*) FROM sales x JOIN staff s ON s.id <=> x.staff_id
SELECT COUNT(*) FROM staff s JOIN (SELECT name FROM staff GROUP BY name) d ON d.name = s.name
== refused join
SELECT COUNT(*) FROM sales x JOIN staff s ON s.id = x.id !! sales.staff_id = staff.id
SELECT COUNT(*) FROM sales, teams
SELECT COUNT(*) FROM sales x JOIN staff s ON s.id >= x.staff_id
SELECT COUNT(*) FROM sales x JOIN staff s ON s.id = x.staff_id OR s.id = 1
SELECT COUNT(*) FROM staff a JOIN staff b ON a.name = b.name
SELECT COUNT(*) FROM staff s JOIN (SELECT id staff_id FROM sales) x ON x.staff_id = s.id
SELECT COUNT(*) FROM staff s JOIN (SELECT staff_id + 0 k FROM sales) x ON x.k = s.id
SELECT COUNT(*) FROM staff s JOIN (SELECT staff_id k FROM sales UNION SELECT id FROM teams) x ON x.k = s.id
SELECT id FROM staff s WHERE EXISTS (SELECT 1 FROM sales x WHERE x.id = s.id)
SELECT id FROM staff WHERE id IN (SELECT id FROM teams)
SELECT COUNT(*) FROM staff s, numbers n, LATERAL (SELECT s.id, n.n) d WHERE s.id = n.n
SELECT COUNT(*) FROM staff s, LATERAL (SELECT s.id i, n FROM numbers) d WHERE d.i = d.n
SELECT (SELECT SUM(n = s.id) FROM numbers) FROM staff s
SELECT COUNT(*) FROM staff s JOIN (SELECT id + 0 k FROM sales GROUP BY 1) x ON x.k = s.id

== as basic
== same
SELECT title, COUNT(*) FROM staff JOIN teams t ON t.id = team_id GROUP BY 1 HAVING COUNT(*) > 2 ORDER BY 1
== refused unsupported
SELECT 1 FROM staff LEFT JOIN teams t ON t.id = team_id
SELECT id FROM staff WHERE id IN (SELECT 1)
SELECT id FROM (SELECT id FROM staff) d
SELECT id FROM staff UNION SELECT 1
SELECT RANK() OVER (ORDER BY id) FROM staff

== as none
== same
SELECT 1, @@autocommit
== refused unsupported
SELECT id FROM staff
SELECT (SELECT COUNT(*) FROM rates)
