"""What the executions of one review have in common, whatever their literals. It is worked out once."""

from collections.abc import Mapping

from msgspec import Struct, field

from sqlweir_policy.approval import Grant
from sqlweir_policy.by_shape import ByShape
from sqlweir_policy.catalog.model import Table
from sqlweir_policy.checked import CheckedQuery
from sqlweir_policy.principal import Principal
from sqlweir_proxy.audit import Heading
from sqlweir_proxy.mutable import often_set
from sqlweir_proxy.upstream.pinned import session_state

CAPACITY = 4096


@often_set
class Course(Struct, eq=False, gc=False):
    grant: Grant
    state: bytes  # the SET statement that its connection needs
    freshness: int | None  # for how many seconds its result may be given again, as all its tables declare
    tolerated_lag: int | None  # the shortest freshness that any of its tables declares, even if it is never cached
    heading: bytes  # of its lines in the audit log
    header: bytes = b""  # of its last result. The next most likely has the same.
    key: object = field(default_factory=object)  # stands for it, without keeping it in memory


class Courses:
    """For one catalog."""

    def __init__(self, tables: Mapping[str, Table]) -> None:
        self._tables = tables
        self._courses = ByShape[Course](CAPACITY)

    def of(self, query: CheckedQuery) -> Course:
        # A shape belongs to one version of the catalog, and is compared by identity.
        key = query.shape, query.principal, query.settings, query.budget
        if course := self._courses.get(key):
            return course
        shape = query.shape
        about = heading_for(query.principal, shape.fingerprint, query.policy_version, query.catalog_version)
        about.source, about.tables, about.uses, about.joins = shape.source, shape.tables, shape.uses, shape.joins
        state = session_state(query.settings, query.budget)
        tables = map(self._tables.get, shape.tables)  # a reload may have removed one
        declared = [table.freshness_seconds if table else None for table in tables]
        shortest = min(filter(None, declared), default=None)
        freshness = shortest if all(declared) and not shape.volatile else None
        return self._courses.keep(key, Course(Grant.of(query), state, freshness, shortest, about.encoded()))


def heading_for(who: Principal, fingerprint: str, policy_version: str, catalog_version: str) -> Heading:
    """With only what is known before review."""
    return Heading(who.subject, who.role, who.tenants, who.purpose, fingerprint, policy_version, catalog_version)
