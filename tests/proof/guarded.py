"""Review without the proxy: statements are reviewed in this process, and their final SQL runs on a real MySQL."""

from collections import Counter
from dataclasses import replace

from pymysql.constants import FIELD_TYPE

from sqlweir_policy.catalog.load import build_catalog
from sqlweir_policy.errors import Refusal
from sqlweir_policy.review import Reviewer
from sqlweir_policy.session import Client, Session
from sqlweir_proxy.upstream.introspect import read_schema
from tests.support.database import Answer, Failure, ask, rows

UTF8MB4_0900_AI_CI = 255
# Which width MySQL reports for a computed column depends on whether its plan has a temporary table.
_BY_PLAN = {
    FIELD_TYPE.LONG: FIELD_TYPE.LONGLONG,
    FIELD_TYPE.LONG_BLOB: FIELD_TYPE.BLOB,
    FIELD_TYPE.MEDIUM_BLOB: FIELD_TYPE.BLOB,
}


def reviewer_for(connection, policy, *databases):
    return Reviewer(build_catalog(policy, read_schema(connection, list(databases))))


def session_for(reviewer, principal, database):
    catalog = reviewer.catalog
    (source, schema), *_ = catalog.schemas.items()
    client = Client(1, "localhost", UTF8MB4_0900_AI_CI)
    session = Session(principal, schema, client, catalog.budget(principal, source))
    session.use(database, catalog.view(principal.role))
    return session


class Guarded:
    """One caller. `connection` has no default database, like the proxy's own."""

    def __init__(self, connection, reviewer, principal, database):
        self.connection = connection
        self.reviewer = reviewer
        self.session = session_for(reviewer, principal, database)

    def review(self, sql):
        return self.reviewer.review(sql, self.session)

    def ask(self, sql):
        try:
            checked = self.review(sql)
        except Refusal as refusal:
            return Failure(refusal.code, str(refusal))
        answer = ask(self.connection, checked.sql.encode("utf-8", "surrogateescape"))
        labels = tuple(column.label for column in checked.shape.columns)
        return replace(answer, labels=labels) if isinstance(answer, Answer) else answer

    def warnings(self):
        """MySQL's own, which the proxy never passes on."""
        return {row[1:] for row in rows(self.connection, "SHOW WARNINGS")}


def is_excused(answer):
    """Whether it is the one refusal that a generated statement may get. `test_outer_joins` keeps it rare."""
    return isinstance(answer, Failure) and "drop an outer join's unmatched rows" in answer.message


def outcome(answer):
    """What must match."""
    if isinstance(answer, Failure):
        return answer
    return answer.labels, [_BY_PLAN.get(code, code) for code in answer.types], bag(answer)


def bag(answer):
    """`repr` tells 3 from 3.0 and 3.00."""
    return Counter(map(repr, answer.rows))
