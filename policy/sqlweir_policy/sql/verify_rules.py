"""Finds a row rule among a wrapper's parsed tests, for `verify.py`."""

from collections.abc import Iterator

from msgspec import Struct

from sqlweir_policy.catalog.model import Table
from sqlweir_policy.catalog.schema import fold
from sqlweir_policy.principal import Principal
from sqlweir_policy.sql.rules import rule_values
from sqlweir_policy.sql.tree import Call, Expr, Literal, Name, RuleParameter
from sqlweir_policy.sql.walks import operands

# A rule may take its operands in these types.
_EXACT_TYPES = ("TIME(6)", "DATETIME(6)", "DOUBLE", "FLOAT", "DECIMAL(", "SIGNED", "UNSIGNED", "YEAR")


class RuleFinder(Struct, frozen=True):
    table: Table
    alias: str
    principal: Principal

    def holds(self, rule: Expr, tests: list[Expr]) -> bool:
        """Whether the conjuncts hold the rule, or each part of its AND, bare, under IS TRUE or under a guard."""
        guarded = [
            test.args[-1]
            for test in tests
            if isinstance(test, Call) and (test.name, len(test.args)) in (("CASE", 2), ("IS TRUE", 1))
        ]
        if any(self._is_rule(rule, test) for test in tests + guarded):
            return True
        return isinstance(rule, Call) and rule.name == "AND" and all(self.holds(part, tests) for part in rule.args)

    def _is_rule(self, rule: Expr, test: Expr) -> bool:
        is_cast = isinstance(test, Call) and test.name == "CAST" and test.detail.startswith(_EXACT_TYPES)
        adds_zero = is_call(test, "+") and value_of(operands(test)[1]) == 0
        if (is_cast or adds_zero) and self._is_rule(rule, operands(test)[0]):
            return True
        if _finds_zero_date(rule, test, self.alias, self.table):
            return self._is_rule(rule, operands(test)[0])
        if isinstance(rule, Name):
            return (
                isinstance(test, Name) and test.parts[0] == self.alias and fold(test.parts[-1]) == fold(rule.parts[-1])
            )
        if isinstance(rule, Literal):  # `_utf8mb4'a'` is read back as bytes, but keeps its spelling
            return value_of(test) == rule.reveal() or (isinstance(test, Literal) and test.sql == rule.sql)
        if isinstance(rule, RuleParameter):
            return value_of(test) == rule_values(self.principal)[rule.name]
        if not (isinstance(rule, Call) and isinstance(test, Call)):
            return False
        if (rule.name, rule.detail) != (test.name, test.detail):
            return False
        wanted = list(self._with_values(rule.args))
        return len(wanted) == len(test.args) and all(
            self._is_rule(a, b) for a, b in zip(wanted, test.args, strict=True)
        )

    def _with_values(self, args: list[Expr]) -> Iterator[Expr]:
        for arg in args:
            if isinstance(arg, RuleParameter):
                value = rule_values(self.principal)[arg.name]
                yield from (Literal("", item) for item in (value or (None,) if isinstance(value, tuple) else (value,)))
            else:
                yield arg


def _finds_zero_date(rule: Expr, test: Expr, alias: str, table: Table) -> bool:
    """Whether the rule tests a NOT NULL date for NULL, and the test adds the zero date, as a WHERE would."""
    match rule, test:
        case (
            Call(name=name, args=[Name(parts)]),
            Call(name="OR" | "AND", args=[_, Call(name="=" | "<>" as compared, args=[_, Literal(sql="0")]) as zero]),
        ) if (column := table.schema.column(parts[-1])) and ("NULL" in name or "UNKNOWN" in name):
            is_required_date = column.data_type in ("date", "datetime") and not column.nullable
            is_zero = isinstance(read := zero.args[0], Name) and read.parts == (alias, column.name)
            return is_required_date and is_zero and (compared == "<>") == ("NOT" in name) == is_call(test, "AND")
    return False


def is_call(expr: Expr, name: str, *columns: tuple[str, str]) -> bool:
    if not isinstance(expr, Call) or expr.name != name:
        return False
    return not columns or [arg.parts if isinstance(arg, Name) else None for arg in expr.args] == list(columns)


def value_of(expr: Expr) -> object:
    """A constant's value; any other expression stands for itself, and so equals none."""
    if isinstance(expr, Call) and (expr.name, expr.detail) == ("COLLATE", "utf8mb4_0900_bin"):
        return value_of(expr.args[0])
    if isinstance(expr, Call) and expr.name == "NEGATE" and isinstance(value := value_of(expr.args[0]), int | float):
        return -value
    return expr.reveal() if isinstance(expr, Literal) and expr.parameter is None else expr
