"""Groups operands and operators by MySQL's precedence."""

from collections.abc import Iterator
from typing import Protocol

from sqlglot import exp

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import keywords, phrases
from sqlweir_policy.sql.advice import misplaced
from sqlweir_policy.sql.cursor import Cursor
from sqlweir_policy.sql.keywords import INFIX, Precedence
from sqlweir_policy.sql.literals import quote_text
from sqlweir_policy.sql.scan import Kind
from sqlweir_policy.sql.tree import Call, Expr, Query, Subquery, in_list, infix, postfix, prefix, quantified
from sqlweir_policy.sql.walks import is_duration

# An Enum's members are slow to read, and these are read for every operator.
_OR, _SUM, _COMPARISON, _PREDICATE = Precedence.OR, Precedence.SUM, Precedence.COMPARISON, Precedence.PREDICATE
_RANKS = INFIX | {spelling: INFIX[usual] for spelling, usual in keywords.SYNONYMS.items() if usual in INFIX}
_WORDED_OPERATORS = frozenset({"IS", "NOT", "IN", "BETWEEN", "LIKE", "REGEXP", "RLIKE", "SOUNDS", "MEMBER"})
_CONNECTIVES = ("AND", "OR", "XOR")

Ranked = tuple[Expr, Precedence]


class OperandReader(Protocol):
    cursor: Cursor

    def unary(self, node: exp.Expr | None) -> Ranked: ...

    def listed(self, nodes: list[exp.Expr]) -> list[Expr]: ...

    def subquery(self, node: exp.Expr) -> Query: ...


def refuse_duration(expr: Expr) -> None:
    if is_duration(expr):
        raise Refusal(Reason.SYNTAX, "An INTERVAL must be added to a date: write date + INTERVAL 1 DAY.")


class Grouping:
    """Groups one run of operands and operators. sqlglot's own grouping differs from MySQL's, and between versions."""

    def __init__(self, reader: OperandReader, operands: Iterator[exp.Expr]) -> None:
        self.reader = reader
        self.cursor = reader.cursor
        self.operands = operands

    def read(self) -> Ranked:
        ranked = self._at_least(_OR)
        if next(self.operands, None) is not None:
            raise misplaced(self.cursor)
        return ranked

    def _operand(self, least: int) -> Expr:
        expr = self._at_least(least)[0]
        refuse_duration(expr)
        return expr

    def _at_least(self, least: int) -> Ranked:
        """Reads an operand, and then every operator that binds at least as tightly as `least`."""
        cursor = self.cursor
        if cursor.key == "NOT" and least <= Precedence.NOT:
            cursor.skip()
            left: Expr = prefix("NOT", self._operand(Precedence.NOT))
            rank = Precedence.NOT
        else:
            left, rank = self.reader.unary(next(self.operands, None))
        while (following := self._next_rank()) and following >= least:
            # A predicate's left side is arithmetic, and nothing but a connective follows IS TRUE.
            if rank < following or (rank == following and rank in (_PREDICATE, Precedence.TRUTH_TEST)):
                raise misplaced(cursor)
            if following is not _SUM:
                refuse_duration(left)
            left, rank = self._operation(left, following), following
        return left, rank

    def _next_rank(self) -> Precedence | None:
        cursor, key = self.cursor, self.cursor.key
        if key not in _WORDED_OPERATORS:
            return _RANKS.get(key)
        if key == "IS":
            tested = cursor.ahead(2 if cursor.ahead(1).key == "NOT" else 1).key
            return _COMPARISON if tested == "NULL" else Precedence.TRUTH_TEST
        if key in ("NOT", "BETWEEN", "LIKE", "REGEXP", "RLIKE") or (key == "IN" and cursor.ahead(1).key == "("):
            return _PREDICATE
        if (key, cursor.ahead(1).key) in (("SOUNDS", "LIKE"), ("MEMBER", "OF"), ("MEMBER", "(")):
            return _PREDICATE
        return None

    def _operation(self, left: Expr, rank: Precedence) -> Expr:
        cursor = self.cursor
        if rank is _PREDICATE:
            return self._predicate(left)
        operator = keywords.SYNONYMS.get(cursor.key, cursor.key)
        cursor.skip()
        if operator == "IS":
            next(self.operands)
            negation = "NOT " if cursor.accept("NOT") else ""
            return postfix(f"IS {negation}{cursor.one_of(('NULL', 'TRUE', 'FALSE', 'UNKNOWN'))}", left)
        if rank is _COMPARISON and cursor.key in ("ANY", "SOME", "ALL") and cursor.ahead(1).key == "(":
            quantifier = "ALL" if cursor.take().key == "ALL" else "ANY"
            return self._quantified(f"{operator} {quantifier}", left, next(self.operands))
        if rank is _SUM:
            return self._sum(operator, left)
        operands = [left, self._operand(rank + 1)]
        while operator in _CONNECTIVES and keywords.SYNONYMS.get(cursor.key, cursor.key) == operator:
            cursor.skip()
            operands.append(self._operand(rank + 1))
        return infix(operator, *operands)

    def _sum(self, operator: str, left: Expr) -> Expr:
        if is_duration(left) and operator == "+":
            left, right = self._operand(Precedence.PRODUCT), left
            if self._next_rank() not in (None, Precedence.AND, _OR):  # MySQL would put it inside the sum
                raise Refusal(Reason.UNSUPPORTED, "Put the date first: write date + INTERVAL 1 DAY.")
            return Call("DATE_ADD", [left, right])
        refuse_duration(left)
        operand = self._at_least(Precedence.PRODUCT)[0]
        if is_duration(operand):
            return Call("DATE_ADD" if operator == "+" else "DATE_SUB", [left, operand])
        return infix(operator, left, operand)

    def _quantified(self, operator: str, left: Expr, node: exp.Expr) -> Expr:
        return quantified(operator, left, Subquery(self.reader.subquery(node)))

    def _predicate(self, left: Expr) -> Expr:
        cursor = self.cursor
        negation = "NOT " if cursor.accept("NOT") else ""
        word = cursor.take().key
        name = negation + keywords.SYNONYMS.get(word, word)
        if word == "IN":
            node = next(self.operands)
            if node.args.get("query"):
                return self._quantified(name, left, node.args["query"])
            return in_list(name, left, self.reader.listed(node.expressions))
        if word == "BETWEEN":
            low = self._operand(Precedence.BIT_OR)
            cursor.expect("AND")
            return Call(name, [left, low, self._operand(_PREDICATE)], ("(", f" {name} ", " AND ", ")"))
        if word == "MEMBER":
            cursor.accept("OF")
            cursor.expect("(")
            array = self.reader.unary(next(self.operands).this)[0]
            refuse_duration(array)
            cursor.expect(")")
            return Call("MEMBER OF", [left, array], ("(", " MEMBER OF (", "))"))
        if word == "SOUNDS":
            cursor.skip()
            return infix("SOUNDS LIKE", left, self._operand(Precedence.BIT_OR))
        call = infix(name, left, self._operand(Precedence.UNARY if word == "LIKE" else Precedence.BIT_OR))
        if word == "LIKE" and cursor.accept("ESCAPE"):
            escape = phrases.joined(cursor, cursor.take_kind(Kind.STRING))
            call.form = ("(", f" {name} ", f" ESCAPE {quote_text(escape)})")
        return call
