"""What the clinic's grammar takes, and what it does not."""

ACCEPTED = """\
SELECT name FROM doctors WHERE phone = 'p-1'
SELECT id FROM doctors WHERE age BETWEEN 30 AND 45 AND (team = 'day' OR team LIKE 'n%') AND phone IS NOT NULL;
SELECT Distance, `order`, `bed count`, `wards`.`label` FROM `clinic`.`wards` ORDER BY `order` DESC, id LIMIT 5 OFFSET 10000
SELECT name FROM doctors WHERE name IN ('Zoë', 'O''Neil', '東') OR id < -1.5
SELECT DISTINCT team FROM doctors ORDER BY team
SELECT team, AVG(salary) FROM doctors GROUP BY team
SELECT count(*) AS total, COUNT(DISTINCT salary) FROM doctors WHERE age > 30
SELECT COUNT(*), team FROM doctors GROUP BY team HAVING SUM(salary) > 10 ORDER BY team DESC
SELECT COUNT(*) FROM doctors GROUP BY city
SELECT team, ward_id, COUNT(*) FROM doctors GROUP BY team, ward_id ORDER BY COUNT(*) DESC LIMIT 3
SELECT YEAR(seen_at), MONTH(seen_at), status, MAX(minutes) FROM visits GROUP BY 1, 2, 3 ORDER BY 1, 2
SELECT currency, SUM(fee) AS total_fee FROM visits WHERE status = 'paid' GROUP BY currency
SELECT status, currency, SUM(fee) FROM visits GROUP BY status, currency
SELECT SUM(fee) FROM visits WHERE seen_at >= '2024-02-29' AND currency = 'EUR'
SELECT doctors.name, visits.fee FROM doctors JOIN visits ON doctors.id = visits.doctor_id WHERE minutes > 5
SELECT name, team, COUNT(*) FROM visits INNER JOIN doctors ON doctor_id = doctors.id GROUP BY doctors.id
SELECT label, AVG(salary) FROM doctors LEFT JOIN wards ON doctors.ward_id = wards.id GROUP BY label
SELECT label, minutes FROM visits JOIN doctors ON doctor_id = doctors.id JOIN wards ON ward_id = wards.id
SELECT d.name, v.minutes FROM doctors d JOIN visits AS v ON d.id = v.doctor_id
SELECT T1.name, T2.name FROM doctors AS T1 JOIN doctors AS T2 ON T1.mentor_id = T2.id
SELECT name FROM doctors WHERE id NOT IN (SELECT doctor_id FROM visits WHERE status = 'open')
SELECT id FROM visits WHERE minutes > (SELECT AVG(minutes) FROM visits)
SELECT name FROM doctors WHERE age > 45 UNION SELECT label FROM wards
SELECT id, name FROM doctors EXCEPT SELECT id, name FROM doctors WHERE team = 'day'
SELECT AVG(rate) FROM pulses WHERE taken_at >= NOW() - INTERVAL 31 DAY AND rate > 0
SELECT rate FROM pulses WHERE DATE(taken_at) = '2026-01-31'""".splitlines()
ACCEPTED += ["SELECT name\nFROM doctors\nLIMIT 1;\n", "SELECT wards.distance FROM wards WHERE distance > 1"]

# The guard or MySQL refuses each of these too.
REFUSED = """\
SELECT secret_note FROM doctors
SELECT id FROM secret_vault
SELECT salary FROM doctors
SELECT phone FROM doctors
SELECT city, COUNT(*) FROM doctors GROUP BY city
SELECT name FROM doctors ORDER BY age
SELECT name FROM doctors WHERE salary > 1
SELECT MAX(salary) FROM doctors
SELECT AVG(age) FROM doctors
SELECT SUM(salary * id) FROM doctors
SELECT name FROM doctors WHERE age = 40 OR id = 2
SELECT name FROM doctors WHERE age = 'old'
SELECT name FROM doctors WHERE age = 40 UNION SELECT name FROM doctors WHERE age = 41
SELECT T1.name FROM doctors T1 JOIN doctors T2 ON T1.mentor_id = T2.id WHERE T1.age = 40 AND T2.age = 41
SELECT AVG(salary) FROM doctors JOIN visits ON doctors.id = visits.doctor_id
SELECT minutes FROM doctors
SELECT id FROM doctors JOIN visits ON doctors.id = visits.doctor_id
SELECT name FROM doctors JOIN visits ON doctors.ward_id = visits.minutes
SELECT SUM(fee) FROM visits
SELECT status, SUM(fee) FROM visits GROUP BY status
SELECT rate FROM pulses
SELECT rate FROM pulses WHERE taken_at >= NOW() - INTERVAL 33 DAY
SELECT id FROM visits WHERE seen_at > '2023-02-29'
SELECT id FROM wards LIMIT 1 OFFSET 10001
SELECT order FROM wards
SELECT name, COUNT(*) FROM doctors
SELECT name, COUNT(*) FROM doctors GROUP BY team
SELECT team FROM doctors GROUP BY team ORDER BY name
SELECT DISTINCT team FROM doctors ORDER BY name
SELECT id, name FROM doctors UNION SELECT id FROM wards
DELETE FROM doctors""".splitlines()
