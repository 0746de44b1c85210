"""Reads sqlglot's expression trees back against the lexemes. See `parse.py` for why."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from sqlglot import exp

from sqlweir_policy.settings import Settings
from sqlweir_policy.sql import keywords, phrases
from sqlweir_policy.sql.advice import misplaced
from sqlweir_policy.sql.cursor import Cursor
from sqlweir_policy.sql.functions import check_arity, signature
from sqlweir_policy.sql.keywords import Precedence
from sqlweir_policy.sql.parse_operators import Grouping, Ranked, refuse_duration
from sqlweir_policy.sql.scan import Kind, syntax_error
from sqlweir_policy.sql.tree import (
    Call,
    Expr,
    Literal,
    Name,
    Ordering,
    Query,
    RuleParameter,
    Star,
    Subquery,
    Variable,
    Window,
    prefix,
)

_PREFIXES = {"-": "NEGATE", "~": "~", "!": "NOT", "BINARY": "BINARY"}
_OPERATIONS = (exp.Binary, exp.In, exp.Between, exp.Not)
_SUFFIXES = ("->", "->>", "COLLATE")
_INTERVAL_FUNCTIONS = ("DATE_ADD", "DATE_SUB", "ADDDATE", "SUBDATE")

_FORMAT_KINDS = ("DATE", "TIME", "DATETIME", "TIMESTAMP")
_PRIMARY = Precedence.PRIMARY
_WRITTEN_OUT = (Kind.INTEGER, Kind.STRING, Kind.DECIMAL)


class ExpressionReader(ABC):
    def __init__(self, cursor: Cursor, settings: Settings) -> None:
        self.cursor = cursor
        self.settings = settings
        self.placeholders = 0

    @abstractmethod
    def subquery(self, node: exp.Expr) -> Query:
        """A query with its parentheses."""

    def expression(self, node: exp.Expr | None) -> Expr:
        if type(node) is exp.Literal:
            return self._atom()
        expr = self._ranked(node)[0]
        refuse_duration(expr)
        return expr

    def _ranked(self, node: exp.Expr | None) -> Ranked:
        """Operators are taken in the order in which they are written, and grouped by MySQL's own precedence."""
        if not isinstance(node, _OPERATIONS):
            return self.unary(node)
        return Grouping(self, self._operands(node)).read()

    def _operands(self, root: exp.Expr) -> Iterator[exp.Expr]:
        """The operands of a tree of operators from left to right; an IN stands for its list."""
        pending = [root]
        backwards: list[exp.Expr] = []
        while pending:
            node = pending.pop()
            if type(node) is exp.Literal:
                backwards.append(node)
            elif isinstance(node, exp.Binary):
                pending += node.args["this"], node.args["expression"]
            elif isinstance(node, exp.Between):
                pending += node.this, node.args["low"], node.args["high"]
            elif isinstance(node, exp.Not):
                pending.append(node.this)
            else:
                backwards.append(node)
                if isinstance(node, exp.In):
                    pending.append(node.this)
        return reversed(backwards)

    def unary(self, node: exp.Expr | None) -> Ranked:
        if type(node) is exp.Literal:
            return self._atom(), _PRIMARY
        if not isinstance(node, exp.Neg):
            return self._suffixed(self._primary(node)), _PRIMARY
        if self.cursor.accept("EXISTS"):
            return Call("EXISTS", [Subquery(self.subquery(node.this))], ("EXISTS ", "")), Precedence.PRIMARY
        operator = self.cursor.one_of((*_PREFIXES, "+"))
        if operator == "!" and self.cursor.key == "!" and self.cursor.ahead(-1).end == self.cursor.current.start:
            raise misplaced(self.cursor)  # MySQL reads `!!` as one unknown sign, and skips it
        operand = self._no_star(node.this)
        return (operand if operator == "+" else prefix(_PREFIXES[operator], operand)), Precedence.UNARY

    def _no_star(self, node: exp.Expr) -> Expr:
        """After a plus sign or in parentheses, which leave no trace for binding to refuse it by."""
        start = self.cursor.current.start
        if type(expr := self.expression(node)) is Star:
            raise syntax_error(self.cursor.text, start, "Write * by itself.")
        return expr

    def _atom(self) -> Expr:
        cursor = self.cursor
        expr = self.constant() if cursor.at_literal() else self._name()
        return self._suffixed(expr) if cursor.key in _SUFFIXES else expr

    def _suffixed(self, expr: Expr) -> Expr:
        cursor = self.cursor
        if cursor.key in ("->", "->>") and isinstance(expr, Name):
            unquote = cursor.take().key == "->>"
            expr = Call("JSON_EXTRACT", [expr, phrases.single_string(cursor)])
            expr = Call("JSON_UNQUOTE", [expr]) if unquote else expr
        while cursor.accept("COLLATE"):
            if cursor.key == "BINARY":  # here MySQL takes that name only in quotes
                raise misplaced(cursor)
            collation = phrases.collation(cursor)
            expr = Call("COLLATE", [expr], ("(", f" COLLATE {collation})"), collation)
        return expr

    def _primary(self, node: exp.Expr | None) -> Expr:
        cursor = self.cursor
        match node:
            case exp.Anonymous():
                return self._call(node, None)
            case exp.Window(this=exp.Anonymous() as call):
                return self._call(call, node)
            case exp.Paren():
                cursor.expect("(")
                inner = self._no_star(node.this)
                cursor.expect(")")
                return inner
            case exp.Tuple():
                return Call("ROW", self.listed(node.expressions))
            case exp.Subquery():
                return Subquery(self.subquery(node))
            case exp.Case():
                return self._case(node)
        raise misplaced(cursor)

    def listed(self, nodes: list[exp.Expr]) -> list[Expr]:
        remaining = iter(nodes)
        return self.cursor.listed(lambda: self.expression(next(remaining, None)))

    def constant(self) -> Expr:
        cursor, kind = self.cursor, self.cursor.current.kind
        if kind in _WRITTEN_OUT:
            return phrases.literal(cursor, self.settings.client_charset)
        if kind is Kind.PLACEHOLDER:
            cursor.skip()
            self.placeholders += 1
            return Literal("?", None, parameter=self.placeholders - 1)
        if kind is Kind.SYSTEM_VARIABLE:
            return Variable(cursor.take().text)
        if kind is Kind.RULE_PARAMETER:
            return RuleParameter(cursor.take().text)
        if not cursor.at_literal():
            raise misplaced(cursor)
        return phrases.literal(cursor, self.settings.client_charset)

    def _name(self) -> Expr:
        cursor = self.cursor
        if cursor.key in keywords.NILADIC:
            return Call(cursor.take().key, [])
        parts: list[str] = []
        while cursor.key != "*":
            parts.append(cursor.name())
            if cursor.key != ".":
                return Name(tuple(parts))
            cursor.skip()
        cursor.skip()
        return Star(tuple(parts))

    def _case(self, node: exp.Case) -> Expr:
        clauses = [("CASE", node.this)]
        for branch in node.args["ifs"]:
            clauses += [("WHEN", branch.this), ("THEN", branch.args.get("true"))]
        if node.args.get("default"):
            clauses.append(("ELSE", node.args["default"]))
        args, form, pending = [], [], "("
        for word, operand in clauses:
            self.cursor.expect(word)
            pending += f"{word} "
            if operand is not None or word != "CASE":
                args.append(self.expression(operand))
                form.append(pending)
                pending = " "
        self.cursor.expect("END")
        return Call("CASE" if node.this is None else "CASE OF", args, (*form, " END)"))

    def _call(self, node: exp.Anonymous, over: exp.Window | None) -> Expr:
        cursor = self.cursor
        if cursor.key == "INTERVAL" and not cursor.at_interval_function():
            cursor.skip()
            amount = self.expression(node.expressions[0] if len(node.expressions) == 1 else None)
            unit = cursor.one_of(keywords.UNITS)
            return Call("DURATION", [amount], ("INTERVAL ", f" {unit}"), unit)
        word = cursor.take()
        name = word.key or word.text
        signature(name if word.kind is Kind.WORD else f"`{word.text}`")
        spaced = name in keywords.SPACE_SENSITIVE and word.end != cursor.current.start
        if spaced and not self.settings.has_mode("IGNORE_SPACE"):
            raise syntax_error(cursor.text, word.start, f"Remove the space between {name} and its parenthesis.")
        cursor.expect("(")
        call = Call(name, [])
        self._arguments(call, node.expressions)
        cursor.expect(")")
        check_arity(call)
        if cursor.accept("RESPECT"):
            cursor.expect("NULLS")
        if cursor.accept("OVER"):
            call.window = self.window(over) if over else Window(cursor.name())
        return call

    def _arguments(self, call: Call, nodes: list[exp.Expr]) -> None:
        cursor, name = self.cursor, call.name
        opening = self._opening(call)
        form = [f"{name}({opening}"]
        for index, node in enumerate(nodes):
            if index and name == "GROUP_CONCAT" and cursor.key == "ORDER":
                call.order = self.orderings(nodes[index:])
                break
            if index:
                separator = cursor.one_of((",", "FROM", "FOR", "IN"))
                form.append(", " if separator == "," else f" {separator} ")
            takes_interval = index == 1 and name in _INTERVAL_FUNCTIONS
            call.args.append(self._ranked(node)[0] if takes_interval else self.expression(node))
        if name == "COUNT" and not call.distinct and _is_lone_star(call.args):
            call.args, call.form = [], ("COUNT(*)",)
        elif call.args:
            call.form = (*form, f"{self._closing(call)})")

    def _opening(self, call: Call) -> str:
        """Reads the words before a function's first argument, and returns their spelling."""
        cursor, name = self.cursor, call.name
        if name in ("EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF", "GET_FORMAT"):
            call.detail = cursor.one_of(_FORMAT_KINDS if name == "GET_FORMAT" else keywords.UNITS)
            cursor.expect("FROM" if name == "EXTRACT" else ",")
            return call.detail + (" FROM " if name == "EXTRACT" else ", ")
        if name == "TRIM" and cursor.key in ("LEADING", "TRAILING", "BOTH"):
            return cursor.take().key + (" FROM " if cursor.accept("FROM") else " ")
        if signature(name).aggregate and not cursor.accept("ALL"):
            call.distinct = cursor.accept("DISTINCT")
        return "DISTINCT " if call.distinct else ""

    def _closing(self, call: Call) -> str:
        """Reads the words after a function's last argument, and returns their spelling."""
        cursor, name = self.cursor, call.name
        if name in ("CONVERT", "CHAR") and cursor.accept("USING"):
            call.detail = f"CHAR CHARACTER SET {(charset := phrases.charset(cursor))}"
            return f" USING {charset}"
        if name in ("CAST", "CONVERT"):
            cursor.expect("AS" if name == "CAST" else ",")
            call.detail = phrases.cast_type(cursor)
            return f"{' AS' if name == 'CAST' else ','} {call.detail}"
        if name == "GROUP_CONCAT" and cursor.accept("SEPARATOR"):
            return f" SEPARATOR {phrases.quoted_text(cursor)}"
        if name == "JSON_VALUE":
            cursor.expect(",")
            path = phrases.quoted_text(cursor)
            call.detail = phrases.cast_type(cursor) if cursor.accept("RETURNING") else ""
            return f", {path}{f' RETURNING {call.detail}' if call.detail else ''}{phrases.json_fallbacks(cursor)}"
        return ""

    def window(self, node: exp.Window) -> Window:
        cursor = self.cursor
        cursor.expect("(")
        window = Window(cursor.name() if cursor.at_name() else None)
        for index, key in enumerate(node.args.get("partition_by") or ()):
            cursor.expect(*((",",) if index else ("PARTITION", "BY")))
            window.partition.append(self.expression(key))
        if order := node.args.get("order"):
            window.order = self.orderings([ordered.this for ordered in order.expressions])
        if cursor.key in ("ROWS", "RANGE"):
            window.frame, window.frame_bounds = phrases.frame(cursor, self.constant)
        cursor.expect(")")
        return window

    def orderings(self, nodes: list[exp.Expr]) -> list[Ordering]:
        orderings: list[Ordering] = []
        for node in nodes:
            self.cursor.expect(*((",",) if orderings else ("ORDER", "BY")))
            expr = self.expression(node)
            orderings.append(Ordering(expr, not self.cursor.accept("ASC") and self.cursor.accept("DESC")))
        return orderings


def _is_lone_star(args: list[Expr]) -> bool:
    return len(args) == 1 and isinstance(args[0], Star) and not args[0].qualifier
