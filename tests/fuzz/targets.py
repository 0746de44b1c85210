"""Every target by name. Each is a context manager that takes a MySQL."""

from tests.fuzz import fronts, plans, specs, sql, wire

_ALL = (
    wire.framing,
    wire.messages,
    wire.parameters,
    wire.results,
    sql.lexemes,
    sql.constants,
    plans.plans,
    specs.specs,
    fronts.commands,
    fronts.bodies,
)
TARGETS = {target.__name__: target for target in _ALL}
