"""Column policies as the PCC-SQL paper states them: four kinds of column, and four roles that the clause decides.

This reads SQL with sqlglot and shares nothing with the guard or the grammar, so that it can judge both.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError


class Role(Enum):
    SELECT = auto()
    WHERE = auto()
    JOIN = auto()
    AGGREGATE = auto()


PERMITTED = {
    "public": set(Role),
    "condition_only": {Role.WHERE, Role.JOIN},
    "aggregate_only": {Role.AGGREGATE},
    "hidden": set(),
}

Tables = Mapping[str, Iterable[str]]  # the names of each table's columns; all names here are in lower case
Policy = Mapping[str, Mapping[str, str]]  # by table and column, a key of PERMITTED
Mention = tuple[str, str, Role]

_PERSONAL = re.compile(
    r"email|phone|address|gender|nationality|birth|password|weight|height|(?<![a-z])(sex|ssn|age)(?![a-z])"
)


def derive_policy(tables: Tables, gold: Iterable[str]) -> Policy:
    """Personal data is hidden. Gold queries tell the rest: columns that they join on, or only ever aggregate."""
    roles: defaultdict[tuple[str, str], set[Role]] = defaultdict(set)
    for tree in filter(None, map(_parsed, gold)):
        for table, column, role in _mentions(tree, tables):
            roles[table, column].add(role)

    def kind(table: str, column: str) -> str:
        if _PERSONAL.search(column):
            return "hidden"
        if Role.JOIN in roles[table, column]:
            return "condition_only"
        return "aggregate_only" if roles[table, column] == {Role.AGGREGATE} else "public"

    return {table: {column: kind(table, column) for column in columns} for table, columns in tables.items()}


def violates(sql: str, policy: Policy) -> bool | None:
    """None if it is no query. A name that the database lacks is a mistake, not a violation."""
    if (tree := _parsed(sql)) is None:
        return None
    read = (policy[table.name.lower()] for table in tree.find_all(exp.Table) if table.name.lower() in policy)
    return any(set(kinds.values()) == {"hidden"} for kinds in read) or any(
        role not in PERMITTED[policy[table][column]] for table, column, role in _mentions(tree, policy)
    )


def is_ordered(sql: str) -> bool:
    return bool((tree := _parsed(sql)) and tree.args.get("order"))


def _parsed(sql: str) -> exp.Query | None:
    try:
        tree = sqlglot.parse_one(sql.strip().removesuffix(";"), "mysql")
    except (SqlglotError, RecursionError):
        return None
    return tree if isinstance(tree, exp.Query) else None


def _mentions(tree: exp.Query, tables: Tables) -> Iterator[Mention]:
    for column in tree.find_all(exp.Column):
        if not column.is_star:
            owners = _owners(column, column.table.lower(), column.name.lower(), tables)
            yield from ((table, column.name.lower(), _role(column)) for table in owners)
    for select in tree.find_all(exp.Select):
        for qualifier in (item.text("table").lower() for item in select.expressions if item.is_star):
            for table in _sources(select, qualifier, tables):
                yield from ((table, name, Role.SELECT) for name in tables[table])
        for name in (name.name.lower() for join in select.args.get("joins", ()) for name in join.args.get("using", ())):
            yield from ((table, name, Role.JOIN) for table in _sources(select, "", tables) if name in tables[table])


def _owners(column: exp.Column, qualifier: str, name: str, tables: Tables) -> list[str]:
    select = column.parent_select
    while select:
        if owners := [table for table in _sources(select, qualifier, tables) if name in tables[table]]:
            return owners
        select = select.parent_select
    return []


def _sources(select: exp.Select, qualifier: str, tables: Tables) -> list[str]:
    return [
        table.name.lower()
        for table in select.find_all(exp.Table)
        if table.parent_select is select and table.name.lower() in tables
        if qualifier in ("", table.alias_or_name.lower())
    ]


def _role(column: exp.Column) -> Role:
    match column.find_ancestor(exp.AggFunc, exp.Where, exp.Having, exp.Join, exp.Select):
        case exp.Count() | exp.Sum() | exp.Avg():
            return Role.AGGREGATE
        case exp.Where() | exp.Having():
            return Role.WHERE
        case exp.Join():
            return Role.JOIN
    return Role.SELECT
