"""Which of a session's settings could change the rows that a view admits. Its conditions are judged as a row rule is.

Only what decides rows counts: the conditions, the keys under a LIMIT, and the select items that those name. Labels are
matched without regard to their scope, which can only make more of them count.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import ColumnSchema, Schema, TableSchema, fold
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.errors import Refusal
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.collations import follows_collation
from sqlweir_policy.sql.functions import SIGNATURES
from sqlweir_policy.sql.keywords import RESERVED
from sqlweir_policy.sql.needs import Needs
from sqlweir_policy.sql.parse import parse_query
from sqlweir_policy.sql.rules import RuleBinder, exact_text
from sqlweir_policy.sql.scan import scan
from sqlweir_policy.sql.tree import Block, Call, ColumnRef, Expr, JsonTable, Literal, Name, Query, Subquery, Variable
from sqlweir_policy.sql.walks import branches, conditions, operands, references, relations_of, walk, window_operands

# It stands for a column that the account may not read, and for a derived one. Text is what most settings act on.
_UNTYPED = ColumnSchema("", "varchar", "varchar", collation="utf8mb4_bin")
_KEYS = "\0"  # the label of the keys of groups, distinct rows and windows, named by whatever counts rows
_ORDERING = ("<", "<=", ">", ">=", "BETWEEN", "NOT BETWEEN")
_LIKE_A_DATE = re.compile(r"'[0-9]{4}-|^'?[0-9]{8}")
_DIGITS = re.compile(r"(?:_utf8mb4)?'(?:%[YymdHisuUvVxXj]|[-/:0-9]|(?<!') (?!'))+'")  # or a format that gives them
_NAME = r"(?:`[^`]*+`\.?)++"
# What MySQL stores in a view, and a caller may not write. Strings and names are matched so as to be passed over.
_BEYOND_CALLERS = re.compile(
    rf"""(?P<access>\ (?:(?:USE|FORCE|IGNORE)\ INDEX[A-Z ]*|PARTITION\ )\((?:{_NAME}|PRIMARY|,)*\))
    |(?P<search>\(match\ (?:{_NAME},?)+\ against\ )|(?P<mode>\ in\ boolean\ mode|\ with\ query\ expansion)
    |(?P<function>{_NAME}|\w++)\((?P<empty>\))?
    |'(?:[^'\\]|\\.)*+'|{_NAME}""",
    re.DOTALL | re.VERBOSE,
)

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
        self._timestamps: dict[str, ColumnSchema] = {}  # by the folded labels under which queries pass them on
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
        text = _BEYOND_CALLERS.sub(_parsable, table.view.definition)
        query = parse_query(text, scan(text, capped=False), Settings()).query
        names, outputs = [column.name for column in table.columns], branches(query)[0].outputs
        if len(names) == len(outputs):
            return self._read(query, names)
        self._read(query)
        # The account sees only some columns, so one that the view has renamed could be any item.
        for name in set(names) - {output.label for output in outputs}:
            self._waiting[fold(name)] += _items(query)

    def _read(self, query: Query, names: Sequence[str] | None = None) -> None:
        for cte in query.ctes:
            self._read(cte.query, cte.columns)
        if isinstance(query, Block):
            self._read_block(query)
        else:
            for operand in query.operands:
                self._read(operand)
            if not all(operator.startswith("UNION") for operator in query.operators):
                self._deciding += _items(query)
            elif not all(operator == "UNION ALL" for operator in query.operators):
                self._waiting[_KEYS] += map(_as_key, _items(query))
        blocks = branches(query)
        for block in blocks:
            for labels in (names or (), [output.label or "" for output in blocks[0].outputs]):
                for label, output in zip(labels, block.outputs, strict=False):
                    self._label(fold(label), output.expr)
        if query.limit:
            self._deciding += [ordering.expr for ordering in query.order]
            self._named.add(_KEYS)

    def _label(self, label: str, item: Expr) -> None:
        self._waiting[label].append(item)
        for column, _ in self._columns_named(item.parts) if isinstance(item, Name) else ():
            if column.data_type == "timestamp":
                self._timestamps[label] = column

    def _read_block(self, block: Block) -> None:
        self._deciding += [*conditions(block), *filter(None, [block.having])]
        self._waiting[_KEYS] += [
            *map(_as_key, _group_keys(block)),
            *map(_as_key, _items(block) if block.distinct else ()),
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
                if len(items := _items(query)) == 1:
                    return self.bind(items[0])
                self._deciding += items
                return self.reference(_UNTYPED, self.table)
            case Call(args=[Variable("rollup_group_item" | "rollup_sum_switcher"), item, *_]):
                return self.bind(item)
            case Call(args=[Variable("stored" | "sysdate"), *args]):  # a stored one has its own sql_mode and collation
                self.needs |= Needs.TIME_ZONE
                return self.bind(Call("JSON_ARRAY", args))
            case Call():
                if expr.window or (expr.name in SIGNATURES and SIGNATURES[expr.name].aggregate):
                    self._named.add(_KEYS)
                    self._deciding += operands(expr)[len(expr.args) :]
                if expr.name == "GROUP_CONCAT":
                    self.needs |= Needs.CONCAT_LENGTH
                is_exact = expr.name in ("=", "<>", "IN", "NOT IN") and all(map(_is_digits, expr.args))
                args = [self.bind(exact_text(arg) if is_exact else arg) for arg in expr.args]
                return self.followed(replace(expr, args=args, order=(), window=None))
        return super().bind(expr)

    def _named_column(self, parts: tuple[str, ...]) -> ColumnRef:
        named = self._columns_named(parts)
        if any(table.view for _, table in named):
            self._named.add(fold(parts[-1]))
        found = [self.reference(*each) for each in named]
        return found[0] if len(found) == 1 else self.reference(_UNTYPED, self.table)

    def _columns_named(self, parts: tuple[str, ...]) -> list[tuple[ColumnSchema, TableSchema]]:
        """A derived column counts as one of the view itself."""
        tables = self._by_alias[parts[-2]] if len(parts) > 1 else set()
        stored = [(table.column(parts[-1]) or _UNTYPED, table) for table in tables]
        return stored or [(self._timestamps.get(fold(parts[-1]), _UNTYPED), self.table)]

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


def _group_keys(block: Block) -> list[Expr]:
    items: dict[tuple[str | None, ...], Expr] = {(output.label,): output.expr for output in block.outputs}
    return [items.get(key.parts, key) if isinstance(key, Name) else key for key in block.group]


def _as_key(expr: Expr) -> Expr:
    return exact_text(expr) if _is_digits(expr) else expr


def _is_digits(expr: Expr) -> bool:
    """Whether it is text such as `2025-01`, which equals other such text in every collation or in none."""
    if isinstance(expr, Call) and expr.name == "DATE_FORMAT":
        expr = expr.args[1]
    return isinstance(expr, Literal) and bool(_DIGITS.fullmatch(expr.sql))


def _parsable(found: re.Match[str]) -> str:
    """An unknown call becomes a list that starts with a variable, which cannot be bound if it comes to decide rows."""
    name = found["function"]
    if name and not (name.upper() in SIGNATURES or name.upper() in RESERVED or name == "datetime"):
        return f"JSON_ARRAY(@@{'stored' if name[0] == '`' else name}{found['empty'] or ', '}"
    return "JSON_ARRAY(@@search, " if found["search"] else "" if found["access"] or found["mode"] else found[0]
