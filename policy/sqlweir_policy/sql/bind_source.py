"""Binds FROM clauses: tables, CTEs, derived tables and the joins between them."""

from collections.abc import Sequence

from msgspec.structs import replace

from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.catalog.view import View
from sqlweir_policy.errors import Reason, Refusal, nearest
from sqlweir_policy.sql import types
from sqlweir_policy.sql.bind_expression import ExpressionBinder, Nesting
from sqlweir_policy.sql.leakproof import settle
from sqlweir_policy.sql.names import Clause, Column, CteScope, Namespace, Scope, is_invisible, reference
from sqlweir_policy.sql.phrases import described_type
from sqlweir_policy.sql.sources import Caller
from sqlweir_policy.sql.tree import (
    Call,
    Cte,
    Field,
    Join,
    JoinKind,
    JsonColumn,
    JsonTable,
    Output,
    Query,
    Relation,
    Source,
    infix,
)
from sqlweir_policy.sql.types import Family, SqlType
from sqlweir_policy.sql.walks import branches, outer_references
from sqlweir_policy.values import Value

MAX_RELATIONS = 500


class SourceBinder(ExpressionBinder):
    def __init__(self, view: View, caller: Caller, parameters: Sequence[Value] | None) -> None:
        super().__init__(view, caller, parameters)
        self.escaped_ctes: list[str] = []  # defined inside the operands of the set operations that are being bound
        self._open_ctes: list[Cte] = []  # being bound, outermost first
        self._read_counts: dict[Cte, int] = {}
        self._reads = 0

    def define(self, ctes: list[Cte], outer: Scope | None, visible: CteScope | None) -> CteScope | None:
        """A CTE is bound when it is first read."""
        if len(ctes) > 1 and len({self.view.table_key(cte.name) for cte in ctes}) < len(ctes):
            raise Refusal(Reason.SYNTAX, "Two CTEs have the same name. Rename one.")
        for cte in ctes:
            visible = CteScope(cte, visible, outer)
        return visible

    def source(self, source: Source, scope: Scope, before: Namespace) -> Namespace:
        """`before` holds the tables that a LATERAL item at this place can see."""
        if isinstance(source, Relation):
            self._relation(source, scope, before)
            return Namespace([source])
        left = self.source(source.left, scope, before)
        right = self.source(source.right, scope, before if source.kind is JoinKind.RIGHT else before.beside(left))
        both = self._using(source, left, right) if source.using or source.natural else left.beside(right)
        if source.on and not (source.using or source.natural):
            in_on = Scope(scope.block, both, Clause.ON, scope.outer, scope.ctes)
            source.on = [self.condition(conjunct, in_on) for conjunct in source.on]
        if source.kind is not JoinKind.INNER:
            for relation in (right if source.kind is JoinKind.LEFT else left).relations:
                relation.nullable = True
        return both

    def _using(self, join: Join, left: Namespace, right: Namespace) -> Namespace:
        """`*` gives the common columns first. They are the preserved side's, in its order."""
        first, second = (right, left) if join.kind is JoinKind.RIGHT else (left, right)
        names = _common_names(first, second) if join.natural else join.using or []
        common = dict.fromkeys(map(fold, names))
        for name in common:
            sides = [_only(namespace.named(name), name) for namespace in (left, right)]
            join.on.append(settle(infix("=", *map(reference, sides))))
        columns = [column for column in first.columns() if column[1] in common]
        using = frozenset(columns)
        columns += [column for column in first.columns() + second.columns() if column[1] not in common]
        return Namespace(left.relations + right.relations, columns, using)

    def _relation(self, relation: Relation, scope: Scope, before: Namespace) -> None:
        self._count_reads(1)
        # A derived table cannot see its own block, yet what it reads from further out passes through that block.
        beside = Scope(scope.block, before if relation.lateral else Namespace([]), Clause.ON, scope.outer, scope.ctes)
        source = relation.source
        if isinstance(source, tuple):
            self._named(relation, source, scope)
        elif isinstance(source, JsonTable):
            source.document = self.expression(source.document, beside)
            for column in source.layout:
                if isinstance(column, JsonColumn):
                    _add_field(relation, Field(column.name, self.generated("c"), _widened(column.type)))
        else:
            assert isinstance(source, Query)
            self.query(source, beside, scope.ctes, Nesting.TABLE)
            _add_derived_fields(relation, source, relation.columns)
        if not relation.name:
            raise Refusal(Reason.SYNTAX, "JSON_TABLE needs an alias: write JSON_TABLE(...) AS j.")
        key = self.view.table_key
        for other in scope.block.relations:
            in_two_databases = relation.database and other.database and relation.database != other.database
            if key(other.name) == key(relation.name) and not in_two_databases:
                raise Refusal(Reason.SYNTAX, f"Two tables are named {relation.name}. Give each its own alias.")
        relation.alias = self.generated("t")
        scope.block.relations.append(relation)

    def _count_reads(self, count: int) -> None:
        self._reads += count
        if self._reads > MAX_RELATIONS:
            advice = "Each use of a CTE counts all that it reads. Split the statement."
            raise Refusal(Reason.LIMIT, f"The statement reads over {MAX_RELATIONS} tables. {advice}")

    def _named(self, relation: Relation, parts: tuple[str, ...], scope: Scope) -> None:
        name, key = parts[-1], self.view.table_key
        definition = scope.ctes if len(parts) == 1 else None
        while definition and key(definition.cte.name) != key(name):
            definition = definition.outer_ctes
        if definition:
            return self._cte(relation, definition, scope)
        if len(parts) == 1 and key(name) in map(key, self.escaped_ctes):
            advice = "Put one WITH before the whole set operation."
            raise Refusal(Reason.UNSUPPORTED, f"The CTE {name} is used outside its parentheses. {advice}")
        database = parts[0] if len(parts) > 1 else self.caller.settings.database
        if database is None:
            advice = f"Write database.{name}, or USE one of: {', '.join(self.view.databases[:12])}."
            raise Refusal(Reason.UNKNOWN_TABLE, f"No database is selected. {advice}", 1046, "3D000")
        if table := self.view.table(database, name):
            relation.source, relation.database = table, table.table.schema.database
        elif virtual := self.caller.virtual_table(self.view, database, name):
            relation.source, relation.database = virtual, "information_schema"
            for column in virtual.columns:
                field = Field(column.name, self.generated("c"), types.column_type(column), not_null=not column.nullable)
                _add_field(relation, field)
        else:
            raise self._unknown_table(database, name)

    def _unknown_table(self, database: str, name: str) -> Refusal:
        schemas = [visible.table.schema for visible in self.view.tables.values()]
        known = {schema.name: schema.name if schema.database == database else schema.id for schema in schemas}
        similar = nearest(name, known)
        advice = f"Did you mean {known[similar]}?" if similar else "SHOW TABLES lists the tables that you can read."
        return Refusal(Reason.UNKNOWN_TABLE, f"Table '{database[:64]}.{name[:64]}' doesn't exist. {advice}")

    def _cte(self, relation: Relation, definition: CteScope, scope: Scope) -> None:
        cte = relation.source = definition.cte
        if cte in self._open_ctes:
            return self._recursive_reference(relation, cte)
        if cte.alias:
            self._count_reads(self._read_counts[cte])
        else:
            cte.alias, reads_before = self.generated("w"), self._reads
            self._open_ctes.append(cte)
            in_reach = definition if cte.may_recurse else definition.outer_ctes
            self.query(cte.query, definition.outer, in_reach, Nesting.TABLE)
            self._open_ctes.pop()
            self._read_counts[cte] = self._reads - reads_before
        level: Scope | None = scope
        while level and level is not definition.outer:
            level.block.outer_references += outer_references(cte.query)
            level = level.outer
        _add_derived_fields(relation, cte.query, cte.columns)
        if cte.recursive:
            _widen_fields(relation)

    def _recursive_reference(self, relation: Relation, cte: Cte) -> None:
        anchor, *rest = branches(cte.query)
        if not rest or not anchor.outputs or not anchor.outputs[-1].alias or cte is not self._open_ctes[-1]:
            advice = "Write it as SELECT ... UNION ALL SELECT ... FROM itself."
            raise Refusal(Reason.SYNTAX, f"The recursive CTE {cte.name} must start with rows of its own. {advice}")
        cte.recursive = True
        _add_derived_fields(relation, anchor, cte.columns)
        _widen_fields(relation)


def _common_names(first: Namespace, second: Namespace) -> list[str]:
    ours, theirs = ([each[1] for each in side.columns() if not is_invisible(each)] for side in (first, second))
    return [name for name in ours if name in theirs]


def _only(columns: list[Column], name: str) -> Column:
    if len(columns) != 1:
        advice = "USING needs a column that each side has exactly once. Write the join with ON."
        raise Refusal(
            Reason.UNKNOWN_COLUMN, f"{'Ambiguous' if columns else 'Unknown'} column '{name}' in USING. {advice}"
        )
    return columns[0]


def _add_field(relation: Relation, field: Field) -> None:
    if relation.fields.setdefault(fold(field.name), field) is not field:
        advice = "Give its columns different aliases."
        raise Refusal(
            Reason.SYNTAX, f"{relation.name or 'A derived table'} has two columns named {field.name}. {advice}"
        )


def _add_derived_fields(relation: Relation, query: Query, names: list[str] | None) -> None:
    columns = list(zip(*(block.outputs for block in branches(query)), strict=True))
    if names is not None and len(names) != len(columns):
        raise Refusal(
            Reason.SYNTAX, f"{relation.name} names {len(names)} columns, but selects {len(columns)}. Match them."
        )
    # MySQL may move a condition on a column inside, and evaluate the column's expression there on any table's rows.
    takes_conditions = not query.limit and any(block.source for block in branches(query))
    for index, outputs in enumerate(columns):
        name = names[index] if names else outputs[0].label or ""
        fails = takes_conditions and any(output.expr.fails and not _needs_all_rows(output) for output in outputs)
        column_type = types.merged(output.expr.type for output in outputs)
        _add_field(relation, Field(name, outputs[0].alias, column_type, fails, outputs=outputs))


def _needs_all_rows(output: Output) -> bool:
    return isinstance(output.expr, Call) and (output.expr.aggregate or output.expr.window is not None)


def _widen_fields(relation: Relation) -> None:
    """A recursive CTE's columns have the first block's types, but not its small values."""
    for field in relation.fields.values():
        anchor = field.outputs[0].expr
        is_cast = isinstance(anchor, Call) and anchor.name in ("CAST", "CONVERT")
        declared = described_type(anchor.detail).size if isinstance(anchor, Call) and is_cast else 0
        field.type, field.fails = _widened(replace(anchor.type, size=max(anchor.type.size, declared))), False


def _widened(declared: SqlType) -> SqlType:
    match declared.family:
        case Family.INTEGER:
            return replace(types.BIGINT, scale=declared.scale)
        case Family.DECIMAL:
            return SqlType(Family.DECIMAL, 65, 30)
        case Family.FLOAT:
            return types.DOUBLE
        case Family.DATE:
            return types.DATE
        case Family.TEXT | Family.BINARY:
            return SqlType(declared.family, declared.size or 65_535, collation=declared.collation, huge=declared.huge)
    return types.OTHER if declared.family is Family.NULL else declared
