"""Keeps stored dates that are in no calendar, such as 0000-00-00, 2020-00-00 and 2020-02-31, as MySQL has them."""

from collections.abc import Iterator

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.date_modes import checks_a_date
from sqlweir_policy.sql.needs import Needs
from sqlweir_policy.sql.rules import rule_values
from sqlweir_policy.sql.scope import Scoper, needs_behind
from sqlweir_policy.sql.tree import Block, JsonTable, Query, Relation
from sqlweir_policy.sql.types import DATE
from sqlweir_policy.sql.walks import branches, expressions, relations_of, stored_column
from sqlweir_policy.sql.zero_dates import finding_zero

_REJECTING = frozenset({"NO_ZERO_IN_DATE", "TRADITIONAL", ""})
_ADMITTING = "ALLOW_INVALID_DATES"


def find_zero_dates(statement: Statement) -> None:
    for block in statement.blocks:
        block.where = [finding_zero(test, stored_column) for test in block.where]


def keep_partial_dates(statement: Statement, scoper: Scoper) -> None:
    """In a temporary table that the guards have added, MySQL would make them zero, unless sql_mode admits them.

    So the statement gets a mode that does, if nothing else in it depends on the mode, as a cast of text would.
    """
    if not any(_stores_dates(each, block) for block in statement.blocks for each in relations_of(block.source)):
        return
    modes = set(scoper.settings.sql_mode.split(","))
    lenient = modes - _REJECTING | {_ADMITTING}
    if lenient == modes or any(map(_depends_on_mode, _every_query(statement))):
        return
    if not _visibility_depends_on_mode(statement, scoper):
        branches(statement.query)[0].hints.append(f"SET_VAR(sql_mode='{','.join(sorted(lenient))}')")


def _stores_dates(relation: Relation, block: Block) -> bool:
    """Whether the guards store one of its dates. The caller's own tables are those named `_t`."""
    if not (relation.sealed or not relation.alias.startswith("_t") or f"NO_MERGE({relation.alias})" in block.hints):
        return False
    if query := relation.query:
        return any(output.expr.type == DATE for each in branches(query) for output in each.outputs)
    return any(field.type == DATE for field in relation.fields.values())


def _every_query(statement: Statement) -> Iterator[Query]:
    """With the tables of hoisted constants, which the statement does not list."""
    pending: list[Query] = [*dict.fromkeys([*statement.queries, *statement.blocks])]
    while pending:
        yield (query := pending.pop())
        relations = relations_of(query.source) if isinstance(query, Block) else []
        pending += [each.query for each in relations if each.query and each.alias.startswith("_h")]


def _depends_on_mode(query: Query) -> bool:
    for relation in relations_of(query.source) if isinstance(query, Block) else ():
        if _computes(relation) or relation.recursive or isinstance(relation.source, JsonTable):
            return True
    return checks_a_date(*expressions(query))


def _computes(relation: Relation) -> bool:
    """A view's conditions run even if none of its columns is read."""
    if not relation.table:
        return False
    schema = relation.table.table.schema
    return any(each.computed and (schema.view or fold(each.name) in relation.fields) for each in schema.columns)


def _visibility_depends_on_mode(statement: Statement, scoper: Scoper) -> bool:
    read = (each.table.table.schema.id for block in statement.blocks for each in block.relations if each.table)
    return Needs.DATE_MODES in needs_behind(read, scoper.catalog, scoper.role, rule_values(scoper.principal))
