"""Picks the few tables that a question is likely to need. It sees only what the caller sees."""

from collections import defaultdict
from itertools import combinations

from msgspec.structs import replace

from sqlweir_policy.spec.projection import JoinInfo, Overview

SHORTLIST = 8
_BEST = 3  # matches whose joins come before the other matches


def shortlist(everything: Overview, matches: Overview) -> list[str]:
    """The best matches of a search, the tables that join them, the other matches, and neighbours; best first."""
    neighbours: defaultdict[str, list[str]] = defaultdict(list)
    for child, parent in map(tables_of, everything.joins):
        neighbours[child].append(parent)
        neighbours[parent].append(child)
    matching = [table.name for table in matches.tables]
    best = matching[:_BEST]
    bridges = [
        between
        for one, other in combinations(best, 2)
        if other not in neighbours[one]
        for between in [each for each in neighbours[one] if other in neighbours[each]][:1]
    ]
    near = [each for table in best for each in neighbours[table]]
    near_matches = [table for table in matching if table in near]
    ranked = [*best, *bridges, *near_matches, *matching, *near, *(table.name for table in everything.tables)]
    known = {table.name for table in everything.tables}
    return [table for table in dict.fromkeys(ranked) if table in known][:SHORTLIST]


def narrowed(everything: Overview, tables: list[str]) -> Overview:
    joins = tuple(join for join in everything.joins if set(tables_of(join)) <= set(tables))
    return replace(everything, tables=tuple(each for each in everything.tables if each.name in tables), joins=joins)


def tables_of(join: JoinInfo) -> tuple[str, str]:
    return join.child.rpartition("(")[0], join.parent.rpartition("(")[0]
