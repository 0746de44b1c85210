"""Computes a join key that can fail in a stage: a stored derived table of the rows that the key is needed for.

Under a guard, MySQL would compare every pair of rows. A stage holds the tables that the key reads, and those that
narrow them down, with their conditions:

    FROM orders o JOIN customers c ON c.id = o.customer_id JOIN areas a ON a.id = f(c.phone) WHERE o.day = ?

    FROM (SELECT ..., f(c.phone) AS key FROM orders o JOIN customers c ON c.id = o.customer_id WHERE o.day = ?
          LIMIT <every row>) s JOIN areas a ON a.id = s.key

That is a statement which the caller could have written, and it is guarded afterwards as any other is. Where a LIMIT
may need only a few rows, the stage is a LATERAL table instead, which computes the key under a guard for each row.
"""

from itertools import count

from msgspec.structs import replace

from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.exposure import may_be_read_while_planning
from sqlweir_policy.sql.flags import Flags
from sqlweir_policy.sql.join_keys import JoinKey, is_about, join_keys, supplying_tables
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.lookups import compares_cleanly, is_indexed
from sqlweir_policy.sql.nests import Nest
from sqlweir_policy.sql.tree import (
    Block,
    ColumnRef,
    Expr,
    Field,
    JsonTable,
    Output,
    Relation,
    every_row,
    infix,
)
from sqlweir_policy.sql.walks import (
    copied,
    expressions,
    outer_references,
    references,
    relations_of,
    relations_read,
    stable,
)

_MOST_STAGES = 12  # they can lie within each other, and MySQL nests at most 63 blocks


def stage_keys(statement: Statement, flags: Flags) -> list[Block]:
    """Returns the blocks that now read a stage."""
    stager = _Stager(statement, flags)
    for block in list(statement.blocks):
        stager.stage_all(block)
    return stager.readers


class _Stager:
    def __init__(self, statement: Statement, flags: Flags) -> None:
        self.statement = statement
        self.flags = flags
        self.readers: list[Block] = []
        self._names = count(1)

    def stage_all(self, block: Block) -> None:
        if not (block.fails and block.source) or _has_fixed_order(block):
            return
        whole = Nest.of(block.source, block.where)
        is_root = block is self.statement.query
        keys = list(join_keys(block, whole, is_root=is_root))
        if keys and (leader := self._leader(block, whole, keys)):
            return self._stage_each_row(keys, leader, block, whole)
        while len(self.readers) < _MOST_STAGES and self._stage_one(keys, block, whole):
            keys = list(join_keys(block, whole, is_root=is_root))

    def _leader(self, block: Block, whole: Nest, keys: list[JoinKey]) -> Relation | None:
        """The one table that all keys read, if a LIMIT may need few of its rows and nothing else could narrow them.

        A LATERAL stage must wait for execution: while MySQL plans, a hidden row can decide whether it gets there.
        """
        if block is not self.statement.query or not block.limit or block.grouped or block.distinct or block.windowed:
            return None
        if len(keys) > _MOST_STAGES or not all(stable(key.stored) and is_indexed(key.target) for key in keys):
            return None
        if not all(each.table and not each.table.table.schema.view for each in block.relations):
            return None
        leader, *others = set().union(*(key.reads for key in keys))
        if others or leader.nullable or may_be_read_while_planning(leader, block, self.flags.scoper.role):
            return None
        is_alone = set(whole.relations) <= {leader, *relations_read(*(key.target for key in keys))}
        holders = {key.holder for key in keys}
        return leader if is_alone and all(stable(test) or test in holders for test in whole.conjuncts) else None

    def _stage_each_row(self, keys: list[JoinKey], leader: Relation, block: Block, whole: Nest) -> None:
        """The leader is read first. After a hash join that spills to disk, MySQL gives a LATERAL table stale rows."""
        whole.relations.sort(key=lambda each: each is not leader)
        block.hints.append("JOIN_FIXED_ORDER()")
        for key in keys:
            value = self.flags.guarded(_value(key), [leader], block)
            row = Block([], outer_references=references(value), fails=True)
            relation = self._relation(row, "a join key")
            relation.lateral = relation.guards_itself = True
            whole.relations.insert(1, relation)
            _look_up_by(self._column(relation, value), key)
            self._adopt(row, block, whole)

    def _stage_one(self, keys: list[JoinKey], block: Block, whole: Nest) -> bool:
        for key in keys:
            home = next(nest for nest in key.path if key.reads <= nest.all_relations())
            if members := supplying_tables(key, home, block):
                served = [each for each in keys if each.can_come_from(members, home)]
                stage, relation = self._gather(members, home, {each.holder for each in served})
                for each in served:
                    _look_up_by(self._column(relation, _value(each)), each)
                self._adopt(stage, block, whole)
                self._pass_on_columns(relation, members, block)
                self.stage_all(stage)
                return True
        return False

    def _gather(self, members: set[Relation], home: Nest, staying: set[Expr]) -> tuple[Block, Relation]:
        """Replaces the members, and the conditions on them alone, by their stage."""
        part = Nest(
            [each for each in home.relations if each in members],
            [nest for nest in home.optional if nest.all_relations() <= members],
            [test for test in home.conjuncts if test not in staying and is_about(test, members)],
        )
        source, first = part.source(), part.relations[0]
        stage = Block([], source, where=part.conjuncts, limit=every_row(), relations=relations_of(source), fails=True)
        relation = self._relation(stage, first.name)
        relation.nullable = first.nullable
        for each in part.relations:
            each.nullable = False
        home.relations[home.relations.index(first)] = relation
        home.relations = [each for each in home.relations if each not in members]
        home.optional = [nest for nest in home.optional if nest not in part.optional]
        home.conjuncts = [test for test in home.conjuncts if test not in part.conjuncts]
        return stage, relation

    def _relation(self, stage: Block, name: str) -> Relation:
        return Relation(stage, name, alias=f"_j{next(self._names)}", is_stage=True)

    def _adopt(self, stage: Block, block: Block, whole: Nest) -> None:
        block.source, block.where = whole.source(), whole.conjuncts
        block.relations = relations_of(block.source)
        self.readers.append(block)
        self.statement.blocks.insert(self.statement.blocks.index(block), stage)
        self.statement.queries.insert(self.statement.queries.index(block), stage)

    def _pass_on_columns(self, relation: Relation, members: set[Relation], block: Block) -> None:
        from_laterals = [column for each in block.relations if each.query for column in outer_references(each.query)]
        passed: dict[Field, Field] = {}
        for column in references(*expressions(block)) + from_laterals:
            if column.relation in members:
                if column.field not in passed:
                    passed[column.field] = self._column(relation, replace(column)).field
                column.relation, column.field = relation, passed[column.field]

    def _column(self, relation: Relation, expr: Expr) -> ColumnRef:
        assert isinstance(relation.source, Block)
        output = Output(expr, alias=f"_e{next(self._names)}")
        relation.source.outputs.append(output)
        field = relation.fields[output.alias] = Field(output.alias, output.alias, expr.type, outputs=[output])
        return ColumnRef(relation, field, type=expr.type)


def _value(key: JoinKey) -> Expr:
    """An operand that stays in its equality is copied, as its columns there become the stage's."""
    return key.stored if compares_cleanly(key.test) else copied(key.stored)


def _look_up_by(column: ColumnRef, key: JoinKey) -> None:
    replaced = []
    if compares_cleanly(key.test):
        replaced, key.test.args[key.side] = references(key.test.args[key.side]), column
        settle(key.test)
    else:  # the stored value finds the row, and the caller's own comparison still decides
        beside = key.subquery.where if key.subquery else key.path[0].conjuncts
        beside.append(settle(infix("=", copied(key.target), column)))
    if inner := key.subquery:
        inner.outer_references = [*(each for each in inner.outer_references if each not in replaced), column]


def _has_fixed_order(block: Block) -> bool:
    """Whether a table may read an outer join's optional side, and so cannot be joined before it."""
    reads_others = any(each.lateral or isinstance(each.source, JsonTable) for each in block.relations)
    return reads_others and any(each.nullable for each in block.relations)
