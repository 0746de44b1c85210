"""Tools that are not run here. Their statements are replayed in order, and each must succeed with MySQL's labels."""

from contextlib import contextmanager

import pytest

from tests.clients.shop import (
    COUNT,
    CUSTOMER_COLUMNS,
    DATABASE,
    HIDDEN,
    ORDERS,
    REFUSAL,
    REFUSED,
    TABLES,
)
from tests.support.database import Answer, ask, rows

CONNECTOR_J_VARIABLES = """
    character_set_client character_set_connection character_set_results character_set_server collation_server
    collation_connection init_connect interactive_timeout license lower_case_table_names max_allowed_packet
    net_write_timeout performance_schema sql_mode system_time_zone time_zone transaction_isolation wait_timeout
"""


class Replay:
    def __init__(self, proxied, direct, prefix):
        self.proxied, self.direct, self.prefix = proxied, direct, prefix

    def __call__(self, sql):
        """The rows, as dicts by label."""
        expected, answer = ask(self.direct, self.prefix + sql), ask(self.proxied, self.prefix + sql)
        assert isinstance(expected, Answer), expected
        assert isinstance(answer, Answer), f"{sql}: {answer}"
        assert answer.labels == expected.labels or sql.startswith("SHOW GRANTS")  # Its label is the account's name.
        assert not HIDDEN.search(str(answer.rows))
        return [dict(zip(answer.labels, row, strict=True)) for row in answer.rows]

    def column(self, sql, position=0):
        return [list(row.values())[position] for row in self(sql)]

    def same_as_mysql(self, sql):
        assert [tuple(row.values()) for row in self(sql)] == rows(self.direct, self.prefix + sql)

    def refusal_then_answer(self):
        refusal = ask(self.proxied, self.prefix + REFUSED)
        assert refusal.code == 1064
        assert REFUSAL in refusal.message
        assert self.column(COUNT) == [ORDERS]


@contextmanager
def replaying(shop, prefix="", **options):
    with (
        shop.proxy.connect("acme", database=DATABASE, **options) as proxied,
        shop.reader.connect(database=DATABASE, **options) as direct,
    ):
        yield Replay(proxied, direct, prefix)


def test_connector_j(shop):
    with replaying(shop) as send:
        variables = ", ".join(f"@@{name} AS {name}" for name in CONNECTOR_J_VARIABLES.split())
        [server] = send(
            f"/* mysql-connector-j-8.4.0 */SELECT @@session.auto_increment_increment AS auto_increment_increment, {variables}"
        )
        assert server["character_set_client"] == "utf8mb4"
        assert server["max_allowed_packet"] > 0
        send("SET NAMES utf8mb4")
        send("SET character_set_results = NULL")
        send("SET autocommit=1")
        send("SET sql_mode='STRICT_TRANS_TABLES'")
        send.same_as_mysql("SELECT @@session.autocommit, @@sql_mode")

        send("SET SESSION TRANSACTION READ ONLY")
        send.same_as_mysql("SELECT @@session.transaction_read_only")
        send("SET SESSION TRANSACTION READ WRITE")
        send("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        send.same_as_mysql("SELECT @@session.transaction_isolation")
        send(f"USE `{DATABASE}`")
        send("SET autocommit=0")
        send("SAVEPOINT `first`")
        send("SET net_write_timeout=600")
        send.same_as_mysql("SELECT 'é€' AS word, name FROM regions ORDER BY id")
        send.refusal_then_answer()
        send("ROLLBACK TO SAVEPOINT `first`")
        send("commit")

        with shop.proxy.connect("acme") as second:
            assert rows(second, f"KILL QUERY {send.proxied.thread_id()}") == []
        assert send.column(COUNT) == [ORDERS]


def test_connector_j_metadata(shop):
    with replaying(shop) as send:
        assert "SELECT" in send.column("SELECT WORD FROM INFORMATION_SCHEMA.KEYWORDS WHERE RESERVED=1 ORDER BY WORD")
        send.same_as_mysql(f"""
            SELECT TABLE_SCHEMA, NULL, TABLE_NAME, COLUMN_NAME,
              CASE WHEN UPPER(DATA_TYPE) = 'DECIMAL' THEN 3 WHEN UPPER(DATA_TYPE) = 'INT' THEN 4 ELSE 12 END AS DATA_TYPE,
              UPPER(CASE WHEN LOCATE('UNSIGNED', UPPER(COLUMN_TYPE)) != 0 THEN CONCAT(DATA_TYPE, ' UNSIGNED') ELSE DATA_TYPE END) AS TYPE_NAME,
              CASE WHEN CHARACTER_MAXIMUM_LENGTH IS NULL THEN NUMERIC_PRECISION
                ELSE CASE WHEN CHARACTER_MAXIMUM_LENGTH > 2147483647 THEN 2147483647 ELSE CHARACTER_MAXIMUM_LENGTH END END AS COLUMN_SIZE,
              COLUMN_DEFAULT AS COLUMN_DEF, IS_NULLABLE, IF(EXTRA LIKE '%auto_increment%', 'YES', 'NO') AS IS_AUTOINCREMENT
            FROM INFORMATION_SCHEMA.COLUMNS
            WHERE TABLE_SCHEMA = '{DATABASE}' AND TABLE_NAME = 'regions' AND COLUMN_NAME LIKE '%'
            ORDER BY TABLE_SCHEMA, TABLE_NAME, ORDINAL_POSITION
        """)
        send.same_as_mysql(f"""
            SELECT DISTINCT A.REFERENCED_TABLE_NAME AS PKTABLE_NAME, A.REFERENCED_COLUMN_NAME AS PKCOLUMN_NAME,
              A.TABLE_NAME AS FKTABLE_NAME, A.COLUMN_NAME AS FKCOLUMN_NAME, A.ORDINAL_POSITION AS KEY_SEQ,
              CASE WHEN R.DELETE_RULE = 'CASCADE' THEN 0 ELSE 1 END AS DELETE_RULE, TC.CONSTRAINT_NAME AS PK_NAME
            FROM INFORMATION_SCHEMA.KEY_COLUMN_USAGE A
            JOIN INFORMATION_SCHEMA.TABLE_CONSTRAINTS B USING (TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME)
            JOIN INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS R
              ON (R.CONSTRAINT_NAME = B.CONSTRAINT_NAME AND R.TABLE_NAME = B.TABLE_NAME AND R.CONSTRAINT_SCHEMA = B.TABLE_SCHEMA)
            LEFT JOIN INFORMATION_SCHEMA.TABLE_CONSTRAINTS TC
              ON (A.REFERENCED_TABLE_SCHEMA = TC.TABLE_SCHEMA AND A.REFERENCED_TABLE_NAME = TC.TABLE_NAME
                AND TC.CONSTRAINT_TYPE IN ('UNIQUE', 'PRIMARY KEY'))
            WHERE B.CONSTRAINT_TYPE = 'FOREIGN KEY' AND A.REFERENCED_TABLE_SCHEMA = '{DATABASE}' AND A.REFERENCED_TABLE_NAME = 'orders'
            ORDER BY FKTABLE_NAME, KEY_SEQ
        """)


def test_dbeaver(shop):
    with replaying(shop, "/* ApplicationName=DBeaver 24.0.0 - Metadata */ ") as send:
        assert "InnoDB" in send.column("SHOW ENGINES")
        assert "utf8mb4" in send.column("SHOW CHARSET")
        assert "utf8mb4_0900_ai_ci" in send.column("SHOW COLLATION")
        send.same_as_mysql("SELECT @@GLOBAL.character_set_server,@@GLOBAL.collation_server")
        send("SHOW PLUGINS")
        send.same_as_mysql("SHOW VARIABLES LIKE 'lower_case_table_names'")
        assert send.column("show databases") == [DATABASE, "information_schema"]
        send(
            "SELECT * FROM information_schema.TABLES t WHERE t.TABLE_SCHEMA = 'information_schema' AND t.TABLE_NAME = 'CHECK_CONSTRAINTS'"
        )

        sizes = (
            "SELECT table_schema, SUM(data_length + index_length) FROM information_schema.tables GROUP BY table_schema"
        )
        assert DATABASE in send.column(sizes)
        assert not any(send.column(sizes, 1))  # Sizes would describe other tenants too.
        assert send.column(f"SHOW FULL TABLES FROM {DATABASE}") == TABLES
        send.same_as_mysql(f"SHOW FULL TABLES FROM {DATABASE} WHERE Tables_in_{DATABASE} = 'orders'")
        assert [(table["Name"], table["Rows"] or 0) for table in send(f"SHOW TABLE STATUS FROM {DATABASE}")] == [
            (name, 0) for name in TABLES
        ]
        assert send.column(f"SHOW CREATE DATABASE {DATABASE}") == [DATABASE]

        of_customers = f"WHERE TABLE_SCHEMA='{DATABASE}' AND TABLE_NAME='customers'"
        columns = send(f"SELECT * FROM information_schema.COLUMNS {of_customers} ORDER BY ORDINAL_POSITION")
        assert [(c["ORDINAL_POSITION"], c["COLUMN_NAME"]) for c in columns] == list(enumerate(CUSTOMER_COLUMNS, 1))
        keys = send(
            f"SELECT * FROM information_schema.STATISTICS {of_customers} ORDER BY TABLE_NAME,INDEX_NAME,SEQ_IN_INDEX"
        )
        assert [key["COLUMN_NAME"] for key in keys] == ["id", "region_id"]

        send("SET SQL_SELECT_LIMIT=200")
        assert len(send("SELECT o.id, o.total FROM orders AS o")) == 200
        send("SET SQL_SELECT_LIMIT=DEFAULT")
        send.refusal_then_answer()


@pytest.fixture(scope="module")
def named_zone(mysql):
    """A fresh MySQL knows no zone by name."""
    mysql.run("""
        INSERT INTO mysql.time_zone (Use_leap_seconds) VALUES ('N');
        INSERT INTO mysql.time_zone_name VALUES ('Asia/Dubai', LAST_INSERT_ID());
        INSERT INTO mysql.time_zone_transition_type VALUES (LAST_INSERT_ID(), 0, 4 * 3600, 0, '+04')
    """)
    return "Asia/Dubai"


def test_metabase(shop, named_zone):
    with replaying(shop) as send:
        send.same_as_mysql("""
            SELECT @@GLOBAL.time_zone AS global_tz, @@system_time_zone AS system_tz,
              time_format(timediff(now(), convert_tz(now(), @@GLOBAL.time_zone, '+00:00')), '%H:%i') AS 'offset';
        """)
        send.same_as_mysql("SHOW VARIABLES LIKE 'partial_revokes';")
        send.same_as_mysql("SELECT DATABASE()")
        assert send.column("SHOW TABLES") == TABLES
        assert any(grant.startswith("GRANT SELECT") for grant in send.column("SHOW GRANTS FOR CURRENT_USER()"))
        for table in TABLES:
            assert send(f"SELECT TRUE AS `_` FROM `{table}` WHERE 1 <> 1 LIMIT 0") == []

        fields = send("""
            SELECT `c`.`column_name` AS `name`, `c`.`ordinal_position` - 1 AS `database-position`, `c`.`table_name` AS `table-name`,
              IF(`c`.`column_type` = 'tinyint(1)', 'BIT', UPPER(`c`.`data_type`)) AS `database-type`,
              `c`.`extra` = 'auto_increment' AS `database-is-auto-increment`,
              (`c`.`column_default` IS NULL OR LOWER(`c`.`column_default`) = 'null') AND `c`.`is_nullable` = 'NO' AS `database-required`,
              `c`.`column_key` = 'PRI' AS `pk?`, NULLIF(`c`.`generation_expression`, '') AS `generated`,
              NULLIF(`c`.`column_comment`, '') AS `field-comment`
            FROM `information_schema`.`columns` AS `c`
            WHERE `c`.`table_schema` NOT IN ('information_schema', 'performance_schema', 'sys', 'mysql')
            ORDER BY `c`.`table_name` ASC, `database-position` ASC
        """)
        assert [field["name"] for field in fields if field["table-name"] == "customers"] == CUSTOMER_COLUMNS
        assert [field["name"] for field in fields if field["table-name"] == "order_items" and field["pk?"]] == [
            "order_id",
            "line",
        ]
        send.same_as_mysql("""
            SELECT `a`.`table_name` AS `fk-table-name`, `a`.`column_name` AS `fk-column-name`,
              `a`.`referenced_table_name` AS `pk-table-name`, `a`.`referenced_column_name` AS `pk-column-name`
            FROM `information_schema`.`key_column_usage` AS `a`
            INNER JOIN `information_schema`.`table_constraints` AS `b` USING (`constraint_schema`, `constraint_name`, `table_name`)
            WHERE `b`.`constraint_type` = 'FOREIGN KEY' AND `a`.`referenced_table_schema` IS NOT NULL
            ORDER BY `a`.`table_name` ASC, `a`.`column_name` ASC
        """)

        send(f"SET @@session.time_zone = '{named_zone}';")
        send.prefix = "-- Metabase:: userID: 1 queryType: MBQL queryHash: 5e0f\n"
        send.same_as_mysql("""
            SELECT DATE(CONVERT_TZ(`orders`.`placed_at`, '+00:00', @@session.time_zone)) AS `placed_at`, COUNT(*) AS `count`
            FROM `orders` WHERE `orders`.`id` <= 6
            GROUP BY DATE(CONVERT_TZ(`orders`.`placed_at`, '+00:00', @@session.time_zone)) ORDER BY `placed_at` ASC
        """)
        assert ask(send.proxied, "SET ROLE 'analyst';").code == 1064  # The role comes from the login alone.
        send.refusal_then_answer()


def test_grafana(shop):
    with replaying(shop, collation="utf8mb4_unicode_ci") as send:
        send("SET time_zone='+00:00'")
        send.proxied.ping()
        assert DATABASE in send.column("SHOW databases")
        assert (
            send.column(
                "SELECT table_name FROM information_schema.tables WHERE table_schema = database() ORDER BY table_name"
            )
            == TABLES
        )
        columns = "SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = database() AND table_name = 'customers' ORDER BY column_name"
        assert send.column(columns) == sorted(CUSTOMER_COLUMNS)

        # A panel's query, with its time macros expanded.
        panel = """
            SELECT UNIX_TIMESTAMP(placed_at) DIV 86400 * 86400 AS "time", status AS metric, SUM(total) AS value FROM orders
            WHERE placed_at BETWEEN FROM_UNIXTIME(1000000000) AND FROM_UNIXTIME(2147483647) {} GROUP BY 1, 2 ORDER BY 1, 2
        """
        assert rows(send.proxied, panel.format("")) == rows(send.direct, panel.format("AND tenant_id = 'acme'"))

        # Grafana shows the server's message for these codes only.
        assert ask(send.proxied, "SELECT card_token FROM customers").code == 1054
        assert ask(send.proxied, "SELECT * FROM api_keys").code == 1146
        send.refusal_then_answer()
