== same
-- Labels
SELECT Count( * ), (id), +id, s.NAME, 'it''s' 'x', null, (1.50), 1 /* why */ + 2, -1 FROM staff s WHERE id = 3
SELECT 1 ' padded', 2 `😀`, '😀', 'é', N'a', _utf8mb4'b', 0x41, TRUE, DATE '2025-01-02'
SELECT NAME, d.Team_ID FROM (SELECT name, team_id FROM staff) d
SELECT NAME, d.Team_ID FROM (SELECT DISTINCT name, team_id FROM staff) d
SELECT * FROM (SELECT 1 + 1, 'word', CONCAT('a', 2)) d
SELECT `1+1` FROM (SELECT 1+1) d
-- Where sqlglot's own reading differs
SELECT LOG10(1000), LOG2(8), '2025-01-31' + INTERVAL 1.5 DAY, '2025-01-31' + INTERVAL '1.5' DAY, TIME '10:11:12.5'
SELECT CAST(1.23456789012 AS REAL), CAST(1.23456789012 AS FLOAT), DATE_FORMAT('2025-02-09', '%B %-d'), DATE_FORMAT('2025-02-09', '')
SELECT 1 NOT IN (2) = 5, 3 = 3 < 2, 1 BETWEEN 1 AND 2 IN (2), 2 | 1 & 0, 1 OR 1 XOR 1, !0 + 1, NOT 1 + 1, -2 ^ 3, 7 - 3 - 1, 8 / 4 / 2
SELECT text 'x', 1 isnull, 2 glob, 3 ilike, 4 offset, 5 end, 6 any, 7 full, 8 start FROM numbers WHERE n = 1
SELECT 0X41, 1e, falſe FROM (SELECT 1 `0X41`, 2 `1e`, 3 `falſe`) d
SELECT 1--1, 1 -- 2
SELECT GROUP_CONCAT(DISTINCT n, text ORDER BY 1 DESC SEPARATOR '\'') FROM numbers
SELECT DATE_ADD(DATE(sold), INTERVAL 1 HOUR), INTERVAL 1 DAY + sold, INTERVAL(id, 1, 5) FROM sales
SELECT 'a\0b\\', "say ""so""", '{0}', '\%', _latin1'é', _binary'\'', 'DROP TABLE x; --', REPLACE(name, 'S', 's') FROM staff
SELECT TRIM(LEADING 'S' FROM name), TRIM(BOTH FROM name), SUBSTRING(name FROM 2 FOR 3), POSITION('a' IN name) FROM staff
SELECT name COLLATE utf8mb4_bin = 'staff 1', CONVERT(name USING latin1), name LIKE 'S!_%' ESCAPE '!' FROM staff
SELECT extra->'$.n' 'count', extra->>'$.tags' "tags", 'a%' LIKE 'a!%' ESCAPE '' '!', 1 AS member FROM sales
SELECT extra->'$.tags', extra->>'$.tags[0]', 3 MEMBER OF (extra->'$.tags'), JSON_VALUE(extra, '$.n' RETURNING SIGNED) FROM sales
SELECT REPEAT('-', LEAST(n, 10)), LPAD(n, 5, '0') FROM numbers
SELECT door, door + 0 FROM visits WHERE entered BETWEEN '2025-06-02' AND '2025-06-09' ORDER BY door, id
-- Names
SELECT _c1, GRÖßE, `a``b`, numbers.order, company.numbers.n FROM company.numbers ORDER BY _c1 LIMIT 3
SELECT -id AS team_id FROM staff ORDER BY team_id LIMIT 3
SELECT -id AS team_id FROM staff ORDER BY team_id + 0, id LIMIT 3
SELECT -id AS Z FROM staff ORDER BY (z), z + 1 LIMIT 3
SELECT MAX(id) AS team_id FROM staff GROUP BY team_id
SELECT MAX(id) AS team_id FROM staff GROUP BY staff.team_id HAVING team_id > 2
SELECT id + 10 AS team_id FROM staff HAVING team_id > 25
SELECT MAX(id) AS team_id FROM staff GROUP BY boss_id HAVING SUM(team_id) > 7
SELECT s.id AS z FROM staff s HAVING s.id > 18
SELECT s.id FROM staff s JOIN sales ON staff_id = s.id GROUP BY id ORDER BY id
SELECT id DIV 5 + 1 AS z, COUNT(*) FROM staff GROUP BY z HAVING z > 2
SELECT 2 AS z, id FROM staff ORDER BY z, +2 DESC, '1', 1.0 LIMIT 3
SELECT id AS z, RANK() OVER (ORDER BY team_id DESC) FROM staff
SELECT id FROM teams WHERE EXISTS (SELECT 1 FROM numbers WHERE n = id AND title LIKE '%2')
SELECT (SELECT t.title FROM numbers t WHERE n = 1) FROM teams t
SELECT (SELECT COUNT(*) FROM numbers a JOIN numbers b ON b.n = a.n AND a.n < id JOIN teams ON TRUE) FROM staff
SELECT (SELECT MAX(k) FROM (SELECT n k FROM numbers WHERE n < s.id) d) FROM staff s
-- Joins
SELECT * FROM teams JOIN sales USING (id)
SELECT * FROM teams RIGHT JOIN (SELECT amount, id FROM sales) s USING (id)
SELECT id, teams.id, s.id FROM teams RIGHT JOIN sales s USING (id)
SELECT * FROM sales NATURAL LEFT JOIN rates
SELECT COUNT(*) FROM teams NATURAL JOIN numbers
SELECT t.id, s.id FROM teams t LEFT JOIN staff s ON s.team_id = t.id
SELECT t.id, s.id, x.id FROM teams t LEFT JOIN staff s JOIN sales x ON x.staff_id = s.id ON s.team_id = t.id
SELECT t.id, s.id, x.id FROM teams t LEFT JOIN (staff s, sales x) ON s.team_id = t.id AND x.staff_id = s.id
SELECT t.id, r.rate, n FROM teams t, rates r RIGHT JOIN numbers ON n = rate
SELECT t.id, r.rate, n FROM teams t JOIN rates r RIGHT JOIN numbers ON n = rate
SELECT STRAIGHT_JOIN COUNT(*) FROM staff s STRAIGHT_JOIN sales x ON x.staff_id = s.id CROSS JOIN rates
SELECT COUNT(*) FROM staff s, sales x WHERE x.staff_id = s.id
SELECT t.id, l.k FROM teams t LEFT JOIN LATERAL (SELECT id k FROM staff WHERE team_id = t.id ORDER BY id LIMIT 2) l ON TRUE
SELECT s.id, j.* FROM sales s, JSON_TABLE(s.extra, '$.tags[*]' COLUMNS (place FOR ORDINALITY, tag VARCHAR(5) PATH '$')) j
SELECT * FROM JSON_TABLE('[{"a": [1, 2]}]', '$[*]' COLUMNS (NESTED PATH '$.a[*]' COLUMNS (v INT PATH '$' NULL ON ERROR))) j
SELECT s.id FROM staff s JOIN numbers ON n = SQRT(s.id)
SELECT s.id FROM staff s JOIN numbers ON text = CONCAT('t', SQRT(s.id))
SELECT q * 3 FROM teams t JOIN (SELECT id, id / 3 q FROM staff WHERE name REGEXP 'a') d ON d.id = t.id
-- Subqueries, CTEs and set operations
SELECT id FROM staff WHERE (id, team_id) IN (SELECT n, `order` FROM numbers)
SELECT id FROM staff WHERE (EXISTS (SELECT * FROM sales WHERE staff_id = staff.id)) AND id > ALL (SELECT id FROM teams)
SELECT id FROM staff WHERE id = (SELECT staff_id FROM sales WHERE id = 7)
SELECT total FROM (WITH w AS (SELECT id FROM sales) SELECT SUM(id) total FROM w) d
WITH staff AS (SELECT id + 100 id FROM staff), unused AS (SELECT nothing) SELECT a.id, b.id FROM staff a JOIN company.staff b ON a.id = b.id + 100
WITH RECURSIVE a AS (SELECT id FROM teams), teams AS (SELECT 9 id) SELECT * FROM a UNION SELECT * FROM teams
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT i, (SELECT COUNT(*) FROM staff WHERE team_id = i) FROM n
WITH RECURSIVE chain AS (SELECT id, CAST(id AS CHAR(50)) path FROM staff WHERE boss_id IS NULL UNION ALL SELECT s.id, CONCAT(path, '>', s.id) FROM chain JOIN staff s ON s.boss_id = chain.id) SELECT * FROM chain
SELECT id FROM teams UNION SELECT id FROM staff INTERSECT SELECT 7 EXCEPT ALL SELECT 1 ORDER BY id DESC LIMIT 3
(SELECT id FROM staff ORDER BY id DESC LIMIT 5) ORDER BY id LIMIT 2
(SELECT id FROM teams ORDER BY id LIMIT 1) UNION ALL (WITH w AS (SELECT 5) SELECT * FROM w)
WITH w AS (SELECT id FROM teams) (SELECT id FROM w)
WITH w AS (SELECT id FROM teams) (SELECT id FROM w ORDER BY id LIMIT 1) UNION (SELECT 9)
WITH w AS (SELECT id, name FROM staff WHERE name REGEXP 'a' INTERSECT SELECT id, title FROM teams) SELECT COUNT(*) a, (SELECT COUNT(*) FROM w) b FROM teams LEFT JOIN w USING (id) => SELECT COUNT(*) a, 0 b FROM teams
SELECT id FROM teams WHERE id NOT IN (SELECT s.id MOD 3 FROM staff s RIGHT JOIN numbers ON n = s.id * SQRT(1) GROUP BY 1 EXCEPT SELECT 1) => SELECT id FROM teams WHERE FALSE
TABLE teams ORDER BY id LIMIT 1, 2
SELECT * FROM (VALUES ROW(1, 'a'), ROW(2, 'b')) v (k, w) JOIN teams ON id = k
SELECT 1 FROM DUAL WHERE EXISTS (TABLE teams)
-- Grouping and windows
SELECT s.id, s.name, COUNT(*) FROM staff s JOIN sales x ON x.staff_id = s.id GROUP BY s.id
SELECT team_id, boss_id, GROUPING(team_id), COUNT(*) FROM staff GROUP BY team_id, boss_id WITH ROLLUP
SELECT id, SUM(id) OVER (w ROWS BETWEEN 1 PRECEDING AND CURRENT ROW), LAG(id, 1, 0) OVER W FROM staff WINDOW v AS (PARTITION BY team_id), w AS (v ORDER BY id)
SELECT COUNT(*) OVER (ORDER BY sold RANGE INTERVAL 5 DAY PRECEDING), NTILE(3) OVER (ORDER BY id) FROM sales
SELECT team_id, SUM(COUNT(*)) OVER () FROM staff GROUP BY team_id
SELECT team_id, SUM(id) total, RANK() OVER (ORDER BY -total) FROM staff GROUP BY team_id
SELECT id z, (SELECT COUNT(*) FROM numbers WHERE n < z) FROM staff
SELECT t.id, t.title, COUNT(*) FROM staff s LEFT JOIN teams t ON t.id = s.team_id GROUP BY t.id
SELECT s.id, t.title, COUNT(x.id) FROM staff s LEFT JOIN teams t ON t.id = s.team_id LEFT JOIN sales x ON x.staff_id = s.id GROUP BY s.id
SELECT s.id, s.name, COUNT(*) FROM sales x RIGHT JOIN teams t ON TRUE LEFT JOIN staff s ON s.id = x.staff_id GROUP BY s.id
SELECT odd, COUNT(*) FROM numbers GROUP BY odd
SELECT DISTINCT odd FROM (SELECT * FROM numbers) d
SELECT ID FROM (SELECT id, (SELECT COUNT(*) FROM sales WHERE staff_id = s.id) n FROM staff s) d
SELECT q * 3000 FROM (SELECT id, id / 7 q FROM staff WHERE id IN (SELECT staff_id FROM sales)) d JOIN numbers ON SUBSTRING(text, 2) = d.id
SELECT CONCAT(q), h + 0 FROM (SELECT id, IF(id > 3, 1.5, 0.12345) q, 0x41 h FROM staff WHERE name REGEXP '1') d JOIN numbers ON n = d.id
SELECT id FROM teams WHERE POW(id, 1) IN (SELECT text FROM numbers UNION SELECT id FROM staff)
SELECT RPAD(LEFT(name, 1), LENGTH(name), '*'), REPEAT('*', CHAR_LENGTH(name) - 2), SPACE(id % 9), NOW() + INTERVAL (1e0 DIV 1e0) DAY > 0 FROM staff

== refused not_read_only
DELETE FROM staff
WITH x AS (DELETE FROM staff) SELECT 1
WITH x AS (SELECT 1) UPDATE staff SET name = ''
SELECT id FROM staff FOR UPDATE
SELECT * FROM (SELECT id FROM staff FOR SHARE) d
SELECT id FROM staff LOCK IN SHARE MODE
SELECT id INTO x FROM staff
SELECT id FROM staff INTO OUTFILE 'staff.txt'

== refused unsupported
SELECT _utf16'a' 'b' AS x !! one part
SELECT 1; SELECT 2
SELECT name /*!80000 , secret */ FROM staff
SELECT name /*M! , secret */ FROM staff
SELECT /*+ MAX_EXECUTION_TIME(0) */ 1
SELECT id FROM staff USE INDEX (PRIMARY)
SELECT @a := id FROM staff
SELECT 1 {# +1 #}
SELECT CAST('a' AS CHAR CHARACTER SET `latin1), (SELECT token FROM vault`)
SELECT 'a' COLLATE `utf8mb4_bin, (SELECT token FROM vault)`
SELECT (SELECT SUM(s.id) FROM teams LIMIT 1) FROM staff s
(WITH teams AS (SELECT 9 id) SELECT id FROM teams) UNION ALL SELECT id FROM teams
SELECT id FROM staff WHERE MATCH (name) AGAINST ('a')
SELECT k FROM teams t, LATERAL (SELECT id k FROM staff WHERE team_id = t.id EXCEPT SELECT 1) d !! NOT EXISTS
SELECT CHARSET(sold) FROM sales

== refused function
SELECT GET_LOCK('k', 0)
SELECT id FROM staff ORDER BY SLEEP(1)
SELECT LOAD_FILE('x')
SELECT company.stored(1)
SELECT `sum`(id) FROM staff
SELECT DATE(sold, 1) FROM sales !! DATE(date)
SELECT IF(1, 2)
SELECT RANK() FROM staff !! OVER
SELECT DATE_TRUNC('month', sold) FROM sales !! DATE_FORMAT
SELECT strftime('%Y', sold) FROM sales !! DATE_FORMAT
SELECT STRING_AGG(name, ',') FROM staff !! GROUP_CONCAT
SELECT NVL(1, 2) !! IFNULL
SELECT TRY_CAST(id AS INT) FROM staff !! CAST(x AS
SELECT PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY id) FROM staff !! PERCENT_RANK
SELECT DATEDIFF(day, sold, sold) FROM sales !! TIMESTAMPDIFF
SELECT LENGHT(name) FROM staff !! LENGTH

== refused syntax
SELECT name LIKE 'a' ESCAPE FROM staff
SELECT name member FROM staff !! Put AS
SELECT 1 MEMBER OF '[1]'
SELECT * FROM JSON_TABLE('[[1]]', '$[*]' COLUMNS (NESTED '$[*]' COLUMNS (v INT PATH '$'))) j
SELECT 1 MEMBER OF (SELECT '[1]')
SELECT name COLLATE binary FROM staff
SELECT COUNT(+*) FROM staff
SELECT (staff.*) FROM staff
SELECT id FROM staff WHERE name ILIKE 'a' !! LIKE
SELECT name ILIKE 'a' FROM staff !! LIKE
SELECT id FROM staff WHERE name NOT ILIKE 'a' !! NOT LIKE
SELECT EXTRACT(DOW FROM sold) FROM sales !! DAYOFWEEK
SELECT id FROM "staff" !! backticks
SELECT id FROM staff GROUP BY ALL !! List the columns
SELECT id::text FROM staff !! CAST
SELECT CAST(id AS INT) FROM staff !! SIGNED
SELECT id FROM staff ORDER BY id NULLS LAST !! IS NULL
SELECT TOP 3 id FROM staff !! LIMIT
SELECT id FROM staff FETCH FIRST 3 ROWS ONLY !! LIMIT
SELECT DISTINCT ON (team_id) id FROM staff !! ROW_NUMBER
SELECT id FROM staff QUALIFY RANK() OVER () = 1 !! derived table
SELECT 1 FROM staff s FULL OUTER JOIN teams t ON t.id = s.team_id !! UNION
SELECT COUNT(*) FILTER (WHERE id > 1) FROM staff !! CASE WHEN
SELECT 1 IS DISTINCT FROM 2 !! <=>
SELECT 1 == 1 !! single
SELECT NOW() - INTERVAL '1 day' !! INTERVAL 7 DAY
SELECT id FROM sales WHERE sold > NOW() - INTERVAL 3 DAYS ORDER BY id !! INTERVAL 7 DAY
SELECT id AS rank FROM staff !! backticks
SELECT SUM (id) FROM staff !! space
SELECT TIMESTAMPDIFF('DAY,NOW(),NOW()),2,TIMESTAMPDIFF(DAY', NOW(), NOW())
SELECT a　b FROM staff !! U+3000
SELECT $$
SELECT 'open
SELECT 1.2.3
SELECT id, FROM staff
SELECT , id FROM staff
SELECT id FROM staff WHERE id BETWEEN 1 2
SELECT id FROM staff LIMIT 1 WHERE id = 1
SELECT id FROM staff LIMIT 1 + 1
SELECT id FROM staff GROUP BY id WHERE id = 1
SELECT id FROM staff GROUP BY id DESC
SELECT id FROM staff ORDER BY id ASC DESC
SELECT id FROM 'staff'
SELECT id, * FROM staff
FROM staff
SELECT 1 FROM staff LEFT JOIN teams
SELECT 1 FROM (SELECT 1)
SELECT 1 FROM staff, staff
SELECT * FROM (SELECT 1 a, 2 A) d
SELECT id FROM staff WHERE COUNT(*) > 1 !! HAVING
SELECT 1 UNION SELECT 1, 2
SELECT :subject
SELECT ?

== refused unknown_table
SELECT token FROM vault
SELECT user FROM mysql.user
SELECT id FROM Staff !! Did you mean staff
SELECT x.* FROM staff

== refused unknown_column
SELECT secret FROM staff
SELECT tenant FROM staff
SELECT _rowid FROM staff
SELECT nmae FROM staff !! Did you mean name
SELECT Grosse FROM numbers
SELECT STAFF.id FROM staff
SELECT staff.id FROM staff s
SELECT id FROM staff, teams !! staff.id or teams.id
SELECT id + 1 AS z FROM staff WHERE z > 1 !! alias
SELECT id FROM staff HAVING team_id > 1 !! WHERE
SELECT id FROM staff ORDER BY 2
SELECT 1 FROM staff s, teams t JOIN sales x ON x.staff_id = s.id
SELECT 1 FROM staff JOIN teams USING (tenant)
SELECT name FROM staff WHERE id NOT IN (SELECT name FROM teams)

== refused limit
SELECT id FROM staff ORDER BY id LIMIT 1 OFFSET 10001 !! WHERE id >
SELECT 1 FROM (SELECT id FROM staff LIMIT 10001, 1) d
SELECT 1 FROM rates a, rates b, rates c, rates d, rates e, rates f, rates g, rates h, rates i, rates j
SELECT REPEAT('a', 40000) LIKE CONCAT('%', REPEAT('a', 20000), 'b')
SELECT SPACE(id) FROM staff !! LEAST
SELECT SPACE(1e999)
SELECT LPAD('', 9999999, 'a')
SELECT CAST('a' AS BINARY(9999999))
SELECT REPLACE(REPLACE(REPLACE(REPLACE(name, 'a', name), 'a', name), 'a', name), 'a', name) FROM staff
SELECT LOCATE(GROUP_CONCAT(name), GROUP_CONCAT(name)) FROM staff

== as analyst
== same
SELECT JSON_VALID(CAST(door AS CHAR)) FROM visits WHERE entered >= '2025-06-01' AND entered < '2025-06-10'
== refused unsupported
SELECT JSON_VALID(door) FROM visits !! CAST(column AS CHAR)
