"""The values of SET and KILL: constants, parameters, variables, and the functions that clients edit sql_mode with."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from math import prod

from msgspec import Struct

from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.session.reader import Reader
from sqlweir_policy.sql.scan import Kind
from sqlweir_policy.values import Value, unmarked

_MAX_DEPTH = 32
_MAX_FACTORS = 16
_MAX_CHARACTERS = 4096
_CONSTANTS: dict[str, Value] = {"NULL": None, "TRUE": 1, "FALSE": 0}


class Constant(Struct, frozen=True):
    value: Value


class Parameter(Struct, frozen=True):
    index: int


class Variable(Struct, frozen=True):
    name: str


class Call(Struct, frozen=True):
    function: Callable[[list[Value]], Value]
    arguments: tuple["Expression", ...]


Expression = Constant | Parameter | Variable | Call


def read_expression(reader: Reader, depth: int = 0) -> Expression:
    if depth > _MAX_DEPTH:
        raise Refusal(Reason.LIMIT, f"The value is nested over {_MAX_DEPTH} levels deep. Give it as a literal.")
    factors = [_factor(reader, depth)]
    while reader.accept("*"):
        factors.append(_factor(reader, depth))
    return factors[0] if len(factors) == 1 else Call(_product, tuple(factors))


def evaluate(expression: Expression, variable: Callable[[str], Value], parameters: Sequence[Value]) -> Value:
    match expression:
        case Constant(value):
            return value
        case Variable(name):
            return variable(name)
        case Parameter(index):
            if index >= len(parameters):
                raise Refusal(Reason.SYNTAX, "A `?` needs a prepared statement. Prepare it, or write the value.")
            value = parameters[index]
            return value.decode(errors="replace") if isinstance(value, bytes) else unmarked(value)
        case Call(function, arguments):
            return function([evaluate(argument, variable, parameters) for argument in arguments])


def _factor(reader: Reader, depth: int) -> Expression:
    if reader.accept("( SELECT", "("):
        inner = read_expression(reader, depth + 1)
        if not reader.accept(")"):
            raise _too_complex()
        return inner
    if sign := reader.accept("-", "+"):
        return Constant(-reader.integer() if sign == "-" else reader.integer())
    if reader.peek().kind is Kind.INTEGER:
        return Constant(reader.integer())
    lexeme = reader.take()
    if lexeme.key in ("_UTF8MB4", "_UTF8MB3", "_UTF8", "_LATIN1", "_ASCII", "_BINARY"):
        return Constant(reader.text())
    if lexeme.key in _CONSTANTS:
        return Constant(_CONSTANTS[lexeme.key])
    if lexeme.key in _FUNCTIONS and reader.accept("("):
        return Call(_FUNCTIONS[lexeme.key], _arguments(reader, depth))
    match lexeme.kind:
        case Kind.STRING | Kind.NATIONAL_STRING:
            pieces = [lexeme.text]
            while reader.peek().kind is Kind.STRING:
                pieces.append(reader.text())
            return Constant("".join(pieces))
        case Kind.DECIMAL:
            return Constant(Decimal(lexeme.text))
        case Kind.PLACEHOLDER:
            return Parameter(reader.placeholders - 1)
        case Kind.SYSTEM_VARIABLE:
            return Variable(lexeme.text)
        case Kind.WORD | Kind.NAME if not depth and reader.peek().key != "(":
            return Constant(lexeme.text)
        case Kind.END:
            raise reader.error("Expected a value.")
    raise _too_complex()


def _arguments(reader: Reader, depth: int) -> tuple[Expression, ...]:
    arguments = [read_expression(reader, depth + 1)]
    while reader.expect(",", ")") == ",":
        arguments.append(read_expression(reader, depth + 1))
    return tuple(arguments)


def _too_complex() -> Refusal:
    return Refusal(
        Reason.UNSUPPORTED,
        "Here a value is a literal, an @@variable, or CONCAT or REPLACE of those. Work it out with SELECT first.",
    )


def _texts(values: list[Value]) -> list[str]:
    if not all(isinstance(value, str | int) for value in values):
        raise _too_complex()
    return [str(value) for value in values]


def _check_length(length: int) -> None:
    if length > _MAX_CHARACTERS:
        raise Refusal(Reason.LIMIT, f"The value is over {_MAX_CHARACTERS:,} characters, and no setting is that long.")


def _concat(values: list[Value]) -> Value:
    if None in values:
        return None
    texts = _texts(values)
    _check_length(sum(map(len, texts)))
    return "".join(texts)


def _replace(values: list[Value]) -> Value:
    if len(values) != 3:
        raise Refusal(Reason.SYNTAX, "REPLACE takes three arguments: the text, what to find, and what to put there.")
    if None in values:
        return None
    text, old, new = _texts(values)
    if not old:
        return text
    _check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _product(values: list[Value]) -> Value:
    factors = [value for value in values if isinstance(value, int)]
    if len(factors) < len(values) or len(factors) > _MAX_FACTORS or abs(prod(factors)) >= 2**63:
        raise _too_complex()
    return prod(factors)


_FUNCTIONS = {"CONCAT": _concat, "REPLACE": _replace}
