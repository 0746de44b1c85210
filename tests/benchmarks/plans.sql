-- Statements whose plan a guard could spoil, on the tables of tpch.py. The clock stands at 1998-07-15 12:00.
-- {customer}, {order} and {part} are ids of the caller's, and {name} is that customer's name. A statement ends in ";".

-- selective_joins
SELECT c_name, o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey WHERE c_custkey = {customer} AND o_comment REGEXP 'ly|ing';
SELECT c_name, o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey AND o_comment REGEXP LEFT(c_comment, 1) WHERE c_name = '{name}';
SELECT l_linenumber, p_name FROM orders JOIN lineitem ON l_orderkey = o_orderkey JOIN part ON p_partkey = l_partkey WHERE o_orderkey = {order} AND LN(l_extendedprice) > 1;
SELECT o_orderkey, SUM(l_quantity) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_custkey = {customer} AND l_extendedprice / l_quantity > 1000 GROUP BY o_orderkey;
SELECT n_name, COUNT(*) FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey WHERE o_orderdate BETWEEN '1997-03-01' AND '1997-03-07' AND SQRT(o_totalprice) > 100 GROUP BY n_name;
SELECT c_name, o_orderkey FROM customer LEFT JOIN orders ON o_custkey = c_custkey AND o_comment REGEXP '^[a-m]' WHERE c_custkey = {customer};
SELECT c_name, o_orderkey, l_linenumber FROM customer LEFT JOIN orders ON o_custkey = c_custkey AND o_comment REGEXP '^[a-m]' LEFT JOIN lineitem ON l_orderkey = o_orderkey WHERE c_custkey = {customer};
SELECT o_orderkey FROM orders WHERE o_custkey = {customer} AND EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = o_orderkey AND l_comment REGEXP 'ly');
SELECT o_orderkey FROM orders WHERE o_custkey = {customer} AND NOT EXISTS (SELECT 1 FROM lineitem WHERE l_orderkey = o_orderkey AND POW(l_quantity, 2) > 2000);
SELECT p_name FROM part WHERE p_partkey IN (SELECT l_partkey FROM lineitem WHERE l_orderkey = {order} AND l_comment REGEXP '[aeiou]');
SELECT s_name, ps_availqty FROM partsupp JOIN supplier ON s_suppkey = ps_suppkey WHERE ps_partkey = {part} AND ps_availqty * ps_availqty > 100;
SELECT o_orderkey, c_name FROM orders JOIN customer ON c_custkey = o_custkey WHERE o_clerk REGEXP '[1-8]$' ORDER BY o_orderkey DESC LIMIT 10;
SELECT c_name, o.o_orderkey FROM customer JOIN (SELECT o_orderkey, o_custkey FROM orders WHERE o_comment REGEXP 'e') o ON o.o_custkey = c_custkey WHERE c_custkey = {customer};
WITH recent AS (SELECT o_orderkey, o_custkey, o_orderdate FROM orders WHERE CAST(RIGHT(o_clerk, 4) AS UNSIGNED) > 10) SELECT COUNT(*) FROM recent WHERE o_orderdate = '1997-03-03';
SELECT c_name, t.spent FROM customer JOIN (SELECT o_custkey, SUM(o_totalprice) AS spent FROM orders WHERE o_comment REGEXP 'e' GROUP BY o_custkey) t ON t.o_custkey = c_custkey WHERE t.o_custkey = {customer};
SELECT o_orderkey FROM orders JOIN customer ON c_custkey = o_custkey WHERE (o_orderkey = {order} AND c_phone REGEXP '^[123]') OR (o_orderkey = {order} + 32 AND c_name REGEXP 'Cust');
SELECT o_orderkey, c_name FROM orders JOIN customer ON c_custkey = o_custkey WHERE o_orderkey = '{order}' AND c_comment REGEXP 'e';
SELECT c_name, (SELECT COUNT(*) FROM orders WHERE o_custkey = c_custkey AND o_comment REGEXP 'ly') FROM customer WHERE c_custkey BETWEEN {customer} AND {customer} + 20;

-- expression_joins
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderkey = a.o_orderkey + 1 WHERE a.o_orderdate BETWEEN '1997-03-01' AND '1997-03-31';
SELECT COUNT(*) FROM customer a JOIN customer b ON b.c_custkey = a.c_custkey + 1 WHERE b.c_acctbal > a.c_acctbal;
SELECT COUNT(*) FROM orders JOIN customer ON c_name = CONCAT('Customer#', RIGHT(o_clerk, 9)) WHERE o_orderdate BETWEEN '1997-03-01' AND '1997-03-31';
SELECT COUNT(*) FROM orders JOIN customer ON c_name = REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer') WHERE o_orderdate BETWEEN '1997-03-01' AND '1997-03-31';
SELECT n_name, COUNT(*) FROM customer JOIN nation ON n_nationkey = CAST(LEFT(c_phone, 2) AS SIGNED) - 10 GROUP BY n_name;
SELECT c_name FROM orders JOIN customer ON c_custkey = CAST(JSON_EXTRACT(JSON_OBJECT('id', o_custkey), '$.id') AS SIGNED) WHERE o_orderkey = {order};
SELECT COUNT(*), COUNT(b.o_orderkey) FROM orders a LEFT JOIN orders b ON b.o_orderkey = a.o_orderkey - 1 WHERE a.o_custkey = {customer};
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderdate = a.o_orderdate + INTERVAL 1 DAY WHERE a.o_custkey = {customer};
SELECT COUNT(*) FROM supplier JOIN customer ON CAST(RIGHT(c_name, 9) AS UNSIGNED) = CAST(RIGHT(s_name, 9) AS UNSIGNED);
SELECT COUNT(*) FROM orders a WHERE a.o_custkey = {customer} AND EXISTS (SELECT 1 FROM orders b WHERE b.o_orderkey = a.o_orderkey + 1);
SELECT COUNT(*) FROM lineitem a JOIN lineitem b ON b.l_orderkey = a.l_orderkey AND b.l_linenumber = a.l_linenumber + 1 WHERE a.l_orderkey BETWEEN {order} AND {order} + 500;
SELECT COUNT(*) FROM customer JOIN orders a ON a.o_custkey = c_custkey JOIN orders b ON b.o_orderkey = a.o_orderkey + 1 WHERE c_name = '{name}';
SELECT COUNT(*) FROM customer WHERE c_name IN (SELECT REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer') FROM orders WHERE o_orderdate = '1997-03-03');

-- subqueries
SELECT o_orderkey FROM orders WHERE o_orderdate = (SELECT MAX(o_orderdate) FROM orders);
SELECT o_totalprice FROM orders WHERE o_orderkey = (SELECT MAX(o_orderkey) FROM orders);
SELECT o_orderkey FROM orders WHERE o_custkey = (SELECT c_custkey FROM customer WHERE c_name = '{name}');
SELECT o_orderkey FROM orders WHERE o_custkey = (SELECT c_custkey FROM customer WHERE c_name = '{name}' LIMIT 1);
SELECT o_orderkey FROM orders WHERE o_custkey = (SELECT o_custkey FROM orders WHERE o_orderkey = {order});
SELECT o_orderkey FROM orders WHERE o_custkey = (SELECT MIN(c_custkey) FROM customer WHERE c_phone REGEXP '^2[0-9]-1');
SELECT l_linenumber FROM lineitem WHERE l_orderkey = (SELECT o_orderkey FROM orders WHERE o_custkey = {customer} ORDER BY o_orderdate DESC, o_orderkey DESC LIMIT 1);
SELECT c_name, o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey WHERE c_custkey = (SELECT c_custkey FROM customer ORDER BY LN(c_acctbal + 1000) DESC, c_custkey LIMIT 1);
SELECT COUNT(*) FROM orders WHERE o_orderdate > (SELECT MAX(o_orderdate) FROM orders) - INTERVAL 7 DAY;
SELECT COUNT(*) FROM orders WHERE o_orderdate >= (SELECT DATE_SUB(MAX(o_orderdate), INTERVAL 7 DAY) FROM orders);
SELECT o_orderkey FROM orders a WHERE o_custkey = {customer} AND o_totalprice = (SELECT MAX(b.o_totalprice) FROM orders b WHERE b.o_custkey = a.o_custkey);
SELECT c_name, o_totalprice FROM customer JOIN orders a ON a.o_orderkey = (SELECT MAX(b.o_orderkey) FROM orders b WHERE b.o_custkey = c_custkey) WHERE c_custkey BETWEEN {customer} AND {customer} + 20;
SELECT c_name, o_totalprice FROM customer LEFT JOIN orders a ON a.o_orderkey = (SELECT b.o_orderkey FROM orders b WHERE b.o_custkey = c_custkey ORDER BY b.o_totalprice DESC LIMIT 1) WHERE c_custkey BETWEEN {customer} AND {customer} + 20;

-- date_filters
SELECT COUNT(*) FROM orders WHERE o_orderdate >= NOW() - INTERVAL 7 DAY;
SELECT o_orderdate, SUM(o_totalprice) FROM orders WHERE o_orderdate BETWEEN FROM_UNIXTIME(899000000) AND NOW() - INTERVAL 1 DAY GROUP BY 1;
SELECT COUNT(*) FROM orders WHERE o_orderdate >= DATE_FORMAT(CURDATE(), '%Y-%m-01') AND o_orderdate <= LAST_DAY(CURDATE());
SELECT COUNT(*) FROM orders WHERE o_orderdate >= DATE_SUB(CURDATE(), INTERVAL WEEKDAY(CURDATE()) DAY);
SELECT COUNT(*) FROM orders WHERE o_orderdate >= STR_TO_DATE('01/07/1998', '%d/%m/%Y');
SELECT COUNT(*) FROM orders WHERE o_orderdate >= STR_TO_DATE(CONCAT(DATE_FORMAT(NOW(), '%Y-%m'), '-01'), '%Y-%m-%d');
SELECT COUNT(*) FROM orders WHERE o_orderdate >= CONCAT(YEAR(NOW()), '-07-01');
SELECT COUNT(*) FROM orders WHERE o_orderdate >= MAKEDATE(YEAR(NOW()), 1) + INTERVAL QUARTER(NOW()) - 1 QUARTER;
SELECT COUNT(*) FROM orders WHERE o_orderdate >= CONVERT_TZ('1998-07-01 00:00:00', '+02:00', '+00:00');
SELECT COUNT(*) FROM orders WHERE o_orderdate >= CAST('1998-07-01' AS DATE) AND o_orderdate < DATE(DATE_ADD(NOW(6), INTERVAL 1 DAY));
SELECT COUNT(*) FROM orders WHERE o_orderdate >= '1998-07-01T00:00:00Z';
SELECT COUNT(*) FROM orders WHERE o_orderdate >= TIMESTAMPADD(WEEK, -2, CURRENT_TIMESTAMP);
SELECT COUNT(*) FROM orders WHERE o_orderdate >= FROM_UNIXTIME(UNIX_TIMESTAMP() - 7 * 86400);
SELECT COUNT(*) FROM orders WHERE o_orderdate >= FROM_UNIXTIME(899000000000 / 1000);
SELECT COUNT(*) FROM orders WHERE o_orderdate >= STR_TO_DATE(CONCAT(YEARWEEK(NOW()), ' Sunday'), '%X%V %W');
SELECT UNIX_TIMESTAMP(o_orderdate) DIV 86400 * 86400 AS time, AVG(o_totalprice) FROM orders WHERE o_orderdate BETWEEN FROM_UNIXTIME(899000000) AND FROM_UNIXTIME(900000000) GROUP BY 1 ORDER BY 1;
SELECT o_orderdate, SUM(l_extendedprice / l_quantity) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_orderdate >= CURDATE() - INTERVAL 7 DAY AND l_comment REGEXP 'e' GROUP BY 1;

-- only_guarded
SELECT c_name, o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey WHERE c_phone REGEXP '^20-1';
SELECT p_name, SUM(l_quantity) FROM part JOIN lineitem ON l_partkey = p_partkey WHERE p_name REGEXP '^green b' GROUP BY p_name;
SELECT COUNT(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE LOG10(o_totalprice) > 5.6;
SELECT COUNT(*) FROM orders WHERE o_comment REGEXP 'special.*requests';

-- mixed
SELECT o_orderkey, l_linenumber, s_name FROM orders JOIN lineitem ON l_orderkey = o_orderkey LEFT JOIN supplier ON s_suppkey = l_suppkey AND SQRT(s_acctbal + 1000) > 50 WHERE o_custkey = {customer};
SELECT c_name, last.o_totalprice FROM customer, LATERAL (SELECT o_totalprice FROM orders WHERE o_custkey = c_custkey AND o_comment REGEXP 'e' ORDER BY o_orderdate DESC, o_orderkey LIMIT 1) last WHERE c_custkey BETWEEN {customer} AND {customer} + 10;
WITH marked AS (SELECT o_orderkey, o_custkey FROM orders WHERE o_comment REGEXP 'ly') SELECT COUNT(*) FROM customer JOIN marked ON o_custkey = c_custkey WHERE c_name = '{name}';
SELECT COUNT(*) FROM customer WHERE EXISTS (SELECT 1 FROM orders WHERE o_custkey = c_custkey AND o_orderdate = '1997-05-05' AND o_clerk REGEXP '[0-7]$');
SELECT COUNT(*) FROM orders WHERE o_custkey IN (SELECT c_custkey FROM customer WHERE c_name = '{name}') AND o_comment REGEXP 'e';
SELECT COUNT(*) FROM orders WHERE o_custkey = {customer} AND o_orderkey NOT IN (SELECT l_orderkey FROM lineitem WHERE l_partkey = {part} AND l_comment REGEXP 'e');
SELECT COUNT(*) FROM orders WHERE (o_custkey, o_orderdate) IN (SELECT o_custkey, MAX(o_orderdate) FROM orders WHERE o_custkey = {customer} AND LN(o_totalprice) > 9 GROUP BY o_custkey);
SELECT o_orderkey FROM orders WHERE o_custkey = {customer} AND o_comment REGEXP 'ly' UNION SELECT l_orderkey FROM lineitem WHERE l_partkey = {part} AND l_comment REGEXP 'ly';
SELECT o_orderkey FROM (SELECT o_orderkey, o_custkey, RANK() OVER (PARTITION BY o_custkey ORDER BY o_totalprice DESC) AS place FROM orders WHERE o_comment REGEXP 'e') ranked WHERE o_custkey = {customer} AND place = 1;
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderkey BETWEEN a.o_orderkey - 3 AND a.o_orderkey + 3 WHERE a.o_custkey = {customer};
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_custkey = a.o_custkey AND b.o_totalprice > a.o_totalprice * EXP(0.1) WHERE a.o_orderdate = '1997-05-05';
SELECT COUNT(*) FROM lineitem JOIN partsupp ON ps_partkey = l_partkey + 1 WHERE l_orderkey = {order};
SELECT c_name, (SELECT p_name FROM part WHERE p_partkey = c_custkey + 7) FROM customer WHERE c_custkey BETWEEN {customer} AND {customer} + 10;
SELECT COUNT(*) FROM orders WHERE o_custkey = (SELECT c_custkey FROM customer WHERE c_name = '{name}') OR o_orderkey = {order};
SELECT COUNT(*) FROM orders WHERE o_orderdate BETWEEN (SELECT MIN(o_orderdate) FROM orders) AND (SELECT MIN(o_orderdate) FROM orders) + INTERVAL 5 DAY;
SELECT COUNT(*) FROM lineitem WHERE l_partkey = (SELECT ps_partkey FROM partsupp WHERE ps_partkey = {part} ORDER BY ps_supplycost / ps_availqty LIMIT 1);
WITH span AS (SELECT CURDATE() - INTERVAL 7 DAY AS first, CURDATE() AS last) SELECT COUNT(*) FROM orders, span WHERE o_orderdate BETWEEN span.first AND span.last;
SELECT COUNT(*) FROM orders WHERE o_orderdate >= LAST_DAY(NOW() - INTERVAL 1 MONTH) + INTERVAL 1 DAY AND o_orderdate < FROM_DAYS(TO_DAYS(NOW()));
SELECT COUNT(*) FROM orders WHERE o_orderdate >= COALESCE(STR_TO_DATE(NULLIF('', ''), '%Y-%m-%d'), CURDATE() - INTERVAL 3 DAY);
SELECT COUNT(*) FROM orders WHERE (o_orderdate >= CURDATE() - INTERVAL 3 DAY AND o_clerk REGEXP '1') OR o_orderdate = DATE(CONVERT_TZ(NOW(), '+00:00', '-08:00')) - INTERVAL 1 YEAR;

-- later
SELECT l_shipmode, SUM(l_extendedprice / l_quantity) FROM customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey WHERE c_name = '{name}' AND l_shipinstruct REGEXP 'PERSON|NONE' GROUP BY l_shipmode;
SELECT s_name, LN(ps_supplycost) FROM part JOIN partsupp ON ps_partkey = p_partkey JOIN supplier ON s_suppkey = ps_suppkey WHERE p_partkey BETWEEN {part} AND {part} + 30 AND s_phone REGEXP '^[12]' ORDER BY s_name;
SELECT o_orderkey, l_linenumber FROM lineitem JOIN orders ON o_orderkey = l_orderkey WHERE l_partkey = {part} AND SQRT(o_totalprice) > 200 ORDER BY l_extendedprice / l_quantity, 1, 2 LIMIT 5;
SELECT n_name, COUNT(*) FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = CAST(SUBSTRING_INDEX(c_phone, '-', 1) AS SIGNED) - 10 WHERE o_orderdate = '1996-02-02' GROUP BY n_name;
SELECT SUM(l_quantity) FROM orders JOIN lineitem ON l_orderkey = o_orderkey + 1 WHERE o_custkey = {customer};
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderdate = LAST_DAY(a.o_orderdate) + INTERVAL 1 DAY WHERE a.o_orderkey = {order};
SELECT l_linenumber, l_extendedprice / l_quantity FROM lineitem WHERE l_orderkey = (SELECT MAX(o_orderkey) FROM orders WHERE o_custkey = {customer} AND o_clerk REGEXP '[0-8]$');
SELECT SUM(l_extendedprice) / COUNT(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_orderdate = (SELECT o_orderdate FROM orders WHERE o_orderkey = {order});
SELECT c_name FROM customer WHERE c_custkey = (SELECT o_custkey FROM orders WHERE o_orderdate = '1996-02-02' ORDER BY LOG2(o_totalprice) DESC, o_orderkey LIMIT 1);
SELECT o_orderpriority, AVG(l_extendedprice / (1 - l_discount)) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_orderdate >= STR_TO_DATE(CONCAT('01.', MONTH(NOW()), '.', YEAR(NOW())), '%d.%m.%Y') GROUP BY 1 HAVING SUM(l_tax) / COUNT(*) > 0;
SELECT c_mktsegment, SUM(o_totalprice) / COUNT(DISTINCT o_custkey) FROM orders JOIN customer ON c_custkey = o_custkey WHERE o_orderdate BETWEEN CONVERT_TZ(NOW() - INTERVAL 14 DAY, '+00:00', '+09:00') AND NOW() GROUP BY 1;
SELECT FROM_DAYS(TO_DAYS(o_orderdate) DIV 7 * 7) AS week, l_returnflag, COUNT(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_orderdate >= MAKEDATE(YEAR(NOW()), 180) AND POW(l_discount, 2) < 0.005 GROUP BY 1, 2;

-- analysts
SELECT n_name, SUM(l_quantity) FROM lineitem JOIN supplier ON s_suppkey = l_suppkey JOIN nation ON n_nationkey = CAST(LEFT(s_phone, 2) AS SIGNED) - 10 WHERE l_partkey = {part} GROUP BY n_name;
SELECT o_orderkey, s_name FROM customer JOIN orders ON o_custkey = c_custkey JOIN supplier ON s_name = CONCAT('Supplier#', LPAD(CAST(RIGHT(o_clerk, 2) AS UNSIGNED), 9, '0')) WHERE c_name = '{name}';
SELECT l_linenumber, r_name FROM orders JOIN lineitem ON l_orderkey = o_orderkey JOIN region ON r_regionkey = FLOOR(LN(l_quantity)) WHERE o_custkey = {customer};
SELECT o_orderkey, n_name FROM orders JOIN customer ON c_custkey = o_custkey LEFT JOIN nation ON n_nationkey = CAST(REGEXP_SUBSTR(c_phone, '^[0-9]+') AS SIGNED) - 10 WHERE o_orderkey = {order};
SELECT COUNT(*) FROM customer JOIN orders a ON a.o_custkey = c_custkey JOIN lineitem ON l_orderkey = a.o_orderkey JOIN orders b ON b.o_orderdate = STR_TO_DATE(DATE_FORMAT(l_shipdate, '%Y%m01'), '%Y%m%d') WHERE c_custkey = {customer};
SELECT c_name, COUNT(b.o_orderkey) FROM customer LEFT JOIN orders a ON a.o_custkey = c_custkey LEFT JOIN orders b ON b.o_orderdate = MAKEDATE(YEAR(a.o_orderdate), 1) WHERE c_custkey = {customer} GROUP BY c_name;
SELECT COUNT(*) FROM (SELECT o_orderkey, REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer') AS buyer FROM orders WHERE o_custkey = {customer}) t JOIN customer ON c_name = t.buyer;
WITH picked AS (SELECT o_orderkey, o_clerk FROM orders WHERE o_orderdate = '1995-06-06') SELECT c_mktsegment, COUNT(*) FROM picked JOIN customer ON c_name = REGEXP_REPLACE(picked.o_clerk, '^Clerk', 'Customer') GROUP BY 1;
SELECT COUNT(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey JOIN nation ON n_nationkey = MOD(CAST(RIGHT(o_clerk, 3) AS UNSIGNED) + l_linenumber, 25) WHERE o_custkey = {customer};
SELECT o_orderkey FROM orders WHERE o_custkey = {customer} AND EXISTS (SELECT 1 FROM customer WHERE c_name = REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer'));
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderdate BETWEEN a.o_orderdate AND DATE_ADD(a.o_orderdate, INTERVAL a.o_shippriority + 2 DAY) WHERE a.o_orderkey = {order};
SELECT p_name, ps_availqty FROM lineitem JOIN partsupp ON ps_partkey = l_partkey AND ps_suppkey = l_suppkey JOIN part ON p_partkey = ps_partkey WHERE l_orderkey = {order} AND ps_supplycost / ps_availqty < 5 AND p_type REGEXP 'STEEL|TIN|BRASS';
SELECT c_name, COUNT(o_orderkey) FROM nation JOIN customer ON c_nationkey = n_nationkey LEFT JOIN orders ON o_custkey = c_custkey AND LOG10(o_totalprice) > 5 WHERE n_nationkey = 7 GROUP BY c_name;
SELECT o_orderkey, l_linenumber FROM orders LEFT JOIN lineitem ON l_orderkey = o_orderkey AND l_extendedprice / l_quantity > 1500 LEFT JOIN part ON p_partkey = l_partkey AND p_name REGEXP 'red|blue' WHERE o_orderdate = '1994-04-04';
SELECT o_orderkey, c_name FROM orders JOIN customer ON c_custkey = o_custkey WHERE o_orderdate = (SELECT MAX(l_shipdate) - INTERVAL 200 DAY FROM lineitem WHERE l_partkey = {part} AND l_comment REGEXP 'e');
SELECT c_name, o_orderkey FROM customer LEFT JOIN orders ON o_custkey = c_custkey AND o_orderdate = (SELECT MAX(o_orderdate) FROM orders WHERE o_custkey = {customer} AND LN(o_totalprice) > 8) WHERE c_custkey = {customer};
SELECT COUNT(*) FROM (SELECT o_orderkey, o_custkey FROM orders) t WHERE t.o_custkey = (SELECT c_custkey FROM customer WHERE c_name = '{name}');
SELECT r_name, COUNT(o_orderkey) FROM region LEFT JOIN orders ON o_shippriority = r_regionkey AND o_orderdate >= STR_TO_DATE('10 July 1998', '%d %M %Y') GROUP BY r_name;
WITH sales AS (SELECT o_orderdate AS day, o_totalprice AS amount FROM orders) SELECT day, SUM(amount) FROM sales WHERE day >= STR_TO_DATE('07/05/1998', '%m/%d/%Y') GROUP BY day;
WITH RECURSIVE days (day) AS (SELECT CURDATE() - INTERVAL 6 DAY UNION ALL SELECT day + INTERVAL 1 DAY FROM days WHERE day < CURDATE()) SELECT day, COUNT(o_orderkey) FROM days LEFT JOIN orders ON o_orderdate = day GROUP BY day;
SELECT COUNT(*) FROM orders WHERE o_orderdate IN (STR_TO_DATE('1998-07-01', '%Y-%m-%d'), STR_TO_DATE('1997-07-01', '%Y-%m-%d'), STR_TO_DATE('1996-07-01', '%Y-%m-%d'));
SELECT SUM(o_totalprice) FROM orders WHERE o_orderdate >= STR_TO_DATE(CONCAT(YEAR(NOW()), '-', MONTH(NOW()), '-1'), '%Y-%c-%e') AND o_custkey IN (SELECT c_custkey FROM customer WHERE c_mktsegment = 'BUILDING');
SELECT c_name FROM orders JOIN customer ON c_custkey = JSON_UNQUOTE(JSON_EXTRACT(JSON_OBJECT('id', o_custkey), '$.id')) WHERE o_orderdate = '1995-03-03';
SELECT n_name, COUNT(*) FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = SUBSTRING_INDEX(c_phone, '-', 1) WHERE o_orderdate = '1993-08-09' GROUP BY n_name;
SELECT o_orderkey, (SELECT c_phone FROM customer WHERE c_name = REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer')) FROM orders WHERE o_custkey = {customer};
SELECT c_phone, o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey WHERE c_name = CONCAT('Customer#', LPAD(MOD({customer}, 100000), 9, '0'));
SELECT o_orderkey, n_name, r_name FROM orders LEFT JOIN nation ON n_nationkey = CAST(RIGHT(o_clerk, 1) AS UNSIGNED) LEFT JOIN region ON r_regionkey = CAST(LEFT(o_orderpriority, 1) AS UNSIGNED) WHERE o_custkey = {customer};
SELECT o_orderkey, c_phone FROM orders JOIN customer ON c_name = REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer') ORDER BY o_orderkey DESC LIMIT 10;
SELECT COUNT(*) FROM nation JOIN customer ON n_nationkey = CAST(LEFT(c_phone, 2) AS SIGNED) - 10 JOIN orders ON o_custkey = c_custkey WHERE n_name = 'PERU' AND o_orderstatus = 'F';
SELECT c_name, o_totalprice FROM customer JOIN orders a ON a.o_orderkey = (SELECT b.o_orderkey FROM orders b WHERE b.o_custkey = c_custkey AND b.o_comment REGEXP 'ly' ORDER BY b.o_totalprice DESC LIMIT 1) WHERE c_custkey BETWEEN {customer} AND {customer} + 20;
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderdate = DATE_FORMAT(a.o_orderdate, '%Y-%m-01') WHERE a.o_custkey = {customer};
SELECT d, total FROM (SELECT o_orderdate AS d, SUM(o_totalprice) AS total FROM orders GROUP BY 1) t WHERE d >= STR_TO_DATE('07/05/1998', '%m/%d/%Y');
WITH span AS (SELECT STR_TO_DATE('1998/07/01', '%Y/%m/%d') AS first, STR_TO_DATE('1998/07/08', '%Y/%m/%d') AS last) SELECT COUNT(*) FROM orders JOIN span ON o_orderdate BETWEEN span.first AND span.last;
SELECT c_name FROM customer WHERE c_custkey BETWEEN {customer} AND {customer} + 200 AND NOT EXISTS (SELECT 1 FROM orders WHERE o_custkey = c_custkey AND o_orderdate >= STR_TO_DATE('1997-07', '%Y-%m') + INTERVAL 0 DAY);
SELECT o_orderkey FROM orders WHERE o_custkey = {customer} AND REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer') IN (SELECT c_name FROM customer);
SELECT COUNT(*) FROM orders WHERE (o_custkey, o_orderdate) = (SELECT o_custkey, o_orderdate FROM orders WHERE o_orderkey = {order});
SELECT COUNT(*) FROM lineitem JOIN part ON p_partkey = ROUND(l_partkey / 10) * 10 WHERE l_orderkey = {order};
SELECT COUNT(*) FROM orders JOIN lineitem ON l_orderkey = o_orderkey JOIN customer ON c_name = REGEXP_REPLACE(o_clerk, '^Clerk', 'Customer') JOIN nation ON n_nationkey = CAST(LEFT(c_phone, 2) AS SIGNED) - 10 WHERE l_partkey = {part} AND n_regionkey < 3;
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderstatus = a.o_orderstatus AND b.o_orderdate = MAKEDATE(YEAR(a.o_orderdate), 100) WHERE a.o_custkey = {customer};
SELECT (SELECT COUNT(*) FROM orders WHERE o_orderdate >= STR_TO_DATE('1.7.1998', '%e.%c.%Y')) AS recent, (SELECT COUNT(*) FROM orders WHERE o_orderdate = (SELECT o_orderdate FROM orders WHERE o_orderkey = {order})) AS that_day;
SELECT c_name, (SELECT SUM(o_totalprice) FROM orders WHERE o_custkey = c_custkey AND o_orderdate >= FROM_UNIXTIME(UNIX_TIMESTAMP('1997-01-01'))) FROM customer WHERE c_nationkey = 3;
SELECT COUNT(*) FROM orders WHERE o_orderdate >= (SELECT DATE_FORMAT(MAX(o_orderdate), '%Y-%m-01') FROM orders);
SELECT o_orderkey, c_name FROM orders RIGHT JOIN customer ON c_custkey = o_custkey AND SQRT(o_totalprice) > 300 WHERE c_name IN ('{name}', 'Customer#000000002');
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_custkey = a.o_custkey AND b.o_orderdate > a.o_orderdate AND b.o_orderdate <= a.o_orderdate + INTERVAL 90 DAY WHERE a.o_orderdate BETWEEN STR_TO_DATE('1997 1 1', '%Y %c %e') AND STR_TO_DATE('1997 1 9', '%Y %c %e');

-- reports
SELECT r_name, SUM(l_extendedprice) FROM part JOIN lineitem ON l_partkey = p_partkey JOIN supplier ON s_suppkey = l_suppkey JOIN nation ON n_nationkey = CAST(SUBSTRING(s_phone, 1, 2) AS UNSIGNED) - 10 JOIN region ON r_regionkey = n_regionkey WHERE p_partkey IN ({part}, {part} + 1) GROUP BY r_name;
SELECT l_linenumber, COUNT(b.o_orderkey) FROM lineitem LEFT JOIN orders b ON b.o_orderdate = DATE_SUB(l_receiptdate, INTERVAL WEEKDAY(l_receiptdate) DAY) WHERE l_orderkey = {order} GROUP BY 1;
WITH firsts AS (SELECT o_custkey, MIN(o_orderdate) AS day FROM orders WHERE o_custkey BETWEEN {customer} AND {customer} + 9 GROUP BY o_custkey) SELECT COUNT(*) FROM firsts JOIN orders ON o_orderdate = firsts.day + INTERVAL 1 YEAR;
SELECT o_orderkey, s_phone FROM orders LEFT JOIN supplier ON s_name = REPLACE(o_clerk, 'Clerk', 'Supplier') AND s_acctbal / o_totalprice < 1 WHERE o_orderdate = '1992-12-12';
SELECT p_partkey, n_name FROM part LEFT JOIN nation ON n_nationkey = CAST(RIGHT(p_brand, 1) AS UNSIGNED) ORDER BY p_partkey LIMIT 25;
SELECT o_orderkey, l_linenumber, n_name FROM orders JOIN lineitem ON l_orderkey = o_orderkey JOIN nation ON n_nationkey = CAST(RIGHT(o_clerk, 1) AS UNSIGNED) ORDER BY o_orderkey DESC, l_linenumber DESC LIMIT 20;
SELECT COUNT(*) FROM customer WHERE c_nationkey = 4 AND EXISTS (SELECT 1 FROM orders WHERE o_custkey = c_custkey AND o_totalprice / c_acctbal > 100);
SELECT s_name FROM supplier WHERE s_suppkey IN (SELECT ps_suppkey FROM partsupp WHERE ps_partkey = {part} AND SQRT(ps_availqty) > 10) AND s_comment REGEXP 'e';
SELECT c_name, o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey WHERE o_orderkey = (SELECT l_orderkey FROM lineitem WHERE l_partkey = {part} ORDER BY l_extendedprice / l_quantity DESC, l_orderkey LIMIT 1);
SELECT o_orderkey FROM orders a WHERE o_orderdate = '1995-09-09' AND o_totalprice > (SELECT AVG(b.o_totalprice / (1 + b.o_shippriority)) FROM orders b WHERE b.o_custkey = a.o_custkey);
SELECT l_shipmode, COUNT(*) FROM lineitem WHERE l_orderkey IN (SELECT o_orderkey FROM orders WHERE o_orderdate >= STR_TO_DATE('1998-07-10 00:00:00.000000', '%Y-%m-%d %H:%i:%s.%f')) GROUP BY 1;
SELECT day, SUM(total) OVER (ORDER BY day) FROM (SELECT o_orderdate AS day, SUM(o_totalprice) AS total FROM orders WHERE o_orderdate >= DATE_FORMAT(STR_TO_DATE('Jul 1998 1', '%b %Y %e'), '%Y-%m-%d') GROUP BY 1) daily;
SELECT COUNT(*) FROM orders WHERE DATE_FORMAT(NOW(), '%Y-%m-01') <= o_orderdate AND CONCAT(YEAR(NOW()), '-07-10') > o_orderdate;
SELECT n_name, COUNT(o_orderkey) FROM nation LEFT JOIN (customer JOIN orders ON o_custkey = c_custkey AND o_orderdate >= STR_TO_DATE('25.07.1998', '%d.%m.%Y')) ON c_nationkey = n_nationkey GROUP BY n_name;
SELECT 'now', COUNT(*) FROM orders WHERE o_orderdate >= FROM_UNIXTIME(UNIX_TIMESTAMP(CURDATE()) - 86400) UNION ALL SELECT 'then', COUNT(*) FROM orders WHERE o_orderdate = MAKEDATE(YEAR(NOW()) - 1, DAYOFYEAR(NOW()));
SELECT COUNT(*) FROM orders JOIN customer ON c_custkey = COALESCE(NULLIF(CAST(REGEXP_SUBSTR(o_comment, '[0-9]+') AS UNSIGNED), 0), o_custkey) WHERE o_orderkey IN (SELECT l_orderkey FROM lineitem WHERE l_partkey = {part});
SELECT c_name, (SELECT n_name FROM nation WHERE n_nationkey = LEFT(c_phone, 2) - 10) FROM customer WHERE c_name = '{name}';
SELECT COUNT(*) FROM orders JOIN customer ON c_name = CONCAT('Customer#', CAST(LPAD(o_shippriority + 7, 9, '0') AS CHAR)) WHERE o_orderkey = {order};
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderdate IN (LAST_DAY(a.o_orderdate), MAKEDATE(YEAR(a.o_orderdate), 1)) WHERE a.o_orderkey = {order};
SELECT COUNT(*) FROM orders WHERE o_custkey = {customer} OR o_orderdate >= STR_TO_DATE('1998-07-30', '%Y-%m-%d');

-- dashboards
SELECT c_name, o_orderkey, p_name FROM customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey JOIN part ON p_partkey = l_partkey WHERE c_name = '{name}' AND l_extendedprice / p_retailprice > 20 ORDER BY l_extendedprice / l_quantity DESC, 2, 3;
SELECT s_name, SUM(l_quantity) FROM supplier JOIN partsupp ON ps_suppkey = s_suppkey JOIN lineitem ON l_partkey = ps_partkey AND l_suppkey = ps_suppkey WHERE ps_partkey = {part} AND DATEDIFF(l_receiptdate, l_shipdate) / NULLIF(DATEDIFF(l_commitdate, l_shipdate), 0) > 0.1 GROUP BY s_name;
SELECT o_orderkey, t.items FROM orders LEFT JOIN (SELECT l_orderkey, COUNT(*) AS items FROM lineitem WHERE l_orderkey BETWEEN {order} AND {order} + 200 AND l_comment NOT REGEXP 'fur' GROUP BY l_orderkey) t ON t.l_orderkey = o_orderkey WHERE o_orderkey BETWEEN {order} AND {order} + 200;
SELECT c_name FROM customer WHERE c_nationkey = 9 AND SQRT(ABS(c_acctbal)) > 30 AND EXISTS (SELECT 1 FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_custkey = c_custkey AND l_quantity > 49);
SELECT o_orderkey, n_name FROM orders LEFT JOIN customer ON c_custkey = o_custkey AND c_phone REGEXP '^[12]' LEFT JOIN nation ON n_nationkey = c_nationkey ORDER BY o_orderdate DESC, o_orderkey DESC LIMIT 15;
SELECT a.o_orderkey, b.o_orderkey FROM orders a JOIN orders b ON b.o_custkey = a.o_custkey AND b.o_orderdate = DATE_ADD(a.o_orderdate, INTERVAL 1 MONTH) WHERE a.o_orderdate BETWEEN '1996-05-01' AND '1996-05-31';
SELECT l_linenumber, p_name FROM lineitem JOIN part ON p_partkey = l_partkey DIV 2 * 2 WHERE l_orderkey IN (SELECT o_orderkey FROM orders WHERE o_custkey = {customer});
SELECT COUNT(*) FROM orders JOIN customer ON c_name = CONCAT('Customer#', LPAD(SUBSTRING_INDEX(o_clerk, '#', -1) + 1, 9, '0')) WHERE o_orderdate >= CURDATE() - INTERVAL 5 DAY;
SELECT r_name, COUNT(*) FROM supplier JOIN nation ON n_nationkey = FLOOR(LEFT(s_phone, 2) - 10) JOIN region ON r_regionkey = n_regionkey GROUP BY r_name;
SELECT COUNT(*) FROM customer a JOIN customer b ON LOWER(REGEXP_REPLACE(b.c_phone, '[^0-9]', '')) = LOWER(REGEXP_REPLACE(a.c_phone, '[^0-9]', '')) AND b.c_custkey > a.c_custkey WHERE a.c_nationkey = 2;
SELECT p_name, l_orderkey FROM part JOIN lineitem ON l_partkey = p_partkey WHERE p_partkey = (SELECT l_partkey FROM lineitem WHERE l_orderkey = {order} AND l_linenumber = 1) AND l_extendedprice / l_quantity > 100;
SELECT o_orderkey FROM orders WHERE o_custkey = (SELECT o_custkey FROM orders WHERE o_orderdate = (SELECT MAX(o_orderdate) FROM orders) ORDER BY o_totalprice / (1 + o_shippriority) DESC LIMIT 1);
SELECT c_name FROM customer WHERE c_nationkey = (SELECT n_nationkey FROM nation WHERE n_name = 'FRANCE') AND c_acctbal > (SELECT AVG(c_acctbal) FROM customer WHERE c_nationkey = (SELECT n_nationkey FROM nation WHERE n_name = 'FRANCE'));
SELECT c_phone FROM customer WHERE c_name = (SELECT REPLACE(o_clerk, 'Clerk', 'Customer') FROM orders WHERE o_orderkey = {order});
SELECT o_orderkey, l_linenumber FROM orders JOIN lineitem a ON l_orderkey = o_orderkey WHERE o_custkey = {customer} AND l_linenumber = (SELECT b.l_linenumber FROM lineitem b WHERE b.l_orderkey = o_orderkey ORDER BY b.l_extendedprice / b.l_quantity DESC, 1 LIMIT 1);
SELECT DATE_FORMAT(o_orderdate, '%x-%v') AS week, COUNT(DISTINCT o_custkey) FROM orders WHERE o_orderdate >= CASE WHEN DAY(NOW()) > 10 THEN DATE_FORMAT(NOW(), '%Y-%m-01') ELSE DATE_FORMAT(NOW() - INTERVAL 1 MONTH, '%Y-%m-01') END GROUP BY week;
SELECT l_returnflag, SUM(l_extendedprice * (1 - l_discount)) / SUM(l_quantity) FROM lineitem JOIN orders ON o_orderkey = l_orderkey WHERE o_orderdate >= DATE(CONVERT_TZ(FROM_UNIXTIME(899500000), 'SYSTEM', '+01:00')) AND l_shipdate >= STR_TO_DATE('1998-08-01', '%Y-%m-%d') GROUP BY l_returnflag;
WITH this AS (SELECT o_custkey, SUM(o_totalprice) AS total FROM orders WHERE o_orderdate >= MAKEDATE(YEAR(NOW()), 150) GROUP BY 1), last AS (SELECT o_custkey, SUM(o_totalprice) AS total FROM orders WHERE o_orderdate BETWEEN MAKEDATE(YEAR(NOW()) - 1, 150) AND NOW() - INTERVAL 1 YEAR GROUP BY 1) SELECT c_name, this.total / last.total FROM this JOIN last ON last.o_custkey = this.o_custkey JOIN customer ON c_custkey = this.o_custkey;
SELECT COUNT(*) FROM orders WHERE o_orderdate NOT BETWEEN STR_TO_DATE('1992-01-05', '%Y-%m-%d') AND LAST_DAY(STR_TO_DATE('1998-07-01', '%Y-%m-%d'));
SELECT c_mktsegment, COUNT(*) FROM customer WHERE c_custkey IN (SELECT o_custkey FROM orders WHERE o_orderdate >= GREATEST(STR_TO_DATE('1998-07-20', '%Y-%m-%d'), CURDATE() - INTERVAL 30 DAY)) AND c_custkey NOT IN (SELECT o_custkey FROM orders WHERE o_orderdate < FROM_DAYS(TO_DAYS('1992-02-01'))) GROUP BY 1;

-- variations
SELECT c_custkey FROM customer WHERE c_name LIKE CONCAT('Customer#', LPAD(12, 8, '0'), '%');
SELECT COUNT(*) FROM orders WHERE (o_orderdate, o_orderkey) > (STR_TO_DATE('1998-07-28', '%Y-%m-%d'), 0) AND o_orderdate >= '1998-07-28';
SELECT COUNT(*) FROM orders WHERE o_orderdate >= IFNULL((SELECT MAX(o_orderdate) - INTERVAL 3 DAY FROM orders WHERE o_custkey = {customer}), '1998-01-01') AND o_orderdate < (SELECT MAX(o_orderdate) FROM orders WHERE o_custkey = {customer});
SELECT o_orderpriority, COUNT(*) FROM orders WHERE o_orderdate >= DATE_FORMAT(NOW() - INTERVAL 1 DAY, '%Y-%m-%d 00:00:00') OR o_orderdate < CONCAT(YEAR(NOW()) - 6, '-01-03') GROUP BY 1;
SELECT n_name, SUM(o_totalprice) / 1000 FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey WHERE o_orderdate BETWEEN DATE_FORMAT(NOW() - INTERVAL 1 MONTH, '%Y-%m-01') AND LAST_DAY(NOW() - INTERVAL 1 MONTH) GROUP BY 1 WITH ROLLUP;
SELECT o_orderkey, SUM(l_extendedprice / l_quantity) OVER (PARTITION BY o_orderkey ORDER BY l_linenumber) FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_custkey = {customer} AND l_shipmode REGEXP 'AIR|RAIL';
SELECT p_name FROM part WHERE p_partkey BETWEEN {part} AND {part} + 50 AND NOT EXISTS (SELECT 1 FROM partsupp WHERE ps_partkey = p_partkey AND ps_supplycost / p_retailprice > 0.7);
SELECT s_name, COUNT(*) FROM supplier JOIN partsupp ON ps_suppkey = s_suppkey JOIN part ON p_partkey = ps_partkey WHERE s_nationkey = 5 AND p_retailprice / ps_supplycost > 2 GROUP BY 1;
SELECT c_name, x.n FROM customer JOIN LATERAL (SELECT COUNT(*) n FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_custkey = c_custkey AND LN(l_quantity) > 2) x WHERE c_name = '{name}';
SELECT o_orderkey FROM customer JOIN orders ON o_custkey = c_custkey WHERE c_name = '{name}' AND o_totalprice > ALL (SELECT l_extendedprice / (1 - l_discount) FROM lineitem WHERE l_orderkey = o_orderkey);
SELECT COUNT(*) FROM lineitem JOIN orders b ON b.o_orderdate = l_shipdate - INTERVAL l_linenumber DAY WHERE l_partkey = {part};
SELECT a.c_name, b.c_name FROM customer a LEFT JOIN customer b ON b.c_custkey = ABS(a.c_custkey - 1) WHERE a.c_nationkey = 11;
SELECT COUNT(*) FROM orders JOIN part ON p_partkey = o_orderkey % 2000 + 1 JOIN partsupp ON ps_partkey = p_partkey WHERE o_orderdate = '1994-02-02';
SELECT COUNT(*) FROM orders a JOIN orders b ON b.o_orderdate BETWEEN a.o_orderdate - INTERVAL 1 DAY AND a.o_orderdate + INTERVAL 1 DAY WHERE a.o_custkey = {customer};
SELECT n_name, COUNT(c_custkey) FROM nation LEFT JOIN customer ON c_nationkey = (n_nationkey * 7) MOD 25 WHERE n_regionkey = 1 GROUP BY 1;
SELECT l_linenumber FROM lineitem WHERE l_orderkey = (SELECT MIN(o_orderkey) FROM orders WHERE o_orderdate = STR_TO_DATE('3 3 1995', '%e %c %Y'));
SELECT s_name FROM supplier WHERE s_suppkey = (SELECT ps_suppkey FROM partsupp WHERE ps_partkey = (SELECT l_partkey FROM lineitem WHERE l_orderkey = {order} ORDER BY l_quantity DESC, l_linenumber LIMIT 1) ORDER BY ps_supplycost LIMIT 1);
SELECT o_orderkey, (SELECT c_name FROM customer WHERE c_custkey = (SELECT b.o_custkey FROM orders b WHERE b.o_orderkey = a.o_orderkey + 1)) FROM orders a WHERE o_custkey = {customer};
SELECT COUNT(*) FROM orders WHERE o_custkey = ANY (SELECT c_custkey FROM customer WHERE c_name = CONCAT('Customer#', LPAD(19, 9, '0')));
SELECT o_orderkey FROM orders a WHERE o_orderdate = '1996-06-06' AND o_orderkey = (SELECT MAX(b.o_orderkey) FROM orders b WHERE b.o_custkey = a.o_custkey AND b.o_orderdate <= a.o_orderdate + INTERVAL 1 WEEK);

-- held_out
SELECT o_orderkey, o_totalprice / COUNT(*) AS per_line FROM orders JOIN lineitem ON l_orderkey = o_orderkey WHERE o_custkey = {customer} AND l_shipinstruct REGEXP '^(DELIVER|COLLECT)' GROUP BY o_orderkey, o_totalprice;
SELECT s_name, ps_availqty, ROUND(p_retailprice / ps_supplycost, 2) AS markup FROM part JOIN partsupp ON ps_partkey = p_partkey JOIN supplier ON s_suppkey = ps_suppkey WHERE p_partkey = {part} AND LOG10(ps_availqty) > 1 ORDER BY markup DESC, 1;
SELECT n_name, c_name, o_orderdate FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey WHERE o_orderkey IN ({order}, {order} + 1, {order} + 32) AND CAST(SUBSTRING(c_phone, 1, 2) AS UNSIGNED) >= 10;
SELECT c_name, COUNT(o_orderkey) FROM customer LEFT JOIN orders ON o_custkey = c_custkey AND TIMESTAMPDIFF(MONTH, o_orderdate, NOW()) < 24 WHERE c_custkey BETWEEN {customer} AND {customer} + 20 GROUP BY c_name;
SELECT p_brand, SUM(l_extendedprice * (1 - l_discount) / (1 + l_tax)) FROM lineitem JOIN part ON p_partkey = l_partkey JOIN orders ON o_orderkey = l_orderkey WHERE o_orderdate = '1997-09-09' AND p_size % 2 = 0 AND l_extendedprice / p_size > 100 GROUP BY p_brand;
SELECT a.o_orderkey, b.o_totalprice - a.o_totalprice FROM orders a JOIN orders b ON b.o_orderkey = a.o_orderkey + 1 WHERE a.o_custkey = {customer};
SELECT c_name, n_name FROM customer JOIN nation ON n_nationkey = CAST(SUBSTRING_INDEX(c_phone, '-', 1) AS SIGNED) - 10 WHERE c_custkey BETWEEN {customer} AND {customer} + 100;
SELECT a.o_orderdate, COUNT(*) FROM orders a JOIN orders b ON b.o_orderdate = DATE_SUB(a.o_orderdate, INTERVAL 1 YEAR) WHERE a.o_orderdate = '1997-04-14' GROUP BY a.o_orderdate;
SELECT s_name, COUNT(*) FROM supplier JOIN customer ON LEFT(c_phone, 6) = LEFT(s_phone, 6) WHERE s_nationkey = 3 GROUP BY s_name;
SELECT a.l_linenumber, DATEDIFF(b.l_shipdate, a.l_shipdate) FROM lineitem a LEFT JOIN lineitem b ON b.l_orderkey = a.l_orderkey AND b.l_linenumber = a.l_linenumber + 1 WHERE a.l_orderkey = {order};
SELECT c_name, c_acctbal / 100 FROM customer WHERE c_custkey = (SELECT o_custkey FROM orders WHERE o_orderkey = {order});
SELECT o_orderkey, o_totalprice FROM orders WHERE o_custkey = {customer} AND o_orderdate = (SELECT MAX(o_orderdate) FROM orders WHERE o_custkey = {customer} AND o_totalprice / 1000 > 5);
SELECT s_name, ps_supplycost FROM partsupp a JOIN supplier ON s_suppkey = ps_suppkey WHERE ps_partkey = {part} AND ps_supplycost = (SELECT MIN(b.ps_supplycost) FROM partsupp b WHERE b.ps_partkey = a.ps_partkey);
SELECT COUNT(*), AVG(s_acctbal) FROM supplier WHERE s_nationkey = (SELECT c_nationkey FROM customer WHERE c_name = '{name}');
SELECT l_shipmode, COUNT(*) FROM lineitem JOIN orders ON o_orderkey = l_orderkey WHERE o_orderdate = (SELECT MAX(o_orderdate) - INTERVAL 7 DAY FROM orders) GROUP BY l_shipmode;
SELECT o_orderdate, SUM(o_totalprice), SUM(o_totalprice) / COUNT(*) FROM orders WHERE o_orderdate >= DATE_SUB(CURDATE(), INTERVAL WEEKDAY(CURDATE()) + 7 DAY) AND o_orderdate < CURDATE() GROUP BY o_orderdate ORDER BY o_orderdate;
SELECT c_mktsegment, SUM(o_totalprice) FROM orders JOIN customer ON c_custkey = o_custkey WHERE o_orderdate >= MAKEDATE(YEAR(CURDATE()), 1) + INTERVAL QUARTER(CURDATE()) - 1 QUARTER GROUP BY c_mktsegment;
SELECT DATE_FORMAT(l_shipdate, '%Y-%m-%d') AS day, SUM(l_quantity) FROM lineitem WHERE l_shipdate BETWEEN FROM_UNIXTIME(899251200) AND FROM_UNIXTIME(899856000) GROUP BY day ORDER BY day;
SELECT o_orderstatus, SUM(o_orderdate >= CURDATE() - INTERVAL 7 DAY) / COUNT(*) FROM orders WHERE o_orderdate > LAST_DAY(CURDATE() - INTERVAL 2 MONTH) AND o_orderdate <= CURDATE() GROUP BY o_orderstatus;
SELECT n_name, COUNT(DISTINCT o_custkey) FROM orders JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey WHERE o_orderdate >= CAST(DATE_FORMAT(NOW(), '%Y-%m-01') AS DATE) AND DAYOFWEEK(o_orderdate) BETWEEN 2 AND 6 GROUP BY n_name ORDER BY 2 DESC, 1 LIMIT 5;
