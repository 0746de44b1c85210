"""Judges audit records by another policy. A record holds no text, so this goes by its tables, uses and joins."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import product

import msgspec
from msgspec import Struct

from sqlweir_policy.authoring.vet import unmet_rules
from sqlweir_policy.catalog.document import Policy
from sqlweir_policy.catalog.model import Role, Use
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.users import principal_of
from sqlweir_policy.sql.edges import Origin, edges_of


class Recorded(Struct, frozen=True):
    """What of an audit record matters here."""

    subject: str
    verdict: str
    fingerprint: str
    trace_id: str
    tables: tuple[str, ...] = ()
    uses: Mapping[str, tuple[str, ...]] = {}
    joins: tuple[str, ...] = ()
    dataset: str | None = None  # of a spec


class Refused(Struct):
    why: str
    trace_id: str = ""  # of the last one
    count: int = 0


class Replay:
    """Its memory grows with the distinct statements of each user, not with the log."""

    def __init__(self, policy: Policy, catalog: Catalog) -> None:
        self._policy = policy
        self._catalog = catalog
        self._decoder = msgspec.json.Decoder(Recorded)
        self._verdicts: dict[object, str | None] = {}
        self.records = self.allowed = self.unreadable = 0
        self.refused: dict[str, dict[str, Refused]] = defaultdict(dict)  # by user, then by fingerprint

    def add(self, line: bytes) -> None:
        try:
            record = self._decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            self.unreadable += bool(line.strip()) and not line.startswith(b'{"event":')
            return
        self.records += 1
        if record.verdict != "allowed" or not record.tables:
            return  # what drivers send on connecting depends on no policy
        self.allowed += 1
        key = (record.subject, record.tables, tuple(record.uses.items()), record.joins, record.dataset)
        if key not in self._verdicts:
            self._verdicts[key] = self._objection(record)
        if why := self._verdicts[key]:
            refused = self.refused[record.subject].setdefault(record.fingerprint, Refused(why))
            refused.count += 1
            refused.trace_id = record.trace_id

    def _objection(self, record: Recorded) -> str | None:
        user = self._policy.users.get(record.subject)
        if user is None or user.revoked:
            return "the user is revoked" if user else "the user is gone"
        role = self._catalog.roles[user.role]
        if record.dataset is not None and record.dataset not in self._catalog.datasets_of(role.name):
            return f"the dataset {record.dataset} is not open to the role {role.name}"
        if record.dataset is None and role.sql == "none":
            return f'the role {role.name} has sql = "none"'
        unmet = unmet_rules(principal_of(record.subject, user), record.tables, self._catalog)
        problems = self._on_tables(record, role) or self._on_joins(record, role)
        problems += [f"a row rule of {table_id} needs {value}" for table_id, value in unmet]
        return "; ".join(problems) or None

    def _on_tables(self, record: Recorded, role: Role) -> list[str]:
        problems = []
        for table_id in record.tables:
            grant = role.grants.get(table_id)
            if grant and grant.uses:
                problems += self._on_columns(record, table_id, grant.uses)
            elif not table_id.lower().startswith("information_schema."):
                problems.append(f"{table_id} is hidden")
        return problems

    def _on_columns(self, record: Recorded, table_id: str, granted: Mapping[str, Use]) -> list[str]:
        problems = []
        for column, uses in record.uses.items():
            name = column.removeprefix(f"{table_id}.")
            if name == column:
                continue
            if name not in granted:
                problems.append(f"{column} is hidden")
            elif lost := [use for use in uses if not granted[name] & Use.__members__.get(use.upper(), 0)]:
                problems.append(f"{column} is not open to {', '.join(lost)}")
        table = self._catalog.tables[table_id]
        if table.max_days and "filter" not in record.uses.get(f"{table_id}.{table.time}", ()):
            problems.append(f"{table_id} needs a range of {table.time}")
        return problems

    def _on_joins(self, record: Recorded, role: Role) -> list[str]:
        """The tables that its equalities tie together must stay tied by those of them that are declared."""
        if role.joins == "any":
            return []
        edges = edges_of(self._catalog.view(role.name))
        joins = {text: ends for text in record.joins if (ends := _ends(text, record.tables))}
        declared = [(a[0], b[0]) for a, b in joins.values() if a == b or edges.relates(a, b)]
        return [f"{text} is no declared join" for text, (a, b) in joins.items() if not _are_tied(a[0], b[0], declared)]


def _ends(join: str, tables: tuple[str, ...]) -> tuple[Origin, Origin] | None:
    for left, right in product(tables, repeat=2):
        first, found, second = join.partition(f"={right}.")
        if found and first.startswith(f"{left}."):
            return (left, first.removeprefix(f"{left}.")), (right, second)
    return None


def _are_tied(start: str, goal: str, links: list[tuple[str, str]]) -> bool:
    reached: set[str] = set()
    while fresh := {b for link in links for a, b in (link, link[::-1]) if a == start or a in reached} - reached:
        reached |= fresh
    return goal in reached
