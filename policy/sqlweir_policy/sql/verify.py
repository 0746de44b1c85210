"""Parses the final text again, and checks it against the catalog without trusting the passes that wrote it.

It shares with them the parser and the caller's values, and on purpose none of their logic. Whatever they meant, a
statement passes only if each stored table stands alone in a wrapper that tests its owner and its rules, and passes on
no column that the role lacks. A statement on one table may do without, if it has those tests and columns only.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

from sqlweir_policy.catalog.model import ByColumn, ByParent, ByReferrers, Shared, Table, Use
from sqlweir_policy.catalog.schema import ColumnSchema
from sqlweir_policy.catalog.snapshot import Catalog
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.principal import Principal
from sqlweir_policy.settings import Settings
from sqlweir_policy.sql.functions import SESSION, SIGNATURES
from sqlweir_policy.sql.parse import MAX_DEPTH, Parsed, parse_condition, parse_query
from sqlweir_policy.sql.plain_wrappers import PLAIN_WRAPPER, PlainWrapper, plain_wrapper
from sqlweir_policy.sql.scan import scan
from sqlweir_policy.sql.tenants import stored_forms
from sqlweir_policy.sql.tree import (
    Block,
    Call,
    Expr,
    Join,
    JoinKind,
    Literal,
    Name,
    Query,
    Relation,
    Subquery,
)
from sqlweir_policy.sql.verify_rules import RuleFinder, is_call, value_of
from sqlweir_policy.sql.walks import expressions, relations_of, walk

_HINT = r"(?:NO_MERGE|MERGE|NO_SEMIJOIN|JOIN_FIXED_ORDER)\((?:_[a-z]\d+p?)?\)"
_INDEX_HINT = r"NO_INDEX\(_b\d+(?:,? `[\w$ -]+`)*\)"
_SWITCH = "(?:hash_set_operations|derived_condition_pushdown)"
_SETTING_HINT = rf"SET_VAR\((?:optimizer_switch='{_SWITCH}=off'|sql_mode='[A-Z_,]+')\)"
_HINTS = re.compile(rf"/\*\+(?: {_HINT}| {_INDEX_HINT}| {_SETTING_HINT})+ \*/")
_GENERATED = re.compile(r"_[a-z]\d+[a-z]?")
_STORED_ALIAS = re.compile(r"_b\d+")
_COLUMN = re.compile(r"(_b\d+)\.`([^`]+)`")
_PLAIN_COLUMNS = re.compile(rf"\(SELECT {_COLUMN.pattern}(?:, {_COLUMN.pattern})*+(?=, | FROM )")
_PINNED = r"(?:_b\d+\.`\w+`|CONCAT\(_b\d+\.`\w+`, _\w+''\)) COLLATE \w+"
_TYPE_PIN = re.compile(rf" AND \(TRUE(?: OR {_PINNED})+\)\Z")  # it is always true, so it need not be parsed
_LONE_SCOPE = re.compile(r"(?:`[^`]*`)+\.(?:`[^`]*`)+ AS _b\d+ WHERE .*\)", re.DOTALL)
_NEXT_STRING = re.compile(r"((?:[^'`]++|`[^`]*+`)*+)('(?:[^'\\]++|\\.)*+'|.*)", re.DOTALL)
_BACKTICK = re.compile(r"(\\.)|`", re.DOTALL)
_CHECKED_PART = "_x0"  # stands for a wrapper that has been checked by itself
_SETTINGS = Settings()


class _Unverified(Exception):
    pass


class Verifier:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        # A bound method would be a cycle, which keeps the catalog in memory after a reload.
        self._checked_wrapper = lru_cache(maxsize=4096)(partial(self._check_wrapper, catalog))

    def verify(self, sql: str, wrappers: Iterable[str], parameter_count: int, principal: Principal) -> None:
        """`wrappers` are parts of the text that recur between statements. They only save time, and are not trusted."""
        with _refusing():
            text, replaced = _respelled(sql), 0
            for wrapper in dict.fromkeys(wrappers):
                self._check_part(wrapper, principal)
                replaced += text.count(part := _respelled(wrapper))
                text = text.replace(part, _CHECKED_PART)
            inspection, parsed = _Inspection(self.catalog, principal), _parse(text)
            inspection.query(parsed.query)
            # Each part was a whole table, and none lay inside a string.
            _require(inspection.checked_parts == replaced and parsed.placeholders == parameter_count)

    def verify_lone(self, sql: str, scope: str, parameter_count: int, principal: Principal) -> None:
        """For a statement without a wrapper. `scope` is its table and the start of its WHERE, and is not trusted."""
        with _refusing():
            _require(_LONE_SCOPE.fullmatch(scope))
            alias, granted = self._checked_wrapper(f"(SELECT 1 FROM {scope})", principal)
            before, _, after = _respelled(sql).partition(f" FROM {_respelled(scope)}")
            parsed = _parse(f"{before} FROM {_CHECKED_PART} AS _t0 WHERE {_CHECKED_PART}{after}")
            block = parsed.query
            if not isinstance(block, Block) or not isinstance(block.source, Relation) or not block.where:
                raise _Unverified
            tests = block.where[0]  # so they are a conjunct, whatever follows them
            _require(block.source.source == (_CHECKED_PART,) == getattr(tests, "parts", None))
            _require(parsed.placeholders == parameter_count and not block.ctes)
            _Inspection(self.catalog, principal).query(block)
            labels = {(output.label,) for output in block.outputs}
            items = {each.expr for each in block.order if isinstance(each.expr, Name) and each.expr.parts in labels}
            for expr in walk(*expressions(block)):
                _require(not isinstance(expr, Subquery))
                if isinstance(expr, Name) and expr is not tests and expr not in items:
                    _require(len(expr.parts) == 2 and expr.parts[0] == alias and granted.get(expr.parts[1]))

    def _check_part(self, wrapper: str, principal: Principal) -> None:
        """Most wrappers of a table differ only in a plain list of columns, so the rest is checked without it."""
        plain = _PLAIN_COLUMNS.match(wrapper)
        alias, granted = self._checked_wrapper(f"(SELECT 1{wrapper[plain.end() :]}" if plain else wrapper, principal)
        for owner, name in _COLUMN.findall(plain[0]) if plain else ():
            _require(owner == alias and granted.get(name))

    @staticmethod
    def _check_wrapper(catalog: Catalog, wrapper: str, principal: Principal) -> tuple[str, Mapping[str, Use]]:
        _require(wrapper.startswith("(SELECT ") and wrapper.endswith(")"))
        inspection = _Inspection(catalog, principal)
        plain = plain_wrapper(PLAIN_WRAPPER.fullmatch(wrapper))
        if plain and plain.key is None and (table := inspection.scoped_by(plain)):
            return plain.alias, inspection.granted(table)
        text = PLAIN_WRAPPER.sub(inspection.stand_in_for_owner, _TYPE_PIN.sub("", wrapper[1:-1]))
        parsed = _parse(text, *inspection.owners)
        if parsed.placeholders or not isinstance(block := parsed.query, Block):
            raise _Unverified
        granted = inspection.exposed(block)
        return _stored_first(block)[0].name, granted


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (_Unverified, Refusal) as failure:
        advice = "Write it in a simpler form, and report it to the operator."
        raise Refusal(Reason.UNSUPPORTED, f"The statement could not be rewritten safely. {advice}") from failure


def _respelled(sql: str) -> str:
    """With the backticks in its strings escaped, so that no part is found in one, which would confirm a guess at it."""
    if "'" not in sql:
        return sql
    return _NEXT_STRING.sub(lambda found: found[1] + _BACKTICK.sub(lambda each: each[1] or r"\`", found[2]), sql)


def _parse(sql: str, *stand_ins: str) -> Parsed:
    text = _HINTS.sub("", sql)
    lexemes = scan(text, capped=False)
    parsed = parse_query(text, lexemes, _SETTINGS, max_depth=4 * MAX_DEPTH)
    _require(lexemes[-2].end == len(text))  # a comment or a `;` at a part's end would reach beyond it
    if stand_ins:  # none lay within a string, or was there before
        _require([each.text for each in lexemes if each.text in stand_ins] == list(stand_ins))
    return parsed


def _require(condition: object) -> None:
    if not condition:
        raise _Unverified


class _Inspection:
    """One walk over a parsed text. It raises `_Unverified` at the first thing that is out of place."""

    def __init__(self, catalog: Catalog, principal: Principal) -> None:
        self.catalog = catalog
        self.principal = principal
        self.role = catalog.roles[principal.role]
        self.checked_parts = 0
        self.owners: dict[str, tuple[str, str]] = {}  # for each name that stands for a plain wrapper, its table and key

    def query(self, query: Query) -> None:
        for cte in query.ctes:
            self.query(cte.query)
        if not isinstance(query, Block):
            for operand in query.operands:
                self.query(operand)
        for relation in relations_of(query.source) if isinstance(query, Block) else ():
            self._relation(relation)
        for expr in walk(*expressions(query)):
            if isinstance(expr, Subquery):
                self.query(expr.query)
            elif isinstance(expr, Name):
                _require(len(expr.parts) <= 2 and _GENERATED.fullmatch(expr.parts[0]))
            elif isinstance(expr, Call):
                _require(expr.name not in SIGNATURES or SIGNATURES[expr.name].group != SESSION)
            else:
                _require(isinstance(expr, Literal))

    def _relation(self, relation: Relation) -> None:
        source = relation.source
        _require(_GENERATED.fullmatch(relation.name) and not _STORED_ALIAS.fullmatch(relation.name))
        if isinstance(source, tuple):  # a CTE: there is no default database in which it could be a table
            _require(len(source) == 1 and _GENERATED.fullmatch(source[0]))
            self.checked_parts += source[0] == _CHECKED_PART
        elif isinstance(source, Block) and self._stored_table(source):
            self.exposed(source)
        elif relation.query:
            self.query(relation.query)

    def exposed(self, block: Block) -> Mapping[str, Use]:
        """Checks a wrapper that the caller's own expressions can read, and returns the role's grant on its table."""
        table = self._stored_table(block)
        if not table:
            raise _Unverified
        granted = self.granted(table)
        _require(all(granted.get(name) for name in self._wrapper(block, table)))
        return granted

    def granted(self, table: Table) -> Mapping[str, Use]:
        grant = self.role.grants.get(table.schema.id)
        if not grant or not grant.uses:
            raise _Unverified
        return grant.uses

    def scoped_by(self, plain: PlainWrapper) -> Table | None:
        """The wrapper's table, if it has all the tests that this needs. None leaves the verdict to a parse."""
        table = self._table_at(plain.database, plain.table)
        if self._rules(table):
            return None
        if not isinstance(owner := table.owner, ByColumn) or self.role.all_tenants:
            return table if isinstance(owner, Shared) else None
        tests_tenant = plain.tested == owner.column.name and plain.exact == bool(owner.column.collation)
        return table if tests_tenant and plain.value in stored_forms(owner, self.principal.tenants) else None

    def stand_in_for_owner(self, match: re.Match[str]) -> str:
        plain = plain_wrapper(match)
        if not (plain and plain.key and (table := self.scoped_by(plain))):
            return match[0]
        name = f"{_CHECKED_PART}_owner{len(self.owners)}"
        self.owners[name] = table.schema.id, plain.key
        return name

    def _rules(self, table: Table) -> list[str]:
        grant, owner = self.role.grants.get(table.schema.id), table.owner
        rules = table.rows, grant and grant.rows, isinstance(owner, ByParent) and owner.when
        return [rule for rule in rules if isinstance(rule, str)]

    def _stored_table(self, block: Block) -> Table | None:
        """A stored table that the block reads, so that the block must be a wrapper."""
        places = filter(None, map(_place, relations_of(block.source)))
        return next((self._table_at(*place) for place in places), None)

    def _table_at(self, database: str, name: str) -> Table:
        for model in (database, *self.catalog.placement.copies):
            table = self.catalog.tables.get(f"{model}.{name}")
            with suppress(Refusal):
                if table and self.catalog.place(table, self.principal).database == database:
                    return table
        raise _Unverified

    def _wrapper(self, block: Block, table: Table) -> list[str]:
        """Checks that the block yields only visible rows, and returns the columns that it passes on."""
        stored, *joined = _stored_first(block)
        alias = stored.name
        _require(not (block.ctes or block.group or block.having or block.order or block.limit or block.windows))
        _require(not joined or (len(joined) == 1 and isinstance(table.owner, ByParent)))
        _require(_STORED_ALIAS.fullmatch(alias))
        self._check_owner(block, table, alias)
        for rule in self._rules(table):
            _require(RuleFinder(table, alias, self.principal).holds(parse_condition(rule, scan(rule)), block.where))
        columns = []
        for output in block.outputs:
            if isinstance(output.expr, Name):
                _require(len(output.expr.parts) == 2 and output.expr.parts[0] == alias)
                columns.append(output.expr.parts[1])
            else:  # a flag can only be true on the rows that come out
                _require(
                    isinstance(output.expr, Literal) or (is_call(output.expr, "IS TRUE") and output.label == "_ok")
                )
        return columns

    def _check_owner(self, block: Block, table: Table, alias: str) -> None:
        match table.owner:
            case ByColumn() as owner:
                self._check_tenant(block.where, owner, (alias, owner.column.name))
            case ByParent(column, parent, parent_column) if isinstance(join := block.source, Join):
                _require(join.kind is JoinKind.INNER)
                _require(self._matches(_stored_first(block)[1], join.on, (alias, column.name), parent, parent_column))
            case ByParent(column, parent, parent_column):
                owners = ((parent, parent_column),)
                _require(any(self._finds_owner(test, (alias, column.name), owners) for test in block.where))
            case ByReferrers(column, referrers):
                _require(any(self._finds_owner(test, (alias, column.name), referrers) for test in block.where))

    def _check_tenant(self, tests: list[Expr], owner: ByColumn, column: tuple[str, str]) -> None:
        if self.role.all_tenants:
            needed = owner.column.nullable and not owner.null_is_shared
            _require(not needed or any(is_call(test, "IS NOT NULL", column) for test in tests))
            return
        permitted = stored_forms(owner, self.principal.tenants)
        for test in tests:
            if owner.null_is_shared and isinstance(test, Call) and test.name == "OR" and len(test.args) == 2:
                test = test.args[0] if is_call(test.args[1], "IS NULL", column) else test
            compared, *values = test.args if isinstance(test, Call) and test.name in ("=", "IN") else [Expr()]
            if _is_exact(compared, owner, column) and all(value_of(value) in permitted for value in values):
                return
        raise _Unverified

    def _finds_owner(self, test: Expr, key: tuple[str, str], owners: tuple[tuple[str, ColumnSchema], ...]) -> bool:
        """Whether the test holds only if one of the owners has a visible row that matches the key."""
        match test:
            case Call(name="OR"):
                return all(self._finds_owner(branch, key, owners) for branch in test.args)
            case Call(name="EXISTS" | "IS TRUE", args=[Subquery(query=Block(having=None, order=[]) as block)]):
                plain = all(isinstance(output.expr, Literal) for output in block.outputs)
                return plain and any(self._matches(block.source, block.where, key, *owner) for owner in owners)
        return False

    def _matches(
        self, source: object, tests: list[Expr], key: tuple[str, str], table_id: str, column: ColumnSchema
    ) -> bool:
        """Whether the source is the wrapper of that table, joined on that column to the key."""
        if not isinstance(source, Relation):
            return False
        inner = source.source
        if isinstance(inner, Block):
            table, label = self._stored_table(inner), inner.outputs[0].label or ""
            is_owner = table and table.schema.id == table_id and self._wrapper(inner, table) == [column.name]
        else:
            label = "_key"
            is_owner = isinstance(inner, tuple) and self.owners.get(".".join(inner)) == (table_id, column.name)
        return bool(is_owner) and any(is_call(test, "=", (source.name, label), key) for test in tests)


def _stored_first(block: Block) -> list[Relation]:
    """Its relations. An owner's wrapper may stand before the table that it owns."""
    return sorted(relations_of(block.source), key=lambda each: not _place(each))


def _place(relation: Relation) -> tuple[str, ...] | None:
    """The database and the name of a stored table."""
    return relation.source if isinstance(relation.source, tuple) and len(relation.source) == 2 else None


def _is_exact(expr: Expr, owner: ByColumn, column: tuple[str, str]) -> bool:
    """Whether the expression is the tenant column, in a form that no collation can make equal to another tenant."""
    if not owner.column.collation:
        return isinstance(expr, Name) and expr.parts == column
    if not isinstance(expr, Call) or (expr.name, expr.detail) != ("COLLATE", "utf8mb4_0900_bin"):
        return False
    inner = expr.args[0]
    if owner.format and isinstance(inner, Call) and inner.name == "LOWER":
        inner = inner.args[0]
    return isinstance(inner, Call) and inner.detail.endswith(" utf8mb4") and is_call(inner, "CONVERT", column)
