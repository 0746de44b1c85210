"""What a result means: the definitions behind it, its range, its units, and what not to conclude from it."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from sqlweir_policy.catalog.semantics import Conversion, Sensitivity, highest_sensitivity
from sqlweir_policy.spec.generate import Unit, rate_date
from sqlweir_policy.spec.joins import join_to_many
from sqlweir_policy.spec.model import Grain
from sqlweir_policy.spec.question import Question
from sqlweir_policy.spec.ranges import starts_period


class MetricMeta(Struct, frozen=True, omit_defaults=True):
    version: int
    description: str
    unit: str | None = None
    unit_dimension: str | None = None  # each row's unit is its value of this dimension


class RangeMeta(Struct, frozen=True, omit_defaults=True):
    start: str
    end_exclusive: str
    timezone: str
    grain: Grain | None = None


class SpecMeta(Struct, frozen=True):
    dataset: str
    version: int
    metrics: Mapping[str, MetricMeta]
    time_range: RangeMeta | None
    sensitivity: Sensitivity  # the highest of all that the spec names
    freshness_seconds: int | None
    caveats: tuple[str, ...]

    def sentences(self) -> Iterator[str]:
        age = f"; a result can be {self.freshness_seconds:,} seconds old" if self.freshness_seconds else ""
        yield f"Dataset {self.dataset}, version {self.version}, {self.sensitivity}{age}."
        if span := self.time_range:
            yield f"From {span.start} until before {span.end_exclusive}, with days in {span.timezone}."
        for id_, metric in self.metrics.items():
            unit = metric.unit or (metric.unit_dimension and f"each row's {metric.unit_dimension}")
            yield f"{id_}, version {metric.version}{f', in {unit}' if unit else ''}: {metric.description}"
        yield from self.caveats


def meta_of(question: Question, units: list[Unit], now: float) -> SpecMeta:
    dataset, span, clock = question.dataset, question.span, question.dataset.clock
    metrics = {
        metric.term.id: MetricMeta(metric.term.version, metric.term.description, unit.name, unit.dimension)
        for metric, unit in zip(question.metrics, units, strict=True)
    }
    time_range = None
    if span and clock:
        start, end = (instant.astimezone(clock.business).isoformat() for instant in (span.start, span.end))
        time_range = RangeMeta(start, end, str(clock.business), question.grain)
    dimensions = (*question.dimensions, *(each for each, _ in question.filters))
    terms = [dataset.term, *(each.term for each in dimensions), *(each.term for each in question.metrics)]
    sensitivity = highest_sensitivity(terms)
    caveats = tuple(dict.fromkeys(_caveats(question, now)))
    version = dataset.term.version
    return SpecMeta(dataset.term.id, version, metrics, time_range, sensitivity, dataset.freshness_seconds, caveats)


def _caveats(question: Question, now: float) -> Iterator[str]:
    dataset, span, clock, grain = question.dataset, question.span, question.dataset.clock, question.grain
    yield from dataset.caveats
    for metric in question.metrics:
        yield from (f"{metric.term.id}: {caveat}" for caveat in metric.caveats)
        for conversion in filter(None, (measure.conversion for measure in metric.measures)):
            yield f"{metric.term.id}: {_converted(conversion, question)}"
    for dimension in filter(join_to_many, question.dimensions):
        counted = f"A row of {dataset.term.id} counts in full under each {dimension.term.id} that it has"
        yield f"{counted}, so the groups do not add up to the total."
    if span and span.end.timestamp() > now:
        yield "The range has not ended yet, so its figures can still change."
    if span and clock and grain:
        for which, instant in (("first", span.start), ("last", span.end)):
            if not starts_period(instant, grain, clock):
                yield f"The range covers only a part of its {which} {grain}."


def _converted(conversion: Conversion, question: Question) -> str:
    day = rate_date(conversion, question) or "each row's own day"
    rounded = "each amount" if conversion.rounds == "row" else "the result"
    how = f"at the rates of {day}, rounding {rounded} to {conversion.decimals} places"
    return f"Converted to {conversion.to} {how}. It is NULL where an amount has no rate."
