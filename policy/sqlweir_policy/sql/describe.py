"""The facts about a statement that admission and the fronts need, since they cannot see its tree."""

import hashlib

from sqlweir_policy.catalog.model import ByColumn, Shared, Table, Use
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.catalog.view import VisibleTable
from sqlweir_policy.checked import FirstLook, Read, ResultColumn
from sqlweir_policy.sql import functions, literals
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.emit import Emitter
from sqlweir_policy.sql.keys import Keys
from sqlweir_policy.sql.keywords import RANDOM_FUNCTIONS
from sqlweir_policy.sql.scope import row_rules
from sqlweir_policy.sql.tree import EVERY_ROW, Block, Call, ColumnRef, JsonTable, Literal, Query, Relation, Subquery
from sqlweir_policy.sql.types import Family
from sqlweir_policy.sql.uses import permits
from sqlweir_policy.sql.walks import branches, conditions, expressions, relations_of, walk

# A stored document is taken to hold this many rows; the deadline is the backstop.
_ROWS_IN_STORED_JSON = 100


def stored_tables(statement: Statement) -> list[Table]:
    relations = (relation for block in statement.blocks for relation in block.relations)
    return list(dict.fromkeys(relation.table.table for relation in relations if relation.table))


def views_digest(tables: list[Table], catalog: Catalog) -> bytes:
    """Of every view that a read of these tables goes through. A definition decides rows, as a row rule does."""
    views = {(table.id, table.view.definition) for table in catalog.consulted(tables) if table and table.view}
    return hashlib.blake2b(ascii(sorted(views)).encode(), digest_size=16).digest() if views else b""


def result_columns(query: Query) -> tuple[ResultColumn, ...]:
    columns = []
    for output in branches(query)[0].outputs:
        label, expr = output.label or "", output.expr
        if isinstance(query, Block) and isinstance(expr, ColumnRef):
            relation, field = expr.relation, expr.field
            table = relation.table.table.schema.name if relation.table else ""
            not_null = field.not_null and not (relation.nullable or query.grouped)
            columns.append(ResultColumn(label, relation.database, relation.name, table, field.name, not_null))
        else:
            columns.append(ResultColumn(label))
    return tuple(columns)


def _only_plain_block(statement: Statement) -> Block | None:
    """The statement's one block, if nothing but its own conditions decides which rows it reads."""
    block = statement.blocks[0]
    plain = all(
        each.table and not each.table.table.schema.view and isinstance(each.table.table.owner, Shared | ByColumn)
        for each in block.relations
    )
    guarded = block.fails and any(test.fails for test in conditions(block))
    return block if plain and not guarded and len(statement.queries) == 1 else None


def is_lookup(statement: Statement, keys: Keys) -> bool:
    """Whether unique keys bound the work whatever the literals are."""
    block = _only_plain_block(statement)
    return block is not None and keys.fixed(block).relations >= set(block.relations)


def key_range(statement: Statement, keys: Keys) -> tuple[Literal, Literal] | None:
    """The ends of a range on one table's unique integer key. It holds no more rows than it is wide."""
    block = _only_plain_block(statement)
    if block is None or len(block.relations) != 1:
        return None
    for test in block.where:
        match test:
            case Call(name="BETWEEN", args=[ColumnRef() as column, Literal() as low, Literal() as high]):
                whole = all(arg.type.family is Family.INTEGER for arg in test.args)
                if whole and _is_own_index(column) and [fold(column.field.name)] in keys.unique_keys(column.relation):
                    return low, high
    return None


def _is_own_index(column: ColumnRef) -> bool:
    """Where the tenant column follows it in the key, a range also holds every other tenant's rows."""
    assert column.relation.table
    table, name = column.relation.table.table, column.field.name
    orders = [(name,), (table.tenant_column, name)] if table.tenant_column else [(name,)]
    return any(index.unique and index.kind == "BTREE" and index.columns in orders for index in table.schema.indexes)


def reads_only_inlays(statement: Statement, emitter: Emitter) -> bool:
    """Whether the work is bounded by the product of the numbers of rows that the proxy writes in."""
    inlaid = {inlay.alias for inlay in emitter.inlays}
    return all(
        block.relations and inlaid.issuperset(each.alias for each in block.relations) for block in statement.blocks
    )


def first_look(statement: Statement, emitter: Emitter) -> FirstLook | None:
    block, scoper = statement.blocks[0], emitter.scoper
    if len(statement.queries) > 1 or len(block.relations) != 1 or not _stops_early(block):
        return None
    relation = block.relations[0]
    if not relation.table:
        return None
    table, owner = relation.table.table, relation.table.table.owner
    by_tenant_alone = isinstance(owner, Shared) or (isinstance(owner, ByColumn) and not owner.null_is_shared)
    filtered = (
        bool(block.where or block.having or block.distinct or row_rules(table, scoper.role)) or not by_tenant_alone
    )
    return FirstLook(scoper.aliases[relation][0][0], filtered)


def _stops_early(block: Block, *, from_above: bool = False) -> bool:
    limited = from_above or (block.limit is not None and block.limit.count.sql != EVERY_ROW)
    return limited and not block.grouped and not block.windowed


def reads(statement: Statement, emitter: Emitter) -> dict[str, Read]:
    """What each table alias of the final SQL stands for."""
    limited = _limited_blocks(statement)
    found: dict[str, Read] = {}
    for block in statement.blocks:
        for relation in relations_of(block.source):
            if relation.table:
                found |= _stored_reads(
                    relation, relation.table, emitter, limited=block in limited or bool(relation.first_by)
                )
            own = Read(relation.name, rows=_json_rows(relation), recursive=relation.recursive, limited=block in limited)
            found.setdefault(relation.alias, own)  # without a wrapper, it has the stored table's alias
    return found


def _limited_blocks(statement: Statement) -> set[Block]:
    """The blocks that a LIMIT or an EXISTS may stop early: their own, or one above them."""
    from_above: set[Query] = set()
    limited = set()
    for block in reversed(statement.blocks):
        if _stops_early(block, from_above=block in from_above):
            limited.add(block)
            from_above.update(relation.query for relation in block.relations if relation.query)
        for expr in walk(*expressions(block)) if len(statement.blocks) > 1 else ():
            if isinstance(expr, Call) and expr.name == "EXISTS" and isinstance(expr.args[0], Subquery):
                from_above.add(expr.args[0].query)
    return limited


def _stored_reads(relation: Relation, table: VisibleTable, emitter: Emitter, *, limited: bool) -> dict[str, Read]:
    scoper = emitter.scoper
    indexed = dict.fromkeys(key.columns[0] for key in table.keys)
    narrow_by = tuple(name for name in indexed if permits(table.columns[fold(name)], Use.FILTER))
    aliases = scoper.aliases.get(relation, [])
    return {
        alias: Read(
            table.table.schema.name,
            narrow_by,
            read.tenant_column,
            unrestricted=not scoper.restricts(read),
            limited=limited,
            serves=aliases[0][0] if index else None,
        )
        for index, (alias, read) in enumerate(aliases)
    }


def _json_rows(relation: Relation) -> int | None:
    if not isinstance(relation.source, JsonTable):
        return None
    document = literals.text(relation.source.document)
    return (
        max(_ROWS_IN_STORED_JSON, relation.source.document.type.size // 8)
        if document is None
        else document.count(",") + 1
    )


def is_volatile(statement: Statement) -> bool:
    """Whether the same data may give another answer."""
    groups = {functions.SIGNATURES[name].group for name in statement.functions}
    return (
        statement.reads_session
        or not groups.isdisjoint((functions.CLOCK, functions.SESSION))
        or not statement.functions.isdisjoint(RANDOM_FUNCTIONS)
    )
