"""Keeps every expression that can fail or warn away from the rows that the caller may not see.

Each table is read through a wrapper that MySQL merges into its block, so that indexes keep working. But MySQL may
then test the caller's conditions before the wrapper's, and an error raised on a hidden row would tell that it exists.
A condition that cannot fail is harmless there. For one that can, there are three remedies, cheapest first:

- Hoist the failing operand to where only visible rows, or none, reach it. See `hoisting.py` and `staging.py`.
- Guard the condition: `CASE WHEN <every table's row is visible> THEN condition END`. It needs all the block's
  tables, not only those that it reads, since a hidden row can decide whether a visible row's error is reached.
- Seal a table: store its visible rows before anything else reads them. That is always safe, and can be slow.
"""

from collections import Counter

from sqlweir_policy.sql import types
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.exposure import joined_before_any_failure, may_supply_key, views_sorted_too_soon
from sqlweir_policy.sql.flags import Flags, keep_as_subquery
from sqlweir_policy.sql.hoisting import Hoister, weakened
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.owners import beside_their_owners, led_by_their_owners
from sqlweir_policy.sql.pushdown import push_down
from sqlweir_policy.sql.scope import Scoper
from sqlweir_policy.sql.shortcuts import loosely_scanned
from sqlweir_policy.sql.staging import stage_keys
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Join, JoinKind, Relation, Source, Subquery
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.walks import (
    Site,
    branches,
    can_fail,
    conditions,
    expressions,
    mergeable,
    sites,
    stable,
    stored_column,
    walk,
)


def guard(statement: Statement, scoper: Scoper) -> None:
    flags = Flags(scoper)
    staged = []
    if fails := any(block.fails for block in statement.blocks):
        push_down(statement)
        staged = stage_keys(statement, flags)
    _seal_grouped_bits(statement, flags)
    scanned = loosely_scanned(statement, scoper.role)
    if not (fails or scanned):
        return
    for relation, block in scanned:
        flags.seal(relation, block)
    guards = _Guards(statement, flags)
    for block in staged:
        guards.expose_from(block)
    for block in list(statement.blocks):
        guards.protect(block)
    parts = (expr for query in statement.queries for expr in walk(*expressions(query)))
    quantified = [expr for expr in parts if isinstance(expr, Call) and expr.name == "QUANTIFIED"]
    for test in quantified:
        guards.protect_items(*test.args)
    for block in list(guards.exposed):
        if block is not statement.query or guards.fails_on_reading(block):
            guards.keep_apart(block)
    for test in quantified:
        # A stored subquery has no WHERE, and a lookup among integers needs no second test.
        if test not in guards.hoister.stored_subqueries or any(
            arg.type.family is not Family.INTEGER for arg in test.args
        ):
            flags.keep_conditions(test.args[1])
    scoper.has_unguarded_failure = bool(guards.failing_in_from) or any(map(_fails_outside_conditions, statement.blocks))
    if scoper.has_unguarded_failure:
        for block in statement.blocks:
            scoper.beside_owner.update(beside_their_owners(block))
            scoper.led_by_owner.update(led_by_their_owners(block, scoper, is_root=block is statement.query))
        if isinstance(statement.query, Block) and not guards.hoister.stored_subqueries:
            scoper.joined_in_time = joined_before_any_failure(statement.query, scoper.role)


def _seal_grouped_bits(statement: Statement, flags: Flags) -> None:
    """Through a merged wrapper, a BIT or ZEROFILL column would come out of a temporary table as a plain integer."""
    relations = (relation for block in statement.blocks for relation in block.relations)
    derived = {block for relation in relations if relation.query for block in branches(relation.query)}
    for block in statement.blocks:
        shown = [output.expr for output in block.outputs] if block.group or block.distinct or block.windowed else []
        is_stored = shown or block in derived
        extremes = [call.args[0] for call in block.aggregates if is_stored and call.name in ("MIN", "MAX")]
        joined = [arg for call in block.aggregates if call.name == "GROUP_CONCAT" for arg in call.args]
        bits = [each for each in (*shown, *extremes, *joined) if each.type == types.BIT]
        padded = [each for each in extremes if (own := stored_column(each)) and own.column_type.endswith("zerofill")]
        for column in bits + padded:
            if isinstance(column, ColumnRef):
                flags.seal(column.relation, block)


class _Guards:
    def __init__(self, statement: Statement, flags: Flags) -> None:
        self.root = statement.query
        self.flags = flags
        self.hoister = Hoister(statement, flags)
        self.exposed: dict[Block, None] = {}  # blocks with a condition that can fail
        self.failing_in_from: set[Block] = set()  # those where it is not only in WHERE
        self._reads = Counter(relation.query for block in statement.blocks for relation in block.relations)

    def protect(self, block: Block) -> None:
        """Hoists, seals or guards for each of the block's conditions that can fail. Inner blocks come first."""
        for relation in block.relations:
            if relation.query and any(branch in self.exposed for branch in branches(relation.query)):
                self._contain(relation, block)
        if any(relation.lateral and can_fail(relation) and not relation.guards_itself for relation in block.relations):
            self.flags.seal_all(block)
            self.expose_from(block)
        for relation in views_sorted_too_soon(block):
            self.flags.seal(relation, block)
        if not any(test.fails for test in conditions(block)):
            return
        self.exposed[block] = None
        _lift_failing_conditions(block.source, block.where)
        for relation in block.relations:
            if relation.table and relation.table.table.schema.view:
                self.flags.seal(relation, block)
        for site in sites(block):
            for test in list(site.conjuncts):
                if test.fails and isinstance(test, Call):
                    self.hoister.relieve(test, site, block)
                    if site.join or not test.fails:  # it stands in an ON, or its failing part was moved into FROM
                        self.failing_in_from.add(block)
        failing_sites = [site for site in sites(block) if any(test.fails for test in site.conjuncts)]
        for site in failing_sites:
            for relation in block.relations:  # an ON cannot name the flag of a table outside its join
                if relation not in site.in_reach and (
                    block is not self.root or may_supply_key(relation, block, self.flags.scoper.role)
                ):
                    self.flags.seal(relation, block)
            if site.join:
                self.failing_in_from.add(block)
        for site in failing_sites:
            site.conjuncts[:] = [part for test in site.conjuncts for part in self._guarded(test, site, block)]

    def expose_from(self, block: Block) -> None:
        self.exposed[block] = None
        self.failing_in_from.add(block)

    def _guarded(self, test: Expr, site: Site, block: Block) -> list[Expr]:
        if not test.fails:
            return [test]
        # IF tells MySQL, as WHERE did, that a subquery's NULL and FALSE need not be told apart.
        tested = test if stable(test) else Call("IF", [test, constant(1), constant(0)], fails=True)
        guarded = self.flags.guarded(tested, site.in_reach, block)
        return [harmless, guarded] if (harmless := weakened(test)) else [guarded]

    def _contain(self, relation: Relation, block: Block) -> None:
        """Merged into this block, a derived table's guards would lack the flags of the tables beside it."""
        query = relation.query
        if not isinstance(query, Block) or not mergeable(query):
            self.flags.store(relation, block)
        elif (
            query not in self.failing_in_from
            and not (relation.nullable or relation.lateral)
            and self._reads[query] == 1
        ):
            self.flags.pull_up_failing_conditions(relation, query, block)
        elif len(block.relations) == 1:
            self.expose_from(block)
        elif any(field.used and field.type.inexact for field in relation.fields.values()):
            self.expose_from(block)  # storing it would round its quotients
            for other in block.relations:
                if other is not relation:
                    self.flags.seal(other, block)
        else:
            self.flags.store(relation, block)

    def protect_items(self, left: Expr, subquery: Expr) -> None:
        """MySQL turns the select item of an IN, ANY or ALL subquery into one of that subquery's conditions."""
        assert isinstance(subquery, Subquery)
        for block in branches(subquery.query):
            converts = not types.comparable(left.type, subquery.type)
            items = [output for output in block.outputs if output.expr.fails]
            if not (items or converts) or block.aggregates:
                continue
            self.exposed[block] = None
            if converts or block.group or block.having or block.windowed:  # a guard would change or break the item
                self.flags.seal_all(block)
                continue
            for output in items:
                output.expr = self.flags.guarded(output.expr, block.relations, block)

    def fails_on_reading(self, block: Block) -> bool:
        """Whether more can fail in its FROM and WHERE than hoisted constants, which are computed before any row is."""
        in_from = any(relation.sealed or can_fail(relation) for relation in block.relations)
        return in_from or bool(self.hoister.stored_subqueries) or any(test.fails for test in conditions(block))

    def keep_apart(self, block: Block) -> None:
        """Keeps the tables of harmless subqueries out of this block, where its guards would not cover them."""
        for expr in walk(*conditions(block)):
            harmless = not expr.fails and expr not in self.hoister.stored_subqueries
            if isinstance(expr, Call) and expr.name in ("EXISTS", "QUANTIFIED") and harmless:
                subquery = expr.args[-1]
                assert isinstance(subquery, Subquery)
                for inner in branches(subquery.query):
                    if inner.where and not inner.outer_references:  # likely the selective side, so it may lead the join
                        self.flags.seal_all(inner)
                        self.keep_apart(inner)
                    else:
                        keep_as_subquery(inner)
        for relation in block.relations:
            if isinstance(relation.query, Block) and self.flags.merges(relation):
                self.keep_apart(relation.query)


def _fails_outside_conditions(block: Block) -> bool:
    """Whether something can fail that no guard covers: a sort key, say, or a table that is computed when reached."""
    tests = set(conditions(block))
    unguarded = block.sort_fails or any(expr.fails for expr in expressions(block) if expr not in tests)
    return unguarded or any(relation.sealed or can_fail(relation) for relation in block.relations)


def _lift_failing_conditions(source: Source | None, target: list[Expr]) -> None:
    """Moves them from inner joins to WHERE, or to the ON of the outer join that has those on its optional side."""
    if not isinstance(source, Join):
        return
    _lift_failing_conditions(source.left, source.on if source.kind is JoinKind.RIGHT else target)
    _lift_failing_conditions(source.right, source.on if source.kind is JoinKind.LEFT else target)
    if source.kind is JoinKind.INNER:
        target += [test for test in source.on if test.fails]
        source.on = [test for test in source.on if not test.fails]
