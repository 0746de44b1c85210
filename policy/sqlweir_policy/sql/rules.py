"""Row rules: the `rows` and `when` conditions of the policy file, bound to their table and to the caller."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import ColumnSchema, fold, quote_name
from sqlweir_policy.errors import Reason, Refusal, nearest
from sqlweir_policy.principal import Attribute, Principal
from sqlweir_policy.sql import functions, types
from sqlweir_policy.sql.date_modes import follows_date_modes, reads_local_date, rounds_a_written_time
from sqlweir_policy.sql.functions import SIGNATURES
from sqlweir_policy.sql.keywords import COMPARISONS, RANDOM_FUNCTIONS
from sqlweir_policy.sql.leakproof import is_condition, settle
from sqlweir_policy.sql.literals import constant
from sqlweir_policy.sql.parse import parse_condition
from sqlweir_policy.sql.scan import scan
from sqlweir_policy.sql.tree import Call, ColumnRef, Expr, Field, Literal, Name, Relation, RuleParameter, in_list
from sqlweir_policy.sql.types import Family

EXACT = "utf8mb4_0900_bin"  # under it, only the same characters are equal
_COMPARING = COMPARISONS | {"IN", "NOT IN", "BETWEEN", "NOT BETWEEN"}
_AS_NUMBERS = _COMPARING | {"+", "-", "*", "/", "%", "DIV", "&", "|", "AND", "OR", "NOT"}
_NOT_IN_RULES = (functions.AGGREGATE, functions.WINDOW, functions.SESSION)
_ESCAPED = re.compile(r"\\(.)")  # information_schema escapes a column's expression once more


class Rule(Struct):
    condition: Expr
    relation: Relation  # set its alias before emitting the condition
    follows_time_zone: bool
    follows_date_modes: bool
    follows_clock: bool


def rule_values(principal: Principal) -> dict[str, Attribute]:
    purpose = {} if principal.purpose is None else {"purpose": principal.purpose}
    return {**dict(principal.attributes), **purpose, "subject": principal.subject}


def bind_rule(text: str, table: Table, values: Mapping[str, Attribute] | None) -> Rule:
    """`values` is None when the rule is only being checked."""
    binder = _RuleBinder(table, values)
    condition = binder.bind(parse_condition(text, scan(text)))
    condition.fails = condition.fails or not is_condition(condition)
    if condition.fails:  # as whatever reads another value as a date can
        binder.follows_time_zone |= reads_local_date(condition)
        binder.follows_date_modes |= follows_date_modes(condition)
    return Rule(condition, binder.relation, binder.follows_time_zone, binder.follows_date_modes, binder.follows_clock)


class _RuleBinder:
    def __init__(self, table: Table, values: Mapping[str, Attribute] | None) -> None:
        self.table = table
        self.values = values
        self.relation = Relation(())
        self.follows_time_zone = False
        self.follows_date_modes = False
        self.follows_clock = False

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
        schema = self.table.schema
        in_table = parts[:-1] in ((), (schema.name,), (schema.database, schema.name))
        for column in schema.columns:
            if in_table and fold(column.name) == fold(parts[-1]):
                field = Field(column.name, quote_name(column.name), types.column_type(column))
                self.relation.fields[fold(column.name)] = field
                if column.computed and column.generation:
                    self._follow_virtual(column)
                return ColumnRef(self.relation, field, type=field.type, fails=column.computed)
        similar = nearest(parts[-1], (column.name for column in schema.columns))
        advice = f" Did you mean {similar}?" if similar else ""
        raise Refusal(Reason.UNKNOWN_COLUMN, f"{schema.id} has no column {'.'.join(parts)}.{advice}")

    def _follow_virtual(self, column: ColumnSchema) -> None:
        """MySQL computes it with the caller's settings. One whose expression cannot be read may follow any."""
        try:
            inner = bind_rule(_ESCAPED.sub(r"\1", column.generation), self.table, None)
        except Refusal:
            self.follows_time_zone = self.follows_date_modes = True
            return
        value = inner.condition
        is_parsed = types.column_type(column).family is Family.DATE and value.type.family is not Family.DATE
        self.follows_time_zone |= inner.follows_time_zone or is_parsed or self._is_timestamp(value)
        self.follows_date_modes |= inner.follows_date_modes or is_parsed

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
        self.follows_time_zone |= call.name in functions.LOCAL_CLOCKS
        self.follows_time_zone |= call.name == "FROM_UNIXTIME"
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
        self.follows_time_zone |= not call.name.startswith("IS ") and any(map(self._is_timestamp, call.args))
        self.follows_date_modes |= rounds_a_written_time(call)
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
                    group = [_exact_text(value) if value.type.family is Family.TEXT else value for value in group]
            exact.append(group)
        return exact

    def _is_timestamp(self, expr: Expr) -> bool:
        return self._declared_type(expr).startswith("timestamp")

    def _is_padded(self, expr: Expr) -> bool:
        return self._declared_type(expr).endswith("zerofill")

    def _declared_type(self, expr: Expr) -> str:
        column = self.table.schema.column(expr.field.name) if isinstance(expr, ColumnRef) else None
        return column.column_type if column else ""


def _exact_text(value: Expr) -> Expr:
    return Call("COLLATE", [value], ("(", f" COLLATE {EXACT})"), EXACT, type=replace(value.type, spells=None))


def _unfit(parameter: RuleParameter) -> Refusal:
    advice = "Ask the operator to set it."
    return Refusal(
        Reason.ACCESS, f"This table needs your login to carry a fitting value for :{parameter.name}. {advice}"
    )
