"""The statement, in the only constructs that sqlweir knows.

Parsing builds it with `Name`s. Binding replaces each by a reference, resolves each relation and gives every
expression a type. The guards then edit it, and the emitter writes it out.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum, auto

from msgspec import Struct

from sqlweir_policy.catalog.view import VisibleColumn, VisibleTable
from sqlweir_policy.sql import types
from sqlweir_policy.sql.sources import VirtualTable
from sqlweir_policy.sql.types import SqlType
from sqlweir_policy.values import Value

# MySQL neither merges a table that has a LIMIT, nor moves conditions into it. This one drops nothing.
EVERY_ROW = "18446744073709551615"


class Expr(Struct, kw_only=True, eq=False):
    type: SqlType = types.OTHER
    fails: bool = False  # evaluating it can raise an error or a warning


class Name(Expr):
    parts: tuple[str, ...]


class Star(Expr):
    qualifier: tuple[str, ...]


class Variable(Expr):
    """`@@name`"""

    name: str


class RuleParameter(Expr):
    """`:name`, in a row rule."""

    name: str


class Literal(Expr):
    """A constant, or a placeholder's value.

    A remembered review is reused for other constants of the same type. So a pass that decides by the value itself
    must get it from `reveal`, which ties the review to that value.
    """

    sql: str
    _value: Value
    start: int | None = None  # where it stands in the caller's text, if it is one plain lexeme
    parameter: int | None = None  # its place among the caller's placeholders
    untyped: bool = False  # a placeholder of a statement that is only being prepared
    revealed: bool = False

    def assign(self, value: Value, value_type: SqlType) -> None:
        """Gives a placeholder its value, without tying the review to it."""
        self._value, self.type = value, value_type

    def reveal(self) -> Value:
        self.revealed = True
        return self._value


class Ordering(Struct, eq=False):
    expr: Expr
    descending: bool = False


class Window(Struct, eq=False):
    base: str | None
    partition: list[Expr] = []
    order: list[Ordering] = []
    frame: str = ""
    frame_bounds: list[Expr] = []  # one for each `{}` of the frame


class Call(Expr):
    """An operator or a function.

    `form` holds the constant text around the arguments, unless it is `NAME(a, b)`: `a + b` has `("(", " + ", ")")`.
    Some names are not SQL's own: NEGATE is a leading minus, DURATION is `INTERVAL 1 DAY`, "CASE OF" is a CASE with a
    subject, and QUANTIFIED is IN, ANY or ALL over a subquery.
    """

    name: str
    args: list[Expr]
    form: tuple[str, ...] | None = None
    detail: str = ""  # the unit, cast type, collation or QUANTIFIED's operator that the form holds
    distinct: bool = False
    order: Sequence[Ordering] = ()
    window: Window | None = None
    aggregate: bool = False  # an aggregate function without OVER
    total: bool = False  # only its operands can fail

    def become(self, other: Call) -> None:
        """Turns into another call wherever the tree holds this one. Its type and `fails` stay."""
        self.name, self.args, self.form, self.detail = other.name, other.args, other.form, other.detail
        self.distinct, self.aggregate = other.distinct, other.aggregate


class Subquery(Expr):
    query: Query


class ColumnRef(Expr):
    relation: Relation
    field: Field


class OutputRef(Expr):
    """A select item, named by its alias or its position."""

    output: Output


class Output(Struct, eq=False):
    """A select item."""

    expr: Expr
    label: str | None = None  # the alias; binding gives every output its label
    start: int = 0  # in the caller's text, which labels an item without an alias
    end: int = 0
    alias: str = ""  # generated


class Field(Struct, eq=False):
    """A column of one relation."""

    name: str
    sql: str  # its name in the final statement
    type: SqlType
    fails: bool = False
    column: VisibleColumn | None = None  # of a base table
    outputs: Sequence[Output] = ()  # of a derived table: one for each branch
    not_null: bool = False  # of a virtual table
    used: bool = False
    origins: list[tuple[str, str]] | None = None  # kept by `edges.origins`


class JsonColumn(Struct, eq=False):
    name: str
    type: SqlType
    definition: str


class JsonTable(Struct, eq=False):
    document: Expr
    path: str
    layout: list[JsonColumn | str]  # its columns, between the constant text of NESTED clauses


class Cte(Struct, eq=False):
    name: str
    columns: list[str] | None
    query: Query
    may_recurse: bool  # it stands in WITH RECURSIVE
    alias: str = ""  # generated once it is used
    recursive: bool = False  # it does read itself


class Relation(Struct, eq=False):
    """One item of a FROM clause. Binding turns a dotted name into what it names."""

    source: tuple[str, ...] | VisibleTable | VirtualTable | Cte | Block | Compound | JsonTable
    name: str = ""  # the caller's alias, else the table's name
    columns: list[str] | None = None  # as in `AS d (a, b)`
    lateral: bool = False
    database: str = ""
    alias: str = ""  # generated
    fields: dict[str, Field] = {}  # by folded name; a base table's are added as they are used
    nullable: bool = False  # an outer join may extend it with NULLs
    avoided: Sequence[str] = ()  # indexes by which MySQL would read a hidden column
    # Set by the guards.
    flag: Field | None = None  # true on the rows that the caller may see
    is_stage: bool = False  # it computes a join's key
    guards_itself: bool = False  # a LATERAL table that tests the flags of the rows that it reads
    sealed: bool = False  # its visible rows are stored before anything else reads them
    filters: list[Expr] = []  # repeated inside the seal, so that they keep their indexes
    first_by: Ordering | None = None  # the seal keeps only the first row in this order

    @property
    def query(self) -> Query | None:
        source = self.source.query if isinstance(self.source, Cte) else self.source
        return source if isinstance(source, Query) else None

    @property
    def recursive(self) -> bool:
        return isinstance(self.source, Cte) and self.source.recursive

    @property
    def table(self) -> VisibleTable | None:
        source = self.source
        return source if type(source) is VisibleTable else None


class JoinKind(IntEnum):
    INNER = auto()
    LEFT = auto()
    RIGHT = auto()


class Join(Struct, eq=False):
    kind: JoinKind
    left: Source
    right: Source
    on: list[Expr] = []  # conjuncts
    using: list[str] | None = None
    natural: bool = False


Source = Relation | Join


class Limit(Struct, eq=False):
    count: Literal
    offset: Literal | None = None


class Block(Struct, eq=False):
    """One SELECT, with all its clauses."""

    outputs: list[Output]
    source: Source | None = None
    distinct: bool = False
    where: list[Expr] = []  # conjuncts
    group: list[Expr] = []
    rollup: bool = False
    having: Expr | None = None
    windows: dict[str, Window] = {}
    ctes: list[Cte] = []
    order: list[Ordering] = []
    limit: Limit | None = None
    # Set by binding.
    relations: list[Relation] = []
    aggregates: list[Call] = []
    windowed: bool = False
    outer_references: list[ColumnRef] = []  # made by it or beneath it, to blocks above it
    sort_fails: bool = False  # its rows may be too wide, or are sorted from outside its parentheses by a failing key
    fails: bool = False
    # Set by the guards.
    hints: list[str] = []  # for the optimizer
    flags: list[Output] = []  # further select items, for the guards of the block that reads this one

    @property
    def grouped(self) -> bool:
        return bool(self.group or self.aggregates)


class Compound(Struct, eq=False):
    """A chain of set operations, or one query in parentheses."""

    operands: list[Query]
    operators: list[str]
    ctes: list[Cte] = []
    order: list[Ordering] = []
    limit: Limit | None = None


Query = Block | Compound


def infix(operator: str, *operands: Expr) -> Call:
    return Call(operator, list(operands), ("(", *[f" {operator} "] * (len(operands) - 1), ")"))


def prefix(name: str, operand: Expr) -> Call:
    return Call(name, [operand], ("(- " if name == "NEGATE" else f"({name} ", ")"))


def postfix(name: str, operand: Expr) -> Call:
    return Call(name, [operand], ("(", f" {name})"))


def case_when(condition: Expr, value: Expr) -> Call:
    return Call("CASE", [condition, value], ("(CASE WHEN ", " THEN ", " END)"), type=value.type, fails=value.fails)


def coalesced(value: Expr) -> Call:
    """The same value, which MySQL no longer sees as a column."""
    return Call("COALESCE", [value], type=value.type, fails=value.fails, total=True)


def in_list(name: str, value: Expr, items: Sequence[Expr]) -> Call:
    """`name` is IN or NOT IN."""
    return Call(name, [value, *items], ("(", f" {name} (", *[", "] * (len(items) - 1), "))"))


def quantified(operator: str, value: Expr, subquery: Subquery) -> Call:
    """`operator` is IN, NOT IN, or a comparison with its ANY or ALL."""
    return Call("QUANTIFIED", [value, subquery], ("(", f" {operator} ", ")"), operator)


def every_row() -> Limit:
    return Limit(Literal(EVERY_ROW, None))
