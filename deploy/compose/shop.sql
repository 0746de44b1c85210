CREATE DATABASE shop;
CREATE TABLE shop.orders (
  id INT PRIMARY KEY,
  tenant_id VARCHAR(20) NOT NULL,
  status VARCHAR(20) NOT NULL,
  total DECIMAL(10, 2) NOT NULL,
  KEY (tenant_id)
);
INSERT INTO shop.orders VALUES (1, 'acme', 'paid', 40), (2, 'acme', 'open', 15), (3, 'globex', 'paid', 900);
GRANT SELECT, SHOW VIEW ON shop.* TO 'sqlweir'@'%';
