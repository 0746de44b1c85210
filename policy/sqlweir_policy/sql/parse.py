"""Text to a tree.

sqlglot parses the statement's skeleton. That its parse succeeded proves little: it accepts other dialects, and drops
or rewrites what it does not model. So its tree is only accepted if, read in order, it accounts for every lexeme
exactly as MySQL's grammar would. That reading builds our own tree, which can hold nothing but known constructs.
"""

from functools import lru_cache

from msgspec import Struct
from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql import keywords
from sqlweir_policy.sql.advice import NOT_READ_ONLY, WRITES, misplaced
from sqlweir_policy.sql.cursor import Cursor
from sqlweir_policy.sql.parse_source import SourceReader
from sqlweir_policy.sql.scan import Kind, Lexeme, syntax_error
from sqlweir_policy.sql.skeleton import skeleton
from sqlweir_policy.sql.transcoding import check_strings
from sqlweir_policy.sql.tree import Block, Compound, Cte, Expr, Limit, Literal, Output, Query, Star
from sqlweir_policy.sql.walks import conjuncts

MAX_DEPTH = 48
_MOST_REMEMBERED_TOKENS = 100
_DIALECT = Dialect()
_CASE = TokenType.CASE
_QUERY_STARTS = ("SELECT", "WITH", "TABLE", "VALUES", "(")


class Parsed(Struct):
    query: Query
    placeholders: int


def parse_query(text: str, lexemes: list[Lexeme], settings: Settings, max_depth: int = MAX_DEPTH) -> Parsed:
    cursor = Cursor(text, lexemes)
    if cursor.key in WRITES:
        raise Refusal(Reason.NOT_READ_ONLY, NOT_READ_ONLY)
    if cursor.current.kind is Kind.END:
        raise Refusal(Reason.SYNTAX, "The statement is empty. Send a SELECT.")
    if cursor.key not in _QUERY_STARTS:
        raise misplaced(cursor)
    check_strings(text, lexemes, settings)
    node = _sqlglot_tree(cursor, max_depth)
    reader = _QueryReader(cursor, settings)
    query = reader.query(node)
    cursor.expect_end()
    return Parsed(query, reader.placeholders)


def parse_condition(text: str, lexemes: list[Lexeme]) -> Expr:
    cursor = Cursor(text, lexemes)
    node = _sqlglot_tree(cursor, MAX_DEPTH)
    condition = _QueryReader(cursor, Settings()).expression(node)
    cursor.expect_end()
    return condition


def _sqlglot_tree(cursor: Cursor, max_depth: int) -> exp.Expr | None:
    tokens, places = skeleton(cursor, max_depth)
    try:
        node = remembered_structure(tokens) if len(tokens) <= _MOST_REMEMBERED_TOKENS else _structure(tokens)
    except ParseError as error:
        cursor.move_to(places[error.errors[0]["line"] - 1] if error.errors else 0)
        raise misplaced(cursor) from None
    cursor.move_to(0)
    return node


def _structure(kinds: tuple[TokenType, ...]) -> exp.Expr | None:
    """Each token has a line of its own. CASE is the one that sqlglot knows by its text."""
    tokens = [Token(kind, "CASE" if kind is _CASE else "_", line) for line, kind in enumerate(kinds, 1)]
    (node,) = Parser(dialect=_DIALECT).parse(tokens, "")
    return node


# A skeleton holds no name or constant, so most wrappers share one, as do many statements with their final SQL.
# The trees are shared too, and must never be changed.
remembered_structure = lru_cache(maxsize=128)(_structure)


class _QueryReader(SourceReader):
    def subquery(self, node: exp.Expr) -> Query:
        return self._in_parentheses(node.this if isinstance(node, exp.Subquery) else None)

    def _in_parentheses(self, node: exp.Expr | None, *, with_ctes: bool = True) -> Query:
        self.cursor.expect("(")
        query = self.query(node, with_ctes=with_ctes)
        self.cursor.expect(")")
        return query

    def query(self, node: exp.Expr | None, *, with_ctes: bool = True) -> Query:
        if node is None:
            raise misplaced(self.cursor)
        ctes = self._ctes(node.args["with_"]) if with_ctes and node.args.get("with_") else []
        parenthesised = self.cursor.key == "("
        if ctes and parenthesised and not isinstance(_leftmost(node), exp.Subquery):  # sqlglot drops these parentheses
            query: Query = Compound([self._in_parentheses(node, with_ctes=False)], [], ctes)
            query.limit = self._limit() if self.cursor.accept("LIMIT") else None
            return query
        query = self._compound(node) if isinstance(node, exp.Union) else self._operand(node)
        order = node.args.get("order")
        if parenthesised and not isinstance(node, exp.Union) and (ctes or order or self.cursor.key == "LIMIT"):
            query = Compound([query], [])
        query.ctes = ctes or query.ctes
        if order:
            query.order = self.orderings([ordered.this for ordered in order.expressions])
        if self.cursor.accept("LIMIT"):
            query.limit = self._limit()
        return query

    def _ctes(self, node: exp.Expr) -> list[Cte]:
        cursor, ctes = self.cursor, list[Cte]()
        cursor.expect("WITH")
        recursive = cursor.accept("RECURSIVE")
        for cte in node.expressions:
            if ctes:
                cursor.expect(",")
            name = cursor.short_name()
            columns = cursor.listed(cursor.name) if cursor.key == "(" else None
            cursor.expect("AS")
            ctes.append(Cte(name, columns, self._in_parentheses(cte.this), recursive))
        return ctes

    def _compound(self, node: exp.Expr) -> Compound:
        nodes = []
        while isinstance(node, exp.Union):
            nodes.append(node.expression)
            node = node.this
        compound = Compound([self._operand(node)], [])
        for operand in reversed(nodes):
            operator = self.cursor.one_of(keywords.SET_OPERATORS)
            keeps_duplicates = not self.cursor.accept("DISTINCT") and self.cursor.accept("ALL")
            compound.operators.append(f"{operator} ALL" if keeps_duplicates else operator)
            compound.operands.append(self._operand(operand))
        return compound

    def _operand(self, node: exp.Expr) -> Query:
        if isinstance(node, exp.Subquery):
            return self.subquery(node)
        if not isinstance(node, exp.Select):
            raise misplaced(self.cursor)
        if self.cursor.accept("TABLE"):
            return Block([Output(Star(()))], self.table())
        return self._values(node) if self.cursor.accept("VALUES") else self._block(node)

    def _values(self, node: exp.Select) -> Query:
        rows: list[Query] = []
        for item in node.expressions:
            self.cursor.expect(*((",", "ROW") if rows else ("ROW",)))
            values = self.listed(item.expressions)
            rows.append(Block([Output(value, f"column_{index}") for index, value in enumerate(values)]))
        return Compound(rows, ["UNION ALL"] * (len(rows) - 1))

    def _block(self, node: exp.Select) -> Block:
        cursor, clauses, block = self.cursor, node.args, Block([])
        cursor.expect("SELECT")
        while cursor.key in keywords.SELECT_OPTIONS or cursor.key in ("DISTINCT", "DISTINCTROW"):
            block.distinct |= cursor.take().key.startswith("DISTINCT")
        for item in node.expressions:
            if block.outputs:
                cursor.expect(",")
            block.outputs.append(self._output(item))
        if source := clauses.get("from_"):
            cursor.expect("FROM")
            block.source = None if cursor.accept("DUAL") else self.source(source.this, clauses.get("joins") or [])
        if where := clauses.get("where"):
            cursor.expect("WHERE")
            block.where = conjuncts(self.expression(where.this))
        if group := clauses.get("group"):
            self._group(block, group.expressions)
        if having := clauses.get("having"):
            cursor.expect("HAVING")
            block.having = self.expression(having.this)
        for index, window in enumerate(clauses.get("windows") or ()):
            cursor.expect("," if index else "WINDOW")
            name = cursor.name().lower()
            if name in block.windows:
                raise Refusal(Reason.SYNTAX, f"The window {name} is defined twice. Rename one.")
            cursor.expect("AS")
            block.windows[name] = self.window(window)
        return block

    def _output(self, node: exp.Expr) -> Output:
        cursor, start = self.cursor, self.cursor.current.start
        expr = self.expression(node)
        if cursor.key in ("MEMBER", "SOUNDS"):  # MySQL takes them for the start of an operator
            raise syntax_error(cursor.text, cursor.current.start, "Put AS before this alias.")
        if cursor.accept("AS") or cursor.current.kind is Kind.STRING or cursor.at_name():
            return Output(expr, cursor.name_or_text())
        return Output(expr, None, start, cursor.ahead(-1).end)

    def _group(self, block: Block, nodes: list[exp.Expr]) -> None:
        cursor = self.cursor
        cursor.expect("GROUP", "BY")
        if cursor.key == "ROLLUP" and len(nodes) == 1 and isinstance(nodes[0], exp.Anonymous):
            cursor.skip()
            block.group, block.rollup = self.listed(nodes[0].expressions), True
            return
        for node in nodes:
            if block.group:
                cursor.expect(",")
            block.group.append(self.expression(node))
        if cursor.key == "WITH":
            cursor.expect("WITH", "ROLLUP")
            block.rollup = True

    def _limit(self) -> Limit:
        first = self._count()
        if self.cursor.accept(","):
            return Limit(self._count(), first)
        return Limit(first, self._count() if self.cursor.accept("OFFSET") else None)

    def _count(self) -> Literal:
        count = self.constant() if self.cursor.current.kind in (Kind.INTEGER, Kind.PLACEHOLDER) else None
        if not isinstance(count, Literal):
            raise Refusal(Reason.SYNTAX, "LIMIT and OFFSET take whole numbers, as in LIMIT 10 OFFSET 20.")
        return count


def _leftmost(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Union):
        node = node.this
    return node
