"""Writes the wrapper through which a stored table is read: the permitted columns of the rows that the caller sees.

FROM orders AS o  ->  FROM (SELECT _b1.`id` FROM `shop`.`orders` AS _b1 WHERE (_b1.`tenant_id` = 7)) AS _t1
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Flag, auto
from itertools import count
from typing import NamedTuple

from msgspec import Struct

from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Role, Shared, Table
from sqlweir_policy.catalog.owners import with_owners
from sqlweir_policy.catalog.schema import MULTI_VALUED, ColumnSchema, fold, quote_name
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.principal import Attribute, Principal
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.collations import follows_collation
from sqlweir_policy.sql.needs import Needs, refuse_if, unmet
from sqlweir_policy.sql.pins import type_pins
from sqlweir_policy.sql.rounding import keep_stored_forms, widen_comparisons
from sqlweir_policy.sql.rule_indexes import finding, in_own_collations, misleads_index
from sqlweir_policy.sql.rules import bind_rule, rule_values
from sqlweir_policy.sql.tenants import tenant_tests
from sqlweir_policy.sql.tree import Expr, Relation
from sqlweir_policy.sql.view_filters import view_needs
from sqlweir_policy.sql.walks import references
from sqlweir_policy.sql.zero_dates import finding_zero

FLAG = "_ok"  # a wrapper's column that is true on visible rows
KEY = "_key"  # the column of an owner's wrapper that the owned rows reference


def row_rules(table: Table, role: Role) -> list[str]:
    grant = role.grants.get(table.schema.id)
    when = table.owner.when if isinstance(table.owner, ByParent) else None
    return [rule for rule in (when, table.rows, grant.rows if grant else None) if rule]


def needs_behind(
    table_ids: Iterable[str], catalog: Catalog, role: Role, values: Mapping[str, Attribute] | None
) -> Needs:
    """Of the rules and views among the tables and their owners. The collation may be missing."""
    needs = Needs.NOTHING
    for table in (catalog.tables[each] for each in with_owners(table_ids, catalog.tables)):
        deciding: list[str] = []
        for rule in (bind_rule(text, table, values) for text in row_rules(table, role)):
            needs |= rule.needs
            deciding += rule.relation.fields
        if table.schema.view:
            needs |= view_needs(table, deciding, catalog)
    return needs


class _Proof(Flag):
    """How a row is shown to have a visible owner in another table."""

    JOIN = auto()  # lets the owner lead the plan
    SUBQUERY = auto()  # is tested as soon as the row is read, so before MySQL can sort it by an expression that fails
    BOTH = JOIN | SUBQUERY
    OWNER_FIRST = auto()  # a join in which the owner must lead, so that it too is tested as soon as the row is read


class _Reading(Struct):
    """One table with what proves its rows visible."""

    tests: list[str]
    visible: list[str]  # the same, in a form that can be selected
    owner: str = ""  # the wrapper to which it is joined, with its alias
    on: str = ""
    source: str = ""  # the table, with its alias


class _RuleTest(NamedTuple):
    sql: str
    fails: bool
    conjuncts: list[str]  # what stands for it in WHERE, unless it is guarded


class Scoper:
    def __init__(self, catalog: Catalog, principal: Principal, settings: Settings) -> None:
        self.catalog = catalog
        self.principal = principal
        self.settings = settings
        self.role = catalog.roles[principal.role]
        self.has_unguarded_failure = False  # the guards set this and the next three
        self.joined_in_time: set[Relation] = set()  # these are joined to their owners before it can fail
        self.beside_owner: set[Relation] = set()  # the statement itself joins these to their owners
        self.led_by_owner: set[Relation] = set()  # no index finds these sooner than their owners
        self.follows_clock = False  # a row rule reads the time
        self.aliases: dict[Relation, list[tuple[str, Table]]] = {}  # the relation's own table first
        self._numbers = count(1)

    def restricts(self, table: Table) -> bool:
        """Whether the table can have a row that the caller may not see."""
        owner = table.owner
        open_to_all = isinstance(owner, Shared) or (
            isinstance(owner, ByColumn)
            and self.role.all_tenants
            and (owner.null_is_shared or not owner.column.nullable)
        )
        return not open_to_all or bool(row_rules(table, self.role))

    def wrapper(self, relation: Relation, emit: Callable[[Expr], str]) -> str:
        assert relation.table
        writer = _Wrapper(self, self.aliases.setdefault(relation, []), emit)
        columns = [(field.name, field.sql) for field in relation.fields.values()]
        proof, flagged = self._proof(relation), relation.flag is not None
        return writer.select(relation.table.table, columns, proof, flagged=flagged, avoided=relation.avoided)

    def without_wrapper(self, relation: Relation, emit: Callable[[Expr], str]) -> str:
        """What would follow FROM in its wrapper, up to a WHERE's last `)`. The relation takes the table's own alias."""
        assert relation.table
        writer = _Wrapper(self, self.aliases.setdefault(relation, []), emit)
        relation.alias, reading = writer.read(relation.table.table, _Proof.JOIN, flagged=False)
        tests = [test if test.endswith(")") else f"({test})" for test in reading.tests or ["TRUE"]]
        return f"{reading.source} WHERE {' AND '.join(tests)}"

    def _proof(self, relation: Relation) -> _Proof:
        if relation.filters and relation.table:
            # Through a join to its owner, a sealed lookup would be planned one way for a hidden row, another for none.
            unique = {name for key in relation.table.keys if key.unique for name in key.columns}
            if any(reference.field.name in unique for reference in references(*relation.filters)):
                return _Proof.SUBQUERY
        if not self.has_unguarded_failure or relation in self.joined_in_time:
            return _Proof.JOIN
        if relation in self.led_by_owner:
            return _Proof.OWNER_FIRST
        needs_join = relation.sealed or relation.flag or relation not in self.beside_owner
        return _Proof.BOTH if needs_join else _Proof.SUBQUERY

    def next_alias(self) -> str:
        return f"_b{next(self._numbers)}"


class _Wrapper:
    def __init__(self, scoper: Scoper, aliases: list[tuple[str, Table]], emit: Callable[[Expr], str]) -> None:
        self.scoper = scoper
        self.aliases = aliases
        self.emit = emit

    def select(
        self,
        table: Table,
        columns: list[tuple[str, str]],
        proof: _Proof,
        *keys: ColumnSchema,
        flagged: bool,
        avoided: Sequence[str] = (),
    ) -> str:
        """`keys` are the columns by which these rows own those of another table."""
        alias, reading = self.read(table, proof, *keys, flagged=flagged)
        items = [_item(f"{alias}.{quote_name(name)}", exported) for name, exported in columns]
        items += [f"{_is_true(reading.visible)} AS {FLAG}"] * flagged
        where = f" WHERE {' AND '.join(reading.tests)}" if reading.tests else ""
        hints = [f"MERGE({alias}p)"] if reading.owner and flagged else []
        if unfit := [*avoided, *missing_rows(table)]:
            hints.append(_no_index(alias, unfit))
        hint = f"/*+ {' '.join(hints)} */ " if hints else ""
        tables = reading.source
        if reading.owner and proof is _Proof.OWNER_FIRST:
            tables = f"{reading.owner} STRAIGHT_JOIN {tables} ON {reading.on}"
        elif reading.owner:
            tables = f"{tables} JOIN {reading.owner} ON {reading.on}"
        return f"(SELECT {hint}{', '.join(items) or '1'} FROM {tables}{where})"

    def read(self, table: Table, proof: _Proof, *keys: ColumnSchema, flagged: bool) -> tuple[str, _Reading]:
        """The table's alias, and its reading."""
        alias = self.scoper.next_alias()
        self.aliases.append((alias, table))
        deciding = [*keys, *self._owner_columns(table)]
        rules = [self._rule(text, table, alias, deciding) for text in row_rules(table, self.scoper.role)]
        if table.schema.view:
            self._check_view(table, deciding)
        reading = self._ownership(table, alias, proof, flagged=flagged or any(rule.fails for rule in rules))
        for condition, fails, conjuncts in sorted(rules, key=lambda rule: rule.fails):
            # A rule that can fail must not meet another tenant's rows either.
            guard = _is_true(reading.visible) if fails and reading.visible else None
            test = f"(CASE WHEN {guard} THEN {condition} END)" if guard else condition
            reading.tests += [test] if guard else conjuncts
            reading.visible.append(test)
        reading.tests += type_pins(alias, deciding)
        database = self.scoper.catalog.place(table, self.scoper.principal).database
        reading.source = f"{quote_name(database)}.{quote_name(table.schema.name)} AS {alias}"
        return alias, reading

    def _check_view(self, table: Table, deciding: list[ColumnSchema]) -> None:
        settings, catalog = self.scoper.settings, self.scoper.catalog
        server = catalog.schemas[table.source].variables
        if lacking := unmet(settings, server):
            needs = view_needs(table, (column.name for column in deciding), catalog, settings.collation)
            refuse_if(lacking & needs, settings, server)

    def _owner_columns(self, table: Table) -> list[ColumnSchema]:
        match table.owner:
            case ByColumn(column):  # text is compared as text, whatever the column has become
                return [] if column.collation or self.scoper.role.all_tenants else [column]
            case ByParent(column) | ByReferrers(column):
                return [column]
        return []

    def _ownership(self, table: Table, alias: str, proof: _Proof, *, flagged: bool) -> _Reading:
        match table.owner:
            case Shared():
                return _Reading([], [])
            case ByColumn() as owner:
                tenants = None if self.scoper.role.all_tenants else self.scoper.principal.tenants
                tests = tenant_tests(owner, _column(alias, owner.column), tenants, self._may_use(table, owner.column))
                return _Reading(list(tests), list(tests))
            case ByParent(column, parent, parent_column):
                key = _column(alias, column)
                tests = [self._owned(key, parent, parent_column)] if _Proof.SUBQUERY in proof else []
                if proof is _Proof.SUBQUERY:
                    return _Reading(tests, [self._owned(key, parent, parent_column)] if flagged else [])
                joined = self._keys(parent, parent_column, proof, flagged=flagged)
                # The flag repeats the join, which MySQL may test after a guard that it has pushed down to an index.
                match = f"({alias}p.{KEY} = {key})"
                return _Reading(tests, [f"{alias}p.{FLAG}", match], f"{joined} AS {alias}p", match)
            case ByReferrers(column, referrers):

                def referenced(test: Callable[[str, str, ColumnSchema], str]) -> str:
                    return f"({' OR '.join(test(_column(alias, column), *referrer) for referrer in referrers)})"

                tests = [referenced(self._exists if each is _Proof.JOIN else self._owned) for each in proof]
                return _Reading(tests, [referenced(self._owned)] if flagged else [])

    def _may_use(self, table: Table, column: ColumnSchema) -> bool:
        grant = self.scoper.role.grants.get(table.schema.id)
        return bool(grant and grant.uses.get(column.name))

    def _keys(self, table_id: str, column: ColumnSchema, proof: _Proof = _Proof.JOIN, *, flagged: bool = False) -> str:
        return self.select(self.scoper.catalog.tables[table_id], [(column.name, KEY)], proof, column, flagged=flagged)

    def _matching(self, key: str, table_id: str, column: ColumnSchema) -> str:
        alias = f"{self.scoper.next_alias()}p"
        return f"SELECT 1 FROM {self._keys(table_id, column)} AS {alias} WHERE ({alias}.{KEY} = {key})"

    def _exists(self, key: str, table_id: str, column: ColumnSchema) -> str:
        return f"EXISTS ({self._matching(key, table_id, column)})"

    def _owned(self, key: str, table_id: str, column: ColumnSchema) -> str:
        return f"(({self._matching(key, table_id, column)} LIMIT 1) IS TRUE)"

    def _rule(self, text: str, table: Table, alias: str, deciding: list[ColumnSchema]) -> _RuleTest:
        """The columns that it reads are added to `deciding`."""
        scoper = self.scoper
        rule = bind_rule(text, table, rule_values(scoper.principal))
        schema = scoper.catalog.schemas[table.source]
        if lacking := unmet(scoper.settings, schema.variables):
            needs = rule.needs | Needs.COLLATION if follows_collation(rule.condition) else rule.needs
            refuse_if(lacking & needs, scoper.settings, schema.variables)
        rule.relation.alias = alias
        deciding += (column for column in table.schema.columns if fold(column.name) in rule.relation.fields)
        scoper.follows_clock |= rule.follows_clock
        if not table.schema.view:
            rule.condition = finding_zero(rule.condition, lambda each: table.schema.column(each.field.name))
        widen_comparisons(rule.condition, table.schema)
        keep_stored_forms(rule.condition, table.schema)
        sql, finds = self.emit(rule.condition), finding(rule.condition, table.schema, schema)
        finds = finds and in_own_collations(finds)
        if finds is rule.condition and not misleads_index(finds):
            return _RuleTest(sql, finds.fails, [sql])
        return _RuleTest(sql, rule.condition.fails, [*([self.emit(finds)] if finds else []), _is_true([sql])])


def missing_rows(table: Table) -> list[str]:
    """The indexes in which MySQL would look a tenant up, though they lack the rows whose array is empty."""
    return [index.name for index in table.schema.indexes if index.kind == MULTI_VALUED and len(index.columns) > 1]


def _no_index(alias: str, names: list[str]) -> str:
    """A hint without names rules out every index. No name may end the comment that it stands in."""
    plain = all(re.fullmatch(r"[\w$ -]+", name) for name in names)
    listed = " " + ", ".join(map(quote_name, dict.fromkeys(names))) if plain else ""
    return f"NO_INDEX({alias}{listed})"


def _column(alias: str, column: ColumnSchema) -> str:
    return f"{alias}.{quote_name(column.name)}"


def _item(column: str, name: str) -> str:
    return column if column.endswith(f".{name}") else f"{column} AS {name}"


def _is_true(tests: list[str]) -> str:
    """Without IS TRUE, MySQL would fold a flag to a constant, as the same test stands in WHERE."""
    return f"(({' AND '.join(tests)}) IS TRUE)" if tests else "TRUE"
