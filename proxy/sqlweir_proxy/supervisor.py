"""Runs the proxy: in this process, or as several workers that share its sockets and that it keeps alive."""

import os
import pickle
import select
import signal
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, NoReturn

from sqlweir_policy.catalog.findings import PolicyError
from sqlweir_proxy.config import Config, follow_drift, load_config, with_revocations_of_file
from sqlweir_proxy.crew import Crew
from sqlweir_proxy.descriptors import allow_many_connections, capacity_for
from sqlweir_proxy.logs import log, log_fault
from sqlweir_proxy.settings import Address, SettingError
from sqlweir_proxy.sockets import Port, bound_ports
from sqlweir_proxy.worker import SIGNALS, Worker

RETRY_SECONDS = 1
HUNG_SECONDS = 10
_START_SECONDS = 60
_POLL_SECONDS = 0.05
_LONGEST_STEP_SECONDS = 3  # a longer time without a poll may have stopped the workers too, as a paused container does


def serve(config: Config, ready: Callable[[Address], None], *, hangup_stops: bool = False) -> None:
    """Returns after SIGTERM or SIGINT. A `SettingError` names a key of `[server]`."""
    allow_many_connections()
    if (capacity := capacity_for(config)).http < config.server.max_connections:
        log.info("the limit on open files allows %d MySQL and %d HTTP connections", capacity.mysql, capacity.http)
    with bound_ports(config.server) as ports:

        def announce() -> None:
            log.info("serving HTTP and MCP at http://%s", ports["http"].address)
            if "admin" in ports:
                log.info("serving health and metrics at http://%s", ports["admin"].address)
            ready(ports["listen"].address)

        if config.server.workers == 1:
            return Worker.serve(config, ports, announce, hangup_stops=hangup_stops)
        with TemporaryDirectory(prefix="sqlweir-") as folder, TemporaryFile(buffering=0) as note:
            _Supervisor(config, ports, Path(folder), note).run(announce)


class _Supervisor:
    """It has no threads and no connections, so that it can fork at any time."""

    def __init__(self, config: Config, ports: Mapping[str, Port], folder: Path, note: IO[bytes]) -> None:
        self._config = config
        self._ports = ports
        lifeline, self._held_end = os.pipe()  # however this process ends, the workers read the pipe's end
        self._crew = Crew(folder, lifeline, note)
        self._workers: dict[int, float] = {}  # with the seconds for which each has had no pulse
        self._polled_at = time.monotonic()
        self._received: list[int] = []
        self._last_problem = ""

    def run(self, announce: Callable[[], None]) -> None:
        for number in SIGNALS:
            signal.signal(number, lambda received, _: self._received.append(received))
        ending: int = signal.SIGINT
        try:
            for _ in range(self._config.server.workers):
                self._start()
            announce()
            ending = self._tend()
        finally:
            for port in self._ports.values():
                port.close()
            self._signal(ending)
            while self._workers:
                self._poll()

    def _tend(self) -> int:
        """Passes SIGHUP on and replaces dead workers, until a signal to stop comes. Returns that signal."""
        retry_at = 0.0
        while True:
            for worker, status in self._poll().items():
                log.error("worker %d ended with status %d", worker, status)
            while self._received:
                if (received := self._received.pop(0)) != signal.SIGHUP:
                    return received
                self._signal(received)
            if len(self._workers) < self._config.server.workers and time.monotonic() > retry_at:
                self._replace()
                retry_at = time.monotonic() + RETRY_SECONDS

    def _poll(self) -> dict[int, int]:
        """Returns the workers that have ended, each with its status."""
        time.sleep(_POLL_SECONDS)
        self._kill_hung()
        ended = {}
        for worker in list(self._workers):
            if (waited := os.waitpid(worker, os.WNOHANG))[0]:
                ended[worker] = os.waitstatus_to_exitcode(waited[1])
                del self._workers[worker]
        return ended

    def _kill_hung(self) -> None:
        """A worker that is stopped or stuck keeps its clients waiting, and may keep the audit log from the others."""
        before, self._polled_at = self._polled_at, time.monotonic()
        step, beating = min(self._polled_at - before, _LONGEST_STEP_SECONDS), self._crew.beating()
        # Whoever waits for the audit log's reader is not at fault, and a kill would tear its line.
        is_excused = self._config.server.audit is None and not select.select([], [sys.stdout], [], 0)[1]
        for worker, silence in self._workers.items():
            self._workers[worker] = 0 if is_excused or worker in beating else silence + step
            if silence < HUNG_SECONDS <= self._workers[worker]:
                os.kill(worker, signal.SIGKILL)
                log.error("killed worker %d, which has hung for %d s", worker, HUNG_SECONDS)

    def _replace(self) -> None:
        """The others may have reloaded since the start. So all take the file as it is now, or none does."""
        try:
            self._config = self._present_config()
            self._start()
            self._signal(signal.SIGHUP)
        except (PolicyError, SettingError, OSError) as error:
            if str(error) != self._last_problem:
                log.error("cannot start a worker yet: %s", error)
            self._last_problem = str(error)
        else:
            self._last_problem = ""

    def _present_config(self) -> Config:
        """The file as it is now or, while that has a fault, what the workers have in force."""
        in_force = self._crew.last_noted(self._config)
        try:
            return load_config(self._config.path, in_force or self._config)
        except PolicyError:
            if in_force is None:
                raise
            # The note has no catalog. Following any one source's schema builds the whole of it.
            rebuilt = follow_drift(in_force, next(iter(in_force.sources)))
            return with_revocations_of_file(rebuilt)

    def _start(self) -> None:
        """Returns once the new worker serves. It reports through a pipe: None, or the error that stopped it."""
        reading, writing = os.pipe()
        with open(reading, "rb") as pipe:
            worker = self._fork(reading, writing)
            if not select.select([pipe], [], [], _START_SECONDS)[0]:
                os.kill(worker, signal.SIGKILL)
            report = pipe.read()
        error = pickle.loads(report) if report else SettingError("workers", "A worker ended or hung as it started.")
        if error:
            os.waitpid(worker, 0)
            raise error
        self._workers[worker] = 0
        log.info("started worker %d", worker)

    def _fork(self, reading: int, writing: int) -> int:
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)  # the worker takes them up when it can act on them
        try:
            if (worker := os.fork()) == 0:
                self._work(reading, writing)
            return worker
        except OSError as error:  # most likely just when a worker has died for want of memory
            raise SettingError("workers", f"Cannot start a process: {error.strerror}.") from None
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
            os.close(writing)

    def _work(self, reading: int, writing: int) -> NoReturn:
        status = 1
        try:
            os.close(reading)
            os.close(self._held_end)
            with open(writing, "wb") as pipe:

                def report(error: SettingError | None = None) -> None:
                    pipe.write(pickle.dumps(error))
                    pipe.close()

                try:
                    Worker.serve(self._config, self._ports, report, crew=self._crew)
                    status = 0
                except SettingError as error:
                    report(error)
        except BaseException as error:
            log_fault("running a worker", error)
        finally:
            os._exit(status)

    def _signal(self, number: int) -> None:
        for worker in self._workers:
            os.kill(worker, number)
