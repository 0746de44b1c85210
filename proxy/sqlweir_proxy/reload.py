"""Keeps the configuration current: when asked, when a watched file changes, and when a database's schema does.

Each new configuration is built whole, in a thread, and handed to `adopt` in one step.
"""

import math
import ssl
from collections.abc import Callable, Mapping
from functools import partial

import trio
from msgspec import structs

from sqlweir_policy.catalog.findings import Finding, Level, PolicyError
from sqlweir_proxy import keys
from sqlweir_proxy.audit import AuditLog
from sqlweir_proxy.config import Config, follow_drift, load_config, stamps_of, with_revocations_of_file, without_source
from sqlweir_proxy.gateway.faults import Doubts
from sqlweir_proxy.heap import take_apart
from sqlweir_proxy.logs import log, log_fault
from sqlweir_proxy.settings import SettingError
from sqlweir_proxy.upstream.marks import Mark
from sqlweir_proxy.upstream.pool import Pool
from sqlweir_proxy.upstream.schema_check import SchemaCheck

WATCH_SECONDS = 0.2
RETRY_SECONDS = 5
_RETIRED_SECONDS = 1


class Reloader:
    def __init__(
        self,
        config: Config,
        adopt: Callable[[Config], None],
        pools: Mapping[str, Pool],
        tls: ssl.SSLContext,
        audit: AuditLog,
        doubts: Doubts,
    ) -> None:
        self._config = config
        self._adopt = adopt
        self._pools = pools
        self._tls = tls
        self._audit = audit
        self._doubts = doubts
        self._stamps = config.stamps
        self._problem = ""  # of the last reload
        self._retired: list[object] = []  # configurations that are no longer in force
        self._asked = trio.Event()
        self._checks: dict[Pool, SchemaCheck] = {}
        self._following = trio.Lock()

    def ask(self) -> None:
        self._asked.set()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._free_retired)
            if is_watching := self._config.server.reload == "watch":
                nursery.start_soon(self._watch_files)
            while True:
                self._check_each_schema(nursery)
                # What a watched file lacks, such as a secret or a new source, may come without a further change.
                with trio.move_on_after(RETRY_SECONDS if is_watching and self._problem else math.inf) as retry:
                    await self._asked.wait()
                self._asked = trio.Event()
                await self._reload(is_retry=retry.cancelled_caught)

    async def _reload(self, *, is_retry: bool) -> None:
        known = self._config
        self._stamps = stamps_of(known.path, known.document)
        try:
            config = await trio.to_thread.run_sync(load_config, known.path, known, abandon_on_cancel=True)
            if config.server.tls_cert:
                keys.renew_certificate(self._tls, config.server)
            self._adopt(config)
        except (PolicyError, SettingError) as error:
            await self._apply_revocations_only()
            if is_retry and str(error) == self._problem:
                return None
            self._problem = str(error)
            log.error("the file was not reloaded, and the former policy stays in force:\n%s", error)
            return self._audit.event("reload_failed", policy_version=known.catalog.policy_version)
        except Exception as error:
            log_fault("reloading", error)
            return self._audit.event("reload_failed", policy_version=known.catalog.policy_version)
        self._retired.append(self._config)
        self._config, self._stamps, self._problem = config, config.stamps, ""
        for finding in config.findings:
            log.warning("%s", finding)
        log.info("reloaded: policy version %s", config.catalog.policy_version)
        self._audit.event("reloaded", **_versions(config))

    async def _apply_revocations_only(self) -> None:
        revoking = await trio.to_thread.run_sync(with_revocations_of_file, self._config)
        if revoking.roster != self._config.roster:
            self._config = structs.replace(self._config, roster=revoking.roster)
            self._adopt(self._config)

    async def _free_retired(self) -> None:
        while True:
            await trio.sleep(_RETIRED_SECONDS)
            if self._retired:
                remains, self._retired = self._retired, []
                await trio.to_thread.run_sync(take_apart, remains, abandon_on_cancel=True)

    async def _watch_files(self) -> None:
        """A file is read once it has lain still for a moment: its first half may be valid, and lack a rule."""
        last = self._stamps
        while True:
            await trio.sleep(WATCH_SECONDS)
            stamps = await trio.to_thread.run_sync(stamps_of, self._config.path, self._config.document)
            if stamps == last != self._stamps:
                self.ask()
            last = stamps

    def _check_each_schema(self, nursery: trio.Nursery) -> None:
        """A check lives as long as its pool, so that no run of reloads puts it off."""
        for pool in self._checks.keys() - self._pools.values():
            self._checks.pop(pool).stop()
        interval = self._config.server.schema_check_ms / 1000
        for name, pool in self._pools.items():
            if pool not in self._checks:
                databases, follow = partial(self._databases, name), partial(self._follow_mark, name)
                check = self._checks[pool] = SchemaCheck(pool, interval, databases, follow, self._doubts.next)
                nursery.start_soon(check.run)

    def _databases(self, name: str) -> tuple[str, ...]:
        reading = self._config.readings.get(name)  # a reload may just have removed the source
        return reading.databases if reading else ()

    async def _follow_mark(self, name: str, mark: Mark) -> bool:
        reading = self._config.readings.get(name)
        if reading is None or mark == reading.mark:
            return True
        async with self._following:  # of several at once, only one could be adopted
            return await self._follow_drift(name)

    async def _follow_drift(self, name: str) -> bool:
        known = self._config
        try:
            config = await trio.to_thread.run_sync(_after_drift, known, name, abandon_on_cancel=True)
        except Exception as error:
            log_fault("reading a changed schema", error)
            return False
        if self._config is not known:  # the next check starts from the newer one
            return False
        self._adopt(config)
        self._retired.append(known)
        self._config = config
        if _versions(config) != _versions(known) or config.findings != known.findings:
            log.warning("the schema of %s has changed", name)
            for finding in set(config.findings) - set(known.findings):
                log.warning("%s", Finding(Level.DRIFT, finding.key, finding.problem))
            withdrawn = sorted(known.catalog.tables.keys() - config.catalog.tables.keys())
            for table in withdrawn:
                log.warning("%s is no longer served", table)
            self._audit.event("drift", source=name, withdrawn=withdrawn, **_versions(config))
        return True


def _after_drift(known: Config, name: str) -> Config:
    try:
        return follow_drift(known, name)
    except PolicyError as error:
        log.warning("cannot read the changed schema: %s", error)
        return without_source(known, name)


def _versions(config: Config) -> dict[str, str]:
    return {"policy_version": config.catalog.policy_version, "catalog_version": config.catalog.catalog_version}
