"""The FROM of a compiled spec. No group of the result holds a row of the dataset's table twice.

A join to one row is an outer join, so that it drops no row either. Beyond a join to many rows, a filter is an EXISTS,
and a dimension comes from a lateral table of that row's distinct values.
"""

from collections.abc import Iterable
from itertools import count

from msgspec import Struct, field

from sqlweir_policy.catalog.keys import is_unique
from sqlweir_policy.catalog.model import ByColumn, Role, Table
from sqlweir_policy.catalog.paths import Path
from sqlweir_policy.catalog.schema import quote_name
from sqlweir_policy.catalog.semantics import Dimension, Hop
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.spec.filters import Test


class _Block(Struct):
    """The tables of one query block: the statement's own, or those beyond one join to many rows."""

    source: list[str]
    tie: str = ""  # to the statement's own block
    tests: list[str] = field(default_factory=list)
    accepts_none: bool = True  # every test holds for a row that has no match
    values: list[str] = field(default_factory=list)
    alias: str = ""  # of the lateral table


class Joins:
    def __init__(self, home: Table, principal: Principal, role: Role) -> None:
        self._role = role
        self._one_tenant = role.sees_one_tenant(principal)
        self._taken: set[str] = set()
        self.home = self.new_alias(home)
        self._aliases: dict[Path, str] = {(): self.home}
        self._blocks: dict[Path, _Block] = {(): _Block([aliased(home, self.home)])}

    def group(self, dimension: Dimension) -> str:
        """The dimension's value, in the statement's own block."""
        block, column = self._reach(dimension)
        if not block.tie:
            return column
        block.alias = block.alias or self.new_alias(dimension.path[-1].target)
        block.values.append(f"{column} AS v{len(block.values) + 1}")
        return f"{block.alias}.v{len(block.values)}"

    def filter(self, dimension: Dimension, test: Test) -> None:
        """Filters beyond the same join must hold for the same row there."""
        block, column = self._reach(dimension)
        block.tests.append(test.sql(column))
        block.accepts_none &= test.accepts_null

    def clauses(self) -> tuple[str, list[str]]:
        """The FROM, and the conditions for WHERE."""
        own, *branches = self._blocks.values()
        source, tests = list(own.source), list(own.tests)
        for branch in branches:
            rows = f"FROM {' '.join(branch.source)} WHERE {' AND '.join([branch.tie, *branch.tests])}"
            if branch.values:
                join = "LEFT JOIN" if branch.accepts_none else "JOIN"
                values = f"SELECT DISTINCT {', '.join(branch.values)} {rows}"
                source.append(f"{join} LATERAL ({values}) AS {branch.alias} ON TRUE")
            if branch.tests and branch.accepts_none:
                unmatched = f"NOT EXISTS (SELECT 1 FROM {branch.source[0]} WHERE {branch.tie})"
                tests.append(f"(EXISTS (SELECT 1 {rows}) OR {unmatched})")
            elif branch.tests and not branch.values:
                tests.append(f"EXISTS (SELECT 1 {rows})")
        return " ".join(source), tests

    def new_alias(self, table: Table) -> str:
        """A refusal of the plan names tables by their aliases, so each is named after its table."""
        name = table.schema.name
        alias = next(
            each for n in count(1) if (each := name if n == 1 else f"{name[:56]}_{n}").lower() not in self._taken
        )
        self._taken.add(alias.lower())
        return quote_name(alias)

    def tie(self, hop: Hop, source: str, target: str, needed_by: str) -> str:
        def sides(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
            return [(f"{target}.{quote_name(theirs)}", f"{source}.{quote_name(ours)}") for ours, theirs in pairs]

        tests = list(map(" = ".join, sides(hop.pairs)))
        if hop.within_tenant:
            tests += map(" = ".join, sides(self._tenant_pair(hop, needed_by)))
        elif not self._one_tenant and _matches_by_chance(hop):
            (tenants,) = sides(self._tenant_pair(hop, needed_by))
            ends = zip(tenants, (hop.target, hop.source), strict=True)
            shared = (f"{tenant} IS NULL" for tenant, table in ends if _has_shared_rows(table))
            tests.append(f"({' OR '.join([' = '.join(tenants), *shared])})")
        return " AND ".join(tests)

    def _tenant_pair(self, hop: Hop, needed_by: str) -> Iterable[tuple[str, str]]:
        ours, theirs = (self._visible_tenant_column(table) for table in (hop.source, hop.target))
        if ours and theirs:
            return [(ours, theirs)]
        if self._one_tenant and not any(map(_has_shared_rows, (hop.source, hop.target))):
            return []
        problem = f"{needed_by} needs a join that holds only within one tenant, and you see rows of several."
        raise Refusal(Reason.SPEC, f"{problem} Leave it out, or use a login of one tenant.")

    def _visible_tenant_column(self, table: Table) -> str | None:
        name, grant = table.tenant_column, self._role.grants.get(table.schema.id)
        return name if grant and name in grant.uses else None

    def _reach(self, dimension: Dimension) -> tuple[_Block, str]:
        block, path = self._blocks[()], dimension.path
        for length, hop in enumerate(path, 1):
            way, branches = path[:length], not hop.to_one and not block.tie
            if way not in self._aliases:
                alias = self._aliases[way] = self.new_alias(hop.target)
                tie = self.tie(hop, self._aliases[way[:-1]], alias, dimension.term.id)
                if branches:
                    self._blocks[way] = _Block([aliased(hop.target, alias)], tie)
                else:
                    block.source.append(f"LEFT JOIN {aliased(hop.target, alias)} ON {tie}")
            block = self._blocks[way] if branches else block
        return block, f"{self._aliases[path]}.{quote_name(dimension.column.name)}"


def _matches_by_chance(hop: Hop) -> bool:
    """Neither side's columns name one row of all, so another tenant's equal value is no match."""
    ends = zip((hop.source, hop.target), zip(*hop.pairs, strict=True), strict=True)
    return all(each.tenant_column not in (None, *names) and not is_unique(each.schema, names) for each, names in ends)


def _has_shared_rows(table: Table) -> bool:
    return isinstance(table.owner, ByColumn) and table.owner.null_is_shared


def aliased(table: Table, alias: str) -> str:
    return f"{table.schema.quoted_id} AS {alias}"


def join_to_many(dimension: Dimension) -> Hop | None:
    return next((hop for hop in dimension.path if not hop.to_one), None)
