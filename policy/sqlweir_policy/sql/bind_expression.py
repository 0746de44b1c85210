"""Binds and types expressions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto

from msgspec.structs import replace

from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import functions, types
from sqlweir_policy.sql.functions import SIGNATURES
from sqlweir_policy.sql.leakproof import is_condition, settle, settle_as_bytes
from sqlweir_policy.sql.literals import session_constant, value_type
from sqlweir_policy.sql.names import Clause, CteScope, Resolver, Scope
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.sql.transcoding import check_parameter
from sqlweir_policy.sql.tree import Call, Expr, Literal, Name, Query, Star, Subquery, Variable, Window
from sqlweir_policy.sql.types import Family, SqlType
from sqlweir_policy.sql.walks import branches, query_can_fail, references, single_row, stored_column
from sqlweir_policy.values import Value, unmarked


class Nesting(Enum):
    """Where a query stands."""

    TABLE = auto()  # in FROM, or as the statement itself
    VALUE = auto()  # in an expression
    EXISTS = auto()


_SAME_FACT = {"SCHEMA": "DATABASE", "SESSION_USER": "USER", "SYSTEM_USER": "USER"}


class ExpressionBinder(ABC):
    def __init__(self, view: View, caller: Caller, parameters: Sequence[Value] | None) -> None:
        self.view = view
        self.caller = caller
        self.parameters = parameters
        self.resolver = Resolver(view)
        self.functions: set[str] = set()
        self.reads_session = False
        self._generated: dict[str, int] = {}
        self._is_binary = caller.settings.collation == "binary"

    @abstractmethod
    def query(self, query: Query, outer: Scope | None, ctes: CteScope | None, nesting: Nesting) -> None:
        """Binds a query in place."""

    def generated(self, prefix: str) -> str:
        """A new name for the final SQL: `_t1` for a table, `_c1` for a column, `_w1` for a CTE."""
        number = self._generated[prefix] = self._generated.get(prefix, 0) + 1
        return f"_{prefix}{number}"

    def condition(self, expr: Expr, scope: Scope) -> Expr:
        bound = self.expression(expr, scope)
        bound.fails = bound.fails or not is_condition(bound)
        return bound

    def expression(self, expr: Expr, scope: Scope) -> Expr:
        if type(expr) is Name:
            expr = self.resolver.resolve(expr.parts, scope)
        elif type(expr) is Call:
            expr = self._call(expr, scope)
        elif type(expr) is Literal:
            self.literal(expr)
        elif type(expr) is Subquery:
            self._subquery(expr, scope, Nesting.VALUE)
            expr.fails = expr.fails or not single_row(expr.query)
        elif type(expr) is Variable:
            self.reads_session = True
            expr = session_constant(self.caller.variable(expr.name))
        elif type(expr) is Star:
            raise Refusal(Reason.SYNTAX, "* can only open the select list, or stand in COUNT(*). Write table.*.")
        else:
            raise Refusal(Reason.SYNTAX, "MySQL has no :name placeholders. Use ? in a prepared statement.")
        if self._is_binary:
            settle_as_bytes(expr)
        return expr

    def literal(self, literal: Literal) -> Literal:
        if literal.parameter is not None:
            literal.untyped = self.parameters is None
            value = None if self.parameters is None else self.parameters[literal.parameter]
            literal.assign(unmarked(value), value_type(value))
            if isinstance(value, str):
                check_parameter(value, self.caller.settings)
        return literal

    def _subquery(self, subquery: Subquery, scope: Scope, nesting: Nesting) -> None:
        self.query(subquery.query, scope, scope.ctes, nesting)
        columns = zip(*(block.outputs for block in branches(subquery.query)), strict=True)
        parts = tuple(types.merged(output.expr.type for output in column) for column in columns)
        subquery.type = parts[0] if len(parts) == 1 else SqlType(Family.ROW, parts=parts)
        subquery.fails = query_can_fail(subquery.query)

    def _call(self, call: Call, scope: Scope) -> Expr:
        signature = SIGNATURES.get(call.name)
        if signature is None:
            if call.name in ("EXISTS", "QUANTIFIED"):
                *left, subquery = call.args
                assert isinstance(subquery, Subquery)
                call.args = [*(self.expression(arg, scope) for arg in left), subquery]
                self._subquery(subquery, scope, Nesting.VALUE if left else Nesting.EXISTS)
            else:
                call.args = [self.expression(arg, scope) for arg in call.args]
            return settle(call)
        self.functions.add(call.name)
        if signature.group == functions.SESSION:
            fact = _SAME_FACT.get(call.name, call.name)
            self.reads_session |= fact != "DATABASE"  # which is one of the settings
            settle(call)
            return session_constant(self.caller.fact(fact))
        if call.window or signature.group == functions.WINDOW:
            self._windowed(call, scope)
        elif signature.aggregate:
            return self._aggregate(call, scope)
        call.args = [self.expression(arg, scope) for arg in call.args]
        if call.detail == "JSON" and call.name != "JSON_VALUE":
            call.args = list(map(_as_document, call.args))
        return settle(call)

    def _windowed(self, call: Call, scope: Scope) -> None:
        if not call.window:
            raise Refusal(Reason.FUNCTION, f"{call.name} needs a window: write {call.name}(...) OVER (ORDER BY ...).")
        if SIGNATURES[call.name].group not in (functions.AGGREGATE, functions.WINDOW) or call.name == "GROUP_CONCAT":
            raise Refusal(Reason.FUNCTION, f"{call.name} cannot be used with OVER. Remove the OVER clause.")
        if scope.clause not in (Clause.SELECT, Clause.ORDER):
            advice = "Compute it in a derived table, and use it outside."
            raise Refusal(Reason.SYNTAX, f"A window function cannot stand in {scope.clause.value}. {advice}")
        scope.block.windowed = True
        self.window(call.window, scope)

    def window(self, window: Window, scope: Scope) -> None:
        if window.base is not None and window.base.lower() not in scope.block.windows:
            raise Refusal(Reason.SYNTAX, f"The window {window.base} is not defined. Add WINDOW {window.base} AS (...).")

        def key(expr: Expr) -> Expr:
            return self.expression(expr, replace(scope, in_window=not isinstance(expr, Name)))

        window.partition = [key(expr) for expr in window.partition]
        for ordering in window.order:
            ordering.expr = key(ordering.expr)
        window.frame_bounds = [self.expression(bound, scope) for bound in window.frame_bounds]
        for bound in window.frame_bounds:  # a RANGE adds it to each row's key, which can overflow
            bound.fails = window.frame.startswith("RANGE")

    def _aggregate(self, call: Call, scope: Scope) -> Expr:
        if scope.aggregating or scope.clause in (Clause.WHERE, Clause.ON, Clause.GROUP):
            place = "another aggregate" if scope.aggregating else scope.clause.value
            advice = "Test it in HAVING, or compute it in a subquery."
            raise Refusal(Reason.SYNTAX, f"{call.name} cannot stand in {place}. {advice}")
        inside = scope.at(scope.clause, scope.outputs, aggregating=True)
        call.args = [self.expression(arg, inside) for arg in call.args]
        for ordering in call.order:
            ordering.expr = self.expression(ordering.expr, inside)
        call.aggregate = True
        settle(call)
        if (
            scope.outer
            and (read := references(call))
            and all(ref.relation not in scope.block.relations for ref in read)
        ):
            advice = "MySQL would compute it in the outer query. Move it there, or name a column of the subquery."
            raise Refusal(Reason.UNSUPPORTED, f"This {call.name} reads only the outer query's columns. {advice}")
        scope.block.aggregates.append(call)
        return call


def _as_document(value: Expr) -> Expr:
    """MySQL casts a table's ENUM or SET to a JSON string. Through a wrapper, it would parse the text instead."""
    column = stored_column(value)
    if column and column.data_type in ("enum", "set"):
        return settle(Call("JSON_QUOTE", [settle(Call("CONCAT", [value]))]))
    return value
