"""A policy and a real schema -> a catalog, or every fault with its key."""

import tomllib

import pytest
from msgspec import structs

from sqlweir_policy.catalog.decode import decode
from sqlweir_policy.catalog.document import Limits, Policy
from sqlweir_policy.catalog.findings import Findings, PolicyError
from sqlweir_policy.catalog.load import build_catalog, compile_policy
from sqlweir_policy.catalog.model import AGGREGATE_ONLY, CONDITION_ONLY, PUBLIC, Edge, Use
from sqlweir_policy.catalog.schema import ColumnSchema, IndexSchema, Schema, TableSchema, ViewSchema
from sqlweir_policy.principal import Principal

SCHEMA = """
CREATE TABLE orgs (id INT PRIMARY KEY, name VARCHAR(20));
CREATE TABLE people (id INT PRIMARY KEY, org INT, Name VARCHAR(20), phone VARCHAR(20), pay INT, born DATE, code VARCHAR(9) UNIQUE);
CREATE TABLE orders (org INT, id INT, person INT, total INT, currency CHAR(3), `odd, (name)` INT, PRIMARY KEY (org, id), FOREIGN KEY (person) REFERENCES people (ID));
CREATE TABLE notes (id INT PRIMARY KEY, person INT, person_text VARCHAR(9), code VARCHAR(9) COLLATE utf8mb4_bin, order_id INT, subject_id INT, subject_type VARCHAR(9));
CREATE TABLE flags (id INT PRIMARY KEY, note INT, content_type_id INT, object_id INT);
CREATE VIEW staff AS SELECT id, org FROM people;
CREATE VIEW headcount AS SELECT COUNT(*) AS n FROM staff;
"""
BASE = """
[tables."app.people"]
tenant = "org"
[tables."app.orders"]
tenant = "org"
"""
NOTES = '[tables."app.notes"]\n'
VIA_PERSON = NOTES + 'tenant_via = { column = "person", references = "app.people.id" }\n'
VIA_NOTE = '[tables."app.flags"]\ntenant_via = { column = "note", references = "app.notes.id" }\n'
GRANT = '[roles.r.tables."app.people"]\n'


@pytest.fixture(scope="module")
def schema(schema_of):
    found = schema_of(SCHEMA, "catalog_app")

    def renamed(table):
        keys = tuple(structs.replace(key, target=key.target.removeprefix("catalog_")) for key in table.foreign_keys)
        view = table.view and structs.replace(
            table.view, reads=tuple(r.removeprefix("catalog_") for r in table.view.reads)
        )
        return structs.replace(table, database="app", foreign_keys=keys, view=view)

    return structs.replace(found, tables={table.id: table for table in map(renamed, found.tables.values())})


@pytest.fixture
def compiled(schema):
    def run(text, base=BASE, schemas=None, ceilings=None):
        findings = Findings()
        policy = decode(tomllib.loads(text + "\n" + base), Policy, findings)
        catalog = compile_policy(policy, schemas or {"main": schema}, ceilings or {}, findings)
        return catalog, [str(finding) for finding in findings]

    return run


FAULTS = [
    (NOTES + 'tenat = "person"', 'tables."app.notes".tenat', 'Did you mean "tenant"?'),
    (NOTES + "shared = 1", 'tables."app.notes".shared', "true or false"),
    (NOTES, 'tables."app.notes"', "Say who owns"),
    (NOTES + "shared = false", 'tables."app.notes"', "Say who owns"),
    (NOTES + 'shared = true\ntenant = "person"', 'tables."app.notes"', "tenant and shared"),
    (NOTES + 'shared = true\nnull_tenant = "shared"', 'tables."app.notes".null_tenant', "describes a tenant column"),
    (NOTES + 'tenant = "person"\ntenant_format = "uuid"', 'tables."app.notes".tenant_format', "holds no UUID"),
    (NOTES + 'shared = true\ntenancy = "none"', 'tables."app.notes".tenancy', "top of the file"),
    (NOTES + "shared = true\nmax_days = 3", 'tables."app.notes".max_days', 'time = "COLUMN"'),
    (NOTES + 'shared = true\ntime = "person"', 'tables."app.notes".time', "DATETIME"),
    (NOTES + 'shared = true\nunits = { code = "person" }', 'tables."app.notes".units.code', "no number"),
    (NOTES + 'shared = true\nsource = "other"', 'tables."app.notes".source', "one of: main"),
    (NOTES + 'tenant_via = { column = "person" }', 'tables."app.notes".tenant_via.references', "missing"),
    (NOTES + 'tenant_via = { column = "person", references = "people.id" }', 'tables."app.notes".tenant_via.references', "db.table.column"),
    (NOTES + 'tenant_via = { column = "person", references = "app.orgs.id" }', 'tables."app.notes".tenant_via.references', "not listed"),
    (NOTES + 'tenant_via = { column = "order_id", references = "app.orders.id" }', 'tables."app.notes".tenant_via.references', "not unique by itself"),
    (NOTES + 'tenant_via = { column = "person_text", references = "app.people.id" }', 'tables."app.notes".tenant_via.references', "two owners"),
    (NOTES + 'tenant_via = { column = "code", references = "app.people.code" }', 'tables."app.notes".tenant_via.references', "utf8mb4_bin"),
    (NOTES + 'tenant_via = { column = "subject_id", references = "app.people.id" }', 'tables."app.notes".tenant_via', "subject_type"),
    (NOTES + 'tenant_via = { column = "subject_id", references = "app.people.id", when = "" }', 'tables."app.notes".tenant_via', "subject_type"),
    ('[tables."app.flags"]\ntenant_via = { column = "object_id", references = "app.people.id" }', 'tables."app.flags".tenant_via', "content_type_id"),
    (NOTES + 'tenant_via = { column = "person", references = "app.notes.id" }', 'tables."app.notes"', "cycle: app.notes -> app.notes"),
    (NOTES + 'tenant_referenced_by = ["app.flags.note"]\n' + VIA_NOTE, 'tables."app.notes"', "cycle"),
    (NOTES + "tenant_referenced_by = []", 'tables."app.notes".tenant_referenced_by', "at least one"),
    (VIA_PERSON + '[tables."app.orgs"]\ntenant_referenced_by = ["app.notes.subject_id"]', 'tables."app.orgs".tenant_referenced_by[1]', "polymorphic"),
    ('[tables."app.staff"]\nshared = true', 'tables."app.staff".shared', "reads app.people"),
    ('[tables."app.headcount"]\nshared = true', 'tables."app.headcount".shared', "app.people"),
    ("[tables.app.notes]\nshared = true", "tables.app.notes", '[tables."app.notes"]'),
    ("[tables.notes]\nshared = true", "tables.notes", "Name the database too"),
    ('[tables."mysql.user"]\nshared = true', 'tables."mysql.user"', "MySQL's own tables"),
    ('[tables."INFORMATION_SCHEMA.PROCESSLIST"]\nshared = true', 'tables."INFORMATION_SCHEMA.PROCESSLIST"', "MySQL's own tables"),
    ('[joins]\nfrom = "a"', "joins", "[[double-bracket]]"),
    ('[[joins]]\nfrom = "app.orders.person"\nto = "app.people(id)"', "joins[1].from", "db.table(column)"),
    ('[[joins]]\nfrom = "app.orders(org, person)"\nto = "app.people(id)"', "joins[1]", "same number"),
    ('[[joins]]\nfrom = "app.order(person)"\nto = "app.people(id)"', "joins[1].from", 'Did you mean "app.orders"?'),
    ('[roles.r]\njoins = "all"', "roles.r.joins", '"declared" or "any", not "all"'),
    ("[roles.r.budget]\nmax_row = 1", "roles.r.budget.max_row", '"max_rows"'),
    ("[roles.r.budget]\nmax_rows = 0", "roles.r.budget.max_rows", "above 0"),
    ('[roles.r]\nextends = "r"', "roles.r.extends", "cycle"),
    ('[roles.viewer]\n[roles.r]\nextends = "veiwer"', "roles.r.extends", '"viewer"'),
    ('[roles.r]\nhide = ["app.people.fone"]', "roles.r.hide[1]", 'no column "fone"'),
    ('[roles.r.tables."app.orgs"]\npublic = ["id"]', 'roles.r.tables."app.orgs"', 'Add [tables."app.orgs"]'),
    (GRANT + 'public = "id"', 'roles.r.tables."app.people".public', "a list"),
    (GRANT + 'public = ["*"]', 'roles.r.tables."app.people".public', "each column by name"),
    (GRANT + 'public = ["pay"]\naggregate_only = ["PAY"]', 'roles.r.tables."app.people".aggregate_only', "also under public"),
    (GRANT + 'uses = { pay = ["show"] }', 'roles.r.tables."app.people".uses.pay[1]', '"display"'),
    (GRANT + 'public = ["phone"]\nhide = ["phon"]', 'roles.r.tables."app.people".hide', 'Did you mean "phone"?'),
    ('[users.u]\nrole = "nobody"\ntenant = 1', "users.u.role", "no role"),
    ('[roles.r]\n[users.u]\nrole = "r"', "users.u.tenant", "Name the user's tenant"),
    ('[roles.r]\n[users.u]\nrole = "r"\ntenant = []', "users.u.tenant", "Name the user's tenant"),
    ('[roles.r]\n[users.u]\nrole = "r"\ntenant = ""', "users.u.tenant", "empty"),
    ('[roles.all]\nall_tenants = true\n[roles.r]\nextends = "all"\n[users.u]\nrole = "r"\ntenant = 1', "users.u.tenant", "would limit nothing"),
    ('[roles.r]\n[users.u]\nrole = "r"\ntenant = true', "users.u.tenant", "a whole number"),
    ('[roles.r]\n[users.u]\nrole = "r"\ntenant = 1\nattributes = { subject = 1 }', "users.u.attributes.subject", "already has a meaning"),
    ('[roles.r]\n[users.u]\nrole = "r"\ntenant = 1\nattributes = { n = nan }', "users.u.attributes.n", "no such number"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "key", "cause"), FAULTS)
def test_a_mistake_gives_one_fault_with_its_key_and_cause(compiled, text, key, cause):
    faults = [finding for finding in compiled(text)[1] if finding.startswith("fault")]
    assert len(faults) == 1 and faults[0].startswith(f"fault: {key}: ") and cause in faults[0], faults


def test_any_column_may_be_the_partner_of_a_content_type_unless_named_after_its_parent(compiled):
    assert not compiled(VIA_PERSON + VIA_NOTE)[1]
    assert "content_type_id" in compiled(VIA_NOTE.replace("app.notes", "app.people"))[1][0]


def test_every_fault_is_reported_at_once(schema):
    text = BASE + NOTES + 'tenat = "x"\n[roles.r]\nsql = 1\nextends = "q"\n[users.u]\nrole = "z"'
    with pytest.raises(PolicyError) as raised:
        build_catalog(tomllib.loads(text), schema)
    assert [finding.key[-1] for finding in raised.value.findings] == ["tenat", "sql", "extends", "role"]


def test_a_view_over_an_unlisted_table_with_a_tenant_column_cannot_be_shared(compiled):
    catalog, found = compiled('[tables."app.headcount"]\nshared = true', base='[tables."app.orders"]\ntenant = "org"')
    assert "app.headcount" not in catalog.tables and "app.people" in found[0]


def test_without_tenants_nothing_names_one(compiled):
    catalog, found = compiled('tenancy = "none"\n' + NOTES + '[roles.r]\n[users.u]\nrole = "r"', base="")
    assert list(catalog.tables) == ["app.notes"] and not found
    _, found = compiled('tenancy = "none"\n[roles.r]\n[users.u]\nrole = "r"\ntenant = 1')
    assert [finding.split(": ")[1] for finding in found] == [
        'tables."app.people".tenant',
        'tables."app.orders".tenant',
        "users.u.tenant",
    ]


def test_a_dropped_column_is_hidden_with_a_warning(compiled):
    catalog, found = compiled(GRANT + 'public = ["id", "NAME", "fax"]')
    assert catalog.roles["r"].grants["app.people"].uses == {"id": PUBLIC, "Name": PUBLIC}
    assert len(found) == 1 and found[0].startswith("warning") and '"fax"' in found[0]


@pytest.mark.parametrize(
    "people",
    ['tenant = "gone"', 'tenant = "org"\ntime = "gone"', 'tenant = "org"\nunits = { pay = "gone" }', None],
)
def test_a_table_that_has_lost_its_footing_takes_all_that_it_owns_with_it(compiled, schema, people):
    tables = {name: table for name, table in schema.tables.items() if people or name != "app.people"}
    entry = people or 'tenant = "org"'
    text = f'[tables."app.people"]\n{entry}\n{VIA_PERSON}{VIA_NOTE}'
    text += '[tables."app.orgs"]\ntenant_referenced_by = ["app.orders.org", "app.people.org"]\n[tables."app.orders"]\ntenant = "org"\n'
    text += "".join(
        f'[roles.r.tables."{name}"]\npublic = ["id"]\n'
        for name in ("app.people", "app.notes", "app.flags", "app.orgs", "app.orders")
    )
    catalog, found = compiled(text, base="", schemas={"main": structs.replace(schema, tables=tables)})
    assert list(catalog.tables) == list(catalog.view("r").tables) == ["app.orders"]
    assert len(found) == 4 and all(finding.startswith("drift") for finding in found), found


def test_no_owner_or_join_spans_two_sources(compiled, schema):
    text = (
        VIA_PERSON
        + 'source = "b"\n[tables."app.people"]\ntenant = "org"\nsource = "a"\n[tables."app.orders"]\ntenant = "org"\nsource = "b"\n'
    )
    text += '[tables."app.orgs"]\ntenant = "id"\n[[joins]]\nfrom = "app.orders(total)"\nto = "app.people(id)"'
    catalog, found = compiled(text, base="", schemas={"a": schema, "b": schema})
    assert [finding.split(": ")[1] for finding in found] == [
        'tables."app.orgs".source',
        'tables."app.notes".tenant_via.references',
        "joins[1]",
    ]
    assert catalog.edges == ()


def test_table_names_follow_the_servers_rule_for_letter_case(compiled, schema):
    text = '[tables."APP.Notes"]\nshared = true\n[roles.r.tables."app.NOTES"]\npublic = ["id"]'
    folding = structs.replace(schema, variables={"lower_case_table_names": "1"})
    catalog, found = compiled(text, schemas={"main": folding})
    assert not found and list(catalog.roles["r"].grants) == ["app.notes"]
    assert "listed twice" in compiled(text + "\n" + NOTES + "shared = true", schemas={"main": folding})[1][0]
    assert 'Did you mean "app.notes"?' in compiled(text)[1][0]


def test_edges_come_from_keys_joins_and_owners(compiled):
    text = VIA_PERSON + '[tables."app.staff"]\ntenant = "org"\n'
    for child, parent, more in [
        ("app.notes( order_id )", "app.orders(id)", ""),
        ("app.people(id)", "app.orders(`odd, (name)`)", ""),
        ("app.notes(person)", "app.staff(id)", 'cardinality = "many-to-one"'),
        ("app.orders(person)", "app.staff(id)", ""),
    ]:
        text += f'[[joins]]\nfrom = "{child}"\nto = "{parent}"\n{more}\n'
    catalog, found = compiled(text)
    assert not found
    assert set(catalog.edges) == {
        Edge("app.orders", ("person",), "app.people", ("id",)),
        Edge("app.notes", ("person",), "app.people", ("id",)),
        Edge("app.notes", ("order_id",), "app.orders", ("id",)),
        Edge("app.orders", ("odd, (name)",), "app.people", ("id",)),
        Edge("app.notes", ("person",), "app.staff", ("id",)),
        Edge("app.orders", ("person",), "app.staff", ("id",), parent_unique=False),
    }


def test_the_file_cannot_claim_a_uniqueness_that_a_table_lacks(compiled):
    catalog, found = compiled(
        '[[joins]]\nfrom = "app.orders(total)"\nto = "app.people(pay)"\ncardinality = "many-to-one"'
    )
    assert not catalog.edges[-1].parent_unique and "many-to-many" in found[0]


ROLES = """
[roles.child]
extends = "middle"
hide = ["app.orders"]
budget = { max_joins = 1 }
[roles.child.tables."app.people"]
hide = ["born"]
aggregate_only = ["pay"]
aggregate_by = ["name", "app.orders.CURRENCY"]
[roles.middle]
extends = "base"
[roles.middle.tables."app.people"]
hide = ["phone"]
uses = { code = ["filter", "group"] }
[roles.base]
joins = "any"
budget = { max_rows = 7 }
[roles.base.tables."app.people"]
public = ["id", "name", "pay", "born"]
condition_only = ["phone"]
rows = "id > 0"
[roles.base.tables."app.orders"]
public = ["id"]
rows = "total > 0"
"""


def test_a_role_is_merged_over_those_that_it_extends(compiled):
    catalog, found = compiled(ROLES)
    child, base = catalog.roles["child"], catalog.roles["base"]
    people = child.grants["app.people"]
    assert not found and child.joins == "any" and people.rows == "id > 0"
    assert people.uses == {"id": PUBLIC, "Name": PUBLIC, "pay": AGGREGATE_ONLY, "code": Use.FILTER | Use.GROUP}
    assert people.aggregate_by == ("app.people.Name", "app.orders.currency")
    assert (catalog.budgets["child"].max_rows, catalog.budgets["child"].max_joins) == (7, 1)
    assert base.grants["app.people"].uses["phone"] == CONDITION_ONLY and catalog.budgets["base"].max_joins == 8


def test_a_hidden_table_keeps_the_rule_that_its_children_inherit(compiled):
    catalog, _ = compiled(ROLES)
    assert list(catalog.view("child").tables) == ["app.people"]
    assert catalog.roles["child"].grants["app.orders"].rows == "total > 0"


def test_a_list_replaces_the_inherited_list(compiled):
    catalog, _ = compiled(ROLES + '[roles.few]\nextends = "base"\n[roles.few.tables."app.people"]\npublic = ["id"]')
    assert catalog.roles["few"].grants["app.people"].uses == {"id": PUBLIC, "phone": CONDITION_ONLY}


def test_a_long_line_of_roles_needs_no_deep_stack(compiled):
    text = "".join(f'[roles.r{n}]\nextends = "r{n + 1}"\n' for n in range(1500)) + '[roles.r1500]\nsql = "basic"'
    assert compiled(text)[0].roles["r0"].sql == "basic"


UUID = "0a0a0a0a-1111-4222-8333-444444444444"


@pytest.mark.parametrize(
    ("tenants", "source", "max_rows"),
    [
        (("other",), "free", 50),
        ((), "free", 50),
        (("big",), "free", 900),
        (("BIG",), "free", 50),
        (("big",), "main", 100),
        (("other",), "main", 50),
        ((7,), "free", 5),
        ((UUID,), "free", 6),
        (("big", "other"), "free", 50),
        (("big", 7), "free", 5),
    ],
)
def test_a_tenant_overrides_the_role_and_the_source_caps_both(compiled, tenants, source, max_rows):
    text = "[roles.r.budget]\nmax_rows = 50\nmax_joins = 20\n"
    text += "".join(
        f"[tenants.{name}.budget]\nmax_rows = {rows}\n" for name, rows in [("big", 900), (7, 5), (UUID.upper(), 6)]
    )
    catalog, _ = compiled(text, ceilings={"main": Limits(max_rows=100)})
    budget = catalog.budget(Principal("u", "r", tenants), source)
    assert (budget.max_rows, budget.max_joins) == (max_rows, 20)
    assert catalog.budget(Principal("v", "r", tenants), source) is budget


def test_versions_follow_content_and_not_spelling_or_passwords(compiled, schema):
    user = '[users.u]\nrole = "r"\ntenant = 1\n'
    first = compiled(GRANT + 'public = ["id"]\n' + user + 'password_hash = "a"')[0]
    respelled = compiled(
        user + 'password_hash = "b"\n# note\n[roles.r]\ntables = { "app.people" = { public = [\'id\'] } }'
    )[0]
    wider = compiled(GRANT + 'public = ["id", "pay"]\n' + user)[0]
    assert first.policy_version == respelled.policy_version != wider.policy_version
    assert first.catalog_version == wider.catalog_version
    people = schema.tables["app.people"]
    altered = structs.replace(
        schema, tables={**schema.tables, people.id: structs.replace(people, columns=people.columns[:-1])}
    )
    assert compiled("", schemas={"main": altered})[0].catalog_version != first.catalog_version


def test_versions_stay_those_that_stored_jobs_hold():
    columns = (ColumnSchema("id", "int", "int"),)
    table = TableSchema("app", "t", columns, (IndexSchema("PRIMARY", ("id",), True),))
    view = TableSchema("app", "v", columns, view=ViewSchema(("app.t",), True, "select 1", "utf8mb4_bin"))
    policy = {
        "tables": {"app.t": {"shared": True}, "app.v": {"shared": True}},
        "roles": {"r": {"tables": {"app.v": {"public": ["id"]}}}},
    }
    catalog = build_catalog(policy, Schema({"app.t": table, "app.v": view}, {}))
    assert (catalog.policy_version, catalog.catalog_version) == ("7569a5d691220ec2", "b2a47d4f5d9f0784")
