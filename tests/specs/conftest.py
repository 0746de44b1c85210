import copy
import json
from datetime import UTC, datetime

import pytest

from sqlweir_policy.authoring.vet import vet
from sqlweir_policy.catalog.decode import decode
from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.findings import Findings
from sqlweir_policy.catalog.load import compile_policy
from sqlweir_policy.principal import Principal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.spec import compile_spec, decode_spec
from sqlweir_policy.spec.compile import SpecCaller
from sqlweir_proxy.upstream.introspect import read_schema
from tests.specs import world
from tests.support.database import rows

NOW = datetime(2019, 1, 15, 12, tzinfo=UTC).timestamp()
ANA = Principal("ana", "analyst", ("acme",))


class Bench:
    """Compiles and reviews in this process, and runs the final SQL on MySQL."""

    def __init__(self, connection, schema, document, *, vetted=True):
        self.connection = connection
        found = Findings()
        self.policy = decode(document, Policy, found)
        self.catalog = compile_policy(self.policy, {"main": schema}, {}, found)
        if vetted:
            vet(self.policy, self.catalog, found)
        self.findings = [str(finding) for finding in found]
        self.reviewer = Reviewer(self.catalog)

    def compile(self, spec, principal=ANA, now=NOW):
        return compile_spec(decode_spec(json.dumps(spec)), self.catalog, SpecCaller(principal), now)

    def review(self, spec, principal=ANA, now=NOW):
        compiled = self.compile(spec, principal, now)
        return self.reviewer.review(compiled.sql, compiled.caller, compiled=True)

    def rows(self, spec, principal=ANA, now=NOW):
        checked = self.review(spec, principal, now)
        rows(self.connection, "SET time_zone = %s", [checked.settings.time_zone])
        return rows(self.connection, checked.sql)


@pytest.fixture(scope="session")
def sales_schema(mysql):
    world.fill(mysql)
    with mysql.connect() as connection:
        return read_schema(connection, [world.DATABASE])


@pytest.fixture(scope="session")
def bench_for(mysql, sales_schema):
    """A Bench for the world's policy with these edits. Each key is a path with slashes, and None removes it."""
    with mysql.connect(autocommit=True) as connection:

        def make(edits, schema=sales_schema, **options):
            document = world.policy()
            for path, value in copy.deepcopy(edits).items():
                *parents, last = path.split("/")
                node = document
                for name in parents:
                    node = node.setdefault(name, {})
                if value is None:
                    del node[last]
                else:
                    node[last] = value
            return Bench(connection, schema, document, **options)

        yield make


@pytest.fixture(scope="session")
def bench(bench_for):
    made = bench_for({})
    assert made.findings == []
    return made
