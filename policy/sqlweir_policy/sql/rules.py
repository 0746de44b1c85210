"""Row rules: the `rows` and `when` conditions of the policy file, bound to their table and to the caller."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import ColumnSchema, TableSchema, fold, quote_name
from sqlweir_policy.errors import Reason, Refusal, nearest
from sqlweir_policy.principal import Attribute, Principal
from sqlweir_policy.sql import functions, types
from sqlweir_policy.sql.date_modes import follows_date_modes, reads_local_date, rounds_a_written_time
from sqlweir_policy.sql.functions import SIGNATURES
from sqlweir_policy.sql.keywords import COMPARISONS, RANDOM_FUNCTIONS
from sqlweir_policy.sql.leakproof import is_condition, settle
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.needs import Needs
from sqlweir_policy.sql.parse import parse_condition
from sqlweir_policy.sql.scan import scan
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Field, Literal, Name, Relation, RuleParameter, in_list
from sqlweir_policy.sql.types import Family

EXACT = "utf8mb4_0900_bin"  # under it, only the same characters are equal
_COMPARING = COMPARISONS | {"IN", "NOT IN", "BETWEEN", "NOT BETWEEN"}
_AS_NUMBERS = _COMPARING | {"+", "-", "*", "/", "%", "DIV", "&", "|", "AND", "OR", "NOT"}
_NOT_IN_RULES = (functions.AGGREGATE, functions.WINDOW, functions.SESSION)
_DOUBLE_DIGITS = 15
_ESCAPED = re.compile(r"\\(.)")  # information_schema escapes a column's expression once more


class Rule(Struct):
    condition: Expr
    relation: Relation  # set its alias before emitting the condition
    needs: Needs  # all but the collation, which `follows_collation` tells
    follows_clock: bool


def rule_values(principal: Principal) -> dict[str, Attribute]:
    purpose = {} if principal.purpose is None else {"purpose": principal.purpose}
    return {**dict(principal.attributes), **purpose, "subject": principal.subject}


def bind_rule(text: str, table: Table, values: Mapping[str, Attribute] | None) -> Rule:
    """`values` is None when the rule is only being checked."""
    binder = RuleBinder(table.schema, values)
    return Rule(binder.condition(text), binder.relation, binder.needs, binder.follows_clock)


class RuleBinder:
    def __init__(self, table: TableSchema, values: Mapping[str, Attribute] | None) -> None:
        self.table = table
        self.values = values
        self.relation = Relation(())
        self.columns: dict[Field, ColumnSchema] = {}
        self.needs = Needs.NOTHING
        self.follows_clock = False

    def condition(self, text: str) -> Expr:
        condition = self.bind(parse_condition(text, scan(text)))
        condition.fails = condition.fails or not is_condition(condition)
        self.follow_dates(condition)
        return condition

    def follow_dates(self, expr: Expr) -> None:
        """Whatever reads another value as a date can fail."""
        if expr.fails and reads_local_date(expr):
            self.needs |= Needs.TIME_ZONE
        if expr.fails and follows_date_modes(expr):
            self.needs |= Needs.DATE_MODES

    def bind(self, expr: Expr) -> Expr:
        match expr:
            case Name():
                return self._column(expr.parts)
            case Literal(parameter=None):  # without its place, which a template would take for one in the caller's text
                return constant(expr.reveal()) if expr.sql.startswith("'") else replace(expr, start=None)
            case RuleParameter():
                return self._values(expr, as_list=False)[0]
            case Call(window=None):
                return self._call(expr)
        advice = "A rule reads its own table's row; reach other tables with tenant_via or tenant_referenced_by."
        raise Refusal(Reason.UNSUPPORTED, f"It holds a subquery, window, variable or `?`. {advice}")

    def _column(self, parts: tuple[str, ...]) -> ColumnRef:
        table = self.table
        in_table = parts[:-1] in ((), (table.name,), (table.database, table.name))
        if in_table and (column := table.column(parts[-1])):
            return self.reference(column, table)
        similar = nearest(parts[-1], (column.name for column in table.columns))
        advice = f" Did you mean {similar}?" if similar else ""
        raise Refusal(Reason.UNKNOWN_COLUMN, f"{table.id} has no column {'.'.join(parts)}.{advice}")

    def reference(self, column: ColumnSchema, table: TableSchema) -> ColumnRef:
        field = Field(column.name, quote_name(column.name), types.column_type(column))
        self.relation.fields[fold(column.name)], self.columns[field] = field, column
        if column.computed and column.generation:
            self.needs |= _virtual_needs(column, table)
        return ColumnRef(self.relation, field, type=field.type, fails=column.computed)

    def _values(self, parameter: RuleParameter, *, as_list: bool) -> list[Expr]:
        if self.values is None:
            return [constant(None)]
        value = self.values.get(parameter.name)
        if value is None or (isinstance(value, tuple) and not as_list):
            raise _unfit(parameter)
        # An empty list admits nothing, under IN and NOT IN alike.
        return [constant(item) for item in (value or (None,) if isinstance(value, tuple) else (value,))]

    def _call(self, call: Call) -> Call:
        signature = SIGNATURES.get(call.name)
        if signature and (signature.group in _NOT_IN_RULES or call.name in RANDOM_FUNCTIONS):
            raise Refusal(Reason.FUNCTION, f"{call.name} cannot be used in a rule. Name the caller as :subject.")
        if call.detail == "REAL":
            raise Refusal(Reason.UNSUPPORTED, "The caller's sql_mode decides what REAL is. Write DOUBLE or FLOAT.")
        self.follows_clock |= bool(signature and signature.group == functions.CLOCK)
        parameters = [arg for arg in call.args if isinstance(arg, RuleParameter)]
        is_list = call.name in ("IN", "NOT IN")
        bound = [
            self._values(arg, as_list=is_list and index > 0) if isinstance(arg, RuleParameter) else [self.bind(arg)]
            for index, arg in enumerate(call.args)
        ]
        if parameters and call.name in _COMPARING:
            bound = self._compared_exactly(call, bound, parameters[0])
        call.args = [arg for group in bound for arg in group]
        if is_list:
            call = in_list(call.name, call.args[0], call.args[1:])
        if not (call.name in _AS_NUMBERS or call.name.startswith("IS ")) and any(map(self._is_padded, call.args)):
            advice = "Compare it as a number, or write LPAD(column + 0, 5, '0')."
            raise Refusal(Reason.UNSUPPORTED, f"MySQL does not always give a ZEROFILL column its zeros. {advice}")
        return self.followed(call)

    def followed(self, call: Call) -> Call:
        """Settles a call whose operands are bound, and notes what it needs."""
        reads_timestamp = not call.name.startswith("IS ") and any(map(self.is_timestamp, call.args))
        if reads_timestamp or call.name in functions.LOCAL_CLOCKS or call.name == "FROM_UNIXTIME":
            self.needs |= Needs.TIME_ZONE
        # Without a warning, NO_ZERO_DATE makes the date of a zero TIMESTAMP NULL.
        if rounds_a_written_time(call) or (reads_timestamp and "DATE" in (call.name, call.detail)):
            self.needs |= Needs.DATE_MODES
        return settle(call)

    def _compared_exactly(self, call: Call, bound: list[list[Expr]], parameter: RuleParameter) -> list[list[Expr]]:
        """A caller's value is held to its type, and its text to its exact characters, as a tenant is."""
        others = [group[0] for arg, group in zip(call.args, bound, strict=True) if not isinstance(arg, RuleParameter)]
        exact = []
        for arg, group in zip(call.args, bound, strict=True):
            if isinstance(arg, RuleParameter):
                if not all(types.comparable(value.type, other.type) for value in group for other in others):
                    raise _unfit(parameter)
                if all(other.type.family is Family.TEXT for other in others):
                    group = [exact_text(value) if value.type.family is Family.TEXT else value for value in group]
                elif any(map(_takes_text_as_double, others)):
                    group = list(map(_exact_number, group))
            exact.append(group)
        return exact

    def is_timestamp(self, expr: Expr) -> bool:
        return self._declared_type(expr).startswith("timestamp")

    def _is_padded(self, expr: Expr) -> bool:
        return self._declared_type(expr).endswith("zerofill")

    def _declared_type(self, expr: Expr) -> str:
        return self.columns[expr.field].column_type if isinstance(expr, ColumnRef) else ""


def _virtual_needs(column: ColumnSchema, table: TableSchema) -> Needs:
    """MySQL computes it with the caller's settings. One whose expression cannot be read may follow any."""
    binder, for_dates = RuleBinder(table, None), Needs.TIME_ZONE | Needs.DATE_MODES
    try:
        value = binder.condition(_ESCAPED.sub(r"\1", column.generation))
    except Refusal:
        return for_dates
    if types.column_type(column).family is Family.DATE and value.type.family is not Family.DATE:
        return for_dates
    return binder.needs | Needs.TIME_ZONE if binder.is_timestamp(value) else binder.needs


def exact_text(value: Expr) -> Expr:
    return Call("COLLATE", [value], ("(", f" COLLATE {EXACT})"), EXACT, type=replace(value.type, spells=None))


def _takes_text_as_double(expr: Expr) -> bool:
    """Only for a stored integer does MySQL always convert a number in quotes exactly."""
    is_stored = isinstance(expr, ColumnRef) and not expr.fails
    return expr.type.family is Family.DECIMAL or (expr.type.family is Family.INTEGER and not is_stored)


def _exact_number(value: Expr) -> Expr:
    """As a DOUBLE, a long number would equal its neighbours."""
    spelled = value.type.spells
    if not spelled or spelled.size + spelled.scale <= _DOUBLE_DIGITS:
        return value
    kind = f"DECIMAL({spelled.size + spelled.scale}, {spelled.scale})"
    return Call("CAST", [value], ("CAST(", f" AS {kind})"), kind, type=spelled)


def _unfit(parameter: RuleParameter) -> Refusal:
    advice = "Ask the operator to set it."
    return Refusal(
        Reason.ACCESS, f"This table needs your login to carry a fitting value for :{parameter.name}. {advice}"
    )
