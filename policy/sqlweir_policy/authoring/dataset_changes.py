"""What a role's datasets offer that they did not before. For a role without SQL, that is all that it can read."""

from collections.abc import Iterator, Mapping

from sqlweir_policy.catalog.semantics import Dataset, Dimension, Metric


def dataset_exposures(old: Mapping[str, Dataset], new: Mapping[str, Dataset]) -> Iterator[str]:
    for id_, dataset in new.items():
        before = old.get(id_)
        if before is None or before.table.schema.id != dataset.table.schema.id:
            yield f"dataset {id_}, on {dataset.table.schema.id}"
            before = None
        else:
            yield from _limits(before, dataset)
        for name, dimension in dataset.dimensions.items():
            was = before.dimensions.get(name) if before else None
            if was is None or _source(was, dataset) != _source(dimension, dataset):
                yield f"dimension {id_}.{name}: {_source(dimension, dataset)}"
            elif gained := [use for use in _uses(dimension) if use not in _uses(was)]:
                yield f"uses of the dimension {id_}.{name}: {', '.join(gained)}"
        for name, metric in dataset.metrics.items():
            earlier = before.metrics.get(name) if before else None
            if earlier is None:
                yield f"metric {id_}.{name}: {_definition(metric)}"
            elif _definition(earlier) != _definition(metric):
                unversioned = f"; it is still version {metric.term.version}" * (
                    earlier.term.version == metric.term.version
                )
                yield f"metric {id_}.{name}: now {_definition(metric)}; was {_definition(earlier)}{unversioned}"


def _limits(before: Dataset, dataset: Dataset) -> Iterator[str]:
    id_, was, clock = dataset.term.id, before.clock, dataset.clock
    for condition in (each for each in before.conditions if each not in dataset.conditions):
        instead = "".join(f", but to ({each})" for each in dataset.conditions)
        yield f"rows of the dataset {id_}: no longer limited to ({condition}){instead}"
    if clock and (not was or was.column.name != clock.column.name):
        yield f"the dataset {id_} by the time in {clock.column.name}"
    if was and was.max_days and (not clock or not clock.max_days or clock.max_days > was.max_days):
        yield f"more than {was.max_days} days of the dataset {id_} at once"


def _source(dimension: Dimension, dataset: Dataset) -> str:
    table = dimension.path[-1].target if dimension.path else dataset.table
    steps = [f"{hop.source.schema.name}.{ours}" for hop in dimension.path for ours, _ in hop.pairs]
    return f"{table.schema.id}.{dimension.column.name}" + f", by way of {', '.join(steps)}" * bool(steps)


def _uses(dimension: Dimension) -> list[str]:
    return ["group"] * dimension.groups + ["filter"] * dimension.filters


def _definition(metric: Metric) -> str:
    parts = []
    for measure in metric.measures:
        words = [f"{measure.aggregate} of {measure.column.name if measure.column else 'rows'}"]
        words += [f"where ({condition})" for condition in measure.conditions]
        if how := measure.conversion:
            rate = f"{how.rates.target.schema.id}.{how.rate_column}"
            words.append(f"in {how.to} by {rate} on {how.on}, each {how.rounds} to {how.decimals} places")
        parts.append(" ".join(words))
    return " over ".join(parts) + f", to {metric.decimals} places" * (metric.decimals is not None)
