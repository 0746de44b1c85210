"""Notices for sums that a one-to-many join inflates: safe, but seldom what was meant."""

from collections.abc import Iterator

from sqlweir_policy.sql.bind import Statement
from sqlweir_policy.sql.keys import Keys, equated
from sqlweir_policy.sql.restricted import shown_name
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, Field, Relation
from sqlweir_policy.sql.walks import branches, conditions, expressions, references, resolved, walk

_PASSES_AMOUNTS = ("+", "-", "NEGATE", "COALESCE", "IFNULL", "ABS", "ROUND", "CAST")


def note_fan_out(statement: Statement, keys: Keys) -> None:
    if statement.functions.isdisjoint(("SUM", "AVG")) or all(len(block.relations) < 2 for block in statement.blocks):
        return
    finder, notices = _Finder(keys), []
    for block in statement.blocks:
        for call in walk(*expressions(block)):
            if isinstance(call, Call) and call.name in ("SUM", "AVG") and not call.distinct:
                found = finder.repetition(call.args[0], block, block.group if call.aggregate else [])
                if found:
                    advice = "If that is not meant, aggregate before joining, or use EXISTS."
                    notices.append(f"{call.name} counts {found}. {advice}")
    statement.notices += dict.fromkeys(notices)


def _terms(expr: Expr) -> Iterator[Expr]:
    """The amounts that an expression adds up or chooses between. A product belongs to the rows of all its factors."""
    expr = resolved(expr)
    if isinstance(expr, Call) and expr.name in ("CASE", "CASE OF", "IF"):
        first = 2 if expr.name == "CASE OF" else 1
        parts = [*expr.args[first::2], *expr.args[-1:]]
    elif isinstance(expr, Call) and expr.name in _PASSES_AMOUNTS:
        parts = expr.args
    else:
        if not (isinstance(expr, Call) and (expr.aggregate or expr.window)):
            yield expr
        return
    for part in dict.fromkeys(parts):
        yield from _terms(part)


class _Finder:
    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        self._fields: dict[Field, str | None] = {}
        self._repeating: dict[tuple[frozenset[Relation], bool], str | None] = {}

    def repetition(self, amount: Expr, block: Block, groups: list[Expr]) -> str | None:
        """Which column of the amount a join repeats, and which join, in the words of the notice."""
        for term in _terms(amount):
            read = [reference for reference in references(term) if reference.relation in block.relations]
            rows = frozenset(reference.relation for reference in read)
            if read and (rows, bool(groups)) not in self._repeating:
                self._repeating[rows, bool(groups)] = self._repeating_join(rows, block, groups)
            if read and (join := self._repeating[rows, bool(groups)]):
                return f"{shown_name(read[0])} once for each matching row of {join} is one-to-many"
            if isinstance(term, ColumnRef) and (inside := self._inside(term)):
                return inside
        return None

    def _inside(self, column: ColumnRef) -> str | None:
        """Follows a column into a derived table that keeps its join's rows as they are."""
        field, query = column.field, column.relation.query
        if query and field not in self._fields:
            self._fields[field] = None  # a recursive CTE leads back here
            inner = zip(field.outputs, branches(query), strict=False)
            found = (self.repetition(o.expr, block, []) for o, block in inner if not (block.grouped or block.distinct))
            self._fields[field] = next(filter(None, found), None)
        return self._fields.get(field)

    def _repeating_join(self, rows: frozenset[Relation], block: Block, groups: list[Expr]) -> str | None:
        one = self.keys.fixed(block, rows, groups).relations
        many = [relation for relation in block.relations if relation not in one]
        if not many:
            return None
        joins = (
            (other.relation, f"the join {shown_name(ours)} = {shown_name(other)}")
            for test in conditions(block)
            for ours, other in equated(test)
            if isinstance(other, ColumnRef) and ours.relation in one and other.relation in many
        )
        repeating, join = next(joins, (many[0], "the join"))
        return f"{repeating.table.table.schema.name if repeating.table else repeating.name}, as {join}"
