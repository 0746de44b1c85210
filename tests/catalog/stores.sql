-- A few rows in tables that bear Sakila's names.
CREATE TABLE country (country_id INT PRIMARY KEY, country VARCHAR(20));
CREATE TABLE city (city_id INT PRIMARY KEY, city VARCHAR(20), country_id INT, FOREIGN KEY (country_id) REFERENCES country (country_id));
CREATE TABLE address (address_id INT PRIMARY KEY, district VARCHAR(20), city_id INT, postal_code VARCHAR(9), phone VARCHAR(20), FOREIGN KEY (city_id) REFERENCES city (city_id));
INSERT INTO address (address_id) VALUES (1), (2), (3), (4), (5), (6), (7);
CREATE TABLE store (store_id INT PRIMARY KEY, manager_staff_id INT, address_id INT, FOREIGN KEY (address_id) REFERENCES address (address_id));
INSERT INTO store VALUES (1, 1, 1), (2, 2, 2);
CREATE TABLE staff (
  staff_id INT PRIMARY KEY, first_name VARCHAR(20), last_name VARCHAR(20), address_id INT, store_id INT NOT NULL, active BOOL, picture BLOB, password VARCHAR(40),
  FOREIGN KEY (address_id) REFERENCES address (address_id), FOREIGN KEY (store_id) REFERENCES store (store_id));
INSERT INTO staff (staff_id, address_id, store_id) VALUES (1, 3, 1), (2, 4, 2);
CREATE TABLE customer (
  customer_id INT PRIMARY KEY, store_id INT NOT NULL, first_name VARCHAR(20), last_name VARCHAR(20), email VARCHAR(40), address_id INT, active BOOL, create_date DATE,
  FOREIGN KEY (address_id) REFERENCES address (address_id), FOREIGN KEY (store_id) REFERENCES store (store_id));
INSERT INTO customer (customer_id, store_id, address_id) VALUES (1, 1, 5), (2, 2, 6);
CREATE TABLE language (language_id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE film (
  film_id INT PRIMARY KEY, title VARCHAR(20), release_year YEAR, language_id INT, rental_rate DECIMAL(4, 2), length INT, rating VARCHAR(5),
  FOREIGN KEY (language_id) REFERENCES language (language_id));
INSERT INTO film (film_id) VALUES (1);
CREATE TABLE actor (actor_id INT PRIMARY KEY, first_name VARCHAR(20), last_name VARCHAR(20));
CREATE TABLE category (category_id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE film_actor (actor_id INT, film_id INT, PRIMARY KEY (actor_id, film_id));
CREATE TABLE film_category (film_id INT, category_id INT, PRIMARY KEY (film_id, category_id));
CREATE TABLE inventory (
  inventory_id INT PRIMARY KEY, film_id INT, store_id INT NOT NULL,
  FOREIGN KEY (film_id) REFERENCES film (film_id), FOREIGN KEY (store_id) REFERENCES store (store_id));
INSERT INTO inventory VALUES (1, 1, 1), (2, 1, 2);
CREATE TABLE rental (
  rental_id INT PRIMARY KEY, rental_date DATE, inventory_id INT, customer_id INT, return_date DATE, staff_id INT,
  FOREIGN KEY (inventory_id) REFERENCES inventory (inventory_id), FOREIGN KEY (customer_id) REFERENCES customer (customer_id),
  FOREIGN KEY (staff_id) REFERENCES staff (staff_id));
INSERT INTO rental (rental_id, inventory_id, customer_id, staff_id) VALUES (1, 1, 1, 1), (2, 1, 2, 1), (3, 2, 2, 2), (4, 2, 2, 1);
CREATE TABLE payment (
  payment_id INT PRIMARY KEY, customer_id INT, staff_id INT, rental_id INT, amount DECIMAL(5, 2), payment_date DATE,
  FOREIGN KEY (rental_id) REFERENCES rental (rental_id), FOREIGN KEY (customer_id) REFERENCES customer (customer_id),
  FOREIGN KEY (staff_id) REFERENCES staff (staff_id));
INSERT INTO payment (payment_id, customer_id, staff_id, rental_id, amount) VALUES (1, 1, 1, 1, 1), (2, 2, 1, 2, 2), (3, 2, 2, 3, 4), (4, 2, 1, 4, 8), (5, 1, 1, NULL, 16);
CREATE VIEW sales_by_store AS SELECT store_id AS store, SUM(amount) AS total FROM payment JOIN rental USING (rental_id) JOIN inventory USING (inventory_id) GROUP BY store_id;
CREATE VIEW titles AS SELECT film_id, title FROM film;
