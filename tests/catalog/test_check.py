"""`sqlweir check`, `explain` and `schema`."""

import copy
import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from tests.catalog.test_examples import EXAMPLES, example
from tests.support.database import Reader, ask, create_reader, load
from tests.support.proxy import serve, write_config


def changed(config, edits):
    """Each key of `edits` is a path with slashes. None removes it."""
    config = copy.deepcopy(config)
    for path, value in edits.items():
        *parents, last = path.split("/")
        node = config
        for name in parents:
            node = node.setdefault(name, {})
        if value is None:
            del node[last]
        else:
            node[last] = value
    return config


@pytest.fixture
def check(sqlweir, tmp_path, helpdesk):
    def run(edits, *words, name="rails.toml", reader=helpdesk):
        write_config(tmp_path, changed(example(name), edits), reader)
        return sqlweir("check", *words)

    return run


def test_faults_of_every_kind_are_listed_together(check):
    done = check(
        {
            "server/listen": "6033",
            "sources/main/pool": 3,
            "tables/helpdesk.tickets/rows": "deleted IS NULL",
            "tables/helpdesk.comments/tenant_via/when": "commentable_type = ",
            "tables/helpdesk.events/tenant": "acount_id",
            "roles/admin/tables/helpdesk.labels/rows": "",
            "users/admin_1/tenant": "1x",
            "users/assistant_11/password_env": "NOT_SET_ANYWHERE",
        }
    )
    assert done.status == 1
    assert sorted(line.split(": ")[1] for line in done.out.splitlines() if line.startswith(("fault", "drift"))) == [
        'roles.admin.tables."helpdesk.labels".rows',
        "server.listen",
        "sources.main.pool",
        'tables."helpdesk.comments".tenant_via.when',
        'tables."helpdesk.events".tenant',
        'tables."helpdesk.tickets".rows',
        "users.admin_1.tenant",
        "users.assistant_11.password_env",
    ]


def test_a_source_that_is_unfit_or_out_of_reach_is_a_fault(check, mysql, helpdesk):
    done = check({}, reader=Reader("root", mysql.password, mysql.host, mysql.port))
    assert done.status == 1 and "can do more than read" in done.out
    done = check({"roles/admin/sql": "some"}, reader=Reader(helpdesk.user, "not the password", mysql.host, mysql.port))
    assert done.status == 1 and "sources.main.password_file" in done.out and "roles.admin.sql" in done.out
    assert "not the password" not in done.out


@pytest.mark.parametrize(
    ("edits", "warning"),
    [
        ({"tables/helpdesk.access_tokens/tenant": "account_id"}, "account_id starts no index"),
        ({"tables/helpdesk.users": {"shared": True}}, "look personal and are referenced by"),
        ({"tables/helpdesk.labels": {"shared": True}}, 'Did you mean tenant = "account_id"?'),
        ({"tables/helpdesk.invoice_lines/shared": True}, "they reference helpdesk.invoices"),
        ({"roles/admin/tables/helpdesk.labels/public": ["id", "colour"]}, 'no column "colour"'),
        ({"users/assistant_11/attributes": None}, "names :user_id"),
        ({"users/assistant_11/attributes/user_id": "eleven"}, "names :user_id"),
    ],
)
def test_a_warning_alone_exits_with_0(check, edits, warning):
    done = check(edits)
    assert done.status == 0 and warning in done.out and " 1 warning." in done.out, done


def test_a_shared_view_is_a_fault_only_over_tenants_rows(check, sakila):
    done = check({"tables/sakila.sales_by_store/shared": True}, name="sakila.toml", reader=sakila)
    assert done.status == 1 and "reads sakila.inventory, sakila.payment, sakila.rental" in done.out
    done = check({"tables/sakila.titles/shared": True}, name="sakila.toml", reader=sakila)
    assert done.status == 0 and "DEFINER" in done.out


def counted_in(done):
    return {line.split(": ", 1)[1].rpartition(". ")[0] for line in done.out.splitlines() if line.startswith("warning")}


def test_data_counts_orphans_and_crossings(check):
    done = check({}, "--data")
    assert done.status == 0 and counted_in(done) == {
        'tables."helpdesk.users".tenant_referenced_by: Orphans, which nothing references: 1',
        'tables."helpdesk.comments".tenant_via: Orphans, whose commentable_id is NULL or matches no row of helpdesk.tickets: 1',
        'tables."helpdesk.attachments".tenant_via: Orphans, whose comment_id is NULL or matches no row of helpdesk.comments: 1',
        'tables."helpdesk.taggings": References that cross tenants, from helpdesk.taggings(label_id) to helpdesk.labels: 1',
    }


def test_data_tells_tenants_apart_as_the_proxy_does(sqlweir, mysql, tmp_path):
    one, two = (f"0000000{n}-aaaa-4bbb-8ccc-dddddddddddd" for n in (1, 2))
    load(
        mysql,
        f"""CREATE TABLE p (t VARCHAR(9), id INT, KEY (t)); INSERT INTO p VALUES ('acme', 1), ('other', 1), ('ACME', 2);
        CREATE TABLE c (t VARCHAR(9), p INT, KEY (t)); INSERT INTO c VALUES ('acme', 1), ('acme', 2), (NULL, 2);
        CREATE TABLE b (t BINARY(16) NOT NULL, id INT, KEY (t)); INSERT INTO b VALUES (UUID_TO_BIN('{one}', 1), 1);
        CREATE TABLE u (t CHAR(36) NOT NULL, b INT, KEY (t)); INSERT INTO u VALUES ('{one.upper()}', 1), ('{two}', 1), ('{two}', 1)""",
        "census",
    )
    tables = {f"census.{name}": {"tenant": "t"} for name in "pcbu"}
    tables["census.b"]["tenant_format"], tables["census.u"]["tenant_format"] = "uuid-swapped", "uuid"
    joins = [{"from": "census.c(p)", "to": "census.p(id)"}, {"from": "census.u(b)", "to": "census.b(id)"}]
    write_config(tmp_path, {"tables": tables, "joins": joins}, create_reader(mysql, "census"))
    assert counted_in(sqlweir("check", "--data")) == {
        'tables."census.c".tenant: Orphans, whose t is NULL: 1',
        'tables."census.c": References that cross tenants, from census.c(p) to census.p: 1',
        'tables."census.u": References that cross tenants, from census.u(b) to census.b: 2',
    }


def test_data_finds_a_virtual_column_that_fails_on_an_older_row(sqlweir, mysql, tmp_path):
    script = """CREATE TABLE t (t INT NOT NULL, doc TEXT, KEY (t)); INSERT INTO t VALUES (1, '{}'), (2, '{');
        ALTER TABLE t ADD broken INT AS (doc->>'$.a'), ADD sound INT AS (LENGTH(doc))"""
    load(mysql, script, "virtuals")
    write_config(tmp_path, {"tables": {"virtuals.t": {"tenant": "t"}}}, create_reader(mysql, "virtuals"))
    (warning,) = counted_in(sqlweir("check", "--data"))
    assert "virtual column broken fails: Invalid JSON" in warning


def test_data_finds_tenants_that_a_view_cannot_tell_apart(sqlweir, mysql, tmp_path):
    script = """CREATE TABLE loose (org VARCHAR(9) NOT NULL); CREATE TABLE exact (org VARCHAR(9) COLLATE utf8mb4_0900_bin);
        INSERT INTO loose VALUES ('acme'), ('acme'), ('ACME'), ('acmé'), ('globex'); INSERT INTO exact TABLE loose;
        CREATE VIEW mixed AS SELECT org, COUNT(*) AS n FROM loose GROUP BY org;
        CREATE VIEW apart AS SELECT org, COUNT(*) AS n FROM exact GROUP BY org"""
    load(mysql, script, "spellings")
    tables = {f"spellings.{name}": {"tenant": "org"} for name in ("mixed", "apart")}
    write_config(tmp_path, {"tables": tables}, create_reader(mysql, "spellings"))
    (warning,) = (line for line in sqlweir("check", "--data").out.splitlines() if "takes for another" in line)
    assert (
        '"spellings.mixed".tenant: Tenants of spellings.loose that utf8mb4_0900_ai_ci takes for another: 2.' in warning
    )


@pytest.fixture
def against(check, tmp_path, helpdesk):
    write_config(tmp_path, example("rails.toml"), helpdesk).rename("old.toml")
    return lambda edits, *words: check(edits, "--against", "old.toml", *words)


ADMIN = "roles/admin/tables/helpdesk."


@pytest.mark.parametrize(
    ("edits", "line"),
    [
        ({ADMIN + "accounts/public": ["id", "api_key"]}, "column helpdesk.accounts.api_key: every use"),
        ({ADMIN + "users": {"public": ["id", "email"]}}, "uses of helpdesk.users.email: display, group, sort, aggregate"),
        ({"roles/assistant/hide": []}, "table helpdesk.invoices, by its column account_id"),
        ({"tables/helpdesk.tickets/rows": None}, "rows of helpdesk.attachments, through helpdesk.tickets: no longer limited to (deleted_at IS NULL)"),
        ({"roles/assistant/tables/helpdesk.tickets/rows": "id > 0"}, "no longer limited to (assignee_id = :user_id), but to (id > 0)"),
        ({"tables/helpdesk.users": {"shared": True}}, "rows of helpdesk.users: now shared with every tenant"),
        ({"tables/helpdesk.tickets/null_tenant": "shared"}, "and shared where that is NULL"),
        ({"tables/helpdesk.comments/tenant_via/when": "TRUE"}, "helpdesk.tickets.id when TRUE; was"),
        ({"roles/admin/all_tenants": True, "users/admin_1/tenant": None, "users/assistant_11/tenant": None}, "rows of every tenant"),
        ({"roles/admin/joins": "any"}, "any join"),
        ({"roles/admin/min_group_size": 2}, "smaller groups"),
        ({"roles/assistant/sql": "full"}, "more of SQL"),
        ({"roles/assistant/budget/max_rows": 999}, "max_rows = 999, was 200"),
        ({ADMIN + "tickets/aggregate_by": None}, "aggregates of helpdesk.tickets by any column"),
        ({"tables/helpdesk.invoices/units": None}, "across values of currency"),
        ({"tables/helpdesk.events/max_days": 90}, "more than 31 days"),
        ({"joins": [{"from": "helpdesk.events(id)", "to": "helpdesk.users(id)"}]}, "join helpdesk.events(id) to helpdesk.users(id)"),
        ({"users/admin_1/tenant": [1, 2]}, "rows of the tenant 2"),
        ({"users/assistant_11/attributes/user_id": 12}, "other rows, where a rule names :user_id"),
        ({"users/assistant_11/role": "admin"}, "as admin in place of assistant: table helpdesk.invoices"),
        ({"users/new": {"role": "admin", "tenant": 2}}, "can log in, as admin of 2"),
    ],
)  # fmt: skip
def test_against_names_what_is_newly_exposed(against, edits, line):
    done = against(edits)
    assert done.status == 0 and line in done.out.partition("Newly exposed")[2], done.out


def test_against_is_silent_about_what_narrows(against):
    narrower = {
        ADMIN + "labels": {"public": ["id"], "rows": "id > 1"},
        "tables/helpdesk.labels/null_tenant": None,
        "roles/admin/min_group_size": 9,
        "users/admin_1/revoked": True,
    }
    assert "Nothing is newly exposed" in against(narrower).out


def test_against_says_when_both_files_include_the_same_one(check):
    Path("part.toml").write_text("")
    assert "Both include" in check({"include": ["part.toml"]}, "--against", "sqlweir.toml").out


@pytest.fixture(scope="module")
def log(tmp_path_factory, helpdesk):
    folder = tmp_path_factory.mktemp("recorded")
    with serve(folder, example("rails.toml"), helpdesk) as proxy:
        for user, sql in [
            ("admin_1", "SELECT subject FROM tickets WHERE id = 1"),
            ("admin_1", "SELECT subject FROM tickets WHERE id = 2"),
            ("admin_1", "SELECT u.name FROM tickets t JOIN users u ON u.id = t.assignee_id"),
            ("admin_1", "SELECT password_digest FROM users"),
            ("assistant_11", "SELECT COUNT(*) FROM comments"),
        ]:
            with proxy.connect(user, database="helpdesk") as connection:
                ask(connection, sql)
    with (folder / "audit.jsonl").open("a") as file:
        file.write('{"time": "torn')
    return folder / "audit.jsonl"


@pytest.mark.parametrize(
    ("edits", "count", "user", "why"),
    [
        ({ADMIN + "tickets/hide": ["subject"]}, 2, "admin_1", "helpdesk.tickets.subject is hidden"),
        ({ADMIN + "users": {"public": ["id"], "condition_only": ["name"]}}, 1, "admin_1", "users.name is not open to display"),
        ({"joins": []}, 1, "admin_1", "is no declared join"),
        ({"roles/assistant/hide": ["helpdesk.comments"]}, 1, "assistant_11", "helpdesk.comments is hidden"),
        ({"users/assistant_11/attributes": None}, 1, "assistant_11", "needs :user_id"),
        ({"users/assistant_11": None}, 1, "assistant_11", "the user is gone"),
        ({"roles/assistant/sql": "none"}, 1, "assistant_11", 'sql = "none"'),
    ],
)  # fmt: skip
def test_audit_lists_the_statements_that_would_be_refused(against, log, edits, count, user, why):
    report = against(edits, "--audit", log).out.splitlines()[-4:]
    assert report[0].startswith(f"{count} of 4 allowed reads") and report[1] == f"  user {user}", report
    assert report[2].startswith(f"    {count} x ") and why in report[2] and "1 line" in report[3]


def test_audit_finds_nothing_under_the_same_policy_and_needs_a_real_log(against, log):
    assert "0 of 4 allowed reads" in against({}, "--audit", log).out
    assert "holds no audit record" in against({}, "--audit", "old.toml").err
    assert "Cannot read" in against({}, "--audit", "none.jsonl").err


@pytest.fixture
def explain(sqlweir, tmp_path, helpdesk):
    def run(sql, edits=None, user="admin_1"):
        edits = {"users/admin_1/password_env": "NOT_SET_ANYWHERE"} | (edits or {})
        write_config(tmp_path, changed(example("rails.toml"), edits), helpdesk)
        return sqlweir("explain", "--user", user, sql)

    return run


def test_explain_shows_the_uses_the_plan_and_the_final_sql(explain, tmp_path):
    done = explain("SELECT u.name FROM tickets t JOIN users u ON u.id = t.assignee_id WHERE t.status = 'open'")
    facts = [tuple(part.strip() for part in line.split(":", 1)) for line in done.out.splitlines()]
    assert (
        done.status == 0 and facts[0] == ("verdict", "allowed") and ("use", "helpdesk.tickets.status: filter") in facts
    )
    assert "`deleted_at` IS NULL" in dict(facts)["final SQL"] and "tickets" in dict(facts)["plan"]
    assert not (tmp_path / "audit.jsonl").exists() and not (tmp_path / "state").exists()


def test_explain_shows_why_a_statement_is_refused(explain):
    done = explain("SELECT email FROM users")
    assert done.status == 1 and "[column_use]" in done.out
    done = explain(
        "SELECT COUNT(*) FROM labels",
        {"roles/admin/budget/max_scan_rows": 1, "roles/admin/budget/max_examined_rows": 1},
    )
    assert done.status == 1 and "[plan]" in done.out and "final SQL" in done.out
    assert "[access]" in explain("SELECT 1", {"users/admin_1/revoked": True}).out
    assert 'Did you mean "admin_1"?' in explain("SELECT 1", user="admin1").err
    assert "answers this itself" in explain("SHOW TABLES").out


def test_the_json_schema_admits_the_examples_and_no_unknown_key(sqlweir):
    validator = jsonschema.Draft202012Validator(json.loads(sqlweir("schema").out))
    validator.check_schema(validator.schema)
    for path in EXAMPLES.glob("*.toml"):
        validator.validate(tomllib.loads(path.read_text()))
    for edits in ({"tables/x/tenat": "a"}, {"roles/admin/budget/max_rows": 0}, {"server/listen": 6033}):
        assert not validator.is_valid(changed(example("rails.toml"), edits))
