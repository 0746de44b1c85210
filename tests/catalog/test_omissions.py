"""What a file leaves out is a fault, where it would show too much or add up wrongly."""

import tomllib

import pytest

from sqlweir_policy.authoring.vet import vet
from sqlweir_policy.catalog.decode import decode
from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.findings import Findings
from sqlweir_policy.catalog.load import compile_policy

SCHEMA = """
CREATE TABLE tickets (id INT PRIMARY KEY, org INT, owner INT, cost INT, currency CHAR(3));
CREATE TABLE replies (id INT PRIMARY KEY, ticket INT, org INT);
CREATE VIEW listing AS SELECT id, org, owner FROM tickets;
CREATE VIEW digest AS SELECT id, org FROM listing;
CREATE VIEW thread AS SELECT id, ticket, org FROM replies;
"""
TICKETS, LISTING, DIGEST, THREAD = (
    f'[tables."omitting.{name}"]\ntenant = "org"\n' for name in ("tickets", "listing", "digest", "thread")
)
VIA = 'tenant_via = { column = "ticket", references = "omitting.tickets.id" }\n'
REPLIES = f'[tables."omitting.replies"]\n{VIA}'
RULE = 'rows = "owner = 7"\n'


def grant(table, *columns):
    return f'[roles.r.tables."omitting.{table}"]\npublic = {["id", *columns]}\n'


@pytest.fixture(scope="module")
def schema(schema_of):
    return schema_of(SCHEMA, "omitting")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TICKETS + RULE + LISTING, 'fault: tables."omitting.listing"'),
        (TICKETS + RULE + DIGEST, 'fault: tables."omitting.digest"'),
        (TICKETS + RULE + REPLIES + THREAD, 'fault: tables."omitting.thread"'),
        (TICKETS + LISTING + grant("tickets") + RULE + grant("listing"), 'fault: roles.r.tables."omitting.listing"'),
        (TICKETS + LISTING + 'rows = "id > 0"\n' + grant("tickets") + RULE + grant("listing"), 'fault: roles.r.tables."omitting.listing"'),
        (TICKETS + RULE + LISTING + RULE, None),
        (TICKETS + RULE + LISTING + 'rows = "TRUE"', None),
        (TICKETS + RULE + REPLIES + f'[tables."omitting.thread"]\n{VIA}', None),
        (TICKETS + LISTING + grant("tickets") + RULE, None),
        (TICKETS + LISTING + grant("tickets") + RULE + grant("listing") + RULE, None),
        (TICKETS + 'units = { costs = "currency" }\n' + grant("tickets", "cost"), 'fault: tables."omitting.tickets".units.costs'),
        (TICKETS + 'units = { dropped = "currency" }\n' + grant("tickets", "Dropped"), None),
        (TICKETS + 'units = { COST = "currency" }\n', None),
    ],
)  # fmt: skip
def test_no_rule_is_left_without_effect(schema, text, expected):
    findings = Findings()
    policy = decode(tomllib.loads(text), Policy, findings)
    vet(policy, compile_policy(policy, {"main": schema}, {}, findings), findings)
    faults = [": ".join(line.split(": ")[:2]) for line in map(str, findings) if not line.startswith("warning")]
    assert faults == ([expected] if expected else [])
