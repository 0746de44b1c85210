-- As Rails lays a schema out: plural names, no foreign keys.
CREATE TABLE accounts (id BIGINT PRIMARY KEY, name VARCHAR(40), api_key VARCHAR(40));
INSERT INTO accounts VALUES (1, 'first', 'k1'), (2, 'second', 'k2');
CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR(40), email VARCHAR(80), password_digest VARCHAR(60), current_account_id BIGINT);
INSERT INTO users (id, name) VALUES (11, 'in the first'), (12, 'in both'), (13, 'in the second'), (14, 'in none');
CREATE TABLE memberships (id BIGINT PRIMARY KEY, account_id BIGINT NOT NULL, user_id BIGINT NOT NULL, role VARCHAR(10), KEY (account_id), KEY (user_id));
INSERT INTO memberships VALUES (1, 1, 11, 'agent'), (2, 1, 12, 'owner'), (3, 2, 12, 'owner'), (4, 2, 13, 'agent');
CREATE TABLE tickets (
  id BIGINT PRIMARY KEY, account_id BIGINT NOT NULL, assignee_id BIGINT, subject VARCHAR(80), status VARCHAR(10),
  satisfaction INT, created_at DATETIME, deleted_at DATETIME, KEY (account_id));
INSERT INTO tickets (id, account_id, assignee_id, deleted_at) VALUES (1, 1, 11, NULL), (2, 1, 12, NULL), (3, 1, 11, '2025-05-05'), (4, 2, 13, NULL);
CREATE TABLE comments (
  id BIGINT PRIMARY KEY, commentable_type VARCHAR(20), commentable_id BIGINT, user_id BIGINT, body TEXT, created_at DATETIME,
  KEY (commentable_id, commentable_type));
INSERT INTO comments (id, commentable_type, commentable_id) VALUES
  (1, 'Ticket', 1), (2, 'Ticket', 2), (3, 'Ticket', 3), (4, 'Ticket', 4), (5, 'Invoice', 1), (6, 'Ticket', 70), (7, 'Invoice', 80);
CREATE TABLE attachments (id BIGINT PRIMARY KEY, comment_id BIGINT, filename VARCHAR(80), byte_size INT, KEY (comment_id));
INSERT INTO attachments (id, comment_id) VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, NULL);
CREATE TABLE labels (id BIGINT PRIMARY KEY, account_id BIGINT, name VARCHAR(20), KEY (account_id));
INSERT INTO labels VALUES (1, NULL, 'built in'), (2, 1, 'of the first'), (3, 2, 'of the second');
CREATE TABLE taggings (ticket_id BIGINT, label_id BIGINT, PRIMARY KEY (ticket_id, label_id));
INSERT INTO taggings VALUES (1, 1), (1, 2), (2, 3), (4, 3);
CREATE TABLE invoices (id BIGINT PRIMARY KEY, account_id BIGINT NOT NULL, total DECIMAL(8, 2), currency CHAR(3), issued_on DATE, KEY (account_id));
INSERT INTO invoices VALUES (1, 2, 10, 'EUR', '2025-01-01'), (2, 1, 20, 'USD', '2025-01-01');
CREATE TABLE invoice_lines (id BIGINT PRIMARY KEY, invoice_id BIGINT NOT NULL, description VARCHAR(80), KEY (invoice_id));
CREATE TABLE events (id BIGINT PRIMARY KEY, account_id BIGINT NOT NULL, ticket_id BIGINT, kind VARCHAR(20), created_at DATETIME, KEY (account_id, created_at));
CREATE TABLE access_tokens (id BIGINT PRIMARY KEY, account_id BIGINT NOT NULL, value VARCHAR(40));
CREATE TABLE countries (id BIGINT PRIMARY KEY, name VARCHAR(40));
CREATE TABLE schema_migrations (version VARCHAR(20) PRIMARY KEY);
