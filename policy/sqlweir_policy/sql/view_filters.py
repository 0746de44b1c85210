"""Which of a session's settings could change the rows that a view admits. Its conditions are judged as a row rule is.

Only what decides rows counts: the conditions, the keys under a LIMIT, and the select items that those name. Labels are
matched without regard to their scope, which can only make more of them count.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import ColumnSchema, Schema, TableSchema, fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.errors import Refusal
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.collations import follows_collation
from sqlweir_policy.sql.functions import SIGNATURES
from sqlweir_policy.sql.needs import Needs
from sqlweir_policy.sql.parse import parse_query
from sqlweir_policy.sql.rules import RuleBinder
from sqlweir_policy.sql.scan import scan
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, JsonTable, Literal, Name, Query, Subquery
from sqlweir_policy.sql.walks import branches, conditions, operands, references, relations_of, walk, window_operands

# It stands for a column that the account may not read, and for a derived one. Text is what most settings act on.
_UNTYPED = ColumnSchema("", "varchar", "varchar", collation="utf8mb4_bin")
_KEYS = "\0"  # the label of the keys of groups and windows, which an aggregate or a window function names
_ORDERING = ("<", "<=", ">", ">=", "BETWEEN", "NOT BETWEEN")
_LIKE_A_DATE = re.compile(r"'[0-9]{4}-|^'?[0-9]{8}")
_STORED_CALL = re.compile(r"'(?:[^'\\]|\\.)*+'|(?:`[^`]*+`\.?)++(\(\)?)?", re.DOTALL)


_judged: WeakKeyDictionary[Catalog, dict[tuple[str, frozenset[str]], tuple[Needs, set[str]]]] = WeakKeyDictionary()


def view_needs(view: Table, columns: Iterable[str], catalog: Catalog, collation: str = "") -> Needs:
    """`columns` are those that a rule or an owner tests. A `collation` in which the view was made is not needed."""
    known, key = _judged.setdefault(catalog, {}), (view.schema.id, frozenset(map(fold, columns)))
    if key not in known:
        binder = _ViewBinder(view.schema, catalog.schemas[view.source])
        try:
            binder.judge({*key[1], fold(view.tenant_column or "")})
        except (Refusal, RecursionError):
            binder.needs = Needs.UNKNOWN
        known[key] = binder.needs, set(binder.collations.values())
    needs, collations = known[key]
    return needs & ~Needs.COLLATION if collations == {collation} else needs


class _ViewBinder(RuleBinder):
    def __init__(self, view: TableSchema, schema: Schema) -> None:
        super().__init__(view, None)
        self.collations: dict[str, str] = {}  # of each view that has been read
        self._schema = schema
        self._by_alias: dict[str, set[TableSchema]] = defaultdict(set)
        self._deciding: list[Expr] = []
        self._named: set[str] = set()
        self._waiting: dict[str, list[Expr]] = defaultdict(list)  # these decide once their folded label is named

    def judge(self, columns: Iterable[str]) -> None:
        self._named.update(columns)
        self._read_view(self.table)
        judged = set[Expr]()
        while self._deciding or not self._named.isdisjoint(self._waiting):
            self._deciding += [item for name in self._named for item in self._waiting.pop(name, ())]
            if self._deciding and (expr := self._deciding.pop()) not in judged:
                judged.add(expr)
                self._follow(self.bind(expr))

    def _read_view(self, table: TableSchema) -> None:
        if not table.view or table.id in self.collations:
            return
        self.collations[table.id] = table.view.collation
        text = _STORED_CALL.sub(_as_reading_the_clock, table.view.definition)
        query = parse_query(text, scan(text, capped=False), Settings()).query
        names, outputs = [column.name for column in table.columns], branches(query)[0].outputs
        if len(names) == len(outputs):
            return self._read(query, names)
        self._read(query)
        # The account sees only some columns, so one that the view has renamed could be any item.
        for name in set(names) - {output.label for output in outputs}:
            self._waiting[fold(name)] += _items(query)

    def _read(self, query: Query, names: Sequence[str] | None = None) -> None:
        blocks = branches(query)
        for block in blocks:
            for labels in (names or (), [output.label or "" for output in blocks[0].outputs]):
                for label, output in zip(labels, block.outputs, strict=False):
                    self._waiting[fold(label)].append(output.expr)
        for cte in query.ctes:
            self._read(cte.query, cte.columns)
        if query.limit:
            self._deciding += [ordering.expr for ordering in query.order]
            self._deciding += [key for block in blocks for key in block.group]
        if isinstance(query, Block):
            return self._read_block(query)
        for operand in query.operands:
            self._read(operand)
        if not all(operator.startswith("UNION") for operator in query.operators):
            self._deciding += _items(query)

    def _read_block(self, block: Block) -> None:
        self._deciding += [*conditions(block), *filter(None, [block.having])]
        self._waiting[_KEYS] += [
            *block.group,
            *(key for each in block.windows.values() for key in window_operands(each)),
        ]
        for relation in relations_of(block.source):
            source = relation.source
            if isinstance(source, JsonTable):
                self._deciding.append(source.document)
            elif isinstance(source, Query):
                self._read(source, relation.columns)
            elif isinstance(source, tuple) and (table := self._schema.tables.get(".".join(source))):
                self._by_alias[relation.name].add(table)
                self._read_view(table)
            elif isinstance(source, tuple) and len(source) > 1:  # it may be a view
                self.needs = Needs.UNKNOWN

    def bind(self, expr: Expr) -> Expr:
        match expr:
            case Name():
                return self._named_column(expr.parts)
            case Subquery(query):
                self._read(query)
                self._deciding += _items(query)
                return self.reference(_UNTYPED, self.table)
            case Call():
                if expr.window or (expr.name in SIGNATURES and SIGNATURES[expr.name].aggregate):
                    self._named.add(_KEYS)
                    self._deciding += operands(expr)[len(expr.args) :]
                    expr.order, expr.window = (), None
                if expr.name == "GROUP_CONCAT":
                    self.needs |= Needs.CONCAT_LENGTH
                expr.args = list(map(self.bind, expr.args))
                return self.followed(expr)
        return super().bind(expr)

    def _named_column(self, parts: tuple[str, ...]) -> ColumnRef:
        tables = self._by_alias[parts[-2]] if len(parts) > 1 else set()
        if not tables or any(table.view for table in tables):
            self._named.add(fold(parts[-1]))
        found = [self.reference(table.column(parts[-1]) or _UNTYPED, table) for table in tables]
        return found[0] if len(found) == 1 else self.reference(_UNTYPED, self.table)

    def _follow(self, expr: Expr) -> None:
        self.follow_dates(expr)
        if follows_collation(expr):
            self.needs |= Needs.COLLATION
        if any(self._may_compare_timestamp(each) for each in walk(expr) if isinstance(each, Call)):
            self.needs |= Needs.TIME_ZONE

    def _may_compare_timestamp(self, call: Call) -> bool:
        """Whether it sets a column of unknown type against a date, or orders it and another column."""
        read = [self.columns[each.field] for each in references(call)]
        if _UNTYPED not in read or call.name in ("AND", "OR", "NOT"):
            return False
        is_dated = any(isinstance(each, Literal) and _LIKE_A_DATE.search(each.sql) for each in walk(call))
        return is_dated or (call.name in _ORDERING and read.count(_UNTYPED) > 1)


def _items(query: Query) -> list[Expr]:
    return [output.expr for block in branches(query) for output in block.outputs]


def _as_reading_the_clock(found: re.Match[str]) -> str:
    """A stored function has its own sql_mode and collation, but the session's time zone."""
    return {"(": "JSON_ARRAY(NOW(), ", "()": "JSON_ARRAY(NOW())"}.get(found[1], found[0])
