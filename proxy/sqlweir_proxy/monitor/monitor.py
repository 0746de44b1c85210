"""Answers whether the proxy is ready, and with its metrics."""

import math
from collections.abc import Mapping
from pathlib import Path

import trio
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import Metric

from sqlweir_proxy.audit import AuditLog
from sqlweir_proxy.gateway.pipeline import Gateway
from sqlweir_proxy.identity import Access
from sqlweir_proxy.monitor.samples import measure
from sqlweir_proxy.monitor.totals import Totals
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.upstream.probe import Probe

_PROBE_SECONDS = 2
_PUBLISH_SECONDS = 1
_REMEMBERED_SECONDS = 0.5  # anyone may ask, so asking must not be a way to load the database
_OF_THE_PROCESS = ("process_cpu_seconds", "process_resident_memory_bytes", "process_open_fds")


class Monitor:
    """Workers add up their metrics through the folder `shared`."""

    def __init__(
        self, gateway: Gateway, audit: AuditLog, access: Access, pools: Mapping[str, Pool], shared: Path | None
    ) -> None:
        self._gateway, self._audit, self._access, self._pools = gateway, audit, access, pools
        self._totals = Totals(shared) if shared else None
        self._process = ProcessCollector(registry=None)
        self._probe = Probe()
        self._reaches_a_source = False
        self._checked_at = -math.inf
        self._checking = trio.Lock()

    async def run(self) -> None:
        try:
            while True:
                self._publish()
                await trio.sleep(_PUBLISH_SECONDS)
        finally:
            self._publish()
            self._probe.close()

    async def readiness(self) -> dict[str, bool]:
        """Each thing that a statement needs, and whether it is there."""
        async with self._checking:
            if trio.current_time() > self._checked_at + _REMEMBERED_SECONDS:
                self._reaches_a_source = False
                with trio.move_on_after(_PROBE_SECONDS):
                    sources = [pool.source for pool in self._pools.values() if not pool.is_suspended]
                    self._reaches_a_source = await self._probe.reaches_any(sources)
                self._checked_at = trio.current_time()
        return {
            "accepting": not self._gateway.closing,
            "audit": not self._audit.failing,
            "database": self._reaches_a_source,
            "state": self._access.is_current,
        }

    def exposition(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> list[Metric]:
        """prometheus-client calls this."""
        metrics = self._measure()
        if self._totals:
            self._totals.add_others_to(metrics)
        return metrics

    def _measure(self) -> list[Metric]:
        process = [metric for metric in self._process.collect() if metric.name in _OF_THE_PROCESS]
        return measure(self._gateway, self._audit, self._pools) + process

    def _publish(self) -> None:
        if self._totals:
            self._totals.publish(self._measure())
