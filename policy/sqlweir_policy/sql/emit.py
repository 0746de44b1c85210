"""The only place where the caller's statement becomes text.

Every byte is a constant of this package, a name from the catalog, a generated name or a re-encoded literal. Every
operator has its own parentheses and every column its table, so MySQL has nothing left to decide.
"""

from collections.abc import Callable, Sequence

from sqlweir_policy.catalog.model import ByParent, ByReferrers
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.view import VisibleTable
from sqlweir_policy.sql.inline import Inlay, inline
from sqlweir_policy.sql.keywords import INFIX
from sqlweir_policy.sql.scope import FLAG, Scoper
from sqlweir_policy.sql.tree import (
    EVERY_ROW,
    Block,
    Call,
    ColumnRef,
    Compound,
    Cte,
    Expr,
    Join,
    JsonColumn,
    JsonTable,
    Literal,
    Ordering,
    Output,
    OutputRef,
    Query,
    Relation,
    Source,
    Subquery,
    Window,
)

# The caller's literals and the rows of virtual tables are left as gaps, which `templates.py` fills. A gap is a number
# between two of these marks: n for `slots[n]`, and ~n for `inlays[n]`. No other NUL is ever emitted.
SLOT_MARK = "\0"


class Emitter:
    def __init__(self, scoper: Scoper) -> None:
        self.scoper = scoper
        self.slots: list[Literal] = []
        self.wrappers: list[str] = []
        self.lone_scope: str | None = None  # the table and its tests, if the statement has no wrapper
        self.inlays: list[Inlay] = []
        self._blocks: list[Block] = []

    def statement(self, query: Query, lone: Relation | None) -> str:
        if lone:
            self.lone_scope = self.scoper.without_wrapper(lone, self.expression)
        return self.query(query)

    def query(self, query: Query) -> str:
        sql = self._block(query) if isinstance(query, Block) else self._compound(query)
        if query.ctes:
            recursive = "RECURSIVE " if any(cte.recursive for cte in query.ctes) else ""
            definitions = ", ".join(f"{cte.alias} AS ({self.query(cte.query)})" for cte in query.ctes)
            sql = f"WITH {recursive}{definitions} {sql}"
        if query.limit:
            sql += f" LIMIT {query.limit.count.sql}" + (
                f" OFFSET {query.limit.offset.sql}" if query.limit.offset else ""
            )
        return sql

    def _compound(self, compound: Compound) -> str:
        parts = []
        for operator, operand in zip(["", *compound.operators], compound.operands, strict=True):
            plain = (
                compound.operators
                and isinstance(operand, Block)
                and not (operand.ctes or operand.order or operand.limit)
            )
            parts += [operator, self.query(operand) if plain else f"({self.query(operand)})"]
        return " ".join(parts[1:]) + self._order(compound.order)

    def _block(self, block: Block) -> str:
        self._blocks.append(block)
        hints = block.hints + [
            f"MERGE({relation.alias})" for relation in block.relations if _has_subquery_flag(relation)
        ]
        sql = "SELECT " + (f"/*+ {' '.join(hints)} */ " if hints else "") + ("DISTINCT " if block.distinct else "")
        sql += self._outputs(block.outputs + block.flags)
        if block.source:
            sql += f" FROM {self.lone_scope or self._source(block.source)}"
        if block.where:
            sql += f" {'AND' if self.lone_scope else 'WHERE'} {self._conjunction(block.where)}"
        if block.group:
            sql += f" GROUP BY {', '.join(map(self._item, block.group))}" + (" WITH ROLLUP" if block.rollup else "")
        if block.having:
            sql += f" HAVING {self._bare(block.having)}"
        if block.windows:
            sql += " WINDOW " + ", ".join(
                f"{self._window_name(n)} AS {self._window(w)}" for n, w in block.windows.items()
            )
        sql += self._order(block.order)
        self._blocks.pop()
        return sql

    def _outputs(self, outputs: list[Output]) -> str:
        return ", ".join([f"{self._bare(output.expr)} AS {output.alias}" for output in outputs])

    def _conjunction(self, conjuncts: list[Expr]) -> str:
        looser = ("OR", "XOR")
        parts = [
            self.expression(each) if isinstance(each, Call) and each.name in looser else self._bare(each)
            for each in conjuncts
        ]
        return " AND ".join(parts) or "TRUE"

    def _bare(self, expr: Expr) -> str:
        """Where no operator stands beside it, an expression needs no parentheses of its own."""
        sql = self.expression(expr)
        return sql[1:-1] if isinstance(expr, Call) and expr.form and expr.form[0][0] == "(" else sql

    def _order(self, orderings: list[Ordering]) -> str:
        return _order_by(orderings, self._item) if orderings else ""

    def _item(self, expr: Expr) -> str:
        """A number that stands for a session's value must not be taken for a position."""
        return f"({expr.sql} + 0)" if isinstance(expr, Literal) and expr.sql.isdigit() else self.expression(expr)

    def _source(self, source: Source) -> str:
        if isinstance(source, Relation):
            return f"{self._relation(source)} AS {source.alias}"
        left, right = self._source(source.left), self._source(source.right)
        right = f"({right})" if isinstance(source.right, Join) else right
        return f"{left} {source.kind.name} JOIN {right} ON {self._conjunction(source.on)}"

    def _relation(self, relation: Relation) -> str:
        source = relation.source
        if relation.table:
            wrapper = self.scoper.wrapper(relation, self.expression)
            self.wrappers.append(wrapper)
            return self._sealed(relation, wrapper) if relation.sealed else wrapper
        if isinstance(source, Cte):
            return source.alias
        if isinstance(source, Block | Compound):
            return f"{'LATERAL ' if relation.lateral else ''}({self.query(source)})"
        if isinstance(source, JsonTable):
            columns = "".join(
                f"{relation.fields[fold(part.name)].sql} {part.definition}" if isinstance(part, JsonColumn) else part
                for part in source.layout
            )
            return f"JSON_TABLE({self.expression(source.document)}, {source.path} {columns})"
        assert not isinstance(source, tuple | VisibleTable)
        sql, inlay = inline(source, relation, self._blocks[-1], f"{SLOT_MARK}{~len(self.inlays)}{SLOT_MARK}")
        self.inlays.append(inlay)
        return sql

    def _sealed(self, relation: Relation, wrapper: str) -> str:
        """The wrapper takes the relation's own alias, so that the same expressions serve inside and outside."""
        names = [field.sql for field in relation.fields.values()] + [FLAG] * (relation.flag is not None)
        items = [f"{relation.alias}.{name}" for name in names]
        hint = f"/*+ MERGE({relation.alias}) */ " if _has_subquery_flag(relation, inside_seal=True) else ""
        limit = f"{self._order([relation.first_by])} LIMIT 1".lstrip() if relation.first_by else f"LIMIT {EVERY_ROW}"
        where = f" WHERE {self._conjunction(relation.filters)}" if relation.filters else ""
        return f"(SELECT {hint}{', '.join(items) or '1'} FROM {wrapper} AS {relation.alias}{where} {limit})"

    def expression(self, expr: Expr) -> str:
        if type(expr) is ColumnRef:
            return f"{expr.relation.alias}.{expr.field.sql}"
        if type(expr) is Call:
            return self._call(expr)
        if isinstance(expr, Literal):
            if expr.start is None and expr.parameter is None:
                return expr.sql
            self.slots.append(expr)
            return f"{SLOT_MARK}{len(self.slots) - 1}{SLOT_MARK}"
        if isinstance(expr, OutputRef):
            return expr.output.alias
        assert isinstance(expr, Subquery)
        return f"({self.query(expr.query)})"

    def _call(self, call: Call) -> str:
        args = list(map(self.expression, call.args))
        if call.form is None:
            sql = f"{call.name}({', '.join(args)})"
        else:
            if _continues_chain(call):
                args[0] = args[0][1:-1]  # or a long sum would nest as deep as it is long
            *before, closing = call.form
            sql = (
                "".join([text + arg for text, arg in zip(before, args, strict=True)])
                + self._sorting(call.order)
                + closing
            )
        return f"{sql} OVER {self._window(call.window)}" if call.window else sql

    def _sorting(self, orderings: Sequence[Ordering]) -> str:
        return _order_by(orderings, self.expression) if orderings else ""

    def _window(self, window: Window) -> str:
        base = self._window_name(window.base) if window.base else ""
        if (
            base
            and not (window.partition or window.order or window.frame)
            and window not in self._blocks[-1].windows.values()
        ):
            return base
        partition = f" PARTITION BY {', '.join(map(self.expression, window.partition))}" if window.partition else ""
        frame = window.frame.format(*map(self.expression, window.frame_bounds))
        return f"({f'{base}{partition}{self._sorting(window.order)} {frame}'.strip()})"

    def _window_name(self, name: str) -> str:
        return f"_n{list(self._blocks[-1].windows).index(name.lower()) + 1}"


def _order_by(orderings: Sequence[Ordering], write: Callable[[Expr], str]) -> str:
    return " ORDER BY " + ", ".join([write(ordering.expr) + " DESC" * ordering.descending for ordering in orderings])


def _continues_chain(call: Call) -> bool:
    """Whether its first operand has an operator of the same precedence, as in `a + b - c`."""
    first = call.args[0] if call.args else None
    return call.name in ("+", "-", "*", "/") and isinstance(first, Call) and INFIX.get(first.name) == INFIX[call.name]


def _has_subquery_flag(relation: Relation, *, inside_seal: bool = False) -> bool:
    """Whether its wrapper may select a subquery, in which case MySQL would not merge it unasked."""
    flagged = relation.flag is not None and relation.sealed == inside_seal
    return flagged and relation.table is not None and isinstance(relation.table.table.owner, ByParent | ByReferrers)
