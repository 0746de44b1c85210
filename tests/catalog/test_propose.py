"""What init makes of names and keys."""

import pytest

from sqlweir_policy.authoring.propose import Proposer, tenant_candidates
from sqlweir_policy.authoring.references import find_references
from sqlweir_policy.authoring.words import sensitivity
from sqlweir_policy.catalog.schema import ColumnSchema

ID = "id INT PRIMARY KEY"
ROOT = f"CREATE TABLE orgs ({ID}); CREATE TABLE projects ({ID}, org_id INT); CREATE TABLE members ({ID}, org_id INT);"


def script(tables):
    return "".join(f"CREATE TABLE {table};" for table in tables)


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ([f"people ({ID}, parent_id INT)", f"categories ({ID})", f"posts ({ID}, person_id INT, main_category_id INT)"],
         {"people.parent_id>people.id", "posts.person_id>people.id", "posts.main_category_id>categories.id"}),
        ([f"django_migrations ({ID})", f"auth_user ({ID})", f"shop_order ({ID}, user_id INT)", f"blog_order ({ID})", f"shop_orderline ({ID}, order_id INT)"],
         {"shop_order.user_id>auth_user.id", "shop_orderline.order_id>shop_order.id"}),
        (["GasStations (GasStationID INT PRIMARY KEY)", f"`sets` ({ID}, code CHAR(3) UNIQUE)", "sales (GasStationID INT, setCode TEXT)"],
         {"sales.GasStationID>GasStations.GasStationID", "sales.setCode>sets.code"}),
        (["orders (o_orderkey INT PRIMARY KEY, o_a INT, o_b INT)", "lineitem (l_orderkey INT, l_a INT, l_b INT)"], {"lineitem.l_orderkey>orders.o_orderkey"}),
        (["author (aid INT)", "paper (paperid INT)", "cites (aid INT, citedpaperid INT, paid INT)"], {"cites.aid>author.aid", "cites.citedpaperid>paper.paperid"}),
        ([f"votes ({ID})", f"customers ({ID})", f"owners ({ID})", f"t ({ID}, up_votes INT, stripe_customer_id INT, customer_id TEXT, owner_id INT, owner_type TEXT)"], set()),
    ],
)  # fmt: skip
def test_names_imply_references(schema_of, tables, expected):
    found = find_references(schema_of(script(tables)).tables.values())
    spelled = {
        f"{r.child.split('.')[1]}.{r.columns[0]}>{r.parent.split('.')[1]}.{r.parent_columns[0]}"
        for each in found.values()
        for r in each
    }
    assert spelled == expected


def proposals(schema, tenant="org_id"):
    return {
        each.table.name: each for each in Proposer(schema.tables.values(), tenant, tenanted=True, listed={}).proposals()
    }


def test_clear_owners_are_proposed(schema_of):
    tables = [
        f"tasks ({ID}, project_id INT, parent_id INT)",
        f"steps ({ID}, task_id INT, country_id INT)",
        f"countries ({ID})",
    ]
    found = proposals(schema_of(ROOT + script(tables)))
    assert (found["orgs"].entry.tenant, found["projects"].entry.tenant) == ("id", "org_id")
    assert found["tasks"].entry.tenant_via.references.endswith(".projects.id")
    assert found["steps"].entry.tenant_via.references.endswith(".tasks.id")
    assert found["countries"].entry.shared


@pytest.mark.parametrize(
    ("tables", "choices"),
    [
        ([f"t ({ID}, project_id INT, member_id INT)"], 2),
        ([f"t ({ID}, from_org_id INT, to_org_id INT)"], 2),
        ([f"t ({ID}, current_org_id INT)"], 1),
        ([f"t ({ID}, editor INT, FOREIGN KEY (editor) REFERENCES members (id))"], 1),
        ([f"t ({ID}, member_id INT, subject_id INT, subject_type TEXT)"], 2),
        ([f"t ({ID}, member_id INT, content_type_id INT, object_id INT)"], 2),
        ([f"t ({ID}, org_id INT, org_type TEXT)"], 1),
        ([f"t ({ID}, org_id TEXT)"], 1),
        ([f"suppliers ({ID})", f"t ({ID}, org_id INT, FOREIGN KEY (org_id) REFERENCES suppliers (id))"], 1),
        ([f"t ({ID}, body TEXT)"], 1),
        ([f"t ({ID}, org_id INT) COMMENT 'confidential'"], 1),
        ([f"notes ({ID}, subject_id INT, subject_type TEXT)", f"t ({ID}, note_id INT)"], 1),
        ([f"notes ({ID}, project_id INT, member_id INT)", f"t ({ID}, note_id INT, member_id INT)"], 2),
        (["parts (org_id INT, id INT, PRIMARY KEY (org_id, id))", f"t ({ID}, part_id INT)"], 0),
    ],
)
def test_a_table_in_doubt_stays_hidden_with_its_choices(schema_of, tables, choices):
    proposal = proposals(schema_of(ROOT + script(tables)))["t"]
    assert proposal.entry is None and proposal.doubt and len(proposal.choices) == choices, proposal


def test_a_lookup_table_that_somebody_owns_is_not_shared(schema_of):
    found = proposals(schema_of(ROOT + script([f"cities ({ID}, created_by INT)", f"languages ({ID}, email TEXT)"])))
    assert found["cities"].entry is None and found["languages"].entry is None


def test_a_binary_uuid_makes_every_tenant_column_one(schema_of):
    found = proposals(schema_of(script([f"a ({ID}, org_id BINARY(16))", f"b ({ID}, org_id CHAR(36))"])))
    assert [each.entry.tenant_format for each in found.values()] == ["uuid", "uuid"]


def test_a_column_called_tenant_outranks_the_others(schema_of):
    schema = schema_of(script(["a (account_id INT, teamId INT)", "b (account_id INT, tenant_id INT, user_id INT)"]))
    assert tenant_candidates(schema.tables.values()) == ["tenant_id", "account_id", "teamId"]


@pytest.mark.parametrize(
    "name",
    ["password", "encrypted_password", "PasswordHash", "api_key", "apiKey", "otp_secret", "reset_token", "SSN", "email", "e_mail", "phone2", "dob", "salary", "iban", "card_number", "last_sign_in_ip", "key"],
)  # fmt: skip
def test_a_sensitive_name_is_noticed(name):
    assert sensitivity(ColumnSchema(name, "varchar", "varchar(40)"))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("shipping", "varchar"), ("description", "text"), ("company", "varchar"), ("order_key", "int"), ("address_id", "int"), ("password_changed_at", "datetime"), ("secretary", "varchar")],
)  # fmt: skip
def test_a_harmless_name_is_not(name, kind):
    assert sensitivity(ColumnSchema(name, kind, kind)) is None
