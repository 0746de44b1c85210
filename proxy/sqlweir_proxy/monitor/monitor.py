"""Readiness, the metrics' text, and the chores of each second."""

import math
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import trio
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric

from sqlweir_proxy.audit import AuditLog
from sqlweir_proxy.audit.writer import TEND_SECONDS
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.monitor.pooling import Pooling
from sqlweir_proxy.monitor.samples import measure
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.upstream.probe import Probe

CONDITION_SECONDS = 2
_REMEMBERED_SECONDS = 0.5  # anyone may ask, so asking must not be a way to load the database
_OF_THE_PROCESS = ("process_cpu_seconds", "process_resident_memory_bytes", "process_open_fds")


class Monitor:
    """Workers add up their metrics through the folder `shared`."""

    def __init__(
        self, gateway: Gateway, audit: AuditLog, pools: Mapping[str, Pool], shared: Path | None = None
    ) -> None:
        self._gateway, self._audit, self._pools = gateway, audit, pools
        self._pooling = Pooling(shared) if shared else None
        self._process = ProcessCollector(registry=None)
        self._probe = Probe()
        self.conditions: dict[str, Callable[[], Awaitable[bool]]] = {"database": self._reaches_a_source}
        self._met: dict[str, bool] = {}
        self._checked_at = -math.inf
        self._checking = trio.Lock()

    async def run(self) -> None:
        try:
            while True:
                self._publish()
                await trio.sleep(TEND_SECONDS)
                self._audit.tend()
                self._audit.turns.keep_while_alone()
        finally:
            self._publish()
            self._probe.close()

    async def readiness(self) -> dict[str, bool]:
        """Each thing that a statement needs, and whether it is there."""
        async with self._checking:
            if trio.current_time() > self._checked_at + _REMEMBERED_SECONDS:
                self._met = dict.fromkeys(self.conditions, False)
                with trio.move_on_after(CONDITION_SECONDS):
                    async with trio.open_nursery() as nursery:
                        for name in self.conditions:
                            nursery.start_soon(self._check, name)
                self._checked_at = trio.current_time()
        return {"accepting": not self._gateway.closing, "audit": not self._audit.failing, **self._met}

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> list[Metric]:
        metrics = self._measure()
        if self._pooling:
            self._pooling.add_others_to(metrics)
        return metrics

    def _measure(self) -> list[Metric]:
        process = [metric for metric in self._process.collect() if metric.name in _OF_THE_PROCESS]
        return measure(self._gateway, self._audit, self._pools) + process

    def _publish(self) -> None:
        if self._pooling:
            self._pooling.publish(self._measure())

    async def _check(self, name: str) -> None:
        self._met[name] = await self.conditions[name]()

    async def _reaches_a_source(self) -> bool:
        return await self._probe.reaches_any([pool.source for pool in self._pools.values()])
