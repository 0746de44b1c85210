"""Writes the SQL that answers a question. Names come from the catalog, and the caller's values are quoted constants."""

from datetime import date

from msgspec import Struct

from sqlweir_policy.catalog.model import Use
from sqlweir_policy.catalog.schema import quote_name
from sqlweir_policy.catalog.semantics import PERIOD, Aggregate, Conversion, Dataset, Dimension, Measure, Metric
from sqlweir_policy.errors import Reason, Refusal
from sqlweir_policy.spec import days
from sqlweir_policy.spec.conditions import Condition, conditions_of
from sqlweir_policy.spec.joins import Joins, aliased, join_to_many
from sqlweir_policy.spec.question import Question
from sqlweir_policy.spec.refusals import refusal
from sqlweir_policy.sql.literals import quote_text
from sqlweir_policy.sql.scope import Scoper

_FUNCTIONS = {"sum": "SUM(", "avg": "AVG(", "count": "COUNT(", "count_distinct": "COUNT(DISTINCT "}
_EXACT_ONE = "1.000000000000"  # MySQL gives a quotient only four more places than its dividend has
_IN_EXPRESSIONS = Use.DISPLAY | Use.AGGREGATE


class Unit(Struct, frozen=True):
    """What an amount is in: one unit, or for each row the value of a dimension."""

    name: str | None = None
    dimension: str | None = None


def unit_column(measure: Measure, dataset: Dataset) -> str | None:
    """The column that must have one value among the rows that the measure adds up."""
    adds = measure.aggregate in ("sum", "avg") and not measure.conversion
    return dataset.table.units.get(measure.column.name) if adds and measure.column else None


def unit_dimensions(measure: Measure, dataset: Dataset) -> list[Dimension]:
    column = unit_column(measure, dataset)
    return [each for each in dataset.dimensions.values() if not each.path and each.column.name == column]


class Generator:
    """A group appears if at least one of the metrics has a row in it."""

    def __init__(self, question: Question, scoper: Scoper) -> None:
        self._question = question
        self._dataset = dataset = question.dataset
        grant = scoper.role.grants.get(dataset.table.schema.id)
        self._uses = grant.uses if grant else {}
        self._joins = Joins(dataset.table, scoper.principal, scoper.role)

        def read(texts: tuple[str, ...], owner: str) -> list[Condition]:
            return conditions_of(texts, dataset.table, self._joins.home, scoper, owner)

        measures = {each: read(each.conditions, m.term.id) for m in question.metrics for each in m.measures}
        first, *others = measures.values()
        shared = [test for test in first if all(test in tests for tests in others)]
        # What holds for every measure goes into WHERE, where an index can serve it. The rest is each one's own.
        self._common = list(dict.fromkeys(read(dataset.conditions, dataset.term.id) + shared))
        self._own = {each: [test for test in tests if test not in self._common] for each, tests in measures.items()}

    def statement(self, limit: int) -> str:
        question, joins, clock = self._question, self._joins, self._dataset.clock
        groups = {each.term.id: joins.group(each) for each in question.dimensions}
        if question.grain and clock:
            groups = {PERIOD: days.period_start(self._business_day(), question.grain, clock), **groups}
        metrics = {each.term.id: self._metric(each) for each in question.metrics}
        for dimension, test in question.filters:
            joins.filter(dimension, test)
        source, tests = joins.clauses()
        items = (f"{sql} AS {quote_name(label)}" for label, sql in (groups | metrics).items())
        clauses = {
            "SELECT": ", ".join(items),
            "FROM": source,
            "WHERE": " AND ".join(self._row_tests() + tests),
            "GROUP BY": ", ".join(str(position + 1) for position in range(len(groups))),
            "HAVING": " AND ".join(test.sql(metrics[metric.term.id]) for metric, test in question.thresholds),
            "ORDER BY": ", ".join(f"{position} {direction}" for position, direction in question.order),
            "LIMIT": str(limit),
        }
        return " ".join(f"{keyword} {sql}" for keyword, sql in clauses.items() if sql)

    def unit(self, metric: Metric) -> Unit:
        """Refuses a metric that would mix units. A ratio has its numerator's, unless the denominator has one too."""
        numerator, *rest = (self._measure_unit(measure, metric) for measure in metric.measures)
        unit = numerator if all(each == Unit() for each in rest) else Unit()
        return Unit(metric.unit) if unit == Unit() else unit

    def _measure_unit(self, measure: Measure, metric: Metric) -> Unit:
        if measure.conversion:
            return Unit(measure.conversion.to)
        if (column := unit_column(measure, self._dataset)) is None:
            return Unit()
        question, carriers = self._question, unit_dimensions(measure, self._dataset)
        pins = [test.pin[1] for test in self._common + self._own[measure] if test.pin and test.pin[0] == column]
        pins += [test.only_value for each, test in question.filters if each in carriers and test.only_value is not None]
        if pins:
            return Unit(pins[0])
        if grouped := [each for each in carriers if each in question.dimensions]:
            return Unit(dimension=grouped[0].term.id)
        ways = [f"add {each.term.id} to dimensions" for each in carriers if each.groups]
        ways += [f"filter {each.term.id} with eq" for each in carriers if each.filters]
        advice = f"To keep them apart, {', or '.join(ways)}." if ways else "No dimension of yours keeps them apart."
        raise Refusal(Reason.UNITS, f"metrics: {metric.term.id} would add up amounts in different units. {advice}")

    def _row_tests(self) -> list[str]:
        clock, span = self._dataset.clock, self._question.span
        tests = days.range_tests(self._column(clock.column.name), span, clock) if clock and span else []
        tests += [test.sql for test in self._common]
        if all(self._own.values()):
            tests.append(f"({' OR '.join(dict.fromkeys(map(_all, self._own.values())))})")
        return tests

    def _metric(self, metric: Metric) -> str:
        for measure in metric.measures:
            self._check_restricted(measure, metric)
        sql, *denominator = (self._measure(each, is_rounded=metric.decimals is not None) for each in metric.measures)
        if denominator:
            sql = _quotient(sql, *denominator)
        return sql if metric.decimals is None else f"ROUND({sql}, {metric.decimals})"

    def _check_restricted(self, measure: Measure, metric: Metric) -> None:
        """Review would refuse these too, but in terms of SQL that the caller never wrote."""
        own, name = self._own[measure], metric.term.id
        aggregated = [measure.column.name] if measure.column else []
        read = [*aggregated, *(column for test in own for column in test.columns)]
        if own and any(_IN_EXPRESSIONS not in self._uses.get(column, _IN_EXPRESSIONS) for column in read):
            problem = f"{name} reads a restricted column, and cannot share a result with metrics of other conditions."
            raise refusal("metrics", f"{problem} Ask for it by itself.")
        if any(Use.DISPLAY not in self._uses.get(column, Use.DISPLAY) for column in aggregated):
            for dimension in self._question.dimensions:
                if hop := join_to_many(dimension):
                    join = f"the one-to-many join from {hop.source.schema.name} to {hop.target.schema.name}"
                    problem = f"{name} cannot be grouped by {dimension.term.id}, which lies across {join}."
                    raise refusal("dimensions", f"{problem} Filter by it instead.")

    def _measure(self, measure: Measure, *, is_rounded: bool) -> str:
        own, conversion = self._own[measure], measure.conversion

        def aggregated(value: str, function: Aggregate = measure.aggregate) -> str:
            if function == "avg" and (is_rounded or conversion):  # AVG may have fewer places than are asked for
                return f"({_quotient(aggregated(value, 'sum'), aggregated(value, 'count'))})"
            return f"{_FUNCTIONS[function]}{f'CASE WHEN {_all(own)} THEN {value} END' if own else value})"

        if measure.column is None:
            return aggregated("1" if own else "*")
        amount = self._column(measure.column.name)
        if conversion is None:
            return aggregated(amount)
        value = f"{amount} * {self._rate(conversion)}"
        result = aggregated(f"ROUND({value}, {conversion.decimals})" if conversion.rounds == "row" else value)
        # A total that left out the rows without a rate would look right, and be too low.
        complete = f"{aggregated(value, 'count')} = {aggregated(amount, 'count')}"
        return f"CASE WHEN {complete} THEN ROUND({result}, {conversion.decimals}) END"

    def _rate(self, conversion: Conversion) -> str:
        hop, joins, to = conversion.rates, self._joins, quote_text(conversion.to)
        rates, day = joins.new_alias(hop.target), rate_date(conversion, self._question)
        tests = [
            joins.tie(hop, joins.home, rates, f"Converting to {conversion.to}"),
            f"{rates}.{quote_name(conversion.date_column)} = {days.date_literal(day) if day else self._business_day()}",
        ]
        if conversion.to_column:
            tests.append(f"{rates}.{quote_name(conversion.to_column)} = {to}")
        rate = f"SELECT {rates}.{quote_name(conversion.rate_column)} FROM {aliased(hop.target, rates)}"
        return f"CASE WHEN {self._column(hop.pairs[0][0])} = {to} THEN 1 ELSE ({rate} WHERE {' AND '.join(tests)}) END"

    def _business_day(self) -> str:
        clock, span = self._dataset.clock, self._question.span
        assert clock and span
        return days.business_day(self._column(clock.column.name), span, clock)

    def _column(self, name: str) -> str:
        return f"{self._joins.home}.{quote_name(name)}"


def rate_date(conversion: Conversion, question: Question) -> date | None:
    """None where each row has its own."""
    if isinstance(conversion.on, date):
        return conversion.on
    return question.last_day if conversion.on == "range_end" else None


def _quotient(dividend: str, divisor: str) -> str:
    return f"{dividend} * {_EXACT_ONE} / NULLIF({divisor}, 0)"


def _all(conditions: list[Condition]) -> str:
    return f"({' AND '.join(test.sql for test in conditions)})"
