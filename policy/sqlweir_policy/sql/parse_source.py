"""Reads FROM clauses back against the lexemes. See `parse.py` for why."""

from msgspec import Struct
from sqlglot import exp

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import phrases
from sqlweir_policy.sql.advice import misplaced
from sqlweir_policy.sql.parse_expression import ExpressionReader
from sqlweir_policy.sql.tree import Join, JoinKind, JsonTable, Relation, Source
from sqlweir_policy.sql.walks import conjuncts


class _Step(Struct):
    """One join or comma, as it is written."""

    join: Join  # its `right` is the one table that follows, until `_nest` has run
    last: int  # the index of the last step before its condition; the steps up to that one nest inside it
    comma: bool = False


class SourceReader(ExpressionReader):
    def source(self, first: exp.Expr, joins: list[exp.Expr]) -> Source:
        """An ON or USING closes the latest join that has none, so joins can nest without parentheses."""
        cursor, source = self.cursor, self._factor(first)
        steps: list[_Step] = []
        open_steps: list[_Step] = []  # those that can still get an ON or USING
        for node in [*(first.args.get("joins") or ()), *joins]:
            if cursor.key not in ("ON", "USING"):
                comma = cursor.accept(",")
                kind, natural = (JoinKind.INNER, False) if comma else self._join_words()
                steps.append(_Step(Join(kind, source, self._factor(node.this), natural=natural), len(steps), comma))
                if comma:
                    open_steps.clear()
                elif not natural:
                    open_steps.append(steps[-1])
            if cursor.key in ("ON", "USING"):
                if not open_steps:
                    raise misplaced(cursor)
                closed = open_steps.pop()
                closed.last = len(steps) - 1
                if cursor.take().key == "ON":
                    closed.join.on = conjuncts(self.expression(node.args.get("on")))
                else:
                    closed.join.using = cursor.listed(cursor.name)
        return _nest(source, steps, 0, len(steps))

    def _join_words(self) -> tuple[JoinKind, bool]:
        cursor = self.cursor
        natural, kind = cursor.accept("NATURAL"), JoinKind.INNER
        if cursor.key in ("LEFT", "RIGHT"):
            kind = JoinKind[cursor.take().key]
            cursor.accept("OUTER")
        elif not natural and cursor.accept("STRAIGHT_JOIN"):
            return kind, False
        elif not cursor.accept("INNER") and not natural:
            cursor.accept("CROSS")
        cursor.expect("JOIN")
        return kind, natural

    def _factor(self, node: exp.Expr) -> Source:
        cursor = self.cursor
        if isinstance(node, exp.Table):
            is_call = isinstance(node.this, exp.Anonymous)
            relation = self._json_table(node.this) if is_call else self.table()
        elif isinstance(node, exp.Subquery) and node.args.get("alias"):
            lateral = cursor.accept("LATERAL")
            relation = Relation(self.subquery(node), lateral=lateral)
        elif isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table | exp.Subquery):
            cursor.expect("(")
            nested = self.source(node.this, [])
            cursor.expect(")")
            return nested
        else:
            raise Refusal(Reason.SYNTAX, "Every derived table needs an alias: write (SELECT ...) AS d.")
        if cursor.accept("AS") or cursor.at_name():
            relation.name = cursor.name()
            relation.columns = cursor.listed(cursor.name) if cursor.key == "(" and relation.query else None
        return relation

    def table(self) -> Relation:
        parts = [self.cursor.name()]
        if self.cursor.accept("."):
            parts.append(self.cursor.name())
        return Relation(tuple(parts), parts[-1])

    def _json_table(self, node: exp.Expr) -> Relation:
        cursor = self.cursor
        if cursor.key != "JSON_TABLE":
            self.expression(node)  # a function of another dialect has its own advice
            raise Refusal(Reason.SYNTAX, "JSON_TABLE is the only function that can stand in FROM.")
        cursor.expect("JSON_TABLE", "(")
        document = self.expression(node.expressions[0] if node.expressions else None)
        cursor.expect(",")
        table = JsonTable(document, phrases.json_path(cursor), phrases.json_columns(cursor))
        cursor.expect(")")
        return Relation(table, lateral=True)


def _nest(source: Source, steps: list[_Step], start: int, stop: int) -> Source:
    """Builds the joins `steps[start:stop]` onto `source`. A comma binds more loosely than JOIN."""
    listed: list[Source] = []
    while start < stop:
        step = steps[start]
        join = step.join
        if step.comma:
            listed.append(source)
            source = join.right
        elif join.kind is not JoinKind.INNER and not (join.on or join.using or join.natural):
            raise Refusal(Reason.SYNTAX, "An outer join needs ON or USING.")
        else:
            join.left, join.right = source, _nest(join.right, steps, start + 1, step.last + 1)
            source = join
        start = step.last + 1
    source, *rest = *listed, source
    for right in rest:
        source = Join(JoinKind.INNER, source, right)
    return source
