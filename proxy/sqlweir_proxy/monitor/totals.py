"""Adds up the metrics of several workers, since a scrape reaches only one of them.

Each keeps its latest figures in a file. Sums are made from the files alone, so no counter ever seems to go back.
prometheus-client's own way would cost every statement a lock and a mapped write for each series that it touches.
"""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from prometheus_client.core import Metric

_Series = tuple[str, tuple[tuple[str, str], ...]]  # a name and its labels
_Figures = list[tuple[_Series, float]]
_NOT_ADDED = "sqlweir_audit_last_record"  # the workers share one chain


class Totals:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / f"{os.getpid()}.{secrets.token_hex(4)}.metrics"

    def publish(self, metrics: Iterable[Metric]) -> None:
        figures = [((s.name, tuple(s.labels.items())), s.value) for metric in metrics for s in metric.samples]
        draft = self._file.with_suffix(".draft")
        with suppress(OSError):  # on a full disk the last figures stand
            draft.write_bytes(msgspec.msgpack.encode(figures))
            draft.replace(self._file)

    def add_others_to(self, metrics: list[Metric]) -> None:
        """What a dead worker counted still counts. Its gauges do not."""
        self.publish(metrics)
        others = [(_is_alive(file), _read(file)) for file in self._folder.glob("*.metrics") if file != self._file]
        for metric in metrics:
            counted = [figures for is_alive, figures in others if is_alive or metric.type != "gauge"]
            for index, sample in enumerate(metric.samples):
                series = sample.name, tuple(sample.labels.items())
                values = [sample.value, *(figures.get(series, 0) for figures in counted)]
                metric.samples[index] = sample._replace(value=(max if sample.name == _NOT_ADDED else sum)(values))


def _read(file: Path) -> dict[_Series, float]:
    return dict(msgspec.msgpack.decode(file.read_bytes(), type=_Figures))


def _is_alive(file: Path) -> bool:
    try:
        os.kill(int(file.name.partition(".")[0]), 0)
    except OSError:
        return False
    return True
