"""Lexemes to the tokens that sqlglot is given.

sqlglot reads many dialects at once: it takes names for keywords, rewrites the functions that it knows, and on some
small inputs backtracks for minutes. So it is shown only the statement's structure. Every name, constant and
function is opaque, every join is of one kind, and fixed phrases (a cast's type, a window's frame) are left out.
`parse.py` then reads the resulting tree back against the lexemes, and takes the details from them.

    SELECT CAST(o.total AS CHAR) t FROM orders o LEFT JOIN items USING (id) WHERE o.id IS NULL
    SELECT f(0)                    FROM x        CROSS JOIN x               WHERE 0 = 0
"""

from collections.abc import Callable
from types import SimpleNamespace

from msgspec import Struct
from sqlglot.tokenizer_core import TokenType

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.sql import keywords
from sqlweir_policy.sql.advice import FUNCTION_SPELLINGS, misplaced
from sqlweir_policy.sql.cursor import Cursor
from sqlweir_policy.sql.functions import SIGNATURES, signature
from sqlweir_policy.sql.scan import Kind

T = SimpleNamespace(**TokenType.__members__)  # an Enum's own members are slow to read

# Tokens that stand between two operands. MySQL ranks all comparisons alike, so sqlglot sees one.
_INFIX = {
    **dict.fromkeys((*keywords.COMPARISONS, "!="), T.EQ), **dict.fromkeys(("LIKE", "REGEXP", "RLIKE"), T.LIKE),
    **dict.fromkeys(("*", "/", "%", "DIV", "MOD", "^"), T.STAR), **dict.fromkeys(("|", "&", "<<", ">>"), T.PIPE),
    **dict.fromkeys(("AND", "&&"), T.AND), **dict.fromkeys(("OR", "||", "XOR"), T.OR), "+": T.PLUS, "-": T.PLUS,
    "BETWEEN": T.BETWEEN, "WHEN": T.WHEN, "THEN": T.THEN, "ELSE": T.ELSE,
}  # fmt: skip
_CLAUSES = {
    "FROM": T.FROM, "WHERE": T.WHERE, "GROUP": T.GROUP_BY, "HAVING": T.HAVING, "WINDOW": T.WINDOW,
    "ORDER": T.ORDER_BY, "PARTITION": T.PARTITION_BY,
}  # fmt: skip
# In these functions, a word stands for a comma.
_SEPARATORS = {
    "SUBSTRING": ("FROM", "FOR"), "SUBSTR": ("FROM", "FOR"), "TRIM": ("FROM",), "POSITION": ("IN",),
    "GROUP_CONCAT": ("ORDER",),
}  # fmt: skip
# In these, a word opens a fixed phrase that runs to the closing parenthesis.
_TAILS = {
    "CAST": ("AS", "AT"), "CONVERT": (",", "USING"), "CHAR": ("USING",), "GROUP_CONCAT": ("SEPARATOR",),
    "JSON_VALUE": (",",), "JSON_TABLE": (",",), "OVER": ("ROWS", "RANGE"),
}  # fmt: skip
# And these open with a word and its separator.
_LEADING_UNIT = ("EXTRACT", "TIMESTAMPADD", "TIMESTAMPDIFF", "GET_FORMAT")
_LEADING_WORDS = ("DISTINCT", "ALL", "LEADING", "TRAILING", "BOTH")
_STRINGS = (Kind.STRING, Kind.NATIONAL_STRING)
_NAMES = (Kind.WORD, Kind.NAME)
_PREFIXES = frozenset({"-", "+", "~", "!", "BINARY", "NOT", "EXISTS"})
_NAMING_CLAUSES = ("FROM", "TABLE", "WITH", "WINDOW")
_MAX_PREFIX_OPERATORS = 16


class _Level(Struct):
    """What is open inside one pair of parentheses, CASE or INTERVAL."""

    opener: str  # "(", "CASE", "INTERVAL", "OVER", a function's name or "?"; "" for the statement itself
    separators: tuple[str, ...] = ()
    tails: tuple[str, ...] = ()
    clause: str = ""  # the word that began the present one
    join_open: bool = False  # the last JOIN has no ON or USING yet
    in_condition: bool = False  # of a join


def skeleton(cursor: Cursor, max_depth: int) -> tuple[tuple[TokenType, ...], list[int]]:
    """The tokens, and the index of each one's lexeme."""
    return _Skeleton(cursor, max_depth).build()


class _Skeleton:
    def __init__(self, cursor: Cursor, max_depth: int) -> None:
        self.cursor = cursor
        self.max_depth = max_depth
        self.tokens: list[TokenType] = []
        self.places: list[int] = []
        self.levels = [_Level("")]
        self.prefix_operators = 0

    def build(self) -> tuple[tuple[TokenType, ...], list[int]]:
        after_operand, cursor, end = False, self.cursor, Kind.END
        while cursor.current.kind is not end:
            after_operand = self._after_operand() if after_operand else self._before_operand()
        if not after_operand or len(self.levels) > 1:
            raise misplaced(self.cursor)
        return tuple(self.tokens), self.places

    def _add(self, token: TokenType, skip: int = 1) -> None:
        self.tokens.append(token)
        self.places.append(self.cursor.position)
        self.cursor.skip(skip)

    def _add_all(self, *tokens: TokenType, skip: int = 1) -> None:
        self.tokens += tokens
        self.places += [self.cursor.position] * len(tokens)
        self.cursor.skip(skip)

    def _open(self, opener: str) -> None:
        if len(self.levels) > self.max_depth:
            raise Refusal(Reason.LIMIT, f"The statement nests over {self.max_depth} levels deep. Flatten it with CTEs.")
        self.levels.append(_Level(opener, _SEPARATORS.get(opener, ()), _TAILS.get(opener, ())))

    # Each step below takes some lexemes, and says whether an operand has just ended.

    def _before_operand(self) -> bool:
        cursor, lexeme = self.cursor, self.cursor.current
        if lexeme.key in _PREFIXES:
            return self._prefix_operator()
        self.prefix_operators = 0
        if step := _BEFORE_OPERAND.get(lexeme.key):
            return step(self)
        if lexeme.kind in _NAMES and cursor.ahead(1).key == "(":
            return self._call()
        if cursor.at_literal():
            self._add(T.NUMBER, skip=0)
            cursor.skip_literal()
            return True
        if cursor.at_name() or lexeme.key in keywords.NILADIC or lexeme.key == "DUAL":
            return self._name()
        raise misplaced(cursor)

    def _name(self) -> bool:
        """Only where a table, a CTE or a window is named does it matter to the structure that this is a name."""
        cursor, clause = self.cursor, self.levels[-1].clause
        self._add(T.IDENTIFIER if clause in _NAMING_CLAUSES and not self.levels[-1].in_condition else T.NUMBER)
        while cursor.key == ".":
            cursor.skip(2)
        if cursor.key == "(":
            raise Refusal(Reason.FUNCTION, "Stored functions are not allowed. Use MySQL's built-in ones.")
        return True

    def _prefix_operator(self) -> bool:
        self.prefix_operators += 1
        after_operator = bool(self.tokens) and self.tokens[-1] in (T.EQ, T.LIKE, T.PLUS, T.STAR, T.PIPE, T.DASH)
        if self.prefix_operators > _MAX_PREFIX_OPERATORS or (self.cursor.key == "NOT" and after_operator):
            raise misplaced(self.cursor)
        self._add(T.NOT if self.cursor.key == "NOT" else T.DASH)
        return False

    def _call(self) -> bool:
        cursor, name = self.cursor, self.cursor.key
        if name == "LATERAL" or (name in ("ANY", "SOME", "ALL") and self._last_is(T.EQ)):
            cursor.skip()
            return False
        if name in keywords.RESERVED and name not in SIGNATURES and name not in ("JSON_TABLE", "MATCH"):
            raise misplaced(cursor)
        if name in FUNCTION_SPELLINGS and name not in ("ROLLUP", "MATCH") and self.levels[-1].clause != "WITH":
            signature(name)  # its arguments may be in another dialect too, so refuse it before they are read
        self._add_all(T.VAR, T.L_PAREN, skip=2)
        self._open(name or "?")
        if name in _LEADING_UNIT:
            cursor.skip(2)
        elif cursor.key in _LEADING_WORDS:
            cursor.skip(2 if cursor.ahead(1).key == "FROM" else 1)
        return cursor.key == ")"

    def _last_is(self, token_type: TokenType) -> bool:
        return bool(self.tokens) and self.tokens[-1] is token_type

    def _parenthesis(self) -> bool:
        level = self.levels[-1]
        if level.clause == "WINDOW" and self._last_is(T.ALIAS):
            return self._window()
        if level.clause == "WITH" and self._last_is(T.R_PAREN):
            level.clause = ""
        in_from = level.clause == "FROM" and not level.in_condition
        self._add(T.L_PAREN)
        self._open("(")
        self.levels[-1].clause = "FROM" if in_from else ""
        return False

    def _query_start(self) -> bool:
        cursor, key = self.cursor, self.cursor.key
        follows_ctes = self.levels[-1].clause == "WITH" and self._last_is(T.R_PAREN)
        starts = not self.tokens or self._last_is(T.L_PAREN) or (self._last_is(T.UNION) and key != "WITH")
        if not (follows_ctes and key != "WITH") and not (starts and self.levels[-1].opener in ("", "(")):
            raise misplaced(cursor)
        self.levels[-1].clause, self.levels[-1].in_condition = key, False
        if key == "WITH":
            self._add(T.WITH, skip=2 if cursor.ahead(1).key == "RECURSIVE" else 1)
            return False
        self._add_all(*((T.SELECT, T.STAR, T.FROM) if key == "TABLE" else (T.SELECT,)))
        while key == "SELECT" and (cursor.key in keywords.SELECT_OPTIONS or cursor.key in ("DISTINCT", "DISTINCTROW")):
            cursor.skip()
        return False

    def _star(self) -> bool:
        self._add(T.NUMBER)
        return True

    def _case(self) -> bool:
        self._add(T.CASE)
        self._open("CASE")
        if self.cursor.key == "WHEN":
            self._add(T.WHEN)
        return False

    def _interval(self) -> bool:
        if self.cursor.at_interval_function():
            self._add_all(T.VAR, T.L_PAREN, skip=2)
            self._open("?")
        else:
            self._add_all(T.VAR, T.L_PAREN)
            self._open("INTERVAL")
        return False

    def _after_operand(self) -> bool:
        cursor, level = self.cursor, self.levels[-1]
        key = cursor.key
        if key in level.tails:
            cursor.skip_to_closing_parenthesis()
            return True
        if key in level.separators:
            self._add(T.COMMA, skip=2 if key == "ORDER" else 1)
        elif token_type := _INFIX.get(key):
            self._add(token_type)
        elif key in _CLAUSES:
            level.clause, level.in_condition = key, False
            self._add(_CLAUSES[key], skip=2 if cursor.ahead(1).key == "BY" else 1)
        elif (key == "END" and level.opener == "CASE") or (key in keywords.UNITS and level.opener == "INTERVAL"):
            self._add(T.END if key == "END" else T.R_PAREN)
            self.levels.pop()
            return True
        else:
            return _AFTER_OPERAND.get(key, _Skeleton._alias)(self)
        return False

    def _alias(self) -> bool:
        cursor = self.cursor
        is_name = cursor.at_name() or cursor.current.kind is Kind.STRING
        if not is_name or self.levels[-1].clause not in ("SELECT", "FROM"):
            raise misplaced(cursor)
        if self.levels[-1].clause == "FROM" and self._last_is(T.R_PAREN):  # it tells a derived table from nested joins
            self._add(T.IDENTIFIER)
        else:
            cursor.skip()
        if cursor.key == "(":  # the column list of a derived table
            cursor.skip_parentheses()
        return True

    def _as(self) -> bool:
        if self.levels[-1].clause in ("WITH", "WINDOW"):
            self._add(T.ALIAS)
            return False
        self.cursor.skip()
        return self._alias()

    def _comma(self) -> bool:
        self._add_all(*((T.CROSS, T.JOIN) if self.levels[-1].clause == "FROM" else (T.COMMA,)))
        self.levels[-1].join_open = self.levels[-1].in_condition = False
        return False

    def _close(self) -> bool:
        if len(self.levels) == 1 or self.levels[-1].opener in ("CASE", "INTERVAL"):
            raise misplaced(self.cursor)
        self.levels.pop()
        self._add(T.R_PAREN)
        return self.levels[-1].clause != "WITH" or self.cursor.key in (",", "AS")

    def _join(self) -> bool:
        self._add_all(T.CROSS, T.JOIN, skip=0)
        while self.cursor.key in keywords.JOIN_WORDS:
            self.cursor.skip()
        self.levels[-1].join_open, self.levels[-1].in_condition = True, False
        return False

    def _join_condition(self) -> bool:
        """USING is left out. A second ON in a row closes an earlier join; sqlglot gets a blank table to hang it on."""
        level, is_on = self.levels[-1], self.cursor.key == "ON"
        if level.clause != "FROM":
            raise misplaced(self.cursor)
        if not level.join_open:
            self._add_all(T.CROSS, T.JOIN, T.IDENTIFIER, skip=0)
        level.join_open, level.in_condition = False, is_on
        if is_on:
            self._add(T.ON)
            return False
        self.cursor.skip()
        self.cursor.skip_parentheses()
        return True

    def _set_operator(self) -> bool:
        self.levels[-1].clause = ""
        self._add(T.UNION, skip=2 if self.cursor.ahead(1).key in ("ALL", "DISTINCT") else 1)
        return False

    def _not(self) -> bool:
        if self.cursor.ahead(1).key not in ("IN", "BETWEEN", "LIKE", "REGEXP", "RLIKE"):
            raise misplaced(self.cursor)
        return self._leave_out(1)

    def _in(self) -> bool:
        if self.cursor.ahead(1).key != "(":
            raise misplaced(self.cursor)
        self._add(T.IN)
        return False

    def _is(self) -> bool:
        length = 3 if self.cursor.ahead(1).key == "NOT" else 2
        if self.cursor.ahead(length - 1).key not in ("NULL", "TRUE", "FALSE", "UNKNOWN"):
            raise misplaced(self.cursor)
        self._add_all(T.EQ, T.NUMBER, skip=length)
        return True

    def _worded_predicate(self) -> bool:
        key, following = self.cursor.key, self.cursor.ahead(1).key
        if (key, following) not in (("SOUNDS", "LIKE"), ("MEMBER", "OF"), ("MEMBER", "(")):
            return self._alias()
        self._add(T.LIKE, skip=1 if following == "(" else 2)
        return False

    def _escape(self) -> bool:
        return self._leave_out(2) if self.cursor.ahead(1).kind in _STRINGS else self._alias()

    def _limit(self) -> bool:
        self.levels[-1].clause = "LIMIT"
        return self._leave_out(4 if self.cursor.ahead(2).key in (",", "OFFSET") else 2)

    def _over(self) -> bool:
        if self.cursor.ahead(1).key != "(":
            return self._leave_out(2)
        self._add(T.OVER)
        return self._window()

    def _window(self) -> bool:
        self._add(T.L_PAREN)
        self._open("OVER")
        return self._leave_out(1 if self.cursor.at_name() else 0)

    def _respect_nulls(self) -> bool:
        return self._leave_out(2) if self.cursor.ahead(1).key == "NULLS" else self._alias()

    def _leave_out(self, count: int) -> bool:
        self.cursor.skip(count)
        return True


_Step = Callable[[_Skeleton], bool]
_BEFORE_OPERAND: dict[str, _Step] = {
    **dict.fromkeys(("SELECT", "WITH", "TABLE", "VALUES"), _Skeleton._query_start),
    "(": _Skeleton._parenthesis, "*": _Skeleton._star, "CASE": _Skeleton._case, "INTERVAL": _Skeleton._interval,
}  # fmt: skip
_AFTER_OPERAND: dict[str, _Step] = {
    **dict.fromkeys(keywords.JOIN_WORDS, _Skeleton._join),
    **dict.fromkeys(keywords.SET_OPERATORS, _Skeleton._set_operator),
    **dict.fromkeys(("ON", "USING"), _Skeleton._join_condition),
    **dict.fromkeys(("SOUNDS", "MEMBER"), _Skeleton._worded_predicate),
    **dict.fromkeys(("ASC", "DESC"), lambda self: self._leave_out(1)),
    **dict.fromkeys(("COLLATE", "->", "->>", "WITH"), lambda self: self._leave_out(2)),
    "AS": _Skeleton._as, ",": _Skeleton._comma, ")": _Skeleton._close, "NOT": _Skeleton._not, "IN": _Skeleton._in,
    "IS": _Skeleton._is, "ESCAPE": _Skeleton._escape, "LIMIT": _Skeleton._limit, "OVER": _Skeleton._over,
    "RESPECT": _Skeleton._respect_nulls,
}  # fmt: skip
